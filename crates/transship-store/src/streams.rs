//! What each stream of a step looked like at its last commit, and the log of how its columns changed.

use transship_core::Result;

use crate::State;
use crate::database::{Link, Row, params};
use crate::key::cipher;
use crate::secrets::{seal, unseal};

/// A stream under its name in the destination. A copy has no pipeline, and a digest of its places for a step.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, utoipa::ToSchema)]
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
const LOG: &str = "insert into @schema_changes (environment, pipeline, step, stream, at, \"column\", before, after) \
                   values (?1, ?2, ?3, ?4, @time, ?5, ?6, ?7)";
pub(crate) const OF_STREAM: &str = "environment = ?1 and pipeline = ?2 and step = ?3 and stream = ?4";
const RECORDS: &str = "select pipeline, step, stream, columns, position, sealed_position, appends, reset from @streams";
const RECORD: &str = "insert into @streams values (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) on conflict (environment, \
                      pipeline, step, stream) do update set columns = ?5, position = ?6, appends = ?7, reset = ?8, \
                      sealed_position = ?9";

impl StreamId {
    /// From a row that starts with it.
    pub(crate) fn of(row: &Row) -> Result<Self> {
        Ok(Self { pipeline: row.get(0)?, step: row.get(1)?, stream: row.get(2)? })
    }
}

impl State {
    fn record(&self, row: &Row) -> Result<StreamRecord> {
        let sealed: Option<Vec<u8>> = row.get(5)?;
        let position = match &sealed {
            Some(sealed) => unseal(&cipher(&self.key_for(POSITIONS)?[..])?, POSITIONS, sealed)
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
            None => row.get(4).ok(),
        };
        let (columns, appends, reset) = (row.get(3)?, row.get(6)?, row.get(7)?);
        Ok(StreamRecord { columns, position, is_sealed: sealed.is_some(), appends, reset })
    }

    fn sealed_position(&self, record: &StreamRecord) -> Result<Option<Vec<u8>>> {
        let sealed = |position: &String| seal(&cipher(&self.key_for(POSITIONS)?[..])?, POSITIONS, position.as_bytes());
        record.position.as_ref().filter(|_| record.is_sealed).map(sealed).transpose()
    }

    pub fn stream(&self, of: &StreamId) -> Result<Option<StreamRecord>> {
        let which = params![self.environment, of.pipeline, of.step, of.stream];
        Ok(self.database.rows(&format!("{RECORDS} where {OF_STREAM}"), which, |row| self.record(row))?.pop())
    }

    pub fn streams(&self) -> Result<Vec<(StreamId, StreamRecord)>> {
        let query = format!("{RECORDS} where environment = ?1 order by pipeline, step, stream");
        self.database.rows(&query, params![self.environment], |row| Ok((StreamId::of(row)?, self.record(row)?)))
    }

    fn log(&self, link: &dyn Link, of: &StreamId, (column, before, after): &ColumnChange) -> Result<()> {
        link.execute(LOG, params![self.environment, of.pipeline, of.step, of.stream, column, before, after]).map(drop)
    }

    /// Writes records, each with the changes that lead to it, all or none.
    pub fn record_streams(&self, records: &[(StreamId, StreamRecord, Vec<ColumnChange>)]) -> Result<()> {
        let sealed = records.iter().map(|(_, record, _)| self.sealed_position(record)).collect::<Result<Vec<_>>>()?;
        self.database.transaction(|link| {
            for ((of, record, changes), sealed) in records.iter().zip(sealed) {
                let StreamRecord { columns, position, appends, reset, .. } = record;
                let position = position.as_ref().filter(|_| sealed.is_none());
                link.execute(
                    RECORD,
                    params![
                        self.environment,
                        of.pipeline,
                        of.step,
                        of.stream,
                        columns,
                        position,
                        appends,
                        reset,
                        sealed
                    ],
                )?;
                changes.iter().try_for_each(|change| self.log(link, of, change))?;
            }
            Ok(())
        })
    }

    pub fn forget_stream(&self, of: &StreamId) -> Result<()> {
        let delete = format!("delete from @streams where {OF_STREAM}");
        self.database.execute(&delete, params![self.environment, of.pipeline, of.step, of.stream]).map(drop)
    }

    /// For changes that no commit has made, such as those in a tap's catalog.
    pub fn log_changes(&self, changes: &[(StreamId, ColumnChange)]) -> Result<()> {
        self.database.transaction(|link| changes.iter().try_for_each(|(of, change)| self.log(link, of, change)))
    }

    /// The last `most` before the one with this number, newest first. Each has its number, and its time in UTC.
    pub fn schema_changes(&self, before: i64, most: u32) -> Result<Vec<(i64, StreamId, String, ColumnChange)>> {
        let query = "select pipeline, step, stream, at, \"column\", before, after, id from @schema_changes where \
                     environment = ?1 and id < ?2 order by id desc limit ?3";
        self.database.rows(query, params![self.environment, before, most], |row| {
            Ok((row.get(7)?, StreamId::of(row)?, row.get(3)?, (row.get(4)?, row.get(5)?, row.get(6)?)))
        })
    }
}
