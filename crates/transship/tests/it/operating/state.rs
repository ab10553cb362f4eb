//! Backups, older formats and erasing.

use super::{KEY_FILE, NEEDS_SECRET, project};

#[test]
fn a_backup_brings_back_secrets_runs_and_ownership() {
    let sandbox = project(NEEDS_SECRET);
    sandbox
        .run("echo a | transship secret set s && transship run && transship state backup kept")
        .succeeds()
        .says(&["store"]);
    sandbox.run("transship state backup kept").fails(2, &["exists", "--yes"]);
    sandbox.run("transship secret remove s && transship state restore kept").fails(2, &["--yes"]);
    sandbox.run("transship state restore kept --yes && transship run").succeeds();
    sandbox.run("rm -r .transship; transship check; transship state restore kept && transship run").succeeds();
    sandbox.write(".transship/state.sqlite", "damaged".repeat(99)).run("transship state restore kept --yes").succeeds();
    assert_eq!(sandbox.run("transship runs").stdout.lines().count(), 1);
}

#[test]
fn a_backup_that_is_damaged_or_sealed_with_another_key_changes_nothing() {
    let sandbox = project(NEEDS_SECRET);
    sandbox
        .run("echo b | transship secret set s && transship state backup kept && echo a | transship secret set s")
        .succeeds();
    let whole = std::fs::read(sandbox.path("kept")).unwrap();
    let changed = |at: usize| [&whole[..at], &[whole[at] ^ 3], &whole[at + 1..]].concat();
    for (bytes, word) in [
        (whole[..whole.len() - 4096].to_vec(), "damaged"),
        (changed(whole.len() - 9), "damaged"),
        (changed("transship state backup ".len()), "later release"),
        (Vec::new(), "was not made by"),
    ] {
        sandbox.write("bad", bytes).unchanged_by(|| sandbox.run("transship state restore bad --yes")).fails(2, &[word]);
    }
    sandbox
        .unchanged_by(|| sandbox.run(&format!("rm {KEY_FILE}; transship state restore kept --yes")))
        .fails(2, &["master key"]);
}

#[test]
fn neither_a_restore_nor_an_erase_pulls_the_state_from_under_a_run() {
    let sandbox = project("pipelines: {p: {steps: {s: {from: pipe.jsonl, to: o.csv}}}}\nenvironments: {other: {}}");
    sandbox.run("transship state backup kept; mkfifo pipe.jsonl").succeeds();
    let during = |command: &str| {
        sandbox.run(&format!("transship run & exec 3>pipe.jsonl; transship {command}; code=$?; echo '{{\"a\":1}}' >&3; exec 3>&-; wait; exit $code"))
    };
    during("state restore kept --yes").fails(1, &["another command"]);
    during("erase --env default --yes").fails(1, &["is running"]);
    during("erase --env other --yes").succeeds();
    during("state backup kept --yes").succeeds();
}

#[test]
fn erase_removes_one_environments_store() {
    let sandbox = project("environments: {a: {}, b: {}}");
    sandbox
        .run("for env in a b; do transship copy a.csv store.raw --env $env; done; transship erase --env a --yes")
        .succeeds();
    assert_eq!(sandbox.run("ls .transship/environments | wc -l").stdout, "1\n");
    sandbox.try_copy("store.raw - --env a").fails(2, &["nothing has been written"]);
    assert_eq!(sandbox.copy("store.raw - --env b --format csv").stdout, "id,v\n1,a\n");
}

#[test]
fn state_of_the_first_format_keeps_its_secrets_and_runs() {
    let sandbox = project(NEEDS_SECRET).with("TRANSSHIP_KEY", "A".repeat(43) + "=");
    std::fs::create_dir(sandbox.path(".transship")).unwrap();
    let database = rusqlite::Connection::open(sandbox.path(".transship/state.sqlite")).unwrap();
    database.execute_batch(include_str!("state-1.sql")).unwrap();
    sandbox.run("transship run").succeeds();
    let runs = sandbox.run("transship runs --json").report();
    assert_eq!((&runs["runs"][1]["streams"][0]["written"], &runs["runs"][0]["id"]), (&1.into(), &2.into()));
    assert!(database.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).unwrap() > 1);
}

#[test]
fn a_backup_brings_back_the_store_and_a_cursors_notes() {
    let sandbox = project(
        "pipelines: {p: {steps: {land: {from: t.csv, to: store.raw, cursor: at}, load: {from: t.csv, to: db.sqlite, cursor: at}}}}",
    );
    let rows = |place: &str| sandbox.copy(&format!("{place} -")).stdout.lines().count();
    sandbox.run("(echo id,at; seq -f %g,1 50000) > t.csv; transship run && transship state backup kept").succeeds();
    sandbox.run("rm -r .transship; transship state restore kept && echo 0,1 >> t.csv && transship run").succeeds();
    assert_eq!([rows("store.raw"), rows("db.sqlite")], [50_001; 2]);
    sandbox.run("transship state backup small --without-store && transship state restore kept --yes && transship state restore small --yes").succeeds();
    assert_eq!(rows("store.raw"), 50_000);
}

#[test]
fn a_project_that_lost_its_state_or_was_moved_appends_no_file_twice() {
    let sandbox = project("");
    let step = "{from: a.csv, to: ../o.sqlite, new_files: true, mode: append}";
    sandbox.write("one/transship.yaml", format!("pipelines: {{p: {{steps: {{s: {step}}}}}}}"));
    let written = |script: &str| {
        sandbox.run(&format!("{script}; transship run --json")).succeeds().report()["streams"][0]["written"].clone()
    };
    assert_eq!(written("cp a.csv one; cd one"), 1);
    assert_eq!(written("cd one; rm -r .transship"), 0);
    assert_eq!(written("mv one two; cd two"), 0);
    assert_eq!(written("mkdir one; cp two/* one; cd one"), 1);
}
