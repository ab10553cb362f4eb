//! Flags, environments, and the commands other than `run`.

use super::{BOOK, STAGES, fill, project, rows, set_stages, texts, with_stages, written};
use crate::support::Sandbox;

#[test]
fn a_flag_is_a_variable_for_sql_and_when() {
    let streams = "streams: {a: {sql: \"select * from a where ${var:all} or id = 0\"}, b: {when: \"${var:all}\"}}";
    let sandbox = project("flags: {all: true}", streams);
    set_stages(&sandbox, &texts(&["x", "y"]));
    sandbox.write("in/b.csv", "id\n1\n");
    let moved = |flags: &str| {
        sandbox.run(&format!("transship run --json {flags}")).succeeds().report()["streams"].as_array().unwrap().len()
    };
    assert_eq!((moved(""), written(&sandbox, "a", "id").len()), (2, 2));
    assert_eq!(rows(&sandbox, "flags"), ["Flag|Value", "all|yes"]);
    fill(&sandbox, "flags", &[("all", " No")]);
    assert_eq!((moved(""), written(&sandbox, "a", "id").len()), (1, 1));
    assert_eq!(moved("--var all=true"), 2);
    assert!(sandbox.run("transship check --explain").succeeds().stdout.contains(BOOK));
    fill(&sandbox, "flags", &[("all", "perhaps")]);
    sandbox.run("transship run").fails(4, &[BOOK, "sheet \"flags\", cell B2", "neither yes nor no"]);
}

#[test]
fn an_environment_has_its_own_workbook_and_allowed_values() {
    let sandbox =
        with_stages("file: \"maps/${run:env}.xlsx\", lists: {stages: {allowed: {A: 1, B: 2}}}", &texts(&["A"]));
    let own = "environments: {acme: {mappings: {lists: {stages: {allowed: {B: 3}}}}}}";
    sandbox.write("transship.yaml", sandbox.read("transship.yaml") + own);
    sandbox.run("transship run --env acme").fails(4, &["open maps/acme.xlsx"]);
    sandbox.run("transship run").succeeds();
    assert_eq!(sandbox.files("maps"), ["maps/acme.xlsx", "maps/default.xlsx"]);
}

#[test]
fn check_refuses_wrong_settings() {
    for (mappings, words) in [
        ("lists: {stage: {}}", "did you mean \"stage\""),
        ("lists: {stages: {alowed: [a]}}", "did you mean \"allowed\""),
        ("lists: {stages: {allowed: [a, [b]]}}", "a list of texts"),
        ("lists: {stages: {allowed: []}}", "allows no value"),
        ("lists: {stages: {allowed: [a], type: integer}}", "\"a\" is not"),
        ("lists: {stages: {}, Flags: {}}", "another sheet"),
        ("lists: {stages: {}}, flags: {x: perhaps}", "true or false"),
        ("lists: {stages: {}}, file: map.csv", "neither a workbook nor a folder"),
        ("lists: {stages: {}}, file: \"postgres://host/a.xlsx\"", "cannot hold files"),
    ] {
        with_stages(mappings, &[]).run("transship check").fails(2, &[words, "transship.yaml, line"]);
    }
}

#[test]
fn check_a_dry_run_and_verify_only_read_the_workbook() {
    let sandbox = with_stages(STAGES, &texts(&["Won", "Lead"]));
    sandbox.run("transship check && transship run --dry-run").succeeds();
    assert!(!sandbox.path("mappings").exists());
    sandbox.run("transship run").fails(4, &[]);
    fill(&sandbox, "stages", &[("Won", "Hird")]);
    for command in ["transship check", "transship run --dry-run"] {
        sandbox.run(command).succeeds().says(&["2 values are unmapped", "cell D3"]);
    }
    fill(&sandbox, "stages", &[("Won", "Hired"), ("Lead", "New")]);
    sandbox.run("transship run && transship verify shape").succeeds();
    fill(&sandbox, "stages", &[("Won", "Offer")]);
    sandbox.run("transship verify shape").fails(3, &[]);
    set_stages(&sandbox, &texts(&["Lost"]));
    sandbox.run("transship verify shape").fails(4, &["\"Lost\" is not mapped"]);
    assert_eq!(rows(&sandbox, "stages").len(), 3);
}

#[test]
fn a_test_has_the_projects_choices_and_its_own() {
    let sandbox = with_stages(STAGES, &texts(&["Won"]));
    sandbox.run("transship run").fails(4, &[]);
    fill(&sandbox, "stages", &[("Won", "Hired")]);
    sandbox.write("tests/shape/in/a.csv", "stage\nWon\nLead\n").write("tests/shape/want/a.csv", "stage\nHired\nNew\n");
    let outcome = sandbox.run("transship test");
    assert!(outcome.code != 0 && outcome.to_string().contains("choices:"), "{outcome}");
    sandbox.write("tests/shape/test.yaml", "choices: {stages: {Lead: New}}").run("transship test").succeeds();
    assert_eq!(rows(&sandbox, "stages").len(), 2);
}

#[test]
fn a_flag_can_be_given_as_yes_or_no() {
    let sandbox = project("flags: {all: true}", "sql: \"select * from a where ${var:all} or id = 0\"");
    set_stages(&sandbox, &texts(&["x", "y"]));
    sandbox.run("transship run --var all=no").succeeds();
    assert_eq!(written(&sandbox, "a", "id"), [0]);
}

#[test]
fn rows_that_an_earlier_run_left_do_not_go_on_once_their_stream_is_turned_off() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.csv", "id\n1\n").write("in/b.csv", "id,a\n2,1\n").write(
        "transship.yaml",
        "{mappings: {flags: {notes: true}}, pipelines: {p: {steps: {
          shape: {from: in/, to: store.ready, streams: {a: {}, b: {as: notes, when: '${var:notes}', refs: {a: a}}}},
          trial: {from: store.ready, to: trial/, sample: {root: a, top: 1, score: {notes: 1}}},
          load: {from: store.ready, to: live/}}}}}",
    );
    let loaded = |call: &str| {
        sandbox.run(&format!("rm -rf live && transship run {call}")).succeeds();
        ["a", "notes"].map(|stream| sandbox.path(format!("live/{stream}")).exists())
    };
    assert_eq!(loaded("--var notes=no"), [true, false]);
    assert_eq!(loaded(""), [true, true]);
    fill(&sandbox, "flags", &[("notes", "no")]);
    assert_eq!([loaded(""), loaded("--step load")], [[true, false]; 2]);
    sandbox.run("transship verify load && transship run").succeeds().says(&["load: notes: turned off"]);
}
