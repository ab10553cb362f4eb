//! Keys and refs are declared once, and travel.

use super::{HIRING, hiring, project, scores};
use crate::http::mock::{Mock, ok};
use crate::support::{Sandbox, check_each, read};

const TRIAL: &str = "trial: {from: store.ready, to: out.sqlite, sample: {root: roles, top: 1}}";

#[test]
fn through_the_store_new_names_and_sql() {
    let cases = [
        ("renamed", "jobs: {as: roles, columns: {id: {as: code}}}, applications: {columns: {job_id: {as: role}}}"),
        ("a star", "jobs: {as: roles}, applications: {sql: 'select * from applications where id < 30'}"),
        (
            "aliases",
            "roles: {sql: 'select id as code from jobs'}, applications: {sql: 'select id, job_id as role from applications'}",
        ),
        (
            "a join",
            "jobs: {as: roles}, applications: {sql: 'select a.id, a.job_id as role from applications a left join candidates c on c.id = a.candidate_id'}",
        ),
    ];
    check_each(cases, |_, streams| {
        let sandbox = hiring();
        let shape = format!("shape: {{from: store.raw, to: store.ready, streams: {{{streams}}}}}");
        project(&sandbox, &format!("extract: {{from: in/, to: store.raw, streams: {{{HIRING}}}}}, {shape}, {TRIAL}"));
        assert_eq!(scores(&sandbox), "1=3");
        assert_eq!(
            read::sqlite(sandbox.path("out.sqlite"), "select id from applications order by 1"),
            ["20", "21", "22"]
        );
    });
}

#[test]
fn from_an_api_through_the_store() {
    let api = Mock::new(|asked| match asked.path() {
        "/roles" => ok(r#"[{"id":1,"code":"b"},{"id":2,"code":"a"}]"#),
        _ => ok(r#"[{"role":"b"}]"#),
    });
    let (sandbox, streams) =
        (Sandbox::new(), "roles: {get: roles, key: code}, notes: {get: notes, refs: {role: roles}}");
    project(
        &sandbox,
        &format!("extract: {{from: {{url: '{}', streams: {{{streams}}}}}, to: store.ready}}, {TRIAL}", api.url),
    );
    assert_eq!(scores(&sandbox), "b=1");
}

#[test]
fn a_stream_without_rows_goes_through_the_store_and_sql() {
    let sandbox = hiring();
    sandbox.write("in/offers.json", "[]");
    let run = |sql: &str| {
        let streams = format!("jobs: {{as: roles}}, offers: {{sql: '{sql}', refs: {{job: roles}}}}");
        let shape = format!("shape: {{from: store.raw, to: store.ready, key: id, streams: {{{streams}}}}}");
        project(&sandbox, &format!("extract: {{from: in/, to: store.raw}}, {shape}, {TRIAL}"));
        sandbox.run("transship run")
    };
    run("select id, job_id as job from offers where not secret").succeeds();
    run("select o.id, max(j.id) as job from jobs j join (select * from offers) o on o.job = j.id group by 1")
        .succeeds();
    assert_eq!(read::sqlite(sandbox.path("out.sqlite"), "select id from roles"), ["1"]);
    for (sql, wanted) in [
        ("select count(total) from offers", "0\n"),
        ("select j.id, o.job from jobs j left join offers o on o.job = j.id where j.id = 1", "1,\n"),
        ("select id from offers union all select id from jobs where id = 1", "1\n"),
    ] {
        assert_eq!(sandbox.copy(&format!("in/ - --format csv --set to.csv.header=false --sql '{sql}'")).stdout, wanted);
    }
}

#[test]
fn a_stream_without_rows_keeps_its_refs() {
    let sandbox = super::hiring();
    sandbox.run("rm in/notes.csv && touch in/notes.jsonl").succeeds();
    let trial = "{from: store.ready, to: out.sqlite, sample: {root: jobs, top: 1, score: {applications: 1, notes: 5}}}";
    super::project(
        &sandbox,
        &format!("shape: {{from: in/, to: store.ready, streams: {{{}}}}}, trial: {trial}", super::HIRING),
    );
    assert_eq!(super::scores(&sandbox), "1=3");
}
