//! What nearly every handler needs.

pub use axum::extract::State;
pub use axum::http::StatusCode;
pub use serde::{Deserialize, Serialize};
pub use transship_store::Role;
pub use utoipa::{IntoParams, ToSchema};
pub use utoipa_axum::routes;

pub use crate::access::Caller;
pub use crate::api::Api;
pub use crate::app::{App, blocking};
pub use crate::environment::Environment;
pub use crate::extract::{Json, Path, Query, Upload};
pub use crate::problem::{Problem, Reply};
