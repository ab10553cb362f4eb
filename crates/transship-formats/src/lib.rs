//! Bytes to Arrow batches and back.

pub mod archive;
pub mod avro;
mod batches;
mod blocks;
pub mod bounds;
pub mod csv;
mod format;
mod input;
pub mod json;
pub mod parquet;
pub mod plugin;
mod remarks;
pub mod singer;
mod text;
pub mod value;
mod write;
pub mod xlsx;
pub mod xml;

pub use batches::Batches;
pub use format::{Compression, FileName, Format, Syntax};
pub use input::{Input, Stored};
pub use text::{BATCH_BYTES, Encoding, batch_rows};
pub use write::{Assembler, Encoder, Output, Piece};

/// [`transship_core::Abilities::system`] of CSV and JSON destinations, to which numbers go as they were written.
pub const TEXT_SYSTEM: &str = "text";

/// A batch of `rows` rows, which may have no columns.
pub fn batch(
    schema: &arrow_schema::SchemaRef,
    columns: Vec<arrow_array::ArrayRef>,
    rows: usize,
) -> transship_core::Result<arrow_array::RecordBatch> {
    let options = arrow_array::RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(arrow_array::RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}
