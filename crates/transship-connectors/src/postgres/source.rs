//! Lists a database's tables, and opens them and queries, all from one snapshot.

use std::sync::Arc;

use transship_core::{Reading, Result, Source, Sql, Stream, Wishes};

use super::reading::Selection;
use super::settings::Settings;
use super::snapshot::{Rows, Snapshot};
use super::{catalog, query};
use crate::Context;
use crate::sql::catalog::Catalog;
use crate::sql::quote;

pub struct PostgresSource {
    snapshot: Arc<Snapshot>,
    catalog: Catalog,
}

impl PostgresSource {
    pub fn new(settings: Settings, cap: usize, joined: Option<&str>, context: &Context) -> Result<Self> {
        let (snapshot, catalog) = Snapshot::take(settings, (cap, joined), context.spools.clone(), catalog::read)?;
        Ok(Self { snapshot: Arc::new(snapshot), catalog })
    }
}

impl Source for PostgresSource {
    fn streams(&self) -> Result<Vec<Stream>> {
        Ok(self.catalog.streams())
    }

    fn open(&self, stream: &Stream, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        let ((schema, name), found) = self.catalog.find(stream)?;
        let table = format!("{}.{}", quote(schema), quote(name));
        let rows = Rows {
            from: found.from.clone(),
            table: Some(table.clone()),
            name: stream.name.to_string(),
            key: found.key.first().cloned(),
        };
        self.snapshot.with_rows(&rows, |session| {
            Selection::open((&self.snapshot, session), &rows, catalog::columns(session, &table)?, wishes)
        })
    }

    fn query(&self, query: &Sql, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        self.snapshot.with(|session| {
            let (from, columns) = query::describe(session, query)?;
            let rows = Rows { from, table: None, name: "the query".to_owned(), key: None };
            Selection::open((&self.snapshot, session), &rows, columns, wishes)
        })
    }

    fn snapshot(&self) -> Option<String> {
        Some(self.snapshot.name.clone())
    }

    fn oldest_open_transaction(&self) -> Option<i64> {
        self.snapshot.oldest_open_transaction
    }
}
