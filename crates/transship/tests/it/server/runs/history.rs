//! What is shown of runs, wherever they were made.

use serde_json::json;

use super::{E, each, finish, start};
use crate::server::Server;
use crate::support::Sandbox;

const FILE: &str = r#"
mappings: {file: "${run:env}.xlsx", lists: {names: {allowed: [x]}}}
pipelines:
  p: {steps: {s: {from: t.csv, to: a.csv, mode: replace, columns: {n: integer}, on_error: reject}}}
  mapped: {steps: {s: {from: t.csv, to: b.csv, map: {n: names}}}}
  approved: {steps: {s: {from: t.csv, to: c.csv, approve: true}}}
  "br\"oken": {steps: {s: {from: t.csv, to: d.csv, columns: {n: integer}}}}
environments: {acme: {}}
"#;

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("transship.yaml", FILE).write("t.csv", "n\n1\n2\nthree\n");
    sandbox
}

#[test]
fn runs_from_a_shell_and_the_server_are_paged_and_counted() {
    let sandbox = project();
    sandbox.run("transship run p; transship run p --env acme; transship run 'br\"oken'").fails(1, &[]);
    let server = Server::start(&sandbox);
    let job = finish(&server, &start(&server, json!({})));
    assert_eq!((&job["status"], &job["run"]), (&json!("flagged"), &json!(4)));

    let page = server.get(&format!("{E}/runs?limit=2")).ok();
    assert_eq!((each(&page["runs"], "id"), &page["next"]), (vec![&json!(4), &json!(3)], &json!(3)));
    assert_eq!(each(&page["runs"], "job"), [&job["id"], &json!(null)]);
    let last = server.get(&format!("{E}/runs?limit=2&before=3")).ok();
    assert_eq!(["id", "read", "written", "rejected"].map(|key| &last["runs"][0][key]), [1, 3, 2, 1]);
    assert_eq!(last["next"], json!(null));
    assert_eq!(each(&server.get(&format!("{E}/runs?pipeline=p")).ok()["runs"], "id"), [4, 1]);
    assert_eq!(server.get(&format!("{E}/runs/1")).ok()["streams"][0]["name"], "t");
    server.get(&format!("{E}/runs/2")).fails(404, &[]);

    let metrics = server.get("/metrics").text();
    for line in [
        r#"transship_runs_total{environment="default",pipeline="p",status="done"} 2"#,
        r#"transship_runs_total{environment="default",pipeline="br\"oken",status="failed"} 1"#,
        r#"transship_rows_total{environment="default",pipeline="p",fate="written"} 4"#,
        r#"transship_rejects{environment="acme",pipeline="p",step="s"} 1"#,
    ] {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }
    let limited = server.account("other", "viewer", &["acme"]).get("/metrics").text();
    assert!(limited.contains("acme") && !limited.contains("default"), "{limited}");
    server.nobody().get("/metrics").fails(401, &[]);
}

#[test]
fn what_waits_is_listed_until_it_is_dealt_with() {
    let sandbox = project();
    sandbox.run("for p in p mapped approved 'br\"oken'; do transship run \"$p\" --env acme; done").fails(1, &[]);
    let server = Server::start(&sandbox);
    let waiting = || server.get("/api/waiting").ok()["waiting"].take();
    assert_eq!(each(&waiting(), "kind"), ["mapping", "approval", "failed", "rejects"]);
    assert_eq!(each(&waiting(), "step"), ["s"; 4]);
    assert_eq!(server.account("other", "viewer", &["default"]).get("/api/waiting").ok()["waiting"], json!([]));

    sandbox.run("transship approve approved.s --env acme").succeeds();
    assert_eq!(each(&waiting(), "kind"), ["mapping", "resume", "failed", "rejects"]);
    sandbox.run("transship run approved --env acme && transship rejects discard --yes --env acme").succeeds();
    sandbox.write("t.csv", "n\n1\n").run("transship run 'br\"oken' --env acme").succeeds();
    assert_eq!(each(&waiting(), "kind"), ["mapping"]);
}

#[test]
fn a_state_is_backed_up_restored_and_erased_beside_a_server() {
    let sandbox = project();
    let server = Server::start(&sandbox);
    let run =
        |name| finish(&server, &server.post(&format!("/api/environments/{name}/pipelines/p/runs"), json!({})).ok());
    run("acme");
    sandbox.run("transship state backup kept").succeeds();
    run("default");
    // The job's process may not have let go of the state yet.
    let patiently = |command| super::eventually(command, || (sandbox.run(command).code == 0).then_some(()));
    patiently("transship state restore kept --yes");
    assert_eq!(server.get(&format!("{E}/jobs")).ok()["jobs"], json!([]));
    assert_eq!(run("default")["status"], "flagged");
    patiently("transship erase --env acme --yes");
    assert_eq!(each(&server.get("/api/jobs").ok()["recent"], "environment"), ["default"]);
}
