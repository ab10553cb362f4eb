//! What is found out before a run.

use super::project;

#[test]
fn connect_reports_every_connection_and_writes_nothing() {
    let sandbox = project(
        "connections: {good: a.csv, later: new.sqlite, typo: a.cvs, db: \"postgres://u:planted@127.0.0.1:1/db\"}
pipelines: {p: {steps: {s: {from: good, to: later}, t: {from: b.csv, to: store.raw}}}}",
    );
    sandbox.run("transship check").succeeds();
    let tried = sandbox.unchanged_by(|| sandbox.run("transship check --connect")).fails(2, &[]).stdout;
    for line in [
        "good: ok, 1 stream",
        "later: nothing to read yet",
        "typo: failed",
        "db: failed",
        "b.csv: ok",
        "store.raw: nothing",
    ] {
        assert!(tried.contains(line) && !tried.contains("planted"), "{tried}");
    }
}

#[test]
fn a_dry_run_lists_a_step_whose_source_is_not_written_yet() {
    let sandbox = project(
        "pipelines: {p: {steps: {one: {from: a.csv, to: db.sqlite}, two: {from: db.sqlite, to: store.raw, streams: [a]}, three: {from: store.raw, to: out/}}}}",
    );
    sandbox.run("transship run --dry-run").succeeds().says(&["one/a", "two/a", "three/*", "yet to write"]);
    assert!(!sandbox.path("db.sqlite").exists());
    sandbox.run("transship run --dry-run --step two").fails(2, &["db.sqlite"]);
}

#[test]
fn wrong_sql_is_refused_with_its_line_before_the_first_step() {
    for (options, words) in [
        ("sql: select from where (", &["transship.yaml, line 5", "not valid"][..]),
        ("sql: \"select ${var:x} from a\"", &["line 5", "${var:x} is not set"]),
        ("checks: [id > 0, id > > 1]", &["transship.yaml, line 5", "not valid"]),
        ("sql: select * from locked.t", &["${secret:x} is not set"]),
    ] {
        let sandbox = project(&format!(
            "pipelines:\n  p:\n    steps:\n      one: {{from: a.csv, to: o.csv}}\n      two: {{from: a.csv, to: t.csv, {options}}}\nconnections: {{locked: \"${{secret:x}}\"}}"
        ));
        sandbox.run("transship check").fails(2, words);
        sandbox.run("transship run").fails(2, words);
        assert!(!sandbox.path("o.csv").exists());
    }
}
