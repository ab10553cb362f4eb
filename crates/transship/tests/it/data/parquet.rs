use serde_json::Value;

use super::{expected, reading};
use crate::support::{assert_same, check_each, data, read};

/// Whether our JSON means what the answers' notation does.
pub fn agrees(found: &Value, wanted: &Value) -> bool {
    let all = |found: &[Value], wanted: &[Value]| {
        found.len() == wanted.len() && found.iter().zip(wanted).all(|(f, w)| agrees(f, w))
    };
    match (found, wanted) {
        (Value::String(found), Value::Object(wanted)) => match (wanted.get("$hex"), wanted.get("$float")) {
            (Some(hex), _) => found.strip_prefix("\\x") == hex.as_str(),
            (_, Some(float)) => *float == found.to_lowercase().replace("infinity", "inf"),
            _ => false,
        },
        (Value::Object(found), Value::Object(wanted)) => {
            found.keys().eq(wanted.keys()) && found.values().zip(wanted.values()).all(|(f, w)| agrees(f, w))
        }
        // A map.
        (Value::Object(found), Value::Array(pairs)) => {
            let is_key = |key: &str, wanted: &Value| {
                wanted == key || serde_json::from_str::<Value>(key).is_ok_and(|key| key == *wanted)
            };
            found.len() == pairs.len()
                && found.iter().zip(pairs).all(|((key, value), pair)| is_key(key, &pair[0]) && agrees(value, &pair[1]))
        }
        (Value::Array(found), Value::Array(wanted)) => all(found, wanted),
        // A decimal.
        (Value::Number(found), Value::String(wanted)) => found.as_f64() == wanted.parse().ok(),
        // The answers widen 32-bit floats, and serde_json may read the last digit of a long one wrong.
        (Value::Number(found), Value::Number(wanted)) if wanted.is_f64() => {
            let (found, wanted) = (found.as_f64().unwrap(), wanted.as_f64().unwrap());
            let is_near = |value: f64| (value - wanted).abs() <= wanted.abs() * f64::EPSILON;
            is_near(found) || is_near(f64::from(found as f32))
        }
        // The answers give times nine decimals.
        (Value::String(found), Value::String(wanted)) if wanted.get(10..11) == Some("T") && wanted.contains(':') => {
            wanted.strip_prefix(found).is_some_and(|rest| rest.chars().all(|c| c == '0' || c == '.'))
        }
        _ => found == wanted,
    }
}

#[test]
#[ignore = "needs the public data sets"]
fn files_from_many_writers() {
    check_each(expected("parquet"), |name, answer| {
        let sandbox = reading(&format!("parquet/{name}"));
        let direct = sandbox.copy("\"$IN\" -");
        let rows = direct.rows();
        assert_eq!(answer["rows"], rows.len());
        if answer.get("note").is_none() {
            let wanted = std::fs::read_to_string(data(&format!("parquet/expected/{name}.jsonl"))).unwrap();
            for (found, wanted) in rows.iter().zip(read::json_lines(&wanted)) {
                assert!(agrees(found, &wanted), " found: {found}\nwanted: {wanted}");
            }
        }
        sandbox.copy("\"$IN\" again.parquet");
        assert_same(&sandbox.copy("again.parquet -").rows(), &rows);
    });
}

#[test]
#[ignore = "needs the public data sets"]
fn int96_beyond_the_range_of_nanoseconds() {
    let sandbox = reading("parquet/int96_from_spark.parquet");
    sandbox.copy("\"$IN\" out.parquet");
    let file = std::fs::File::open(sandbox.path("out.parquet")).unwrap();
    let batch =
        parquet::arrow::arrow_reader::ParquetRecordBatchReader::try_new(file, 100).unwrap().next().unwrap().unwrap();
    let micros: &arrow_array::TimestampMicrosecondArray = batch.column(0).as_any().downcast_ref().unwrap();
    assert_eq!(Value::from_iter(micros), expected("parquet")["int96_from_spark.parquet"]["microseconds_since_epoch"]);
}

#[test]
#[ignore = "needs the public data sets"]
fn delta_encodings_match_their_full_answers() {
    for stem in ["delta_byte_array", "delta_encoding_optional_column"] {
        let found = reading(&format!("parquet/{stem}.parquet")).copy("\"$IN\" - --format csv").stdout;
        let wanted = std::fs::read_to_string(data(&format!("parquet/{stem}_expect.csv"))).unwrap();
        let rows = |text: &str| Vec::from_iter(text.lines().skip(1).map(|line| line.replace('"', "")));
        assert_same(&rows(&found), &rows(&wanted));
    }
}
