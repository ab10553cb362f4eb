//! The SQL that databases share. Every name goes through [`quote`], and every value is bound.

pub mod address;
pub mod catalog;
pub mod claims;
pub mod filter;
mod fit;
pub mod pool;
pub mod ranges;
pub mod rank;
pub mod relay;
mod selection;
pub mod source;
mod transfer;
pub mod typed;

use arrow_schema::Field;
use transship_core::{Error, Load, Mode, Notice, Place, Position, Result, id, names};

pub use self::fit::fit;
pub use self::transfer::{Merging, Transfer};

/// The table of fences and positions, and the start of every staging table's name.
pub const LEDGER: &str = "_transship";
/// Numbers the staged rows of a merge, so that the last one read wins.
pub const ORDER_COLUMN: &str = "_transship_row";
/// The version of the ledger's rows.
pub const LEDGER_FORMAT: i32 = 1;

pub const REPEATED_KEY_HINT: &str = "remove the repeat, or update such rows with `--mode merge` and their `--key`";

pub const UNREACHED_HINT: &str =
    "check the host and port, and that the server is running; then run the same command again";

pub fn only_a_source(system: &str) -> Error {
    Error::usage(format!("{system} can be read, but not written to"))
        .hint("write to files, PostgreSQL, MySQL or SQLite")
}

pub fn silent(label: &str) -> Error {
    Error::system("the server does not answer")
        .at(Place::source(label))
        .hint("check the host and port, and any firewall")
}

/// For clients that take the process's own, and panic without one.
pub fn install_tls_provider() {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}

pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A text as standard SQL spells it.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub fn list<T>(items: impl IntoIterator<Item = T>, each: impl FnMut(T) -> String) -> String {
    items.into_iter().map(each).collect::<Vec<_>>().join(", ")
}

pub fn quoted(names: &[impl AsRef<str>]) -> String {
    list(names, |name| quote(name.as_ref()))
}

pub fn is_ours(table: &str) -> bool {
    table.strip_prefix(LEDGER).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
}

pub fn refuse_reserved(table: &str) -> Result<()> {
    let reserved = || Error::usage(format!("the table name {table:?} is reserved")).hint("choose another with `--as`");
    if is_ours(table) { Err(reserved()) } else { Ok(()) }
}

pub fn not_a_select() -> Error {
    Error::usage("`query` must be one SELECT statement")
        .hint("leave out any statement that is not the one to read from")
}

pub fn wrong_query(message: &str) -> Error {
    Error::usage(message).hint("correct the `query`; it is written in the source database's own SQL")
}

/// Checks the format of a ledger row.
pub fn position((value, format): (String, i32)) -> Result<Position> {
    let later = || {
        Error::usage(format!("the table {LEDGER} was written by a later release of transship"))
            .hint("upgrade transship")
    };
    if format > LEDGER_FORMAT { Err(later()) } else { Ok(Position(value)) }
}

/// `proof` tells the table that a position is about from a later one of the same name.
pub fn create_ledger(table: &str) -> String {
    format!(
        "create table {table} (stream text not null, owner text not null, value text not null, proof text, format \
         integer not null default {LEDGER_FORMAT}, primary key (stream, owner))"
    )
}

/// What the names of all of a table's staging tables start with.
pub fn staging_prefix(table: &str) -> String {
    format!("{LEDGER}_{}_", id::digest(table))
}

/// The value of [`ORDER_COLUMN`].
pub fn row_order(part: usize, row: u64) -> i64 {
    ((part as u64) << 40 | row).cast_signed()
}

/// `"name" type`, and `not null` if it is so.
pub fn column_definition(field: &Field, type_name: &str) -> String {
    format!("{} {type_name}{}", quote(field.name()), if field.is_nullable() { "" } else { " not null" })
}

/// A long name is cut and ends in a digest of the whole, so that it is the same in every run and no two become one.
pub fn shorten(name: &str, most_bytes: usize) -> String {
    if name.len() <= most_bytes {
        return name.to_owned();
    }
    format!("{}_{}", &name[..name.floor_char_boundary(most_bytes - 9)], &id::digest(name)[..8])
}

/// Renames fields whose names cannot be stored. `storable` must leave a good name as it is.
pub fn rename(fields: Vec<Field>, storable: impl Fn(&str) -> String, identity: impl Fn(&str) -> String) -> Vec<Field> {
    let stored: Vec<String> = fields.iter().map(|field| storable(&field.name().replace('\0', r"\0"))).collect();
    let distinct = names::distinct(&stored, identity);
    fields.into_iter().zip(distinct).map(|(field, name)| field.with_name(storable(&name))).collect()
}

/// What to say of a table's columns, each given with whether it is generated.
pub fn column_notices<'a>(load: &Load, columns: impl Iterator<Item = (&'a String, bool)>) -> Vec<Notice> {
    let table = &load.target.name;
    let notice = |(name, is_generated): (&String, bool)| match (is_generated, load.schema.index_of(name).is_ok()) {
        (true, true) => Some(Notice::warning(format!(
            "{table} generates its column {name:?}, so the source's values were not used"
        ))),
        (false, false) if load.is(Mode::Replace) => Some(Notice::note(format!(
            "{table} keeps its column {name:?}, which the source lacks; it holds its default"
        ))),
        _ => None,
    };
    columns.filter_map(notice).collect()
}
