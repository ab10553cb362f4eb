//! Work that the scheduler starts. A `cron` of six fields begins with the second.

use serde_json::{Value, json};

use super::{
    E, a_while, await_starts, each, eventually, finish, gated, gated_file, jobs, kill_jobs, path_of, start, stop, until,
};
use crate::server::{Client, Server};
use crate::support::Sandbox;

const EVERY_SECOND: &str = "'* * * * * *'";
/// Makes the next look find that the pipeline was due a week ago.
const A_WEEK_PASSES: &str = "update pipelines set due = (unixepoch() - 7 * 86400) * 1000";

fn await_job(client: &Client) -> Value {
    eventually("a job", || jobs(client).pop())
}

fn change_state(sandbox: &Sandbox, statement: &str) {
    let state = rusqlite::Connection::open(sandbox.path(".transship/state.sqlite")).unwrap();
    eventually(statement, || (state.execute(statement, []).unwrap() > 0).then_some(()));
}

/// A daily schedule that is not due for hours.
fn far_off(options: &str) -> String {
    let hour = (std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600 + 12) % 24;
    format!("{{cron: '0 {hour} * * *', {options}}}")
}

#[test]
fn the_manuals_examples_are_valid() {
    let manual = std::fs::read_to_string("../../docs/scheduler.md").unwrap();
    for example in manual.split("```yaml\n").skip(1) {
        Sandbox::new().write("transship.yaml", example.split("```").next().unwrap()).run("transship check").succeeds();
    }
    for (schedule, word) in [
        ("nightly", "schedule.cron"),
        ("'0 0 30 2 *'", "never comes"),
        ("{zone: UTC}", "no `cron`"),
        ("{cron: '@daily', always: true}", "beside"),
        ("{cron: '@daily', missed: all}", "skip"),
        ("{cron: '@daily', retry_delay: soon}", "30s"),
    ] {
        gated(schedule, "").run("transship check").fails(2, &[word]);
    }
}

#[test]
fn each_time_is_due_once_when_the_clocks_change() {
    let sandbox = gated("null", "");
    let server = Server::start(&sandbox);
    let (spring, autumn) = ("2027-03-27T12:00:00Z", "2027-10-30T12:00:00Z");
    for (cron, after, wanted) in [
        ("30 2 * * *", spring, ["03-28T01:00", "03-29T00:30", "03-30T00:30"]),
        ("30 2 * * *", autumn, ["10-31T00:30", "11-01T01:30", "11-02T01:30"]),
        ("30 2 * * *", "2027-10-31T01:10:00Z", ["11-01T01:30", "11-02T01:30", "11-03T01:30"]),
        ("30 2,14 * * *", spring, ["03-27T13:30", "03-28T01:00", "03-28T12:30"]),
        ("30 2,14 * * *", autumn, ["10-30T12:30", "10-31T00:30", "10-31T13:30"]),
        ("0 * * * *", "2027-10-30T23:30:00Z", ["10-31T00:00", "10-31T01:00", "10-31T02:00"]),
    ] {
        let schedule = format!("{{cron: '{cron}', zone: Europe/Berlin, environments: [acme]}}");
        sandbox.write("next", gated_file(&schedule, "environments: {acme: {}}")).run("mv next transship.yaml");
        let times = server.get(&format!("{E}/pipelines/p/schedule?after={after}")).ok()["upcoming"].take();
        assert_eq!(times.as_array().unwrap()[..3], wanted.map(|time| json!(format!("2027-{time}:00Z"))), "{cron}");
    }
}

#[test]
fn a_schedule_is_on_only_where_it_was_asked_for() {
    let sandbox = Sandbox::new();
    let steps = |name| format!("steps: {{s: {{from: t.csv, to: '{name}-${{run:env}}.csv', mode: replace}}}}");
    let file = format!(
        "pipelines:
  p: {{schedule: {EVERY_SECOND}, {}}}
  q: {{schedule: {{cron: {EVERY_SECOND}, environments: ['cust*', prd]}}, {}}}
environments:
  prod: {{}}
  customer: {{}}
  own: {{pipelines: {{p: {{schedule: {EVERY_SECOND}}}}}}}
  dev: {{}}",
        steps("p"),
        steps("q")
    );
    sandbox.write("transship.yaml", file).write("t.csv", "id\n1\n");
    let server = Server::start_with(&sandbox, "--env prod");
    let written = || sandbox.run("echo [pq]-*.csv").stdout;
    eventually("three runs", || (written() == "p-own.csv p-prod.csv q-customer.csv\n").then_some(()));
    assert!(server.log().contains("no environment \"prd\""), "{}", server.log());
    let seen = server.account("other", "viewer", &["customer"]).get("/api/schedules").ok()["pipelines"].take();
    assert_eq!(each(&seen, "name"), ["q", "p"]);
    assert_eq!(each(&seen, "environment"), ["customer"; 2]);
    let schedule = "/api/environments/dev/pipelines/p/schedule";
    assert_eq!(server.get(schedule).ok()["is_paused"], true);
    assert!(server.post(&format!("{schedule}/resume"), json!({})).ok()["next"].is_string());
    server.post("/api/environments", json!({"name": "cust2", "like": "own"})).ok();
    eventually("two more", || {
        (written() == "p-dev.csv p-own.csv p-prod.csv q-cust2.csv q-customer.csv\n").then_some(())
    });
}

#[test]
fn runs_never_overlap_and_edits_and_pauses_are_noticed() {
    let sandbox = gated("null", "");
    let server = Server::start(&sandbox);
    let mut shell = sandbox.command("exec transship run -q").spawn().unwrap();
    await_starts(&sandbox, 1);
    server.post(&format!("{E}/pipelines/p/runs"), json!({})).fails(409, &["running already"]);
    sandbox.write("transship.yaml", gated_file(EVERY_SECOND, ""));
    a_while();
    assert_eq!(server.get(&format!("{E}/pipelines/p")).ok()["state"], "running");
    assert_eq!(jobs(&server), [] as [Value; 0]);

    sandbox.write("open", "");
    assert!(shell.wait().unwrap().success());
    await_starts(&sandbox, 3);
    server.post(&format!("{E}/pipelines/p/schedule/pause"), json!({})).ok();
    let last = finish(&server, &jobs(&server)[0]);
    a_while();
    assert!(jobs(&server).iter().all(|job| job["status"] == "done" && job["asker"].is_null()));
    assert_eq!(jobs(&server)[0]["id"], last["id"]);
    assert_eq!(sandbox.read("passes"), "start\nend\n".repeat(jobs(&server).len() + 1));
}

#[test]
fn missed_times_make_one_run_or_none() {
    for (rule, runs) in [("once", 1), ("skip", 0)] {
        let sandbox = gated(&far_off(&format!("missed: {rule}")), "");
        let server = Server::start(sandbox.write("open", ""));
        change_state(&sandbox, "update pipelines set due = due");
        drop(server);
        change_state(&sandbox, A_WEEK_PASSES);
        let server = Server::start(&sandbox);
        change_state(&sandbox, "update pipelines set due = due where due > unixepoch() * 1000");
        jobs(&server).iter().for_each(|job| assert_eq!(finish(&server, job)["status"], "done"));
        assert_eq!(jobs(&server).len(), runs);
    }
}

#[test]
fn a_failed_run_is_retried_but_not_one_that_waits() {
    let sandbox = gated(&far_off("retries: 2, retry_delay: 1s"), "");
    let server = Server::start(sandbox.write("open", "").write("broken", ""));
    change_state(&sandbox, A_WEEK_PASSES);
    let job = await_job(&server);
    until(&server, &path_of(&job), |job| job["next_try"].is_string() && job["error"].is_object());
    let failed = finish(&server, &job);
    assert_eq!((&failed["status"], &failed["tries"]), (&json!("failed"), &json!(3)));
    assert_eq!(super::rows(&sandbox, "first.sqlite"), "3");
    assert_eq!(each(&server.get("/api/waiting").ok()["waiting"], "step"), ["second"]);
    assert_eq!(finish(&server, &start(&server, json!({})))["tries"], 1);

    sandbox.write("transship.yaml", sandbox.read("transship.yaml").replace("command: [sh, gate.sh]", "approve: true"));
    change_state(&sandbox, A_WEEK_PASSES);
    let third = eventually("a third job", || Some(jobs(&server)).filter(|jobs| jobs.len() == 3)).remove(0);
    let waiting = finish(&server, &third);
    assert_eq!((&waiting["status"], &waiting["tries"]), (&json!("waiting"), &json!(1)));
}

#[test]
fn an_endless_run_is_kept_alive_until_a_person_stops_it() {
    let sandbox = gated("null", "");
    let step = "{from: in/, to: out.sqlite, new_files: true, watch: true, settle: 100ms}";
    let file = format!(
        "server: {{max_runs: 1}}\npipelines: {{p: {{schedule: always, steps: {{s: {step}}}}}, q: {{steps: {{s: {{from: t.csv, to: u.csv}}}}}}}}"
    );
    let arrives = |count: usize| {
        sandbox.write(&format!("in/t/{count}.csv"), format!("id\n{count}\n"));
        let has_it = || sandbox.run("transship copy out.sqlite -").stdout.lines().count() == count;
        eventually("the file's row", || has_it().then_some(()));
    };
    sandbox.write("transship.yaml", file).write("in/t/1.csv", "id\n1\n");
    let server = Server::start(&sandbox);
    let job = until(&server, &path_of(&await_job(&server)), |job| job["is_endless"] == true);
    arrives(1);
    assert_eq!(finish(&server, &server.post(&format!("{E}/pipelines/q/runs"), json!({})).ok())["status"], "done");
    kill_jobs(&sandbox);
    arrives(2);
    assert_eq!(server.stop(), 0);
    let server = Server::start(&sandbox);
    arrives(3);
    let stopped = stop(&server, &job);
    assert_eq!((&stopped["status"], &stopped["tries"]), (&json!("stopped"), &json!(3)));

    drop(server);
    let server = Server::start(&sandbox);
    a_while();
    assert_eq!(jobs(&server).len(), 2);
    server.post(&format!("{E}/pipelines/p/schedule/resume"), json!({})).ok();
    arrives(4);
    assert_eq!(server.stop(), 0);
}

#[test]
fn a_run_that_was_done_when_its_job_died_is_not_repeated() {
    let sandbox = gated("null", "");
    let server = Server::start(sandbox.write("open", ""));
    let job = finish(&server, &start(&server, json!({})));
    change_state(&sandbox, "update jobs set status = 'running', ended = null, holder = 'dead', due = 0");
    let again = finish(&server, &job);
    assert_eq!((&again["status"], &again["tries"]), (&json!("done"), &json!(2)));
    assert_eq!(super::rows(&sandbox, "first.sqlite"), "3");
}
