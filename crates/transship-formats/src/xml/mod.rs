//! XML documents. Each row is turned into JSON, in a shape that holds for the whole input, and read as that.

mod entities;
mod fault;
mod layout;
mod namespaces;
mod outline;
mod path;
mod read;
mod row;
mod typing;
mod walk;

use schemars::JsonSchema;
use serde::Deserialize;

pub use path::ElementPath;
pub use read::open;

use crate::Encoding;

const ROWS_SETTING: &str = "from.xml.rows";

/// How XML files are read.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct XmlOptions {
    /// The elements that are the rows, such as `billStatus/bill`. See [xml.md](xml.md).
    #[schemars(with = "Option<String>")]
    pub rows: Option<ElementPath>,
    /// Elements that are lists even if the input never repeats them, such as `item`, `name/given` or `*`.
    #[schemars(with = "Vec<String>")]
    pub lists: Vec<ElementPath>,
    /// Elements that are objects, with their text under `#text`, even if the input gives them no attribute or child.
    #[schemars(with = "Vec<String>")]
    pub objects: Vec<ElementPath>,
    /// Elements whose content is kept as one text, with its markup.
    #[schemars(with = "Vec<String>")]
    pub raw: Vec<ElementPath>,
    /// The file's text encoding, such as `windows-1252`, if it is not the one that the file declares.
    pub encoding: Option<Encoding>,
}
