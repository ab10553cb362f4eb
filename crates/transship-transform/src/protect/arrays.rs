//! The rules over columns, and down through their objects and lists.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, StructArray};
use arrow_schema::{DataType, Field, Fields};
use transship_core::{Error, Result, names, tag};
use transship_formats::value::{Latitude, Renderer, Style};

use super::draft::{Answers, Draft, Drafted, Scalar, Work};
use super::tree::Node;
use super::{Rule, json};
use crate::cast;

/// Gives a column once the keyring has answered.
pub type Later = Box<dyn FnOnce(&Answers) -> Result<(Field, ArrayRef)>>;

/// Within a list, the row of the batch that each value is in.
type Rows<'a> = Option<&'a [usize]>;

/// Those that are left of the batch's columns, or of an object's members.
pub fn members(
    work: &mut Work,
    node: &Node,
    (fields, arrays): (&Fields, &[ArrayRef]),
    rows: Rows,
) -> Result<Vec<Later>> {
    let (all, is_top, mut left) = (names::of(fields), work.columns.is_empty(), Vec::new());
    for (field, array) in fields.iter().zip(arrays) {
        work.columns.extend(is_top.then(|| field.name().clone()));
        let field = field.as_ref().clone().with_nullable(field.is_nullable() || !is_top);
        left.extend(column(work, node.column(field.name(), &all), field, array, rows)?);
    }
    Ok(left)
}

/// `None` if nothing is left of it.
fn column(work: &mut Work, node: &Node, field: Field, array: &ArrayRef, rows: Rows) -> Result<Option<Later>> {
    let holds_no_text = !field.data_type().is_nested() && field.data_type() != &DataType::Utf8;
    let is_kept = node.rule == Rule::Keep || (node.rule == Rule::Reveal { is_strict: false } && holds_no_text);
    match field.data_type() {
        _ if is_kept && !node.has_listed() => {
            let array = array.clone();
            Ok(Some(Box::new(move |_| Ok((field, array)))))
        }
        _ if node.rule == Rule::Drop && !node.has_listed() => Ok(None),
        _ if tag::is_native(&field) => {
            Err(Error::system("the source has not decoded a column that is to be protected"))
        }
        DataType::Struct(_) => object(work, node, field, array.as_struct(), rows),
        DataType::List(item) => {
            let item = item.as_ref().clone().with_nullable(true);
            list(work, node, (field, item), array.as_list(), rows)
        }
        _ => scalars(work, node, &field, array, rows).map(Some),
    }
}

fn object(work: &mut Work, node: &Node, field: Field, array: &StructArray, rows: Rows) -> Result<Option<Later>> {
    // A null object may hold anything in its members.
    let (left, nulls) = (members(work, node, (array.fields(), &array.flatten().1), rows)?, array.nulls().cloned());
    if left.is_empty() {
        return Ok(None);
    }
    Ok(Some(Box::new(move |answers| {
        let (members, arrays): (Vec<Field>, Vec<_>) =
            left.into_iter().map(|own| own(answers)).collect::<Result<_>>()?;
        let array = StructArray::try_new(members.into(), arrays, nulls)?;
        Ok((Field::new(field.name(), array.data_type().clone(), field.is_nullable()), Arc::new(array) as _))
    })))
}

fn list(
    work: &mut Work,
    node: &Node,
    (field, item): (Field, Field),
    array: &ListArray,
    rows: Rows,
) -> Result<Option<Later>> {
    let (lengths, nulls) = (array.offsets().lengths().collect::<Vec<_>>(), array.nulls().cloned());
    let row_of = |(at, length): (usize, &usize)| std::iter::repeat_n(rows.map_or(at, |rows| rows[at]), *length);
    let rows: Vec<usize> = lengths.iter().enumerate().flat_map(row_of).collect();
    let items = array.values().slice(array.offsets()[0] as usize, rows.len());
    let Some(items) = column(work, node, item, &items, Some(&rows))? else { return Ok(None) };
    Ok(Some(Box::new(move |answers| {
        let (item, items) = items(answers)?;
        let array = ListArray::try_new(item.into(), arrow_buffer::OffsetBuffer::from_lengths(lengths), items, nulls)?;
        Ok((Field::new(field.name(), array.data_type().clone(), field.is_nullable()), Arc::new(array) as _))
    })))
}

/// Values go through their text, so that a rule reads them alike in every type. A map goes through its JSON.
fn scalars(work: &mut Work, node: &Node, field: &Field, array: &ArrayRef, rows: Rows) -> Result<Later> {
    let (kind, name) = (field.data_type(), field.name());
    let (is_json, is_number) =
        (tag::is_json(field) || kind.is_nested(), kind.is_numeric() || tag::is_long_number(field));
    if is_json || tag::is_plain_text(field) {
        node.open();
    }
    let (values, mut printed, mut draft) = (Renderer::new(field, array, Style::Plain)?, Vec::new(), Draft::default());
    for at in 0..array.len() {
        let start = draft.place();
        work.row = rows.map_or(at, |rows| rows[at]);
        let drafted = match values.get(at, &mut printed) {
            None => Drafted::Null,
            Some(text) if is_json || (node.has_listed() && matches!(text.trim_ascii_start(), [b'{' | b'[', ..])) => {
                json::document(work, node, text, &mut draft)
            }
            Some(text) => work.scalar(node, Scalar { text, is_number, is_in_json: false }, &mut draft),
        };
        if drafted == Drafted::Unchanged {
            draft.bytes.extend_from_slice(&printed);
        }
        draft.end(drafted != Drafted::Null, start);
    }
    let drafted = if is_json { tag::json(name) } else { tag::text(name) };
    let target = match node.rule {
        _ if is_json || node.has_listed() => drafted.clone(),
        Rule::Year | Rule::BirthYear | Rule::Age => Field::new(name, DataType::Int64, true),
        Rule::Shift { .. } if kind.is_temporal() || kind.is_integer() => field.clone().with_nullable(true),
        _ => drafted.clone(),
    };
    Ok(Box::new(move |answers| Ok((target.clone(), cast(&draft.fill(answers)?, &drafted, &target, Latitude::Given)?))))
}
