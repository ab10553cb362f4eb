//! Two servers on one state, each in a project folder of its own.

use serde_json::json;

use super::{
    E, a_while, await_starts, eventually, finish, gated, job_processes, jobs, kill_jobs, path_of, rows, start, stop,
    until,
};
use crate::server::Server;
use crate::support::{Database, Sandbox, sorted};

const KEY: &str = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";

fn shared(database: &Database, schedule: &str) -> Sandbox {
    gated(schedule, &format!("state: {}", database.url())).with("TRANSSHIP_KEY", KEY)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_due_time_is_run_once() {
    let database = Database::new();
    let sandboxes = [(); 2].map(|()| shared(&database, "{cron: '*/2 * * * * *', missed: skip}"));
    let servers = sandboxes.each_ref().map(|sandbox| Server::start(sandbox.write("open", "")));
    let before = jobs(&servers[0]).len();
    eventually("four more runs", || (jobs(&servers[0]).len() >= before + 4).then_some(()));
    servers[1].post(&format!("{E}/pipelines/p/schedule/pause"), json!({})).ok();
    finish(&servers[0], &jobs(&servers[0])[0]);

    let all = jobs(&servers[1]);
    assert!(all.iter().all(|job| job["status"] == "done" && job["tries"] == 1), "{all:?}");
    let passes = sandboxes.each_ref().map(|sandbox| sandbox.read("passes").matches("start").count());
    assert_eq!(passes[0] + passes[1], all.len());
    let slots =
        "select count(distinct extract(epoch from created::timestamptz)::bigint / 2) from _transship_state_jobs";
    assert_eq!(database.query(slots), [all.len().to_string()]);
    let counted = format!(r#"transship_runs_total{{environment="default",pipeline="p",status="done"}} {}"#, all.len());
    assert!(servers[0].get("/metrics").text().contains(&counted));
    assert_eq!(servers[0].get("/api/waiting").ok()["waiting"], json!([]));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn one_takes_over_from_a_dead_one() {
    let database = Database::new();
    let sandbox = shared(&database, "null");
    let first = Server::start(&sandbox);
    let job = start(&first, json!({}));
    await_starts(&sandbox, 1);
    let second = Server::start(&sandbox);
    second.post(&format!("{E}/pipelines/p/runs"), json!({})).fails(409, &["running already"]);
    until(&second, &path_of(&job), |job| job["steps"][1]["state"] == "running");
    // As in a power cut, neither the server nor its job gets to say anything.
    sandbox.run(&format!("kill -STOP {}", job_processes(&sandbox).join(" "))).succeeds();
    drop(first);
    kill_jobs(&sandbox);

    await_starts(&sandbox, 2);
    sandbox.write("open", "");
    let done = finish(&second, &job);
    assert_eq!((&done["status"], &done["tries"]), (&json!("done"), &json!(2)));
    assert_eq!([rows(&sandbox, "first.sqlite"), rows(&sandbox, "second.sqlite")], ["3", "3"]);
    assert!(second.get(&format!("{}/log", path_of(&job))).text().contains("resuming, in try 2"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn any_server_stops_a_job_and_only_the_stores_own_runs_it() {
    let database = Database::new();
    let [home, away] = [(); 2].map(|()| shared(&database, "null"));
    for sandbox in [&home, &away] {
        sandbox.write("transship.yaml", sandbox.read("transship.yaml").replace("first.sqlite", "store.raw"));
    }
    home.run("transship run --step first").succeeds();
    let other = Server::start(&away);
    let job = start(&other, json!({}));
    a_while();
    assert_eq!(other.get(&path_of(&job)).ok()["status"], "queued");
    let _own = Server::start(&home);
    await_starts(&home, 1);
    assert_eq!(stop(&other, &job)["status"], "stopped");
    let runs = other.get(&format!("{E}/runs?pipeline=p")).ok();
    assert_eq!(
        sorted(runs["runs"].as_array().unwrap().iter().map(|run| run["job"].as_i64()).collect()),
        [None, Some(1)]
    );
}
