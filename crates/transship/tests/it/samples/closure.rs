//! Which rows a sample has.

use super::{HIRING, hiring, ids, project, sampling, scores};
use crate::http::mock::{Mock, ok};
use crate::support::{Sandbox, check_each, read};

const TABLES: &str = "jobs applications candidates notes";

#[test]
fn it_is_the_roots_their_descendants_and_the_ancestors_of_those() {
    let sandbox = hiring();
    sampling(&sandbox, HIRING, "root: jobs, top: 1, score: {applications: 1}");
    sandbox.run("transship run").succeeds().says(&["the best 1 of 4 in jobs", "score  id\n      3  1\n"]);
    assert_eq!(ids(&sandbox, TABLES), "1; 20 21 22; 10 11; 30");
    sandbox.run("transship verify trial").succeeds();

    // The new sample has no notes, and must not leave the old one's.
    sampling(&sandbox, HIRING, "root: jobs, top: 1, score: id = 2");
    sandbox.run("transship run").succeeds();
    assert_eq!(ids(&sandbox, TABLES), "2; 23; 10; ");
}

#[test]
fn an_unrelated_stream_gets_no_rows_and_is_named() {
    let sandbox = hiring();
    sandbox.write("in/stages.csv", "id\n1\n").write("in/calls.csv", "id,candidate_id\n1,10\n");
    sampling(
        &sandbox,
        &format!("{HIRING}, stages: {{}}, calls: {{refs: {{candidate_id: candidates}}}}"),
        "root: jobs, top: 9",
    );
    sandbox.run("transship run").succeeds().says(&["warning: trial: the sample has no rows of", "stages", "calls"]);
    assert_eq!(ids(&sandbox, "jobs stages calls"), "1 2 3 4; ; ");
}

#[test]
fn refs_of_every_shape_are_followed() {
    let cases = [
        (
            "text to numbers",
            r#"{"id":7} {"id":8}"#,
            r#"{"id":1,"p":"7"} {"id":2,"p":"07"} {"id":3,"p":"x"}"#,
            "id",
            "p: p",
            "7; 1",
        ),
        ("numbers to text", r#"{"id":"7"} {"id":"a"}"#, r#"{"id":1,"p":7} {"id":2,"p":8}"#, "id", "p: p", "7; 1"),
        ("mixed", r#"{"id":7} {"id":8}"#, r#"{"id":1,"p":7} {"id":2,"p":"7"} {"id":3,"p":8}"#, "id", "p: p", "7; 1 2"),
        (
            "text stays apart",
            r#"{"id":"1.1"} {"id":"1.10"}"#,
            r#"{"id":1,"p":"1.1"} {"id":2,"p":"1.10"}"#,
            "id",
            "p: p",
            "1.1; 1",
        ),
        (
            "composite",
            r#"{"id":7,"shop":"a"} {"id":7,"shop":"b"} {"id":8,"shop":"b"}"#,
            r#"{"id":1,"p":7,"s":"b"} {"id":2,"p":7,"s":"b"} {"id":3,"p":7,"s":"a"} {"id":4,"p":7,"s":null}"#,
            "[shop, id]",
            "'s, p': p",
            "7; 1 2",
        ),
        (
            "another column, whose values repeat",
            r#"{"id":7,"code":"a"} {"id":8,"code":"a"} {"id":9,"code":"b"}"#,
            r#"{"id":1,"p":"a"} {"id":2,"p":"a"} {"id":3,"p":"b"}"#,
            "id",
            "p: p(code)",
            "7 8; 1 2",
        ),
        (
            "lists",
            r#"{"id":7} {"id":8} {"id":9}"#,
            r#"{"id":1,"p":[7,9]} {"id":2,"p":[null,7]} {"id":3,"p":[8]} {"id":4,"p":[]} {"id":5}"#,
            "id",
            "p: p",
            "7 9; 1 2",
        ),
        (
            "lists in JSON",
            r#"{"id":7} {"id":8} {"id":9}"#,
            r#"{"id":1,"p":["7",9]} {"id":2,"p":7} {"id":3,"p":[8]}"#,
            "id",
            "p: p",
            "7 9; 1 2",
        ),
    ];
    check_each(cases.map(|case| (case.0, case)), |_, (_, parents, children, key, refs, wanted)| {
        let sandbox = Sandbox::new();
        sandbox.write("in/p.jsonl", parents.replace(' ', "\n")).write("in/c.jsonl", children.replace(' ', "\n"));
        sampling(&sandbox, &format!("p: {{key: {key}}}, c: {{refs: {{{refs}}}}}"), "root: p, top: 1");
        sandbox.run("transship run").succeeds();
        assert_eq!(ids(&sandbox, "p c").replace(['"', '\''], ""), wanted);
    });
}

#[test]
fn a_long_chain_of_roots_is_scored_and_closed() {
    let (sandbox, rows) = (Sandbox::new(), 100_000);
    let row = |id: usize| format!("{id},{}\n", if id == rows { String::new() } else { (id + 1).to_string() });
    sandbox.write("in/staff.csv", "id,boss\n".to_owned() + &(1..=rows).rev().map(row).collect::<String>());
    sampling(&sandbox, "staff: {refs: {boss: staff}}", "root: staff, top: 2");
    assert_eq!(scores(&sandbox), "100000=99999 99999=99998");
    assert_eq!(read::sqlite(sandbox.path("out.sqlite"), "select count(*) from staff"), ["100000"]);

    sampling(&sandbox, "staff: {refs: {boss: staff}}", "root: staff, top: 1000000");
    sandbox.run("transship run --memory 100MiB").fails(1, &["does not fit in memory", "Nothing was written"]);
}

#[test]
fn a_copy_samples_a_database_by_its_constraints() {
    let sandbox = Sandbox::new();
    let sql = "create table jobs (id integer primary key);
        create table applications (id integer primary key, job integer references jobs (id));
        insert into jobs values (1), (2); insert into applications values (5, 1), (6, 2), (7, 2)";
    rusqlite::Connection::open(sandbox.path("in.sqlite")).unwrap().execute_batch(sql).unwrap();
    sandbox.copy("in.sqlite out.sqlite --set sample.root=jobs --set sample.top=1 --set sample.score.applications=1");
    assert_eq!(ids(&sandbox, "jobs applications"), "2; 6 7");
}

#[test]
fn an_api_is_asked_once_and_its_cursor_is_left_alone() {
    let api = Mock::new(|asked| match asked.path() {
        "/jobs" => ok(r#"[{"id":1,"at":1},{"id":2,"at":2}]"#),
        _ => ok(r#"[{"id":5,"job":2}]"#),
    });
    let streams =
        "jobs: {get: jobs, key: id, cursor: {column: at, param: since}}, notes: {get: notes, refs: {job: jobs}}";
    let (sandbox, from) = (Sandbox::new(), format!("{{url: '{}', streams: {{{streams}}}}}", api.url));
    project(&sandbox, &format!("trial: {{from: {from}, to: out.sqlite, sample: {{root: jobs, top: 1}}}}"));
    sandbox.run("transship run").succeeds();
    assert_eq!(ids(&sandbox, "jobs notes"), "2; 5");
    assert_eq!(api.targets("/jobs"), ["/jobs"]);
}

#[test]
fn the_full_load_of_an_account_does_not_repeat_its_sample() {
    let (sandbox, api) = (hiring(), Mock::new(|asked| ok(format!(r#"{{"id":{}}}"#, 100 + asked.repeat))));
    let streams = ["jobs", "applications", "candidates", "notes"].map(|name| format!("{name}: {{post: {name}}}"));
    let to = format!("{{url: '{}', new_id: $.id, streams: {{{}}}}}", api.url, streams.join(", "));
    let step = format!("from: in/, to: {to}, key: id, streams: {{{HIRING}}}");
    project(&sandbox, &format!("trial: {{{step}, sample: {{root: jobs, top: 1}}}}, load: {{{step}}}"));
    sandbox.run("transship run --step trial").succeeds();
    assert_eq!(api.asked("/").len(), 7);
    sandbox.run("transship run --step load").succeeds().says(&["13 rows in 4 streams (7 there already)"]);
    assert_eq!(api.asked("/").len(), 20);
}

#[test]
fn a_wrong_sample_writes_nothing() {
    let cases = [
        ("root: job, top: 1", HIRING, "did you mean \"jobs\""),
        ("top: 1", HIRING, "no `root`"),
        ("root: jobs", HIRING, "at least 1"),
        ("root: jobs, top: -1", HIRING, "a whole number"),
        ("root: jobs, tip: 1", HIRING, "did you mean \"top\""),
        ("root: jobs, top: 1, score: {aplications: 1}", HIRING, "did you mean \"applications\""),
        ("root: jobs, top: 1, score: {notes: many}", HIRING, "must be a number"),
        ("root: jobs, top: 1, score: {notes: 1}", "jobs: {}, notes: {}", "no `refs` tie it to jobs"),
        ("root: jobs, top: 1, score: priorty", HIRING, "priority"),
        ("root: jobs, top: 1, score: '1) from jobs --'", HIRING, "an SQL expression"),
        ("root: jobs, top: 1", "jobs: {}, applications: {refs: {jobid: jobs}}", "did you mean \"job_id\""),
        ("root: jobs, top: 1", "jobs: {select: [priority]}", "needs the key of jobs"),
        ("root: jobs, top: 1", "jobs: {cursor: id}", "is read incrementally"),
    ];
    check_each(cases.map(|case| (case.2, case)), |words, (sample, streams, _)| {
        let sandbox = hiring();
        sampling(&sandbox, streams, sample);
        sandbox.run("transship run").fails(2, &[words]);
        assert!(!sandbox.path("out.sqlite").exists());
    });
}
