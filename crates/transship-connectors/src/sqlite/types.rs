//! Declared types. In SQLite they are only a tendency: any column can hold any value.

use arrow_schema::{DataType, Field, TimeUnit};
use rusqlite::types::ValueRef;
use transship_core::column_type::timestamp;
use transship_core::{ColumnType, tag};

use super::SYSTEM;

/// The type of a column that was made with only nulls.
pub const VACANT: &str = "UNSET_TEXT";

/// What SQLite converts a column's values to where it can.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Affinity {
    Integer,
    Text,
    Nothing,
    Real,
    Numeric,
}

impl Affinity {
    /// SQLite's own rules, in its order.
    pub fn of(declared: &str) -> Self {
        let declared = declared.to_ascii_uppercase();
        let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
        match () {
            () if has(&["INT"]) => Self::Integer,
            () if has(&["CHAR", "CLOB", "TEXT"]) => Self::Text,
            () if has(&["BLOB"]) || declared.is_empty() => Self::Nothing,
            () if has(&["REAL", "FLOA", "DOUB"]) => Self::Real,
            () => Self::Numeric,
        }
    }
}

/// What a declared type suggests beyond its affinity, the likeliest first.
pub fn suggested(name: &str, declared: &str) -> Vec<Field> {
    let declared = declared.to_ascii_uppercase();
    let (word, sizes) = declared.split_at(declared.find('(').unwrap_or(declared.len()));
    let typed = |data_type| Field::new(name, data_type, true);
    let timestamps = |zoned| [TimeUnit::Microsecond, TimeUnit::Nanosecond].map(|unit| typed(timestamp(unit, zoned)));
    let moments =
        || [typed(DataType::Date32)].into_iter().chain(timestamps(false)).chain(timestamps(true)).collect::<Vec<_>>();
    match word.trim() {
        "BOOL" | "BOOLEAN" => vec![typed(DataType::Boolean)],
        "DATE" => moments(),
        "DATETIME" | "TIMESTAMP" => timestamps(false).into_iter().chain(moments()).collect(),
        "TIMESTAMPTZ" => timestamps(true).into_iter().chain(moments()).collect(),
        "TIME" => vec![ColumnType::Time.field(name)],
        "NUMERIC" | "DECIMAL" => Vec::from_iter(ColumnType::decimal(sizes).map(|decimal| decimal.field(name))),
        "DECIMAL_TEXT" => {
            vec![ColumnType::decimal(sizes).map_or(tag::long_number(name), |decimal| decimal.field(name))]
        }
        "JSON" | "JSON_TEXT" => vec![tag::with_origin(tag::json(name), SYSTEM, "JSON_TEXT")],
        "UUID_TEXT" => vec![tag::uuid(name)],
        _ => Vec::new(),
    }
}

/// Words, and one or two sizes in brackets. Anything else could be more than a type.
fn is_plain_type(declared: &str) -> bool {
    const CONSTRAINTS: [&str; 11] = [
        "AS",
        "CHECK",
        "COLLATE",
        "CONSTRAINT",
        "DEFAULT",
        "GENERATED",
        "NOT",
        "NULL",
        "PRIMARY",
        "REFERENCES",
        "UNIQUE",
    ];
    let (words, sizes) = declared.strip_suffix(')').and_then(|rest| rest.split_once('(')).unwrap_or((declared, "0"));
    let is_word = |word: &str| {
        word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !CONSTRAINTS.contains(&&*word.to_ascii_uppercase())
    };
    words.split(' ').all(is_word) && sizes.splitn(2, ',').all(|size| size.trim().parse::<u32>().is_ok())
}

/// The type for a new column. A name with `TEXT` in it stops SQLite from turning the values into numbers.
pub fn declared(field: &Field) -> String {
    if let Some(origin) = tag::origin(field, SYSTEM).filter(|origin| is_plain_type(origin)) {
        return origin.to_owned();
    }
    match ColumnType::of(field) {
        _ if tag::is_vacant(field) => VACANT.to_owned(),
        _ if tag::is_long_number(field) => "DECIMAL_TEXT".to_owned(),
        ColumnType::Decimal { digits, scale } => format!("NUMERIC({digits},{scale})"),
        ColumnType::Float => "REAL".to_owned(),
        ColumnType::Binary => "BLOB".to_owned(),
        other @ (ColumnType::Json | ColumnType::Uuid) => format!("{other}_text").to_ascii_uppercase(),
        other => other.to_string().to_ascii_uppercase(),
    }
}

/// Writes a value for a [`tag::native`] column: a byte for its storage class, then the value.
pub fn pack(value: ValueRef, out: &mut Vec<u8>) {
    out.clear();
    match value {
        ValueRef::Null => {}
        ValueRef::Integer(integer) => out.extend([b'i'].into_iter().chain(integer.to_le_bytes())),
        ValueRef::Real(real) => out.extend([b'r'].into_iter().chain(real.to_le_bytes())),
        ValueRef::Text(text) => out.extend([b't'].iter().chain(text)),
        ValueRef::Blob(blob) => out.extend([b'b'].iter().chain(blob)),
    }
}

pub fn unpack(packed: &[u8]) -> ValueRef<'_> {
    match (packed, packed.last_chunk()) {
        ([b'i', ..], Some(bytes)) => ValueRef::Integer(i64::from_le_bytes(*bytes)),
        ([b'r', ..], Some(bytes)) => ValueRef::Real(f64::from_le_bytes(*bytes)),
        ([b't', text @ ..], _) => ValueRef::Text(text),
        ([_, blob @ ..], _) => ValueRef::Blob(blob),
        ([], _) => ValueRef::Null,
    }
}
