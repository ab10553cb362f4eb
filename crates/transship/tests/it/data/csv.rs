use regex::Regex;
use serde_json::Value;

use super::{expected, reading, total};
use crate::support::{Sandbox, assert_same, check_each, data, names_in, read};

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

/// Each line's fields. Every byte becomes one character, whatever the encoding.
fn records(file: &[u8], delimiter: &str) -> Vec<Vec<String>> {
    let text: String =
        file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file).iter().copied().map(char::from).collect();
    let field = Regex::new(&format!(r#"(?:"((?:[^"]|"")*)"|([^{delimiter}\r\n]*))({delimiter}|\r\n|\r|\n)"#)).unwrap();
    let (mut records, mut record) = (Vec::new(), Vec::new());
    for found in field.captures_iter(&format!("{}\n", text.trim_end_matches(['\r', '\n']))) {
        record.push(found.get(1).map_or_else(|| found[2].to_owned(), |quoted| quoted.as_str().replace("\"\"", "\"")));
        if &found[3] != delimiter {
            records.push(std::mem::take(&mut record));
        }
    }
    records
}

/// The file as other programs would save it.
fn savings(original: &[u8], answer: &Value) -> Vec<(&'static str, Vec<u8>)> {
    let records = records(original, answer["delimiter"].as_str().unwrap());
    let widest = records.iter().map(Vec::len).max().unwrap();
    let save = |top: &str, delimiter: &str, end: &str, quotes_all: bool, least: usize| {
        let quote = |field: &String| {
            let is_quoted = quotes_all || field.contains(delimiter) || field.contains(['"', '\r', '\n']);
            if is_quoted { format!("\"{}\"", field.replace('"', "\"\"")) } else { field.clone() }
        };
        let line = |record: &Vec<String>| {
            let filling = delimiter.repeat(least.saturating_sub(record.len()));
            Vec::from_iter(record.iter().map(quote)).join(delimiter) + &filling + end
        };
        top.chars().chain(records.iter().map(line).collect::<String>().chars()).map(|c| c as u8).collect()
    };
    vec![
        ("commas", save("", ",", "\n", false, 0)),
        ("semicolons and blank lines", save("", ";", "\r\n\r\n", false, 0)),
        ("tabs", save("", "\t", "\r", false, 0)),
        ("bars and a sep line", save("sep=|\n", "|", "\n", false, 0)),
        ("all quoted", save("", ",", "\n", true, 0)),
        ("rows filled up", save("", ";", "\r\n", false, widest)),
        ("trailing separator", save("", ",", "\n", false, widest + 1)),
        ("another title", save("Yearly report\n\n", ";", "\n", false, 0)),
    ]
}

#[test]
#[ignore = "needs the public data sets"]
fn saving_a_file_again_changes_nothing() {
    let is_bytewise = |answer: &Value| !answer["encoding"].as_str().unwrap().starts_with("UTF-16");
    check_each(expected("csv").into_iter().filter(|(_, answer)| is_bytewise(answer)), |name, answer| {
        let flags = flags(&needed_settings(&answer));
        let read = |content: &[u8]| {
            let sandbox = Sandbox::new();
            sandbox.write("in.csv", content).copy(&format!("in.csv out.parquet {flags}"));
            let out = sandbox.path("out.parquet");
            // Quoting an empty field makes it an empty text.
            let rows = read::parquet(&out).into_iter().map(|row| row.replace(read::NULL, ""));
            Vec::from_iter([read::parquet_names(&out).join("|")].into_iter().chain(rows))
        };
        let original = std::fs::read(data(&format!("csv/{name}"))).unwrap();
        let (wanted, savings) = (read(&original), savings(&original, &answer));
        check_each(savings, |_, content| assert_same(&read(&content), &wanted));
    });
}
