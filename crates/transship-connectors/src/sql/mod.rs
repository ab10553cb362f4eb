//! The SQL that databases share. Every name goes through [`quote`], and every value is bound.

pub mod filter;
pub mod rank;

use arrow_schema::Field;
use transship_core::{Error, Load, Mode, Notice, Position, Result, id, names};

/// The table of fences and positions, and the start of every staging table's name.
pub const LEDGER: &str = "_transship";
/// Numbers the staged rows of a merge, so that the last one read wins.
pub const ORDER_COLUMN: &str = "_transship_row";
/// The version of the ledger's rows.
const LEDGER_FORMAT: i32 = 1;

pub const REPEATED_KEY_HINT: &str = "remove the repeat, or update such rows with `--mode merge` and their `--key`";

pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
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

/// Renames fields whose names cannot be stored. `storable` must leave a good name as it is.
pub fn rename(fields: Vec<Field>, storable: impl Fn(&str) -> String, identity: impl Fn(&str) -> String) -> Vec<Field> {
    let stored: Vec<String> = fields.iter().map(|field| storable(&field.name().replace('\0', r"\0"))).collect();
    let distinct = names::distinct(&stored, identity);
    fields.into_iter().zip(distinct).map(|(field, name)| field.with_name(storable(&name))).collect()
}

/// Moves staged rows into their table.
pub struct Transfer<'a> {
    pub load: &'a Load,
    pub table: &'a str,
    pub staging: &'a str,
    /// Each column that is written, with the expression for its value.
    pub columns: Vec<(&'a str, String)>,
    /// Words between the column list and the query.
    pub insert_option: &'a str,
    /// Words after `insert` and `update`.
    pub on_conflict: &'a str,
    /// Whether one statement can update and insert, so that an updated row may refer to a new one.
    pub merges_at_once: bool,
}

impl Transfer<'_> {
    pub fn statements(&self) -> Vec<String> {
        let Self { load, table, staging, columns, insert_option, on_conflict, merges_at_once } = self;
        let names = list(columns, |(name, _)| quote(name));
        let values = list(columns, |(name, value)| format!("{value} as {}", quote(name)));
        let insert = format!("insert {on_conflict} into {table} ({names}) {insert_option}");
        if !load.is(Mode::Merge) {
            return vec![format!("{insert} select {values} from {staging}")];
        }
        let is_key = |name: &str| load.key.iter().any(|key| key == name);
        let keys = list(columns.iter().filter(|(name, _)| is_key(name)), |(_, value)| value.clone());
        let rank = rank::cursor(load).map_or(String::new(), |_| format!("{} desc, ", rank::RANK_COLUMN));
        let drop_earlier = format!(
            "delete from {staging} where {ORDER_COLUMN} in (select {ORDER_COLUMN} from (select {ORDER_COLUMN}, \
             row_number() over (partition by {keys} order by {rank}{ORDER_COLUMN} desc) as age from {staging}) as \
             aged where age > 1)"
        );
        // SQLite renames a subquery's columns if they are called `true` or `false`.
        let is_cast = columns.iter().any(|(name, value)| *value != quote(name));
        let staged = if is_cast {
            format!("(select {values} from {staging}) as staged")
        } else {
            format!("{staging} as staged")
        };
        let same_key =
            load.key.iter().map(|key| format!("kept.{0} = staged.{0}", quote(key))).collect::<Vec<_>>().join(" and ");
        let changes = list(columns.iter().filter(|(name, _)| !is_key(name)), |(name, _)| {
            format!("{0} = staged.{0}", quote(name))
        });
        let update = format!("update {on_conflict} {table} as kept set {changes} from {staged} where {same_key}");
        if load.existing.is_none() {
            return vec![drop_earlier, format!("{insert} select {values} from {staging}")];
        }
        let staged_names = list(columns, |(name, _)| format!("staged.{}", quote(name)));
        let first_key = list(load.key.first(), |key| quote(key));
        let add = format!(
            "{insert} select {staged_names} from {staged} left join {table} as kept on {same_key} where \
             kept.{first_key} is null"
        );
        match (changes.is_empty(), merges_at_once) {
            (true, _) => vec![drop_earlier, add],
            (false, true) => vec![drop_earlier, format!("with updated as ({update}) {add}")],
            (false, false) => vec![drop_earlier, update, add],
        }
    }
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
