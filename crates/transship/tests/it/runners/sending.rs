//! A Singer target as a destination, with a script for a target.

use serde_json::json;

use super::{change, messages, records, shop};
use crate::support::Sandbox;

/// Keeps its config and what it is sent, and then does what the file `ending` says.
const TARGET: &str = r#"cp "$2" config.json; cat >sent; . ./ending"#;
const CONFIRMS: &str = r#"tail -1 sent | sed 's/^{"type":"STATE","value":\(.*\)}$/\1/'"#;

fn project(step: &str) -> Sandbox {
    let sandbox = shop();
    let connection = r#"{target: {command: [sh, target.sh]}, config: {port: 1, database: "${var:database}"}}"#;
    let file = format!(
        "vars: {{database: a}}\nconnections: {{out: {connection}}}\npipelines: {{p: {{steps: {{s: {step}}}}}}}"
    );
    sandbox.write("transship.yaml", file).write("target.sh", TARGET).write("ending", CONFIRMS);
    sandbox
}

fn sent(sandbox: &Sandbox, command: &str) -> String {
    sandbox.run(&format!(": >sent; transship {command}")).succeeds();
    sandbox.read("sent")
}

#[test]
fn one_process_gets_every_stream_and_the_report_stays_on_stdout() {
    let sandbox = project("{from: shop.sqlite, to: out}");
    let report = sandbox.run("transship run --json").succeeds().report();
    assert_eq!(report["streams"].as_array().unwrap().len(), 3);
    assert_eq!(records(&sandbox.read("sent"), "").len(), 6);
    assert_eq!(sandbox.read("config.json"), json!({"port": 1, "database": "a"}).to_string());
    for command in ["run", "copy shop.sqlite out", "copy shop.sqlite out"] {
        let lines = sent(&sandbox, command);
        assert_eq!((records(&lines, "").len(), messages(&lines, "ACTIVATE_VERSION", "").len()), (6, 0));
    }
}

#[test]
fn the_position_moves_only_when_the_state_comes_back_and_the_exit_is_0() {
    let sandbox = project("{from: shop.sqlite, to: out, streams: {log: {cursor: seq}}}");
    assert_eq!(records(&sent(&sandbox, "run"), "log").len(), 2);
    change(&sandbox, "insert into log values (3, 'c')");
    for (ending, words) in [
        ("echo '{\"other\": 1}'".to_owned(), &["did not print the last state back"][..]),
        (format!("{CONFIRMS}; echo disk is full >&2; exit 3"), &["disk is full"]),
    ] {
        sandbox.write("ending", ending).run("transship run").fails(1, words);
    }
    sandbox.write("ending", CONFIRMS);
    assert_eq!(records(&sent(&sandbox, "run"), "log"), [json!({"seq": 3, "line": "c"})]);
    assert_eq!(records(&sent(&sandbox, "run"), "log").len(), 0);
    // Another database has none of the rows.
    assert_eq!(records(&sent(&sandbox, "run --var database=b"), "log").len(), 3);
}

#[test]
fn a_target_that_stops_reading_is_reported_with_its_log() {
    let sandbox = project("{from: many.csv, to: out}");
    sandbox.run("seq 0 100000 >many.csv").succeeds();
    sandbox.write("target.sh", "echo cannot log in >&2; exit 1").run("transship run").fails(1, &["cannot log in"]);
    sandbox.write("target.sh", "exit 0").run("transship run").fails(1, &["before it had read all"]);
}

#[test]
fn a_replace_is_activated_at_the_end_and_never_after_a_failure_or_with_no_rows() {
    let sandbox = project("{from: shop.sqlite, to: out, mode: replace, streams: {log: {checks: [seq < 3]}}}");
    assert!(sent(&sandbox, "run").lines().nth_back(1).unwrap().contains("ACTIVATE_VERSION"));
    for (sql, words) in [("insert into log values (3, 'c')", "seq < 3"), ("delete from log", "allow_empty")] {
        change(&sandbox, sql);
        sandbox.run(": >sent; transship run").fails(1, &[words]);
        assert!(!sandbox.read("sent").contains("ACTIVATE_VERSION"));
    }
    let lines = sent(&sandbox, "copy shop.sqlite out --stream log --mode replace --set allow_empty=true");
    assert_eq!(messages(&lines, "ACTIVATE_VERSION", "log").len(), 1);
}

#[test]
fn a_tap_feeds_a_target_and_goes_on_from_its_bookmark() {
    let sandbox = project(
        r#"{from: {tap: {command: [python3, tap.py]}, config: {start_date: "2024-01-01", end_date: "${var:end}"}}, to: out}"#,
    );
    sandbox.write("tap.py", include_str!("../../../../../examples/singer/tap_shop.py"));
    let first = sent(&sandbox, "run --var end=2024-01-10");
    assert_eq!([records(&first, "orders").len(), records(&first, "customers").len()], [10, 3]);
    assert_eq!(messages(&first, "SCHEMA", "orders")[0]["key_properties"], json!(["id"]));
    assert_eq!(messages(&first, "SCHEMA", "orders")[0]["schema"]["properties"]["day"]["format"], "date");
    sandbox.write("ending", "exit 1").run("transship run --var end=2024-01-11").fails(1, &[]);
    sandbox.write("ending", CONFIRMS);
    assert_eq!(records(&sent(&sandbox, "run --var end=2024-01-12"), "orders").len(), 2);
}
