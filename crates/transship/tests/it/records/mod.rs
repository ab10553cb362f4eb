//! Kept records and their corrections.

mod commands;
mod data;
mod destinations;
mod kafka;
// Release builds have no fault points.
#[cfg(debug_assertions)]
mod model;
mod rabbitmq;
mod receivers;
mod state;
mod upgrades;

use serde_json::Value;

use crate::support::{Sandbox, read};

/// A project whose step reads `in/scraped` and `in/fixes`, and keeps `bills`.
fn project(to: &str, options: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    configure(&sandbox, to, options);
    sandbox
}

fn configure(sandbox: &Sandbox, to: &str, options: &str) {
    let stream = format!("{{as: bills, {options}}}");
    sandbox.write(
        "transship.yaml",
        format!("pipelines: {{p: {{steps: {{curate: {{from: in/, to: '{to}', streams: {{scraped: {stream}}}}}}}}}}}"),
    );
}

/// One that prints all that leaves.
fn printing(records: &str) -> Sandbox {
    project("-", &format!("key: id, records: {records}"))
}

#[track_caller]
fn run(sandbox: &Sandbox) -> Vec<String> {
    sandbox.run("transship run").succeeds().stdout.lines().map(str::to_owned).collect()
}

#[track_caller]
fn scrape(sandbox: &Sandbox, lines: &[&str]) -> Vec<String> {
    run(sandbox.write("in/scraped.jsonl", lines.join("\n")))
}

#[track_caller]
fn records(sandbox: &Sandbox, arguments: &str) -> String {
    sandbox.run(&format!("transship records {arguments}")).succeeds().stdout
}

#[track_caller]
fn show(sandbox: &Sandbox, key: &str) -> Value {
    serde_json::from_str(&records(sandbox, &format!("show bills {key} --json"))).unwrap()
}

/// The rows of `out.jsonl` by their ids, without the nulls that a file has for absent members.
fn table(sandbox: &Sandbox) -> std::collections::BTreeMap<String, Value> {
    let mut rows = read::json_lines(&std::fs::read_to_string(sandbox.path("out.jsonl")).unwrap_or_default());
    rows.iter_mut().for_each(|row| row.as_object_mut().unwrap().retain(|_, value| !value.is_null()));
    let by_id: std::collections::BTreeMap<_, _> =
        rows.iter().map(|row| (row["id"].as_str().unwrap().to_owned(), row.clone())).collect();
    assert_eq!(by_id.len(), rows.len(), "a key repeats");
    by_id
}
