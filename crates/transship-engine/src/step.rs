//! The options of a step. Flags, the project file and the library all fill in these structs.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use transship_connectors::Connection;
use transship_core::{Error, Mode, Ref, Result, Secret, Sql, Stream, StreamName, WholeRows};
use transship_formats::Format;
use transship_transform::ColumnRules;
use transship_transform::nested::Nesting;
use transship_transform::protect::{Protect, Reveal};

use crate::arrivals::ArrivalOptions;
use crate::attachments::Attachment;
use crate::checks::Check;
use crate::cursor::Lookback;
use crate::lookup::Lookup;
use crate::mapping::Mappings;
use crate::records::{Intake, Keeping};
use crate::sample::Sample;
use crate::settings::Mask;
use crate::singer::{Portion, ReplicationMethod};

/// Moves streams from one connection to another.
#[derive(Debug, Clone, Default)]
pub struct Step {
    pub from: Connection,
    pub to: Connection,
    /// The format that is written, where no extension names it.
    pub format: Option<Format>,
    /// Which streams to move, by name or pattern, each with all its options. Where several match, a plain name wins,
    /// and then the last pattern.
    pub streams: Vec<(String, StreamOptions)>,
    /// For every stream, if `streams` names none or only leaves some out.
    pub options: StreamOptions,
    /// Moves only some roots, and the rows that belong to them.
    pub sample: Option<Sample>,
    /// Whether it waits until a person has approved its rows.
    pub approve: bool,
    /// Whether it ends once it has taken the messages that its queues had, rather than wait for more.
    pub drain: bool,
    pub arrivals: ArrivalOptions,
    /// The project's, if a stream has `map`.
    pub mappings: Option<Mappings>,
    /// The connections that its options name, and that SQL may name as in `connection.stream`.
    pub connections: IndexMap<String, Connection>,
    /// For a copy, how it was called. That is sealed with its rejects, so that they can be retried.
    pub call: Option<Secret>,
    /// Takes the secrets in its settings out of what a server says.
    pub mask: Mask,
    /// Set by the engine, in the place of `to`, while it reads the source into records.
    #[doc(hidden)]
    pub intake: Option<Intake>,
    /// Set by the engine, for a step with `protect` or `reveal` and those that it makes of one.
    #[doc(hidden)]
    pub custody: Option<std::sync::Arc<crate::protect::Custody>>,
    /// Set by the engine, for a step of a `run` or a `copy` that goes to a cluster.
    #[doc(hidden)]
    pub cluster: Option<std::sync::Arc<crate::cluster::Remote>>,
}

/// How one stream is moved.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StreamOptions {
    /// The stream's name in the destination.
    #[serde(rename = "as")]
    pub rename: Option<String>,
    /// `append`, `replace` or `merge`. Without it, rows are written only where there are none, or only this step's.
    pub mode: Option<Mode>,
    /// The columns that identify a row, if the source does not say.
    pub key: Vec<String>,
    /// For each column that names a row of another stream, that stream: `jobs`, or `jobs(code)` if not by its key, or `none`.
    pub refs: IndexMap<String, String>,
    /// A query for the source database itself, whose result is read.
    pub query: Option<Sql>,
    /// A column that grows as rows are added or changed. Only rows beyond the last run's are moved.
    pub cursor: Option<String>,
    /// How far before the cursor's last value to read again, such as `2h` or `1000`. For moments it is `10m`.
    #[schemars(with = "Option<String>")]
    pub lookback: Option<Lookback>,
    /// How a tap sends the stream, if not as its catalog says: `full_table`, `incremental` or `log_based`.
    pub replication_method: Option<ReplicationMethod>,
    /// The field by which a tap sends only the rows from its bookmark on.
    pub replication_key: Option<String>,
    /// Whether to take each file only once.
    pub new_files: bool,
    /// Keeps each record by its key, with its fixes: `true`, or these settings. See [records.md](records.md).
    pub records: Keeping,
    /// Which columns to move, by name or pattern. `!` leaves out.
    pub select: Vec<String>,
    /// For each column a type, where the inferred one will not do, or a map with `type`, `as` and `format`.
    pub columns: ColumnRules,
    /// For each column that links to a file, where to keep that file. See [attachments.md](attachments.md).
    pub attachments: IndexMap<String, Attachment>,
    /// A query whose result is moved. It sees the step's source streams by name, and others as `connection.stream`.
    pub sql: Option<Sql>,
    /// A program that the rows are piped through, as a list of its arguments, or these settings. See [plugins.md](plugins.md).
    pub command: Option<transship_connectors::singer::program::Filter>,
    /// The transforms of [plugins](plugins.md), each with its options.
    #[schemars(with = "Option<serde_json::Value>")]
    pub transform: crate::plugin::Transforms,
    /// For each column, the table or service that normalises its values. See [lookups.md](lookups.md).
    pub lookup: IndexMap<String, Lookup>,
    /// For each column, the list in the mapping workbook that translates its values. See [mappings.md](mappings.md).
    pub map: IndexMap<String, String>,
    /// What must hold for every row: an SQL condition, `not_null(columns)`, `unique(columns)` or `no_orphans`.
    pub checks: Vec<Sql>,
    /// For each column a rule, such as `token`, and for `"*"` `keep` or `drop`. See [protection.md](protection.md).
    #[schemars(with = "Option<IndexMap<String, serde_json::Value>>")]
    pub protect: Option<Protect>,
    /// The columns whose tokens and encrypted values are turned back, or `"*"`. The destination must be `on_site`.
    #[schemars(with = "Option<serde_json::Value>")]
    pub reveal: Reveal,
    /// What becomes of objects and lists: `keep`, `flatten`, `json`, or child `tables`.
    pub nested: Nesting,
    /// Whether the columns may change from run to run: `evolve` or `freeze`.
    pub schema: SchemaRule,
    /// What a bad row does: `stop` the step, or `reject` it, which sets it aside and is the default from a queue and to an API.
    pub on_error: Option<OnError>,
    /// The columns whose values name a folder's sub-folders.
    pub partition_by: Vec<String>,
    /// Whether a source without rows may replace rows.
    pub allow_empty: bool,
    /// Set by the engine, for each commit of a tap's messages.
    #[serde(skip)]
    pub portion: Option<Portion>,
    /// Set by the engine, for each commit of a queue's messages.
    #[serde(skip)]
    pub tracer: Option<crate::endless::Tracer>,
    /// Set by the engine, for rows that go into records.
    #[serde(skip)]
    pub whole_rows: WholeRows,
    /// Set by the engine, for tombstones: [`transship_core::Load::removes`].
    #[serde(skip)]
    pub removes: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SchemaRule {
    /// Columns are added and widened as needed.
    #[default]
    Evolve,
    /// A column that comes, goes or needs another type stops the step.
    Freeze,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    /// Nothing more is written.
    Stop,
    /// The row is set aside with its cause, and the rest are written.
    Reject,
}

/// `a, b` as two names.
pub(crate) fn split_names(names: &str) -> Vec<String> {
    names.split(',').map(|name| name.trim().trim_matches('"').to_owned()).filter(|name| !name.is_empty()).collect()
}

impl Step {
    pub fn new(from: &str, to: &str) -> Self {
        Self { from: Connection::new(from), to: Connection::new(to), ..Self::default() }
    }

    /// The connections that its options give by a name, a URL or a path, apart from `from` and `to`.
    pub(crate) fn named_connections(&self) -> Vec<String> {
        let of_stream = |own: &StreamOptions| -> Vec<String> {
            let files = own.attachments.values().flat_map(Attachment::connections);
            files.chain(own.lookup.values().flat_map(Lookup::connections)).cloned().collect()
        };
        let of_streams = self.streams.iter().map(|(_, own)| own).chain([&self.options]).flat_map(of_stream);
        let described = self.from.streams.values().flat_map(|endpoint| endpoint.attachments.values());
        let of_streams = of_streams.chain(described.flat_map(Attachment::connections).cloned());
        of_streams.chain(self.to.named_connections().cloned()).chain(self.arrivals.archive.clone()).collect()
    }

    pub(crate) fn takes_new_files(&self) -> bool {
        self.streams.iter().map(|(_, own)| own).chain([&self.options]).any(|options| options.new_files)
    }

    /// For a step that others follow.
    pub(crate) fn refuse_followers(&self, name: &str) -> Result<()> {
        if !self.from.is_endless() || self.drain {
            return Ok(());
        }
        Err(Error::usage(format!(
            "the step {name:?} reads a queue and never ends, so it must be the last of its pipeline"
        ))
        .hint("move it to the end, or give it `drain: true`"))
    }

    /// Refuses what is wrong whatever the source holds.
    pub fn validate(&self) -> Result<()> {
        crate::arrivals::validate(self)?;
        crate::attachments::validate(self)?;
        crate::endless::validate(self)?;
        crate::protect::validate(self)?;
        crate::command::validate(self)?;
        crate::views::validate(&self.from)?;
        self.streams.iter().map(|(_, options)| options).chain([&self.options]).try_for_each(StreamOptions::validate)
    }
}

impl StreamOptions {
    /// Refuses wrong SQL, and options that contradict each other.
    pub fn validate(&self) -> Result<()> {
        self.sql.iter().try_for_each(|sql| transship_sql::tables(sql).map(drop))?;
        self.checks.iter().try_for_each(|check| Check::parse(check).validate())?;
        self.lookup.iter().try_for_each(|(column, lookup)| lookup.validate(column))?;
        self.records.validate(self)?;
        self.transform.validate()?;
        if self.is_incremental() && self.mode == Some(Mode::Replace) {
            return Err(Error::usage("an incremental read cannot replace, since it brings only some of the rows")
                .hint("leave `mode` out: it merges with a key, and appends without one"));
        }
        if self.new_files && self.query.is_some() {
            return Err(Error::usage("`new_files` reads files, and `query` a database").hint("remove one of them"));
        }
        Ok(())
    }

    pub(crate) fn is_incremental(&self) -> bool {
        self.cursor.is_some() || self.new_files || self.portion.as_ref().is_some_and(|own| !own.bookmark.is_whole)
    }

    pub(crate) fn is_computed(&self) -> bool {
        self.sql.is_some() || self.query.is_some()
    }

    /// Whether other rows go on than were read.
    pub(crate) fn makes_rows(&self) -> bool {
        self.sql.is_some() || self.command.is_some()
    }

    pub(crate) fn rejects(&self) -> bool {
        self.on_error == Some(OnError::Reject)
    }

    /// The name that a column of the source goes on under.
    pub(crate) fn renamed(&self, name: &str) -> String {
        let rule = self.columns.get(name).or_else(|| {
            self.columns.iter().find(|(known, _)| known.to_lowercase() == name.to_lowercase()).map(|(_, rule)| rule)
        });
        rule.and_then(|rule| rule.0.rename.clone()).unwrap_or_else(|| name.to_owned())
    }

    /// The key that is set, or else the source's. `a,b` is two columns, unless `is_column` says that one is called that.
    pub(crate) fn key_of(&self, stream: &Stream, is_column: impl Fn(&str) -> bool) -> Vec<String> {
        if self.key.is_empty() {
            return stream.key.iter().map(|name| self.renamed(name)).collect();
        }
        let parts = self.key.iter().flat_map(|key| if is_column(key) { vec![key.clone()] } else { split_names(key) });
        parts.map(|name| if is_column(&name) { name } else { self.renamed(&name) }).collect()
    }

    fn declared_refs(&self) -> Vec<Ref> {
        let parse = |(columns, parent): (&String, &String)| {
            let (parent, its) =
                parent.trim().strip_suffix(')').and_then(|open| open.split_once('(')).unwrap_or((parent, ""));
            Ref {
                columns: split_names(columns),
                parent: StreamName::dotted(parent.trim()),
                parent_columns: split_names(its),
            }
        };
        self.refs.iter().map(parse).collect()
    }

    /// Those that are set, and the source's for other columns.
    pub(crate) fn refs_of(&self, stream: &Stream) -> Vec<Ref> {
        let mut refs = self.declared_refs();
        for own in &stream.refs {
            let columns: Vec<String> = own.columns.iter().map(|name| self.renamed(name)).collect();
            if !refs.iter().any(|set| set.columns == columns) {
                refs.push(Ref { columns, ..own.clone() });
            }
        }
        refs.retain(|own| own.parent != StreamName::plain("none"));
        refs
    }
}
