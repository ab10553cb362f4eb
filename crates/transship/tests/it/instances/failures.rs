//! A file that fails holds up no other.

use super::{ids, project};
use crate::support::{Sandbox, check_each};
use crate::xlsx::book;

#[test]
fn the_others_are_committed_and_it_is_tried_again() {
    check_each(["out/", "out.sqlite", "out.csv"].map(|to| (to, to)), |_, to| {
        let sandbox = project(&format!("from: in/, to: {to}"));
        sandbox.write("in/t/a.csv", "id,v\n1,a\n").write("in/t/b.csv", "id,v\n2,b\n3,c,d\n");
        sandbox.write("in/t/c.csv", "id,v\n4,a\n").write("in/t/d.parquet", "cut short");
        for _ in 0..2 {
            let outcome = sandbox.run("transship run --json").fails(1, &["b.csv", "line 3", "d.parquet", "left out"]);
            assert_eq!(outcome.report()["failed_files"].as_array().unwrap().len(), 2);
            assert_eq!(ids(&sandbox, to), [1, 4]);
        }
        sandbox.write("in/t/b.csv", "id,v\n2,b\n3,c\n").run("rm in/t/d.parquet; transship run").succeeds();
        assert_eq!(ids(&sandbox, to), [1, 2, 3, 4]);
    });
}

#[test]
fn one_that_only_the_commit_refuses_is_found_too() {
    let sandbox = project("from: in/, to: out.sqlite, mode: append");
    let table = "create table t (id integer check (id % 9 <> 0))";
    rusqlite::Connection::open(sandbox.path("out.sqlite")).unwrap().execute_batch(table).unwrap();
    for id in 1..=60 {
        sandbox.write(&format!("in/t/{id:02}.csv"), format!("id\n{id}\n"));
    }
    sandbox.run("transship run").fails(1, &["09.csv", "54.csv", "CHECK", "5 more"]);
    assert_eq!(ids(&sandbox, "out.sqlite"), (1..=60).filter(|id| id % 9 != 0).collect::<Vec<_>>());
}

#[test]
fn later_steps_run_and_read_anew_each_time() {
    let sandbox = Sandbox::new();
    let steps = "{files: {from: in/, to: out/, new_files: true}, table: {from: db.sqlite, to: t.csv}}";
    sandbox.write("transship.yaml", format!("pipelines: {{p: {{steps: {steps}}}}}")).write("in/t.json", "[{");
    for id in [1, 2] {
        sandbox.write("row.csv", format!("id\n{id}\n")).copy("row.csv db.sqlite --mode replace");
        sandbox.run("transship run").fails(1, &["t.json"]);
        assert_eq!(ids(&sandbox, "t.csv"), [id]);
    }
}

#[test]
fn a_cursor_does_not_move_past_it() {
    let sandbox = project("from: in/, to: out.sqlite, cursor: id");
    sandbox
        .write("in/t/a.csv", "id\n1\n2,2\n")
        .write("in/t/b.csv", "id\n3\n")
        .run("transship run")
        .fails(1, &["a.csv"]);
    sandbox.write("in/t/a.csv", "id\n1\n2\n").run("transship run").succeeds();
    assert_eq!(ids(&sandbox, "out.sqlite"), [1, 2, 3]);
}

#[test]
fn child_tables_are_found_without_it() {
    let sandbox = project("from: in/, to: out.sqlite, key: id, nested: tables");
    sandbox.write("in/t/a.jsonl", "{\"id\":1,\"tags\":[}\n").run("transship run").fails(1, &["a.jsonl", "left out"]);
    sandbox.write("in/t/b.jsonl", "{\"id\":2,\"tags\":[5,6]}\n");
    sandbox.run("transship run").fails(1, &["a.jsonl", "left out"]);
    assert_eq!(ids(&sandbox, "out.sqlite --stream t__tags"), [2, 2]);
    sandbox.write("in/t/a.jsonl", "{\"id\":1,\"tags\":[4]}\n").run("transship run").succeeds();
    assert_eq!(ids(&sandbox, "out.sqlite --stream t__tags"), [1, 2, 2]);
}

#[test]
fn a_damaged_workbook_holds_up_no_sheet_of_the_others() {
    let sandbox = project("from: in/, to: out.sqlite");
    let workbook = |id: &str| book::of(&[("a", book::sheet(&["id", id])), ("b", book::sheet(&["id", id]))]);
    sandbox.write("in/t/one.xlsx", &workbook("1")[..300]).write("in/t/two.xlsx", workbook("2"));
    sandbox.run("transship run").fails(1, &["one.xlsx", "left out"]);
    assert_eq!(ids(&sandbox, "out.sqlite --stream t_b"), [2]);
    sandbox.write("in/t/one.xlsx", workbook("1")).run("transship run").succeeds();
    assert_eq!(ids(&sandbox, "out.sqlite --stream t_a"), [1, 2]);
}
