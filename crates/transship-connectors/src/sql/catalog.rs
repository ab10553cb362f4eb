//! A database's tables and constraints, as streams.

use std::collections::HashMap;

use indexmap::IndexMap;
use transship_core::{Error, Ref, Result, Stream, StreamName};

/// A table's schema and name.
pub type Name = (String, String);

#[derive(Clone, Default)]
pub struct Table {
    /// What follows `from` to read it.
    pub from: String,
    /// Read only when it is named: a view, or a partition.
    pub is_secondary: bool,
    pub key: Vec<String>,
    /// As last estimated, if the database has done so.
    pub rows: Option<u64>,
    pub bytes: u64,
}

#[derive(Clone)]
pub struct ForeignKey {
    pub child: Name,
    pub columns: Vec<String>,
    pub parent: Name,
    /// Empty for the parent's key.
    pub parent_columns: Vec<String>,
}

#[derive(Default)]
pub struct Catalog {
    pub default_schema: String,
    pub tables: IndexMap<Name, Table>,
    pub foreign_keys: Vec<ForeignKey>,
}

/// Each row has the child's schema, table and column, the same of the parent, and the column's place in its key, from 1.
/// The rows of a key follow each other in order.
pub fn foreign_keys(rows: Vec<[String; 7]>) -> Vec<ForeignKey> {
    let mut keys: Vec<ForeignKey> = Vec::new();
    for [schema, table, column, parent_schema, parent, parent_column, place] in rows {
        if place == "1" {
            let (child, parent) = ((schema, table), (parent_schema, parent));
            keys.push(ForeignKey { child, parent, columns: Vec::new(), parent_columns: Vec::new() });
        }
        if let Some(last) = keys.last_mut() {
            last.columns.push(column);
            last.parent_columns.extend(Some(parent_column).filter(|name| !name.is_empty()));
        }
    }
    keys
}

/// Puts each of `items` after those whose tables its own refers to, as far as cycles allow.
pub fn order_by_references<T>(items: &mut [T], keys: &[ForeignKey], table: impl Fn(&T) -> Name) {
    let mut depths: HashMap<&Name, usize> = HashMap::new();
    for _ in 0..items.len().min(100) {
        for ForeignKey { child, parent, .. } in keys.iter().filter(|key| key.child != key.parent) {
            let below = depths.get(parent).map_or(1, |depth| depth + 1);
            depths.entry(child).and_modify(|depth| *depth = below.max(*depth)).or_insert(below);
        }
    }
    items.sort_by_cached_key(|item| depths.get(&table(item)).copied());
}

impl Catalog {
    pub fn add(&mut self, name: Name, table: Table) {
        if !super::is_ours(&name.1) {
            self.tables.insert(name, table);
        }
    }

    /// Each row has a schema, a table and the next column of its primary key.
    pub fn add_keys(&mut self, rows: Vec<[String; 3]>) {
        for [schema, table, column] in rows {
            self.tables.entry((schema, table)).and_modify(|table| table.key.push(column));
        }
    }

    fn stream_name(&self, (schema, table): &Name) -> StreamName {
        StreamName { schema: (*schema != self.default_schema).then(|| schema.clone()), table: table.clone() }
    }

    pub fn streams(&self) -> Vec<Stream> {
        let mut refs: HashMap<&Name, Vec<Ref>> = HashMap::new();
        for key in self.foreign_keys.iter().filter(|key| self.tables.contains_key(&key.parent)) {
            let (columns, parent_columns) = (key.columns.clone(), key.parent_columns.clone());
            let parent = self.stream_name(&key.parent);
            refs.entry(&key.child).or_default().push(Ref { columns, parent, parent_columns });
        }
        let stream = |(name, table): (&Name, &Table)| Stream {
            alias: (!name.0.is_empty()).then(|| format!("{}.{}", name.0, name.1)),
            only_by_name: table.is_secondary,
            key: table.key.clone(),
            key_is_enforced: true,
            refs: refs.remove(name).unwrap_or_default(),
            ..Stream::new(self.stream_name(name), table.bytes)
        };
        self.tables.iter().map(stream).collect()
    }

    pub fn find(&self, stream: &Stream) -> Result<(&Name, &Table)> {
        let schema = stream.name.schema.as_ref().unwrap_or(&self.default_schema);
        self.tables.get_key_value(&(schema.clone(), stream.name.table.clone())).ok_or_else(Error::surprise)
    }
}
