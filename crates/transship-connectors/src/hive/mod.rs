//! A folder whose streams are external Hive tables.

mod destination;
mod endpoints;
mod metastore;
mod options;
mod partitions;
mod rebuild;
mod register;
mod table;
mod transport;
mod types;
mod value;

use transship_core::{Destination, Error, Result};
use transship_formats::parquet::Codec;
use transship_formats::{Output, Syntax};

use self::destination::Tables;
pub(crate) use self::endpoints::Endpoints;
pub use self::options::Hive;
use crate::files::{Folder, Location};
use crate::{Connection, Context};

/// Hive's own aim for the files that it merges.
const FILE_BYTES: u64 = 256 << 20;

impl Hive {
    pub(crate) fn database(&self) -> Result<String> {
        let name = self.database.as_deref().unwrap_or("default");
        if name.is_empty() || !name.chars().all(types::is_word) {
            return Err(Error::usage(format!("Hive does not allow a database to be called {name:?}"))
                .hint("use only letters, digits and _ in `hive.database`"));
        }
        Ok(name.to_lowercase())
    }
}

/// A folder as a destination, with what the connection's `hive` and `file_size` ask of it.
pub(crate) fn folder(
    root: Location,
    mut output: Output,
    connection: &Connection,
    context: &Context,
) -> Result<Box<dyn Destination>> {
    let file_bytes = |usual| connection.file_size.map_or(usual, |size| size.0.max(1));
    let Some(hive) = &connection.hive else {
        return Ok(Box::new(Folder::new(root, None, output, context).with_file_bytes(file_bytes(u64::MAX))));
    };
    if output.format.syntax != Syntax::Parquet {
        return Err(Error::usage(format!("`hive` writes Parquet, not {}", output.format)).hint("leave `format` out"));
    }
    // Hive 2 knows neither zstd nor the newer encodings.
    (output.parquet.is_for_hive, output.parquet.plain) = (true, true);
    output.parquet.compression.get_or_insert(Codec::Snappy);
    let folder = Folder::new(root.clone(), None, output, context).with_file_bytes(file_bytes(FILE_BYTES));
    Ok(Box::new(Tables::new(folder, &root, connection, hive)?))
}
