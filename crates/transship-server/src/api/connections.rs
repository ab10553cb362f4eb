//! An environment's connections.

use transship_engine::{JobError, ListedConnection, Project, Tried};

use crate::prelude::*;

pub fn routes(api: Api) -> Api {
    api.viewer(routes!(list)).operator(routes!(test))
}

#[derive(Serialize, ToSchema)]
struct Connections {
    connections: Vec<ListedConnection>,
}

/// Lists the connections.
#[utoipa::path(get, path = "/api/environments/{env}/connections",
    responses((status = 200, description = "Without their credentials", body = Connections)))]
async fn list(environment: Environment) -> Reply<Json<Connections>> {
    Ok(Json(Connections { connections: environment.with(Project::connections).await? }))
}

#[derive(Serialize, ToSchema)]
struct TestedConnection {
    name: String,
    /// Whether it was reached, and took its credentials.
    ok: bool,
    /// How many it has, where that can be told.
    streams: Option<usize>,
    /// Why not.
    error: Option<JobError>,
}

/// Tests a connection.
///
/// It lists a database's or a folder's streams, and sends an API one GET. It writes nothing.
#[utoipa::path(post, path = "/api/environments/{env}/connections/{name}/test",
    responses((status = 200, description = "Whether it works", body = TestedConnection)))]
async fn test(environment: Environment, Path((_env, name)): Path<(String, String)>) -> Reply<Json<TestedConnection>> {
    let Tried { name, streams, error } = environment.with(move |project| project.test_connection(&name)).await?;
    Ok(Json(TestedConnection { name, ok: error.is_none(), streams, error: error.as_ref().map(JobError::from) }))
}
