//! Which of the new rows with one key a merge keeps. The order is worked out here, since databases sort text otherwise.

use arrow_array::builder::BinaryBuilder;
use arrow_array::{BinaryArray, RecordBatch};
use transship_core::{Load, Mode, Result};
use transship_formats::value::{Renderer, Style};

/// Holds [`ranks`] in a staging table.
pub const RANK_COLUMN: &str = "_transship_rank";

/// The place of the cursor's column, if it decides between rows.
pub fn cursor(load: &Load) -> Option<usize> {
    load.schema.index_of(load.cursor.as_ref().filter(|_| load.is(Mode::Merge))?).ok()
}

/// For each row, bytes that sort as its cursor does: a null, then any other text, then numbers and moments.
pub fn ranks(load: &Load, rows: &RecordBatch) -> Result<Option<BinaryArray>> {
    let Some(index) = cursor(load) else { return Ok(None) };
    let (field, array) = (load.schema.field(index), rows.column(index));
    let texts = Renderer::new(field, array, Style::Plain)?;
    let (mut ranks, mut rank) = (BinaryBuilder::with_capacity(array.len(), array.len() * 17), Vec::new());
    for (row, ordinal) in transship_transform::ordinals(field, array)?.into_iter().enumerate() {
        rank.clear();
        if let Some(ordinal) = ordinal {
            rank.push(2);
            rank.extend(transship_transform::rank(Some(ordinal)));
        } else if !texts.is_null(row) {
            rank.push(1);
            texts.write(row, &mut rank);
        }
        ranks.append_value(&rank);
    }
    Ok(Some(ranks.finish()))
}
