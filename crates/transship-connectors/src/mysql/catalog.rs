//! What the server says of tables and columns.

use transship_core::Result;

use super::session::{NO_SUCH_TABLE, Session};
use super::types::TypeName;
use super::{literal, quote};
use crate::sql::catalog::{self, Catalog, ForeignKey, Table};

/// The least that a row is taken to weigh, since InnoDB measures a table only now and then.
const ROW_BYTES: u64 = 40;

/// The test for the URL's database, or for all that are not the server's own.
fn within(column: &str, database: &str) -> String {
    match database {
        "" => format!("{column} not in ('mysql', 'sys', 'information_schema', 'performance_schema')"),
        _ => format!("{column} = {}", literal(database)),
    }
}

/// Of the tables in `database`. With `from_outside`, also those from elsewhere that refer to them.
pub fn foreign_keys(session: &mut Session, database: &str, from_outside: bool) -> Result<Vec<ForeignKey>> {
    let (own, outside) = (within("table_schema", database), within("referenced_table_schema", database));
    let test = if from_outside { format!("({own} or {outside})") } else { own };
    let query = format!(
        "select table_schema, table_name, column_name, referenced_table_schema, referenced_table_name,
            referenced_column_name, ordinal_position
        from information_schema.key_column_usage where {test} and referenced_table_name is not null
        order by hex(table_schema), hex(table_name), constraint_name, ordinal_position"
    );
    session.texts(&query).map(catalog::foreign_keys)
}

pub fn current_database(session: &mut Session) -> Result<String> {
    Ok(session.value("select database()")?.unwrap_or_default())
}

pub fn read(session: &mut Session) -> Result<Catalog> {
    let database = current_database(session)?;
    let (own, foreign_keys) = (within("table_schema", &database), foreign_keys(session, &database, false)?);
    let mut catalog = Catalog { default_schema: database, foreign_keys, ..Catalog::default() };
    let tables = format!(
        "select table_schema, table_name, table_type, table_rows, data_length from information_schema.tables
        where {own} order by 1, 2"
    );
    for [schema, name, kind, rows, bytes] in session.texts(&tables)? {
        let (rows, bytes): (u64, u64) = (rows.parse().unwrap_or(0), bytes.parse().unwrap_or(0));
        let table = Table {
            from: format!("{}.{}", quote(&schema), quote(&name)),
            is_secondary: kind != "BASE TABLE" && kind != "SYSTEM VERSIONED",
            key: Vec::new(),
            rows: Some(rows),
            bytes: bytes.max(rows.saturating_mul(ROW_BYTES)),
        };
        catalog.add((schema, name), table);
    }
    catalog.add_keys(session.texts(&format!(
        "select table_schema, table_name, column_name from information_schema.statistics
        where {own} and index_name = 'PRIMARY' order by seq_in_index"
    ))?);
    Ok(catalog)
}

pub struct Column {
    pub name: String,
    pub type_name: TypeName,
    /// Empty unless it holds text.
    pub collation: String,
    pub not_null: bool,
    pub is_generated: bool,
    /// What follows its type in CREATE TABLE, if that could be found.
    pub attributes: Option<String>,
}

pub struct Definition {
    pub columns: Vec<Column>,
    /// What follows the columns in CREATE TABLE. Empty for a view.
    pub options: String,
}

/// `table` is a quoted name. `None` if there is no such table.
pub fn definition(session: &mut Session, table: &str) -> Result<Option<Definition>> {
    // Modes such as ANSI and ORACLE change how a definition is spelt. A user's query keeps the server's.
    session.execute("set @transship_mode = @@sql_mode, sql_mode = 0")?;
    let definition = shown(session, table)?;
    session.execute("set sql_mode = @transship_mode").map(|_| definition)
}

fn shown(session: &mut Session, table: &str) -> Result<Option<Definition>> {
    let listed: Vec<[String; 7]> = match session.texts(&format!("show full columns from {table}")) {
        Err(_) if session.refusal == Some(NO_SUCH_TABLE) => return Ok(None),
        listed => listed?,
    };
    // A view's needs a privilege of its own.
    let created = session.texts(&format!("show create table {table}")).ok().and_then(|mut rows| rows.pop());
    let created = created.map_or_else(String::new, |[_, statement]| statement);
    let column = |[name, type_name, collation, null, _, _, extra]: [String; 7]| {
        let line = created.split_once(&format!("\n  {} {type_name}", quote(&name))).map(|(_, rest)| rest);
        let attributes = line.and_then(|rest| rest.lines().next()).map(|rest| rest.trim_end_matches(',').to_owned());
        // This is all that JSON is in MariaDB.
        let check = format!("CHECK (json_valid({}))", quote(&name));
        let is_json = type_name == "longtext" && attributes.as_ref().is_some_and(|own| own.ends_with(&check));
        Column {
            type_name: TypeName::parse(if is_json { "json" } else { &type_name }),
            collation: if is_json { String::new() } else { collation },
            not_null: null == "NO",
            is_generated: extra.contains(" GENERATED"),
            attributes: attributes.filter(|_| !is_json),
            name,
        }
    };
    let options = created.rsplit_once("\n) ").map_or("", |(_, options)| options).to_owned();
    Ok(Some(Definition { columns: listed.into_iter().map(column).collect(), options }))
}

pub fn primary_key(session: &mut Session, table: &str) -> Result<Vec<String>> {
    let parts: Vec<[String; 5]> = session.texts(&format!("show keys from {table} where key_name = 'PRIMARY'"))?;
    Ok(parts.into_iter().map(|[.., column]| column).collect())
}
