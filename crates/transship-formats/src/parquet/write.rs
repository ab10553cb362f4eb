//! Encodes row groups on any thread, apart from the file that they go into.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{FieldRef, Schema, SchemaRef};
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves,
};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder, WriterVersion};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;

use super::waiting::Waiting;
use super::{Codec, ParquetOptions, encodings, hive};

/// Rows wait as Arrow arrays until there are this many bytes of them. Three lanes and a bucket's buffers fit in 256 MB.
pub const ROW_GROUP_BYTES: usize = 20 << 20;
const ROW_GROUP_ROWS: usize = 1 << 20;

/// Statistics keep two whole values, which for large ones costs memory and helps no reader.
const LARGE_VALUE_BYTES: usize = 2 << 10;

pub type RowGroup = Vec<ArrowColumnChunk>;

pub fn properties(options: ParquetOptions) -> WriterPropertiesBuilder {
    WriterProperties::builder()
        .set_compression(match options.compression.unwrap_or_default() {
            Codec::Zstd => Compression::ZSTD(ZstdLevel::default()),
            Codec::Snappy => Compression::SNAPPY,
            Codec::Gzip => Compression::GZIP(GzipLevel::default()),
            Codec::None => Compression::UNCOMPRESSED,
        })
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_write_batch_size(8192)
}

fn descriptor(schema: &Schema, options: ParquetOptions) -> Result<SchemaDescriptor> {
    if options.is_for_hive { hive::descriptor(schema) } else { ArrowSchemaConverter::new().convert(schema) }
}

pub fn file_writer<W: Write + Send>(
    out: W,
    schema: &SchemaRef,
    options: ParquetOptions,
) -> Result<SerializedFileWriter<W>> {
    let properties = properties(options).set_key_value_metadata(options.is_for_hive.then(hive::notes)).build();
    let settings =
        ArrowWriterOptions::new().with_properties(properties).with_parquet_schema(descriptor(schema, options)?);
    Ok(ArrowWriter::try_new_with_options(out, schema.clone(), settings)?.into_serialized_writer()?.0)
}

/// The rows of the next row group.
#[derive(Default)]
pub struct Gathered {
    columns: Vec<Waiting>,
    bytes: usize,
    rows: usize,
}

impl Gathered {
    pub fn is_full(&self, most_bytes: usize) -> bool {
        self.bytes >= most_bytes || self.rows >= ROW_GROUP_ROWS
    }

    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        self.columns.resize_with(batch.num_columns(), Waiting::default);
        for (column, array) in self.columns.iter_mut().zip(batch.columns()) {
            self.bytes += column.push(array)?;
        }
        self.rows += batch.num_rows();
        Ok(())
    }

    /// The columns and their bytes, if there are rows.
    pub fn take(&mut self) -> Option<(Vec<Waiting>, usize)> {
        let Self { columns, bytes, rows } = std::mem::take(self);
        (rows > 0).then_some((columns, bytes))
    }
}

/// Adds the settings that suit `arrays`, which are of the one top-level column that `stored` has.
pub fn suited(
    mut properties: WriterPropertiesBuilder,
    options: ParquetOptions,
    stored: &SchemaDescriptor,
    arrays: &[ArrayRef],
) -> WriterPropertiesBuilder {
    let mut leaves = Vec::new();
    arrays.iter().for_each(|array| encodings::leaves(array, &mut leaves));
    if !options.plain && arrays.iter().any(|array| array.get_array_memory_size() > ROW_GROUP_BYTES) {
        // One page of version 2 is compressed after the arrays are gone, and without first being copied whole.
        properties = properties.set_writer_version(WriterVersion::PARQUET_2_0).set_data_page_size_limit(1 << 30);
    }
    let has_large_values = arrays.iter().any(|array| encodings::bytes_per_value(array) > LARGE_VALUE_BYTES);
    for (index, column) in stored.columns().iter().enumerate() {
        if has_large_values {
            properties = properties.set_column_statistics_enabled(column.path().clone(), EnabledStatistics::None);
        }
        if !encodings::repeats(&leaves.iter().skip(index).step_by(stored.num_columns()).collect::<Vec<_>>()) {
            properties = properties.set_column_dictionary_enabled(column.path().clone(), false);
            if !options.plain {
                let encoding = encodings::without_dictionary(column.physical_type());
                properties = properties.set_column_encoding(column.path().clone(), encoding);
            }
        }
    }
    properties
}

/// `writers` has one for each leaf of `field`.
pub fn encode_column(
    mut writers: Vec<ArrowColumnWriter>,
    field: &FieldRef,
    arrays: Vec<ArrayRef>,
) -> Result<Vec<ArrowColumnChunk>> {
    for array in arrays {
        for (writer, leaf) in writers.iter_mut().zip(compute_leaves(field, &array)?) {
            writer.write(&leaf)?;
        }
    }
    writers.into_iter().map(|writer| writer.close()).collect()
}

/// Encodes one column after another, so that only one has a writer's buffers at a time.
pub fn encode(schema: &Schema, options: ParquetOptions, columns: Vec<Waiting>) -> Result<RowGroup> {
    let mut group = Vec::new();
    for (own, mut column) in schema.fields().iter().zip(columns) {
        let field = if options.is_for_hive { hive::disguised(own) } else { own.clone() };
        let (alone, mut arrays) = (Arc::new(Schema::new([field.clone()])), column.take(own.data_type())?);
        if field != *own {
            arrays =
                arrays.into_iter().map(|array| hive::disguise(&array, field.data_type())).collect::<Result<_>>()?;
        }
        let stored = descriptor(&alone, options)?;
        let properties = suited(properties(options), options, &stored, &arrays).build();
        // The library makes column writers only for a file writer, and takes their properties from it.
        let unused = SerializedFileWriter::new(std::io::sink(), stored.root_schema_ptr(), Arc::new(properties))?;
        let writers = ArrowRowGroupWriterFactory::new(&unused, alone).create_column_writers(0)?;
        let mut chunks = encode_column(writers, &field, arrays)?;
        if field != *own {
            hive::reveal(&mut chunks, own)?;
        }
        group.extend(chunks);
    }
    Ok(group)
}
