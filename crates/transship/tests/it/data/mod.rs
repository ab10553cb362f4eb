//! The expected answers for the public data sets.

mod avro;
mod csv;
mod hadoop;
mod health_records;
mod json;
mod parquet;
mod protection;
pub mod relational;
mod singer;
mod xlsx;
mod xml;

use serde_json::Value;

use crate::support::{Sandbox, data, read};

/// The entries of a folder's `EXPECTED.json`.
fn expected(folder: &str) -> serde_json::Map<String, Value> {
    serde_json::from_value(read::json(data(folder).join("EXPECTED.json"))).unwrap()
}

/// A sandbox in which `$IN` is the named file or folder.
fn reading(name: &str) -> Sandbox {
    Sandbox::new().with("IN", data(name))
}

/// The exact sum of plain decimals, in millionths.
fn total<'a>(numbers: impl IntoIterator<Item = &'a str>) -> i128 {
    let millionths = |number: &str| {
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        assert!(fraction.len() <= 6, "{number}");
        format!("{whole}{fraction:0<6}").parse::<i128>().unwrap_or_else(|_| panic!("{number:?} is not a number"))
    };
    numbers.into_iter().map(millionths).sum()
}
