//! No message of a step with `protect` shows a value.

use super::{assert_absent, assert_silent, project, rules};
use crate::support::Sandbox;

const VALUES: [&str; 5] = ["Zyxwv", "zyxwv", "999-10", "1980-02", "73914"];

#[test]
fn errors_say_where_and_why_without_the_value() {
    let good = "id,name,born\n73914,Zyxwv,1980-02-03\n";
    let cases = [
        ("t.csv", "id,name\n1,\"Zyxwv\" 999-10-1000\n", "", "line 2"),
        ("t.jsonl", "{\"id\":1}\n{\"id\":73914,\"name\":Zyxwv 999-10-1000}\n", "", "line 2"),
        ("t.jsonl", "{\"id\":1}\n{\"id\":2,\"zyxwv\":1,\"zyxwv\":2}\n", "", "line 2"),
        ("t.csv", good, "--set columns.name=integer", "is not a whole number"),
        ("t.csv", good, "--set 'checks=id < 5 or name is null'", "the check"),
        ("t.csv", good, "--sql 'select id, cast(name as int) as name from t'", "error"),
        ("t.csv", good, "--sql 'select id, to_timestamp(lower(name)) as name from t'", "error"),
        ("t.csv", good, "--sql 'select id * 9223372036854775807 as id from t'", "overflows"),
        ("t.csv", "73914,Zyxwv,1980-02-03\n73915,Zyxwv,1980-02-04\n", "", "does not exist"),
        ("t.csv", "73914,Zyxwv,1980-02-03\n73915,Zyxwv,1980-02-04\n", "--set columns.name=text", "does not exist"),
    ];
    let sandbox = Sandbox::new();
    for (file, content, flags, words) in cases {
        for manner in ["-v", "--json --log-format json"] {
            let outcome = sandbox
                .write(file, content)
                .try_copy(&format!("{file} out.csv {manner} {flags} {}", rules("*=drop id=hash")));
            assert_ne!(outcome.code, 0, "{outcome}");
            assert_silent(&if manner == "-v" { outcome.says(&[words]) } else { outcome }, &VALUES);
        }
    }
}

#[test]
fn a_file_is_named_unless_its_name_looks_like_a_persons() {
    let sandbox = Sandbox::new();
    project(&sandbox, "from: in/, to: out/, protect: {'*': drop, id: token}");
    sandbox.write("in/t/late-2.csv", "id,a\n1,2,3\n").run("transship run").fails(1, &["late-2.csv, line 2"]);
    let outcome =
        sandbox.run("mv in/t/late-2.csv in/t/Zyxwv_Family1_73914.csv; transship run").fails(1, &["reveal --error"]);
    assert_silent(&outcome, &VALUES);
    assert_absent(&sandbox, &[".transship"], &VALUES[..4]);
    assert!(sandbox.run("transship reveal --error").succeeds().stdout.contains("Zyxwv_Family1_73914.csv"));
    assert!(sandbox.run("transship audit").succeeds().stdout.contains("reveal an error"));
    sandbox.write("each/Zyxwv_00000000-0000-4000-8000-000000073914.csv", "id\n1\n");
    for command in
        ["discover each/ --sensitive".to_owned(), format!("copy each/ out/ --json {}", rules("*=drop id=token"))]
    {
        assert_silent(&sandbox.run(&format!("transship {command}")).fails(2, &["as one stream"]), &VALUES);
    }
}

#[test]
fn notices_and_samples_show_no_value() {
    let sandbox = Sandbox::new();
    sandbox
        .write("in/t.csv", "Zyxwv 999-10-1000\n\nid,n,born\n73914,1,03/02/1980\n73915,2,04/02/1980\n73916,3,Zyxwv\n");
    project(&sandbox, "from: in/, to: out/, key: id, sample: {root: t, top: 2}, protect: {'*': drop, id: encrypt}");
    for manner in ["-v", "--json"] {
        assert_silent(
            &sandbox.run(&format!("transship run {manner}")).succeeds(),
            &["Zyxwv", "999-10", "/1980", "\"7391", " 7391"],
        );
    }
}

#[test]
fn rejects_are_listed_without_values_and_exported_on_the_record() {
    let sandbox = Sandbox::new();
    let step = "from: t.csv, to: out.csv, on_error: reject, columns: {n: integer}, checks: ['id <> ''73914x''']";
    project(&sandbox, &format!("{step}, protect: {{'*': drop, id: token, born: year}}"));
    sandbox.write("t.csv", "id,n,born\na,1,1980-02-03\nb,Zyxwv,1980-02-03\nc,1,1980-02-31\n73914x,1,\nd,\"Zyxwv\"x,\n");
    assert_silent(&sandbox.run("transship run -v").fails(3, &["4 rows are set aside"]), &VALUES);
    let listed = sandbox.run("transship rejects list; transship rejects list --json").succeeds();
    assert_silent(&listed, &VALUES);
    assert!(
        listed.stdout.contains("is not a whole number (") && listed.stdout.contains("t.csv, line 3, column \"n\""),
        "{listed}"
    );
    sandbox.run("transship rejects export --to r.csv && sed -i 's/1980-02-31/1981-02-28/' r.csv").succeeds();
    assert!(sandbox.read("r.csv").contains("Zyxwv"));
    assert!(sandbox.run("transship audit").succeeds().stdout.contains("export rejects (4)"));
    assert_silent(&sandbox.run("transship rejects retry --from r.csv").fails(3, &[]), &VALUES);
    assert!(
        sandbox.read("out.csv").lines().last().is_some_and(|row| row.starts_with("tok_") && row.ends_with(",1981"))
    );
}
