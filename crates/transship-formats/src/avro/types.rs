//! Between the types that Avro has and those that the engine works with.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::IntervalMonthDayNanoType;
use arrow_array::{Array, ArrayRef, ListArray, MapArray, RecordBatch, StringArray, StructArray};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field, FieldRef, Fields, IntervalUnit, Schema, SchemaRef, TimeUnit};
use transship_core::{Result, column_type, names, tag};

use crate::value::{Renderer, Style, print_interval};

/// The entry of a file's header that has each field's own name and tags, in the order of [`each`].
pub const NOTES: &str = "transship.v1.fields";
type Note = (String, BTreeMap<String, String>);

/// Visits a field before those within it.
fn each(field: &Field, change: &mut impl FnMut(Field) -> Field) -> Field {
    let field = change(field.clone());
    let mut inner = |field: &FieldRef| Arc::new(each(field, change));
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        DataType::List(item) => DataType::List(inner(item)),
        DataType::Map(entries, _) => DataType::Map(inner(entries), false),
        other => other.clone(),
    };
    field.with_data_type(data_type)
}

fn all(fields: &Fields, mut change: impl FnMut(Field) -> Field) -> Fields {
    fields.iter().map(|field| each(field, &mut change)).collect()
}

fn usual(field: Field) -> Field {
    let is_uuid = field.metadata().values().any(|value| ["uuid", "arrow.uuid"].contains(&value.trim_matches('"')));
    let (name, plain) = (field.name(), |data_type| Field::new(field.name(), data_type, true));
    let usual = match field.data_type() {
        DataType::FixedSizeBinary(16) if is_uuid => tag::uuid(name),
        DataType::Union(..) => return tag::json(name),
        DataType::Dictionary(..) | DataType::Interval(_) => tag::text(name),
        DataType::Timestamp(unit, zone) => plain(column_type::timestamp(*unit, zone.is_some())),
        other => plain(other.clone()),
    };
    usual.with_nullable(field.is_nullable() || field.data_type().is_null())
}

/// The columns that a file is read as.
pub fn as_read(stored: &Schema, notes: Option<&[u8]>) -> SchemaRef {
    let mut notes =
        notes.and_then(|notes| serde_json::from_slice::<Vec<Note>>(notes).ok()).unwrap_or_default().into_iter();
    let noted = |field: Field| match (usual(field), notes.next()) {
        (field, Some((name, tags))) => field.with_name(name).with_metadata(tags.into_iter().collect()),
        (field, None) => field,
    };
    Arc::new(Schema::new(all(stored.fields(), noted)))
}

/// Avro's names are of ASCII letters, digits and underscores.
fn legal_names(fields: &Fields) -> Fields {
    let legal = |field: &FieldRef| {
        let name = field.name().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        if name.starts_with(|first: char| first.is_ascii_digit()) { format!("_{name}") } else { name }
    };
    let names = names::distinct(&fields.iter().map(legal).collect::<Vec<_>>(), str::to_owned);
    fields.iter().zip(names).map(|(field, name)| field.as_ref().clone().with_name(name)).collect()
}

fn storable(field: Field) -> Field {
    use DataType::{Decimal128, Decimal256, Float16, Float32, Float64, Int8, Int16, Int32, Int64, Map, Struct};
    use DataType::{Time32, Time64, Timestamp, UInt8, UInt16, UInt32, UInt64, Utf8};
    let data_type = match field.data_type() {
        Int8 | Int16 | UInt8 | UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Time32(_) => Time32(TimeUnit::Millisecond),
        Timestamp(unit, zone) => Timestamp(TimeUnit::Millisecond.max(*unit), zone.as_ref().map(|_| "+00:00".into())),
        Map(entries, _) if matches!(entries.data_type(), Struct(pair) if pair[0].data_type() != &Utf8) => {
            return tag::json(field.name());
        }
        kept @ (Decimal128(_, 0..) | Decimal256(_, 0..) | Time64(TimeUnit::Microsecond) | Struct(_) | Map(..)) => {
            kept.clone()
        }
        kept @ (DataType::Boolean | DataType::Binary | DataType::FixedSizeBinary(_) | DataType::Date32) => kept.clone(),
        kept @ (Int32 | Int64 | Float32 | Float64 | DataType::List(_)) => kept.clone(),
        _ => Utf8,
    };
    field.with_data_type(data_type)
}

/// The columns that are written for `rows`, and their [`NOTES`].
pub fn as_written(rows: &Schema) -> (SchemaRef, String) {
    let mut notes: Vec<Note> = Vec::new();
    let noted = all(rows.fields(), |field| {
        let field = storable(field);
        notes.push((field.name().clone(), field.metadata().clone().into_iter().collect()));
        field
    });
    let bare = |field: Field| {
        let logical = tag::is_uuid(&field).then(|| ("logicalType".to_owned(), "uuid".to_owned()));
        let data_type = match field.data_type() {
            DataType::Struct(inner) => DataType::Struct(legal_names(inner)),
            other => other.clone(),
        };
        field.with_data_type(data_type).with_metadata(logical.into_iter().collect())
    };
    (Arc::new(Schema::new(all(&legal_names(&noted), bare))), serde_json::json!(notes).to_string())
}

fn printed(rows: usize, mut print: impl FnMut(usize, &mut Vec<u8>) -> Option<()>) -> ArrayRef {
    let mut text = Vec::new();
    let value = |row| print(row, &mut text).map(|()| String::from_utf8_lossy(&text).into_owned());
    Arc::new((0..rows).map(value).collect::<StringArray>())
}

/// `to` has the shape of the array's own field, and types that hold all its values.
fn convert(array: &ArrayRef, to: &Field) -> Result<ArrayRef> {
    let (rows, nulls) = (array.len(), array.nulls().cloned());
    Ok(match (array.data_type(), to.data_type()) {
        (from, to) if from == to => array.clone(),
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let columns = array.as_struct().columns().iter().zip(fields).map(|(column, field)| convert(column, field));
            Arc::new(StructArray::try_new_with_length(fields.clone(), columns.collect::<Result<_>>()?, nulls, rows)?)
        }
        (DataType::List(_), DataType::List(item)) => {
            let list = array.as_list::<i32>();
            Arc::new(ListArray::try_new(item.clone(), list.offsets().clone(), convert(list.values(), item)?, nulls)?)
        }
        (DataType::Map(..), DataType::Map(pair, _)) => {
            let map = array.as_map();
            let entries = convert(&(Arc::new(map.entries().clone()) as ArrayRef), pair)?.as_struct().clone();
            Arc::new(MapArray::try_new(pair.clone(), map.offsets().clone(), entries, nulls, false)?)
        }
        (DataType::Union(fields, _), _) => {
            let union = array.as_union();
            let branch = |(id, field): (i8, &FieldRef)| {
                let field = each(field, &mut usual);
                Ok((id, Renderer::new(&field, &convert(union.child(id), &field)?, Style::Json)?))
            };
            let branches = fields.iter().map(branch).collect::<Result<BTreeMap<_, _>>>()?;
            printed(rows, |row, text| branches.get(&union.type_id(row))?.get(union.value_offset(row), text).map(drop))
        }
        (DataType::Interval(IntervalUnit::MonthDayNano), _) => {
            let spans = array.as_primitive::<IntervalMonthDayNanoType>().iter().flat_map(|span| {
                [span.map(|span| {
                    print_interval(
                        span.months.cast_unsigned(),
                        span.days.cast_unsigned(),
                        (span.nanoseconds / 1_000_000) as u32,
                    )
                })]
            });
            Arc::new(spans.collect::<StringArray>())
        }
        (from, DataType::Utf8) => {
            let values = Renderer::new(&Field::new("", from.clone(), true), array, Style::Plain)?;
            printed(rows, |row, text| values.get(row, text).map(drop))
        }
        (_, to) => cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?,
    })
}

pub fn convert_all(rows: &RecordBatch, to: &SchemaRef) -> Result<RecordBatch> {
    let columns = rows.columns().iter().zip(to.fields()).map(|(column, field)| convert(column, field));
    crate::batch(to, columns.collect::<Result<_>>()?, rows.num_rows())
}
