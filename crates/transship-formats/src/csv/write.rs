//! Writes rows as delimited text. A null is a bare empty field, and the empty string is `""`.

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use transship_core::{Result, tag};

use crate::json;
use crate::value::{Renderer, Style};

/// Puts quotes around the field that starts at `start` and ends `out`, if it needs them.
#[inline]
fn protect(out: &mut Vec<u8>, start: usize, delimiter: u8, is_alone: bool) {
    let field = &out[start..];
    // With one column nothing shows which delimiter the file has, so a reader might take any.
    let special = |byte: &u8| {
        matches!(byte, b'"' | b'\r' | b'\n')
            | (*byte == delimiter)
            | (is_alone & matches!(byte, b',' | b';' | b'|' | b'\t'))
    };
    if field
        .iter()
        .fold(matches!(field, [] | [b' ' | b'\t', ..] | [0xc2, 0xa0, ..]), |found, byte| found | special(byte))
    {
        let field = out.split_off(start);
        out.push(b'"');
        for part in field.split_inclusive(|byte| *byte == b'"') {
            out.extend_from_slice(part);
            out.extend(part.last().filter(|last| **last == b'"'));
        }
        out.push(b'"');
    }
}

pub fn header(schema: &Schema, delimiter: u8, out: &mut Vec<u8>) {
    for (index, field) in schema.fields().iter().enumerate() {
        let start = out.len();
        out.extend_from_slice(field.name().as_bytes());
        protect(out, start, delimiter, true);
        out.push(if index + 1 == schema.fields().len() { b'\n' } else { delimiter });
    }
}

pub fn rows(batch: &RecordBatch, delimiter: u8, out: &mut Vec<u8>) -> Result<()> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let columns = columns.map(|(field, array)| {
        let is_bare = field.data_type().is_numeric() && matches!(delimiter, b',' | b';' | b'|' | b'\t');
        // A database's JSON stays JSON. In a mixture that was read from a file, a string is just text.
        Ok((Renderer::new(field, array, Style::Plain)?, is_bare, tag::is_json(field) && !tag::has_origin(field)))
    });
    let columns = columns.collect::<Result<Vec<_>>>()?;
    for row in 0..batch.num_rows() {
        for (index, (column, is_bare, is_mixture)) in columns.iter().enumerate() {
            let start = out.len();
            if !column.is_null(row) {
                column.write(row, out);
                if *is_mixture && out.get(start) == Some(&b'"') {
                    let quoted = out.split_off(start);
                    out.extend_from_slice(json::unquote(&quoted, &mut Vec::new()));
                }
                if !is_bare {
                    protect(out, start, delimiter, columns.len() == 1);
                }
            }
            out.push(if index + 1 == columns.len() { b'\n' } else { delimiter });
        }
    }
    Ok(())
}
