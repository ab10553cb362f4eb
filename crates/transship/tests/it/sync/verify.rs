use serde_json::json;

use super::{counts, project, sqlite};
use crate::support::check_each;

const AWKWARD: &str = r#"{"id":1,"zip":"0042","n":1.50,"at":"2031-04-05T06:07:08.10+02:00","ok":true,"o":{"b":[1,null],"a":"x"},"e":""}
{"id":2,"zip":"1.10","n":12345678901234567.89,"at":null,"ok":false,"o":null,"e":null}
"#;

#[test]
fn what_was_copied_is_the_same_in_every_format() {
    check_each(
        ["out/", "out.sqlite", "out.csv", "out.jsonl.gz", "out.json", "store.raw"].map(|to| (to, to)),
        |_, to| {
            let sandbox = project(&format!("{{from: t.jsonl, to: {to}}}"));
            sandbox.write("t.jsonl", AWKWARD).run("transship verify load").fails(3, &[]);
            sandbox.run("transship run && transship verify load").succeeds();
            for (before, after) in
                [("\"1.10\"", "\"1.1\""), (".89", ".88"), ("[1,null]", "[null,1]"), ("\"e\":\"\"", "\"e\":null")]
            {
                sandbox.write("t.jsonl", AWKWARD.replace(before, after)).run("transship verify load").fails(3, &[]);
            }
        },
    );
}

#[test]
fn the_keys_that_differ_are_named() {
    let sandbox = project("{from: t.csv, to: out.sqlite, key: id, cursor: v, columns: {name: {as: label}}}");
    counts(sandbox.write("t.csv", "id,v,name\n1,2,a\n1,1,old\n2,1,b\n3,1,c\n"), "run");
    sandbox.run("transship verify load").succeeds();
    sqlite(&sandbox, "out.sqlite", "update t set label = 'B' where id = 2; update t set id = 9 where id = 3");
    let report = sandbox.run("transship verify load --json").fails(3, &[]).report();
    let found = ["missing", "extra", "changed"].map(|kind| report["streams"][0][kind].clone());
    assert_eq!(found, ["3", "9", "2"].map(|id| json!({"count": 1, "keys": [format!("id = \"{id}\"")]})));
    assert_eq!(report["streams"][0]["changed_columns"], json!(["label"]));
}

#[test]
fn rows_without_a_key_are_counted() {
    let sandbox = project("{from: t.csv, to: out/, sql: 'select n + 1 as m from t'}");
    counts(sandbox.write("t.csv", "n\n1\n1\n2\n"), "run");
    let told = sandbox.write("t.csv", "n\n1\n2\n2\n").run("transship verify sync.load").fails(3, &[]).stdout;
    assert!(
        told.contains("missing from the destination: 1\n    m = \"3\"\n  only in the destination: 1\n    m = \"2\""),
        "{told}"
    );
}

#[test]
fn huge_numbers_json_strings_and_files_without_a_header_are_compared_rightly() {
    for to in ["out.sqlite", "out/", "{url: out.csv, csv: {header: false}}", "out.jsonl"] {
        let sandbox = project(&format!("{{from: t.jsonl, to: {to}}}"));
        let lines = "{\"b\":0.1,\"m\":1}\n{\"b\":1e39,\"m\":\"7\"}\n";
        sandbox.write("t.jsonl", lines).run("transship run && transship verify load").succeeds();
        let changed = sandbox.write("t.jsonl", lines.replace("1e39", "1e38")).run("transship verify load");
        assert_eq!(changed.code, 3, "{to}");
    }
    let sandbox = project("{from: t.jsonl, to: out/}");
    counts(sandbox.write("t.jsonl", "{\"m\":true}\n{\"m\":\"7\"}"), "run");
    sandbox.write("t.jsonl", "{\"m\":true}\n{\"m\":7}").run("transship verify load").fails(3, &[]);
}
