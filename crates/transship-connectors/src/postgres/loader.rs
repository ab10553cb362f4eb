//! One part of a load, as one binary COPY.

use std::pin::Pin;

use arrow_array::RecordBatch;
use bytes::Bytes;
use futures_util::SinkExt;
use tokio_postgres::CopyInSink;
use transship_core::{Load, Mode, Result, Staged, Stager};

use super::decode;
use super::encode::{self, Encoder};
use super::session::{Pool, Session};
use crate::sql;
use crate::sql::pool::Lease;

const MESSAGE_BYTES: usize = 128 << 10;

pub struct Loader<'a> {
    sink: Pin<Box<CopyInSink<Bytes>>>,
    session: Session,
    pool: &'a Pool,
    _seat: Lease<'a, ()>,
    load: &'a Load,
    targets: Vec<encode::Target>,
    part: usize,
    /// For a guest, the table in which it claims the part.
    claims: Option<String>,
    rows: u64,
    buffer: Vec<u8>,
}

impl<'a> Loader<'a> {
    pub fn new(
        (pool, session, sink): (&'a Pool, Session, CopyInSink<Bytes>),
        seat: Lease<'a, ()>,
        load: &'a Load,
        targets: Vec<encode::Target>,
        (part, claims): (usize, Option<String>),
    ) -> Self {
        Self {
            sink: Box::pin(sink),
            session,
            pool,
            _seat: seat,
            load,
            targets,
            part,
            claims,
            rows: 0,
            buffer: decode::HEADER.to_vec(),
        }
    }

    fn send(&mut self) -> Result<()> {
        let message = std::mem::replace(&mut self.buffer, Vec::with_capacity(MESSAGE_BYTES + MESSAGE_BYTES / 8));
        self.session.wait(self.sink.send(message.into()))
    }
}

impl Stager for Loader<'_> {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let columns = self.load.schema.fields().iter().zip(rows.columns()).zip(&self.targets);
        let encoders = columns.map(|((field, array), target)| {
            Encoder::new(field, array, target).map_err(|error| error.in_column(field.name()))
        });
        let (encoders, is_merge) = (encoders.collect::<Result<Vec<_>>>()?, self.load.is(Mode::Merge));
        let ranks = sql::rank::ranks(self.load, rows)?;
        let count = ((encoders.len() + if is_merge { 1 + ranks.iter().count() } else { 0 }) as u16).to_be_bytes();
        for row in 0..rows.num_rows() {
            self.buffer.extend_from_slice(&count);
            encoders.iter().for_each(|encoder| encoder.write(row, &mut self.buffer));
            if is_merge {
                encode::put(&sql::row_order(self.part, self.rows).to_be_bytes(), &mut self.buffer);
            }
            ranks.iter().for_each(|ranks| encode::put(ranks.value(row), &mut self.buffer));
            self.rows += 1;
            if self.buffer.len() >= MESSAGE_BYTES {
                self.send()?;
            }
        }
        Ok(())
    }

    fn write_native(&mut self, bytes: Vec<u8>) -> Result<()> {
        let header = std::mem::take(&mut self.buffer);
        [header, bytes]
            .into_iter()
            .filter(|bytes| !bytes.is_empty())
            .try_for_each(|bytes| self.session.wait(self.sink.send(bytes.into())))
    }

    fn finish(mut self: Box<Self>) -> Result<Staged> {
        self.buffer.extend(decode::TRAILER);
        self.send()?;
        let rows = self.session.wait(self.sink.as_mut().finish())?;
        if let Some(claims) = &self.claims {
            let claim =
                format!("insert into {claims} values ({}, {rows}) on conflict do nothing returning 1", self.part);
            self.session.execute(if self.session.query(&claim, &[])?.is_empty() { "rollback" } else { "commit" })?;
        }
        self.pool.give_back(self.session);
        Ok(Staged { rows, files: Vec::new() })
    }
}
