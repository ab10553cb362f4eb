//! Logs, notifications and signals.

use serde_json::Value;

use super::listener::Listener;
use super::project;
use crate::support::{Sandbox, read};

fn failing(hook: &Listener) -> Sandbox {
    let sandbox = project(
        "pipelines: {p: {notify: {webhook: \"${env:HOOK}\"}, steps: {one: {from: a.csv, to: o.csv}, two: {from: \"${env:NAME}.csv\", to: t.csv, columns: {v: integer}}}}}",
    );
    sandbox.write("hidden.csv", "v\nplanted\n");
    sandbox.with("HOOK", format!("{}/private-path", hook.url)).with("NAME", "hidden")
}

#[test]
fn json_logs_tell_each_event_on_a_line_with_secrets_masked() {
    let outcome = failing(&Listener::answering(&["200 OK"]))
        .run("TRANSSHIP_LOG_FORMAT=json transship run")
        .fails(1, &["${env:NAME}"]);
    let lines = read::json_lines(&outcome.stderr);
    let events: Vec<&str> = lines.iter().map(|line| line["event"].as_str().unwrap()).collect();
    assert_eq!(
        events.join(" "),
        "run_started step_started stream step_finished step_started stream step_finished error run_finished"
    );
    assert_eq!(
        (&lines[2]["written"], &lines[7]["level"], &lines[8]["status"]),
        (&1.into(), &"error".into(), &"failed".into())
    );
    assert!(!outcome.stderr.contains("hidden"));
}

#[test]
fn a_failure_is_posted_without_values_and_again_if_the_server_is_busy() {
    let hook = Listener::answering(&["503 Busy", "200 OK"]);
    let sandbox = failing(&hook);
    assert!(!sandbox.run("transship run").fails(1, &["planted"]).stderr.contains("warning"));
    let requests = hook.requests();
    let (body, message) = (&requests[1].1, serde_json::from_str::<Value>(&requests[1].1).unwrap());
    assert_eq!((requests.len(), &message["event"], &message["run"]), (2, &"run_failed".into(), &1.into()));
    assert_eq!(message["text"], "The pipeline p in the environment default failed in the step two.");
    assert!(!body.contains("planted") && !body.contains("hidden"));
    sandbox.write("hidden.csv", "v\n1\n").run("transship run").succeeds();
    assert_eq!(hook.requests(), []);
}

#[test]
fn a_notification_that_fails_is_a_warning_without_the_address() {
    let sandbox = failing(&Listener::answering(&["404 Not Found"]));
    for prefix in ["", "HOOK=http://127.0.0.1:1/private-path"] {
        let outcome =
            sandbox.run(&format!("{prefix} transship run")).fails(1, &["warning: the notification was not delivered"]);
        assert!(!outcome.stderr.contains("private-path") && !outcome.stderr.contains("127.0.0.1"));
    }
}

#[test]
fn a_signal_stops_a_run_cleanly_and_the_next_continues_it() {
    for signal in ["INT", "TERM"] {
        let sandbox = project(
            "pipelines: {p: {steps: {one: {from: a.csv, to: db.sqlite, mode: append}, two: {from: pipe.jsonl, to: o.csv}}}}",
        );
        // Opening the pipe returns only once the second step is reading it.
        let stop = format!(
            "mkfifo pipe.jsonl; transship run & exec 3>pipe.jsonl; kill -{signal} $!; echo '{{\"a\":1}}' >&3; exec 3>&-; wait $!"
        );
        sandbox.run(&stop).fails(1, &["interrupted"]);
        assert_eq!(sandbox.run("rm pipe.jsonl; ls -A | grep -c o.csv").stdout, "0\n");
        sandbox.write("pipe.jsonl", "{\"a\":2}\n").run("transship run").succeeds();
        assert_eq!(
            (sandbox.read("o.csv"), sandbox.copy("db.sqlite - --format csv").stdout),
            ("a\n2\n".into(), "id,v\n1,a\n".into())
        );
    }
}

#[test]
fn a_new_column_is_posted_once() {
    let hook = Listener::answering(&["200 OK"]);
    let sandbox = failing(&hook);
    sandbox.write("hidden.csv", "v\n1\n").run("transship run").succeeds();
    sandbox.write("a.csv", "id,v,<!all>\n1,a,planted\n").run("transship run && transship run").succeeds();
    let [(_, body)] = &hook.requests()[..] else { panic!("one request was expected") };
    let message: Value = serde_json::from_str(body).unwrap();
    assert_eq!((&message["event"], &message["changes"][0]["column"]), (&"schema_changed".into(), &"<!all>".into()));
    assert!(message["text"].as_str().unwrap().ends_with("a.&lt;!all&gt; was added.") && !body.contains("planted"));
}

#[test]
fn the_history_has_each_streams_rejects_bytes_and_slower_side() {
    let sandbox = project(
        "pipelines: {p: {steps: {one: {from: a.csv, to: o.csv, checks: \"id in (2, 3)\", on_error: reject}, two: {from: b.csv, to: t.csv}}}}",
    );
    sandbox.run("transship run -v").fails(3, &["step two: started"]);
    let shown = sandbox.run("transship runs 1").stdout;
    assert!(shown.contains("one/a: 0 rows, 1 rejected, 9 B, the ") && shown.contains("two/b: 1 row"), "{shown}");
    assert!(sandbox.run("transship runs --json").report()["runs"][0]["streams"][1]["slow_side"].is_string());
}
