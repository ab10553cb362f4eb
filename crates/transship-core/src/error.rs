//! The one error type: what went wrong, where, and what to do next.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Decides the exit code, and whether the engine tries again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ErrorKind)]
pub enum Kind {
    /// A wrong call or setting.
    Usage,
    /// The input is malformed, or the destination cannot hold it in any type.
    Data,
    /// A value does not fit its column's type, but another type could hold it.
    Unfit,
    /// The input contradicts what was guessed from a sample. The engine settles the reading and starts again.
    Surprise,
    /// Another writer has opened the same stream.
    Superseded,
    /// The work was given up, because of a signal or of a failure elsewhere.
    Cancelled,
    /// The program that reads our output has ended, as `head` does.
    Closed,
    /// A person must map a value or approve a step first.
    Waiting,
    /// A disk, network or server failed or refused.
    System,
}

/// Where something went wrong, as far as it is known.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Place {
    /// A file or a table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// Within the line, counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub character: Option<u64>,
    /// Counted from 1, where the source has no lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
}

impl Place {
    pub fn source(name: impl Display) -> Self {
        Self { source: Some(name.to_string()), ..Self::default() }
    }

    pub fn line(name: impl Display, line: u64) -> Self {
        Self { line: Some(line), ..Self::source(name) }
    }

    pub fn row(name: impl Display, row: u64) -> Self {
        Self { row: Some(row), ..Self::source(name) }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.source.clone(),
            self.line.map(|line| format!("line {line}")),
            self.character.map(|character| format!("column {character}")),
            self.row.map(|row| format!("row {row}")),
            self.column.as_ref().map(|column| format!("column {column:?}")),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = ErrorDetails)]
struct Details {
    kind: Kind,
    message: String,
    at: Place,
    hints: Vec<String>,
    #[serde(skip)]
    batch_row: Option<usize>,
    #[serde(skip)]
    is_absent: bool,
    #[serde(skip)]
    lacked: Option<String>,
}

impl Error {
    pub fn new(kind: Kind, message: impl Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Details {
            kind,
            message,
            at: Place::default(),
            hints: Vec::new(),
            batch_row: None,
            is_absent: false,
            lacked: None,
        }))
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(Kind::Usage, message)
    }

    /// A place to read has nothing yet. That is a wrong setting, unless something is still to write there.
    pub fn absent(message: impl Display) -> Self {
        let mut error = Self::usage(message);
        error.0.is_absent = true;
        error
    }

    pub fn data(message: impl Display) -> Self {
        Self::new(Kind::Data, message)
    }

    pub fn system(message: impl Display) -> Self {
        Self::new(Kind::System, message)
    }

    pub fn waiting(message: impl Display) -> Self {
        Self::new(Kind::Waiting, message)
    }

    pub fn surprise() -> Self {
        Self::new(Kind::Surprise, "the source changed while it was being read")
            .hint("run the command again once nothing is writing to the source")
    }

    pub fn cancelled() -> Self {
        Self::new(Kind::Cancelled, "the copy was interrupted")
    }

    pub fn superseded(target: impl Display) -> Self {
        Self::new(Kind::Superseded, format!("another run has started writing to {target}"))
            .hint("let it finish, then run this command again")
    }

    /// Describes a failed file operation: `Error::io("read", path, cause)`. A cause that holds an error gives that.
    pub fn io(action: &str, name: impl Display, cause: std::io::Error) -> Self {
        use std::io::ErrorKind::{FileTooLarge, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        if let Some(explained) = cause.get_ref().and_then(|inner| inner.downcast_ref::<Self>()) {
            return explained.clone();
        }
        let error = Self::system(format!("cannot {action} {name}: {cause}"));
        match cause.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => error.hint("free some space there, or use another disk"),
            PermissionDenied | ReadOnlyFilesystem => error.hint("check its owner and permissions, and its folder's"),
            _ => error,
        }
    }

    /// Fills in the parts of the place that are not yet known.
    pub fn at(mut self, place: Place) -> Self {
        let known = &mut self.0.at;
        known.source = known.source.take().or(place.source);
        known.character = if known.line.is_some() { known.character } else { place.character };
        known.line = known.line.or(place.line);
        known.row = known.row.or(place.row);
        known.column = known.column.take().or(place.column);
        self
    }

    /// Passes each of its texts through `rewrite`, to take secrets out.
    pub fn rewritten(mut self, rewrite: impl Fn(&str) -> String) -> Self {
        let Details { message, at, hints, .. } = &mut *self.0;
        [message]
            .into_iter()
            .chain(&mut at.source)
            .chain(&mut at.column)
            .chain(hints)
            .for_each(|text| *text = rewrite(text));
        self
    }

    pub fn prefixed(mut self, start: impl Display) -> Self {
        self.0.message = format!("{start}{}", self.0.message);
        self
    }

    pub fn with_kind(mut self, kind: Kind) -> Self {
        self.0.kind = kind;
        self
    }

    pub fn in_column(mut self, name: &str) -> Self {
        self.0.at.column = Some(name.to_owned());
        self
    }

    /// Marks the row of the batch in hand. The engine asks the source to turn it into a place.
    pub fn in_batch_row(mut self, row: usize) -> Self {
        self.0.batch_row = Some(row);
        self
    }

    /// Names the column that a setting needs, and the rows have not.
    pub fn lacking(mut self, column: &str) -> Self {
        self.0.lacked = Some(column.to_owned());
        self
    }

    pub fn lacked(&self) -> Option<&str> {
        self.0.lacked.as_deref()
    }

    pub fn hint(mut self, hint: impl Display) -> Self {
        self.0.hints.push(hint.to_string());
        self
    }

    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    pub fn is_absent(&self) -> bool {
        self.0.is_absent
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// For a person in a browser.
    pub fn hints_without_shell(&self) -> Vec<String> {
        let needs_shell = |hint: &str| hint.contains("`transship ") || hint.contains("`--");
        self.hints().iter().filter(|hint| !needs_shell(hint)).cloned().collect()
    }

    pub fn hints(&self) -> &[String] {
        &self.0.hints
    }

    pub fn place(&self) -> &Place {
        &self.0.at
    }

    pub fn batch_row(&self) -> Option<usize> {
        self.0.batch_row
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        if self.0.at != Place::default() {
            write!(f, "\n  at {}", self.0.at)?;
        }
        self.0.hints.iter().try_for_each(|hint| write!(f, "\n  hint: {hint}"))
    }
}

impl std::error::Error for Error {}

impl From<arrow_schema::ArrowError> for Error {
    fn from(cause: arrow_schema::ArrowError) -> Self {
        Self::data(cause)
    }
}

/// A value as a message shows it: quoted, with control characters escaped, and cut if long.
pub fn excerpt(value: &[u8]) -> String {
    const SHOWN_BYTES: usize = 60;
    let shown = String::from_utf8_lossy(&value[..value.len().min(SHOWN_BYTES)]);
    if value.len() > SHOWN_BYTES {
        format!("{:?}...", shown.trim_end_matches('\u{fffd}'))
    } else {
        format!("{shown:?}")
    }
}

/// A `--set` flag for a hint, quoted so that it can be pasted into a shell.
pub fn set_flag(key: impl Display, value: impl Display) -> String {
    let setting = format!("{key}={value}");
    if setting.chars().all(|c| c.is_alphanumeric() || "._-=,/".contains(c)) {
        format!("`--set {setting}`")
    } else {
        format!("`--set '{}'`", setting.replace('\'', r"'\''"))
    }
}
