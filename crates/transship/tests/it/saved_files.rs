//! One table, saved in the ways that people and spreadsheets save it, always reads the same.

use crate::support::{Sandbox, check_each, read};

const TABLE: &str = "id|name|price|day\n1|Zoë|2.50|2024-01-31\n2|Li Na||2024-02-29\n3|Ann|-10.25|\n";

fn each_line(text: &str, change: impl Fn(&str) -> String) -> String {
    text.lines().map(|line| change(line) + "\n").collect()
}

fn each_field(text: &str, change: impl Fn(&str) -> String) -> String {
    each_line(text, |line| line.split('|').map(&change).collect::<Vec<_>>().join("|"))
}

#[track_caller]
fn assert_is_the_table(content: impl AsRef<[u8]>, flags: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", content).copy(&format!("in.csv out.parquet {flags}"));
    let out = sandbox.path("out.parquet");
    assert_eq!(read::parquet_names(&out), ["id", "name", "price", "day"]);
    assert_eq!(read::parquet(&out), ["1|Zoë|2.50|2024-01-31", "2|Li Na|∅|2024-02-29", "3|Ann|-10.25|∅"]);
    assert_eq!(read::parquet_types(&out), ["Int64", "Utf8", "Decimal128(18, 2)", "Date32"]);
}

#[test]
fn layout_separator_and_line_ends_make_no_difference() {
    let pad = |field: &str| {
        if field.contains(char::is_numeric) && field.len() < 10 { format!("  {field} ") } else { field.into() }
    };
    let (header, body) = TABLE.split_once('\n').unwrap();
    let layouts = [
        ("plain", TABLE.to_owned()),
        ("no last line end", TABLE.trim_end().to_owned()),
        ("blank lines", format!("\n{}\n", TABLE.replace('\n', "\n\n"))),
        ("rows of separators", format!("{}|||\n|||\n", TABLE.replace("\n2", "\n|||\n2"))),
        ("sep line", format!("sep=|\n{TABLE}")),
        ("title", format!("Price list, spring 2024\n\n{TABLE}")),
        ("title in a cell", format!("Price list|||\n|||\n{TABLE}")),
        ("trailing separator", each_line(TABLE, |line| format!("{line}|"))),
        ("trailing separator in rows only", format!("{header}\n{}", each_line(body, |line| format!("{line}|")))),
        ("all quoted", each_field(TABLE, |field| format!("\"{field}\""))),
        ("padded", format!(" id | name |price  | day\n{}", each_field(body, pad))),
        ("byte-order mark", format!("\u{feff}{TABLE}")),
    ];
    let mut files = Vec::new();
    for (layout, text) in layouts {
        for (separator, end) in [(",", "\n"), (",", "\r"), (";", "\r\n"), ("\t", "\r\n"), ("|", "\n")] {
            files.push((format!("{layout} {separator:?} {end:?}"), text.replace('|', separator).replace('\n', end)));
        }
    }
    check_each(files, |_, content| assert_is_the_table(content, ""));
}

#[test]
fn a_byte_order_mark_or_a_setting_names_the_encoding() {
    let text = TABLE.replace('|', ",");
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_is_the_table(Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(order)), "");
    }
    assert_is_the_table(Vec::from_iter(text.chars().map(|c| c as u8)), "--set from.csv.encoding=windows-1252");
}

/// The type of a column that holds `values`, and what they become.
fn column_of(values: &[&str]) -> (String, Vec<String>, String) {
    let sandbox = Sandbox::new();
    let rows: String = values.iter().map(|value| format!("{value};x\n")).collect();
    let outcome = sandbox.write("in.csv", format!("v;other\n{rows}")).copy("in.csv out.parquet --select v");
    let out = sandbox.path("out.parquet");
    (read::parquet_types(&out).remove(0), read::parquet(&out), outcome.stderr)
}

#[test]
fn a_spelling_with_one_reading_is_typed() {
    let columns: [(&[&str], &str, &[&str]); 11] = [
        (&["25.12.2024", "01.02.2024"], "Date32", &["2024-12-25", "2024-02-01"]),
        (&["03/04/2024", "13/04/2024"], "Date32", &["2024-04-03", "2024-04-13"]),
        (&["3/4/2024", "4/13/2024"], "Date32", &["2024-03-04", "2024-04-13"]),
        (&["25.12.2024 08:30:00"], "Timestamp(µs)", &["2024-12-25T08:30:00"]),
        (&["2024-12-25T08:30:00.123456789"], "Timestamp(ns)", &["2024-12-25T08:30:00.123456789"]),
        (&["1.234,56", "-7,5"], "Decimal128(18, 2)", &["1234.56", "-7.50"]),
        (&["1'234.56"], "Decimal128(18, 2)", &["1234.56"]),
        (&["1,234", "1,234.5"], "Decimal128(18, 1)", &["1234.0", "1234.5"]),
        (&["1,234", "1,234,567"], "Int64", &["1234", "1234567"]),
        (&["12345678901234567.89"], "Decimal128(38, 2)", &["12345678901234567.89"]),
        (&["12345678901234567890"], "Decimal128(38, 0)", &["12345678901234567890"]),
    ];
    check_each(columns.map(|column| (column.0[0], column)), |_, (values, kind, wanted)| {
        let (found_kind, found, _) = column_of(values);
        assert_eq!(found, wanted);
        assert_eq!(found_kind, kind);
    });
}

#[test]
fn any_other_spelling_stays_as_it_is_written() {
    let long = "1".repeat(45);
    let columns: [(&[&str], &str); 9] = [
        (&["03/04/2024", "05/06/2024"], "from.csv.date_order"),
        (&["1,234", "5,678"], "from.csv.decimal"),
        (&["13/04/2024", "04/13/2024"], ""),
        (&["1.234,56", "1,234.56"], ""),
        (&["2024-02-28", "2024-02-30"], ""),
        (&["7", "0042"], ""),
        (&["+4930123456", "+15551234"], ""),
        (&["1.2.3", "10.0.1"], ""),
        (&[&long, "1"], ""),
    ];
    check_each(columns.map(|column| (column.0[0], column)), |_, (values, setting)| {
        let (kind, found, messages) = column_of(values);
        assert_eq!(found, values);
        assert_eq!(kind, "Utf8");
        assert!(setting.is_empty() || messages.contains(setting) && messages.contains("\"v\""), "{messages}");
    });
}
