//! SQL on DataFusion, over the same lossless readings as any copy.

mod clauses;
mod dialect;
mod emptiness;
mod errors;
mod exact;
mod feed;
mod hl7;
mod json;
mod kernel;
mod lineage;
mod names;
mod origin;
mod output;
mod pitfalls;
mod plan;
mod pool;
mod predicate;
mod pushdown;
mod query;
mod resources;
mod run;
mod scan;
mod search;
mod session;
mod spill;
mod spread;
mod syntax;
mod values;

pub use lineage::Lineage;
pub use origin::ORIGIN_COLUMN;
pub use output::{conform, ordinary};
pub use predicate::{Predicate, check_condition};
pub use query::{Input, open};
pub use resources::Resources;
pub use syntax::{check_expression, tables, takes_unnamed_columns};

/// Enough for the deepest query that is accepted. Only the pages in use take memory.
const STACK_BYTES: usize = 256 << 20;

/// Parsing, planning and evaluating all recurse as deep as the query is. Their errors may quote its values.
fn with_room<T>(
    sql: &transship_core::Sql,
    work: impl FnOnce() -> transship_core::Result<T>,
) -> transship_core::Result<T> {
    stacker::grow(STACK_BYTES, || transship_core::parallel::guarded(work))
        .map_err(|error| errors::without_secrets(error, sql))
}
