//! The mapping workbook.

mod commands;
mod editing;
mod office;
mod servers;
mod values;

use serde_json::{Value, json};
use transship_formats::xlsx::{Content, Editor};

use crate::support::{Sandbox, read};

const BOOK: &str = "mappings/default.xlsx";
const STAGES: &str = "lists: {stages: {allowed: [New, Screen, Interview, Offer, Hired]}}";

/// A project that moves `in/` to `out/` with these options.
fn project(mappings: &str, step: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let step = format!("{{from: in/, to: out/, format: jsonl, {step}}}");
    sandbox
        .write("transship.yaml", format!("mappings: {{{mappings}}}\npipelines: {{p: {{steps: {{shape: {step}}}}}}}\n"));
    sandbox
}

/// One stream, `a`, whose column `stage` has these values.
fn with_stages(mappings: &str, stages: &[Value]) -> Sandbox {
    let sandbox = project(mappings, "map: {stage: stages}");
    set_stages(&sandbox, stages);
    sandbox
}

fn set_stages(sandbox: &Sandbox, stages: &[Value]) {
    let line = |(id, stage): (usize, &Value)| format!("{}\n", json!({"id": id, "stage": stage}));
    sandbox.write("in/a.jsonl", stages.iter().enumerate().map(line).collect::<String>());
}

fn texts(texts: &[&str]) -> Vec<Value> {
    texts.iter().map(|text| json!(text)).collect()
}

fn written(sandbox: &Sandbox, stream: &str, column: &str) -> Vec<Value> {
    let printed = sandbox.run(&format!("cat out/{stream}/*.jsonl")).succeeds().stdout;
    read::json_lines(&printed).into_iter().map(|mut row| row[column].take()).collect()
}

fn open(sandbox: &Sandbox) -> Editor {
    Editor::open(BOOK, Some(std::fs::read(sandbox.path(BOOK)).unwrap())).unwrap()
}

/// Each row, with `|` between its cells.
pub fn rows(sandbox: &Sandbox, sheet: &str) -> Vec<String> {
    let grid = open(sandbox).cells(sheet).unwrap();
    let (height, width) = grid.keys().fold((0, 0), |most, at| (most.0.max(at.0 + 1), most.1.max(at.1 + 1)));
    let cell = |at| grid.get(&at).map_or("", |cell| cell.text.as_str());
    (0..height).map(|row| (0..width).map(|column| cell((row, column))).collect::<Vec<_>>().join("|")).collect()
}

/// Types each answer into the last column of the row that starts with its label.
pub fn fill(sandbox: &Sandbox, sheet: &str, answers: &[(&str, &str)]) {
    let mut editor = open(sandbox);
    let (grid, column) = (editor.cells(sheet).unwrap(), if sheet == "flags" { 1 } else { 3 });
    for (label, answer) in answers {
        let (at, _) = grid.iter().find(|(at, cell)| at.1 == 0 && cell.text == *label).expect(label);
        editor.page(sheet).unwrap().set((at.0, column), Content::Text(answer));
    }
    sandbox.write(BOOK, editor.finish().unwrap().unwrap());
}

#[track_caller]
fn run_and_leave_the_workbook(sandbox: &Sandbox) {
    let before = std::fs::read(sandbox.path(BOOK)).unwrap();
    sandbox.run("transship run").succeeds();
    assert!(std::fs::read(sandbox.path(BOOK)).unwrap() == before, "the workbook was written again");
}

#[test]
fn one_run_lists_every_unmapped_value_and_the_next_applies_the_choices() {
    let lists = "lists: {stages: {allowed: [New, Screen, Hired]}, sources: {allowed: [Referral, Web]}}";
    let sandbox = project(lists, "streams: {a: {map: {stage: stages}}, b: {map: {Step: stages, via: sources}}, c: {}}");
    set_stages(&sandbox, &[json!("Phone screen"), json!("New"), json!("new"), Value::Null, json!("Phone screen")]);
    sandbox.write("in/b.csv", "step,via\nPhone screen,Friend\nWon,Web\n").write("in/c.csv", "id\n1\n");
    let outcome = sandbox.run("transship run --json").fails(4, &[]);
    assert_eq!(outcome.report()["status"], "waiting");
    assert_eq!(outcome.report()["error"]["message"], format!("4 values are unmapped: open {BOOK}"));
    assert!(!sandbox.path("out").exists());
    let header = "Source value|Rows|Suggestion|Map to";
    assert_eq!(rows(&sandbox, "stages"), [header, "Phone screen|3|Screen|", "New|1|New|New", "Won|1||", "new|1|New|"]);
    assert_eq!(rows(&sandbox, "sources"), [header, "Friend|1||", "Web|1|Web|Web"]);

    fill(&sandbox, "stages", &[("Phone screen", " screen "), ("Won", "Hired"), ("new", "(no value)")]);
    sandbox.run("transship run").fails(4, &["1 value is unmapped", "\"sources\"", "\"Friend\""]);
    fill(&sandbox, "sources", &[("Friend", "Referral")]);
    run_and_leave_the_workbook(&sandbox);
    assert_eq!(
        written(&sandbox, "a", "stage"),
        [json!("Screen"), json!("New"), Value::Null, Value::Null, json!("Screen")]
    );
    assert_eq!(written(&sandbox, "b", "step"), ["Screen", "Hired"]);
}

#[test]
fn choices_outlast_their_values_and_new_values_go_below() {
    let sandbox = with_stages(STAGES, &texts(&["Onsite", "Won"]));
    sandbox.run("transship run").fails(4, &[]);
    fill(&sandbox, "stages", &[("Onsite", "Interview"), ("Won", "Hired")]);
    set_stages(&sandbox, &texts(&["Won", "Lead", "Won"]));
    sandbox.run("transship run").fails(4, &["\"Lead\""]);
    assert_eq!(rows(&sandbox, "stages")[1..], ["Onsite|0||Interview", "Won|2||Hired", "Lead|1||"]);
    set_stages(&sandbox, &texts(&["Onsite"]));
    sandbox.run("transship run").succeeds();
    assert_eq!(written(&sandbox, "a", "stage"), ["Interview"]);
}

#[test]
fn a_finished_step_repeats_only_if_its_choices_have_changed() {
    let sandbox = with_stages(STAGES, &texts(&["Won", "New"]));
    let last = "last: {from: missing.csv, to: last.csv}";
    sandbox.write("transship.yaml", sandbox.read("transship.yaml").replace("stages}}", &format!("stages}}}}, {last}")));
    sandbox.run("transship run").fails(4, &[]);
    fill(&sandbox, "stages", &[("Won", "Offer")]);
    sandbox.run("transship run").fails(2, &["missing.csv"]);
    sandbox.run("transship run").fails(2, &["finished by the run that this one continues"]);
    fill(&sandbox, "stages", &[("Won", "Hired")]);
    sandbox.run("transship run").fails(2, &["missing.csv"]);
    assert_eq!(written(&sandbox, "a", "stage"), ["Hired", "New"]);
}

#[test]
fn an_incremental_read_waits_for_a_new_value_and_loses_no_row() {
    let sandbox = project(STAGES, "cursor: id, map: {stage: stages}");
    set_stages(&sandbox, &texts(&["New"]));
    sandbox.run("transship run").succeeds();
    set_stages(&sandbox, &texts(&["New", "Won", "Lead"]));
    sandbox.run("transship run").fails(4, &["2 values are unmapped"]);
    fill(&sandbox, "stages", &[("Won", "Hired"), ("Lead", "New")]);
    sandbox.run("transship run").succeeds();
    assert_eq!(written(&sandbox, "a", "stage"), ["New", "Hired", "New"]);
}

#[test]
fn steps_that_share_a_list_add_up_their_counts() {
    let sandbox =
        project(STAGES, "streams: [a], map: {stage: stages}}, more: {from: in/b.csv, to: b.csv, map: {stage: stages}");
    set_stages(&sandbox, &texts(&["New", "Offer"]));
    sandbox.write("in/b.csv", "stage\nNew\n").run("transship run").succeeds();
    run_and_leave_the_workbook(&sandbox);
    assert_eq!(rows(&sandbox, "stages")[1..], ["New|2|New|New", "Offer|1|Offer|Offer"]);
}

#[test]
fn a_column_that_was_mapped_by_mistake_is_forgotten() {
    let sandbox = project(STAGES, "map: {id: stages}");
    set_stages(&sandbox, &texts(&["New"]));
    sandbox.run("transship run").fails(4, &[]);
    sandbox.write("transship.yaml", sandbox.read("transship.yaml").replace("{id: ", "{stage: "));
    sandbox.run("rm -r mappings && transship run").succeeds();
    assert_eq!(rows(&sandbox, "stages")[1..], ["New|1|New|New"]);
}

#[test]
fn an_incremental_read_of_a_pipe_is_counted_before_the_pipe_is_used_up() {
    let sandbox = project(STAGES, "as: a, cursor: id, map: {stage: stages}");
    sandbox.write("transship.yaml", sandbox.read("transship.yaml").replace("in/", "\"-\""));
    set_stages(&sandbox, &texts(&["New"]));
    sandbox.run("transship run < in/a.jsonl").succeeds();
    set_stages(&sandbox, &texts(&["New", "Won"]));
    sandbox.run("cat in/a.jsonl | transship run").fails(4, &["1 value is unmapped"]);
}

#[test]
fn open_rows_get_suggestions_from_a_changed_list() {
    let sandbox = with_stages("lists: {stages: {allowed: [Hire]}}", &texts(&["", "hired", "offer"]));
    sandbox.run("transship run").fails(4, &["\"(empty)\", \"hired\""]);
    sandbox.write("transship.yaml", sandbox.read("transship.yaml").replace("[Hire]", "[Hired, Offer]"));
    sandbox.run("transship run").fails(4, &[]);
    assert_eq!(rows(&sandbox, "stages")[1..], ["(empty)|1||", "hired|1|Hired|", "offer|1|Offer|"]);
}
