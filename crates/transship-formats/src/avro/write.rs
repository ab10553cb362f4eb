//! Writes a container file. Its blocks are packed with deflate, which every reader knows.

use std::io::{self, Write};

use arrow_array::RecordBatch;
use arrow_avro::schema::AvroSchema;
use arrow_avro::writer::WriterBuilder;
use arrow_avro::writer::format::AvroBinaryFormat;
use arrow_schema::{Schema, SchemaRef};
use transship_core::{Error, Result, id};

use super::container::{self, Marker};
use super::types;

pub struct Block {
    rows: u64,
    pub packed: Vec<u8>,
}

fn unwritable(cause: impl std::fmt::Display) -> Error {
    Error::data(format!("the rows cannot be written as Avro: {cause}"))
}

/// Makes a block of each batch.
pub struct Blocks(SchemaRef);

impl Blocks {
    pub fn new(rows: &Schema) -> Self {
        Self(types::as_written(rows).0)
    }

    pub fn encode(&self, rows: &RecordBatch) -> Result<Block> {
        let mut encoder =
            WriterBuilder::new(self.0.as_ref().clone()).build_encoder::<AvroBinaryFormat>().map_err(unwritable)?;
        encoder.encode(&types::convert_all(rows, &self.0)?).map_err(unwritable)?;
        let mut packer = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::new(2));
        let packed = packer.write_all(encoder.flush().bytes()).and_then(|()| packer.finish()).map_err(unwritable)?;
        Ok(Block { rows: rows.num_rows() as u64, packed })
    }
}

pub struct FileWriter<W> {
    pub out: W,
    marker: Marker,
}

impl<W: Write> FileWriter<W> {
    pub fn new(mut out: W, rows: &Schema) -> io::Result<Self> {
        let ((schema, notes), marker) = (types::as_written(rows), id::random_bytes().map_err(io::Error::other)?);
        let schema = AvroSchema::try_from(&*schema).map_err(io::Error::other)?.json_string;
        out.write_all(&container::header(
            &[("avro.schema", &schema), ("avro.codec", "deflate"), (types::NOTES, &notes)],
            &marker,
        ))?;
        Ok(Self { out, marker })
    }

    pub fn append(&mut self, block: &Block) -> io::Result<()> {
        self.out.write_all(&container::block(block.rows, &block.packed, &self.marker))
    }
}
