//! Brings the metastore's table level with a folder. Every step can be repeated, and the last notes that all were done.
//!
//! The numbers of fields and exceptions are those of Hive's `hive_metastore.thrift`.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use transship_core::{Error, Result};

use super::metastore::{Metastore, Refusal};
use super::table::{Address, Column, OURS, Table};
use super::value::Value;
use crate::files::hive;

/// The table's parameter that names the commit that it was last brought level with.
const COMMIT: &str = "transship.commit";
const EXTERNAL: &str = "EXTERNAL_TABLE";
const PARQUET: &str = "org.apache.hadoop.hive.ql.io.parquet";
const PARTITIONS_A_CALL: usize = 500;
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
const LOCATION: i16 = 2;
const INPUT_FORMAT: i16 = 3;
const BUCKET_COLUMNS: i16 = 8;
// A partition's.
const VALUES: i16 = 1;
const PARTITION_STORAGE: i16 = 6;

/// A table as the metastore has it.
pub struct Registered(Value);

fn columns_in(list: &Value) -> Vec<Column> {
    list.items().iter().map(|column| (column.field(1).text().to_owned(), column.field(2).text().to_owned())).collect()
}

fn column((name, type_name): &Column) -> Value {
    Value::record([(1, name.as_str().into()), (2, type_name.as_str().into())])
}

/// Those of a partition's folder, or of its name in the metastore.
fn values(folder: &str) -> Vec<String> {
    let partitions = hive::partitions(&Path::new(folder).join("file"));
    partitions.into_iter().map(|(_, value)| value.unwrap_or_else(|| hive::NULL.to_owned())).collect()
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

    /// Columns keep their places and comments, and new ones come last. With `keeps_all`, so do those that no file has.
    fn with_columns(&self, wanted: &[Column], keeps_all: bool) -> Self {
        let (storage, mut new) = (self.0.field(STORAGE), wanted.to_vec());
        let keep = |own: &Value| match new.iter().position(|(name, _)| name == own.field(1).text()) {
            Some(at) => Some(own.clone().with(2, new.remove(at).1.as_str().into())),
            None => keeps_all.then(|| own.clone()),
        };
        let kept: Vec<Value> = storage.field(COLUMNS).items().iter().filter_map(keep).collect();
        let columns = Value::records(kept.into_iter().chain(new.iter().map(column)));
        Self(self.0.clone().with(STORAGE, storage.clone().with(COLUMNS, columns)))
    }

    fn noting(&self, commit: &str) -> Value {
        let mut parameters = self.0.field(PARAMETERS).entries();
        parameters.retain(|name, _| !OUTDATED.iter().any(|start| name.starts_with(start)));
        parameters.extend([OURS, (COMMIT, commit)]);
        self.0.clone().with(PARAMETERS, Value::text_map(parameters))
    }
}

fn names(at: &Address) -> [Value; 2] {
    [at.database.as_str().into(), at.name.as_str().into()]
}

/// What is done to one table.
pub struct Registration<'a> {
    pub metastore: &'a mut Metastore,
    pub table: &'a Table<'a>,
    pub adopts: bool,
    /// Whether the commit replaced all rows. Only then does a table lose columns, and never as it is adopted.
    pub replaces: bool,
}

impl Registration<'_> {
    pub fn run(&mut self, commit: &str) -> Result<()> {
        let Table { at, columns, partition_keys, .. } = self.table;
        match Registered::find(self.metastore, at, self.adopts)? {
            None => self.create(None)?,
            Some(found) if columns_in(found.0.field(PARTITION_KEYS)) != *partition_keys => self.create(Some(&found))?,
            Some(found) => {
                let keeps_all = !self.replaces || found.commit().is_none_or(str::is_empty);
                self.change_columns(&found, found.with_columns(columns, keeps_all))?;
            }
        }
        let gone = || Error::system(format!("the Hive table {at} was dropped while it was being registered"));
        let found = Registered::find(self.metastore, at, self.adopts)?.ok_or_else(gone)?;
        if !partition_keys.is_empty() {
            self.level_partitions(found.0.field(STORAGE))?;
        }
        let [database, name] = names(at);
        self.metastore.call("alter_table", [database, name, found.noting(commit)]).map(drop)
    }

    /// In the place of an `earlier` table, whose files, owner and parameters stay.
    fn create(&mut self, earlier: Option<&Registered>) -> Result<()> {
        const NO_SUCH_DATABASE: i16 = 1;
        const EXISTS: i16 = 1;
        let (Table { at, columns, partition_keys, .. }, [database, name]) = (self.table, names(self.table.at));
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
            (1, name.clone()),
            (2, database.clone()),
            (3, self.metastore.user.as_str().into()),
            (STORAGE, storage),
            // Without this parameter too, dropping the table would delete its files.
            (PARAMETERS, Value::text_map([("EXTERNAL", "TRUE")])),
            (KIND, EXTERNAL.into()),
        ]));
        let table = earlier.unwrap_or(&new).with_columns(columns, false).noting("");
        if earlier.is_some() {
            self.metastore.call("drop_table", [database, name, Value::Bool(false)])?;
        } else if self.metastore.call_unless("get_database", [database.clone()], NO_SUCH_DATABASE)?.is_none() {
            self.metastore.call_unless("create_database", [Value::record([(1, database)])], EXISTS)?;
        }
        let table = table.with(PARTITION_KEYS, Value::records(partition_keys.iter().map(column)));
        self.metastore.call_unless("create_table", [table], EXISTS).map(drop)
    }

    /// The partitions' columns change too, or Hive would read a new one as null there.
    fn change_columns(&mut self, found: &Registered, wanted: Registered) -> Result<()> {
        const METHOD: &str = "alter_table_with_cascade";
        const INVALID: i16 = 1;
        let ([database, name], before, after) = (names(self.table.at), found.columns(), wanted.columns());
        if before == after {
            return Ok(());
        }
        match self.metastore.attempt(METHOD, [database, name, wanted.noting(""), Value::Bool(true)])? {
            // It takes the files to be of the earlier types, but they were written again.
            Err(Refusal { exception: INVALID, message }) if message.contains("incompatible") => {
                self.create(Some(found))
            }
            reply => reply.map(drop).map_err(|refusal| self.metastore.refused(METHOD, refusal)),
        }
    }

    fn level_partitions(&mut self, storage: &Value) -> Result<()> {
        let (at, [database, name]) = (self.table.at, names(self.table.at));
        let listed = self.metastore.call("get_partition_names", [database.clone(), name.clone(), Value::I16(-1)])?;
        let mut known: HashMap<Vec<String>, &str> =
            listed.items().iter().map(|own| (values(own.text()), own.text())).collect();
        let new: Vec<&String> =
            self.table.partitions.iter().filter(|folder| known.remove(&values(folder)).is_none()).collect();
        let request = |rest: [Value; 3]| [Value::record((1..).zip(names(at).into_iter().chain(rest)))];
        for emptied in known.values().collect::<Vec<_>>().chunks(PARTITIONS_A_CALL) {
            let found = self
                .metastore
                .call("get_partitions_by_names", [database.clone(), name.clone(), Value::texts(emptied)])?;
            // One that somebody added for files elsewhere stays.
            let inside =
                found.items().iter().filter(|own| at.holds(own.field(PARTITION_STORAGE).field(LOCATION).text()));
            let values_of =
                |own: &Value| own.field(VALUES).items().iter().map(|value| value.text().to_owned()).collect();
            let inside: HashSet<Vec<String>> = inside.map(values_of).collect();
            let dropped: Vec<&str> = inside.iter().filter_map(|values| known.get(values).copied()).collect();
            if !dropped.is_empty() {
                let (deletes_files, if_exists) = (Value::Bool(false), Value::Bool(true));
                let by_names = Value::record([(1, Value::texts(&dropped))]);
                self.metastore.call("drop_partitions_req", request([by_names, deletes_files, if_exists]))?;
            }
        }
        for folders in new.chunks(PARTITIONS_A_CALL) {
            let partition = |folder: &&String| {
                let storage = storage.clone().with(LOCATION, format!("{}/{folder}", at.location).as_str().into());
                let fields = [(VALUES, Value::texts(&values(folder))), (2, database.clone()), (3, name.clone())];
                Value::record(fields).with(PARTITION_STORAGE, storage).with(7, Value::text_map([]))
            };
            let (if_not_exists, needs_result) = (Value::Bool(true), Value::Bool(false));
            let partitions = Value::records(folders.iter().map(partition));
            self.metastore.call("add_partitions_req", request([partitions, if_not_exists, needs_result]))?;
        }
        Ok(())
    }
}
