//! Encodes row groups on any thread, apart from the file that they go into.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{FieldRef, Schema, SchemaRef};
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder, WriterVersion};
use parquet::file::writer::SerializedFileWriter;

use super::waiting::Waiting;
use super::{Codec, ParquetOptions, encodings};

/// Rows wait as Arrow arrays until there are this many bytes of them.
const ROW_GROUP_BYTES: usize = 32 << 20;
const ROW_GROUP_ROWS: usize = 1 << 20;

/// Statistics keep two whole values, which for large ones costs memory and helps no reader.
const LARGE_VALUE_BYTES: usize = 2 << 10;

pub type RowGroup = Vec<ArrowColumnChunk>;

fn properties(options: ParquetOptions) -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(match options.compression {
            Codec::Zstd => Compression::ZSTD(ZstdLevel::default()),
            Codec::Snappy => Compression::SNAPPY,
            Codec::Gzip => Compression::GZIP(GzipLevel::default()),
            Codec::None => Compression::UNCOMPRESSED,
        })
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_write_batch_size(8192)
}

pub fn file_writer<W: Write + Send>(
    out: W,
    schema: &SchemaRef,
    options: ParquetOptions,
) -> Result<SerializedFileWriter<W>> {
    Ok(ArrowWriter::try_new(out, schema.clone(), Some(properties(options).build()))?.into_serialized_writer()?.0)
}

pub struct RowGroupEncoder {
    schema: SchemaRef,
    options: ParquetOptions,
    columns: Vec<Waiting>,
    bytes: usize,
    rows: usize,
}

impl RowGroupEncoder {
    pub fn new(schema: SchemaRef, options: ParquetOptions) -> Self {
        Self {
            columns: schema.fields().iter().map(|_| Waiting::default()).collect(),
            schema,
            options,
            bytes: 0,
            rows: 0,
        }
    }

    /// A full row group is encoded only when more rows come, by when the reader has let go of its own copy.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<Option<RowGroup>> {
        let full = if self.bytes >= ROW_GROUP_BYTES || self.rows >= ROW_GROUP_ROWS { self.flush()? } else { None };
        for (column, array) in self.columns.iter_mut().zip(batch.columns()) {
            self.bytes += column.push(array)?;
        }
        self.rows += batch.num_rows();

        Ok(full)
    }

    /// Encodes one column after another, so that only one has a writer's buffers at a time.
    pub fn flush(&mut self) -> Result<Option<RowGroup>> {
        self.bytes = 0;
        if std::mem::take(&mut self.rows) == 0 {
            return Ok(None);
        }
        let mut group = Vec::new();
        for (index, field) in self.schema.fields().iter().enumerate() {
            let arrays = self.columns[index].take(field.data_type())?;
            group.extend(self.encode(field, arrays)?);
        }
        Ok(Some(group))
    }

    fn encode(&self, field: &FieldRef, arrays: Vec<ArrayRef>) -> Result<Vec<ArrowColumnChunk>> {
        let schema = Arc::new(Schema::new([field.clone()]));
        let stored = ArrowSchemaConverter::new().convert(&schema)?;
        let mut leaves = Vec::new();
        arrays.iter().for_each(|array| encodings::leaves(array, &mut leaves));
        let mut properties = properties(self.options);
        if arrays.iter().any(|array| encodings::bytes_per_value(array) > LARGE_VALUE_BYTES) {
            properties = properties.set_statistics_enabled(EnabledStatistics::None);
        }
        if !self.options.plain && arrays.iter().any(|array| array.get_array_memory_size() > ROW_GROUP_BYTES) {
            // One page of version 2 is compressed after the arrays are gone, and without first being copied whole.
            properties = properties.set_writer_version(WriterVersion::PARQUET_2_0).set_data_page_size_limit(1 << 30);
        }
        for (index, column) in stored.columns().iter().enumerate() {
            if !encodings::repeats(&leaves.iter().skip(index).step_by(stored.num_columns()).collect::<Vec<_>>()) {
                properties = properties.set_column_dictionary_enabled(column.path().clone(), false);
                if !self.options.plain {
                    let encoding = encodings::without_dictionary(column.physical_type());
                    properties = properties.set_column_encoding(column.path().clone(), encoding);
                }
            }
        }
        // The library makes column writers only for a file writer, and takes their properties from it.
        let unused =
            SerializedFileWriter::new(std::io::sink(), stored.root_schema_ptr(), Arc::new(properties.build()))?;
        let mut writers = ArrowRowGroupWriterFactory::new(&unused, schema).create_column_writers(0)?;
        drop(leaves);
        for array in arrays {
            for (writer, leaf) in writers.iter_mut().zip(compute_leaves(field, &array)?) {
                writer.write(&leaf)?;
            }
        }
        writers.into_iter().map(|writer| writer.close()).collect()
    }
}
