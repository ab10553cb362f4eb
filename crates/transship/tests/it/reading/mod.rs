//! What sources do for the engine: queries, conditions and bad rows.

mod bad_rows;
pub mod databases;

use std::sync::Arc;

use transship_connectors::{Connection, Context, find};
use transship_core::{Kind, Reading, Result, Source, Split, Wishes};

use crate::support::read;

fn context() -> Context {
    Context::new(Arc::new(|| unreachable!("files and tables can be read again")), 2)
}

pub fn source(url: &str) -> Box<dyn Source> {
    let connection = Connection::new(url);
    find(&connection).unwrap().source(&connection, &context()).unwrap()
}

pub fn open(url: &str, name: &str, wishes: &Wishes) -> Result<Box<dyn Reading>> {
    let source = source(url);
    source.open(source.streams()?.iter().find(|stream| stream.name.to_string() == name).unwrap(), wishes)
}

/// What `read` gives for each split, once it meets no surprise.
fn settled<T>(reading: &mut dyn Reading, read: impl Fn(&dyn Reading, &Split) -> Result<T>) -> Result<Vec<T>> {
    loop {
        match reading.splits().iter().map(|split| read(reading, split)).collect() {
            Err(error) if error.kind() == Kind::Surprise && !reading.is_settled() => reading.settle(0)?,
            outcome => return outcome,
        }
    }
}

pub fn rows(reading: &mut dyn Reading) -> Vec<String> {
    let read = |reading: &dyn Reading, split: &Split| {
        let mut rows = Vec::new();
        let mut keep = |chunk: transship_core::Chunk| {
            rows.extend(read::rows(&chunk.rows));
            Ok(())
        };
        reading.read(split, &mut keep).map(|()| rows)
    };
    settled(reading, read).unwrap().concat()
}

/// Each column as `name type`.
pub fn columns(reading: &dyn Reading) -> Vec<String> {
    reading.schema().fields().iter().map(|field| format!("{} {}", field.name(), field.data_type())).collect()
}
