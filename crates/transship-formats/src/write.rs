//! Writing in two steps: any number of threads encode batches into pieces, and one assembles pieces into a file.

use std::io::{self, Read, Write};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::errors::ParquetError;
use parquet::file::writer::SerializedFileWriter;
use transship_core::{DataKey, Error, Load, Result};

use crate::avro;
use crate::csv::{self, CsvOptions};
use crate::parquet::{
    EncryptedFile, Gathered, ParquetOptions, ROW_GROUP_BYTES, RowGroup, Waiting, encode, file_writer,
};
use crate::singer::Messages;
use crate::value::Object;
use crate::xlsx::{self, Cells, SheetWriter, XlsxOptions};
use crate::{Format, Input, Syntax};

const PIECE_BYTES: usize = 1 << 20;
/// What an encoded column takes beside its pages.
const CHUNK_BYTES: usize = 2 << 10;

/// How a file is written.
#[derive(Clone)]
pub struct Output {
    pub format: Format,
    pub csv: CsvOptions,
    pub parquet: ParquetOptions,
    /// How many bytes of Arrow arrays make a row group.
    pub row_group_bytes: usize,
    /// Encrypts a Parquet file.
    pub key: Option<DataKey>,
    /// The name of a workbook's sheet.
    pub sheet: Option<String>,
    pub messages: Messages,
    /// For a format that a plugin adds.
    pub codec: Option<std::sync::Arc<dyn crate::plugin::Codec>>,
}

impl Output {
    pub fn new(format: Format, csv: &CsvOptions, parquet: ParquetOptions) -> Result<Self> {
        let writable =
            CsvOptions { delimiter: csv.delimiter, header: csv.header, bom: csv.bom, ..CsvOptions::default() };
        if writable != (CsvOptions { encoding: csv.encoding.filter(|encoding| !encoding.is_utf8()), ..csv.clone() }) {
            return Err(Error::usage("`to.csv` takes only delimiter, header and bom")
                .hint("CSV is written as UTF-8; settings for reading go under `from.csv`"));
        }
        match format.syntax {
            Syntax::Parquet if format.compression.is_some() => {
                Err(Error::usage("Parquet is compressed inside the file")
                    .hint("end the name in .parquet, and choose the codec with `--set to.parquet.compression=...`"))
            }
            Syntax::Avro if format.compression.is_some() => {
                Err(Error::usage("Avro is compressed inside the file").hint("end the name in .avro"))
            }
            Syntax::Xlsx if format.compression.is_some() => {
                Err(Error::usage("a workbook is compressed inside the file").hint("end the name in .xlsx"))
            }
            Syntax::Xml | Syntax::Fixed => {
                Err(Error::usage(format!("the format {} can be read, but not written", Format::from(format.syntax)))
                    .hint("write another, such as csv, jsonl or parquet; `from.format` names what is read"))
            }
            _ => Ok(Self {
                format,
                csv: csv.clone(),
                parquet,
                row_group_bytes: parquet.row_group_bytes.unwrap_or(ROW_GROUP_BYTES).min(ROW_GROUP_BYTES),
                key: None,
                sheet: None,
                messages: Messages::default(),
                codec: None,
            }),
        }
    }

    pub fn with_xlsx(self, options: &XlsxOptions) -> Result<Self> {
        if *options != (XlsxOptions { sheet: options.sheet.clone(), ..XlsxOptions::default() }) {
            return Err(Error::usage("`to.xlsx` takes only sheet").hint("settings for reading go under `from.xlsx`"));
        }
        if let Some(name) = options.sheet.as_ref().filter(|name| xlsx::sheet_name(name) != **name) {
            return Err(Error::usage(format!("Excel does not allow a sheet to be called {name:?}"))
                .hint(r"use up to 31 characters, and none of [ ] : * ? / \"));
        }
        Ok(Self { sheet: options.sheet.clone(), ..self })
    }

    /// Singer messages name their stream, and its key and types.
    pub fn for_load(self, load: &Load) -> Self {
        Self { messages: Messages::new(load, None), ..self }
    }

    fn delimiter(&self) -> u8 {
        self.csv.usual_delimiter(self.format.syntax)
    }

    fn pack(&self, text: Vec<u8>) -> io::Result<Vec<u8>> {
        match self.format.compression {
            Some(compression) => compression.pack(&text),
            None => Ok(text),
        }
    }
}

pub struct Piece(Encoded);

enum Encoded {
    Text(Vec<u8>),
    RowGroup(RowGroup),
    Cells(Cells),
    Block(avro::Block),
    /// A row group that only its encrypted file can encode, and its bytes.
    Columns(Vec<Waiting>, usize),
}

impl Piece {
    pub fn bytes(&self) -> usize {
        match &self.0 {
            Encoded::Text(text) => text.capacity(),
            Encoded::Columns(_, bytes) => *bytes,
            Encoded::Cells(cells) => cells.bytes,
            Encoded::Block(block) => block.packed.capacity(),
            Encoded::RowGroup(columns) => {
                columns.iter().map(|column| column.close().bytes_written as usize + CHUNK_BYTES).sum()
            }
        }
    }
}

pub struct Encoder {
    output: Output,
    schema: SchemaRef,
    gathered: Gathered,
    text: Vec<u8>,
}

fn unwritable(cause: ParquetError) -> Error {
    Error::data(format!("the rows cannot be written as Parquet: {cause}"))
}

impl Encoder {
    pub fn new(output: &Output, schema: &SchemaRef) -> Self {
        Self { output: output.clone(), schema: schema.clone(), gathered: Gathered::default(), text: Vec::new() }
    }

    fn row_group(&mut self) -> Result<Option<Piece>> {
        let Some((columns, bytes)) = self.gathered.take() else { return Ok(None) };
        Ok(Some(Piece(match self.output.key {
            Some(_) => Encoded::Columns(columns, bytes),
            None => Encoded::RowGroup(encode(&self.schema, self.output.parquet, columns).map_err(unwritable)?),
        })))
    }

    /// Text formats take the types from the batch, so only Parquet and Avro need every batch to have the file's schema.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<Option<Piece>> {
        match self.output.format.syntax {
            Syntax::Parquet => {
                // A full row group is encoded only when more rows come, by when the reader has let go of its own copy.
                let full = if self.gathered.is_full(self.output.row_group_bytes) { self.row_group()? } else { None };
                return self.gathered.push(batch).map(|()| full).map_err(unwritable);
            }
            Syntax::Avro => {
                return avro::Blocks::new(&self.schema).encode(batch).map(|block| Some(Piece(Encoded::Block(block))));
            }
            Syntax::Xlsx => return xlsx::prepare(batch).map(|cells| Some(Piece(Encoded::Cells(cells)))),
            Syntax::Csv | Syntax::Tsv => csv::rows(batch, self.output.delimiter(), &mut self.text)?,
            Syntax::Plugin(_) => {
                self.output.codec.as_ref().ok_or_else(crate::plugin::read_only)?.encode(batch, &mut self.text)?
            }
            Syntax::Singer => self.output.messages.records(batch, &mut self.text)?,
            syntax => {
                let object = Object::new(batch.schema_ref().fields(), batch.columns())?;
                for row in 0..batch.num_rows() {
                    if syntax == Syntax::Json && !self.text.is_empty() {
                        self.text.extend_from_slice(b",\n");
                    }
                    object.write(row, &mut self.text);
                    self.text.extend((syntax != Syntax::Json).then_some(b'\n'));
                }
            }
        }
        if self.text.len() >= PIECE_BYTES { self.flush() } else { Ok(None) }
    }

    pub fn flush(&mut self) -> Result<Option<Piece>> {
        if self.text.is_empty() {
            return self.row_group();
        }
        let room = self.text.len().min(4 * PIECE_BYTES) * 9 / 8;
        let packed = self.output.pack(std::mem::replace(&mut self.text, Vec::with_capacity(room)));
        Ok(Some(Piece(Encoded::Text(packed.map_err(|cause| Error::io("compress", "the rows", cause))?))))
    }
}

pub struct Assembler<W: Write + Send> {
    output: Output,
    file: File<W>,
    is_empty: bool,
}

enum File<W: Write + Send> {
    Text(W),
    Parquet(Box<SerializedFileWriter<W>>),
    Encrypted(Box<EncryptedFile<W>>),
    Sheet(Box<SheetWriter<W>>),
    Avro(avro::FileWriter<W>),
}

/// Keeps the kind of a failed write, which tells a full disk from a closed pipe.
fn io_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast::<io::Error>().map_or_else(io::Error::other, |cause| *cause),
        other => io::Error::other(other),
    }
}

impl<W: Write + Send> Assembler<W> {
    pub fn new(output: &Output, schema: &SchemaRef, mut out: W) -> io::Result<Self> {
        let mut head = Vec::new();
        match output.format.syntax {
            Syntax::Parquet => {
                let file = match &output.key {
                    Some(key) => File::Encrypted(Box::new(EncryptedFile::new(out, schema, output.parquet, key))),
                    None => File::Parquet(Box::new(file_writer(out, schema, output.parquet).map_err(io_error)?)),
                };
                return Ok(Self { output: output.clone(), file, is_empty: true });
            }
            Syntax::Avro => {
                return Ok(Self {
                    output: output.clone(),
                    file: File::Avro(avro::FileWriter::new(out, schema)?),
                    is_empty: true,
                });
            }
            Syntax::Xlsx => {
                let sheet =
                    SheetWriter::new(out, &xlsx::sheet_name(output.sheet.as_deref().unwrap_or_default()), schema)?;
                return Ok(Self { output: output.clone(), file: File::Sheet(Box::new(sheet)), is_empty: true });
            }
            Syntax::Csv | Syntax::Tsv => {
                head.extend(if output.csv.bom { "\u{feff}" } else { "" }.as_bytes());
                if output.csv.header {
                    csv::header(schema, output.delimiter(), &mut head);
                }
            }
            Syntax::Json => head.push(b'['),
            Syntax::Singer => output.messages.schema(&mut head),
            Syntax::Plugin(_) => {}
            Syntax::Jsonl | Syntax::Xml | Syntax::Fixed => {}
        }
        out.write_all(&output.pack(head)?)?;
        Ok(Self { output: output.clone(), file: File::Text(out), is_empty: true })
    }

    /// Starts with the bytes of `earlier`, a file of lines in the same format, so that its rows stay as they are.
    pub fn resume(output: &Output, earlier: &Input, mut out: W) -> io::Result<Self> {
        io::copy(&mut earlier.bytes.read_from(0)?, &mut out)?;
        let mut ending = match earlier.format.compression {
            Some(compression) => compression.decoder(earlier.bytes.read_from(0)?)?,
            None => earlier.bytes.read_from(earlier.bytes.size().saturating_sub(1))?,
        };
        let (mut buffer, mut last) = (vec![0; 64 << 10], b'\n');
        while let count @ 1.. = ending.read(&mut buffer)? {
            last = buffer[count - 1];
        }
        let mut head = Vec::from_iter((!matches!(last, b'\n' | b'\r')).then_some(b'\n'));
        if output.format.syntax == Syntax::Singer {
            output.messages.schema(&mut head);
        }
        if !head.is_empty() {
            out.write_all(&output.pack(head)?)?;
        }
        Ok(Self { output: output.clone(), file: File::Text(out), is_empty: false })
    }

    pub fn append(&mut self, piece: Piece) -> io::Result<()> {
        let is_first = std::mem::take(&mut self.is_empty);
        match (&mut self.file, piece.0) {
            (File::Text(out), Encoded::Text(text)) => {
                if self.output.format.syntax == Syntax::Json {
                    out.write_all(&self.output.pack(if is_first { "\n" } else { ",\n" }.into())?)?;
                }
                out.write_all(&text)
            }
            (File::Parquet(writer), Encoded::RowGroup(columns)) => {
                let mut group = writer.next_row_group().map_err(io_error)?;
                columns.into_iter().try_for_each(|column| column.append_to_row_group(&mut group)).map_err(io_error)?;
                group.close().map(drop).map_err(io_error)
            }
            (File::Encrypted(file), Encoded::Columns(columns, _)) => file.append(columns).map_err(io_error),
            (File::Avro(file), Encoded::Block(block)) => file.append(&block),
            (File::Sheet(sheet), Encoded::Cells(cells)) => sheet.append(cells),
            _ => Err(io::Error::other("the piece is of another format")),
        }
    }

    pub fn finish(self) -> io::Result<W> {
        let mut out = match self.file {
            File::Parquet(writer) => writer.into_inner().map_err(io_error)?,
            File::Encrypted(file) => file.finish().map_err(io_error)?,
            File::Sheet(sheet) => sheet.finish()?,
            File::Avro(file) => file.out,
            File::Text(out) => out,
        };
        if self.output.format.syntax == Syntax::Json {
            out.write_all(&self.output.pack(b"\n]\n".to_vec())?)?;
        }
        out.flush().map(|()| out)
    }
}
