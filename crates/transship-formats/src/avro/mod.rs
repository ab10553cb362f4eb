//! Avro: container files, and the bodies of messages.

mod body;
mod container;
mod datum;
mod read;
mod types;
mod write;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

pub use body::Bodies;
pub use read::open;
pub(crate) use write::{Block, Blocks, FileWriter};

/// How the bodies of messages hold Avro. A file needs none of it.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AvroOptions {
    /// The `.avsc` file with the messages' schema. A message that is a whole Avro file needs none.
    pub schema: Option<PathBuf>,
    /// What goes before a message's record: `none`, `single_object`, `confluent`, or the header of a `container` file.
    pub framing: Framing,
    /// The schema's number in a Confluent registry.
    pub id: Option<u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Framing {
    #[default]
    None,
    SingleObject,
    Confluent,
    Container,
}
