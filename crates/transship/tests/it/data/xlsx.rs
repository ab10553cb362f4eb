use serde_json::{Value, json};

use super::{expected, reading};
use crate::support::{check_each, data, read};

/// Whether a value is the expected cell. In a column of several kinds it is text.
fn is_same(found: &Value, cell: &Value) -> bool {
    let text = found.as_str().map_or_else(|| found.to_string(), str::to_owned);
    match cell {
        Value::Number(number) => text.parse().ok() == number.as_f64(),
        Value::Bool(truth) => text == truth.to_string(),
        Value::String(cell) => [text.replace(' ', "T"), format!("{text}T00:00:00"), text].contains(cell),
        duration => {
            let seconds = duration["$seconds"].as_f64().unwrap() as u64;
            text == format!("PT{}H{}M{}S", seconds / 3600, seconds / 60 % 60, seconds % 60)
        }
    }
}

#[test]
#[ignore = "needs the public data sets"]
fn every_cell_of_every_sheet_is_read() {
    check_each(expected("xlsx"), |name, answer| {
        let cells = data(&format!("xlsx/{}.jsonl", name.replace('/', "/expected/")));
        let (sandbox, lines) =
            (reading(&format!("xlsx/{name}")), read::json_lines(&std::fs::read_to_string(cells).unwrap()));
        let sheets = answer["sheets"].as_object().unwrap();
        for (sheet, counts) in sheets.iter().filter(|(_, counts)| counts["non_empty_rows"] != 0) {
            let bare = "--set from.xlsx.header=false --set from.xlsx.skip_footer=0";
            let rows = sandbox.copy(&format!("\"$IN\" - {bare} --set 'from.xlsx.sheet={sheet}'")).rows();
            assert_eq!(rows.len(), counts["non_empty_rows"], "{sheet}");
            let values = rows.iter().flat_map(|row| row.as_object().unwrap().values());
            assert_eq!(values.filter(|value| !value.is_null()).count(), counts["non_empty_cells"], "{sheet}");
            for (row, line) in rows.iter().zip(lines.iter().filter(|line| line["sheet"] == **sheet)) {
                for (place, cell) in line["cells"].as_object().unwrap() {
                    let found = &row[format!("column_{}", place.as_bytes()[0] - b'A' + 1)];
                    assert!(is_same(found, cell), "{sheet} {place}: {found} is not {cell}");
                }
            }
        }
    });
}

#[test]
#[ignore = "needs the public data sets"]
fn headers_are_found_below_titles() {
    let rows = reading("xlsx/calamine/header-row.xlsx").copy("\"$IN\" -").rows();
    assert_eq!(rows, [json!({"Columns": "put data here", "Column A": 1, "Column B": 2, "Column C": 3})]);
    for (sheet, born) in [("arts", "1947-01-08"), ("other", "1928-07-23")] {
        let call = format!("\"$IN\" - --stream {sheet}");
        let rows = reading("xlsx/readxl/deaths.xlsx").copy(&call).rows();
        assert_eq!((rows.len(), &rows[0]["Date of birth"], &rows[0]["Has kids"]), (10, &json!(born), &json!(true)));
    }
}
