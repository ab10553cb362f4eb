//! Encodes a JSON value by a user's schema, exactly or not at all. The library encodes only from Arrow's types.

use std::collections::HashMap;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float32Type, Float64Type, Int64Type};
use arrow_schema::{DataType, Field, TimeUnit};
use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;
use transship_core::{Error, Result, column_type::timestamp, excerpt};

use super::container::{put_bytes, put_long};
use crate::json;
use crate::value::number::Notation;
use crate::value::{Column, Latitude, Spelling};

pub struct Datums {
    root: Value,
    /// The named types, by their names without a namespace.
    named: HashMap<String, Value>,
}

fn short(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

fn gather(schema: &Value, named: &mut HashMap<String, Value>) {
    if let (Some("record" | "enum" | "fixed"), Some(name)) = (schema["type"].as_str(), schema["name"].as_str()) {
        named.insert(short(name).to_owned(), schema.clone());
    }
    let within = ["type", "fields", "items", "values"].into_iter().filter_map(|key| schema.get(key));
    within.chain(schema.as_array().into_iter().flatten()).for_each(|inner| gather(inner, named));
}

/// The value alone in an array, if the type holds it.
fn parsed(json: &str, data_type: DataType) -> Option<ArrayRef> {
    let spelling = Spelling { latitude: Latitude::Given, numbers: Notation::Json, ..Spelling::default() };
    let mut column = Column::new(&Field::new("", data_type, true), spelling);
    column.push(json::unquote(json.as_bytes(), &mut Vec::new())).then(|| column.finish().ok())?
}

fn whole(json: &str, kind: &str, logical: &str) -> Option<i64> {
    let unit = |unit: &str| match unit {
        "millis" => TimeUnit::Millisecond,
        "micros" => TimeUnit::Microsecond,
        _ => TimeUnit::Nanosecond,
    };
    let data_type = match logical.rsplit_once('-') {
        _ if !json.starts_with('"') && kind == "int" => DataType::Int32,
        _ if !json.starts_with('"') => DataType::Int64,
        Some(("time", "millis")) => DataType::Time32(TimeUnit::Millisecond),
        Some(("time", "micros")) => DataType::Time64(TimeUnit::Microsecond),
        Some((name @ ("timestamp" | "local-timestamp"), ticks)) => timestamp(unit(ticks), name == "timestamp"),
        _ => (logical == "date").then_some(DataType::Date32)?,
    };
    Some(arrow_cast::cast(&parsed(json, data_type)?, &DataType::Int64).ok()?.as_primitive::<Int64Type>().value(0))
}

/// Those of `bytes`, or of `fixed` if there is a `size`.
fn bytes(json: &str, schema: &Value, size: Option<usize>) -> Option<Vec<u8>> {
    if schema["logicalType"] != "decimal" {
        let bytes = parsed(json, DataType::Binary)?.as_binary::<i32>().value(0).to_vec();
        return Some(bytes).filter(|bytes| size.is_none_or(|size| size == bytes.len()));
    }
    let (digits, scale) = (schema["precision"].as_u64()?.min(38), schema["scale"].as_u64().unwrap_or(0).min(38));
    let value =
        parsed(json, DataType::Decimal128(digits as u8, scale as i8))?.as_primitive::<Decimal128Type>().value(0);
    let needed = (128 - (value ^ (value >> 127)).leading_zeros()) as usize / 8 + 1;
    let signs = vec![(value >> 127) as u8; size.unwrap_or(needed).checked_sub(needed)?];
    Some([&signs[..], &value.to_be_bytes()[16 - needed..]].concat())
}

impl Datums {
    pub fn new(schema: &str) -> Result<Self> {
        let (root, mut named) = (serde_json::from_str(schema).map_err(Error::data)?, HashMap::new());
        gather(&root, &mut named);
        Ok(Self { root, named })
    }

    pub fn encode(&self, object: &[u8]) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        self.value(&self.root, str::from_utf8(object).map_err(Error::data)?.trim(), &mut out).map(|()| out)
    }

    fn value(&self, schema: &Value, json: &str, out: &mut Vec<u8>) -> Result<()> {
        let misfit = || Error::data(format!("{} does not fit the Avro schema", excerpt(json.as_bytes())));
        let Some(kind) = schema.as_str().or(schema["type"].as_str()) else {
            let Some(branches) = schema.as_array() else { return self.value(&schema["type"], json, out) };
            let start = out.len();
            let fits = |(index, branch): (i64, &Value)| {
                out.truncate(start);
                put_long(index, out);
                self.value(branch, json, out).is_ok()
            };
            return (0..).zip(branches).any(fits).then_some(()).ok_or_else(misfit);
        };
        let members = || serde_json::from_str::<IndexMap<String, &RawValue>>(json).map_err(|_| misfit());
        match kind {
            "record" => self.record(schema, members()?, out),
            "map" => put_items(members()?.iter(), out, |(key, value), out| {
                put_bytes(key.as_bytes(), out);
                self.value(&schema["values"], value.get(), out)
            }),
            "array" => {
                let items: Vec<&RawValue> = serde_json::from_str(json).map_err(|_| misfit())?;
                put_items(items.iter(), out, |item, out| self.value(&schema["items"], item.get(), out))
            }
            _ => match self.named.get(short(kind)) {
                Some(named) if schema.is_string() => self.value(named, json, out),
                _ => single(kind, schema, json, out).ok_or_else(misfit),
            },
        }
    }

    fn record(&self, schema: &Value, mut members: IndexMap<String, &RawValue>, out: &mut Vec<u8>) -> Result<()> {
        for field in schema["fields"].as_array().into_iter().flatten() {
            let name = field["name"].as_str().unwrap_or_default();
            let json =
                members.shift_remove(name).map_or_else(|| field["default"].to_string(), |json| json.get().to_owned());
            self.value(&field["type"], &json, out).map_err(|error| error.in_column(name))?;
        }
        match members.iter().find(|(_, value)| value.get() != "null") {
            Some((name, _)) => Err(Error::data("the Avro schema has no such field")
                .in_column(name)
                .hint("add it there, or leave it out with `select`")),
            None => Ok(()),
        }
    }
}

fn put_items<T>(
    items: impl ExactSizeIterator<Item = T>,
    out: &mut Vec<u8>,
    mut put: impl FnMut(T, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    if items.len() > 0 {
        put_long(items.len() as i64, out);
    }
    items.into_iter().try_for_each(|item| put(item, out)).map(|()| out.push(0))
}

fn single(kind: &str, schema: &Value, json: &str, out: &mut Vec<u8>) -> Option<()> {
    let text = || serde_json::from_str::<String>(json).ok();
    let float = |data_type| {
        let is_number = !json.starts_with('"') || ["\"NaN\"", "\"Infinity\"", "\"-Infinity\""].contains(&json);
        is_number.then(|| parsed(json, data_type))?
    };
    match kind {
        "null" => (json == "null").then_some(())?,
        "boolean" => out.push(["false", "true"].iter().position(|known| *known == json)? as u8),
        "int" | "long" => put_long(whole(json, kind, schema["logicalType"].as_str().unwrap_or_default())?, out),
        "float" => out.extend(float(DataType::Float32)?.as_primitive::<Float32Type>().value(0).to_le_bytes()),
        "double" => out.extend(float(DataType::Float64)?.as_primitive::<Float64Type>().value(0).to_le_bytes()),
        "string" => put_bytes(text()?.as_bytes(), out),
        "enum" => {
            let text = text()?;
            put_long(schema["symbols"].as_array()?.iter().position(|symbol| *symbol == text)? as i64, out);
        }
        "bytes" => put_bytes(&bytes(json, schema, None)?, out),
        "fixed" => out.extend(bytes(json, schema, Some(schema["size"].as_u64()? as usize))?),
        _ => return None,
    }
    Some(())
}
