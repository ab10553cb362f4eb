//! Row groups and partitions that a condition rules out are not read.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::fs::File;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, Decimal128Array, Int64Array, RecordBatch, StringArray, TimestampMillisecondArray, UInt64Array,
};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use transship_connectors::Connection;
use transship_core::{Bound, Condition, Wishes};

use crate::support::{Sandbox, read};

fn number(digits: i128, scale: u8) -> Bound {
    Bound::Number { digits, scale }
}

/// The first value of each row that is read.
fn ids(sandbox: &Sandbox, path: &str, (column, wanted, bound, or_unknown): (&str, &[Ordering], Bound, bool)) -> String {
    let condition = Condition { column: column.to_owned(), wanted: wanted.to_vec(), bound, or_unknown };
    let connection = Connection::new(sandbox.path(path).display().to_string());
    let reading = super::reading(&connection, &Wishes { conditions: vec![condition], ..Wishes::default() });
    let mut ids = String::new();
    for split in reading.splits() {
        let mut emit = |chunk: transship_core::Chunk| {
            ids.extend(read::cells(&chunk.rows).iter().map(|row| row[0].as_str()));
            Ok(())
        };
        reading.read(&split, &mut emit).unwrap();
    }
    ids
}

#[test]
fn row_groups_are_passed_over_by_their_statistics() {
    let prices = Decimal128Array::from(vec![Some(-150), None, Some(150), Some(151), Some(200), Some(900)]);
    let columns: [(&str, ArrayRef); 5] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..6))),
        ("price", Arc::new(prices.with_precision_and_scale(18, 2).unwrap())),
        ("at", Arc::new(TimestampMillisecondArray::from_iter_values(0..6))),
        ("name", Arc::new(StringArray::from_iter_values(["a", "b", "b", "b", "c", "é"]))),
        ("large", Arc::new(UInt64Array::from(vec![0, 1, 2, 3, 4, u64::MAX]))),
    ];
    let (sandbox, rows) = (Sandbox::new(), RecordBatch::try_from_iter(columns).unwrap());
    let pairs = WriterProperties::builder().set_max_row_group_row_count(Some(2)).build();
    let mut writer =
        ArrowWriter::try_new(File::create(sandbox.path("t.parquet")).unwrap(), rows.schema(), Some(pairs)).unwrap();
    writer.write(&rows).and_then(|()| writer.close()).unwrap();
    let read = |condition| ids(&sandbox, "t.parquet", condition);
    assert_eq!(read(("ID", &[Greater], number(3, 0), false)), "45");
    assert_eq!(read(("id", &[Less, Equal], number(25, 1), false)), "0123");
    assert_eq!(read(("price", &[Greater], number(1505, 3), false)), "2345");
    assert_eq!(read(("price", &[Greater], number(2, 0), true)), "0145");
    assert_eq!(read(("at", &[Greater, Equal], Bound::Moment(3_000_001), false)), "45");
    assert_eq!(read(("name", &[Greater], Bound::Text("z".into()), false)), "45");
    assert_eq!(read(("name", &[Less, Greater], Bound::Text("b".into()), false)), "0145");
    assert_eq!(read(("large", &[Greater], number(10, 0), false)), "45");
    assert_eq!(read(("name", &[Equal], number(1, 0), false)), "012345");
    assert_eq!(read(("absent", &[Equal], number(1, 0), false)), "012345");
}

#[test]
fn partitions_are_passed_over_by_their_values() {
    for format in ["parquet", "csv"] {
        let sandbox = Sandbox::new();
        sandbox.write("t.csv", "id,year\n1,9\n2,10\n3,11\n4,\n");
        sandbox.copy(&format!("t.csv out/ --format {format} --set partition_by=year"));
        assert_eq!(ids(&sandbox, "out", ("year", &[Greater], number(9, 0), false)), "23");
        assert_eq!(ids(&sandbox, "out", ("year", &[Equal], number(9, 0), true)), "14");
        assert_eq!(ids(&sandbox, "out", ("year", &[Less], number(0, 0), false)), "");
    }
}
