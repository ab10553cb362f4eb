//! `transship target`.

use serde_json::{Value, json};

use super::{change, shop};
use crate::support::{Outcome, Sandbox};

fn schema(stream: &str, key: &[&str]) -> Value {
    let properties = json!({"id": {"type": "integer"}, "name": {"type": ["string", "null"]}});
    json!({"type": "SCHEMA", "stream": stream, "schema": {"properties": properties}, "key_properties": key})
}

fn record(stream: &str, id: u32, name: &str) -> Value {
    json!({"type": "RECORD", "stream": stream, "record": {"id": id, "name": name}})
}

fn state(at: u32) -> Value {
    json!({"type": "STATE", "value": {"at": at}})
}

fn feed(sandbox: &Sandbox, arguments: &str, messages: &[Value]) -> Outcome {
    sandbox.write("sent", messages.iter().map(|message| format!("{message}\n")).collect::<String>());
    sandbox.run(&format!("cat sent | transship target {arguments}"))
}

fn rows(sandbox: &Sandbox, place: &str, stream: &str) -> String {
    sandbox.copy(&format!("{place} - --format csv --sql 'select * from {stream} order by 1, 2'")).stdout
}

#[test]
fn it_merges_by_key_and_appends_without_one_from_any_folder() {
    let sandbox = Sandbox::new();
    for place in ["out.sqlite", "out/"] {
        let sent = |id, name| {
            [
                schema("t", &["id"]),
                schema("log", &[]),
                record("t", 1, name),
                record("t", id, name),
                record("log", 1, "x"),
                state(id),
            ]
        };
        assert_eq!(feed(&sandbox, place, &sent(2, "a")).succeeds().rows(), [json!({"at": 2})]);
        feed(&sandbox, place, &sent(3, "b")).succeeds();
        sandbox.run(&format!("mkdir -p elsewhere; cd elsewhere; transship target ../{place} <../sent")).succeeds();
        assert_eq!(rows(&sandbox, place, "t"), "id,name\n1,b\n2,a\n3,b\n");
        assert_eq!(rows(&sandbox, place, "log"), "id,name\n1,x\n1,x\n1,x\n");
    }
}

#[test]
fn a_table_of_someone_else_needs_a_mode_and_no_state_is_printed_without_it() {
    let (sandbox, sent) = (shop(), [schema("customers", &["id"]), record("customers", 1, "Al"), state(1)]);
    assert_eq!(feed(&sandbox, "shop.sqlite", &sent).fails(2, &["not empty", "\"mode\""]).stdout, "");
    sandbox.write("config.json", r#"{"connection": "shop.sqlite", "mode": "merge"}"#);
    feed(&sandbox, "--config config.json", &sent).succeeds();
    assert!(rows(&sandbox, "shop.sqlite", "customers").contains("1,Al,"));
}

#[test]
fn a_state_is_not_printed_past_rows_that_were_not_written() {
    let sandbox = shop();
    feed(&sandbox, "shop.sqlite", &[schema("t", &["id"]), record("t", 1, "a")]).succeeds();
    change(&sandbox, "create trigger refuse before insert on t begin select raise(abort, 'no more'); end");
    let refused = feed(&sandbox, "shop.sqlite", &[schema("t", &["id"]), record("t", 2, "b"), state(2)]);
    assert_eq!(refused.fails(1, &["no more"]).stdout, "");

    let cut = r#"{"type": "RECORD", "stream": "u", "rec"#;
    sandbox
        .write("sent", format!("{}\n{}\n{}\n{cut}\n{}\n", schema("u", &[]), record("u", 1, "a"), state(1), state(2)));
    assert!(!sandbox.run("transship target shop.sqlite <sent").fails(1, &[]).stdout.contains('2'));
}

#[test]
fn a_state_alone_comes_back_exactly_and_no_input_is_no_failure() {
    let sandbox = Sandbox::new();
    sandbox.write("sent", "{\"type\":\"STATE\",\"value\":{\"n\":12345678901234567890123.10}}\n");
    assert_eq!(sandbox.run("transship target out/ <sent").succeeds().stdout, "{\"n\":12345678901234567890123.10}\n");
    assert_eq!(sandbox.run("transship target out/").succeeds().stdout, "");
    sandbox.run("transship target - <sent").fails(2, &["stdout"]);
}

#[test]
fn our_tap_feeds_our_target_and_a_version_removes_deleted_rows() {
    let sandbox = shop();
    sandbox.write("tap.json", r#"{"activate_version": true}"#).write("target.json", r#"{"format": "jsonl"}"#);
    let sync = "transship tap shop.sqlite -c tap.json | transship target out/ -c target.json";
    sandbox.run(sync).succeeds();
    change(&sandbox, "delete from customers where id = 2");
    sandbox.run(sync).succeeds();
    assert_eq!(rows(&sandbox, "out/", "customers"), "id,name,email\n1,Ada,ada@example.com\n");
    assert!(sandbox.files("out/log").iter().any(|name| name.ends_with(".jsonl")));
}
