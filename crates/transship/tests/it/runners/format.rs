//! `--format singer`.

use serde_json::json;

use super::{change, messages, records, shop};
use crate::support::Sandbox;

#[test]
fn values_come_back_exactly() {
    let rows = concat!(
        r#"{"id":12345678901234567890123,"price":12345678901234567.89,"zip":"0042","tags":[1,"a"],"o":{"a":1.10},"ok":true}"#,
        "\n",
        r#"{"id":2,"price":0.10,"zip":"a\n\"b\"","tags":[],"o":{"b":null},"ok":null}"#,
        "\n"
    );
    let sandbox = Sandbox::new();
    sandbox.write("t.jsonl", rows);
    for place in ["t.singer", "t.singer.gz", "out/ --format singer"] {
        sandbox.copy(&format!("t.jsonl {place}"));
        assert_eq!(sandbox.copy(&format!("{} -", place.split(' ').next().unwrap())).stdout, rows);
    }
}

#[test]
fn stdout_takes_several_streams_with_their_keys() {
    let lines = shop().copy("shop.sqlite - --format singer").stdout;
    let schema = &messages(&lines, "SCHEMA", "customers")[0];
    assert_eq!(schema["key_properties"], json!(["id"]));
    assert_eq!(schema["schema"]["properties"]["id"], json!({"type": ["integer", "null"]}));
    assert_eq!(records(&lines, "").len(), 6);
    assert_eq!(messages(&lines, "ACTIVATE_VERSION", "").len(), 0);
}

#[test]
fn only_a_replace_activates_a_version_and_none_does_with_no_rows() {
    let sandbox = shop();
    let lines = sandbox.copy("shop.sqlite - --format singer --stream log --mode replace").stdout;
    assert!(lines.lines().last().unwrap().contains("ACTIVATE_VERSION"));
    let version = &messages(&lines, "ACTIVATE_VERSION", "log")[0]["version"];
    assert!(messages(&lines, "RECORD", "log").iter().all(|record| record["version"] == *version));
    change(&sandbox, "delete from log");
    let refused = sandbox.refuses("shop.sqlite - --format singer --stream log --mode replace", 1, &["allow_empty"]);
    assert!(!refused.stdout.contains("ACTIVATE_VERSION"));
}

#[test]
fn an_infinity_widens_the_schema_before_it_comes() {
    let sandbox = shop();
    change(&sandbox, "insert into orders values (3, 9e999, null)");
    let lines = sandbox.copy("shop.sqlite - --format singer --stream orders").stdout;
    let before = &lines[..lines.find(r#""total":"Infinity""#).unwrap()];
    assert!(before.contains(r#""total":{"type":["number","string","null"]}"#), "{lines}");
}

#[test]
fn a_file_is_added_to_but_not_merged_into() {
    let sandbox = shop();
    for place in ["all.singer", "out/"] {
        let copy = |rest: &str| format!("shop.sqlite {place} --format singer --stream customers {rest}");
        sandbox.copy(&copy(""));
        sandbox.refuses(&copy(""), 2, &["not empty"]);
        sandbox.refuses(&copy("--mode merge"), 2, &["--mode append"]);
        sandbox.copy(&copy("--mode append"));
        assert_eq!(sandbox.copy(&format!("{place} -")).rows().len(), 4);
    }
    sandbox.refuses("shop.sqlite - --format singer --stream log --cursor seq", 2, &["a pipe cannot remember"]);
}

#[test]
fn what_a_tap_announced_is_passed_on_with_its_values_as_they_were() {
    let formatted = |format: &str| json!({"type": ["string", "null"], "format": format});
    let mut properties = json!({"at": formatted("date-time"), "day": formatted("date"), "odd": formatted("date"),
        "price": formatted("singer.decimal"), "total": {"type": ["number", "null"]}});
    let record =
        json!({"at": "2024-01-01T10:00:00+02:00", "day": "2024-01-01", "odd": "soon", "price": "1.10", "total": 5});
    let sent = [
        json!({"type": "SCHEMA", "stream": "t", "schema": {"properties": properties}, "key_properties": []}),
        json!({"type": "RECORD", "stream": "t", "record": record}),
    ];
    let sandbox = Sandbox::new();
    let lines =
        sandbox.write("t.singer", format!("{}\n{}\n", sent[0], sent[1])).copy("t.singer - --format singer").stdout;
    properties["odd"] = json!({"type": ["string", "null"]});
    assert_eq!(messages(&lines, "SCHEMA", "t")[0]["schema"]["properties"], properties);
    assert_eq!(records(&lines, "t"), [record]);
}
