//! What a stream's folder is as a Hive table, and the DDL that says so.

use transship_core::{Error, Result};

use super::types;
use crate::files::Contents;

/// The table's parameter that marks it as ours. Its value is the version of this convention.
pub const OURS: (&str, &str) = ("transship.table", "1");

/// A name and a type.
pub type Column = (String, String);

/// Which table a stream is, and where.
#[derive(Debug)]
pub struct Address {
    pub database: String,
    pub name: String,
    pub location: String,
}

pub struct Table<'a> {
    pub at: &'a Address,
    pub columns: Vec<Column>,
    pub partition_keys: Vec<Column>,
    /// Each partition's folder, within the table's.
    pub partitions: Vec<String>,
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.database, self.name)
    }
}

impl Address {
    /// Hadoop writes `file:/a` for `file:///a`, drops a last slash, and may leave out the usual port.
    fn comparable(url: &str) -> String {
        let url = url.replacen(":///", ":/", 1);
        let path_start = url.find("://").and_then(|at| url[at + 3..].find('/').map(|slash| at + 3 + slash));
        let (server, path) = url.split_at(path_start.unwrap_or(0));
        format!("{}{}/", server.to_lowercase().trim_end_matches(":8020"), path.trim_end_matches('/'))
    }

    /// Whether `location` is that of this folder within the table's.
    pub fn has_at(&self, folder: &str, location: &str) -> bool {
        Self::comparable(location) == Self::comparable(&format!("{}/{folder}", self.location))
    }

    pub fn is_at(&self, location: &str) -> bool {
        Self::comparable(location) == Self::comparable(&self.location)
    }

    pub fn holds(&self, location: &str) -> bool {
        Self::comparable(location).starts_with(&Self::comparable(&self.location))
    }
}

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Hive's shells cut a script at every semicolon, and fill in every `${}`.
fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'").replace(';', r"\073").replace('$', r"\044"))
}

fn declared(columns: &[Column]) -> String {
    let declare = |(name, type_name): &Column| {
        // A struct's members are the words before its colons.
        let part = |part: &str| match part.strip_suffix(':') {
            Some(member) => format!("{}:", quoted(member)),
            None => part.to_owned(),
        };
        format!("  {} {}", quoted(name), type_name.split_inclusive(['<', ',', ':']).map(part).collect::<String>())
    };
    format!("(\n{}\n)", columns.iter().map(declare).collect::<Vec<_>>().join(",\n"))
}

pub fn unreadable_column(name: &str) -> Error {
    Error::usage("the folder's files have a column whose name or type Hive cannot read")
        .in_column(name)
        .hint("write them again with `--mode replace`, or use another folder")
}

impl<'a> Table<'a> {
    pub fn new(at: &'a Address, contents: Contents) -> Result<Self> {
        let column = |field: &arrow_schema::FieldRef| {
            let type_name = types::type_name(field.data_type()).ok_or_else(|| unreadable_column(field.name()))?;
            Ok((field.name().to_lowercase(), type_name))
        };
        let key =
            |field: &arrow_schema::Field| (field.name().to_lowercase(), types::partition_type_name(field.data_type()));
        let columns = contents.columns.iter().map(column).collect::<Result<_>>()?;
        Ok(Self {
            at,
            columns,
            partition_keys: contents.partition_by.iter().map(key).collect(),
            partitions: contents.partitions,
        })
    }

    pub fn ddl(&self) -> String {
        let database = quoted(&self.at.database);
        let name = format!("{database}.{}", quoted(&self.at.name));
        let (partitioning, repair) = match &self.partition_keys[..] {
            [] => Default::default(),
            keys => (format!("PARTITIONED BY {}\n", declared(keys)), format!("\nMSCK REPAIR TABLE {name};\n")),
        };
        format!(
            "CREATE DATABASE IF NOT EXISTS {database};\n\n\
             CREATE EXTERNAL TABLE IF NOT EXISTS {name} {}\n{partitioning}STORED AS PARQUET\nLOCATION {}\n\
             TBLPROPERTIES ('{}' = '{}');\n{repair}",
            declared(&self.columns),
            literal(&self.at.location),
            OURS.0,
            OURS.1
        )
    }
}
