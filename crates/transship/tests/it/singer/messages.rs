//! Versions, batches, records that depart from their schema, and bad output.

use serde_json::json;

use super::{entry, ids, project, project_file, rows, states, with_tap};
use crate::support::{Sandbox, check_each};

#[test]
fn a_version_replaces_the_one_before_only_once_it_is_all_there() {
    check_each([("out/", "id"), ("out.sqlite", "id"), ("out/", "")], |to, key| {
        let sync = |version: u32, first: u32, end: &str| {
            let batch = |id: u32| format!("rows a {id} {id} {version}; state '{{\"at\":{id}}}'; sleep 0.06");
            format!("schema a {key}; activate a {version}; {}; {}; {end}", batch(first), batch(first + 1))
        };
        let sandbox = project(&[], &format!("to: {to}"), &sync(7, 1, "activate a 7"));
        sandbox.run("transship run").succeeds();
        assert_eq!(ids(&sandbox, to, "a"), [1, 2]);
        with_tap(&sandbox, &[], &sync(8, 3, "exit 1")).run("transship run").fails(1, &[]);
        assert_eq!(ids(&sandbox, to, "a"), [1, 2]);
        let repeated = if key.is_empty() { "activate a 8" } else { "rows a 3 3 8; activate a 8" };
        with_tap(&sandbox, &[], &sync(8, 3, repeated)).run("transship run").succeeds();
        assert_eq!(ids(&sandbox, to, "a"), [3, 4]);
        // An incremental stream activates the same version in every run.
        with_tap(&sandbox, &[], &sync(8, 5, "")).run("transship run").succeeds();
        assert_eq!(ids(&sandbox, to, "a"), [3, 4, 5, 6]);
        with_tap(&sandbox, &[], &format!("schema a {key}; activate a 9")).run("transship run").succeeds();
        assert_eq!(ids(&sandbox, to, "a"), [0; 0]);
    });
}

#[test]
fn the_files_of_a_batch_are_read_and_selected_from() {
    let sync = r#"schema a id
        batch() { echo "{\"type\":\"BATCH\",\"stream\":\"a\",\"encoding\":$1,\"manifest\":[\"file://$PWD/$2\"]}"; }
        batch '{"format":"jsonl","compression":"gzip"}' 'one%20day.json.gz'
        batch '{"format":"parquet","compression":"gzip"}' two.parquet.gz; state '{}'"#;
    let sandbox = project(&[], "to: out.jsonl, select: ['!secret']", sync);
    sandbox
        .write("one day.json", r#"{"id":1,"sum":12345678901234567890.12,"secret":1}"#)
        .write("two.csv", "id,sum\n2,1.5\n");
    sandbox.run("gzip one*; transship copy two.csv two.parquet; transship run").fails(1, &["two.parquet.gz", "BATCH"]);
    sandbox.run("mv two.parquet two.parquet.gz; transship run").succeeds();
    assert_eq!(sandbox.read("out.jsonl"), "{\"id\":1,\"sum\":12345678901234567890.12}\n{\"id\":2,\"sum\":1.5}\n");
    assert_eq!(states(&sandbox), ["none", "none"]);
}

const FIELDS: &str = r#"'{"id":{"type":"integer"},"n":{"type":"integer"},"at":{"type":"string","format":"date-time"},"o":{"type":"object","properties":{"x":{"type":"integer"}}}}'"#;

/// A second run meets the types that the first has set.
pub fn departs(sandbox: &Sandbox, to: &str) {
    sandbox.write("transship.yaml", project_file("", &format!("to: {to}")));
    let first = r#"{"id":1,"n":5,"at":"2024-01-02T03:04:05Z","o":{"x":1}}"#;
    let second = json!({"id": 2, "n": "n/a", "at": "never", "o": "none", "more": true});
    for record in [first, &second.to_string()] {
        with_tap(sandbox, &[], &format!("schema a id {FIELDS}; record a '{record}'")).run("transship run").succeeds();
    }
    let mut found = rows(sandbox, to, "a");
    found.sort_by_key(|row| row["id"].as_i64());
    assert_eq!((&found[0]["n"], &found[0]["o"]), (&json!("5"), &json!({"x": 1})));
    assert!(found[0]["at"].as_str().unwrap().starts_with("2024-01-02"));
    assert_eq!(found[1], second);
}

#[test]
fn a_record_that_departs_from_its_schema_loses_nothing() {
    check_each(["out/", "out.sqlite", "store.raw"].map(|to| (to, ())), |to, ()| departs(&Sandbox::new(), to));
}

#[test]
fn the_nan_and_infinity_of_python_are_kept() {
    let sync = r#"schema a id; record a '{"id":1,"x":NaN,"o":{"y":[-Infinity]},"text":"\" NaN","z":Infinity}'"#;
    let sandbox = project(&[], "to: out.jsonl, select: ['!z']", sync);
    sandbox.run("transship run").succeeds();
    let kept = json!({"id": 1, "x": "NaN", "o": {"y": ["-Infinity"]}, "text": "\" NaN"});
    assert_eq!(rows(&sandbox, "out.jsonl", "out"), [kept]);
}

#[test]
fn a_version_that_is_never_activated_is_reported() {
    let sandbox = project(&[], "to: out/", "schema a id; rows a 1 1 7; activate a 7");
    sandbox.run("transship run").succeeds();
    with_tap(&sandbox, &[], "schema a id; rows a 2 2 8").run("transship run").succeeds().says(&["earlier rows stay"]);
    assert_eq!(ids(&sandbox, "out/", "a"), [1, 2]);
}

#[test]
fn sqlite_keeps_its_rows_when_a_column_becomes_text() {
    check_each([("id", ()), ("", ())], |key, ()| {
        let first = r#"{"id":1,"n":7,"sum":1.5,"rate":0.30000000000000004,"on":true,"same":2.5}"#;
        let second = r#"{"id":2,"n":"0042","sum":12345678901234567890.123,"rate":"01","on":"01","new":1}"#;
        let sandbox = project(&[], "to: out.sqlite", "");
        for record in [first, second] {
            with_tap(&sandbox, &[], &format!("schema a {key}; record a '{record}'")).run("transship run").succeeds();
        }
        let expected = "id,n,sum,rate,on,same,new\n1,7,1.5,0.30000000000000004,true,2.5,\n\
                        2,0042,12345678901234567890.123,01,01,,1\n";
        assert_eq!(sandbox.copy("out.sqlite - --format csv").stdout, expected);
    });
}

#[test]
fn a_key_may_change() {
    let named = |id: u32, n: u32| format!(r#"record a '{{"id":{id},"name":"x","n":{n}}}'"#);
    let new_key = r#"schema a 'id","name'"#;
    for (to, first) in [("out/", ""), ("out.sqlite", ""), ("out/", new_key), ("out.sqlite", new_key)] {
        let more = if first.is_empty() { String::new() } else { format!("{first}; {}", named(3, 1)) };
        let sandbox = project(&[], &format!("to: {to}"), &format!("schema a id; rows a 1 2; {more}"));
        sandbox.run("transship run").succeeds();
        with_tap(&sandbox, &[], &format!("{new_key}; {}", named(3, 2)))
            .run("transship run && transship run")
            .succeeds();
        assert_eq!(ids(&sandbox, to, "a"), [1, 2, 3]);
    }
}

#[test]
fn bad_output_is_reported_with_the_log_and_the_bookmark_stays_before_it() {
    let later = r#"; rows a 3 3; state '{"at":3}'"#;
    let cases = [
        (format!("echo 'Loading page 2' {later}"), "not a Singer message"),
        (format!(r#"echo '{{"type":"RECORD","stream":"a","record":{{"id":}}}}' {later}"#), "not a Singer message"),
        (format!("record a null {later}"), "an object as its `record`"),
        (format!(r#"record a $'{{"id":"\xff"}}' {later}"#), "invalid unicode"),
        (format!("rows b 1 1 {later}"), "before its schema"),
        (r#"printf '{"type":"RECORD","stream":"a","rec'"#.to_owned(), "cut short"),
        ("kill -9 $$".to_owned(), "signal 9"),
    ];
    check_each(cases, |fault, words| {
        let sync = format!(r#"schema a; rows a 1 1; state '{{"at":1}}'; rows a 2 2; echo 'last words' >&2; {fault}"#);
        let sandbox = project(&["a", "b"].map(|name| entry(name, "", &[], json!({}))), "to: out.sqlite", &sync);
        sandbox.run("transship run -q").fails(1, &[words, "last words"]);
        assert_eq!(ids(&sandbox, "out.sqlite", "a"), [1]);
        with_tap(&sandbox, &[], "").run("transship run").succeeds();
        assert_eq!(states(&sandbox), ["none", r#"{"at":1}"#]);
    });
}

#[test]
fn sql_checks_and_child_tables_apply_to_each_commit() {
    let sync =
        r#"schema a id; n=$(($(reached at) + 1)); record a "{\"id\":$n,\"tags\":[\"t$n\"]}"; state "{\"at\":$n}""#;
    let streams =
        "a: {nested: tables}, twice: {sql: 'select id * 2 as id from a', checks: ['id < 4'], on_error: reject}";
    let sandbox =
        project(&[entry("a", "", &["id"], json!({}))], &format!("to: out.sqlite, streams: {{{streams}}}"), sync);
    sandbox.run("transship run").succeeds();
    sandbox.run("transship run").fails(3, &["set aside"]);
    assert_eq!((ids(&sandbox, "out.sqlite", "a"), ids(&sandbox, "out.sqlite", "twice")), (vec![1, 2], vec![2]));
    assert_eq!(rows(&sandbox, "out.sqlite", "'a_*tags'").len(), 2);
    sandbox.run("sed -i 's/id < 4/id < 9/' transship.yaml && transship rejects retry && transship run").succeeds();
    assert_eq!(ids(&sandbox, "out.sqlite", "twice"), [2, 4, 6]);
}
