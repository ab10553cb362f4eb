//! An API as a destination.

mod accounts;
mod batches;
mod commands;
mod faults;
mod order;
pub mod target;
mod uploads;

use serde_json::{Value, json};

use self::target::Target;
use crate::support::Sandbox;

/// As in the manual: `jobs` can be found and changed, and the others take idempotency keys.
const STREAMS: &str = r#"settle: 50ms, new_id: $.id, streams: {
    jobs: {post: jobs, find: {get: "jobs?external_id={external_id}"}, update: {patch: "jobs/{new_id}"}, undo: {delete: "jobs/{new_id}"}},
    candidates: {post: candidates, idempotency_header: Idempotency-Key, undo: {delete: "candidates/{new_id}"}},
    applications: {post: applications, idempotency_header: Idempotency-Key, undo: {delete: "applications/{new_id}"}}}"#;
const STEP: &str =
    r#"key: external_id, streams: {"*": {}, applications: {refs: {job_id: jobs, candidate_id: candidates}}}"#;

fn configure(sandbox: &Sandbox, target: &Target, connection: &str, step: &str) {
    let connection = format!("  api: {{url: \"{}/\", {connection}}}", target.mock.url);
    let step = format!("  p: {{steps: {{load: {{from: in/, to: api, {step}}}}}}}");
    sandbox.write("transship.yaml", format!("connections:\n{connection}\npipelines:\n{step}\n"));
}

fn lines(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}

/// Two jobs, and `count` candidates with an application each.
fn hiring(target: &Target, count: u64) -> Sandbox {
    let sandbox = Sandbox::new();
    configure(&sandbox, target, STREAMS, STEP);
    sandbox.write("in/jobs.csv", "external_id,title\n0,Baker\n1,Welder\n");
    sandbox
        .write("in/candidates.jsonl", lines((0..count).map(|id| json!({"external_id": id, "name": format!("c{id}")}))));
    let application = |id| json!({"external_id": id, "job_id": id % 2, "candidate_id": id});
    sandbox.write("in/applications.jsonl", lines((0..count).map(application)));
    sandbox
}

/// Each row has one record, which refers to the records of its own parents.
#[track_caller]
fn assert_loaded(target: &Target, count: u64) {
    assert_eq!(target.keys("jobs"), [0, 1]);
    assert_eq!(target.keys("candidates"), Vec::from_iter(0..count));
    assert_eq!(target.keys("applications"), Vec::from_iter(0..count));
    for id in 0..count {
        let application = target.record("applications", id);
        assert_eq!(application["job_id"], target.record("jobs", id % 2)["id"]);
        assert_eq!(application["candidate_id"], target.record("candidates", id)["id"]);
    }
}

/// Each stream's `read`, `written`, `unchanged` and `rejected`.
fn counts(report: &Value, stream: &str) -> [u64; 4] {
    let own = report["streams"].as_array().unwrap().iter().find(|own| own["name"] == stream).unwrap();
    ["read", "written", "unchanged", "rejected"].map(|name| own[name].as_u64().unwrap_or(0))
}

#[test]
fn a_later_run_sends_only_what_is_new_or_changed() {
    let target = Target::calm();
    let sandbox = hiring(&target, 40);
    assert_eq!(counts(&sandbox.run("transship run --json").succeeds().report(), "applications"), [40, 40, 0, 0]);
    assert_loaded(&target, 40);
    assert_eq!(counts(&sandbox.run("transship run --json").succeeds().report(), "applications"), [40, 0, 40, 0]);
    // One request has proved that `find` works.
    assert_eq!(target.mock.asked("/").len(), 83);

    sandbox.write("in/jobs.csv", "title,external_id,note\nBaker,0,\nSmith,1,\nCook,2,\n");
    assert_eq!(counts(&sandbox.run("transship run --json").succeeds().report(), "jobs"), [3, 2, 1, 0]);
    assert_eq!(target.record("jobs", 1)["title"], "Smith");
    assert_eq!(target.mock.asked("/").len(), 85);

    sandbox.run("sed -i s/c7/c77/ in/candidates.jsonl; transship run").fails(3, &["1 row is set aside"]);
    assert!(sandbox.run("transship rejects list").stdout.contains("has no `update` (candidates 7)"));
}

#[test]
fn a_body_template_keeps_types_and_escapes_values() {
    let (target, sandbox) = (Target::calm(), Sandbox::new());
    let body = r#"{job: {n: "{N}", text: "{first name} ({tags[0]})", tags: "{tags}", open: true}}"#;
    configure(&sandbox, &target, &format!(r#"streams: {{t: {{post: "t?at={{first name}}", body: {body}}}}}"#), "");
    sandbox
        .write("in/t.jsonl", r#"{"n":12345678901234567.89,"first name":"a\"&b","tags":["x"]}"#)
        .run("transship run")
        .succeeds();
    let asked = target.mock.asked("/").remove(0);
    assert_eq!(asked.target, "/t?at=a%22%26b");
    assert_eq!(asked.body, r#"{"job":{"n":12345678901234567.89,"text":"a\"&b (x)","tags":["x"],"open":true}}"#);
}

#[test]
fn wrong_settings_send_nothing() {
    let (target, sandbox) = (Target::new(|_, _| crate::http::mock::ok("{}")), Sandbox::new());
    sandbox.write("in/a.csv", "id,name\n1,x\n").write("in/b.csv", "id,a_id\n1,1\n");
    let refers = r#"key: id, streams: {a: {}, b: {refs: {a_id: a}}}"#;
    for (connection, step, words) in [
        ("streams: {a: {post: a}}", "", "how to write \"b\""),
        (r#"streams: {a: {post: a}, b: {post: b, body: {x: "{a_idd}"}}}"#, "", "did you mean \"a_id\""),
        ("streams: {a: {post: a}, b: {post: b}}", refers, "new ids are not known"),
        ("streams: {b: {post: b}}", "streams: {b: {refs: {a_id: a}}}", "`refs: {a_id: none}`"),
        (r#"streams: {a: {post: a, undo: {delete: "a/{new_id}"}}}"#, "", "needs `new_id`"),
        ("streams: {a: {post: a, undo: {delete: a}}}", "", "must name their record"),
        ("streams: {a: {post: a}, b: {post: b}}", "mode: replace", "cannot be replaced"),
    ] {
        configure(&sandbox, &target, connection, step);
        sandbox.run("transship run").fails(2, &[words]);
    }
    assert!(target.mock.asked("/").is_empty());
    configure(&sandbox, &target, "streams: {b: {post: b}}", "streams: {b: {refs: {a_id: none}}}");
    sandbox.run("transship run").succeeds();
    configure(&sandbox, &target, "streams: {b: {post: b}}", "key: id, streams: [b]");
    sandbox.run("transship run").fails(2, &["loaded with no key"]);
}

#[test]
fn a_key_that_repeats_or_is_null_makes_no_second_record() {
    let target = Target::calm();
    let sandbox = hiring(&target, 1);
    sandbox.write("in/jobs.csv", "external_id,title\n0,Baker\n0,Baker\n1,Welder\n1,Smith\n,Cook\n");
    assert_eq!(counts(&sandbox.run("transship run --json").fails(3, &[]).report(), "jobs"), [5, 2, 1, 2]);
    assert_loaded(&target, 1);
    assert_eq!(target.record("jobs", 1)["title"], "Welder");
}

#[test]
fn a_copy_posts_each_row_once_even_without_a_key() {
    let (target, sandbox) = (Target::calm(), Sandbox::new());
    let copy = format!("t.csv {}/notes", target.mock.url);
    sandbox.write("t.csv", "external_id\n1\n1\n2\n").copy(&copy);
    sandbox.write("t.csv", "external_id\n2\n1\n1\n1\n").copy(&copy);
    assert_eq!(target.keys("notes"), [1, 1, 1, 2]);
}

#[test]
fn a_cursor_is_kept_with_the_ledger_and_undo_resets_it() {
    let (target, sandbox) = (Target::calm(), Sandbox::new());
    configure(&sandbox, &target, STREAMS, "key: external_id, cursor: at");
    sandbox.write("in/jobs.csv", "external_id,at,title\n0,1,a\n1,3,c\n1,2,b\n").run("transship run").succeeds();
    assert_eq!(target.record("jobs", 1)["title"], "c");
    sandbox.write("in/jobs.csv", "external_id,at,title\n0,1,a\n1,4,d\n");
    assert_eq!(counts(&sandbox.run("transship run --json").succeeds().report(), "jobs"), [1, 1, 0, 0]);
    sandbox.run("transship verify load && transship undo load --yes && transship run").succeeds();
    assert_eq!(target.keys("jobs"), [0, 1]);
}
