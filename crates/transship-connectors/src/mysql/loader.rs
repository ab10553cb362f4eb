//! One part of a load, as INSERT statements. LOAD DATA LOCAL is often turned off, and adjusts values that do not fit.

use std::io::Write;

use arrow_array::RecordBatch;
use transship_core::{Error, Load, Mode, Result, Staged, Stager};

use super::destination::MySqlDestination;
use super::encode::{self, Encoder};
use super::guests::Claim;
use super::land::Landing;
use super::session::{NO_SUCH_TABLE, Session};
use crate::sql;

const STATEMENT_BYTES: usize = 512 << 10;

pub struct Loader<'a> {
    pub destination: &'a MySqlDestination,
    pub landing: Landing<'a>,
    pub part: usize,
    /// Only a guest has one.
    pub claim: Option<Claim>,
    /// The server's `max_allowed_packet`.
    pub longest_statement: usize,
    pub rows: u64,
}

impl Loader<'_> {
    /// The statements for a batch. All are made before any is sent, so that a refused value leaves nothing of it.
    fn statements(&self, load: &Load, rows: &RecordBatch) -> Result<Vec<Vec<u8>>> {
        let columns = load.schema.fields().iter().zip(rows.columns()).zip(&self.landing.types);
        let encoders = columns.map(|((field, array), target)| Encoder::new(field, array, target));
        let (encoders, ranks) = (encoders.collect::<Result<Vec<_>>>()?, sql::rank::ranks(load, rows)?);
        let start = format!("insert into {} values ", self.landing.staging());
        let (mut statements, mut printed, mut values) = (Vec::<Vec<u8>>::new(), Vec::new(), Vec::new());
        for row in 0..rows.num_rows() {
            values.clear();
            for (index, encoder) in encoders.iter().enumerate() {
                values.push(if index == 0 { b'(' } else { b',' });
                encoder.write(row, &mut printed, &mut values)?;
            }
            if load.is(Mode::Merge) {
                let _ = write!(values, ",{}", sql::row_order(self.part, self.rows + row as u64));
            }
            if let Some(ranks) = &ranks {
                values.push(b',');
                encode::binary(ranks.value(row), &mut values);
            }
            values.push(b')');
            if start.len() + values.len() + 1 >= self.longest_statement {
                let error = Error::data(format!("the row is longer than {} bytes", self.longest_statement));
                return Err(error.in_batch_row(row).hint("raise the server's max_allowed_packet"));
            }
            let most = STATEMENT_BYTES.min(self.longest_statement - 2);
            match statements.last_mut().filter(|statement| statement.len() + values.len() < most) {
                Some(statement) => {
                    statement.push(b',');
                    statement.extend_from_slice(&values);
                }
                None => statements.push([start.as_bytes(), &values].concat()),
            }
        }
        Ok(statements)
    }
}

impl Stager for Loader<'_> {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let statements = self.statements(self.landing.load, rows)?;
        let send = |session: &mut Session| {
            let written: Result<u64> = statements.iter().map(|statement| session.write(statement)).sum();
            let is_gone = session.refusal == Some(NO_SUCH_TABLE);
            written.map_err(|error| if is_gone { self.destination.superseded(&self.landing.name) } else { error })
        };
        self.rows += match &mut self.claim {
            None => self.destination.with(send)?,
            Some(claim) if claim.is_won => send(&mut claim.session)?,
            Some(_) => rows.num_rows() as u64,
        };
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Staged> {
        self.claim.map_or(Ok(()), |claim| claim.finish(self.part, self.rows))?;
        Ok(Staged { rows: self.rows, files: Vec::new() })
    }
}
