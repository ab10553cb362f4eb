use serde_json::json;

use crate::support::{Database, check_each, read};

/// Each type, and awkward values of it.
const TYPES: [(&str, &[&str]); 34] = [
    ("boolean", &["t", "f"]),
    ("smallint", &["-32768", "32767"]),
    ("integer", &["-2147483648", "2147483647"]),
    ("bigint", &["-9223372036854775808", "9223372036854775807"]),
    ("real", &["0.1", "3.4028235e38", "NaN", "-Infinity"]),
    ("double precision", &["0.30000000000000004", "5e-324", "NaN", "Infinity", "-0"]),
    ("numeric(12,2)", &["-9999999999.99", "0.01", "0"]),
    ("numeric(12,3)", &["NaN", "1.5"]),
    ("numeric(60,20)", &["1234567890123456789012345678901234567890.12345678901234567891"]),
    ("numeric", &["6", "41.5", "0.7182818284590452353602874", "-100000000"]),
    ("text", &["", "é😀", "a\tb\r\n\"c\"\\N", "0042"]),
    ("character varying(5)", &["ab ", ""]),
    ("character(4)", &["ab"]),
    ("bytea", &["", "\\x00ff0a"]),
    ("date", &["0001-01-01", "9999-12-31", "0044-03-15 BC"]),
    ("time without time zone", &["00:00:00", "23:59:59.999999", "24:00:00"]),
    ("time with time zone", &["08:00:00+05:30"]),
    ("timestamp without time zone", &["1969-12-31 23:59:59.999999", "2031-04-05 06:07:08"]),
    ("timestamp with time zone", &["2031-04-05 06:07:08.1+02", "1800-01-01 00:00:00Z"]),
    ("interval", &["1 year 2 mons -3 days 04:05:06.000007", "-1 microsecond", "1000 hours", "0"]),
    ("uuid", &["5f0c9a7e-11d2-4b6c-8e3a-90b1c2d3e4f5"]),
    ("json", &[r#"{"b":1.50,"a":[]}"#, r#""text""#]),
    ("jsonb", &[r#"{"n": 12345678901234567890.10}"#, "{}", "[1, null]"]),
    ("integer[]", &["{1,NULL,3}", "{}"]),
    ("bigint[]", &["{{1,2},{3,4}}", "[0:1]={5,6}"]),
    ("text[]", &[r#"{"a,b","",NULL,"NULL","\"\\"}"#, "{}"]),
    ("numeric[]", &["{1.5,2.25}"]),
    ("uuid[]", &["{5f0c9a7e-11d2-4b6c-8e3a-90b1c2d3e4f5}"]),
    ("interval[]", &[r#"{"1 day",NULL}"#]),
    ("inet", &["192.0.2.1/24", "::1"]),
    ("money", &["-12.34"]),
    ("bit varying(8)", &["00101"]),
    ("int4range", &["[1,5)", "empty"]),
    ("point", &["(1.5,-2)"]),
];

/// A table `tN` for the Nth type, with its values and a null.
fn tables() -> String {
    let table = |(at, (kind, values)): (usize, &(&str, &[&str]))| {
        let rows: String = values.iter().enumerate().map(|(id, value)| format!(", ({id}, $${value}$$)")).collect();
        format!("create table t{at} (id integer, v {kind}); insert into t{at} values (-1, null){rows};")
    };
    TYPES.iter().enumerate().map(table).collect()
}

/// Copies each type through `via`, if any, into another database.
fn check_types(via: Option<&str>, has_tables: bool) {
    let (source, sandbox) = Database::prepared(&tables());
    let target = Database::new();
    let sandbox = sandbox.with("TO", target.url());
    check_each(TYPES.iter().enumerate().map(|(at, (kind, _))| (kind, format!("t{at}"))), |kind, table| {
        if has_tables {
            target.query(&format!("create table {table} (id integer, v {kind})"));
        }
        if let Some(extension) = via {
            sandbox.copy(&format!("$DB {table}.{extension} --stream {table}"));
            sandbox.copy(&format!("{table}.{extension} $TO"));
        } else {
            sandbox.copy(&format!("$DB $TO --stream {table}"));
            assert_eq!(target.columns(&table), source.columns(&table));
        }
        // A decimal column has one scale for all its values.
        let value = if kind == "numeric" && via.is_some() { "trim_scale(v)" } else { "v" };
        let value = if kind == "numeric[]" && via.is_some() { "v = '{1.5,2.25}'" } else { value };
        let select = format!("select id, {value} from {table} order by id");
        assert_eq!(target.query(&select), source.query(&select));
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn to_postgres() {
    check_types(None, false);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn through_parquet_into_new_tables() {
    check_types(Some("parquet"), false);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn through_json_lines_into_existing_tables() {
    check_types(Some("jsonl"), true);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn through_csv_into_existing_tables() {
    check_types(Some("csv"), true);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn common_types_are_typed_in_parquet() {
    let (_database, sandbox) = Database::prepared(
        "create table t as select 1::int2 a, 2 b, 1.5::numeric(5,2) c, date '2024-02-29' d,
         timestamptz '2024-02-29 12:00+02' e, '\\x00ff'::bytea f, array[1, null] g",
    );
    sandbox.copy("$DB t.parquet");
    assert_eq!(read::parquet(sandbox.path("t.parquet")), ["1|2|1.50|2024-02-29|2024-02-29T10:00:00Z|00ff|[1, ∅]"]);
    assert_eq!(read::parquet_types(sandbox.path("t.parquet"))[..4], ["Int16", "Int32", "Decimal128(5, 2)", "Date32"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn numeric_with_no_scale_keeps_every_digit_in_any_order() {
    let (database, sandbox) = Database::prepared("create table t (n numeric)");
    let (long, huge) = ("0.7182818284590452353602874", "123456789012345678901234567890");
    for values in [["6", "41.5", long], [long, "6", "41.5"], ["6", long, huge]] {
        // The sample sees only the zeros.
        let rows = values.join("), (");
        database.query(&format!(
            "truncate t; insert into t select 0 from generate_series(1, 6000); insert into t values ({rows})"
        ));
        sandbox.run("rm -f t.parquet; transship copy $DB t.parquet").succeeds();
        let found = read::parquet(sandbox.path("t.parquet"));
        let plain = |text: &str| {
            if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').to_owned() } else { text.into() }
        };
        assert_eq!(Vec::from_iter(found[6000..].iter().map(|text| plain(text))), values);
        let kind = read::parquet_types(sandbox.path("t.parquet")).remove(0);
        assert!(kind.starts_with(if values.contains(&huge) { "Utf8" } else { "Decimal" }), "{kind}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn infinity_is_unchanged_or_text() {
    let (database, sandbox) = Database::prepared(
        "create table t (d date, z timestamptz); insert into t values ('infinity', '-infinity'), ('-infinity', 'infinity')",
    );
    let rows = ["infinity|-infinity", "-infinity|infinity"];
    sandbox.copy("$DB t.parquet");
    assert_eq!(read::parquet(sandbox.path("t.parquet")), rows);
    sandbox.copy("$DB $DB --as u");
    assert_eq!(database.query("select * from u"), rows);
    assert_eq!(database.columns("u"), database.columns("t"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn enum_labels_arrive_where_the_type_is_missing() {
    let (_source, sandbox) = Database::prepared(
        "create schema depot; create type depot.size as enum ('s', 'm'); create domain depot.count as integer;
         create table t (one depot.size, many depot.size[], n depot.count); insert into t values ('s', '{m,s}', 7)",
    );
    assert_eq!(sandbox.copy("$DB -").rows(), [json!({"one": "s", "many": ["m", "s"], "n": 7})]);
    let target = Database::new();
    sandbox.copy(&format!("$DB {}", target.url()));
    assert_eq!(target.query("select * from t"), ["s|{m,s}|7"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_nul_stops_the_run() {
    let (database, sandbox) = Database::prepared("");
    for note in [r#""left\u0000right""#, r#"{"inner":"left\u0000right"}"#] {
        sandbox.write("t.jsonl", format!("{{\"note\":null}}\n{{\"note\":{note}}}\n"));
        sandbox.refuses("t.jsonl $DB", 1, &["t.jsonl, line 2", "\"note\"", "hint: "]);
        assert_eq!(database.tables(), [""; 0]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn inferred_types_hold_every_digit() {
    let (database, sandbox) = Database::prepared("");
    let row = "0042|18000000000000000003|12345678901234567.89|2024-02-29|2024-02-29T01:02:03.123456789";
    sandbox.write("t.csv", format!("code,id,sum,day,at\n{}\n", row.replace('|', ","))).copy("t.csv $DB");
    assert_eq!(database.query("select code, id, sum, day, replace(at::text, ' ', 'T') from t"), [row]);
    assert_eq!(database.columns("t")[..4], ["code text", "id numeric(38,0)", "sum numeric(38,2)", "day date"]);
}
