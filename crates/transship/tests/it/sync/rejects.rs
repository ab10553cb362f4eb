use serde_json::json;

use super::{counts, project, rows, set_step, sqlite};
use crate::support::{Sandbox, check_each};

const STEP: &str = "{from: t.csv, to: TO, on_error: reject, key: id, columns: {n: integer}, checks: [n >= 0], MORE}";
const MIXED: &str = "id,n,zip\n1,5,0042\n2,five,0043\n3,-1,0044\n,7,0045\n5,1,0046,extra\n6,6,0047\n";

fn rejecting(to: &str, more: &str) -> Sandbox {
    let sandbox = project(&STEP.replace("TO", to).replace("MORE", more));
    sandbox.write("t.csv", MIXED);
    sandbox
}

fn exported(sandbox: &Sandbox) -> Vec<serde_json::Value> {
    sandbox.run("transship rejects export").succeeds().rows()
}

#[test]
fn bad_rows_are_kept_whole_with_their_cause_and_line() {
    let sandbox = rejecting("out/", "select: [id, n]");
    assert_eq!(counts(&sandbox, "run"), [6, 2, 4]);
    assert_eq!(rows(&sandbox, "out/"), ["1,5", "6,6"]);
    let rejects = exported(&sandbox);
    let lines: Vec<&str> = rejects.iter().map(|reject| reject["_at"].as_str().unwrap()).collect();
    assert_eq!(lines, ["t.csv, line 3", "t.csv, line 4", "t.csv, line 5", "t.csv, line 6"]);
    assert_eq!(
        [&rejects[0]["n"], &rejects[0]["zip"], &rejects[0]["_column"]],
        [&json!("five"), &json!("0043"), &json!("n")]
    );
    assert!(rejects[3]["_unread"].as_str().unwrap().contains("5,1,0046,extra"));
    let listed = sandbox.run("transship rejects list").succeeds().stdout;
    assert!(listed.contains("4 rejects") && listed.contains("the check `n >= 0` fails for n = \"-1\""), "{listed}");
    sandbox.run("! grep -r -a -e five -e extra .transship").succeeds();
}

#[test]
fn a_mended_export_is_retried_once_and_the_step_still_owns_its_place() {
    check_each(["out/", "out.sqlite", "out.jsonl", "store.raw"].map(|to| (to, to)), |_, to| {
        let sandbox = rejecting(to, "cursor: id");
        counts(&sandbox, "run");
        assert_eq!(counts(&sandbox, "rejects retry"), [3, 0, 3]);
        sandbox.run("transship rejects export --to bad.csv").succeeds();
        sandbox.write("bad.csv", sandbox.read("bad.csv").replace(",five,", ",50,"));
        assert_eq!(counts(&sandbox, "rejects retry --from bad.csv"), [3, 1, 2]);
        sandbox.run("transship rejects retry --from bad.csv").fails(2, &["there is no reject"]);
        assert_eq!(counts(sandbox.write("t.csv", format!("{MIXED}7,7,0048\n")), "run")[2], 0);
        assert_eq!(rows(&sandbox, to), ["1,5,0042", "2,50,0043", "6,6,0047", "7,7,0048"]);
        assert_eq!(exported(&sandbox).len(), 3);
    });
}

#[test]
fn a_full_read_keeps_only_the_rejects_that_it_still_has() {
    let sandbox = rejecting("out.sqlite", "");
    assert_eq!([counts(&sandbox, "run")[2], counts(&sandbox, "run")[2]], [4, 4]);
    assert_eq!(exported(&sandbox).len(), 4);
    assert_eq!(counts(sandbox.write("t.csv", "id,n\n1,1\n2,-2\n"), "run")[2], 1);
    assert_eq!(exported(&sandbox).len(), 1);
    set_step(&sandbox, "{from: t.csv, to: out.sqlite, on_error: reject, key: id}");
    assert_eq!(counts(&sandbox, "rejects retry"), [1, 1, 0]);
    assert_eq!(counts(&sandbox, "run"), [2, 2, 0]);
    sandbox.run("transship rejects list").succeeds().says(&["no rejects"]);
}

#[test]
fn the_rejects_of_earlier_files_stay_and_twins_are_both_kept() {
    let sandbox = project("{from: in/, to: out/, new_files: true, on_error: reject, checks: [n > 0]}");
    assert_eq!(counts(sandbox.write("in/t/a.csv", "n\n1\n0\n0\n"), "run"), [3, 1, 2]);
    assert_eq!(counts(sandbox.write("in/t/b.csv", "n\n0\n2\n"), "run"), [2, 1, 1]);
    assert_eq!(counts(&sandbox, "run"), [0, 0, 0]);
    assert_eq!(exported(&sandbox).len(), 3);
    sandbox.run("transship rejects discard load --yes").succeeds().says(&["3 rejects"]);
}

#[test]
fn a_copy_sets_aside_what_its_destination_cannot_hold() {
    let sandbox = Sandbox::new();
    sqlite(&sandbox, "out.sqlite", "create table t (n integer, m integer not null)");
    sandbox.write("t.csv", "n,m\n1,1\n007,2\n3,\n4,4\n");
    assert_eq!(counts(&sandbox, "copy t.csv out.sqlite --set on_error=reject"), [4, 2, 2]);
    assert_eq!(rows(&sandbox, "out.sqlite"), ["1,1", "4,4"]);
    sandbox.write("u.csv", "n,p\n1,a\n2,\"\"\n3,b\n");
    assert_eq!(counts(&sandbox, "copy u.csv out/ --set on_error=reject --set partition_by=p"), [3, 2, 1]);
    assert_eq!(rows(&sandbox, "out/"), ["1,a", "3,b"]);
    assert_eq!(exported(&sandbox).len(), 3);
    sandbox.run("transship rejects export --stream t | sed s/007/7/g > bad.jsonl").succeeds();
    assert_eq!(counts(&sandbox, "rejects retry --from bad.jsonl"), [2, 1, 1]);
    assert_eq!(rows(&sandbox, "out.sqlite"), ["1,1", "4,4", "7,2"]);
}

#[test]
fn a_failed_commit_leaves_no_rejects() {
    let sandbox = rejecting("out.sqlite", "mode: merge");
    sqlite(&sandbox, "out.sqlite", "create table t (id integer primary key, n integer unique)");
    sandbox.write("t.csv", "id,n\n1,1\n2,1\n3,-1\n").run("transship run").fails(1, &["UNIQUE"]);
    assert_eq!(exported(&sandbox).len(), 0);
}

#[test]
fn the_result_of_sql_is_retried_without_its_query() {
    let step = |least: u8| {
        format!(
            "{{from: t.csv, to: out/, on_error: reject, columns: {{n: {{format: '1.234,5'}}}}, sql: 'select n * 2 as n from t', checks: [n > {least}]}}"
        )
    };
    let sandbox = project(&step(5));
    assert_eq!(counts(sandbox.write("t.csv", "n;m\n1,5;a\n4,5;b\n"), "run"), [2, 1, 1]);
    set_step(&sandbox, &step(0));
    assert_eq!(counts(&sandbox, "rejects retry"), [1, 1, 0]);
    assert_eq!(rows(&sandbox, "out/"), ["3.0", "9.0"]);
}

#[test]
fn a_retry_changes_no_value() {
    let sandbox = project("{from: t.jsonl, to: out.jsonl, on_error: reject, checks: [id < 2]}");
    let lines = "{\"id\":1,\"m\":1}\n{\"id\":2,\"m\":\"7\"}\n{\"id\":3,\"m\":\"TRUE\"}\n{\"id\":4,\"m\":[1]}\n";
    counts(sandbox.write("t.jsonl", lines), "run");
    set_step(&sandbox, "{from: t.jsonl, to: out.jsonl, on_error: reject}");
    sandbox.run("transship rejects export --to bad.csv && sed '1s/$/,mine/; 2,$s/$/,x/' bad.csv > more.csv").succeeds();
    sandbox.run("transship rejects retry --from more.csv").fails(2, &["\"mine\""]);
    assert_eq!(counts(&sandbox, "rejects retry --from bad.csv"), [3, 3, 0]);
    assert_eq!(sandbox.read("out.jsonl"), lines);
}

#[test]
fn a_row_that_cannot_be_checked_or_has_no_key_for_its_children_is_bad() {
    let sandbox =
        project("{from: t.csv, to: out/, on_error: reject, key: id, nested: tables, checks: [a > 0, 6 / b > 0]}");
    assert_eq!(counts(sandbox.write("t.csv", "id,a,b\n1,1,1\n2,x,1\n3,1,0\n,1,1\n"), "run"), [4, 1, 3]);
}
