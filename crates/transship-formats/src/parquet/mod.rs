//! Parquet.

mod chunks;
mod encodings;
mod encrypted;
mod footer;
mod hive;
mod read;
mod statistics;
mod waiting;
mod write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use encrypted::EncryptedFile;
pub use read::open;
pub(crate) use waiting::Waiting;
pub(crate) use write::{Gathered, ROW_GROUP_BYTES, RowGroup, encode, file_writer};

/// How Parquet is written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ParquetOptions {
    /// How many bytes of rows make a row group at most, which follows from the memory.
    #[serde(skip)]
    pub row_group_bytes: Option<usize>,
    /// `zstd`, `snappy`, `gzip` or `none`. Unless it is given, it is `zstd`, or `snappy` with `hive`.
    pub compression: Option<Codec>,
    /// Whether to keep to the plain and dictionary encodings, for readers such as Hive 2 that know no others.
    pub plain: bool,
    /// Whether timestamps and decimals take the older forms that Hive needs.
    #[serde(skip)]
    pub is_for_hive: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Codec {
    #[default]
    Zstd,
    Snappy,
    Gzip,
    None,
}
