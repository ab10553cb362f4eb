use serde_json::{Value, json};

use super::{expected, reading};
use crate::support::{check_each, data, names_in, read};

/// `1e2` and `100` are one number.
fn with_floats(value: Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.into_iter().map(with_floats).collect(),
        Value::Object(members) => members.into_iter().map(|(key, value)| (key, with_floats(value))).collect(),
        other => other,
    }
}

#[test]
#[ignore = "needs the public data sets"]
fn every_valid_text_is_read() {
    let names = names_in(data("json/jsontestsuite"));
    check_each(names.iter().filter(|name| name.ends_with(".json")).map(|name| (name, ())), |name, ()| {
        let path = format!("json/jsontestsuite/{name}");
        let (sandbox, text) = (reading(&path), std::fs::read_to_string(data(&path)).unwrap());
        let value: Value = serde_json::from_str(&text).unwrap();
        let items = value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
        let rows = items.into_iter().map(|item| if item.is_object() { item } else { json!({"value": item}) });
        assert_eq!(with_floats(sandbox.copy("\"$IN\" -").rows().into()), with_floats(rows.collect()));

        // As a column's value, where it must be taken apart and typed.
        sandbox.write("in.json", format!("[{{\"v\":{text}}}]")).copy("in.json out.parquet");
        assert_eq!(with_floats(sandbox.copy("out.parquet -").rows().into()), with_floats(json!([{"v": value}])));
    });
}

#[test]
#[ignore = "needs the public data sets"]
fn singer_messages() {
    check_each(expected("singer"), |name, answer| {
        let (sandbox, call) = (reading(&format!("singer/{name}")), "\"$IN\" out/ --set from.format=singer");
        if answer["problems"].to_string().contains("not a JSON message") {
            sandbox.refuses(call, 1, &[name, "line"]);
            return;
        }
        let report = sandbox.copy(&format!("{call} --json")).report();
        let streams = answer["streams"].as_object().unwrap();
        assert_eq!(report["streams"].as_array().unwrap().len(), streams.len());
        for (stream, facts) in streams {
            // One record there is older than the version that is activated.
            let dropped = usize::from(stream == "test_activate_version_hard");
            assert_eq!(facts["records"], read::folder(sandbox.path("out").join(stream)).len() + dropped, "{stream}");
        }
    });
}

#[test]
#[ignore = "needs the public data sets"]
fn singer_messages_merge_by_their_keys() {
    let sandbox = reading("singer/meltano-sdk/duplicate_records.singer");
    sandbox.copy("\"$IN\" out.sqlite --mode merge");
    let facts = &expected("singer")["meltano-sdk/duplicate_records.singer"]["streams"]["test_duplicate_records"];
    assert_eq!(
        facts["distinct_keys"],
        read::sqlite(sandbox.path("out.sqlite"), "select * from test_duplicate_records").len()
    );
}
