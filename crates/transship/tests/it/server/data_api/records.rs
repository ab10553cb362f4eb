use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::{E, OTHER, each, project};
use crate::server::{Answer, Client, Server};
use crate::support::{Sandbox, sorted};

const SCRAPES: &str = r#"{"id":"hr/1","n":12345678901234567.890,"title":"A","by":{"name":"X","seat":7},"tags":["a"]}
{"id":"..","title":"B"}
{"id":"hr-3","title":"C"}"#;

fn scraped() -> (Sandbox, Server) {
    let sandbox = project("{from: in/, to: '-', streams: {bills: {key: id, records: true}}}");
    sandbox.write("in/bills.jsonl", SCRAPES).run("transship run").succeeds();
    let server = Server::start(&sandbox);
    (sandbox, server)
}

fn show(client: &Client, key: &str) -> Answer {
    client.get(&format!("{E}/records/bills/record?key={key}"))
}

fn command(client: &Client, name: &str, body: Value) -> Answer {
    client.post(&format!("{E}/records/bills/{name}"), body)
}

fn leaving(sandbox: &Sandbox) -> String {
    sandbox.run("transship run").succeeds().stdout
}

#[test]
fn a_fix_is_worked_out_from_what_is_wanted_and_changes_nothing_else() {
    let (sandbox, server) = scraped();
    let editor = server.account("editor", "operator", &["default"]);
    let version = show(&editor, "hr/1").ok()["version"].take();
    let values = json!({"title": "12", "/by/seat": "99999999999999999999"});
    let fix = json!({"key": "hr/1", "values": values, "version": version, "reason": "a typo"});
    assert_eq!(command(&editor, "fix", fix.clone()).ok()["leaving"], 1);
    command(&server, "fix", fix).fails(409, &["changed meanwhile"]);
    let fixed = r#"{"id":"hr/1","n":12345678901234567.890,"title":"12","by":{"name":"X","seat":99999999999999999999},"tags":["a"]}"#;
    assert_eq!(leaving(&sandbox).trim(), fixed);

    let record = show(&editor, "hr/1").ok();
    assert_eq!([&record["fixes"][0]["author"], &record["fixes"][0]["reason"]], ["editor", "a typo"]);
    assert_eq!(each(&record["fields"], "/differs"), json!([false, false, true, false, true, false]));
    assert_eq!(record["fields"][1]["result"], "12345678901234567.890");

    // Only a patch can set a null.
    let wanted = r#"{"id":"hr/1","n":12345678901234567.891,"title":null,"by":{"name":"X"},"tags":["a",null],"a/~":{}}"#;
    command(&editor, "fix", json!({"key": "hr/1", "result": wanted})).ok();
    assert_eq!(leaving(&sandbox).trim(), wanted);
    assert!(show(&editor, "hr/1").ok()["fixes"][1]["patch"].is_string());
    command(&editor, "fix", json!({"key": "hr/1", "result": wanted})).fails(422, &["like that already"]);
    command(&editor, "retract", json!({"key": "hr/1"})).ok();
    assert_eq!(leaving(&sandbox).trim(), fixed);

    for (body, status, words) in [
        (json!({"key": "hr/1"}), 422, "changes nothing"),
        (json!({"merge": {}}), 422, "keys"),
        (json!({"key": "hr/1", "merge": [1]}), 422, "not a JSON object"),
        (json!({"key": "hr/1", "merge": {}, "patch": []}), 422, "only one"),
        (json!({"key": "hr/1", "merge": {}, "author": "another"}), 422, "author"),
        (json!({"key": "hr/1", "values": {"/titel": "x"}}), 422, "/title"),
        (json!({"key": "hr/1", "values": {"/id": "x"}}), 422, "cannot change a record's key"),
        (json!({"key": "absent", "values": {"/title": "x"}}), 404, "no record"),
    ] {
        command(&editor, "fix", body).fails(status, &[words]);
    }
}

#[test]
fn records_are_browsed_reprocessed_and_forgotten() {
    let (sandbox, server) = scraped();
    assert_eq!(
        server.get(&format!("{E}/records")).ok()["streams"],
        json!([{"name": "bills", "key": ["id"], "protected": false}])
    );
    let first = server.get(&format!("{E}/records/bills?limit=2")).ok();
    let rest = server.get(&format!("{E}/records/bills?after={}", first["next"].as_str().unwrap())).ok();
    let listed = [&first, &rest].into_iter().flat_map(|page| page["records"].as_array().unwrap());
    assert_eq!(sorted(listed.map(|record| record["key"].as_str().unwrap()).collect()), ["..", "hr-3", "hr/1"]);
    assert!(rest["next"].is_null());
    server.get(&format!("{OTHER}/records/bills/record?key=hr-3")).fails(404, &[]);
    server.get(&format!("{E}/records/bils")).fails(404, &["bills"]);

    let broken = json!({"key": "..", "patch": [{"op": "remove", "path": "/absent"}]});
    assert_eq!(command(&server, "fix", broken).ok()["flagged"], json!([".."]));
    assert_eq!(each(&server.get(&format!("{E}/records/bills?flagged=true")).ok()["records"], "/key"), json!([".."]));
    assert_eq!(command(&server, "reprocess", json!({"all": true})).ok()["leaving"], 3);
    leaving(&sandbox);

    command(&server.account("editor", "operator", &[]), "forget", json!({"key": "hr-3"})).fails(403, &[]);
    show(&server, "hr-3").ok();
    assert!(server.get("/api/audit?environment=default").text().contains("record hr-3"));
    command(&server, "forget", json!({"key": "hr-3"})).ok();
    show(&server, "hr-3").fails(404, &["no record"]);
    assert_eq!(leaving(&sandbox).trim(), r#"{"id":"hr-3","_deleted":true}"#);
}

#[test]
fn a_rejected_result_is_corrected_by_a_fix_and_not_by_mending() {
    let stream = "{key: id, records: true, on_error: reject, checks: [n > 0]}";
    let sandbox = project(&format!("{{from: in/, to: out.jsonl, streams: {{bills: {stream}}}}}"));
    sandbox.write("in/bills.jsonl", r#"{"id":"k","n":0}"#).run("transship run").fails(3, &[]);
    let server = Server::start(&sandbox);
    server.patch(&format!("{E}/rejects/1"), json!({"values": {"n": "1"}})).fails(422, &["with a fix"]);
    command(&server, "fix", json!({"key": "k", "values": {"n": "1"}})).ok();
    leaving(&sandbox);
    assert_eq!(server.get(&format!("{E}/rejects/summary")).ok()["count"], 0);
}

#[test]
fn a_running_step_takes_the_fix() {
    let sandbox = project("{from: '-', to: '-', as: bills, key: id, records: true}");
    let server = Server::start(&sandbox);
    let mut step = sandbox.command("exec transship run").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let is_running = |_: &u32| command(&server, "reprocess", json!({"key": "k"})).ok()["is_running"] == true;
    assert!((0..2000).any(|attempt| is_running(&attempt)));
    let receipt = command(&server, "fix", json!({"key": "k", "merge": {"title": "new"}})).ok();
    assert_eq!([&receipt["is_running"], &receipt["waiting"]], [&json!(true), &json!(["k"])]);
    assert_eq!(each(&show(&server, "k").ok()["fixes"], "/author"), json!(["admin"]));
    writeln!(step.stdin.take().unwrap(), r#"{{"id":"k","title":"old"}}"#).unwrap();
    let left = BufReader::new(step.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(left, r#"{"id":"k","title":"new"}"#);
    assert!(step.wait().unwrap().success());
}
