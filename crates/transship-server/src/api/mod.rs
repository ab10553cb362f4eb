//! The HTTP API: a module for each area.

mod accounts;
mod audit;
mod connections;
mod environments;
pub mod jobs;
mod mappings;
mod metrics;
mod oidc;
mod pipelines;
mod records;
mod registry;
mod rejects;
mod reveal;
mod runs;
mod session;
mod steps;
mod streams;
mod system;
mod tokens;
pub mod viewing;

pub use self::registry::Api;
use crate::app::App;

const AREAS: &[fn(Api) -> Api] = &[
    system::routes,
    session::routes,
    oidc::routes,
    accounts::routes,
    tokens::routes,
    audit::routes,
    environments::routes,
    connections::routes,
    pipelines::routes,
    jobs::routes,
    runs::routes,
    metrics::routes,
    mappings::routes,
    steps::routes,
    rejects::routes,
    streams::routes,
    records::routes,
    reveal::routes,
];

pub fn router(app: &App) -> axum::Router {
    AREAS.iter().fold(Api::new(app), |api, routes| routes(api)).finish()
}

/// Whether the path is the API's to answer, and not the console's.
pub fn has(path: &str) -> bool {
    matches!(path.split('/').nth(1), Some("api" | "health" | "metrics"))
}
