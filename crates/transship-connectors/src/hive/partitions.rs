//! Brings a table's partitions in the metastore level with its folders.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use transship_core::{Error, Result};

use super::metastore::Metastore;
use super::register::{LOCATION, is_outdated, names};
use super::table::{Address, Table};
use super::value::Value;
use crate::files::hive;

const PARTITIONS_A_CALL: usize = 500;

// A partition's fields.
const VALUES: i16 = 1;
const STORAGE: i16 = 6;
const PARAMETERS: i16 = 7;

/// Those of a partition's folder, or of its name in the metastore.
fn values(folder: &str) -> Vec<String> {
    let partitions = hive::partitions(&Path::new(folder).join("file"));
    partitions.into_iter().map(|(_, value)| value.unwrap_or_else(|| hive::NULL.to_owned())).collect()
}

fn values_of(partition: &Value) -> Vec<String> {
    partition.field(VALUES).items().iter().map(|value| value.text().to_owned()).collect()
}

fn location_of(partition: &Value) -> &str {
    partition.field(STORAGE).field(LOCATION).text()
}

fn request(at: &Address, rest: [Value; 3]) -> [Value; 1] {
    [Value::record((1..).zip(names(at).into_iter().chain(rest)))]
}

fn fetch(metastore: &mut Metastore, at: &Address, partitions: &[&str]) -> Result<Value> {
    let [database, name] = names(at);
    metastore.call("get_partitions_by_names", [database, name, Value::texts(partitions)])
}

/// Without `changed`, the rows of any folder may have changed.
pub fn level(
    metastore: &mut Metastore,
    table: &Table,
    storage: &Value,
    changed: Option<&HashSet<String>>,
) -> Result<()> {
    let (at, [database, name]) = (table.at, names(table.at));
    let listed = metastore.call("get_partition_names", [database.clone(), name.clone(), Value::I16(-1)])?;
    let mut known: HashMap<Vec<String>, &str> =
        listed.items().iter().map(|own| (values(own.text()), own.text())).collect();
    let (mut new, mut stale) = (Vec::new(), Vec::new());
    for folder in &table.partitions {
        match known.remove(&values(folder)) {
            None => new.push(folder),
            Some(name) if changed.is_none_or(|changed| changed.contains(folder)) => stale.push((name, folder.as_str())),
            Some(_) => {}
        }
    }
    for emptied in known.values().copied().collect::<Vec<_>>().chunks(PARTITIONS_A_CALL) {
        let found = fetch(metastore, at, emptied)?;
        // One that somebody added for files elsewhere stays.
        let inside = found.items().iter().filter(|own| at.holds(location_of(own)));
        let dropped: Vec<&str> = inside.filter_map(|own| known.get(&values_of(own)).copied()).collect();
        if !dropped.is_empty() {
            let (deletes_files, if_exists) = (Value::Bool(false), Value::Bool(true));
            let by_names = Value::record([(1, Value::texts(&dropped))]);
            metastore.call("drop_partitions_req", request(at, [by_names, deletes_files, if_exists]))?;
        }
    }
    for folders in new.chunks(PARTITIONS_A_CALL) {
        let partition = |folder: &&String| {
            let storage = storage.clone().with(LOCATION, format!("{}/{folder}", at.location).as_str().into());
            let fields = [(VALUES, Value::texts(&values(folder))), (2, database.clone()), (3, name.clone())];
            Value::record(fields).with(STORAGE, storage).with(PARAMETERS, Value::text_map([]))
        };
        let (if_not_exists, needs_result) = (Value::Bool(true), Value::Bool(false));
        let partitions = Value::records(folders.iter().map(partition));
        metastore.call("add_partitions_req", request(at, [partitions, if_not_exists, needs_result]))?;
    }
    stale.chunks(PARTITIONS_A_CALL).try_for_each(|stale| refresh(metastore, at, stale))
}

/// Removes the statistics of earlier rows, from which Hive would answer `count(*)`. Takes names with their folders.
fn refresh(metastore: &mut Metastore, at: &Address, stale: &[(&str, &str)]) -> Result<()> {
    let folders: HashMap<Vec<String>, &str> = stale.iter().map(|(_, folder)| (values(folder), *folder)).collect();
    let (found, mut altered) =
        (fetch(metastore, at, &Vec::from_iter(stale.iter().map(|(name, _)| *name)))?, Vec::new());
    for partition in found.items() {
        let (folder, location) = (folders.get(&values_of(partition)), location_of(partition));
        if let Some(folder) = folder.filter(|folder| !at.has_at(folder, location)) {
            return Err(Error::usage(format!(
                "the partition {folder} of {at} is in {location}, so Hive misses its new rows"
            ))
            .hint(format!("move its files to {}/{folder}, and set that as its location", at.location)));
        }
        let mut parameters = partition.field(PARAMETERS).entries();
        if parameters.keys().any(|name| is_outdated(name)) {
            parameters.retain(|name, _| !is_outdated(name));
            altered.push(partition.clone().with(PARAMETERS, Value::text_map(parameters)));
        }
    }
    if !altered.is_empty() {
        let [database, name] = names(at);
        metastore.call("alter_partitions", [database, name, Value::records(altered)])?;
    }
    Ok(())
}
