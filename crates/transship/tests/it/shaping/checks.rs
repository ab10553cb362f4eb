use crate::support::Sandbox;
use crate::sync::{counts, project, rows, sqlite};

#[test]
fn a_failed_check_names_its_row_and_nothing_is_written() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "id,Total,code\n1,5,a\n2,,b\n3,-1.5,a\n");
    for (check, said) in [
        ("total >= 0", ["fails for Total = \"-1.5\"", "line 4"]),
        ("total is not null", ["Total = null", "line 3"]),
        ("not_null(id, total)", ["\"Total\"", "line 3"]),
        ("unique(code)", ["code = \"a\" is not unique", "line 4"]),
    ] {
        sandbox.refuses(&format!("t.csv out/ --set 'checks={check}'"), 1, &said);
    }
    sandbox.refuses("t.csv out/ --set 'checks=totl > 0'", 2, &["totl"]);
    sandbox.refuses("t.csv out/ --set 'checks=total >'", 2, &["not_null(columns)"]);
    sandbox.copy("t.csv out/ --set 'checks=unique(id, code)'");
}

#[test]
fn unique_keeps_the_first_row_and_counts_what_an_append_has_delivered() {
    let sandbox = project("{from: in/, to: out.sqlite, new_files: true, on_error: reject, checks: ['unique(code)']}");
    assert_eq!(counts(sandbox.write("in/t/a.csv", "n,code\n1,a\n2,\n3,a\n4,\n"), "run"), [4, 3, 1]);
    assert_eq!(counts(sandbox.write("in/t/b.csv", "n,code\n5,b\n6,a\n"), "run"), [2, 1, 1]);
    assert_eq!(counts(&sandbox, "rejects retry"), [2, 0, 2]);
    assert_eq!(rows(&sandbox, "out.sqlite"), ["1,a", "2,", "4,", "5,b"]);
}

#[test]
fn the_children_of_a_rejected_parent_are_orphans_too() {
    let sandbox = project(
        "{from: in/, to: out/, on_error: reject, checks: [no_orphans], streams: {notes: {refs: {application: applications}}, \
         applications: {key: nr, refs: {job: jobs}}, jobs: {checks: [title is not null]}}}",
    );
    sandbox
        .write("in/jobs.csv", "id,title\n1,a\n2,\n")
        .write("in/applications.jsonl", "{\"nr\":1,\"job\":\"1\"}\n{\"nr\":2,\"job\":\"2\"}\n{\"nr\":3}");
    sandbox.write("in/notes.csv", "application\n1\n2\n3\n4\n").run("transship run").fails(3, &["4 rows are set aside"]);
    assert_eq!(rows(&sandbox, "out/ --stream notes"), ["1", "3"]);
    assert!(sandbox.run("transship rejects list").stdout.contains("job = \"2\" is an orphan: jobs has no such row"));
}

#[test]
fn refs_come_from_foreign_keys_and_parents_from_earlier_runs() {
    let sandbox = project("{from: in.sqlite, to: out.sqlite, cursor: id, checks: [no_orphans]}");
    let tables = "create table jobs (id integer primary key); create table notes (id integer primary key, job integer references jobs)";
    sqlite(&sandbox, "in.sqlite", &format!("{tables}; insert into jobs values (1), (2)"));
    counts(&sandbox, "run");
    sqlite(
        &sandbox,
        "in.sqlite",
        "pragma foreign_keys = off; delete from jobs where id = 1; insert into notes values (1, 1)",
    );
    counts(&sandbox, "run");
    sqlite(&sandbox, "in.sqlite", "pragma foreign_keys = off; insert into notes values (2, 9)");
    sandbox.run("transship run").fails(1, &["job = \"9\" is an orphan"]);
}

#[test]
fn streams_may_refer_to_each_other_and_to_themselves() {
    let step = |refs: &str| {
        format!(
            "{{from: in/, to: out/, streams: {{a: {{refs: {{x: b}}}}, b: {{refs: {refs}}}, c: {{refs: {{x: a}}}}}}}}"
        )
    };
    project(&step("{x: a}")).run("transship check").succeeds();
    project(&step("{x: b}")).run("transship check").succeeds();
}
