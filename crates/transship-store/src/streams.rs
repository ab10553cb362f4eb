//! What each stream of a step looked like at its last commit, and the log of how its columns changed.

use rusqlite::OptionalExtension;
use rusqlite::types::Value;
use transship_core::Result;

use crate::State;
use crate::key::cipher;
use crate::secrets::{seal, unseal};

/// A stream under its name in the destination. A copy has no pipeline, and a digest of its places for a step.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize)]
pub struct StreamId {
    pub pipeline: String,
    pub step: String,
    pub stream: String,
}

impl std::fmt::Display for StreamId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { pipeline, step, stream } = self;
        if pipeline.is_empty() { write!(f, "{step}/{stream}") } else { write!(f, "{pipeline}.{step}/{stream}") }
    }
}

#[derive(Debug, Clone, Default)]
pub struct StreamRecord {
    /// JSON, for the engine to read.
    pub columns: String,
    /// How far an incremental read has come, in words. The destination has the position that counts.
    pub position: Option<String>,
    /// Whether the position is sealed, like the rows that it is a value of.
    pub is_sealed: bool,
    /// Whether it is incremental and has no key to merge by.
    pub appends: bool,
    /// When its position was last reset, in microseconds from 1970.
    pub reset: i64,
}

/// A column's name, and its types before and after. `None` where it did not exist.
pub type ColumnChange = (String, Option<String>, Option<String>);

const POSITIONS: &str = "transship positions 1";
const LOG: &str = "insert into schema_changes (environment, pipeline, step, stream, at, column, before, after) values (?, ?, \
                   ?, ?, strftime('%Y-%m-%dT%H:%M:%SZ'), ?, ?, ?)";
const RECORD: &str = "columns, position, appends, reset";

/// Also gives the position if it is sealed.
fn record(row: &rusqlite::Row) -> rusqlite::Result<(StreamRecord, Option<Vec<u8>>)> {
    let (position, sealed) = (row.get(1).ok(), row.get::<_, Vec<u8>>(1).ok());
    Ok((
        StreamRecord {
            columns: row.get(0)?,
            position,
            is_sealed: sealed.is_some(),
            appends: row.get(2)?,
            reset: row.get(3)?,
        },
        sealed,
    ))
}

fn id(row: &rusqlite::Row) -> rusqlite::Result<StreamId> {
    Ok(StreamId { pipeline: row.get("pipeline")?, step: row.get("step")?, stream: row.get("stream")? })
}

impl State {
    fn unsealed(&self, (mut record, sealed): (StreamRecord, Option<Vec<u8>>)) -> Result<StreamRecord> {
        if let Some(sealed) = sealed {
            let opened = unseal(&cipher(&self.key_for(POSITIONS)?[..])?, POSITIONS, &sealed);
            record.position = opened.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        }
        Ok(record)
    }

    fn stored_position(&self, record: &StreamRecord) -> Result<Value> {
        Ok(match &record.position {
            Some(position) if record.is_sealed => {
                seal(&cipher(&self.key_for(POSITIONS)?[..])?, POSITIONS, position.as_bytes())?.into()
            }
            position => position.clone().into(),
        })
    }

    pub fn stream(&self, of: &StreamId) -> Result<Option<StreamRecord>> {
        let query =
            format!("select {RECORD} from streams where environment = ? and pipeline = ? and step = ? and stream = ?");
        let which = (&self.environment, &of.pipeline, &of.step, &of.stream);
        self.run(|database| database.query_row(&query, which, record).optional())?
            .map(|found| self.unsealed(found))
            .transpose()
    }

    pub fn streams(&self) -> Result<Vec<(StreamId, StreamRecord)>> {
        let query = format!(
            "select {RECORD}, pipeline, step, stream from streams where environment = ? order by pipeline, step, stream"
        );
        let found: Vec<_> = self.run(|database| {
            database.prepare(&query)?.query_map([&self.environment], |row| Ok((id(row)?, record(row)?)))?.collect()
        })?;
        found.into_iter().map(|(id, found)| Ok((id, self.unsealed(found)?))).collect()
    }

    /// Writes records, each with the changes that lead to it, all or none.
    pub fn record_streams(&self, records: &[(StreamId, StreamRecord, Vec<ColumnChange>)]) -> Result<()> {
        let positions =
            records.iter().map(|(_, record, _)| self.stored_position(record)).collect::<Result<Vec<_>>>()?;
        self.run(|database| {
            let transaction = database.unchecked_transaction()?;
            for (
                (StreamId { pipeline, step, stream }, StreamRecord { columns, appends, reset, .. }, changes),
                position,
            ) in records.iter().zip(positions)
            {
                let values = (&self.environment, pipeline, step, stream, columns, position, appends, reset);
                transaction.execute("replace into streams values (?, ?, ?, ?, ?, ?, ?, ?)", values)?;
                for (column, before, after) in changes {
                    transaction.execute(LOG, (&self.environment, pipeline, step, stream, column, before, after))?;
                }
            }
            transaction.commit()
        })
    }

    pub fn forget_stream(&self, of: &StreamId) -> Result<()> {
        let query = "delete from streams where environment = ? and pipeline = ? and step = ? and stream = ?";
        self.run(|database| database.execute(query, (&self.environment, &of.pipeline, &of.step, &of.stream))).map(drop)
    }

    /// For changes that no commit has made, such as those in a tap's catalog.
    pub fn log_changes(&self, changes: &[(StreamId, ColumnChange)]) -> Result<()> {
        self.run(|database| {
            let transaction = database.unchecked_transaction()?;
            for (StreamId { pipeline, step, stream }, (column, before, after)) in changes {
                transaction.execute(LOG, (&self.environment, pipeline, step, stream, column, before, after))?;
            }
            transaction.commit()
        })
    }

    /// Oldest first, each with its time in UTC.
    pub fn schema_changes(&self) -> Result<Vec<(StreamId, String, ColumnChange)>> {
        let query = "select at, column, before, after, pipeline, step, stream from schema_changes where environment = ? order by id";
        let change = |row: &rusqlite::Row| Ok((id(row)?, row.get(0)?, (row.get(1)?, row.get(2)?, row.get(3)?)));
        self.run(|database| database.prepare(query)?.query_map([&self.environment], change)?.collect())
    }
}
