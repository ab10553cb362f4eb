//! The blocks of values that have tokens. Their table only grows.

use transship_core::Result;

use crate::State;
use crate::database::params;

impl State {
    /// Says whether no other process was first. The block is then durable.
    pub(super) fn append_block(&self, number: u32, sealed: &[u8]) -> Result<bool> {
        let insert =
            "insert into @token_blocks (environment, number, sealed) values (?1, ?2, ?3) on conflict do nothing";
        Ok(self.database.execute(insert, params![self.environment, i64::from(number), sealed])? > 0)
    }

    /// With their numbers, in order.
    pub(super) fn blocks(&self, first: u32, most: u32) -> Result<Vec<(i64, Vec<u8>)>> {
        let query = "select number, sealed from @token_blocks where environment = ?1 and number >= ?2 and number < ?3 \
                     order by number";
        let (first, end) = (i64::from(first), i64::from(first) + i64::from(most));
        self.database.rows(query, params![self.environment, first, end], |row| Ok((row.get(0)?, row.get(1)?)))
    }
}
