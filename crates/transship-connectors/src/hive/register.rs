//! Brings the metastore's table level with a folder. Every step can be repeated, and the last notes that all were done.
//!
//! The numbers of fields and exceptions are those of Hive's `hive_metastore.thrift`.

use std::collections::HashSet;

use transship_core::{Error, Result};

use super::metastore::{Metastore, Refusal};
use super::table::{Address, Column, OURS, Table};
use super::value::Value;
use super::{partitions, rebuild};

/// The table's parameter that names the commit that it was last brought level with.
const COMMIT: &str = "transship.commit";
const EXTERNAL: &str = "EXTERNAL_TABLE";
const PARQUET: &str = "org.apache.hadoop.hive.ql.io.parquet";
/// The starts of parameters that describe earlier rows or columns, and that Hive and Spark would go on trusting.
const OUTDATED: [&str; 5] =
    ["COLUMN_STATS_ACCURATE", "numRows", "rawDataSize", "spark.sql.statistics.", "spark.sql.sources.schema"];

// A table's fields.
const STORAGE: i16 = 7;
const PARTITION_KEYS: i16 = 8;
const PARAMETERS: i16 = 9;
const KIND: i16 = 12;
// A storage descriptor's.
const COLUMNS: i16 = 1;
pub const LOCATION: i16 = 2;
const INPUT_FORMAT: i16 = 3;
const BUCKET_COLUMNS: i16 = 8;

/// A table as the metastore has it.
pub struct Registered(pub Value);

fn columns_in(list: &Value) -> Vec<Column> {
    list.items().iter().map(|column| (column.field(1).text().to_owned(), column.field(2).text().to_owned())).collect()
}

fn column((name, type_name): &Column) -> Value {
    Value::record([(1, name.as_str().into()), (2, type_name.as_str().into())])
}

/// Those `wanted`, of which the `own` keep their places and comments. With `keeps_all`, so do the other `own`.
fn merged(own: &Value, wanted: &[Column], keeps_all: bool) -> Value {
    let mut new = wanted.to_vec();
    let keep = |own: &Value| match new.iter().position(|(name, _)| name == own.field(1).text()) {
        Some(at) => Some(own.clone().with(2, new.remove(at).1.as_str().into())),
        None => keeps_all.then(|| own.clone()),
    };
    let kept: Vec<Value> = own.items().iter().filter_map(keep).collect();
    Value::records(kept.into_iter().chain(new.iter().map(column)))
}

pub fn is_outdated(parameter: &str) -> bool {
    OUTDATED.iter().any(|start| parameter.starts_with(start))
}

impl Registered {
    /// Fails if the table is there, and is not one that may be altered.
    pub fn find(metastore: &mut Metastore, at: &Address, adopts: bool) -> Result<Option<Self>> {
        const NO_SUCH_TABLE: i16 = 2;
        let found = match metastore.attempt("get_table_req", [Value::record((1..).zip(names(at)))])? {
            Ok(reply) => Some(reply.field(1).clone()),
            Err(Refusal { exception: NO_SUCH_TABLE, .. }) => None,
            // Hive has that call from 2.3 on, and this one up to 4.0.0.
            Err(Refusal { exception: 0, .. }) => metastore.call_unless("get_table", names(at), NO_SUCH_TABLE)?,
            Err(refusal) => return Err(metastore.refused("get_table_req", refusal)),
        };
        found.map(|table| Self(table).alterable(at, adopts)).transpose()
    }

    fn alterable(self, at: &Address, adopts: bool) -> Result<Self> {
        let (storage, version) = (self.0.field(STORAGE), self.0.field(PARAMETERS).entries().get(OURS.0).copied());
        let location = storage.field(LOCATION).text();
        let refuse = |why: &str, hint: &str| {
            Err(Error::usage(format!("the Hive table {at} exists, and {why}"))
                .hint(format!("{hint}, or name another `hive.database`, or rename the stream with `as`")))
        };
        let is_plain =
            storage.field(INPUT_FORMAT).text().starts_with(PARQUET) && storage.field(BUCKET_COLUMNS).items().is_empty();
        if !at.is_at(location) {
            refuse(
                &format!("its rows are in {location:?}, not in {}", at.location),
                "drop it if it is no longer wanted",
            )
        } else if self.0.field(KIND).text() != EXTERNAL || !is_plain {
            refuse("is not an external Parquet table without buckets", "make it one")
        } else if version.is_some_and(|version| version != OURS.1) {
            refuse("a later transship made it", "use that version")
        } else if version.is_none() && !adopts {
            refuse("transship did not make it", "to let transship alter it, set `hive.adopt: true`")
        } else {
            Ok(self)
        }
    }

    pub fn commit(&self) -> Option<&str> {
        self.0.field(PARAMETERS).entries().get(COMMIT).copied()
    }

    fn columns(&self) -> Vec<Column> {
        columns_in(self.0.field(STORAGE).field(COLUMNS))
    }

    pub fn partition_names(&self) -> Vec<String> {
        columns_in(self.0.field(PARTITION_KEYS)).into_iter().map(|(name, _)| name).collect()
    }

    fn with_columns(&self, wanted: &[Column], keeps_all: bool) -> Self {
        let storage = self.0.field(STORAGE);
        let columns = merged(storage.field(COLUMNS), wanted, keeps_all);
        Self(self.0.clone().with(STORAGE, storage.clone().with(COLUMNS, columns)))
    }

    fn noting(&self, commit: &str) -> Value {
        let mut parameters = self.0.field(PARAMETERS).entries();
        parameters.retain(|name, _| !is_outdated(name));
        parameters.extend([OURS, (COMMIT, commit)]);
        self.0.clone().with(PARAMETERS, Value::text_map(parameters))
    }
}

pub fn names(at: &Address) -> [Value; 2] {
    [at.database.as_str().into(), at.name.as_str().into()]
}

/// What is done to one table.
pub struct Registration<'a> {
    pub metastore: &'a mut Metastore,
    pub table: &'a Table<'a>,
    pub adopts: bool,
    /// Whether the commit replaced all rows. Only then does a table lose columns, and never as it is adopted.
    pub replaces: bool,
    /// The commit before this one, and the folders whose rows have changed since, where that is known.
    pub changed: Option<(String, HashSet<String>)>,
}

impl Registration<'_> {
    pub fn run(&mut self, commit: &str) -> Result<()> {
        let Table { at, columns, partition_keys, .. } = self.table;
        let found = match Registered::find(self.metastore, at, self.adopts)? {
            None => rebuild::finish(self.metastore, at)?,
            found => found,
        };
        let known = found.as_ref().and_then(Registered::commit);
        let changed = self.changed.take().filter(|(since, _)| Some(since.as_str()) == known).map(|(_, own)| own);
        match &found {
            None => self.create()?,
            Some(found) => {
                let keeps_all = !self.replaces || known.is_none_or(str::is_empty);
                if found.partition_names().iter().eq(partition_keys.iter().map(|(name, _)| name)) {
                    let keys = merged(found.0.field(PARTITION_KEYS), partition_keys, false);
                    self.alter(found, Registered(found.with_columns(columns, keeps_all).0.with(PARTITION_KEYS, keys)))?;
                } else {
                    let table = self.partitioned(&found.with_columns(columns, false));
                    let staying: Vec<&str> =
                        columns.iter().chain(partition_keys).map(|(name, _)| name.as_str()).collect();
                    rebuild::rebuild(self.metastore, at, table, &staying)?;
                }
            }
        }
        let gone = || Error::system(format!("the Hive table {at} was dropped while it was being registered"));
        let found = Registered::find(self.metastore, at, self.adopts)?.ok_or_else(gone)?;
        if !partition_keys.is_empty() {
            partitions::level(self.metastore, self.table, found.0.field(STORAGE), changed.as_ref())?;
        }
        let [database, name] = names(at);
        self.metastore.call("alter_table", [database, name, found.noting(commit)]).map(drop)
    }

    fn partitioned(&self, table: &Registered) -> Value {
        table.noting("").with(PARTITION_KEYS, Value::records(self.table.partition_keys.iter().map(column)))
    }

    fn create(&mut self) -> Result<()> {
        const NO_SUCH_DATABASE: i16 = 1;
        const EXISTS: i16 = 1;
        let (Table { at, columns, .. }, [database, name]) = (self.table, names(self.table.at));
        let class = |name: &str| Value::from(format!("{PARQUET}.{name}").as_str());
        let serde = Value::record([
            (2, class("serde.ParquetHiveSerDe")),
            (3, Value::text_map([("serialization.format", "1")])),
        ]);
        let storage = Value::record([
            (COLUMNS, Value::records([])),
            (LOCATION, at.location.as_str().into()),
            (INPUT_FORMAT, class("MapredParquetInputFormat")),
            (4, class("MapredParquetOutputFormat")),
            (6, Value::I32(-1)),
            (7, serde),
            (BUCKET_COLUMNS, Value::texts(&[""; 0])),
            (9, Value::records([])),
            (10, Value::text_map([])),
        ]);
        let new = Registered(Value::record([
            (1, name),
            (2, database.clone()),
            (3, self.metastore.user.as_str().into()),
            (STORAGE, storage),
            // Without this parameter too, dropping the table would delete its files.
            (PARAMETERS, Value::text_map([("EXTERNAL", "TRUE")])),
            (KIND, EXTERNAL.into()),
        ]));
        if self.metastore.call_unless("get_database", [database.clone()], NO_SUCH_DATABASE)?.is_none() {
            self.metastore.call_unless("create_database", [Value::record([(1, database)])], EXISTS)?;
        }
        let table = self.partitioned(&new.with_columns(columns, false));
        self.metastore.call_unless("create_table", [table], EXISTS).map(drop)
    }

    /// The partitions' columns change too, or Hive would read a new one as null there.
    fn alter(&mut self, found: &Registered, wanted: Registered) -> Result<()> {
        const METHOD: &str = "alter_table_with_cascade";
        const INVALID: i16 = 1;
        let ([database, name], before, after) = (names(self.table.at), found.columns(), wanted.columns());
        if before == after && found.0.field(PARTITION_KEYS) == wanted.0.field(PARTITION_KEYS) {
            return Ok(());
        }
        let arguments = [database.clone(), name.clone(), wanted.noting(""), Value::Bool(true)];
        match self.metastore.attempt(METHOD, arguments.clone())? {
            // It takes the files to be of the earlier types, but they were written again. So the columns from the first
            // that differs are removed and then added, which keeps the table and its grants.
            Err(Refusal { exception: INVALID, message }) if message.contains("incompatible") => {
                let same = before.iter().zip(&after).take_while(|(before, after)| before == after).count();
                self.metastore
                    .call("alter_table", [database, name, found.with_columns(&after[..same], false).noting("")])?;
                self.metastore.call(METHOD, arguments).map(drop)
            }
            reply => reply.map(drop).map_err(|refusal| self.metastore.refused(METHOD, refusal)),
        }
    }
}
