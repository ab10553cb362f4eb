//! A user's SELECT as something to select from.

use std::path::Path;

use rusqlite::types::Value;
use rusqlite::{Connection, ErrorCode};
use transship_core::{Place, Result, Sql, names};
use transship_formats::value::number::exact_float;

use super::{ColumnInfo, InDatabase};
use crate::sql::{self, LEDGER};

/// A table, a view or a query.
pub struct Rows {
    /// What goes before `select`.
    pub with: String,
    pub from: String,
    pub values: Vec<Value>,
    /// Each column, with the expression that selects it.
    pub columns: Vec<(ColumnInfo, String)>,
}

/// Few places have a type in SQLite. As in SQL itself, what spells a number is one unless it stands in quotes.
fn values(query: &Sql) -> Vec<Value> {
    // A second reference behind each is joined to it with `||` only within quotes.
    let mut marked = query.clone();
    marked.values.sort_by(|a, b| a.0.cmp(&b.0));
    marked.values.dedup_by(|a, b| a.0 == b.0);
    marked.text = marked.values.iter().fold(marked.text, |text, (name, _)| text.replace(name, &name.repeat(2)));
    let (text, values) = marked.bound(|_| "\0".to_owned());
    let value = |(between, text): (&str, &&str)| match (text.parse::<i64>(), exact_float(text.as_bytes())) {
        (Ok(integer), _) if between.is_empty() && integer.to_string() == *text => Value::Integer(integer),
        (_, Some(float)) if between.is_empty() && float.is_finite() => Value::Real(float),
        _ => Value::Text((*text).to_owned()),
    };
    text.split('\0').skip(1).zip(&values).step_by(2).map(value).collect()
}

pub fn describe(path: &Path, database: &Connection, query: &Sql) -> Result<Rows> {
    let ((text, _), values) = (query.bound(|number| format!("(?{number})")), values(query));
    let wrong = |message: &str| Err(sql::wrong_query(&format!("SQLite: {message}")).at(Place::source(path.display())));
    let statement = match database.prepare(&text) {
        Err(rusqlite::Error::MultipleStatement) => return Err(sql::not_a_select()),
        Err(rusqlite::Error::SqlInputError { msg, .. }) => return wrong(&msg),
        Err(cause) if cause.sqlite_error_code().is_none_or(|code| code == ErrorCode::Unknown) => {
            return wrong(&cause.to_string());
        }
        other => other.within(path)?,
    };
    let names = names::distinct(&Vec::from_iter(statement.column_names()), str::to_owned);
    let column = |(index, (column, name)): (usize, (rusqlite::Column, String))| {
        let declared = column.decl_type().unwrap_or_default().to_owned();
        (ColumnInfo { name, declared, not_null: false, key_order: 0, is_generated: false }, format!("c{index}"))
    };
    let columns: Vec<_> = statement.columns().zip(names).enumerate().map(column).collect();
    let (from, places) = (format!("{LEDGER}_query"), sql::list(&columns, |(_, place)| place.clone()));
    // It is known to be one statement, so the longest part that can stand in brackets is all of it.
    let ends = [text.len()].into_iter().chain(text.rmatch_indices(';').map(|(at, _)| at));
    let with = ends
        .map(|end| format!("with {from} ({places}) as ({}\n)", &text[..end]))
        .find(|with| database.prepare(&format!("{with} select * from {from}")).is_ok())
        .ok_or_else(sql::not_a_select)?;
    if statement.parameter_count() != values.len() {
        return wrong("the query has a parameter without a value");
    }
    Ok(Rows { with, from, values, columns })
}
