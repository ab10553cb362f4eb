//! One table's worth of rows in a connection.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// `orders`, or `sales.orders` outside a database's default schema.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StreamName {
    pub schema: Option<String>,
    pub table: String,
}

impl StreamName {
    /// A name in which a dot is only a dot.
    pub fn plain(table: impl Into<String>) -> Self {
        Self { schema: None, table: table.into() }
    }

    /// A name whose first dot follows the schema.
    pub fn dotted(name: &str) -> Self {
        match name.split_once('.') {
            Some((schema, table)) if !schema.is_empty() && !table.is_empty() => {
                Self { schema: Some(schema.to_owned()), table: table.to_owned() }
            }
            _ => Self::plain(name),
        }
    }
}

impl Display for StreamName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.table),
            None => f.write_str(&self.table),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Stream {
    pub name: StreamName,
    /// Another name that selects it, such as `public.orders`.
    pub alias: Option<String>,
    /// Read only when named in full: a view, or one partition of a table.
    pub only_by_name: bool,
    /// The columns that identify a row.
    pub key: Vec<String>,
    /// Whether the source guarantees that `key` never repeats and is never null.
    pub key_is_enforced: bool,
    pub refs: Vec<Ref>,
    /// Whether the source says that this is all there is, so that no rows may replace some.
    pub may_be_empty: bool,
    /// A guess at the size, in the unit of [`crate::Split::weight`].
    pub weight: u64,
    /// Changes when the content does. Empty for a database, whose finished read counts as unchanged.
    pub revision: String,
}

/// Columns whose values name a row of another stream.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ref {
    pub columns: Vec<String>,
    pub parent: StreamName,
    /// Empty for the parent's key.
    pub parent_columns: Vec<String>,
}

impl Stream {
    pub fn new(name: StreamName, weight: u64) -> Self {
        Self {
            name,
            alias: None,
            only_by_name: false,
            key: Vec::new(),
            key_is_enforced: false,
            refs: Vec::new(),
            may_be_empty: false,
            weight,
            revision: String::new(),
        }
    }
}

/// Something that a person should know about a run that succeeded.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub struct Notice {
    pub message: String,
    /// Whether a setting might give a better result. Such notices are shown even in quiet runs.
    pub warning: bool,
    /// The column, if the notice says why it was read as text.
    #[serde(skip)]
    pub text_column: Option<String>,
}

impl Notice {
    pub fn note(message: impl Display) -> Self {
        Self { message: message.to_string(), warning: false, text_column: None }
    }

    pub fn warning(message: impl Display) -> Self {
        Self { warning: true, ..Self::note(message) }
    }

    /// Says which step or stream it is about.
    pub fn about(self, subject: &str) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}
