//! An API and a Singer target as the destination.

use serde_json::{Value, json};

use super::{records, run, scrape};
use crate::loading::target::Target;
use crate::support::{Sandbox, read};

fn project(connection: &str, options: &str) -> Sandbox {
    let sandbox = super::project("out", &format!("records: true, {options}"));
    sandbox.write("transship.yaml", format!("connections: {{out: {connection}}}\n{}", sandbox.read("transship.yaml")));
    sandbox
}

fn with_api(target: &Target, more: &str) -> Sandbox {
    let stream = format!(r#"{{post: bills, body: {{external_id: "{{external_id}}", t: "{{t}}"}}, {more}}}"#);
    let connection = format!("{{url: '{}/', new_id: $.id, streams: {{bills: {stream}}}}}", target.mock.url);
    project(&connection, "key: n, columns: {n: {as: external_id}}")
}

const UPDATE: &str = r#"update: {patch: "bills/{new_id}"}"#;
const UNDO: &str = r#"undo: {delete: "bills/{new_id}"}"#;

#[test]
fn an_apis_record_is_made_changed_and_removed() {
    let target = Target::calm();
    let sandbox = with_api(&target, &format!("{UPDATE}, {UNDO}"));
    records(&sandbox, "forget bills 3");
    scrape(&sandbox, &[r#"{"n":1,"t":"a"}"#, r#"{"n":2,"t":"b"}"#, r#"{"n":3,"t":"c"}"#]);
    assert_eq!(target.keys("bills"), [1, 2]);
    records(&sandbox, r#"fix bills 1 --merge '{"t":"fixed"}'"#);
    records(&sandbox, "forget bills 2");
    run(&sandbox);
    assert_eq!((target.keys("bills"), &target.record("bills", 1)["t"]), (vec![1], &json!("fixed")));
    scrape(&sandbox, &[r#"{"n":2,"t":"new"}"#]);
    assert_eq!(target.record("bills", 2)["t"], "new");
}

#[test]
fn what_an_api_cannot_take_is_set_aside_until_it_can() {
    let target = Target::calm();
    let sandbox = with_api(&target, "");
    scrape(&sandbox, &[r#"{"n":1,"t":"a"}"#, r#"{"n":2,"t":"b"}"#]);
    records(&sandbox, r#"fix bills 1 2 --merge '{"t":"private"}'"#);
    sandbox.run("transship run").fails(3, &["2 rows are set aside"]);
    records(&sandbox, r#"fix bills 1 --merge '{"t":"later"}'"#);
    records(&sandbox, "forget bills 2");
    sandbox.run("transship run").fails(3, &["2 rows are set aside"]);
    let rejects = sandbox.run("transship rejects export").succeeds().stdout;
    assert!(rejects.contains("no `undo`") && !rejects.contains("private"), "{rejects}");
    sandbox.write("transship.yaml", with_api(&target, &format!("{UPDATE}, {UNDO}")).read("transship.yaml"));
    sandbox.run("transship rejects retry").succeeds();
    assert_eq!((target.keys("bills"), &target.record("bills", 1)["t"]), (vec![1], &json!("later")));
}

#[test]
fn a_tombstone_that_is_set_aside_outlasts_another_forget_and_a_fix() {
    let target = Target::calm();
    let sandbox = with_api(&target, "");
    scrape(&sandbox, &[r#"{"n":1,"t":"a"}"#, r#"{"n":2,"t":"b"}"#, r#"{"n":3,"t":"c"}"#]);
    records(&sandbox, "forget bills 1 2");
    sandbox.run("transship run").fails(3, &["2 rows are set aside"]);
    records(&sandbox, "forget bills 1");
    records(&sandbox, r#"fix bills 2 --merge '{"t":"fixed"}'"#);
    sandbox.write("transship.yaml", with_api(&target, UNDO).read("transship.yaml"));
    sandbox.run("transship rejects retry").succeeds();
    assert_eq!(target.keys("bills"), [3]);
    scrape(&sandbox, &[r#"{"n":2,"t":"new"}"#]);
    assert_eq!(target.record("bills", 2)["t"], "fixed");
}

#[test]
fn an_api_that_is_appended_to_gets_each_result_and_the_tombstone() {
    let target = Target::calm();
    let sandbox = project(&format!("'{}/events'", target.mock.url), "key: n, mode: append");
    scrape(&sandbox, &[r#"{"n":1,"t":"a"}"#]);
    for command in [r#"fix bills 1 --merge '{"t":"b"}'"#, "forget bills 1"] {
        records(&sandbox, command);
        run(&sandbox);
    }
    let bodies = Vec::from_iter(target.mock.asked("/").into_iter().map(|asked| asked.body));
    assert_eq!(bodies, [r#"{"n":1,"t":"a"}"#, r#"{"n":1,"t":"b"}"#, r#"{"n":1,"_deleted":true}"#]);
}

#[test]
fn a_singer_target_gets_results_until_it_confirms_them() {
    let sandbox = project("{target: {command: [sh, target.sh]}}", "key: id");
    let sent = || -> Vec<Value> {
        sandbox.run(": >sent; transship run").succeeds();
        let messages = read::json_lines(&sandbox.read("sent"));
        assert!(messages.iter().all(|own| own["type"] != "SCHEMA" || own["key_properties"] == json!(["id"])));
        messages.into_iter().filter_map(|own| own.get("record").cloned()).collect()
    };
    sandbox.write("in/scraped.jsonl", "{\"id\":\"a\",\"t\":1}\n{\"id\":\"b\",\"t\":1}");
    sandbox.write("target.sh", "cat >/dev/null").run("transship run").fails(1, &["did not print the last state"]);
    sandbox.write("target.sh", "tee -a sent | tail -1");
    assert_eq!(sent(), [json!({"id": "a", "t": 1}), json!({"id": "b", "t": 1})]);
    records(&sandbox, r#"fix bills a --merge '{"t":2}'"#);
    records(&sandbox, "forget bills b");
    assert_eq!(sent(), [json!({"id": "a", "t": 2}), json!({"id": "b", "_deleted": true})]);
    assert!(sent().is_empty());
}
