//! `copy` in a project, and `copy --save`.

use super::project;
use crate::support::{Sandbox, check_each};

#[test]
fn a_copy_names_connections_while_typed_paths_start_from_the_working_folder() {
    let sandbox = project("vars: {name: out}\nconnections: {source: {url: a.csv, csv: {nulls: [a]}}}");
    sandbox
        .run("mkdir sub; cd sub; transship copy source '${var:name}.jsonl' --project .. --set from.csv.header=false")
        .succeeds();
    assert_eq!(sandbox.read("sub/out.jsonl").lines().last(), Some(r#"{"column_1":"1","column_2":null}"#));
    sandbox.try_copy("sourse o.csv").fails(2, &["did you mean \"source\""]);
}

#[test]
fn a_copy_that_needs_nothing_from_the_project_leaves_it_alone() {
    for yaml in ["connections: {c: \"${secret:x}\"}", "not: [valid"] {
        let sandbox = project(yaml);
        sandbox.copy("a.csv o.csv");
        assert!(!sandbox.path(".transship").exists());
    }
}

#[test]
fn a_saved_copy_owns_what_it_made() {
    let sandbox = Sandbox::new();
    sandbox
        .write("in/a b.csv", "id,v\n1,a\n")
        .copy("'in/a b.csv' db.sqlite --as t --set from.csv.delimiter=, --select '*' --save");
    assert_eq!(
        sandbox.read("transship.yaml"),
        "pipelines:\n  copy:\n    steps:\n      copy:\n        from: {url: \"in/a b.csv\", csv: {delimiter: \",\"}}\n        to: db.sqlite\n        select: [\"*\"]\n        as: t\n"
    );
    sandbox.write("in/a b.csv", "id,v\n2,b\n").run("transship run").succeeds();
    assert_eq!(sandbox.copy("db.sqlite - --format csv").stdout, "id,v\n2,b\n");
    sandbox
        .run(
            "cd in; for _ in 1 2; do transship copy *.csv o.csv --project .. --save; done; cd ..; transship run copy_2",
        )
        .succeeds();
    assert!(sandbox.read("transship.yaml").ends_with("from: \"in/a b.csv\"\n        to: in/o.csv\n"));
    sandbox.try_copy("in/o.csv x.csv --save copy").fails(2, &["another pipeline"]);
}

#[test]
fn saving_keeps_every_line_of_the_file() {
    let files = [
        "# Ours\npipelines:   # all\n    old:\n        steps: {}\n        # end\n\n# Stages\nenvironments: {e: {}}",
        "vars: {a: b} # note\r\n",
        "pipelines:\nvars: {}\n",
        "pipelines: {old: {steps: {}}} # note\n",
        "pipelines: {}\n",
    ];
    check_each(files.map(|yaml| (yaml, ())), |yaml, ()| {
        let sandbox = project(yaml);
        sandbox.run("transship copy a.csv o.csv --save new && transship run new").succeeds();
        let saved = sandbox.read("transship.yaml");
        let mut rest = saved.chars();
        assert!(yaml.chars().all(|kept| rest.any(|found| found == kept)), "{saved}");
    });
}

#[test]
fn a_copy_that_writes_nothing_is_not_saved() {
    let sandbox = project("# Ours\n");
    for call in [
        "absent.csv o.csv",
        "a.csv b.csv",
        "a.csv mysql://u@127.0.0.1:1/db",
        "a.csv o.csv --set mdoe=append",
        "a.csv postgres://u:planted@127.0.0.1:1/db",
    ] {
        assert_ne!(sandbox.try_copy(&format!("{call} --save")).code, 0);
        assert_eq!(sandbox.run("cat transship.yaml; transship secret list").stdout, "# Ours\n");
    }
}

#[test]
fn a_typed_password_is_saved_as_a_secret() {
    let sandbox = project("");
    sandbox.copy("a.csv db.sqlite --set to.password=planted --save mine").says(&["the secret mine_to_password"]);
    assert_eq!(sandbox.run("transship run && grep -rl planted .; transship secret list").stdout, "mine_to_password\n");
}

#[test]
fn a_saved_cursor_carries_on() {
    let sandbox = project("");
    sandbox.copy("b.csv db.sqlite --cursor id --save");
    sandbox.write("b.csv", "id\n2\n3\n").run("transship run").succeeds();
    assert_eq!(sandbox.copy("db.sqlite - --format csv").stdout, "id\n2\n3\n");
}
