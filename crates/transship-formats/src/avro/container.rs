//! The frame of a container file. The library's own reader takes a file that is cut short for a whole one.

use std::io::{self, BufRead, Read};

use arrow_array::RecordBatch;
use arrow_avro::reader::{HeaderInfo, ReaderBuilder, read_header_info};
use arrow_schema::SchemaRef;
use transship_core::{Error, Result, limits, parallel};

pub const MAGIC: &[u8] = b"Obj\x01";
pub type Marker = [u8; 16];

pub fn put_long(value: i64, out: &mut Vec<u8>) {
    let mut rest = ((value << 1) ^ (value >> 63)).cast_unsigned();
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

pub fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

pub fn header(entries: &[(&str, &str)], marker: &Marker) -> Vec<u8> {
    let mut out = MAGIC.to_vec();
    put_long(entries.len() as i64, &mut out);
    entries.iter().flat_map(|(key, value)| [key, value]).for_each(|text| put_bytes(text.as_bytes(), &mut out));
    out.push(0);
    [&out[..], marker].concat()
}

pub fn block(rows: u64, data: &[u8], marker: &Marker) -> Vec<u8> {
    let mut out = Vec::with_capacity(data.len() + 40);
    put_long(rows.cast_signed(), &mut out);
    put_bytes(data, &mut out);
    out.extend_from_slice(marker);
    out
}

pub fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::data(format!("this is not Avro, or it is cut short or damaged: {cause}"))
}

pub fn unreadable(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::UnexpectedEof => damaged("it ends within a block"),
        _ => Error::system(format!("cannot read the file: {cause}")),
    }
}

/// A count, and the bytes that spelt it.
fn take_count(input: &mut impl Read) -> Result<(u64, u64)> {
    let (mut value, mut byte) = (0, [0]);
    for index in 0..10 {
        input.read_exact(&mut byte).map_err(unreadable)?;
        value |= u64::from(byte[0] & 0x7f) << (7 * index);
        if byte[0] < 0x80 && value & 1 == 0 {
            return Ok((value >> 1, index + 1));
        }
    }
    Err(damaged("a block has no count"))
}

pub struct Packed {
    pub rows: u64,
    pub data: Vec<u8>,
    /// With its frame.
    pub length: u64,
}

pub struct Container {
    /// As it is stored.
    pub header: Vec<u8>,
    info: HeaderInfo,
    pub schema: SchemaRef,
    /// [`super::types::NOTES`].
    pub notes: Option<Vec<u8>>,
}

impl Container {
    /// `open` gives the bytes from their start.
    pub fn open<R: BufRead>(open: impl Fn() -> io::Result<R>) -> Result<Self> {
        parallel::guarded(|| {
            let info = read_header_info(open().map_err(unreadable)?).map_err(damaged)?;
            let mut header = Vec::new();
            open().and_then(|input| input.take(info.header_len()).read_to_end(&mut header)).map_err(unreadable)?;
            let reader = ReaderBuilder::new().build(&header[..]).map_err(|cause| {
                Error::data(format!("the Avro schema cannot be read: {cause}"))
                    .hint("it must be a record, and no type may hold itself")
            })?;
            let (schema, notes) = (reader.schema(), reader.avro_header().get(super::types::NOTES).map(<[u8]>::to_vec));
            Ok(Self { header, info, schema, notes })
        })
    }

    pub fn marker(&self) -> Marker {
        self.info.sync()
    }

    pub fn next_block(&self, input: &mut impl BufRead) -> Result<Option<Packed>> {
        if input.fill_buf().map_err(unreadable)?.is_empty() {
            return Ok(None);
        }
        let ((rows, first), (size, second)) = (take_count(input)?, take_count(input)?);
        if size > 2 * limits::ROW_BYTES as u64 {
            return Err(damaged("a block is longer than 256 MiB, which is the limit"));
        }
        let (mut data, mut marker) = (Vec::new(), Marker::default());
        input.take(size).read_to_end(&mut data).and_then(|_| input.read_exact(&mut marker)).map_err(unreadable)?;
        let length = first + second + size + marker.len() as u64;
        (marker == self.marker())
            .then_some(Some(Packed { rows, data, length }))
            .ok_or_else(|| damaged("a block's end is missing"))
    }

    pub fn decode(&self, rows: u64, data: &[u8]) -> Result<RecordBatch> {
        if rows == 0 {
            return Ok(RecordBatch::new_empty(self.schema.clone()));
        }
        // Told of no more rows, the library would loop for ever over bytes that are left. So it fails or gives rows.
        let block = block(i64::MAX.cast_unsigned(), data, &self.marker());
        let decode = || {
            let mut reader =
                ReaderBuilder::new().with_batch_size(rows as usize).build((&self.header[..]).chain(&block[..]))?;
            let whole =
                reader.next().transpose()?.filter(|batch| batch.num_rows() as u64 == rows && reader.next().is_none());
            whole.ok_or_else(|| Error::data("the bytes do not match the schema"))
        };
        parallel::guarded(decode).map_err(|cause| damaged(cause.message()))
    }
}
