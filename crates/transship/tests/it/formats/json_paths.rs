use serde_json::json;

use super::{rows_of, splits};
use crate::support::{Sandbox, assert_same, check_each};

const BUNDLE: &str = r#"{"meta": {"entry": [{"resource": {"id": 0}}]}, "total": 2,
    "entry": [{"resource": {"id": 1}, "x": [1e400]}, {"request": {}}, {"resource": null}, {"resource": {"id": 2}}], "z": "]"}"#;

#[test]
fn rows_are_found_at_their_path() {
    for setting in [
        "json.rows=entry[*].resource",
        "json.rows=$.entry.*.resource",
        "json.rows=entry.resource",
        "json.rows=/entry/resource",
        "json.rows=entry[].resource",
    ] {
        assert_eq!(
            rows_of("t.json", BUNDLE, &format!("--set \"from.{setting}\"")),
            json!([{"id": 1}, {"id": 2}]),
            "{setting}"
        );
    }
    assert_eq!(rows_of("t.json", BUNDLE, "--set 'from.json.rows=entry[3].resource'"), json!([{"id": 2}]));
    let pages = "{\"data\": [{\"id\": 1}, {\"id\": 2}]}\n{\"data\": []}\n{\"data\": [{\"id\": 3}]}\n";
    assert_eq!(rows_of("t.jsonl", pages, "--set from.json.rows=data"), json!([{"id": 1}, {"id": 2}, {"id": 3}]));
    assert_eq!(rows_of("t.json", "{\"data\": []}", "--set from.json.rows=data"), json!([]));
}

#[test]
fn a_wrong_path_or_document_is_refused() {
    Sandbox::new().write("t.json", BUNDLE).refuses(
        "t.json - --set from.json.rows=entyr",
        2,
        &["nothing is at", "entry"],
    );
    let cases = [
        ("cut short", "{\"data\": [{\"id\": 1},\n".to_owned()),
        ("not valid JSON", "{\"data\": [{\"id\": 1}],\n\"z\": [tru]}".to_owned()),
        ("expected `,`", "{\"data\": [{\"id\": 1}\n{\"id\": 2}]}".to_owned()),
        ("nested more than 200", format!("{{\"z\":\n{}", "[".repeat(100_000))),
    ];
    check_each(cases, |words, text| {
        Sandbox::new().write("t.json", text).refuses("t.json t.csv --set from.json.rows=data", 1, &[words, "line 2"]);
    });
}

#[test]
fn a_large_document_is_cut_along_its_list() {
    const COUNT: usize = 12_000;
    let entry =
        |id| json!({"fullUrl": "u".repeat(200), "resource": {"id": id, "code": [{"a": 1}, {"a": 2}, {"a": 3}]}});
    let document = json!({"before": vec![json!({"n": 123_456}); 30_000], "entry": Vec::from_iter((0..COUNT).map(entry)), "after": 1});
    let sandbox = Sandbox::new();
    sandbox.write("t.json", document.to_string());
    let found = sandbox.copy("t.json - --set 'from.json.rows=entry[*].resource' --select id").rows();
    assert_same(&found, &Vec::from_iter((0..COUNT).map(|id| json!({"id": id}))));
    assert_eq!(splits(&sandbox, |own| own.json.rows = "entry.resource".to_owned().try_into().ok(), "t.json"), 3);
}
