//! A migration through the API: environments, what may be entered for them, mappings, and the load.

mod confinement;
mod credentials;
mod environments;
mod mappings;
mod postgres;
mod whole;

use serde_json::{Value, json};

use super::runs::finish;
use super::{Answer, Client, Server};
use crate::http::mock::{Mock, ok};
use crate::support::Sandbox;

const ACME: &str = "/api/environments/acme";

/// A server whose project has had the environment `acme` added.
fn serving(sandbox: &Sandbox, project: &str) -> Server {
    let server = Server::start(sandbox.write("transship.yaml", project));
    server.post("/api/environments", json!({"name": "acme"})).ok();
    server
}

fn enter(client: &Client, variables: Value, secrets: Value) -> Answer {
    client.patch(&format!("{ACME}/variables"), json!({"variables": variables, "secrets": secrets}))
}

fn set(client: &Client, name: &str, value: &str) -> Answer {
    client.put(&format!("{ACME}/variables/{name}"), json!({"value": value}))
}

fn api() -> Mock {
    Mock::new(|asked| {
        ok(if asked.path().ends_with("token") { r#"{"access_token": "fetched"}"# } else { r#"[{"id": 1}]"# })
    })
}

/// Starts a job, and gives it once it has ended with this status.
#[track_caller]
fn done(client: &Client, path: &str, body: Value, status: &str) -> Value {
    let job = finish(client, &client.post(path, body).ok());
    assert_eq!(job["status"], status, "{job:#}");
    job
}

/// The item of a list that has this name.
#[track_caller]
fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|item| item["name"] == name).unwrap_or_else(|| panic!("no {name} in {list:#}"))
}
