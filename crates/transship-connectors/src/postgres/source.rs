//! Lists a database's tables, and opens them and queries, all from one snapshot.

use std::collections::HashMap;
use std::sync::Arc;

use transship_core::{Error, Reading, Ref, Result, Source, Sql, Stream, StreamName, Wishes};

use super::catalog::{self, Columns, Relation};
use super::query;
use super::reading::Selection;
use super::settings::Settings;
use super::snapshot::{Rows, Snapshot};
use crate::sql::quote;

pub struct PostgresSource {
    snapshot: Arc<Snapshot>,
    relations: Vec<Relation>,
    foreign_keys: Vec<(Columns, Columns)>,
    default_schema: String,
}

impl PostgresSource {
    pub fn new(settings: Settings) -> Result<Self> {
        let (snapshot, (relations, foreign_keys, default_schema)) = Snapshot::take(settings, |session| {
            Ok((catalog::relations(session)?, catalog::foreign_keys(session)?, catalog::default_schema(session)?))
        })?;
        Ok(Self { snapshot: Arc::new(snapshot), relations, foreign_keys, default_schema })
    }

    fn name(&self, schema: &str, table: &str) -> StreamName {
        StreamName { schema: (schema != self.default_schema).then(|| schema.to_owned()), table: table.to_owned() }
    }
}

impl Source for PostgresSource {
    fn streams(&self) -> Result<Vec<Stream>> {
        let mut refs: HashMap<StreamName, Vec<Ref>> = HashMap::new();
        for ((schema, table, columns), parent) in &self.foreign_keys {
            let (columns, parent_columns, parent) =
                (columns.clone(), parent.2.clone(), self.name(&parent.0, &parent.1));
            refs.entry(self.name(schema, table)).or_default().push(Ref { columns, parent, parent_columns });
        }
        let stream = |relation: &Relation| {
            let name = self.name(&relation.schema, &relation.name);
            Stream {
                alias: Some(format!("{}.{}", relation.schema, relation.name)),
                only_by_name: relation.is_secondary,
                key: relation.key.clone(),
                key_is_enforced: true,
                refs: refs.remove(&name).unwrap_or_default(),
                ..Stream::new(name, relation.bytes)
            }
        };
        Ok(self.relations.iter().map(stream).collect())
    }

    fn open(&self, stream: &Stream, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        let is_named = |relation: &&Relation| {
            relation.name == stream.name.table && self.name(&relation.schema, &relation.name) == stream.name
        };
        let relation = self.relations.iter().find(is_named).ok_or_else(Error::surprise)?;
        let table = format!("{}.{}", quote(&relation.schema), quote(&relation.name));
        // Tables that inherit from this one are streams of their own.
        let from = if relation.kind == b'r' { format!("only {table}") } else { table.clone() };
        let rows = Rows { from, table: Some(table.clone()), name: stream.name.to_string() };
        self.snapshot.with_rows(&rows, |session| {
            Selection::open((&self.snapshot, session), &rows, catalog::columns(session, &table)?, wishes)
        })
    }

    fn query(&self, query: &Sql, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        self.snapshot.with(|session| {
            let (from, columns) = query::describe(session, query)?;
            let rows = Rows { from, table: None, name: "the query".to_owned() };
            Selection::open((&self.snapshot, session), &rows, columns, wishes)
        })
    }

    fn oldest_open_transaction(&self) -> Option<i64> {
        self.snapshot.oldest_open_transaction
    }
}
