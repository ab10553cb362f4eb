//! The values of a mapped column as text, whatever its type, and whether they stand alone or in lists.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use indexmap::IndexMap;
use transship_core::{Error, Result, names, tag};
use transship_formats::json;
use transship_formats::value::number::without_end_zeros;
use transship_formats::value::{Renderer, Style};

use crate::StreamOptions;

#[derive(Clone, Copy)]
pub enum Piece<'a> {
    /// All that a row has.
    Whole(Option<&'a [u8]>),
    /// The row has a list, whose items follow.
    List,
    Item(Option<&'a [u8]>),
}

impl<'a> Piece<'a> {
    pub fn value(self) -> Option<&'a [u8]> {
        match self {
            Self::Whole(value) | Self::Item(value) => value,
            Self::List => None,
        }
    }
}

/// The destination's columns, as the source is told of them. Those of mapped columns say nothing of the source's
/// values, which must be read as they are written: `1.10` is not `1.1`.
pub fn as_written(options: &StreamOptions, existing: Option<SchemaRef>) -> Option<SchemaRef> {
    if options.map.is_empty() {
        return existing;
    }
    let mapped: Vec<&String> = options.map.keys().collect();
    let existing = existing.map(|schema| schema.fields().clone()).unwrap_or_default();
    let others = existing.iter().zip(names::line_up(&names::of(&existing), &mapped)).filter(|(_, at)| at.is_none());
    let fields =
        others.map(|(field, _)| field.clone()).chain(mapped.iter().map(|name| Arc::new(tag::as_written(name))));
    Some(Arc::new(Schema::new(fields.collect::<Vec<_>>())))
}

/// Those of the mapped columns that `schema` has, each with its place there.
pub fn places<'a, T>(map: &'a IndexMap<String, T>, schema: &Schema) -> Result<Vec<(&'a String, usize)>> {
    let found = names::line_up(&map.keys().collect::<Vec<_>>(), &names::of(schema.fields()));
    let check = |(name, at): (&'a String, usize)| match item(schema.field(at)).data_type().is_nested() {
        true => Err(Error::usage(format!("`map` names the column {name:?}, which holds objects or lists of lists"))
            .hint(format!("take the value out of it with `sql`, as in `select {name}.name as {name}`"))),
        false => Ok((name, at)),
    };
    map.keys().zip(found).filter_map(|(name, at)| Some((name, at?))).map(check).collect()
}

fn item(field: &Field) -> &Field {
    if let DataType::List(item) = field.data_type() { item } else { field }
}

/// A number is the same value at any scale, and a JSON string is its text.
fn plain<'a>(printed: &'a [u8], (is_json, is_number): (bool, bool), buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    match printed {
        [b'"', ..] if is_json => Some(json::unquote(printed, buffer)),
        b"null" if is_json => None,
        _ if is_json || is_number => Some(without_end_zeros(printed)),
        _ => Some(printed),
    }
}

/// Hands `visit` the pieces of each row, with the row's number.
pub fn walk(field: &Field, array: &ArrayRef, visit: &mut impl FnMut(usize, Piece) -> Result<()>) -> Result<()> {
    let (own, lists) = (item(field), array.as_list_opt::<i32>());
    let values = Renderer::new(own, lists.map_or(array, |lists| lists.values()), Style::Plain)?;
    let sort = (tag::is_json(own), own.data_type().is_numeric() || tag::is_long_number(own));
    let (mut printed, mut buffer) = (Vec::new(), Vec::new());
    for row in 0..array.len() {
        if let Some(lists) = lists {
            visit(row, if lists.is_null(row) { Piece::Whole(None) } else { Piece::List })?;
            let items = lists.value_offsets()[row] as usize..lists.value_offsets()[row + 1] as usize;
            for at in items.filter(|_| lists.is_valid(row)) {
                visit(row, Piece::Item(values.get(at, &mut printed).and_then(|own| plain(own, sort, &mut buffer))))?;
            }
            continue;
        }
        let value = values.get(row, &mut printed);
        match value.filter(|_| sort.0).and_then(json::elements) {
            Some(items) => {
                visit(row, Piece::List)?;
                items
                    .into_iter()
                    .try_for_each(|own| visit(row, Piece::Item(plain(own.trim_ascii(), sort, &mut buffer))))?;
            }
            None => visit(row, Piece::Whole(value.and_then(|own| plain(own, sort, &mut buffer))))?,
        }
    }
    Ok(())
}
