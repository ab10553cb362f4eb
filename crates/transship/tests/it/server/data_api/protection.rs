use reqwest::Method;
use serde_json::json;

use super::{E, OTHER, each, project, retry};
use crate::server::Server;
use crate::support::Sandbox;

/// The site's own entries, each with its user.
fn audited(sandbox: &Sandbox) -> Vec<String> {
    let log = sandbox.run("transship audit --json").succeeds();
    assert!(!log.stdout.contains("Family"), "{log}");
    let entries = log.report()["entries"].take();
    let own = entries
        .as_array()
        .unwrap()
        .iter()
        .filter(|entry| entry["action"].as_str().unwrap().starts_with(char::is_lowercase));
    own.map(|entry| format!("{} by {}", entry["action"], entry["user"]).replace('"', "")).collect()
}

#[test]
fn only_an_administrator_sees_protected_rejects_and_tokens() {
    let rules = "protect: {'*': drop, name: token, born: birth_year}";
    let sandbox = project(&format!("{{from: t.csv, to: out.csv, on_error: reject, {rules}}}"));
    sandbox.write("t.csv", "name,born\nFamily1,1980-02-03\nFamily2,Family3\n").run("transship run").fails(3, &[]);
    let server = Server::start(&sandbox);
    let operator = server.account("operator", "operator", &[]);
    let id = operator.get(&format!("{E}/rejects")).ok()["rejects"][0]["id"].take();
    for path in ["rejects".to_owned(), "rejects/summary".to_owned(), format!("rejects/{id}")] {
        let answer = server.get(&format!("{E}/{path}"));
        assert!(answer.status == 200 && !answer.text().contains("Family"), "{answer}");
    }
    let (own, mend) = (format!("{E}/rejects/{id}"), json!({"values": {"born": "1990"}}));
    operator.get(&format!("{own}/reveal")).fails(403, &[]);
    operator.get(&format!("{E}/rejects/file")).fails(403, &["administrator"]);
    operator.patch(&own, mend.clone()).fails(403, &["administrator"]);
    let file = operator.request(Method::PUT, &format!("{E}/rejects/file")).body(format!("_reject,born\n{id},1990\n"));
    operator.send(file).fails(403, &["administrator"]);
    assert_eq!(audited(&sandbox), [""; 0]);

    assert_eq!(server.get(&format!("{own}/reveal?reason=recall")).ok()["values"]["born"], "Family3");
    assert!(server.get(&format!("{E}/rejects/file?format=csv")).text().contains("Family2"));
    assert!(server.patch(&own, mend).ok()["values"].is_null());
    assert_eq!(retry(&operator, json!({}))["status"], "done");

    let tokens: Vec<String> = sandbox.read("out.csv").lines().skip(1).map(|line| line[..36].to_owned()).collect();
    let asked = json!({"tokens": [tokens[1], "Family9"], "token": format!(" {}\r\n", tokens[0]), "reason": "recall"});
    operator.post(&format!("{E}/reveal"), asked.clone()).fails(403, &[]);
    let reveal = |base: &str| each(&server.post(&format!("{base}/reveal"), asked.clone()).ok()["values"], "/value");
    assert_eq!([reveal(E), reveal(OTHER)], [json!(["Family2", null, "Family1"]), json!([null, null, null])]);
    assert_eq!(audited(&sandbox), ["reveal a reject by admin", "export rejects by admin", "reveal by admin"]);
}

#[test]
fn protected_records_are_for_administrators_and_audited_from_a_shell_too() {
    let stream = "{key: id, records: true, protect: {'*': drop, id: token}}";
    let sandbox = project(&format!("{{from: in/, to: out.jsonl, streams: {{people: {stream}}}}}"));
    sandbox.write("in/people.jsonl", r#"{"id":"Family1"}"#).run("transship run").succeeds();
    let server = Server::start(&sandbox);
    let (operator, people) = (server.account("operator", "operator", &[]), format!("{E}/records/people"));
    operator.get(&people).fails(403, &["administrator"]);
    operator.get(&format!("{people}/record?key=Family1")).fails(403, &[]);
    operator.post(&format!("{people}/fix"), json!({"key": "Family1", "merge": {"a": 1}})).fails(403, &[]);

    assert_eq!(server.get(&format!("{people}/record?key=Family1")).ok()["key"], "Family1");
    server.post(&format!("{people}/fix"), json!({"key": "Family1", "merge": {"a": 1}})).ok();
    sandbox.run("transship records show people Family1").succeeds();
    let entries = audited(&sandbox);
    assert!(entries.len() == 2 && entries[1].starts_with("show a record by "), "{entries:?}");
    assert_eq!(entries[0], "show a record by admin");
}
