//! Running Singer taps.

mod bookmarks;
mod catalogs;
#[cfg(debug_assertions)]
pub mod kill;
pub mod messages;
mod programs;

use serde_json::{Value, json};

use crate::support::{Sandbox, sorted};

/// A catalog's entry for a stream with an `id` and these other fields.
pub fn entry(name: &str, method: &str, key: &[&str], mut fields: Value) -> Value {
    fields.as_object_mut().unwrap().shift_insert(0, "id".to_owned(), json!({"type": "integer"}));
    let own = json!({"table-key-properties": key, "forced-replication-method": method});
    json!({"tap_stream_id": name, "stream": name, "schema": {"properties": fields}, "metadata": [{"breadcrumb": [], "metadata": own}]})
}

/// Puts the scripted tap in a sandbox. Without `entries` it has no discovery.
pub fn with_tap<'a>(sandbox: &'a Sandbox, entries: &[Value], sync: &str) -> &'a Sandbox {
    if !entries.is_empty() {
        sandbox.write("catalog.json", json!({"streams": entries}).to_string());
    }
    sandbox.write("tap.sh", include_str!("tap.sh")).write("sync.sh", sync).run("chmod +x tap.sh").succeeds();
    sandbox
}

/// A project whose step reads that tap. `connection` and `step` are further options.
pub fn project_file(connection: &str, step: &str) -> String {
    format!(
        "connections:\n  api: {{tap: {{command: ./tap.sh, commit_every: 1ms}}, {connection}}}\n\
         pipelines:\n  p:\n    steps:\n      land: {{from: api, {step}}}\n"
    )
}

pub fn project(entries: &[Value], step: &str, sync: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    with_tap(&sandbox, entries, sync).write("transship.yaml", project_file("", step));
    sandbox
}

#[track_caller]
pub fn rows(sandbox: &Sandbox, place: &str, stream: &str) -> Vec<Value> {
    sandbox.copy(&format!("{place} - --stream {stream}")).rows()
}

#[track_caller]
pub fn ids(sandbox: &Sandbox, place: &str, stream: &str) -> Vec<i64> {
    sorted(rows(sandbox, place, stream).iter().map(|row| row["id"].as_i64().unwrap()).collect())
}

/// What each run of the tap was handed.
fn states(sandbox: &Sandbox) -> Vec<String> {
    sandbox.read("seen/states").lines().map(str::to_owned).collect()
}
