//! Values normalised by a table or a service.

mod services;
mod tables;

use crate::support::Sandbox;

/// One step, from the folder `in/` to `out.jsonl`.
fn configure(sandbox: &Sandbox, connections: &str, options: &str) {
    let step = format!("{{from: in/, to: out.jsonl, {options}}}");
    sandbox.write(
        "transship.yaml",
        format!("connections: {{{connections}}}\npipelines:\n  p:\n    steps:\n      s: {step}\n"),
    );
}

/// One column of the result, as JSON.
#[track_caller]
fn column(sandbox: &Sandbox, name: &str) -> String {
    let rows = crate::support::read::json_lines(&sandbox.read("out.jsonl"));
    rows.iter().map(|row| row[name].to_string()).collect::<Vec<_>>().join(" ")
}
