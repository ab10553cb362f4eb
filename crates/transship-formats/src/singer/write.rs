//! Writes Singer messages.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Fields};
use serde_json::{Map, Value, json};
use transship_core::{Load, Result, tag};

use crate::json::shape::Hint;
use crate::value::{Object, json_string, number};

const ANNOUNCED: &str = "transship:v1:singer-format";
const FRACTIONS: &str = "singer.decimal";

/// Notes what a tap's schema said of values that stay as they are written, so that a target hears the same.
pub(crate) fn announced(mut field: Field, hint: Option<Hint>) -> Field {
    let format = match (hint, tag::is_plain_text(&field)) {
        (Some(Hint::Timestamp), true) => "date-time",
        (Some(Hint::Date), true) => "date",
        (Some(Hint::Decimal), _) | (Some(Hint::Number), false) => FRACTIONS,
        _ => return field,
    };
    field.metadata_mut().insert(ANNOUNCED.to_owned(), format.to_owned());
    field
}

/// The messages of one stream. Each is added to `out` as a line.
#[derive(Clone, Default)]
pub struct Messages {
    stream: String,
    key: Vec<String>,
    fields: Fields,
    version: Option<i64>,
}

impl Messages {
    /// With a `version`, the records are to take the place of all others.
    pub fn new(load: &Load, version: Option<i64>) -> Self {
        let fields = load.schema.fields().clone();
        Self { stream: load.target.name.to_string(), key: load.key.clone(), fields, version }
    }

    pub fn schema(&self, out: &mut Vec<u8>) {
        self.declare(false, out);
    }

    fn declare(&self, has_named_numbers: bool, out: &mut Vec<u8>) {
        let schema = json!({"type": "object", "properties": properties(&self.fields, has_named_numbers)});
        line(&json!({"type": "SCHEMA", "stream": self.stream, "schema": schema, "key_properties": self.key}), out);
    }

    pub fn records(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let fields = batch.schema_ref().fields();
        if any_named_number(fields, batch.columns()) {
            self.declare(true, out);
        }
        let mut start = record_start(&self.stream);
        start.extend(self.version.map(|version| format!(r#","version":{version}"#)).unwrap_or_default().bytes());
        start.extend(br#","record":"#);
        let object = Object::new(fields, batch.columns())?;
        for row in 0..batch.num_rows() {
            out.extend_from_slice(&start);
            object.write(row, out);
            out.extend_from_slice(b"}\n");
        }
        Ok(())
    }

    /// Adds nothing without a version.
    pub fn activate(&self, out: &mut Vec<u8>) {
        if let Some(version) = self.version {
            line(&json!({"type": "ACTIVATE_VERSION", "stream": self.stream, "version": version}), out);
        }
    }
}

pub fn record_start(stream: &str) -> Vec<u8> {
    let mut start = br#"{"type":"RECORD","stream":"#.to_vec();
    json_string(stream, &mut start);
    start
}

pub fn state_message(value: &Value) -> Vec<u8> {
    let mut out = Vec::new();
    line(&json!({"type": "STATE", "value": value}), &mut out);
    out
}

fn line(message: &Value, out: &mut Vec<u8>) {
    out.extend(message.to_string().bytes().chain(*b"\n"));
}

/// Whether there is a NaN or an infinity. JSON has those only as strings, which a schema must then allow.
fn any_named_number(fields: &Fields, columns: &[ArrayRef]) -> bool {
    fields.iter().zip(columns).any(|(field, values)| has_named_number(field, values))
}

fn has_named_number(field: &Field, values: &ArrayRef) -> bool {
    match values.data_type() {
        DataType::Float32 => values.as_primitive::<Float32Type>().iter().flatten().any(|value| !value.is_finite()),
        DataType::Float64 => values.as_primitive::<Float64Type>().iter().flatten().any(|value| !value.is_finite()),
        DataType::Utf8 if tag::is_long_number(field) => {
            values.as_string::<i32>().iter().flatten().any(|text| number::special(text.as_bytes()).is_some())
        }
        DataType::List(item) => has_named_number(item, values.as_list::<i32>().values()),
        DataType::Struct(members) => any_named_number(members, values.as_struct().columns()),
        _ => false,
    }
}

/// The JSON Schema of rows with these columns.
pub fn json_schema(fields: &Fields) -> Value {
    json!({"type": "object", "properties": properties(fields, false)})
}

fn properties(fields: &Fields, has_named_numbers: bool) -> Map<String, Value> {
    fields.iter().map(|field| (field.name().clone(), property(field, has_named_numbers))).collect()
}

fn property(field: &Field, has_named_numbers: bool) -> Value {
    let of = |name: &str| json!({"type": [name, "null"]});
    let formatted = |format: &str| json!({"type": ["string", "null"], "format": format});
    let announced = field.metadata().get(ANNOUNCED);
    match field.data_type() {
        _ if tag::is_json(field) => json!({"type": ["object", "array", "string", "number", "boolean", "null"]}),
        _ if tag::is_uuid(field) => formatted("uuid"),
        other if other.is_floating() || tag::is_long_number(field) => match has_named_numbers {
            true => json!({"type": ["number", "string", "null"]}),
            false => of("number"),
        },
        // Later rows may have fractions, and few targets can widen a column.
        other if other.is_integer() => of(if announced.is_some() { "number" } else { "integer" }),
        DataType::Decimal128(..) | DataType::Decimal256(..) => of("number"),
        DataType::Boolean => of("boolean"),
        DataType::Date32 => formatted("date"),
        DataType::Timestamp(_, Some(_)) => formatted("date-time"),
        // A strict reader takes no `date-time` without a zone, and none may be made up.
        DataType::Timestamp(_, None) => json!({"anyOf": [formatted("date-time"), of("string")]}),
        DataType::List(item) => json!({"type": ["array", "null"], "items": property(item, has_named_numbers)}),
        DataType::Struct(members) => {
            json!({"type": ["object", "null"], "properties": properties(members, has_named_numbers)})
        }
        DataType::Map(..) => of("object"),
        _ => announced.map_or_else(|| of("string"), |format| formatted(format)),
    }
}
