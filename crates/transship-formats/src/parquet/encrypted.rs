//! Parquet modular encryption: every page and the footer, under one key.

use std::io::Write;

use arrow_schema::SchemaRef;
use parquet::arrow::arrow_writer::ArrowRowGroupWriterFactory;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::encryption::decrypt::FileDecryptionProperties;
use parquet::encryption::encrypt::FileEncryptionProperties;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{FooterTail, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::ChunkReader;
use parquet::file::writer::SerializedFileWriter;
use transship_core::DataKey;

use super::ParquetOptions;
use super::waiting::Waiting;
use super::write::{encode_column, properties, suited};

/// The library would read a plain file just as well, and anyone can write one.
pub fn footer(file: &impl ChunkReader, key: &DataKey) -> Result<ParquetMetaData> {
    if !FooterTail::try_from(&file.get_bytes(file.len().saturating_sub(8), 8)?[..])?.is_encrypted_footer() {
        return Err(ParquetError::General("it is not encrypted".to_owned()));
    }
    let properties = FileDecryptionProperties::builder(key.to_vec()).build()?;
    ParquetMetaDataReader::new().with_decryption_properties(Some(properties)).parse_and_finish(file)
}

/// A page is bound to its file and its place there, so it cannot be encoded apart from them. The library then takes
/// one set of encodings for the whole file, which starts only once its first row group has shown what suits.
pub struct EncryptedFile<W: Write + Send> {
    schema: SchemaRef,
    options: ParquetOptions,
    key: DataKey,
    out: Option<W>,
    started: Option<(SerializedFileWriter<W>, ArrowRowGroupWriterFactory)>,
}

impl<W: Write + Send> EncryptedFile<W> {
    pub fn new(out: W, schema: &SchemaRef, options: ParquetOptions, key: &DataKey) -> Self {
        Self { schema: schema.clone(), options, key: key.clone(), out: Some(out), started: None }
    }

    fn start(&mut self, first: &[Waiting]) -> Result<(SerializedFileWriter<W>, ArrowRowGroupWriterFactory)> {
        let Some(out) = self.out.take() else {
            return self.started.take().ok_or_else(|| ParquetError::General("an earlier write failed".to_owned()));
        };
        let encryption = FileEncryptionProperties::builder(self.key.to_vec()).build()?;
        let mut properties = properties(self.options).with_file_encryption_properties(encryption);
        for (index, column) in first.iter().enumerate() {
            let stored = ArrowSchemaConverter::new().convert(&self.schema.project(&[index])?)?;
            properties = suited(properties, self.options, &stored, &column.values());
        }
        ArrowWriter::try_new(out, self.schema.clone(), Some(properties.build()))?.into_serialized_writer()
    }

    pub fn append(&mut self, columns: Vec<Waiting>) -> Result<()> {
        let (mut file, factory) = self.start(&columns)?;
        let mut writers = factory.create_column_writers(file.flushed_row_groups().len())?.into_iter();
        let stored = file.schema_descr();
        let mut leaves = vec![0; columns.len()];
        (0..stored.num_columns()).for_each(|leaf| leaves[stored.get_column_root_idx(leaf)] += 1);
        let mut group = file.next_row_group()?;
        for ((field, mut column), leaves) in self.schema.fields().iter().zip(columns).zip(leaves) {
            let own = writers.by_ref().take(leaves).collect();
            for chunk in encode_column(own, field, column.take(field.data_type())?)? {
                chunk.append_to_row_group(&mut group)?;
            }
        }
        group.close()?;
        self.started = Some((file, factory));
        Ok(())
    }

    pub fn finish(mut self) -> Result<W> {
        self.start(&[])?.0.into_inner()
    }
}
