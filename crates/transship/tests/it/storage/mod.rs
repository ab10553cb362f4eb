//! Object stores, the store, new files and compaction.

mod buckets;
mod compaction;
mod conditions;
pub mod minio;
mod new_files;
mod store;

use std::sync::Arc;

use transship_connectors::{Connection, Context, find};
use transship_core::{Reading, Wishes};

/// Opens the first stream of a source that needs no spool.
fn reading(connection: &Connection, wishes: &Wishes) -> Box<dyn Reading> {
    let context = Context { spools: Arc::new(|| unreachable!()), threads: 1, store: None };
    let source = find(connection).unwrap().source(connection, &context).unwrap();
    source.open(&source.streams().unwrap()[0], wishes).unwrap()
}
