//! The statements that make a table, and that turn staged rows into its rows.

use std::path::Path;
use std::sync::Arc;

use arrow_schema::{Field, Schema};
use rusqlite::Connection;
use transship_core::{Commit, Error, Load, Mode, Notice, Place, Result, tag};

use super::{ColumnInfo, InDatabase, SYSTEM, types};
use crate::sql::{self, LEDGER, Merging, ORDER_COLUMN, Transfer, quote};

/// A table has no lasting number, so its definition stands for it.
pub const PROOF: &str = "(select sql from sqlite_schema where type = 'table' and name = ?1 collate nocase)";

pub fn is_direct(load: &Load) -> bool {
    load.existing.is_none() && !load.is(Mode::Merge)
}

/// Where rows are inserted. A new table is as unseen as a staging table until the commit.
pub fn staging(load: &Load) -> String {
    let table = load.target.name.to_string();
    quote(&if is_direct(load) { table } else { sql::staging_prefix(&table) })
}

pub fn create_table(load: &Load) -> String {
    let mut parts = sql::list(load.schema.fields(), |field| sql::column_definition(field, &types::declared(field)));
    if !load.key.is_empty() {
        parts += &format!(", primary key ({})", sql::quoted(&load.key));
    }
    format!("create table {} ({parts})", quote(&load.target.name.to_string()))
}

/// Whether the engine has given up a column's type. That happens in a replace, for a tap or a queue, and
/// when a vacant column gets values.
pub fn is_retyped(load: &Load, field: &Field) -> bool {
    load.yielded.contains(field.name()) && load.existing_field(field.name()).is_some()
}

fn new_fields(load: &Load) -> impl Iterator<Item = &Arc<Field>> {
    load.schema.fields().iter().filter(|field| load.existing_field(field.name()).is_none())
}

/// The statements that made a table, and then its indexes and triggers.
fn definitions(database: &Connection, table: &str) -> rusqlite::Result<Vec<String>> {
    let query =
        "select sql from sqlite_schema where tbl_name = ? collate nocase and sql is not null order by type <> 'table'";
    database.prepare(query)?.query_map([table], |row| row.get(0))?.collect()
}

/// Times are text here, so a merge must spell a time in its key as the table spells that time.
fn respell_keys(load: &Load, table: &str, staging: &str) -> Vec<String> {
    let is_time = |key: &&String| load.schema.field_with_name(key).is_ok_and(|field| field.data_type().is_temporal());
    let respell = |key: &String| {
        let key = quote(key);
        let plain = format!("replace(replace(replace({key}, 'T', ' '), 'Z', ''), '+00:00', '')");
        let usual = format!("iif({plain} like '%.%', rtrim(rtrim({plain}, '0'), '.'), {plain})");
        format!(
            "with kept as materialized (select distinct {key} as {ORDER_COLUMN}_spelt, {usual} as \
             {ORDER_COLUMN}_usual from {table}) update {staging} set {key} = {ORDER_COLUMN}_spelt from kept where \
             {ORDER_COLUMN}_usual = {usual}"
        )
    };
    load.key.iter().filter(|_| load.is(Mode::Merge) && load.existing.is_some()).filter(is_time).map(respell).collect()
}

pub fn has_ledger(database: &Connection) -> rusqlite::Result<bool> {
    database.table_exists(Some("main"), LEDGER)
}

pub fn land(
    path: &Path,
    database: &Connection,
    Commit { load, position, .. }: &Commit,
    notices: &mut Vec<Notice>,
) -> Result<()> {
    let name = load.target.name.to_string();
    let (table, staging) = (quote(&name), staging(load));
    let mut statements = Vec::new();
    if load.schema.fields().is_empty() && load.existing.is_none() {
        notices.push(Notice::warning(format!("{name} has no columns, so no table was made")));
    }
    if !is_direct(load) && !load.schema.fields().is_empty() {
        let earlier = super::columns(database, &name).within(path)?;
        if load.existing.is_none() {
            statements.push(create_table(load));
        } else if load.schema.fields().iter().any(|field| is_retyped(load, field)) {
            statements.extend(recreate(path, database, load, &earlier)?);
        } else {
            statements.extend(new_fields(load).map(|field| {
                format!("alter table {table} add column {} {}", quote(field.name()), types::declared(field))
            }));
        }
        let is_written =
            |field: &&Arc<Field>| !earlier.iter().any(|column| column.is_generated && column.name == *field.name());
        let columns = load
            .schema
            .fields()
            .iter()
            .filter(is_written)
            .map(|field| (field.name().as_str(), quote(field.name())))
            .collect();
        statements.extend(load.is(Mode::Replace).then(|| format!("delete from {table}")));
        // A table may ask for rows that break a constraint to be dropped in silence.
        let definition = definitions(database, &name).within(path)?.into_iter().next().unwrap_or_default();
        let on_conflict = if definition.to_ascii_uppercase().contains("CONFLICT") { "or abort" } else { "" };
        statements.extend(respell_keys(load, &table, &staging));
        let transfer = Transfer {
            load,
            table: &table,
            staging: &staging,
            columns,
            insert_option: "",
            on_conflict,
            merging: Merging::InTurn,
        };
        statements.extend(transfer.statements());
        notices.extend(sql::column_notices(load, earlier.iter().map(|column| (&column.name, column.is_generated))));
        statements.push(format!("drop table {staging}"));
    } else if load.existing.is_some() && load.is(Mode::Replace) {
        statements.push(format!("delete from {table}"));
    }
    let run = || {
        statements.iter().try_for_each(|statement| database.execute_batch(statement))?;
        if load.is(Mode::Replace) && has_ledger(database)? {
            database.execute(&format!("delete from {LEDGER} where stream = ?"), [&name])?;
        }
        let Some(position) = position else { return Ok(()) };
        if !has_ledger(database)? {
            database.execute_batch(&sql::create_ledger(LEDGER))?;
        }
        database
            .execute(
                &format!("replace into {LEDGER} (stream, owner, value, proof) values (?1, ?2, ?3, {PROOF})"),
                [&name, &load.target.owner, &position.0],
            )
            .map(drop)
    };
    run().within(path).map_err(|error| error.at(Place::source(format!("{}, table {name:?}", path.display()))))
}

/// SQLite cannot change a column's type, so the table is made again, with its rows, indexes and triggers.
fn recreate(path: &Path, database: &Connection, load: &Load, earlier: &[ColumnInfo]) -> Result<Vec<String>> {
    let name = load.target.name.to_string();
    let mut definitions = definitions(database, &name).within(path)?.into_iter();
    let table = definitions.next().unwrap_or_default().to_ascii_uppercase();
    let mut words = table.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '"');
    if words.any(|word| ["REFERENCES", "CHECK", "DEFAULT", "UNIQUE", "COLLATE", "AS", "STRICT"].contains(&word)) {
        return Err(Error::data(format!(
            "the columns {:?} of {name:?} must change their type, which would lose the table's constraints",
            load.yielded
        ))
        .hint("change their types yourself, or drop the table"));
    }
    let key = load.existing.iter().flat_map(|existing| &existing.key).cloned().collect();
    let kept = |column: &ColumnInfo| match load.schema.field_with_name(&column.name) {
        Ok(field) if is_retyped(load, field) => field.clone(),
        _ => tag::native(&column.name, SYSTEM, &column.declared).with_nullable(!column.not_null),
    };
    let schema = Arc::new(Schema::new(
        earlier.iter().map(kept).map(Arc::new).chain(new_fields(load).cloned()).collect::<Vec<_>>(),
    ));
    let (table, aside) = (quote(&name), quote(&format!("{}_kept", sql::staging_prefix(&name))));
    let mut statements = vec![format!("drop table {table}"), create_table(&Load { key, schema, ..load.clone() })];
    if !load.is(Mode::Replace) {
        let value = |column: &ColumnInfo| match load.schema.field_with_name(&column.name) {
            Ok(field) if is_retyped(load, field) => as_text(column, field),
            _ => quote(&column.name),
        };
        let (names, values) = (sql::list(earlier, |column| quote(&column.name)), sql::list(earlier, value));
        statements.insert(0, format!("create table {aside} as select * from {table}"));
        statements.push(format!("insert into {table} ({names}) select {values} from {aside}; drop table {aside}"));
    }
    Ok(statements.into_iter().chain(definitions).collect())
}

/// SQL for an earlier value of a column that has become `field`. SQLite's own text for a float may be rounded.
fn as_text(column: &ColumnInfo, field: &Field) -> String {
    let name = quote(&column.name);
    let is_boolean = column.declared.to_ascii_uppercase().starts_with("BOOL");
    let truth =
        if is_boolean { format!("when {name} in (0, 1) then iif({name}, 'true', 'false')") } else { String::new() };
    let text = if tag::is_json(field) { format!("json_quote({name})") } else { name.clone() };
    format!(
        "case {truth} when typeof({name}) = 'text' then {text} when typeof({name}) = 'real' and \
         cast(cast({name} as text) as real) <> {name} then format('%!.17g', {name}) else {name} end"
    )
}
