//! Object stores, the store, new files and compaction.

mod buckets;
mod compaction;
mod conditions;
pub mod minio;
mod new_files;
mod sharepoint;
mod store;

use std::sync::Arc;

use transship_connectors::{Connection, Context, find};
use transship_core::{Reading, Source, Wishes};

/// A source that needs no spool.
fn source(connection: &Connection) -> Box<dyn Source> {
    let context = Context::new(Arc::new(|| unreachable!()), 1);
    find(connection).unwrap().source(connection, &context).unwrap()
}

/// Opens the first stream.
fn reading(connection: &Connection, wishes: &Wishes) -> Box<dyn Reading> {
    let source = source(connection);
    source.open(&source.streams().unwrap()[0], wishes).unwrap()
}
