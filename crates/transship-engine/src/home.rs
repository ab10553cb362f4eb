//! What a step may remember, and the keys that protect it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use transship_connectors::files::store_name;
use transship_connectors::http::Http;
use transship_connectors::singer::program::Host;
use transship_connectors::{Connector, Context, Store};
use transship_core::{Error, Result};
use transship_store::{EncryptedSpool, Keys, State};

use crate::Step;

const WORKING_FILES: &str = ".transship";

#[derive(Clone)]
pub struct Home {
    pub keys: Arc<Keys>,
    /// A copy outside a project has none.
    pub state: Option<Arc<State>>,
}

impl Home {
    pub fn outside_project() -> Result<Self> {
        Ok(Self { keys: Arc::new(Keys::from_environment()?), state: None })
    }

    /// With the state that such a copy has left, if there is one.
    pub fn of_working_folder() -> Result<Self> {
        let home = Self::outside_project()?;
        Ok(Self { state: Path::new(WORKING_FILES).is_dir().then(|| home.state_or_new()).transpose()?, ..home })
    }

    /// A copy outside a project gets a state in the working folder, once it has rejects to keep.
    pub fn state_or_new(&self) -> Result<Arc<State>> {
        let new = || State::open(WORKING_FILES.as_ref(), crate::DEFAULT_ENVIRONMENT, self.keys.clone()).map(Arc::new);
        self.state.clone().map_or_else(new, Ok)
    }

    /// A copy to an API needs a state for its ledger, and one to a queue for its cursor.
    pub fn for_step(&self, step: &Step) -> Result<Self> {
        if [&step.from, &step.to].iter().any(|side| store_name(side.url.expose()).is_some()) || step.keeps_records() {
            self.state.iter().try_for_each(|state| state.require_home())?;
        }
        let mut options = step.streams.iter().map(|(_, own)| own).chain([&step.options]);
        let needs_state =
            Http.accepts(step.to.url.expose()) || (step.to.is_endless() && options.any(|own| own.is_incremental()));
        Ok(if needs_state { Self { state: Some(self.state_or_new()?), ..self.clone() } } else { self.clone() })
    }

    /// For files that must outlast the run, wherever the next one is started.
    pub fn folder(&self) -> Result<PathBuf> {
        let of_user = || dirs::data_local_dir().map(|folder| folder.join("transship"));
        let folder = self.state.as_ref().map(|state| state.folder()).or_else(of_user);
        folder.ok_or_else(|| Error::usage("there is no home folder to keep a cursor's notes in").hint("set HOME"))
    }

    pub fn context(&self, threads: usize) -> Context {
        let keys = self.keys.clone();
        let store = |state: Arc<State>| Store {
            folder: state.folder().join("store"),
            memory: Some(state.clone()),
            key: Arc::new(move || state.require_home().and_then(|()| state.key_for("transship store 1"))),
        };
        Context {
            spools: Arc::new(move || Arc::new(EncryptedSpool::new(keys.clone()))),
            threads,
            store: self.state.clone().map(store),
            connections: Arc::default(),
            programs: self.host(),
            is_shared: false,
            fetched_rows: Arc::default(),
        }
    }

    /// Outside a project, a state is made in the working folder once a program has something to keep.
    fn host(&self) -> Host {
        let home = self.clone();
        let memories = move |makes: bool| {
            let is_wanted = makes || home.state.is_some() || Path::new(WORKING_FILES).is_dir();
            is_wanted.then(|| home.state_or_new().map(|state| state as _)).transpose()
        };
        let project = self.state.as_ref().map(|state| state.project_folder());
        Host { project, memories: Some(Arc::new(memories)), ..Host::default() }
    }
}
