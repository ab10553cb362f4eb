//! Jobs, schedules, history and metrics.

mod history;
mod jobs;
mod postgres;
mod rabbitmq;
mod schedules;

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Client;
use crate::support::Sandbox;

const E: &str = "/api/environments/default";

/// Passes rows on once the file `open` exists, or fails while `broken` does. It notes its start and end in `passes`.
const GATE: &str = r#"
echo start >> passes
while [ ! -e open ]; do sleep 0.05; done
echo end >> passes
[ ! -e broken ] && cat
"#;

/// A pipeline `p`, whose second step waits at the gate. `top` is more of the project file.
fn gated_file(schedule: &str, top: &str) -> String {
    format!(
        "{top}
pipelines:
  p:
    schedule: {schedule}
    steps:
      first: {{from: t.csv, to: first.sqlite, mode: append}}
      second: {{from: t.csv, to: second.sqlite, mode: append, command: [sh, gate.sh]}}
"
    )
}

fn gated(schedule: &str, top: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("transship.yaml", gated_file(schedule, top)).write("gate.sh", GATE).write("t.csv", "id\n1\n2\n3\n");
    sandbox.write("passes", "");
    sandbox
}

#[track_caller]
fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let end = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < end, "in vain: {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Asks until the answer is as wanted.
#[track_caller]
fn until(client: &Client, path: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
    let end = Instant::now() + Duration::from_secs(80);
    eventually(path, || {
        let answer = client.get(path).ok();
        assert!(Instant::now() < end, "{path} is still {answer:#}");
        is_wanted(&answer).then_some(answer)
    })
}

fn path_of(job: &Value) -> String {
    format!("/api/environments/{}/jobs/{}", job["environment"].as_str().unwrap(), job["id"])
}

/// Waits until a job has ended, and gives it with its result.
#[track_caller]
pub fn finish(client: &Client, job: &Value) -> Value {
    until(client, &path_of(job), |job| job["ended"].is_string())
}

#[track_caller]
fn start(client: &Client, options: Value) -> Value {
    client.post(&format!("{E}/pipelines/p/runs"), options).ok()
}

#[track_caller]
fn stop(client: &Client, job: &Value) -> Value {
    finish(client, &client.post(&format!("{}/stop", path_of(job)), json!({})).ok())
}

/// The environment's jobs, the latest first.
fn jobs(client: &Client) -> Vec<Value> {
    client.get(&format!("{E}/jobs")).ok()["jobs"].as_array().unwrap().clone()
}

#[track_caller]
fn await_starts(sandbox: &Sandbox, count: usize) {
    eventually("the gate", || (sandbox.read("passes").matches("start").count() >= count).then_some(()));
}

/// The ids of the processes that do jobs in this sandbox.
fn job_processes(sandbox: &Sandbox) -> Vec<String> {
    let folder = sandbox.path("").canonicalize().unwrap();
    let is_job = |process: &PathBuf| {
        let words = fs::read_to_string(process.join("cmdline")).unwrap_or_default();
        words.split('\0').nth(1) == Some("job") && fs::read_link(process.join("cwd")).is_ok_and(|own| own == folder)
    };
    let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()).filter(is_job);
    processes.map(|process| process.file_name().unwrap().to_str().unwrap().to_owned()).collect()
}

fn kill_jobs(sandbox: &Sandbox) {
    sandbox.run(&format!("kill -9 {}", job_processes(sandbox).join(" "))).succeeds();
}

/// Long enough for the scheduler to look several times, and for a schedule of every second to fall due.
fn a_while() {
    std::thread::sleep(Duration::from_millis(2000));
}

fn each<'a>(items: &'a Value, key: &str) -> Vec<&'a Value> {
    items.as_array().unwrap().iter().map(|item| &item[key]).collect()
}

fn rows(sandbox: &Sandbox, file: &str) -> String {
    crate::support::read::sqlite(sandbox.path(file), "select count(*) from t").remove(0)
}
