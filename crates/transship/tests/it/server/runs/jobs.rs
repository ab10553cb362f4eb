//! Work that a person starts.

use serde_json::json;

use super::{
    E, await_starts, each, eventually, finish, gated, job_processes, kill_jobs, path_of, rows, start, stop, until,
};
use crate::http::mock::{Mock, ok};
use crate::server::Server;
use crate::support::Sandbox;

#[test]
fn a_run_is_followed_stopped_and_resumed() {
    let sandbox = gated("null", "environments: {acme: {}}");
    let (server, pipeline) = (Server::start(&sandbox), format!("{E}/pipelines/p"));
    let new = server.get(&pipeline).ok();
    assert_eq!([&new["state"], &new["steps"][0]["from"], &new["steps"][1]["to"]], ["new", "t.csv", "second.sqlite"]);

    let job = start(&server, json!({}));
    let live = until(&server, &pipeline, |pipeline| pipeline["steps"][1]["state"] == "running");
    assert_eq!([&live["state"], &live["steps"][0]["state"], &live["job"]["asker"]], ["running", "done", "admin"]);
    assert_eq!(live["steps"][0]["written"], 3);
    server.post(&format!("{pipeline}/runs"), json!({})).fails(409, &["running already"]);
    sandbox.run("transship run").fails(1, &["running already"]);
    let elsewhere = format!("/api/environments/acme/jobs/{}", job["id"]);
    server.get(&elsewhere).fails(404, &[]);
    server.get(&format!("{elsewhere}/log")).fails(404, &[]);
    server.post(&format!("{elsewhere}/stop"), json!({})).fails(404, &[]);
    assert_eq!(each(&server.get("/api/jobs").ok()["open"], "stopped_by"), [&json!(null)]);
    assert_eq!(server.account("other", "viewer", &["acme"]).get("/api/jobs").ok()["open"], json!([]));

    let stopped = stop(&server, &job);
    assert_eq!([&stopped["status"], &stopped["stopped_by"]], ["stopped", "admin"]);
    let halted = server.get(&pipeline).ok();
    assert_eq!((&halted["state"], &halted["is_resumable"]), (&json!("stopped"), &json!(true)));
    assert_eq!(server.get("/api/waiting").ok()["waiting"], json!([]));

    sandbox.write("open", "");
    let resumed = finish(&server, &start(&server, json!({})));
    assert_eq!((&resumed["status"], &resumed["result"]["streams"][0]["resumed"]), (&json!("done"), &json!(true)));
    assert_eq!([rows(&sandbox, "first.sqlite"), rows(&sandbox, "second.sqlite")], ["3", "3"]);
    let log = server.get(&format!("{}/log", path_of(&resumed))).ok();
    assert!(each(&log["lines"], "message").contains(&&json!("second/t: 3 read, 3 written, 0 rejected")), "{log}");
    assert_eq!(server.get(&format!("{}/log?after={}", path_of(&resumed), log["next"])).ok()["lines"], json!([]));
    assert_eq!(server.get("/api/audit").text().matches("log or result").count(), 1);
}

#[test]
fn steps_are_chosen_restarted_and_tried_dry() {
    let sandbox = gated("null", "");
    let server = Server::start(&sandbox);
    let run = |options| finish(&server, &start(&server, options));
    assert_eq!(each(&run(json!({"dry_run": true}))["result"]["streams"], "step"), ["first", "second"]);
    assert!(!sandbox.path("first.sqlite").exists());
    for (restart, wanted) in [(false, "3"), (true, "6")] {
        assert_eq!(run(json!({"steps": ["first"], "restart": restart}))["status"], "done");
        assert_eq!(rows(&sandbox, "first.sqlite"), wanted);
    }
    assert_eq!(sandbox.read("passes"), "");
    let runs = format!("{E}/pipelines/p/runs");
    server.post(&runs, json!({"steps": ["frist"]})).fails(422, &["no step", "first"]);
    server.post(&runs, json!({"vars": {"a": "b"}})).fails(422, &["vars"]);
    server.post(&format!("{E}/pipelines/q/runs"), json!({})).fails(404, &["no pipeline"]);
}

#[test]
fn a_restart_resumes_what_was_running() {
    let sandbox = gated("null", "");
    let server = Server::start(&sandbox);
    let job = start(&server, json!({"restart": true}));
    await_starts(&sandbox, 1);
    assert_eq!(server.stop(), 0);

    let server = Server::start(&sandbox);
    await_starts(&sandbox, 2);
    assert_eq!(job_processes(&sandbox).len(), 1);
    drop(server);
    eventually("the job's end", || job_processes(&sandbox).is_empty().then_some(()));

    sandbox.write("open", "");
    let done = finish(&Server::start(&sandbox), &job);
    assert_eq!((&done["status"], &done["tries"]), (&json!("done"), &json!(3)));
    assert_eq!([rows(&sandbox, "first.sqlite"), rows(&sandbox, "second.sqlite")], ["3", "3"]);
}

#[test]
fn a_crash_fails_only_its_job() {
    let sandbox = gated("null", "");
    let server = Server::start(&sandbox);
    let job = start(&server, json!({}));
    await_starts(&sandbox, 1);
    kill_jobs(&sandbox);
    let failed = finish(&server, &job);
    assert_eq!(failed["status"], "failed");
    assert!(failed["error"]["message"].as_str().unwrap().contains("ended unexpectedly"), "{failed}");
    assert_eq!(each(&server.get("/api/waiting").ok()["waiting"], "job"), [&job["id"]]);
    assert_eq!(each(&server.get(&format!("{E}/runs")).ok()["runs"], "status"), ["failed"]);
}

#[test]
fn no_more_run_at_once_than_the_cap() {
    let sandbox = gated("null", "server: {max_runs: 2}\nenvironments: {a: {}, b: {}, c: {}}");
    let file = sandbox.read("transship.yaml").replace("first.sqlite", "'${run:env}1.sqlite'");
    sandbox.write("transship.yaml", file.replace("second.sqlite", "'${run:env}2.sqlite'"));
    let server = Server::start(&sandbox);
    let start = |name| server.post(&format!("/api/environments/{name}/pipelines/p/runs"), json!({})).ok();
    let jobs = ["default", "a", "b", "c"].map(start);
    await_starts(&sandbox, 2);
    super::a_while();
    assert_eq!(each(&server.get("/api/jobs").ok()["open"], "status"), ["running", "running", "queued", "queued"]);
    assert_eq!(stop(&server, &jobs[3])["tries"], 0);
    sandbox.write("open", "");
    jobs[..3].iter().for_each(|job| assert_eq!(finish(&server, job)["status"], "done"));
}

#[test]
fn logs_are_bounded_and_sealed_and_have_no_secret_or_protected_value() {
    let sandbox = Sandbox::new();
    let file = r#"
pipelines:
  p: {steps: {s: {from: t.csv, to: a.csv, command: {run: [sh, loud.sh], env: {KEY: "${secret:key}"}}}}}
  plain: {steps: {s: {from: t.csv, to: b.csv, columns: {name: integer}}}}
  protected: {steps: {s: {from: u.csv, to: c.csv, columns: {name: integer}, protect: {"*": drop, name: hash}}}}
  piped: {steps: {s: {from: t.csv, to: "-"}}}
"#;
    let loud = "for n in 1 2 3 4 5 6 7; do seq 400 >&2; sleep 0.6; done; echo \"key $KEY\" >&2; cat";
    sandbox.write("transship.yaml", file).write("t.csv", "name\nFamily1\n").write("u.csv", "name\nFamily2\n");
    sandbox.write("loud.sh", loud).run("echo Hidden-Key-1 | transship secret set key").succeeds();
    let server = Server::start(&sandbox);
    let jobs = ["p", "plain", "protected", "piped"]
        .map(|name| server.post(&format!("{E}/pipelines/{name}/runs"), json!({})).ok());
    let [loud, plain, protected, piped] = jobs.map(|job| {
        let (job, log) = (finish(&server, &job), server.get(&format!("{}/log?after=0&limit=9999", path_of(&job))).ok());
        (format!("{job} {log}"), log)
    });
    assert!(loud.0.contains("key ") && !loud.0.contains("Hidden-Key-1"), "{}", loud.0);
    let numbers = each(&loud.1["lines"], "number");
    assert!(numbers.len() <= 2000 && (numbers.len() < 2000 || *numbers[0] != 1) && loud.0.contains("s: done in"));
    assert!(plain.0.contains("Family1"), "{}", plain.0);
    assert!(protected.0.contains("failed") && !protected.0.contains("Family2"), "{}", protected.0);
    assert!(piped.0.contains("only a shell can run it"), "{}", piped.0);
    sandbox.run("grep -raE 'Family|Hidden-Key' .transship").fails(1, &[]);
}

#[test]
fn a_running_step_shows_its_rate_and_time_left() {
    let api = Mock::new(|_| ok(json!({"id": 1})));
    let sandbox = Sandbox::new();
    let to = format!("{{url: '{}', rate: 20/s, streams: {{t: {{post: t}}}}}}", api.url);
    sandbox.write("transship.yaml", format!("pipelines: {{p: {{steps: {{s: {{from: t.csv, key: id, to: {to}}}}}}}}}"));
    sandbox.write("t.csv", (0..2000).fold("id\n".to_owned(), |rows, id| rows + &format!("{id}\n")));
    let server = Server::start(&sandbox);
    let job = start(&server, json!({}));
    let is_sending =
        |step: &serde_json::Value| step["seconds_left"].as_f64() > Some(10.0) && step["rows"].as_u64() > Some(30);
    let step = until(&server, &path_of(&job), |job| is_sending(&job["steps"][0]))["steps"][0].take();
    let [rows, fraction, rate] = ["rows", "fraction", "rows_per_second"].map(|key| step[key].as_f64().unwrap());
    assert!((fraction - rows / 2000.0).abs() < 0.02 && rate > 0.0 && step["slow_side"] == "destination", "{step}");
    assert!(
        server.get("/metrics").text().contains(r#"transship_step_rows{environment="default",pipeline="p",step="s"}"#)
    );
    assert_eq!(stop(&server, &job)["status"], "stopped");
}

#[test]
fn an_apis_rows_count_as_its_pages_arrive_and_a_stop_is_no_failure() {
    let api = Mock::new(|asked| match asked.path() {
        "/hook" => ok(""),
        _ => ok(json!([{"id": asked.number("page", 1)}])),
    });
    let file = format!(
        "pipelines:
  p:
    notify: {{webhook: '{0}/hook'}}
    steps:
      s: {{to: store.raw, from: {{url: '{0}', rate: 20/s, paginate: {{page: page}}, streams: {{t: {{get: t}}}}}}}}",
        api.url.trim_end_matches('/')
    );
    let sandbox = Sandbox::new();
    let server = Server::start(sandbox.write("transship.yaml", file));
    let job = start(&server, json!({}));
    let step = until(&server, &path_of(&job), |job| job["steps"][0]["rows"].as_u64() > Some(0))["steps"][0].take();
    assert_eq!((&step["slow_side"], &step["seconds_left"]), (&json!("source"), &json!(null)));
    assert_eq!(stop(&server, &job)["steps"][0]["state"], "stopped");
    let run = server.get(&format!("{E}/runs/1")).ok();
    assert!(run["status"] == "stopped" && run["seconds"].as_f64() > Some(0.0), "{run}");
    assert_eq!(api.asked("/hook").len(), 0);
}
