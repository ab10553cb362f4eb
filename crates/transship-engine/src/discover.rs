//! Says what a connection holds.

use indexmap::IndexMap;
use serde::Serialize;
use transship_connectors::{Connection, Context};
use transship_core::{Error, Result, Stream, Wishes, parallel};

use crate::drift::type_names;

#[derive(Debug, Serialize)]
pub struct Discovered {
    pub name: String,
    pub key: Vec<String>,
    /// Each column's name and type.
    pub columns: IndexMap<String, String>,
    /// Whether the types are a guess from a sample. A copy checks every value, and may end with wider ones.
    pub sampled: bool,
    /// Why this stream cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

pub fn streams(connection: &Connection, context: &Context) -> Result<Vec<Discovered>> {
    let source = crate::views::source(connection, context)?;
    let describe = |stream: &Stream| {
        let (name, key) = (stream.name.to_string(), stream.key.clone());
        Ok(match source.open(stream, &Wishes::default()) {
            Ok(reading) => {
                let columns = type_names(&reading.schema());
                Discovered { name, key, columns, sampled: !reading.is_settled(), error: None }
            }
            Err(error) => Discovered { name, key, columns: IndexMap::new(), sampled: false, error: Some(error) },
        })
    };
    parallel::map(&source.streams()?, context.threads, describe)
}
