//! What all requests share.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use transship_core::{Notice, Result};
use transship_engine::{Engine, Project, ServerOptions, Surroundings};
use transship_store::ServerState;

use crate::access::{Caller, Passwords, Provider};
use crate::address::Address;
use crate::jobs::Jobs;
use crate::problem::{Problem, Reply};

/// What a server is started with.
pub struct Launch {
    pub folder: PathBuf,
    /// The environment whose state has the accounts, and whose audit log has what concerns the server itself.
    pub home: String,
    pub engine: Engine,
    pub options: ServerOptions,
    /// Writes to the server's log.
    pub log: Box<dyn Fn(&Notice) + Send + Sync>,
}

pub struct Shared {
    pub folder: PathBuf,
    pub home: String,
    pub engine: Engine,
    pub options: ServerOptions,
    pub address: Address,
    pub state: ServerState,
    pub jobs: Jobs,
    pub passwords: Passwords,
    pub oidc: Option<Provider>,
    /// The OpenAPI file, once the routes are known.
    pub description: OnceLock<String>,
    log: Box<dyn Fn(&Notice) + Send + Sync>,
}

#[derive(Clone)]
pub struct App(Arc<Shared>);

impl Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl App {
    pub fn new(Launch { folder, home, engine, options, log }: Launch, address: Address) -> Result<Self> {
        let project = Project::open(&Surroundings { folder: &folder, environment: &home, variables: &[] })?;
        let oidc = options.oidc.as_ref().map(|oidc| Provider::new(oidc, &address)).transpose()?;
        Ok(Self(Arc::new(Shared {
            oidc,
            folder,
            home,
            engine,
            options,
            address,
            state: project.state().for_server(),
            jobs: Jobs::default(),
            passwords: Passwords::default(),
            description: OnceLock::new(),
            log,
        })))
    }

    pub fn surroundings<'a>(&'a self, environment: &'a str) -> Surroundings<'a> {
        Surroundings { folder: &self.folder, environment, variables: &[] }
    }

    /// Blocks. While it is open, nobody can erase the environment or restore the state.
    pub fn project(&self, environment: &str) -> Result<Project> {
        Project::open(&self.surroundings(environment))
    }

    /// Blocks. `default` comes first.
    pub fn environments(&self) -> Result<Vec<String>> {
        Project::environments(&self.folder)
    }

    pub async fn environments_of(&self, caller: &Caller) -> Reply<Vec<String>> {
        let app = self.clone();
        let names = blocking(move || app.environments()).await?;
        Ok(names.into_iter().filter(|name| caller.sees(name)).collect())
    }

    /// Runs blocking work on the server's state.
    pub async fn with_state<T: Send + 'static>(
        &self,
        work: impl FnOnce(&ServerState) -> Result<T> + Send + 'static,
    ) -> Reply<T> {
        let app = self.clone();
        blocking(move || work(&app.state)).await
    }

    pub fn tell(&self, notice: &Notice) {
        (self.log)(notice);
    }
}

/// Runs engine code off the threads that serve requests.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Reply<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Problem::fault())?.map_err(Problem::from)
}
