//! What a column holds beyond its Arrow type, kept in the field's metadata. Parquet files store these tags.

use arrow_schema::{DataType, Field};

const EXTENSION: &str = "ARROW:extension:name";
const EXTENSION_METADATA: &str = "ARROW:extension:metadata";
const HOLDS: &str = "transship:v1:holds";
const ORIGIN: &str = "transship:v1:origin:";

/// Sets one entry of the field's metadata.
fn with(mut field: Field, key: &str, value: &str) -> Field {
    field.metadata_mut().insert(key.to_owned(), value.to_owned());
    field
}

fn has(field: &Field, key: &str, value: &str) -> bool {
    field.metadata().get(key).is_some_and(|found| found == value)
}

pub fn text(name: &str) -> Field {
    Field::new(name, DataType::Utf8, true)
}

/// Text in which every value is a JSON document.
pub fn json(name: &str) -> Field {
    with(with(text(name), EXTENSION, "arrow.json"), EXTENSION_METADATA, "")
}

pub fn is_json(field: &Field) -> bool {
    field.data_type() == &DataType::Utf8 && has(field, EXTENSION, "arrow.json")
}

/// JSON that was made of another syntax, in a shape that the other rows of its input decide too.
pub fn derived_json(name: &str) -> Field {
    with(json(name), HOLDS, "derived")
}

pub fn is_derived(field: &Field) -> bool {
    has(field, HOLDS, "derived")
}

pub fn uuid(name: &str) -> Field {
    with(Field::new(name, DataType::FixedSizeBinary(16), true), EXTENSION, "arrow.uuid")
}

pub fn is_uuid(field: &Field) -> bool {
    field.data_type() == &DataType::FixedSizeBinary(16) && has(field, EXTENSION, "arrow.uuid")
}

/// Numbers that no numeric type holds, as text: JSON numbers, `NaN`, `Infinity` and `-Infinity`.
pub fn long_number(name: &str) -> Field {
    with(text(name), HOLDS, "number")
}

pub fn is_long_number(field: &Field) -> bool {
    field.data_type() == &DataType::Utf8 && has(field, HOLDS, "number")
}

/// Asks a source for single values as they are written, and leaves it its lists.
pub fn as_written(name: &str) -> Field {
    with(text(name), HOLDS, "written")
}

pub fn is_as_written(field: &Field) -> bool {
    has(field, HOLDS, "written")
}

/// Text that has only nulls so far. The first values to come give it its type.
pub fn vacant(name: &str) -> Field {
    with(text(name), HOLDS, "nothing")
}

pub fn is_vacant(field: &Field) -> bool {
    field.data_type() == &DataType::Utf8 && has(field, HOLDS, "nothing")
}

/// Whether it is vacant, or something within it is.
pub fn has_vacancy(field: &Field) -> bool {
    match field.data_type() {
        DataType::List(item) => has_vacancy(item),
        DataType::Struct(members) => members.iter().any(|member| has_vacancy(member)),
        _ => is_vacant(field),
    }
}

/// MongoDB's ids, as 24 hexadecimal digits. The first 8 are the second in which one was made.
pub fn object_id(name: &str) -> Field {
    with(text(name), HOLDS, "object id")
}

pub fn is_object_id(field: &Field) -> bool {
    field.data_type() == &DataType::Utf8 && has(field, HOLDS, "object id")
}

pub fn is_plain_text(field: &Field) -> bool {
    field.data_type() == &DataType::Utf8 && !is_json(field) && !is_long_number(field)
}

/// Notes the column's type in `system`, so that the same system can restore it.
pub fn with_origin(field: Field, system: &str, type_name: &str) -> Field {
    with(field, &format!("{ORIGIN}{system}"), type_name)
}

/// It may come from a file that anyone wrote: check it before it goes into SQL.
pub fn origin<'a>(field: &'a Field, system: &str) -> Option<&'a str> {
    field.metadata().get(&format!("{ORIGIN}{system}")).map(String::as_str)
}

/// The column's type in whichever system it comes from.
pub fn any_origin(field: &Field) -> Option<&str> {
    field.metadata().iter().find(|(key, _)| key.starts_with(ORIGIN)).map(|(_, name)| name.as_str())
}

pub fn has_origin(field: &Field) -> bool {
    any_origin(field).is_some()
}

/// Values in `system`'s own encoding, undecoded. Only a destination of that system is sent such a column.
pub fn native(name: &str, system: &str, type_name: &str) -> Field {
    with_origin(with(Field::new(name, DataType::Binary, true), HOLDS, "native"), system, type_name)
}

pub fn is_native(field: &Field) -> bool {
    field.data_type() == &DataType::Binary && has(field, HOLDS, "native")
}

/// Whether the values of one field can stand in the other as they are.
pub fn same_type(a: &Field, b: &Field) -> bool {
    let tags = |field| (is_json(field), is_uuid(field), is_long_number(field));
    a.data_type() == b.data_type() && tags(a) == tags(b)
}
