//! Discovery, selection and the log of changes.

use serde_json::{Value, json};

use super::{entry, ids, project, project_file, rows, with_tap};
use crate::support::{Sandbox, read};

fn campaigns() -> Value {
    let text = json!({"type": ["string", "null"]});
    let person = json!({"type": "object", "properties": {"name": text, "email": text}});
    let fields = json!({"name": text, "owner_email": text, "internal_note": text, "owner": person, "team": {"type": "array", "items": person}});
    entry("campaigns", "", &["id"], fields)
}

fn sync() -> String {
    let person = json!({"name": "n", "email": "private"});
    let record = json!({"id": 1, "name": "c", "owner_email": "private", "internal_note": "private", "owner": person, "team": [person]});
    format!(
        "schema campaigns id '{}'; record campaigns '{record}'; schema other; rows other 1 1",
        campaigns()["schema"]["properties"]
    )
}

/// The metadata that the tap was handed for a field of its first stream.
fn told(sandbox: &Sandbox, path: &[&str]) -> Value {
    let breadcrumb: Vec<&str> = path.iter().flat_map(|name| ["properties", name]).collect();
    let all = read::json(sandbox.path("seen/catalog"))["streams"][0]["metadata"].take();
    all.as_array().unwrap().iter().find(|one| one["breadcrumb"] == json!(breadcrumb)).unwrap()["metadata"].clone()
}

#[test]
fn select_goes_into_the_catalog_and_is_enforced_on_the_records() {
    let entries = [campaigns(), entry("other", "", &[], json!({}))];
    let step = "to: out/, format: jsonl, streams: {campaigns: {use: filters/no-pii.yaml, replication_key: name}}";
    let sandbox = project(&entries, step, &sync());
    sandbox
        .write("filters/no-pii.yaml", "select: ['*', '!owner_email', '!/^internal_/', '!*.email']")
        .run("transship run")
        .succeeds();
    let kept = json!({"id": 1, "name": "c", "owner": {"name": "n"}, "team": [{"name": "n"}]});
    assert_eq!(rows(&sandbox, "out/", "'*'"), [kept]);
    sandbox.run("! grep -r -e private -e email out").succeeds();
    let selected = [&["name"][..], &["owner_email"], &["internal_note"], &["owner"], &["owner", "email"]]
        .map(|path| told(&sandbox, path)["selected"] == true);
    assert_eq!(selected, [true, false, false, true, false]);
    let own = told(&sandbox, &[]);
    assert_eq!(
        [&own["selected"], &own["replication-method"], &own["replication-key"]],
        [&json!(true), &json!("INCREMENTAL"), &json!("name")]
    );
    assert_eq!(read::json(sandbox.path("seen/catalog"))["streams"][1]["metadata"][0]["metadata"]["selected"], false);
}

#[test]
fn select_may_name_inner_fields_and_keeps_the_key() {
    let sandbox = project(&[campaigns()], "to: out.jsonl, streams: {campaigns: {select: [owner.name]}}", &sync());
    sandbox.run("transship run").succeeds();
    assert_eq!(sandbox.read("out.jsonl"), "{\"id\":1,\"owner\":{\"name\":\"n\"}}\n");
}

#[test]
fn wrong_options_are_refused_before_the_tap_runs() {
    let cases = [
        ("select: ['!owner_emial']", "did you mean \"owner_email\""),
        ("select: ['!owner.emial']", "did you mean \"owner.email\""),
        ("select: ['!email']", "\"email\", which does not exist"),
        ("select: ['!campaigns.name']", "which does not exist"),
        ("select: [name, phone]", "\"phone\", which does not exist"),
        ("streams: [campains]", "did you mean \"campaigns\""),
        ("replication_key: nmae", "did you mean \"name\""),
        ("replication_method: INCREMENTAL, mode: replace", "cannot replace"),
    ];
    for (option, words) in cases {
        let sandbox = project(&[campaigns()], &format!("to: out/, {option}"), &sync());
        sandbox.run("transship run").fails(2, &[words]);
        assert!(!sandbox.path("seen/states").exists() && !sandbox.path("out").exists());
    }
}

#[test]
fn a_field_that_is_left_out_need_not_be_in_the_catalog() {
    let entries = [entry("a", "", &["id"], json!({"owner_name": {"type": "string"}}))];
    let sync = r#"schema a id; record a '{"id":1,"owner_name":"n","owner_email":"private"}'"#;
    let sandbox = project(&entries, "to: out.jsonl, streams: {a: {use: no-pii.yaml}}", sync);
    sandbox.write("no-pii.yaml", "select: ['*', '!owner_email', '!ssn']");
    sandbox.run("transship run").succeeds().says(&["leaves out \"ssn\", which the catalog lacks"]);
    assert_eq!(sandbox.read("out.jsonl"), "{\"id\":1,\"owner_name\":\"n\"}\n");
}

#[test]
fn an_older_tap_gets_properties() {
    let sandbox = project(&[campaigns()], "to: out/", &sync());
    sandbox.run("CATALOG_FLAG=--properties transship run").succeeds();
    assert_eq!(read::json(sandbox.path("seen/catalog"))["streams"][0]["schema"]["selected"], true);
    assert_eq!(ids(&sandbox, "out/", "campaigns"), [1]);
}

#[test]
fn every_discovery_is_compared_with_the_last() {
    let listed = |fields| [entry("a", "", &["id"], fields)];
    let sandbox = project(
        &listed(json!({"n": {"type": "integer"}, "old": {"type": "boolean"}})),
        "to: out/",
        "schema a id; rows a 1 1",
    );
    let found = sandbox.run("transship discover api --json").succeeds().report();
    assert_eq!(found["streams"][0]["columns"], json!({"id": "integer", "n": "integer", "old": "boolean"}));
    let nested = json!({"type": "object", "properties": {"x": {"type": "number"}}});
    with_tap(&sandbox, &listed(json!({"n": {"type": ["null", "string"]}, "o": nested})), "")
        .run("transship run")
        .succeeds()
        .says(&["old was removed"]);
    let log = with_tap(&sandbox, &listed(json!({"n": {"type": "string"}, "o": {"type": "object"}})), "")
        .run("transship discover api --changes")
        .succeeds()
        .stdout;
    let (dates, changes): (Vec<_>, Vec<_>) = log.lines().map(|line| line.split_once("  api/a  ").unwrap()).unzip();
    assert_eq!(
        changes,
        [
            "n changed from integer to string",
            "o was added as object",
            "o.x was added as number",
            "old was removed",
            "o.x was removed"
        ]
    );
    assert!(dates.iter().all(|date| date.starts_with("20") && date.ends_with('Z')));
}

#[test]
fn a_frozen_schema_stops_the_step_and_keeps_its_bookmark() {
    let sandbox =
        project(&[], "to: out/, format: jsonl, schema: freeze", r#"schema a id; rows a 1 1; state '{"at":1}'"#);
    sandbox.run("transship run && transship run").succeeds();
    with_tap(&sandbox, &[], r#"schema a id; record a '{"id":2,"new":1}'; state '{"at":2}'"#);
    sandbox.run("transship run").fails(1, &["frozen", "new was added"]);
    sandbox.write("transship.yaml", project_file("", "to: out/, format: jsonl")).run("transship run").succeeds();
    assert_eq!(super::states(&sandbox)[3], r#"{"at":1}"#);
}

#[test]
fn a_frozen_schema_takes_all_values_of_its_types() {
    let fields = r#"'{"id":{"type":"integer"},"sum":{"type":"number"},"at":{"type":"string","format":"date-time"}}'"#;
    let records =
        [r#"{"id":1,"sum":1.5}"#, r#"{"id":2,"sum":2,"at":"2024-01-02T03:04:05Z"}"#, r#"{"id":3,"sum":0.125}"#];
    for to in ["out/, format: jsonl", "out/", "out.sqlite"] {
        let sandbox = project(&[], &format!("to: {to}, schema: freeze"), "");
        for record in records {
            with_tap(&sandbox, &[], &format!("schema a id {fields}; record a '{record}'"))
                .run("transship run")
                .succeeds();
        }
        let found = rows(&sandbox, to.split(',').next().unwrap(), "a");
        assert_eq!((&found[1]["at"], &found[2]["sum"]), (&json!("2024-01-02T03:04:05Z"), &json!(0.125)));
    }
}

#[test]
fn a_query_and_verify_read_a_tap_in_full() {
    let sandbox = project(&[entry("a", "FULL_TABLE", &["id"], json!({}))], "to: out/", "schema a id; rows a 1 3");
    assert_eq!(sandbox.run("transship query 'select sum(id) as n from api.a'").succeeds().rows(), [json!({"n": 6})]);
    sandbox.run("transship run --dry-run && test ! -e out && transship run && transship verify land && transship check --connect").succeeds();
}

#[test]
fn a_schedule_is_checked() {
    let sandbox = project(&[], "to: out/", "");
    let check = |schedule: &str| {
        sandbox
            .write("transship.yaml", project_file("", "to: out/") + &format!("    schedule: {schedule}\n"))
            .run("transship check")
    };
    check("{cron: '0 2 * * *', zone: Europe/Berlin}").succeeds();
    check("{cron: '0 25 * * *'}").fails(2, &["schedule.cron", "line 7"]);
    check("{cron: '@daily', zone: Europe/Bonn}").fails(2, &["no time zone \"Europe/Bonn\""]);
}
