//! Rows to and from a program as JSON Lines.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_schema::{Field, Schema};
use transship_core::{Error, Reading, Result, Spooled, Wishes, tag};
use transship_formats::value::{Latitude, Object};
use transship_formats::{Input, Syntax, json};

use super::{Sender, count};
use crate::mapped::{Mapping, mapped};

pub fn sender<'a>(mut pipe: impl Write + 'a) -> Sender<'a> {
    let mut text = Vec::new();
    Box::new(move |rows| {
        let Some(rows) = rows else { return Ok(()) };
        let object = Object::new(rows.schema_ref().fields(), rows.columns()).map_err(io::Error::other)?;
        text.clear();
        for row in 0..rows.num_rows() {
            object.write(row, &mut text);
            text.push(b'\n');
        }
        pipe.write_all(&text)
    })
}

/// Whether JSON writes values of both types in the same way, so that it alone has made the difference.
fn is_written_alike(sent: &Field, printed: &Field) -> bool {
    match sent.data_type() {
        kind if kind.is_floating() => !printed.data_type().is_nested(),
        kind if kind.is_numeric() => printed.data_type().is_numeric(),
        kind if kind.is_nested() => printed.data_type().is_nested(),
        arrow_schema::DataType::Utf8 | arrow_schema::DataType::Boolean => false,
        _ => tag::is_plain_text(printed),
    }
}

fn fits(column: &ArrayRef, printed: &Field, sent: &Field) -> bool {
    column.logical_null_count() == column.len()
        || (is_written_alike(sent, printed)
            && transship_transform::cast(column, printed, sent, Latitude::Inferred).is_ok())
}

/// A column gets back the type that it was sent in, if that holds all its values. Also gives the number of rows.
pub fn open(name: &str, printed: Arc<Spooled>, sent: &Schema, wishes: &Wishes) -> Result<(Box<dyn Reading>, u64)> {
    let input = Input { name: name.to_owned(), format: Syntax::Jsonl.into(), bytes: Arc::new(printed) };
    let wishes = Wishes { keeps_bad_rows: true, ..wishes.clone() };
    let mut output = json::open(&[input], &json::JsonOptions::default(), &wishes)?;
    if !output.is_settled() {
        output.settle(0)?;
    }
    let schema = output.schema();
    let as_sent = |own: &Arc<Field>| sent.field_with_name(own.name()).ok().filter(|sent| !sent.data_type().is_null());
    let mut restored: Vec<Option<Field>> =
        schema.fields().iter().map(|own| as_sent(own).map(|sent| sent.clone().with_nullable(true))).collect();
    let rows = count(&*output, |chunk, first_row, split| {
        if let Some(bad) = chunk.bad.first() {
            return Err(Error::data(bad.error.message())
                .at(output.locate(split, first_row + bad.row as u64))
                .hint("it must print one JSON object on each line, and anything else to standard error"));
        }
        for ((sent, own), column) in restored.iter_mut().zip(schema.fields()).zip(chunk.rows.columns()) {
            sent.take_if(|sent| !fits(column, own, sent));
        }
        Ok(())
    })?;
    let fields =
        restored.into_iter().zip(schema.fields()).map(|(sent, own)| sent.map_or_else(|| own.clone(), Arc::new));
    let typed = Schema::new(fields.collect::<Vec<_>>());
    Ok((mapped(output, move |own| Mapping::aligning(own, typed.clone())), rows))
}
