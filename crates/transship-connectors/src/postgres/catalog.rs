//! What the server's catalog says of tables and columns.

use transship_core::Result;

use super::session::{Session, get};
use crate::sql::catalog::{Catalog, ForeignKey, Table};
use crate::sql::{self, quote};

/// The comment on a column that was made with only nulls.
pub const VACANT: &str = "transship gives this column the type of its first values";

#[derive(Default)]
pub struct Column {
    pub name: String,
    /// With sizes. A domain is taken as the type that it is built on.
    pub type_name: String,
    /// Without sizes, so that a cast to it cuts nothing.
    pub unsized_type: String,
    pub is_domain: bool,
    pub not_null: bool,
    pub is_generated: bool,
    pub is_vacant: bool,
    /// The labels of an enum, or of the enum that it is an array of.
    pub labels: Vec<String>,
}

/// `table` is a quoted name. One that does not exist has no columns.
pub fn columns(session: &Session, table: &str) -> Result<Vec<Column>> {
    const QUERY: &str = "
        with recursive layer (number, name, not_null, generated, type, sizes, is_domain) as (
            select attnum, attname::text, attnotnull, attgenerated <> '', atttypid, atttypmod, false
            from pg_attribute where attrelid = to_regclass($1) and attnum > 0 and not attisdropped
            union all
            select number, name, not_null or typnotnull, generated, typbasetype, typtypmod, true
            from layer join pg_type on pg_type.oid = type where typtype = 'd')
        select name, format_type(type, sizes), format_type(type, -1), not_null, generated,
            array(select enumlabel::text from pg_enum where enumtypid in (type, typelem)), is_domain,
            col_description(to_regclass($1), number)
        from layer join pg_type on pg_type.oid = type where typtype <> 'd' order by number";
    let column = |row| {
        let (name, type_name, unsized_type) = (get(row, 0)?, get(row, 1)?, get(row, 2)?);
        Ok(Column {
            name,
            type_name,
            unsized_type,
            not_null: get(row, 3)?,
            is_generated: get(row, 4)?,
            labels: get(row, 5)?,
            is_domain: get(row, 6)?,
            is_vacant: get::<Option<String>>(row, 7)?.as_deref() == Some(VACANT) && get::<String>(row, 1)? == "text",
        })
    };
    session.query(QUERY, &[table])?.iter().map(column).collect()
}

/// The columns of a query's result, from their names and the object ids and sizes of their types.
pub fn result_columns(session: &Session, columns: impl Iterator<Item = (String, (u32, i32))>) -> Result<Vec<Column>> {
    let (names, types): (Vec<String>, Vec<(u32, i32)>) = columns.unzip();
    let types = sql::list(types, |(oid, sizes)| format!("format_type({oid}::oid, {sizes})"));
    let types: Vec<String> = session.column(&format!("select unnest(array[{types}])"), &[])?;
    Ok(names.into_iter().zip(types).map(|(name, type_name)| Column { name, type_name, ..Column::default() }).collect())
}

pub fn foreign_keys(session: &Session) -> Result<Vec<ForeignKey>> {
    let side = |table: &str, numbers: &str| {
        format!(
            "(select array[nspname, relname]::text[] from pg_class c, pg_namespace n
              where c.oid = {table} and n.oid = relnamespace),
            array(select attname::text from unnest({numbers}) with ordinality as part (number, place), pg_attribute
              where attrelid = {table} and attnum = number order by place)"
        )
    };
    let (child, parent) = (side("conrelid", "conkey"), side("confrelid", "confkey"));
    // A key to a partitioned table is repeated for each of its partitions.
    let query = format!(
        "select {child}, {parent} from pg_constraint own where contype = 'f'
            and not exists (select from pg_constraint whole where oid = own.conparentid and confrelid <> own.confrelid)
        order by conname"
    );
    let name =
        |row, at| get::<Vec<String>>(row, at).map(|name| <[String; 2]>::try_from(name).unwrap_or_default().into());
    let key = |row| {
        let (child, parent) = (name(row, 0)?, name(row, 2)?);
        Ok(ForeignKey { child, columns: get(row, 1)?, parent, parent_columns: get(row, 3)? })
    };
    session.query(&query, &[])?.iter().map(key).collect()
}

/// An expression for the columns of the primary key of the table whose object id is `table`.
pub fn primary_key(table: &str) -> String {
    format!(
        "array(select attname::text from pg_constraint, unnest(conkey) with ordinality as part (number, place), pg_attribute
         where conrelid = {table} and contype = 'p' and attrelid = conrelid and attnum = number order by place)"
    )
}

/// Sizes are as last estimated. Measuring would wait for any lock on any table.
pub fn read(session: &Session) -> Result<Catalog> {
    let query = format!(
        "select nspname::text, relname::text, relkind,
            relkind not in ('r', 'p') or relispartition
                or exists (select from pg_depend where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e'),
            {}, greatest(relpages, 0) * current_setting('block_size')::int8
        from pg_class c join pg_namespace n on n.oid = relnamespace
        where relkind in ('r', 'p', 'v', 'm', 'f') and nspname !~ '^pg_' and nspname <> 'information_schema'
        order by 1, 2",
        primary_key("c.oid")
    );
    let (default_schema, foreign_keys) = (default_schema(session)?, foreign_keys(session)?);
    let mut catalog = Catalog { default_schema, foreign_keys, ..Catalog::default() };
    for row in &session.query(&query, &[])? {
        let (schema, name, bytes): (String, String, i64) = (get(row, 0)?, get(row, 1)?, get(row, 5)?);
        // Tables that inherit from this one are streams of their own.
        let only = if get::<i8>(row, 2)?.cast_unsigned() == b'r' { "only " } else { "" };
        let from = format!("{only}{}.{}", quote(&schema), quote(&name));
        let (is_secondary, key) = (get(row, 3)?, get(row, 4)?);
        catalog.add((schema, name), Table { from, is_secondary, key, rows: None, bytes: bytes.unsigned_abs() });
    }
    Ok(catalog)
}

/// A table and its partitions, as the column `part`.
pub const PARTS: &str =
    "(select to_regclass($1) union select relid from pg_partition_tree(to_regclass($1))) as parts (part)";

/// A table's bytes, and its pages or those of its largest partition. No pages where it cannot be read by them.
pub fn size(session: &Session, table: &str) -> Result<(u64, u64)> {
    let query = format!(
        "select unnest(array[sum(pg_table_size(part))::int8,
            case when bool_and(relkind in ('r', 'p', 'm')) and current_setting('server_version_num')::int >= 140000
            then max(pg_relation_size(part)) / current_setting('block_size')::int8 end])
        from {PARTS} join pg_class on oid = part"
    );
    let sizes: Vec<Option<i64>> = session.column(&query, &[table])?;
    let size = |index: usize| sizes.get(index).copied().flatten().unwrap_or(0).unsigned_abs();
    Ok((size(0), size(1)))
}

pub fn default_schema(session: &Session) -> Result<String> {
    Ok(session.column("select coalesce(current_schema(), 'public')::text", &[])?.pop().unwrap_or_default())
}
