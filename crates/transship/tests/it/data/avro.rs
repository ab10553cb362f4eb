use serde_json::{Value, json};

use super::parquet::agrees;
use super::{expected, reading};
use crate::support::{assert_same, check_each, data, read};

/// The answers' moments and durations, as we print them.
fn respelt(wanted: &Value) -> Value {
    match wanted {
        Value::String(text) => text.replace("+00:00", "Z").into(),
        Value::Object(span) if let Some(millis) = span.get("milliseconds").and_then(Value::as_u64) => {
            json!(format!("P{}M{}DT{}.{:03}S", span["months"], span["days"], millis / 1000, millis % 1000))
        }
        Value::Object(members) => members.iter().map(|(name, value)| (name.clone(), respelt(value))).collect(),
        other => other.clone(),
    }
}

#[test]
#[ignore = "needs the public data sets"]
fn files_from_many_writers() {
    check_each(expected("avro"), |name, answer| {
        let sandbox = reading(&format!("avro/{name}"));
        let rows = sandbox.copy("\"$IN\" -").rows();
        let answers = name
            .strip_prefix("arrow-testing/")
            .map_or("weather/weather.json".to_owned(), |name| format!("arrow-testing/expected/{name}.jsonl"));
        let wanted = read::json_lines(&std::fs::read_to_string(data(&format!("avro/{answers}"))).unwrap());
        assert_eq!((&answer["rows"], rows.len()), (&json!(rows.len()), wanted.len()));
        for (found, wanted) in rows.iter().zip(wanted.iter().map(respelt)) {
            assert!(agrees(found, &wanted), " found: {found}\nwanted: {wanted}");
        }
        for again in ["again.avro", "again.parquet"] {
            sandbox.copy(&format!("\"$IN\" {again}"));
            assert_same(&sandbox.copy(&format!("{again} -")).rows(), &rows);
        }
    });
}
