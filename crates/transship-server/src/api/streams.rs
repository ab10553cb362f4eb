//! Stored streams, SQL over them, and the log of how streams' columns have changed.

use axum::response::Response;
use transship_engine::{LoggedChange, Preview, StoredStream};

use super::viewing::{given, limited};
use crate::prelude::*;
use crate::query::{self, QueryRequest, QueryResult};

/// So much of a query goes into the audit log.
const AUDITED_BYTES: usize = 4096;

pub fn routes(api: Api) -> Api {
    api.viewer(routes!(list))
        .shows_data(Role::Viewer, routes!(preview))
        .shows_data(Role::Viewer, routes!(run))
        .viewer(routes!(changes))
}

#[derive(Serialize, ToSchema)]
struct StoredStreams {
    streams: Vec<StoredStream>,
}

/// Lists the streams in the store.
#[utoipa::path(get, path = "/api/environments/{env}/streams", responses(
    (status = 200, description = "By name", body = StoredStreams),
))]
async fn list(environment: Environment) -> Reply<Json<StoredStreams>> {
    environment.with(|project| project.stored_streams()).await.map(|streams| Json(StoredStreams { streams }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Rows {
    /// The `next` of the page before.
    after: Option<String>,
    /// 50 if absent, and at most 1,000.
    limit: Option<u32>,
}

/// Previews a stored stream.
///
/// It is named like `store.raw.jobs` or `raw.jobs`, or `jobs` if only one store has it.
#[utoipa::path(get, path = "/api/environments/{env}/streams/{stream}", params(Rows), responses(
    (status = 200, description = "Its columns, and some rows as text", body = Preview),
))]
async fn preview(
    environment: Environment,
    Path((_env, stream)): Path<(String, String)>,
    Query(Rows { after, limit }): Query<Rows>,
) -> Reply<Json<Preview>> {
    let (after, most) = (given(after), limited(limit) as usize);
    environment.with(move |project| project.preview(&stream, after.as_deref(), most)).await.map(Json)
}

/// Queries the store.
///
/// The SQL can only read, and only this environment's store. No `${…}` in it is filled in.
#[utoipa::path(post, path = "/api/environments/{env}/query", request_body = QueryRequest, responses(
    (status = 200, description = "The first rows, as text", body = QueryResult),
))]
async fn run(environment: Environment, caller: Caller, Json(request): Json<QueryRequest>) -> Reply<Response> {
    caller.note(&request.sql[..request.sql.floor_char_boundary(AUDITED_BYTES)]);
    query::run(&environment, request).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Earlier {
    /// The `next` of the page before.
    before: Option<i64>,
    /// 50 if absent, and at most 1,000.
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct SchemaChanges {
    /// `before` is null for a column that was added, and `after` for one that was removed.
    changes: Vec<LoggedChange>,
    /// Null on the last page.
    next: Option<i64>,
}

/// Reads the schema change log.
#[utoipa::path(get, path = "/api/environments/{env}/schema-changes", params(Earlier), responses(
    (status = 200, description = "Newest first", body = SchemaChanges),
))]
async fn changes(
    environment: Environment,
    Query(Earlier { before, limit }): Query<Earlier>,
) -> Reply<Json<SchemaChanges>> {
    let (before, most) = (before.unwrap_or(i64::MAX), limited(limit));
    let mut changes = environment.with(move |project| project.latest_schema_changes(before, most + 1)).await?;
    let has_more = changes.len() > most as usize;
    changes.truncate(most as usize);
    Ok(Json(SchemaChanges { next: changes.last().filter(|_| has_more).map(|last| last.number), changes }))
}
