use crate::support::{Sandbox, check_each};
use crate::sync::{counts, project, rows, set_step};

#[test]
fn every_change_is_logged_once() {
    let sandbox = project("{from: t.jsonl, to: out/}");
    counts(sandbox.write("t.jsonl", r#"{"a":1,"b":"x","o":{"p":1}}"#), "run");
    sandbox.write("t.jsonl", r#"{"a":1.5,"c":true,"o":{"p":1,"q":"y"}}"#);
    sandbox.run("transship run && transship run").succeeds().says(&["the column b was removed"]);
    let log = sandbox.run("transship discover --changes").succeeds().stdout;
    let changes: Vec<&str> = log.lines().map(|line| line.split("  ").last().unwrap()).collect();
    let wanted = [
        "a changed from 64-bit integer to decimal(18,1)",
        "c was added as boolean",
        "o.q was added as text",
        "b was removed",
    ];
    assert_eq!(changes, wanted);
}

#[test]
fn a_frozen_schema_takes_rows_that_fit_and_no_others() {
    check_each(["out/", "out.sqlite", "out.csv"].map(|to| (to, to)), |_, to| {
        let sandbox = project(&format!("{{from: t.csv, to: {to}, schema: freeze}}"));
        counts(sandbox.write("t.csv", "id,n,code\n1,1.25,a\n"), "run");
        counts(sandbox.write("t.csv", "id,n,code\n2,3.75,7\n3,4,8\n"), "run");
        let kept = rows(&sandbox, to);
        for (csv, said) in [
            ("id,n,code,new\n1,1,a,b\n", "new was added"),
            ("id,n\n1,1\n", "code was removed"),
            ("id,n,code\nx,1,a\n", "frozen"),
        ] {
            sandbox.write("t.csv", csv).run("transship run").fails(1, &[said]);
            assert_eq!(rows(&sandbox, to), kept);
        }
        set_step(&sandbox, &format!("{{from: t.csv, to: {to}}}"));
        counts(&sandbox, "run");
    });
}

#[test]
fn a_copy_is_frozen_to_what_its_destination_has() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "a\n1\n").copy("t.csv out/");
    sandbox.write("t.csv", "a,b\n1,2\n").refuses("t.csv out/ --mode append --set schema=freeze", 1, &["b was added"]);
    sandbox.write("t.csv", "a\n1.5\n").refuses(
        "t.csv out/ --mode append --set schema=freeze",
        1,
        &["frozen", "line 2"],
    );
}

#[test]
fn a_later_object_may_have_none_of_the_keys() {
    let sandbox = Sandbox::new();
    sandbox.write("t.jsonl", r#"{"id":1,"o":{"p":1}}"#).copy("t.jsonl out/");
    sandbox.write("t.jsonl", "{\"id\":2,\"o\":{ }}\n{\"id\":3,\"o\":null}").copy("t.jsonl out/ --mode append");
    let rows = sandbox.copy("out/ - --sql 'select o from t order by id'").stdout;
    assert_eq!(rows, "{\"o\":{\"p\":1}}\n{\"o\":{\"p\":null}}\n{\"o\":null}\n");
    sandbox.write("t.jsonl", "{\"o\":{}}\n{\"o\":5}").refuses("t.jsonl out/ --mode append", 1, &["\"5\"", "line 2"]);
}
