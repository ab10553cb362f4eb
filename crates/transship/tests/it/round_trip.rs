//! Random tables and documents go through each format and come back the same. The seed is fixed.

use std::fs::File;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, RecordBatch,
    StringArray, Time64MicrosecondArray, TimestampMicrosecondArray,
};
use parquet::arrow::ArrowWriter;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;
use transship_core::ColumnType;

use crate::support::place::{Place, System};
use crate::support::{check_each, read};

const CASES: u32 = 24;
/// The years 1 to 9999.
const DAYS: std::ops::Range<i32> = -719_162..2_932_897;
const DAY_MICROS: i64 = 86_400_000_000;

fn for_all<S: Strategy>(strategy: S, check: impl Fn(S::Value)) {
    let rng_seed = RngSeed::Fixed(20_240_229);
    let config =
        Config { cases: CASES, rng_seed, failure_persistence: None, max_shrink_iters: 60, ..Config::default() };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        check(value);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// Mostly the pieces that a format could take for something else. PostgreSQL cannot hold a NUL.
fn text() -> impl Strategy<Value = String> {
    let pieces = [
        ",",
        ";",
        "\t",
        "|",
        "\"",
        "'",
        "\\",
        "\n",
        "\r",
        "\r\n",
        " ",
        "0",
        "007",
        "1.50",
        "-",
        "1e3",
        "null",
        "true",
        "\\N",
        "2024-01-02",
        "{}",
        "[",
        "#",
        "=",
        "é",
        "😀",
        "\u{feff}",
        "a",
    ];
    let piece =
        prop_oneof![4 => select(pieces.to_vec()).prop_map(String::from), 1 => any::<char>().prop_map(String::from)];
    vec(piece, 0..4).prop_map(|pieces| pieces.concat().replace('\0', ""))
}

fn column(rows: usize) -> impl Strategy<Value = ArrayRef> {
    fn of<S: Strategy + 'static, A: arrow_array::Array + 'static>(
        rows: usize,
        values: S,
        build: impl Fn(Vec<Option<S::Value>>) -> A + 'static,
    ) -> BoxedStrategy<ArrayRef> {
        vec(proptest::option::weighted(0.8, values), rows).prop_map(move |values| Arc::new(build(values)) as _).boxed()
    }
    let decimals = (1..=38_u8, 0..=38_u8).prop_flat_map(move |(digits, scale)| {
        let (most, scale) = (10_i128.pow(digits.into()) - 1, (scale % (digits + 1)).cast_signed());
        of(rows, -most..=most, move |values| {
            Decimal128Array::from(values).with_precision_and_scale(digits, scale).unwrap()
        })
    });
    let moments = i64::from(DAYS.start) * DAY_MICROS..i64::from(DAYS.end) * DAY_MICROS;
    // SQLite has no NaN and no negative zero.
    let floats = prop_oneof![prop::num::f64::NORMAL | prop::num::f64::POSITIVE | prop::num::f64::NEGATIVE, -1e3..1e3];
    prop_oneof![
        4 => of(rows, text(), StringArray::from),
        1 => of(rows, prop_oneof![any::<i64>(), -9..9_i64], Int64Array::from),
        1 => of(rows, floats, Float64Array::from),
        1 => of(rows, any::<bool>(), BooleanArray::from),
        1 => of(rows, DAYS, Date32Array::from),
        1 => of(rows, 0..DAY_MICROS, Time64MicrosecondArray::from),
        1 => of(rows, moments.clone(), TimestampMicrosecondArray::from),
        1 => of(rows, moments, |values| TimestampMicrosecondArray::from(values).with_timezone("UTC")),
        1 => of(rows, vec(any::<u8>(), 0..5), BinaryArray::from_iter),
        2 => decimals,
    ]
}

fn table() -> impl Strategy<Value = RecordBatch> {
    (1..12_usize).prop_flat_map(|rows| vec(column(rows), 1..6)).prop_map(|columns| {
        let named = columns.into_iter().enumerate().map(|(at, array)| (format!("c{at}"), array, true));
        RecordBatch::try_from_iter_with_nullable(named).unwrap()
    })
}

pub fn check_tables(system: System) {
    // One place for all cases, since a new database takes longer than a copy.
    let place = Place::new(system);
    let case = std::cell::Cell::new(0);
    for_all(table(), |rows| {
        let (sandbox, stream) = (&place.sandbox, format!("t{}", case.replace(case.get() + 1)));
        let mut writer =
            ArrowWriter::try_new(File::create(sandbox.path("in.parquet")).unwrap(), rows.schema(), None).unwrap();
        writer.write(&rows).unwrap();
        writer.close().unwrap();
        let (choice, mut settings) = (format!("--stream {stream}"), String::new());
        if matches!(system, System::File(extension) if !["parquet", "avro"].contains(&extension)) {
            let declare = |field: &Arc<arrow_schema::Field>| {
                format!(" --set 'columns.{}={}'", field.name(), ColumnType::of(field))
            };
            settings = rows.schema().fields().iter().map(declare).collect();
            // In CSV a row of nulls looks like a blank one.
            settings += " --set from.csv.keep_blank_rows=true";
        }
        let choice = if matches!(system, System::File(_)) { "" } else { &choice };
        sandbox.run("rm -f to/t.* back.parquet").succeeds();
        sandbox.copy(&format!("in.parquet $TO --as {stream}"));
        sandbox.copy(&format!("$TO back.parquet {choice} {settings}"));
        assert_eq!(read::parquet_cells(sandbox.path("back.parquet")), read::cells(&rows));
    });
}

#[test]
fn tables_through_files() {
    let extensions = ["csv", "tsv", "jsonl", "json", "parquet", "avro", "csv.gz", "jsonl.zst"];
    check_each(extensions.map(|extension| (extension, System::File(extension))), |_, system| check_tables(system));
}

#[test]
fn tables_through_a_folder() {
    check_tables(System::Folder);
}

#[test]
fn tables_through_sqlite() {
    check_tables(System::Sqlite);
}

fn object(values: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    let keys = select(vec!["a", "b", "c d", "é"]).prop_map(String::from);
    btree_map(keys, values, 0..4).prop_map(|members| Value::Object(members.into_iter().collect()))
}

fn document() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    object(
        leaf.prop_recursive(3, 12, 3, |inner| {
            prop_oneof![vec(inner.clone(), 0..3).prop_map(Value::from), object(inner)]
        }),
    )
}

/// A table cannot tell a key that is absent from one that is null.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(members) => members
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

#[test]
fn documents_with_no_declared_types() {
    let systems = [System::File("parquet"), System::File("json"), System::Sqlite];
    check_each(systems.map(|system| (format!("{system:?}"), system)), |_, system| {
        for_all(vec(document(), 1..6), |mut rows| {
            rows.iter_mut().enumerate().for_each(|(id, row)| row["id"] = id.into());
            let sandbox = Place::new(system).sandbox;
            sandbox
                .write("in.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>())
                .copy("in.jsonl $TO");
            assert_eq!(without_nulls(sandbox.copy("$TO -").rows().into()), without_nulls(rows.into()));
        });
    });
}
