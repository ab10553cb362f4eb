//! MySQL's types and Arrow's. Type names are spelt as SHOW COLUMNS spells them.

use std::sync::LazyLock;

use arrow_schema::{DataType, Field};
use mysql_async::consts::{ColumnFlags, ColumnType as Wire};
use regex::Regex;
use transship_core::{ColumnType, tag};

use super::SYSTEM;
use super::decode::BINARY_CHARSET;
use crate::sql::source::{Kind, decimal, or_text};

const LONGEST_NAME: usize = 64;
/// Of all the columns of a key.
const KEY_BYTES: usize = 3072;
const GEOMETRIES: [&str; 9] = [
    "geometry",
    "point",
    "linestring",
    "polygon",
    "multipoint",
    "multilinestring",
    "multipolygon",
    "geometrycollection",
    "geomcollection",
];

/// A type's name, taken apart.
pub struct TypeName {
    pub whole: String,
    pub base: String,
    /// The numbers in brackets.
    pub sizes: Vec<u32>,
    /// Of an enum or a set.
    pub labels: Vec<String>,
    pub is_unsigned: bool,
}

fn labels(list: &str) -> Vec<String> {
    let (mut labels, mut chars) = (Vec::new(), list.chars().peekable());
    while chars.any(|c| c == '\'') {
        let mut label = String::new();
        while let Some(c) = chars.next().filter(|c| *c != '\'' || chars.next_if_eq(&'\'').is_some()) {
            let escaped =
                |c| [('n', '\n'), ('r', '\r'), ('0', '\0')].iter().find(|pair| pair.0 == c).map_or(c, |pair| pair.1);
            label.extend(if c == '\\' { chars.next().map(escaped) } else { Some(c) });
        }
        labels.push(label);
    }
    labels
}

impl TypeName {
    pub fn parse(name: &str) -> Self {
        let (base, rest) = name.split_at(name.find(['(', ' ']).unwrap_or(name.len()));
        let (inside, after) = rest.strip_prefix('(').and_then(|rest| rest.rsplit_once(')')).unwrap_or(("", rest));
        Self {
            whole: name.to_owned(),
            base: base.to_owned(),
            sizes: inside.split(',').map_while(|size| size.parse().ok()).collect(),
            labels: labels(inside),
            is_unsigned: after.contains("unsigned"),
        }
    }

    /// The type of a query's column, as far as the protocol tells.
    pub fn of_result(column: &mysql_async::Column) -> Self {
        let (length, scale) = (column.column_length(), u32::from(column.decimals()));
        let is_unsigned = column.flags().contains(ColumnFlags::UNSIGNED_FLAG);
        let number = |name: &str| format!("{name}{}", if is_unsigned { " unsigned" } else { "" });
        Self::parse(&match column.column_type() {
            Wire::MYSQL_TYPE_TINY if length == 1 && !column.org_table_ref().is_empty() => number("tinyint(1)"),
            Wire::MYSQL_TYPE_TINY => number("tinyint"),
            Wire::MYSQL_TYPE_SHORT => number("smallint"),
            Wire::MYSQL_TYPE_INT24 | Wire::MYSQL_TYPE_LONG => number("int"),
            Wire::MYSQL_TYPE_LONGLONG => number("bigint"),
            Wire::MYSQL_TYPE_DECIMAL | Wire::MYSQL_TYPE_NEWDECIMAL => {
                let digits = length.saturating_sub(u32::from(scale > 0) + u32::from(!is_unsigned));
                format!("decimal({},{scale})", digits.max(scale).clamp(1, 65))
            }
            Wire::MYSQL_TYPE_BIT => format!("bit({length})"),
            other => match other {
                Wire::MYSQL_TYPE_YEAR => "year",
                Wire::MYSQL_TYPE_FLOAT => "float",
                Wire::MYSQL_TYPE_DOUBLE => "double",
                Wire::MYSQL_TYPE_DATE | Wire::MYSQL_TYPE_NEWDATE => "date",
                Wire::MYSQL_TYPE_DATETIME => "datetime(6)",
                Wire::MYSQL_TYPE_TIMESTAMP => "timestamp(6)",
                Wire::MYSQL_TYPE_TIME => "time(6)",
                Wire::MYSQL_TYPE_JSON => "json",
                Wire::MYSQL_TYPE_NULL => "longtext",
                _ if column.character_set() == BINARY_CHARSET => "longblob",
                _ => "longtext",
            }
            .to_owned(),
        })
    }

    pub fn size(&self, index: usize) -> u32 {
        self.sizes.get(index).copied().unwrap_or(0)
    }

    /// Of an integer.
    pub fn bits(&self) -> Option<u32> {
        let widths = [("tinyint", 8), ("smallint", 16), ("mediumint", 24), ("int", 32), ("bigint", 64), ("year", 12)];
        let found = widths.into_iter().chain([("bit", self.size(0).clamp(1, 64))]).find(|(name, _)| *name == self.base);
        found.map(|(_, bits)| bits)
    }

    pub fn is_signed(&self) -> bool {
        !self.is_unsigned && self.base != "bit" && self.base != "year"
    }

    /// It is how BOOLEAN is stored, but it holds any small number.
    pub fn may_be_boolean(&self) -> bool {
        self.base == "tinyint" && self.sizes == [1]
    }

    pub fn is_geometry(&self) -> bool {
        GEOMETRIES.contains(&self.base.as_str())
    }

    pub fn kind(&self) -> Kind {
        match self.base.as_str() {
            "bit" | "year" => Kind::Other,
            _ if self.bits().is_some() => Kind::Integer,
            "decimal" => Kind::Decimal,
            "float" | "double" => Kind::Float,
            "date" | "datetime" => Kind::Moment,
            "timestamp" => Kind::Instant,
            "char" | "varchar" | "uuid" => Kind::Text,
            base if base.ends_with("text") => Kind::Text,
            base if base.ends_with("blob") || base.ends_with("binary") => Kind::Bytes,
            _ => Kind::Other,
        }
    }

    pub fn holds_bytes(&self) -> bool {
        self.kind() == Kind::Bytes || self.is_geometry() || self.base == "vector"
    }

    /// The types to try for its values, in turn.
    pub fn fields(&self, name: &str) -> Vec<Field> {
        let typed = |data_type| Field::new(name, data_type, true);
        let fields = match (self.base.as_str(), self.bits().map(|bits| bits + u32::from(!self.is_signed()))) {
            _ if self.may_be_boolean() => vec![typed(DataType::Boolean), typed(DataType::Int16)],
            ("bit", Some(2)) => vec![typed(DataType::Boolean)],
            (_, Some(..=16)) => vec![typed(DataType::Int16)],
            (_, Some(..=32)) => vec![typed(DataType::Int32)],
            (_, Some(..=64)) => vec![typed(DataType::Int64)],
            (_, Some(_)) => vec![decimal(name, 20, 0)],
            ("decimal", _) if self.size(0) <= 38 => vec![decimal(name, self.size(0).into(), self.size(1).into())],
            ("decimal", _) => vec![decimal(name, 38, self.size(1).into()), tag::long_number(name)],
            ("float", _) => vec![typed(DataType::Float32)],
            ("double", _) => vec![typed(DataType::Float64)],
            ("date", _) => or_text(name, ColumnType::Date),
            ("datetime", _) => or_text(name, ColumnType::Timestamp),
            ("timestamp", _) => or_text(name, ColumnType::TimestampTz),
            ("time", _) => or_text(name, ColumnType::Time),
            // MariaDB's check lets through some text that is not JSON.
            ("json", _) => or_text(name, ColumnType::Json),
            ("uuid", _) => vec![tag::uuid(name)],
            _ if self.holds_bytes() => vec![typed(DataType::Binary)],
            _ => vec![tag::text(name)],
        };
        fields.into_iter().map(|field| tag::with_origin(field, SYSTEM, &self.whole)).collect()
    }

    /// The field for a column that is written to.
    pub fn existing(&self, name: &str) -> Field {
        let mut fields = self.fields(name);
        match () {
            () if self.may_be_boolean() => fields.remove(0).with_data_type(DataType::Null),
            () if self.base == "decimal" => fields.remove(fields.len() - 1),
            () => fields.remove(0),
        }
    }

    /// Whether any server has this type, and a new table can take it. Only such a name goes into SQL from a file.
    fn is_universal(&self, is_key: bool) -> bool {
        static KNOWN: LazyLock<Option<Regex>> = LazyLock::new(|| {
            let sized = "(tiny|small|medium|big)?int|decimal|float|double|bit|year|date|(date)?time|timestamp|(var)?(char|binary)";
            let others = r"(tiny|medium|long)?(text|blob)|json|(enum|set)\('[^'\\?]*'(,?'[^'\\?]*')*\)";
            Regex::new(&format!(r"^(({sized})(\([0-9]+(,[0-9]+)?\))?( unsigned)?( zerofill)?|{others})$")).ok()
        });
        // A row has room for 16,383 characters in all its VARCHAR columns.
        let is_long = self.size(0) > 255;
        let is_unindexed = self.base.ends_with("text") || self.base.ends_with("blob") || self.base == "json";
        let is_known = self.is_geometry() && self.whole == self.base;
        (is_known || KNOWN.as_ref().is_some_and(|known| known.is_match(&self.whole)))
            && !is_long
            && !(is_key && is_unindexed)
    }

    /// The type that stores a fitted field. `key_columns` is 0 unless the field is in a new table's key.
    pub fn storing(field: &Field, existing: Option<&str>, key_columns: usize) -> Self {
        let (origin, is_key) = (tag::origin(field, SYSTEM).map(Self::parse), key_columns > 0);
        let holds = |origin: &Self| origin.fields("").iter().any(|own| tag::same_type(own, field));
        let is_existing = |origin: &Self| Some(origin.whole.as_str()) == existing;
        let trusted = origin.filter(|origin| is_existing(origin) || (origin.is_universal(is_key) && holds(origin)));
        let any_type = existing.map(Self::parse).filter(Self::may_be_boolean);
        trusted.or(any_type).unwrap_or_else(|| Self::parse(&natural(field, key_columns)))
    }
}

fn natural(field: &Field, key_columns: usize) -> String {
    let key_bytes = KEY_BYTES.checked_div(key_columns);
    match (field.data_type(), ColumnType::of(field)) {
        (DataType::Int16, _) => "smallint",
        (DataType::Int32, _) => "int",
        (DataType::Float32, _) => "float",
        (_, ColumnType::Integer) => "bigint",
        (_, ColumnType::Float) => "double",
        (_, ColumnType::Boolean) => "tinyint(1)",
        (_, ColumnType::Date) => "date",
        (_, ColumnType::Time) => "time(6)",
        (_, ColumnType::Timestamp) => "datetime(6)",
        (_, ColumnType::TimestampTz) => "timestamp(6)",
        (_, ColumnType::Uuid) => "char(36)",
        (_, ColumnType::Json) if key_bytes.is_none() => "json",
        (_, ColumnType::Decimal { digits, scale }) => return format!("decimal({digits},{scale})"),
        (_, ColumnType::Binary) => {
            return key_bytes.map_or("longblob".to_owned(), |bytes| format!("varbinary({bytes})"));
        }
        _ => return key_bytes.map_or("longtext".to_owned(), |bytes| format!("varchar({})", bytes / 4)),
    }
    .to_owned()
}

/// The nearest Arrow type that MySQL has.
pub fn fit(field: Field) -> Field {
    match field.data_type() {
        DataType::Decimal128(_, 31..) => tag::long_number(field.name()).with_nullable(field.is_nullable()),
        _ => crate::sql::fit(field),
    }
}

/// A name has no character beyond U+FFFF, and no space at either end.
pub fn storable_name(name: &str) -> String {
    let last = name.chars().count().saturating_sub(1);
    let spell = |(at, c): (usize, char)| match c {
        '\u{10000}'.. => format!("u{:x}", u32::from(c)),
        ..=' ' if at == 0 || at == last => "_".to_owned(),
        _ => c.to_string(),
    };
    let name: String = name.chars().enumerate().map(spell).collect();
    if name.chars().count() <= LONGEST_NAME { name } else { crate::sql::shorten(&name, LONGEST_NAME) }
}
