//! One part of a load, inserted into the staging collection.

use arrow_array::RecordBatch;
use mongodb::bson::{Bson, RawDocument, RawDocumentBuf, doc, rawdoc};
use transship_core::{Error, Kind, Load, Mode, Result, Staged, Stager, id};

use super::bytes::{self, Type};
use super::document::{self, Rows};
use crate::mongodb::ID;
use crate::mongodb::server::{Refusal, Server, malformed};
use crate::sql;

/// A command has at least one document, and no more once it is this large.
const COMMAND_BYTES: usize = 1 << 20;
/// Well within the server's limits for one command.
const COMMAND_ROWS: usize = 50_000;

/// The first of a load's made `_id`s, as a number. As an ObjectId it starts with the time, so later loads sort later.
pub fn first_id() -> Result<u128> {
    let millis = u128::from(chrono::Utc::now().timestamp_millis().unsigned_abs());
    Ok((millis / 1000) << 64 | (millis % 1000) << 54 | u128::from(u64::from_le_bytes(id::random_bytes()?) >> 11))
}

pub struct Loader<'a> {
    pub server: &'a Server,
    pub load: &'a Load,
    pub staging: String,
    pub reads_extended_json: bool,
    pub first_id: u128,
    pub part: usize,
    pub rows: u64,
    pub buffer: Vec<u8>,
}

/// The `_id` of a document.
pub fn id_of(document: &RawDocument) -> Result<Bson> {
    document.get(ID).map_err(malformed)?.map_or(Ok(Bson::Null), |id| id.try_into().map_err(malformed))
}

pub fn delete(server: &Server, collection: &str, ids: &[Bson]) -> Result<()> {
    for ids in ids.chunks(5000) {
        server.write(doc! { "delete": collection, "deletes": [{ "q": { ID: { "$in": ids } }, "limit": 0 }] })?;
    }
    Ok(())
}

impl Loader<'_> {
    /// A merge's rows are wrapped: `_id` says which of one key wins, `k` is that key, and `d` the document.
    fn encode(&self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let (mut rows, ranks) =
            (Rows::new(self.load, batch, self.reads_extended_json)?, sql::rank::ranks(self.load, batch)?);
        let mut age = Vec::new();
        let mut encode = |row: usize, out: &mut Vec<u8>| {
            let (start, number) = (out.len(), self.rows + row as u64);
            if !self.load.is(Mode::Merge) {
                let id = (self.first_id + ((self.part as u128) << 32) + u128::from(number)).to_be_bytes();
                rows.write(row, &id[4..], out)?;
                return document::check_size(out.len() - start);
            }
            let order = sql::row_order(self.part, number);
            bytes::open(out);
            bytes::element(ID.as_bytes(), out, |out| {
                let Some(ranks) = &ranks else { return Ok::<_, Error>(bytes::integer(order, false, out)) };
                // As letters, since the server sorts bytes by their length first, and may sort digits as numbers.
                let order = order.to_be_bytes();
                let letters = |byte: &u8| [b'b' + (byte >> 4), b'b' + (byte & 15)];
                age.clear();
                age.extend(
                    ranks.value(row).iter().flat_map(letters).chain([b'a']).chain(order.iter().flat_map(letters)),
                );
                Ok(bytes::string(&age, out))
            })?;
            rows.write_key("k", row, out)?;
            bytes::element(b"d", out, |out| rows.write(row, &[0; 12], out))?;
            bytes::close(start, out);
            document::check_size(out.len() - start)
        };
        (0..batch.num_rows()).try_for_each(|row| encode(row, out).map_err(|error| error.in_batch_row(row)))
    }

    /// Stops at the first document that is refused, and gives its number with the refusal.
    fn insert(&mut self, documents: &[u8]) -> Result<(), Refusal> {
        let head = rawdoc! { "insert": self.staging.as_str(), "writeConcern": { "w": 1 } }.into_bytes();
        let (mut documents, mut sent) = (bytes::documents(documents).peekable(), 0);
        while documents.peek().is_some() {
            let (mut command, mut count) = (Vec::with_capacity(COMMAND_BYTES + head.len()), 0);
            command.extend_from_slice(&head[..head.len() - 1]);
            let at = bytes::name(b"documents", &mut command);
            command[at] = Type::Array as u8;
            let list = bytes::open(&mut command);
            while let Some(document) = documents
                .next_if(|next| count == 0 || (command.len() + next.len() <= COMMAND_BYTES && count < COMMAND_ROWS))
            {
                let write = |out: &mut Vec<u8>| Ok::<_, Error>(bytes::fixed(Type::EmbeddedDocument, document, out));
                bytes::item(count, &mut command, write)?;
                count += 1;
            }
            bytes::close(list, &mut command);
            bytes::close(0, &mut command);
            let inserted = self.server.run_raw(RawDocumentBuf::from_bytes(command).map_err(malformed)?);
            inserted.map_err(|refusal| Refusal { index: refusal.index.map(|index| sent + index), ..refusal })?;
            sent += count;
        }
        self.rows += sent as u64;
        Ok(())
    }
}

impl Stager for Loader<'_> {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.clear();
        self.encode(rows, &mut buffer)?;
        let Err(refusal) = self.insert(&buffer) else {
            self.buffer = buffer;
            return Ok(());
        };
        let Some(row) = refusal.index.filter(|_| refusal.is_of_document()) else { return Err(refusal.error) };
        if self.load.rejects {
            let taken =
                bytes::documents(&buffer).take(row).map(|bytes| RawDocument::from_bytes(bytes).map_err(malformed));
            delete(self.server, &self.staging, &taken.map(|document| id_of(document?)).collect::<Result<Vec<_>>>()?)?;
        }
        Err(refusal.error.with_kind(Kind::Data).in_batch_row(row))
    }

    fn write_native(&mut self, bytes: Vec<u8>) -> Result<()> {
        Ok(self.insert(&bytes)?)
    }

    fn finish(self: Box<Self>) -> Result<Staged> {
        Ok(Staged { rows: self.rows, files: vec![self.staging] })
    }
}
