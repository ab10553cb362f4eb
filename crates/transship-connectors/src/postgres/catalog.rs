//! What the server's catalog says of tables and columns.

use transship_core::Result;

use super::session::{Session, get};

pub struct Column {
    pub name: String,
    /// With sizes. A domain is taken as the type that it is built on.
    pub type_name: String,
    /// Without sizes, so that a cast to it cuts nothing.
    pub unsized_type: String,
    pub not_null: bool,
    pub is_generated: bool,
    /// The labels of an enum, or of the enum that it is an array of.
    pub labels: Vec<String>,
}

/// `table` is a quoted name. One that does not exist has no columns.
pub fn columns(session: &Session, table: &str) -> Result<Vec<Column>> {
    const QUERY: &str = "
        with recursive layer (number, name, not_null, generated, type, sizes) as (
            select attnum, attname::text, attnotnull, attgenerated <> '', atttypid, atttypmod
            from pg_attribute where attrelid = to_regclass($1) and attnum > 0 and not attisdropped
            union all
            select number, name, not_null or typnotnull, generated, typbasetype, typtypmod
            from layer join pg_type on pg_type.oid = type where typtype = 'd')
        select name, format_type(type, sizes), format_type(type, -1), not_null, generated,
            array(select enumlabel::text from pg_enum where enumtypid in (type, typelem))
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
        })
    };
    session.query(QUERY, &[table])?.iter().map(column).collect()
}

/// An expression for the columns of the primary key of the table whose object id is `table`.
pub fn primary_key(table: &str) -> String {
    format!(
        "array(select attname::text from pg_constraint, unnest(conkey) with ordinality as part (number, place), pg_attribute
         where conrelid = {table} and contype = 'p' and attrelid = conrelid and attnum = number order by place)"
    )
}

pub struct Relation {
    pub schema: String,
    pub name: String,
    /// `relkind`: `r` is a table, `p` a partitioned one, `m` a materialised view.
    pub kind: u8,
    /// A view, a partition, or a table that an extension owns.
    pub is_secondary: bool,
    pub key: Vec<String>,
    pub bytes: u64,
    /// The pages of the table, or of its largest partition. 0 where it cannot be read by pages.
    pub pages: u64,
}

pub fn relations(session: &Session) -> Result<Vec<Relation>> {
    let query = format!(
        "select nspname::text, relname::text, relkind,
            relkind not in ('r', 'p') or relispartition
                or exists (select from pg_depend where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e'),
            {}, coalesce(bytes, 0), case when by_page then largest / current_setting('block_size')::int8 else 0 end
        from pg_class c join pg_namespace n on n.oid = relnamespace,
            lateral (select sum(pg_table_size(part))::int8 as bytes, max(pg_relation_size(part)) as largest,
                    bool_and((select relkind in ('r', 'p', 'm') from pg_class where oid = part))
                        and current_setting('server_version_num')::int >= 140000 as by_page
                from (select c.oid union select relid from pg_partition_tree(c.oid) where c.relkind = 'p') as parts (part)) as sizes
        where relkind in ('r', 'p', 'v', 'm', 'f') and nspname !~ '^pg_' and nspname <> 'information_schema' and relname !~ '^_transship(_|$)'
        order by 1, 2",
        primary_key("c.oid")
    );
    let relation = |row| {
        let [bytes, pages] =
            [5, 6].map(|index| get::<Option<i64>>(row, index).map(|size| size.unwrap_or(0).unsigned_abs()));
        let kind = get::<i8>(row, 2)?.cast_unsigned();
        Ok(Relation {
            schema: get(row, 0)?,
            name: get(row, 1)?,
            kind,
            is_secondary: get(row, 3)?,
            key: get(row, 4)?,
            bytes: bytes?,
            pages: pages?,
        })
    };
    session.query(&query, &[])?.iter().map(relation).collect()
}

pub fn default_schema(session: &Session) -> Result<String> {
    Ok(session.column("select coalesce(current_schema(), 'public')::text", &[])?.pop().unwrap_or_default())
}
