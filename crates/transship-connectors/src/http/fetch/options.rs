//! How a project file describes the files that rows link to.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::http::Size;
use crate::http::client::Allowed;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Attachment {
    /// The folder that keeps the files: a file connection's name, a path or a URL.
    pub to: Option<String>,
    /// The new column with each file's `path`, `name`, `size`, `type` and `sha256`.
    #[serde(rename = "as")]
    pub column: Option<String>,
    /// The folder that the rows' paths start from, or the API that their links belong to, if it is not the step's source.
    pub from: Option<String>,
    /// A link or a path that is made of columns, such as `files/{id}/download`.
    pub get: Option<String>,
    /// The column that has the file's name.
    pub name: Option<String>,
    /// The columns that change when a row's file does. With a key, they count in place of the link.
    pub version: Vec<String>,
    /// The request that gives one row again when its link has expired, such as `files/{id}`.
    pub refresh: Option<String>,
    /// The size of the largest file, if not `16 GB`, or `2 GB` where the server announces none.
    #[schemars(with = "Option<String>")]
    pub max_size: Option<Size>,
    /// The private hosts, addresses or ranges that links may lead to.
    #[schemars(with = "Vec<String>")]
    pub allow: Vec<Allowed>,
    /// What a file that cannot be fetched does: `flag` the run, only `warn`, `reject` its row, or `stop` the step.
    pub on_missing: Option<OnMissing>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnMissing {
    /// The row goes on without the file, and the exit code is 3 until that has come.
    #[default]
    Flag,
    /// The same with exit code 0.
    Warn,
    /// The row is set aside.
    Reject,
    /// No row is written.
    Stop,
}

impl Attachment {
    /// With the options of `base` where it has none.
    pub fn over(self, base: Self) -> Self {
        Self {
            to: self.to.or(base.to),
            column: self.column.or(base.column),
            from: self.from.or(base.from),
            get: self.get.or(base.get),
            name: self.name.or(base.name),
            version: if self.version.is_empty() { base.version } else { self.version },
            refresh: self.refresh.or(base.refresh),
            max_size: self.max_size.or(base.max_size),
            allow: if self.allow.is_empty() { base.allow } else { self.allow },
            on_missing: self.on_missing.or(base.on_missing),
        }
    }

    /// The connections that it names.
    pub fn connections(&self) -> Vec<&String> {
        self.to.iter().chain(&self.from).collect()
    }
}
