//! What anybody may ask: whether the server is up, and what it offers.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use crate::prelude::*;

pub fn routes(api: Api) -> Api {
    api.public(routes!(health)).public(routes!(description))
}

#[derive(Serialize, ToSchema)]
struct Health {
    /// `ok`, or `unavailable`.
    status: &'static str,
}

/// Says whether the server can reach its state.
#[utoipa::path(get, path = "/health", responses(
    (status = 200, description = "It can", body = Health),
    (status = 503, description = "It cannot", body = Health),
))]
async fn health(State(app): State<App>) -> (StatusCode, Json<Health>) {
    match app.with_state(|state| state.has_administrator()).await {
        Ok(_) => (StatusCode::OK, Json(Health { status: "ok" })),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, Json(Health { status: "unavailable" })),
    }
}

/// Describes this API.
#[utoipa::path(get, path = "/api/openapi.json", responses(
    (status = 200, description = "An OpenAPI 3.1 file", body = Object),
))]
async fn description(State(app): State<App>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], app.description.get().cloned().unwrap_or_default())
}
