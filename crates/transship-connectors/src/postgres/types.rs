//! PostgreSQL's types and Arrow's. Type names are spelt as `format_type` spells them.

use std::sync::Arc;

use arrow_schema::{DataType, Field};
use transship_core::{ColumnType, tag};

use super::SYSTEM;

/// From 1970 to 2000, where PostgreSQL starts counting.
pub const EPOCH_DAYS: i32 = 10_957;
pub const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;
const LONGEST_NAME: usize = 63;
const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

/// The types that Arrow has too: name, object id and Arrow's kind. The first of each kind is the one that is created.
const DECODED: [(&str, u32, Option<ColumnType>); 19] = [
    ("boolean", 16, Some(ColumnType::Boolean)),
    ("bigint", 20, Some(ColumnType::Integer)),
    ("integer", 23, None),
    ("smallint", 21, None),
    ("double precision", 701, Some(ColumnType::Float)),
    ("real", 700, None),
    ("numeric", 1700, None),
    ("text", 25, Some(ColumnType::Text)),
    ("character varying", 1043, Some(ColumnType::Text)),
    ("character", 1042, Some(ColumnType::Text)),
    ("bpchar", 1042, Some(ColumnType::Text)),
    ("bytea", 17, Some(ColumnType::Binary)),
    ("date", 1082, Some(ColumnType::Date)),
    ("time without time zone", 1083, Some(ColumnType::Time)),
    ("timestamp without time zone", 1114, Some(ColumnType::Timestamp)),
    ("timestamp with time zone", 1184, Some(ColumnType::TimestampTz)),
    ("uuid", 2950, Some(ColumnType::Uuid)),
    ("jsonb", 3802, Some(ColumnType::Json)),
    ("json", 114, Some(ColumnType::Json)),
];

/// Further types that every server has, and whose values mean the same on any.
const UNIVERSAL: &str = "time with time zone,inet,cidr,macaddr,macaddr8,money,bit,bit varying,xml,tsvector,tsquery,point,line,\
    lseg,box,path,polygon,circle,oid,pg_lsn,jsonpath,int4range,int8range,numrange,tsrange,tstzrange,daterange,\
    int4multirange,int8multirange,nummultirange,tsmultirange,tstzmultirange,datemultirange";

/// A type's name, taken apart.
pub struct TypeName {
    pub base: String,
    /// The numbers in brackets.
    pub sizes: Vec<i64>,
    pub is_array: bool,
}

impl TypeName {
    pub fn parse(name: &str) -> Self {
        let element = name.strip_suffix("[]");
        let plain = element.unwrap_or(name);
        let sized = plain.split_once('(').and_then(|(before, rest)| {
            let (sizes, after) = rest.split_once(')')?;
            Some((format!("{before}{after}"), sizes.split(',').map(|size| size.parse().ok()).collect::<Option<_>>()?))
        });
        let (base, sizes) = sized.unwrap_or_else(|| (plain.to_owned(), Vec::new()));
        Self { base, sizes, is_array: element.is_some() }
    }

    /// Whether any server has this type. Only such a name goes into SQL from outside the catalog.
    pub fn is_universal(&self) -> bool {
        let is_unit = |word| ["year", "month", "day", "hour", "minute", "second", "to"].contains(&word);
        let is_interval = self.base == "interval"
            || self.base.strip_prefix("interval ").is_some_and(|units| units.split(' ').all(is_unit));
        self.oid().is_some() || is_interval || UNIVERSAL.split(',').any(|known| known == self.base)
    }

    /// Of the type or its elements, if Arrow has it.
    pub fn oid(&self) -> Option<u32> {
        DECODED.iter().find(|(name, ..)| *name == self.base).map(|(_, oid, _)| *oid)
    }

    /// The Arrow field for one value or element. `None` if they travel as text.
    pub fn scalar(&self, name: &str) -> Option<Field> {
        let typed = |data_type| Some(Field::new(name, data_type, true));
        match (self.base.as_str(), &self.sizes[..]) {
            ("integer", _) => typed(DataType::Int32),
            ("smallint", _) => typed(DataType::Int16),
            ("real", _) => typed(DataType::Float32),
            ("numeric", &[digits @ 1..=38, scale]) if (0..=digits).contains(&scale) => {
                typed(DataType::Decimal128(digits as u8, scale as i8))
            }
            (base, _) => DECODED.iter().find(|(known, ..)| *known == base)?.2.map(|kind| kind.field(name)),
        }
    }

    /// The field for values that travel as text.
    pub fn as_text(&self, name: &str) -> Field {
        if self.base == "numeric" { tag::long_number(name) } else { tag::text(name) }
    }

    /// Makes a column of `scalar` values, or of lists of them.
    pub fn column(&self, scalar: Field) -> Field {
        let name = scalar.name().clone();
        if self.is_array {
            Field::new(name, DataType::List(Arc::new(scalar.with_name("element"))), true)
        } else {
            scalar
        }
    }
}

/// The type that holds a fitted field as it is.
fn natural(field: &Field) -> String {
    match field.data_type() {
        DataType::List(item) => format!("{}[]", natural(item)),
        DataType::Int16 => "smallint".to_owned(),
        DataType::Int32 => "integer".to_owned(),
        DataType::Float32 => "real".to_owned(),
        DataType::Decimal128(digits, scale) => format!("numeric({digits},{scale})"),
        _ => DECODED
            .iter()
            .find(|(.., kind)| *kind == Some(ColumnType::of(field)))
            .map_or("text", |(name, ..)| name)
            .to_owned(),
    }
}

fn scalar_of(field: &Field) -> &Field {
    if let DataType::List(item) = field.data_type() { item } else { field }
}

/// How a column of a load is stored.
pub struct Storage {
    /// The type of the table's column.
    pub kept: String,
    /// The type that COPY is sent. If it is another, the server casts from it.
    pub sent: String,
}

impl Storage {
    /// `existing` is the type that the table has, from its catalog.
    pub fn of(field: &Field, existing: Option<&str>) -> Self {
        let natural = natural(field);
        let numeric = tag::is_long_number(scalar_of(field)).then(|| natural.replace("text", "numeric"));
        let is_text = scalar_of(field).data_type() == &DataType::Utf8 && !tag::is_json(scalar_of(field));
        let trusted = tag::origin(field, SYSTEM)
            .filter(|origin| Some(*origin) == existing || TypeName::parse(origin).is_universal());
        let Some(origin) = trusted else { return Self { kept: numeric.unwrap_or(natural.clone()), sent: natural } };
        let (name, own) = (TypeName::parse(origin), TypeName::parse(&natural));
        let same_kind = |other: Field| {
            ColumnType::of(&other) == ColumnType::of(scalar_of(field))
                && other.data_type() == scalar_of(field).data_type()
        };
        let same_encoding =
            name.is_array == own.is_array && (name.base == own.base || name.scalar("").is_some_and(same_kind));
        match () {
            () if tag::is_native(field) || same_encoding => Self { kept: origin.to_owned(), sent: origin.to_owned() },
            () if is_text => Self { kept: origin.to_owned(), sent: natural },
            () => Self { kept: natural.clone(), sent: natural },
        }
    }
}

/// The nearest Arrow type that PostgreSQL has.
pub fn fit(field: Field) -> Field {
    match field.data_type() {
        DataType::List(item) if !item.data_type().is_nested() => {
            let list = DataType::List(Arc::new(fit(item.as_ref().clone())));
            field.with_data_type(list)
        }
        _ => crate::sql::fit(field),
    }
}

pub fn shorten(name: &str) -> String {
    crate::sql::shorten(name, LONGEST_NAME)
}

pub fn column_name(name: &str) -> String {
    if SYSTEM_COLUMNS.contains(&name) { format!("{name}_") } else { shorten(name) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_name_from_a_file_is_used_only_if_it_is_nothing_more() {
        let kept = |origin| Storage::of(&tag::with_origin(tag::text("x"), SYSTEM, origin), None).kept;
        assert_eq!(kept("interval day to second(3)[]"), "interval day to second(3)[]");
        assert_eq!(kept("text); drop table t; --"), "text");
        assert_eq!(kept("depot.size"), "text");
    }
}
