//! Reading. Connections share a snapshot by beginning it while nothing can write to the tables.

use transship_core::{Bound, Error, Kind as ErrorKind, Notice, Result, Source, Sql};

use super::session::Session;
use super::settings::Settings;
use super::types::TypeName;
use super::{catalog, literal, quote};
use crate::Context;
use crate::sql::catalog::{Catalog, Name, Table};
use crate::sql::filter::{End, Range};
use crate::sql::ranges::{self, Dialect};
use crate::sql::source::{self, Column, Database, Kind, Query, Readers, RowSource, Select};
use crate::sql::typed::Sink;
use crate::sql::{self};

struct MySqlSource(Settings);

pub fn open(settings: Settings, cap: usize, context: &Context) -> Result<Box<dyn Source>> {
    let mut first = Session::connect(&settings)?;
    let catalog = catalog::read(&mut first)?;
    Ok(RowSource::open(MySqlSource(settings), (first, catalog), cap, context))
}

fn begin(session: &mut Session) -> Result<()> {
    session.execute("set transaction isolation level repeatable read")?;
    session.execute("start transaction with consistent snapshot, read only").map(drop)
}

fn column(name: &str, type_name: &TypeName) -> Column {
    let kind = if type_name.may_be_boolean() { Kind::Other } else { type_name.kind() };
    Column::new(name, kind, type_name.fields(name))
}

impl Database for MySqlSource {
    type Session = Session;

    const DIALECT: Dialect = Dialect {
        text: literal,
        bytes: |bytes| format!("x'{}'", ranges::hex(bytes)),
        nth: Some(|skipped| format!("limit 1 offset {skipped}")),
    };

    fn label(&self) -> &str {
        &self.0.label
    }

    fn quote(&self, name: &str) -> String {
        quote(name)
    }

    fn readers(&self, mut first: Session, catalog: &Catalog, wanted: usize, cap: usize) -> Result<Readers<Session>> {
        // The one that holds the lock cannot begin a snapshot without giving it up.
        let (wanted, mut notice) = (wanted.min(cap - 1), None);
        if wanted > 1 {
            let mut sessions: Vec<Session> = (0..wanted).map_while(|_| Session::connect(&self.0).ok()).collect();
            let tables = catalog.tables.values().filter(|table| !table.is_secondary);
            let lock = format!("lock tables {}", sql::list(tables, |table| format!("{} read", table.from)));
            // Writers queue up behind a lock that is waited for.
            first.execute("set lock_wait_timeout = 1")?;
            match (sessions.len() > 1).then(|| first.execute(lock)) {
                Some(Ok(_)) => {
                    sessions.iter_mut().try_for_each(begin)?;
                    first.execute("unlock tables")?;
                    return Ok(Readers { sessions, notice });
                }
                Some(Err(error)) => {
                    notice = Some(Notice::note(format!(
                        "read over one connection, since several need LOCK TABLES for a moment ({})",
                        error.message()
                    )));
                }
                None => {}
            }
            first.execute("set lock_wait_timeout = default")?;
        }
        begin(&mut first).map(|()| Readers { sessions: vec![first], notice })
    }

    fn columns(&self, session: &mut Session, _: &Name, table: &Table) -> Result<Vec<Column>> {
        let columns = catalog::definition(session, &table.from)?.ok_or_else(Error::surprise)?.columns;
        let described = |own: &catalog::Column| Column {
            not_null: own.not_null && !table.is_secondary,
            ..column(&own.name, &own.type_name)
        };
        Ok(columns.iter().map(described).collect())
    }

    fn describe(&self, session: &mut Session, query: &Sql) -> Result<Query> {
        let (text, values) = query.bound_joining(|_| "?".to_owned(), |pieces| format!("concat({})", pieces.join(", ")));
        let text = source::statement(&text)?;
        let (described, parameters) = session.describe(text).map_err(|error| match error.kind() {
            ErrorKind::System => error,
            _ => sql::wrong_query(error.message()).at(error.place().clone()),
        })?;
        if described.is_empty() {
            return Err(sql::not_a_select());
        }
        if parameters != values.len() {
            return Err(sql::wrong_query("the query has a parameter without a value"));
        }
        let written: Vec<String> = described.iter().map(|column| column.name_str().into_owned()).collect();
        let (names, from) = source::subquery(text, &written);
        let columns = names.iter().zip(&described).map(|(name, own)| column(name, &TypeName::of_result(own))).collect();
        let select = Select { values: values.into_iter().map(str::to_owned).collect(), ..Select::of(text) };
        Ok(Query { select, columns, from })
    }

    fn test(&self, column: &Column, range: &Range) -> Option<String> {
        let name = quote(&column.name);
        if column.kind != Kind::Text {
            // A zero date is text to the engine.
            let is_moment = matches!(column.kind, Kind::Moment | Kind::Instant);
            let others: &[&str] = if is_moment { &["< '0001-01-01'"] } else { &[] };
            return range.test(&name, |end| end.compare(column.kind, 6, |time| format!("'{time}'")), others);
        }
        // Equal bytes are equal in every collation, and every character set has ASCII.
        let is_indexed = |end: &End| end.is_point && matches!(end.bound, Bound::Text(text) if text.is_ascii());
        let is_plain = range.ends.iter().all(is_indexed);
        let compare = |end: &End| match end.bound {
            Bound::Text(text) if is_plain => Some(format!("= {}", literal(text))),
            Bound::Text(text) => Some(format!("{} x'{}'", end.operator(), ranges::hex(text.as_bytes()))),
            _ => None,
        };
        let name = if is_plain { name } else { format!("cast(convert({name} using utf8mb4) as binary)") };
        // Text that spells a number or a moment is of another kind, and starts with a sign or a digit.
        let others: &[&str] = if range.wants_others { &["< ':'"] } else { &[] };
        range.test(&name, compare, others).filter(|_| !(is_plain && range.wants_others))
    }

    fn scan(&self, session: &mut Session, select: &Select, sink: &mut dyn Sink) -> Result<()> {
        let limit = select.limit.map_or(String::new(), |rows| format!(" limit {rows}"));
        session.scan(&format!("{}{limit}", select.text), &select.values, sink)
    }
}
