use serde_json::{Value, json};

use super::{expected, reading, total};
use crate::support::{assert_same, check_each, data, names_in, read};

#[test]
#[ignore = "needs the public data sets"]
fn spectrum() {
    let names = names_in(data("csv/csv-spectrum"));
    check_each(names.iter().filter_map(|name| Some((name, name.strip_suffix(".csv")?))), |name, stem| {
        let sandbox = reading(&format!("csv/csv-spectrum/{name}"));
        sandbox.copy("\"$IN\" out.parquet");
        let (out, answer) = (sandbox.path("out.parquet"), data(&format!("csv/csv-spectrum/{stem}.json")));
        let columns = read::parquet_names(&out);
        // The answers have no types, and no nulls but as empty text.
        let row = |cells: Vec<String>| {
            Value::from_iter(columns.iter().zip(cells.iter().map(|cell| cell.replace(read::NULL, ""))))
        };
        assert_eq!(Value::from_iter(read::parquet_cells(&out).into_iter().map(row)), read::json(answer));
    });
}

/// The settings that a file cannot be read without.
fn needed_settings(answer: &Value) -> Vec<String> {
    let encoding = answer["encoding"].as_str().unwrap();
    let settings = [
        (encoding != "ASCII" && !encoding.starts_with("UTF"), format!("from.csv.encoding={encoding}")),
        (answer["footer_records"] != 0, format!("from.csv.skip_footer={}", answer["footer_records"])),
        (answer["rows_by_field_count"].as_object().unwrap().len() > 1, "from.csv.pad_short_rows=true".to_owned()),
    ];
    settings.into_iter().filter(|(is_needed, _)| *is_needed).map(|(_, setting)| setting).collect()
}

fn flags(settings: &[String]) -> String {
    settings.iter().map(|setting| format!(" --set {setting}")).collect()
}

fn trimmed(texts: &Value) -> Vec<&str> {
    texts.as_array().unwrap().iter().map(|text| text.as_str().unwrap().trim()).collect()
}

#[test]
#[ignore = "needs the public data sets"]
fn files_from_the_wild() {
    check_each(expected("csv"), |name, answer| {
        let (sandbox, settings) = (reading(&format!("csv/{name}")), needed_settings(&answer));
        if let Some((key, _)) = settings.first().and_then(|setting| setting.split_once('=')) {
            sandbox.refuses("\"$IN\" out.parquet", 1, &[key]);
        }
        let (flags, out) = (flags(&settings), sandbox.path("out.parquet"));
        sandbox.copy(&format!("\"$IN\" out.parquet {flags}"));
        let (columns, rows) = (read::parquet_names(&out), read::parquet_cells(&out));
        assert_eq!(columns, trimmed(&answer["header"]));
        assert_eq!(answer["data_rows"], rows.len());

        let types = read::parquet_types(&out);
        for (row, wanted) in [(&rows[0], &answer["first_row"]), (&rows[rows.len() - 1], &answer["last_row"])] {
            for ((cell, wanted), kind) in row.iter().zip(trimmed(wanted)).zip(&types) {
                let is_respelt = kind != "Utf8" && !wanted.is_empty();
                assert!(
                    is_respelt && cell != read::NULL || cell.replace(read::NULL, "").trim() == wanted,
                    "{cell:?} for {wanted:?}"
                );
            }
        }

        let Some(sum) = answer.get("sum") else { return };
        let at = columns.iter().position(|column| *column == sum["column"]).unwrap();
        // Amounts with a currency sign, and those whose commas have two readings, stay text.
        let is_text = types[at] == "Utf8";
        assert!(!is_text || name.contains("schwab") || name.contains("Datagov"), "{} is not typed", sum["column"]);
        let values = rows.iter().map(|row| &row[at]).filter(|value| *value != read::NULL);
        let values = Vec::from_iter(values.map(|value| value.replace(['$', ','], "")));
        assert_eq!(sum["values"], values.len());
        assert_eq!(total(values.iter().map(String::as_str)), total(sum["total"].as_str()));
    });
}

#[test]
#[ignore = "needs the public data sets"]
fn saving_a_file_again_changes_nothing() {
    let is_plain = |answer: &Value| {
        !answer["encoding"].as_str().unwrap().starts_with("UTF-16") && answer["data_rows"] != json!(18_818)
    };
    check_each(expected("csv").into_iter().filter(|(_, answer)| is_plain(answer)), |name, answer| {
        let (sandbox, flags) = (reading(&format!("csv/{name}")), flags(&needed_settings(&answer)));
        let original = std::fs::read(data(&format!("csv/{name}"))).unwrap();
        let lines = regex::bytes::Regex::new("\r\n|\r|\n").unwrap();
        let read = |content: &[u8]| {
            sandbox.write("in.csv", content).copy(&format!("in.csv out.parquet --mode replace {flags}"));
            let rows = read::parquet(sandbox.path("out.parquet"));
            std::fs::remove_file(sandbox.path("out.parquet")).unwrap();
            rows
        };
        let wanted = read(&original);
        for end in ["\n", "\r\n", "\r", "\r\n\r\n"] {
            assert_same(&read(&lines.replace_all(&original, end.as_bytes())), &wanted);
        }
    });
}
