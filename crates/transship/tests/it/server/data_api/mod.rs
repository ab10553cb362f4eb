//! Rejects, stored streams, records and revealing, through the API.

mod postgres;
mod protection;
mod records;
mod rejects;
mod streams;

use serde_json::Value;

use super::Client;
use crate::support::Sandbox;

const E: &str = "/api/environments/default";
const OTHER: &str = "/api/environments/other";

fn configure(sandbox: &Sandbox, step: &str) {
    let project = format!("environments: {{other: {{vars: {{}}}}}}\npipelines: {{p: {{steps: {{s: {step}}}}}}}\n");
    sandbox.write("transship.yaml", project);
}

fn project(step: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    configure(&sandbox, step);
    sandbox
}

/// One member of each item.
#[track_caller]
fn each(items: &Value, pointer: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}

/// Retries rejects, and gives the job when it has ended.
#[track_caller]
fn retry(client: &Client, filter: Value) -> Value {
    let id = client.post(&format!("{E}/rejects/retry"), filter).ok()["id"].take();
    for _ in 0..1200 {
        let job = client.get(&format!("{E}/jobs/{id}")).ok();
        if !job["ended"].is_null() {
            return job;
        }
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    panic!("the retry does not end")
}
