//! The table in which guests claim parts. A claim and its part's rows are one transaction, so each part is staged once.

use transship_core::{Error, Fence, Result, Staged};

/// It starts like the staging table's name, so the next writer drops one that is left behind.
pub fn name(table: &str, fence: &Fence, round: &str) -> String {
    format!("{}{}_{round}", super::staging_prefix(table), fence.0)
}

pub fn create(claims: &str) -> String {
    format!("create table {claims} (part bigint primary key, staged bigint not null)")
}

/// `staged` are the rows that each part's claim was made with, in order.
pub fn verify(staged: impl Iterator<Item = u64>, parts: &[Staged]) -> Result<()> {
    if staged.eq(parts.iter().map(|part| part.rows)) {
        return Ok(());
    }
    Err(Error::system("a part that was staged twice had other rows the second time")
        .hint("run the same command again once nothing is writing to the source"))
}
