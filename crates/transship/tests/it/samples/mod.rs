//! A step's `sample`.

mod closure;
mod heritage;
mod model;
mod scores;
mod template;

use serde_json::Value;

use crate::support::{Sandbox, read};

/// Job 1 has three applications, and jobs 2 and 3 have one each. Candidate 10 has applied to both 1 and 2.
fn hiring() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in/jobs.csv", "id,priority\n4,\n3,9\n2,5\n1,1\n");
    sandbox.write("in/candidates.csv", "id\n10\n11\n12\n13\n14\n");
    sandbox.write("in/applications.csv", "id,job_id,candidate_id\n20,1,10\n21,1,11\n22,1,\n23,2,10\n24,3,12\n25,,13\n");
    sandbox.write("in/notes.csv", "id,application_id\n30,20\n31,24\n32,24\n33,24\n34,24\n");
    sandbox
}

const HIRING: &str = "jobs: {key: id}, candidates: {key: id}, notes: {refs: {application_id: applications}},
  applications: {key: id, refs: {job_id: jobs, candidate_id: candidates}}";

fn project(sandbox: &Sandbox, steps: &str) {
    sandbox.write("transship.yaml", format!("{{vars: {{n: 1}}, pipelines: {{p: {{steps: {{{steps}}}}}}}}}"));
}

fn sampling(sandbox: &Sandbox, streams: &str, sample: &str) {
    project(sandbox, &format!("trial: {{from: in/, to: out.sqlite, streams: {{{streams}}}, sample: {{{sample}}}}}"));
}

/// Runs the project, and gives each chosen root as `key=score`.
#[track_caller]
fn scores(sandbox: &Sandbox) -> String {
    let report = sandbox.run("transship run --json").succeeds().report();
    let scored = |own: &Value| format!("{}={}", own["key"].as_str().unwrap(), own["score"]);
    report["samples"][0]["scores"].as_array().unwrap().iter().map(scored).collect::<Vec<_>>().join(" ")
}

/// The ids in each of `tables`, as in `1 2; 10`.
#[track_caller]
fn ids(sandbox: &Sandbox, tables: &str) -> String {
    let of = |table| read::sqlite(sandbox.path("out.sqlite"), &format!("select id from {table} order by 1")).join(" ");
    tables.split(' ').map(of).collect::<Vec<_>>().join("; ")
}

mod postgres {
    use crate::support::Database;

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn a_database_gives_its_own_keys_and_refs() {
        let (from, sandbox) = Database::prepared(
            "create table jobs (id uuid primary key, n int);
             create table applications (id numeric primary key, job uuid references jobs);
             insert into jobs select md5(n::text)::uuid, n from generate_series(1, 5) n;
             insert into applications select n + m / 10.0, id from jobs, generate_series(1, n) m",
        );
        let to = Database::new();
        sandbox.copy(&format!("{} {} --set sample.root=jobs --set sample.top=2", from.url(), to.url()));
        assert_eq!(
            to.query("select n || ':' || count(*) from jobs j join applications on job = j.id group by n order by n"),
            ["4:4", "5:5"]
        );
        assert_eq!(to.query("select (select count(*) from jobs) || ' ' || count(*) from applications"), ["2 9"]);
    }
}
