//! The types that users name, as in `--set columns.zip=text`.

use std::fmt::{self, Display};
use std::str::FromStr;

use arrow_schema::{DataType, Field, TimeUnit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{names, tag};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub enum ColumnType {
    Text,
    Integer,
    Decimal { digits: u8, scale: u8 },
    Float,
    Boolean,
    Date,
    Time,
    Timestamp,
    TimestampTz,
    Json,
    Uuid,
    Binary,
}

const NAMED: [(&str, ColumnType); 12] = [
    ("text", ColumnType::Text),
    ("integer", ColumnType::Integer),
    ("decimal", ColumnType::Decimal { digits: 38, scale: 9 }),
    ("float", ColumnType::Float),
    ("boolean", ColumnType::Boolean),
    ("date", ColumnType::Date),
    ("time", ColumnType::Time),
    ("timestamp", ColumnType::Timestamp),
    ("timestamptz", ColumnType::TimestampTz),
    ("json", ColumnType::Json),
    ("uuid", ColumnType::Uuid),
    ("binary", ColumnType::Binary),
];

pub fn timestamp(unit: TimeUnit, zoned: bool) -> DataType {
    DataType::Timestamp(unit, zoned.then(|| "UTC".into()))
}

impl ColumnType {
    pub fn field(self, name: &str) -> Field {
        let data_type = match self {
            Self::Json => return tag::json(name),
            Self::Uuid => return tag::uuid(name),
            Self::Text => DataType::Utf8,
            Self::Integer => DataType::Int64,
            Self::Decimal { digits, scale } => DataType::Decimal128(digits, scale.cast_signed()),
            Self::Float => DataType::Float64,
            Self::Boolean => DataType::Boolean,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => timestamp(TimeUnit::Microsecond, false),
            Self::TimestampTz => timestamp(TimeUnit::Microsecond, true),
            Self::Binary => DataType::Binary,
        };
        Field::new(name, data_type, true)
    }

    /// The type that `field` has, or that its type is a variety of.
    pub fn of(field: &Field) -> Self {
        match field.data_type() {
            _ if tag::is_json(field) => Self::Json,
            _ if tag::is_uuid(field) => Self::Uuid,
            DataType::Boolean => Self::Boolean,
            DataType::Decimal128(digits, scale) => Self::Decimal { digits: *digits, scale: scale.unsigned_abs() },
            DataType::Date32 => Self::Date,
            DataType::Time32(_) | DataType::Time64(_) => Self::Time,
            DataType::Timestamp(_, None) => Self::Timestamp,
            DataType::Timestamp(..) => Self::TimestampTz,
            DataType::Binary | DataType::FixedSizeBinary(_) => Self::Binary,
            other if other.is_integer() => Self::Integer,
            other if other.is_floating() => Self::Float,
            other if other.is_nested() => Self::Json,
            _ => Self::Text,
        }
    }

    /// Reads `(digits)` or `(digits,scale)`.
    pub fn decimal(sizes: &str) -> Option<Self> {
        let sizes = sizes.trim().strip_prefix('(')?.strip_suffix(')')?;
        let (digits, scale) = sizes.split_once(',').unwrap_or((sizes, "0"));
        let (digits, scale) = (digits.trim().parse().ok()?, scale.trim().parse().ok()?);
        ((1..=38).contains(&digits) && scale <= digits).then_some(Self::Decimal { digits, scale })
    }
}

impl FromStr for ColumnType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_lowercase();
        let named = NAMED.iter().find(|(name, _)| *name == lower).map(|(_, found)| *found);
        named.or_else(|| Self::decimal(lower.strip_prefix("decimal")?)).ok_or_else(|| {
            if lower.starts_with("decimal") {
                format!("{text:?} is not a type; write it like decimal(18,2), with at most 38 digits")
            } else {
                format!("{text:?} is not a type; {}", names::suggest(text, &NAMED.map(|(name, _)| name)))
            }
        })
    }
}

impl Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { digits, scale } => write!(f, "decimal({digits},{scale})"),
            _ => NAMED.iter().filter(|(_, found)| found == self).try_for_each(|(name, _)| f.write_str(name)),
        }
    }
}

impl TryFrom<String> for ColumnType {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<ColumnType> for String {
    fn from(column_type: ColumnType) -> Self {
        column_type.to_string()
    }
}

/// What a column of this type takes, to end the sentence "this value is not ...".
pub fn describe(field: &Field) -> String {
    let precise = |unit: &TimeUnit| format!("precise to the {}", format!("{unit:?}").to_lowercase());
    match field.data_type() {
        _ if tag::is_json(field) => "JSON".to_owned(),
        _ if tag::is_uuid(field) => "a UUID".to_owned(),
        _ if tag::is_long_number(field) => "a number".to_owned(),
        DataType::Utf8 => "text".to_owned(),
        DataType::Boolean => "true or false".to_owned(),
        DataType::Int64 => "a whole number".to_owned(),
        DataType::Decimal128(digits, scale) => format!("a number of {digits} digits with {scale} after the point"),
        DataType::Date32 => "a date".to_owned(),
        DataType::Time32(unit) | DataType::Time64(unit) => format!("a time of day {}", precise(unit)),
        DataType::Timestamp(unit, None) => format!("a date and time without a zone, {}", precise(unit)),
        DataType::Timestamp(unit, _) => format!("a date and time with a zone, {}", precise(unit)),
        DataType::Binary => r"bytes written like \x0aff".to_owned(),
        DataType::List(_) => "a list".to_owned(),
        DataType::Struct(_) => "an object with the same keys".to_owned(),
        other if other.is_integer() => format!("a whole number of {} bits", other.primitive_width().unwrap_or(8) * 8),
        other if other.is_floating() => "a number that a float holds exactly".to_owned(),
        other => format!("of type {other}"),
    }
}
