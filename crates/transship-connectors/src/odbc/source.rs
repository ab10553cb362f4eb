//! Reading. Each connection reads in one transaction.

use transship_core::{Error, Notice, Result, Source, Sql};

use super::manager::{Described, Info, Link, Setting};
use super::settings::Settings;
use super::{System, catalog, fetch, types};
use crate::Context;
use crate::sql::catalog::{Catalog, Name, Table};
use crate::sql::filter::Range;
use crate::sql::ranges::Dialect;
use crate::sql::source::{self, Column, Database, Query, Readers, RowSource, Select};
use crate::sql::typed::Sink;
use crate::sql::{self};

/// Parts of the file names of drivers that have no wide functions. The manager would garble their UTF-8.
const NARROW_DRIVERS: [&str; 4] = ["sqlite", "psqlodbca", "myodbc8a", "myodbc9a"];

struct OdbcSource {
    settings: Settings,
    system: System,
    is_wide: bool,
    /// Stands on both sides of a name.
    quote: String,
}

pub fn open(settings: Settings, cap: usize, context: &Context) -> Result<Box<dyn Source>> {
    // How to connect depends on who answers, so the first connection only asks that.
    let probe = Link::connect(&settings.attributes, cfg!(windows)).map_err(|error| settings.explain(error))?;
    let [driver, system, quote] = [Info::DriverName, Info::SystemName, Info::Quote].map(|info| probe.info(info));
    drop(probe);
    let is_wide = !NARROW_DRIVERS.iter().any(|name| driver.to_lowercase().contains(name));
    let source = OdbcSource { settings, system: System::named(&system), is_wide, quote: quote.trim().to_owned() };
    let opened = source.explained(|| {
        let first = source.connect()?;
        catalog::read(&first, source.system, &source.settings, |name| source.quote(name)).map(|found| (first, found))
    })?;
    Ok(RowSource::open(source, opened, cap, context))
}

impl OdbcSource {
    fn explained<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work().map_err(|error| if error.message().starts_with("ODBC") { self.settings.explain(error) } else { error })
    }

    fn connect(&self) -> Result<Link> {
        let link = Link::connect(&format!("{}{}", self.settings.attributes, self.system.attributes()), self.is_wide)?;
        for statement in self.system.setup() {
            link.prepare(statement, &[], None)?.execute()?;
        }
        Ok(link)
    }

    fn begin(&self, link: Link) -> Result<Link> {
        if let Some(level) = self.system.isolation() {
            link.set(Setting::Isolation, level)?;
        }
        // Some sources have no transactions.
        let _ = link.set(Setting::Autocommit, 0);
        Ok(link)
    }

    fn column(&self, described: &Described) -> Column {
        types::column(self.system, described, &self.quote(&described.name))
    }
}

impl Database for OdbcSource {
    type Session = Link;

    /// Only integers are cut, since nothing else is spelt the same everywhere.
    const DIALECT: Dialect = Dialect::OF_INTEGERS;
    const GUESSES_LENGTHS: bool = true;

    fn label(&self) -> &str {
        &self.settings.label
    }

    fn quote(&self, name: &str) -> String {
        let escaped =
            if self.quote.is_empty() { name.to_owned() } else { name.replace(&self.quote, &self.quote.repeat(2)) };
        format!("{0}{escaped}{0}", self.quote)
    }

    fn readers(&self, first: Link, _: &Catalog, wanted: usize, _: usize) -> Result<Readers<Link>> {
        let links = [Ok(first)].into_iter().chain((1..wanted).map(|_| self.connect()));
        let sessions = self.explained(|| links.map(|link| self.begin(link?)).collect())?;
        let notice =
            (wanted > 1).then(|| Notice::note(format!("read over {wanted} ODBC connections, which share no snapshot")));
        Ok(Readers { sessions, notice })
    }

    fn columns(&self, link: &mut Link, name: &Name, table: &Table) -> Result<Vec<Column>> {
        self.explained(|| {
            let empty = format!("select * from {} where 1 = 0", table.from);
            let mut described = link.prepare(&empty, &[], None)?.execute()?.columns()?;
            if self.system == System::Sqlite {
                // The driver leaves the sizes out of a type's name, and makes up a name where there is none.
                let query = format!("select type from pragma_table_xinfo({}) where hidden <> 1", sql::literal(&name.1));
                let declared = fetch::texts(link.prepare(&query, &[], None)?.execute()?)?;
                described.iter_mut().zip(declared).for_each(|(column, [declared])| column.type_name = declared);
            }
            let is_trusted = !table.is_secondary && self.system != System::Sqlite;
            Ok(described
                .iter()
                .map(|own| Column { not_null: own.not_null && is_trusted, ..self.column(own) })
                .collect())
        })
    }

    fn describe(&self, link: &mut Link, query: &Sql) -> Result<Query> {
        let (text, values) = match self.system {
            System::MySql | System::SqlServer => {
                query.bound_joining(|_| "?".to_owned(), |pieces| format!("concat({})", pieces.join(", ")))
            }
            _ => query.bound(|_| "?".to_owned()),
        };
        let (text, values) = (source::statement(&text)?, Vec::from_iter(values.into_iter().map(str::to_owned)));
        let wrong = |error: Error| sql::wrong_query(error.message()).at(error.place().clone());
        let mut described = self.explained(|| link.prepare(text, &values, None)?.columns()).map_err(wrong)?;
        if described.is_empty() {
            return Err(sql::not_a_select());
        }
        let written: Vec<String> = described.iter().map(|column| column.name.clone()).collect();
        let names = transship_core::names::distinct(&written, str::to_lowercase);
        for (column, name) in described.iter_mut().zip(&names) {
            column.name.clone_from(name);
            // That is what SQLite's driver calls an expression.
            if self.system == System::Sqlite && column.type_name == "varchar" && column.size == 255 {
                column.type_name.clear();
            }
        }
        // Elsewhere, not every query can stand in a FROM clause.
        let from = matches!(self.system, System::Postgres | System::Sqlite)
            .then(|| format!("(with queried ({}) as ({text}\n) select * from queried) queried", sql::quoted(&names)));
        let columns = described.iter().map(|own| self.column(own)).collect();
        Ok(Query { select: Select { text: text.to_owned(), values, ..Select::default() }, columns, from })
    }

    fn test(&self, column: &Column, range: &Range) -> Option<String> {
        let others: &[&str] = if self.system == System::Sqlite { &[">= ''"] } else { &[] };
        let compare = |end: &sql::filter::End| end.compare(column.kind, 0, |time| format!("{{ts '{time}'}}"));
        range.test(&self.quote(&column.name), compare, others)
    }

    fn scan(&self, link: &mut Link, select: &Select, sink: &mut dyn Sink) -> Result<()> {
        self.explained(|| {
            let statement = link.prepare(&select.text, &select.values, select.limit)?.execute()?;
            fetch::rows(statement, select, self.system == System::Sqlite, sink)
        })
    }
}
