//! The environment that a request is about.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use transship_core::Result;
use transship_engine::{Project, Surroundings};

use crate::app::{App, blocking};
use crate::problem::{Problem, Reply};

/// From a request, it is one that exists and that the caller sees.
#[derive(Clone)]
pub struct Environment {
    app: App,
    name: String,
}

impl App {
    pub fn environment(&self, name: &str) -> Environment {
        Environment { app: self.clone(), name: name.to_owned() }
    }
}

impl Environment {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn app(&self) -> &App {
        &self.app
    }

    /// Opens the project, and runs blocking work on it.
    pub async fn with<T: Send + 'static>(&self, work: impl FnOnce(&Project) -> Result<T> + Send + 'static) -> Reply<T> {
        self.around(move |around| work(&Project::open(around)?)).await
    }

    /// Runs blocking work that opens the project itself.
    pub async fn around<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Surroundings) -> Result<T> + Send + 'static,
    ) -> Reply<T> {
        let Self { app, name } = self.clone();
        blocking(move || work(&app.surroundings(&name))).await
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Environment {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Reply<Self> {
        parts.extensions.get::<Self>().cloned().ok_or_else(Problem::fault)
    }
}
