//! Reading HTTP APIs: mocks, and in `gitea` real servers.

mod auth;
mod faults;
mod gitea;
pub mod mock;
mod packs;
mod paging;
mod streams;

use std::ops::Range;

use serde_json::{Value, json};

use self::mock::Mock;
use crate::support::Sandbox;

/// A project whose connection `api` has these options, and whose one step lands it in `store.raw`.
fn project(mock: &Mock, options: &str) -> Sandbox {
    let sandbox = Sandbox::new().with("URL", &mock.url);
    configure(&sandbox, &format!("url: \"{}/\", {options}", mock.url), "");
    sandbox
}

fn configure(sandbox: &Sandbox, connection: &str, step: &str) {
    let steps = format!("{{steps: {{extract: {{from: api, to: store.raw, {step}}}}}}}");
    sandbox.write("transship.yaml", format!("connections:\n  api: {{{connection}}}\npipelines:\n  p: {steps}\n"));
}

fn rows(ids: Range<usize>) -> Value {
    ids.map(|id| json!({"id": id})).collect()
}

/// The ids that the connection's only stream gives, in order.
#[track_caller]
fn ids(sandbox: &Sandbox) -> Vec<usize> {
    sandbox.copy("api -").rows().iter().map(|row| row["id"].as_u64().unwrap() as usize).collect()
}

/// The rows of a query's result, as CSV.
#[track_caller]
fn query(sandbox: &Sandbox, sql: &str) -> Vec<String> {
    let outcome = sandbox.copy(&format!("store.raw - --format csv --sql \"{sql}\""));
    outcome.stdout.lines().skip(1).map(str::to_owned).collect()
}
