//! Rules at every depth, in typed objects and in JSON text.

use serde_json::{Value, json};

use super::{assert_absent, assert_silent, protected, rules};
use crate::support::Sandbox;

const RULES: &str =
    "*=drop id=token name.given=mask address.zip=zip3 address.state=keep visits.at=year visits.code=keep";

fn sandbox() -> Sandbox {
    let row = json!({
        "id": "p-7391",
        "name": [{"family": "Family1", "given": ["Given1", "Given2"]}],
        "address": {"line": "12 Street1", "ZIP": "02155", "state": "MA", "geo": {"lat": 42.368}},
        "visits": [{"at": "2020-05-06", "code": {"text": "a\"b", "n": 1}, "by": "Family2"}, null],
    });
    let sandbox = Sandbox::new();
    sandbox
        .write("t.jsonl", format!("{row}\n{}\n", json!({"id": "p-7392", "name": [], "address": null, "visits": null})));
    sandbox
}

#[test]
fn typed_objects_and_json_text_give_the_same_rows() {
    let sandbox = sandbox();
    let rows = protected(&sandbox, "t.jsonl", RULES);
    let wanted = json!({
        "id": rows[0]["id"],
        "name": [{"given": ["***", "***"]}],
        "address": {"ZIP": "021", "state": "MA"},
        "visits": [{"at": 2020, "code": {"text": "a\"b", "n": 1}}, null],
    });
    assert_eq!(rows, [wanted, json!({"id": rows[1]["id"], "name": [], "address": null, "visits": null})]);
    sandbox.copy("t.jsonl t.parquet");
    assert_eq!(protected(&sandbox, "t.parquet", RULES), rows);
    sandbox.copy("t.jsonl t.csv");
    let in_text = protected(&sandbox, "t.csv", RULES).remove(0)["address"].take();
    assert_eq!(serde_json::from_str::<Value>(in_text.as_str().unwrap()).unwrap(), rows[0]["address"]);
}

#[test]
fn child_tables_get_protected_keys_and_values() {
    let sandbox = sandbox();
    sandbox.copy(&format!("t.jsonl out/ --format jsonl --key id --set nested=tables {}", rules(RULES)));
    let (parent, visits) = (sandbox.copy("out/t/ -").rows(), sandbox.copy("out/t__visits/ -").rows());
    assert_eq!((&visits[0]["t_id"], &visits[0]["at"]), (&parent[0]["id"], &json!(2020)));
    assert_absent(&sandbox, &["out", ".transship"], &["p-739", "Family", "Given", "Street1", "02155", "2020-05"]);
}

#[test]
fn a_path_that_no_row_has_stops_even_a_pipe() {
    let sandbox = sandbox();
    sandbox.copy("t.jsonl t.parquet");
    for (file, to) in [("t.jsonl", "-"), ("t.jsonl", "out.jsonl"), ("t.parquet", "-")] {
        let outcome = sandbox.try_copy(&format!("{file} {to} {}", rules("*=keep name.famly=drop")));
        assert_silent(&outcome.fails(2, &["\"name.famly\", which does not exist"]), &["Family1"]);
    }
    assert!(!sandbox.path("out.jsonl").exists());
    assert_eq!(protected(&sandbox, "t.jsonl", "*=drop id=keep x.y=drop x.y.optional=true").len(), 2);
}

#[test]
fn a_value_in_the_place_of_an_object_does_not_pass() {
    let sandbox = Sandbox::new();
    sandbox.write("t.jsonl", "{\"a\":{\"zip\":\"02155\"}}\n{\"a\":\"12 Street1, 02155\"}\n");
    assert_eq!(protected(&sandbox, "t.jsonl", "*=drop a.zip=zip3"), [json!({"a": {"zip": "021"}}), json!({"a": null})]);
    let outcome = sandbox.try_copy(&format!("t.jsonl - {}", rules("*=keep a.zip=zip3")));
    assert_silent(&outcome.fails(1, &["is not an object", "line 2"]), &["Street1"]);
}
