//! The statements that make a staging table, and that turn staged rows into a table's rows.

use transship_core::{Commit, Error, Fence, Load, Mode, Notice, Place, Result, excerpt, tag};

use super::catalog::{self, Column};
use super::session::{Session, get};
use super::types::{Storage, TypeName};
use super::{SYSTEM, types};
use crate::sql::rank::{self, RANK_COLUMN};
use crate::sql::{self, LEDGER, Merging, ORDER_COLUMN, Transfer, quote};

/// Where a stream is written.
pub struct Table {
    pub schema: String,
    pub name: String,
}

impl Table {
    pub fn new(schema: &str, name: &str) -> Self {
        Self { schema: types::shorten(schema), name: types::shorten(name) }
    }

    pub fn sibling(&self, name: &str) -> String {
        format!("{}.{}", quote(&self.schema), quote(name))
    }

    pub fn quoted(&self) -> String {
        self.sibling(&self.name)
    }

    pub fn ledger(&self) -> String {
        self.sibling(LEDGER)
    }

    pub fn staging(&self, fence: &Fence) -> String {
        self.sibling(&(sql::staging_prefix(&self.name) + &fence.0))
    }
}

pub fn storage(load: &Load) -> Vec<Storage> {
    let existing = |name: &str| load.existing_field(name).and_then(|field| tag::origin(field, SYSTEM));
    load.schema.fields().iter().map(|field| Storage::of(field, existing(field.name()))).collect()
}

/// Whether the staging table becomes the table itself, so that the rows are written only once.
fn is_renamed(load: &Load) -> bool {
    load.existing.is_none() && !load.is(Mode::Merge) && storage(load).iter().all(|storage| storage.kept == storage.sent)
}

fn definitions(load: &Load, type_of: impl Fn(Storage) -> String) -> Vec<String> {
    load.schema
        .fields()
        .iter()
        .zip(storage(load))
        .map(|(field, storage)| sql::column_definition(field, &type_of(storage)))
        .collect()
}

pub fn create_staging(table: &Table, load: &Load) -> String {
    let (staging, mut columns) = (table.staging(&load.fence), definitions(load, |storage| storage.sent));
    columns.extend(load.is(Mode::Merge).then(|| format!("{ORDER_COLUMN} bigint")));
    columns.extend(rank::cursor(load).map(|_| format!("{RANK_COLUMN} bytea")));
    // A crash of the server empties an unlogged table, but it also ends this run.
    let kind = if is_renamed(load) { "" } else { "unlogged" };
    format!("drop table if exists {staging}; create {kind} table {staging} ({})", columns.join(", "))
}

/// Lands loads within the caller's transaction. Tables come after those that they refer to.
pub fn land(session: &Session, commits: &[(Table, &Commit)]) -> Result<Vec<Notice>> {
    let (mut notices, mut restore) = (Vec::new(), Vec::new());
    let replaced: Vec<&Table> = commits
        .iter()
        .filter(|(_, commit)| commit.load.is(Mode::Replace) && commit.load.existing.is_some())
        .map(|(table, _)| table)
        .collect();
    for table in &replaced {
        // TRUNCATE refuses a table that others refer to, and DELETE could cascade. So the keys are checked again at the end.
        const KEYS: &str = "select format('alter table %s drop constraint %I', conrelid::regclass, conname),
            format('alter table %s add constraint %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid))
            from pg_constraint
            where contype = 'f' and conparentid = 0 and confrelid = to_regclass($1) and conrelid <> confrelid";
        for row in session.query(KEYS, &[&table.quoted()])? {
            session.execute(&get::<String>(&row, 0)?)?;
            restore.push(get::<String>(&row, 1)?);
        }
        let is_parent =
            session.exists("select from pg_class where oid = to_regclass($1) and relkind = 'p'", &[&table.quoted()])?;
        session.execute(&format!("truncate {} {}", if is_parent { "" } else { "only" }, table.quoted()))?;
    }
    for (table, Commit { load, .. }) in commits {
        let earlier = if load.existing.is_some() { catalog::columns(session, &table.quoted())? } else { Vec::new() };
        refuse_lossy_casts(session, table, load, &earlier)?;
        // MERGE takes no view, foreign table or table with rules.
        const HAS_MERGE: &str = "select from pg_class where oid = to_regclass($1) and relkind in ('r', 'p') and not \
                                 relhasrules and current_setting('server_version_num')::int >= 150000";
        let has_merge = load.is(Mode::Merge) && session.exists(HAS_MERGE, &[&table.quoted()])?;
        for statement in statements(table, load, &earlier, has_merge).into_iter().chain(comments(table, load, &earlier))
        {
            let retypes = statement.starts_with(&format!("alter table {} alter column", table.quoted()));
            let hint = "the column needs another type for these values: drop the views and checks on it, or correct \
                        the values";
            session.execute(&statement).map_err(|error| if retypes { error.hint(hint) } else { error })?;
        }
        if load.existing.is_some() {
            advance_sequences(session, table, load)?;
        }
        notices.extend(sql::column_notices(load, earlier.iter().map(|column| (&column.name, column.is_generated))));
    }
    session.execute("set constraints all immediate")?;
    restore.iter().try_for_each(|statement| session.execute(statement)).map(|()| notices)
}

/// Marks the columns that are vacant, and unmarks those that no longer are.
fn comments(table: &Table, load: &Load, earlier: &[Column]) -> Vec<String> {
    let was_vacant = |name: &String| earlier.iter().any(|column| column.name == *name && column.is_vacant);
    let changed = load.schema.fields().iter().filter(|field| tag::is_vacant(field) != was_vacant(field.name()));
    let is_new = |name: &String| !earlier.iter().any(|column| column.name == *name);
    let comment = |field: &arrow_schema::FieldRef| {
        let text = if tag::is_vacant(field) { format!("'{}'", catalog::VACANT) } else { "null".to_owned() };
        format!("comment on column {}.{} is {text}", table.quoted(), quote(field.name()))
    };
    changed.filter(|field| is_new(field.name()) || was_vacant(field.name())).map(comment).collect()
}

/// The server rounds or cuts some of the text that it casts, without a word.
fn refuse_lossy_casts(session: &Session, table: &Table, load: &Load, earlier: &[Column]) -> Result<()> {
    for (field, Storage { kept, sent }) in load.schema.fields().iter().zip(storage(load)) {
        let refuse = |message: String| {
            let error = Error::data(message).at(Place::source(format!("table {}", table.quoted())));
            Err(error.in_column(field.name()).hint("correct the value, or change the column's type"))
        };
        if earlier.iter().any(|column| column.name == *field.name() && column.type_name != kept && column.is_domain) {
            return refuse(format!("a value needs the type {kept}, which would drop the column's domain"));
        }
        let base = TypeName::parse(&kept).base;
        let is_guessed = ["real", "double", "date", "time", "ts"].iter().any(|start| base.starts_with(start))
            && !["tsvector", "tsquery"].contains(&&*base);
        let is_checked_here =
            !sent.ends_with("[]") && (kept.ends_with("[]") || base.ends_with("range") || base == "time with time zone");
        let is_cast = |column: &&Column| column.name == *field.name() && column.type_name == kept && kept != sent;
        let Some(Column { name, unsized_type, .. }) = earlier.iter().find(is_cast) else { continue };
        let value = quote(name);
        let changes = match kept.as_str() {
            "money" => format!(r"{value}::money is not null and {value}::text ~ '\.\d\d0*[1-9]'"),
            // Only the server's own spelling is sure to mean what the server takes it for.
            _ if is_guessed && is_checked_here => {
                format!("translate({value}::{kept}::text, '\" ', '') <> translate({value}, '\" ', '')")
            }
            _ if base.starts_with("interval") => {
                format!(r"{value}::{kept}::text <> {value}::{unsized_type}::text or {value}::text ~ '\.\d{{6}}0*[1-9]'")
            }
            "name" | "\"char\"" => format!("{value}::{kept}::text <> {value}"),
            "numeric" => continue,
            _ if unsized_type.starts_with("numeric") => format!("{value}::{kept} <> {value}::{unsized_type}"),
            _ => format!("{value}::{kept}::text <> {value}::{unsized_type}::text"),
        };
        let query = format!("select {value}::text from {} where {changes} limit 1", table.staging(&load.fence));
        if let Some(lost) = session.column::<String>(&query, &[]).map_err(|error| error.in_column(name))?.pop() {
            return refuse(format!("{} does not fit the type {kept}", excerpt(lost.as_bytes())));
        }
    }
    Ok(())
}

/// Moves each sequence past the ids that were loaded, so that the application's next insert does not collide.
fn advance_sequences(session: &Session, table: &Table, load: &Load) -> Result<()> {
    const SEQUENCES: &str = "select attname::text, name, seqmax
        from pg_attribute, pg_get_serial_sequence($1, attname) as name, pg_sequence
        where attrelid = to_regclass($1) and attnum > 0 and not attisdropped
            and seqrelid = to_regclass(name) and seqincrement > 0
            and has_sequence_privilege(seqrelid, 'update') and has_sequence_privilege(seqrelid, 'select')";
    for row in session.query(SEQUENCES, &[&table.quoted()])? {
        let (column, sequence): (String, String) = (get(&row, 0)?, get(&row, 1)?);
        if load.schema.field_with_name(&column).is_ok() {
            let highest = format!("select max({})::int8 as id from {}", quote(&column), table.quoted());
            session.query(
                &format!(
                    "select setval($1, id) from ({highest}) as highest, {sequence} where id >= last_value and id <= {}",
                    get::<i64>(&row, 2)?
                ),
                &[&sequence],
            )?;
        }
    }
    Ok(())
}

fn statements(table: &Table, load: &Load, earlier: &[Column], has_merge: bool) -> Vec<String> {
    let (quoted, staging) = (table.quoted(), table.staging(&load.fence));
    let key = (load.existing.is_none() && !load.key.is_empty())
        .then(|| format!("alter table {quoted} add primary key ({})", sql::quoted(&load.key)));
    if is_renamed(load) {
        return [format!("alter table {staging} rename to {}", quote(&table.name))].into_iter().chain(key).collect();
    }
    let mut statements = Vec::from_iter(
        load.existing
            .is_none()
            .then(|| format!("create table {quoted} ({})", definitions(load, |storage| storage.kept).join(", "))),
    );
    let (mut columns, mut compared) = (Vec::new(), Vec::new());
    for (field, Storage { kept, sent }) in load.schema.fields().iter().zip(storage(load)) {
        let (name, column) = (quote(field.name()), earlier.iter().find(|column| column.name == *field.name()));
        match column {
            Some(column) if column.is_generated => continue,
            Some(column) if column.type_name == kept => {}
            // When the rows are replaced the table is empty by now, so no cast need exist.
            Some(_) if load.is(Mode::Replace) => {
                statements.push(format!("alter table {quoted} alter column {name} type {kept} using null"))
            }
            // The cast fails rather than change what others have put there.
            Some(column) if column.is_vacant => statements.push(format!(
                "alter table {quoted} alter column {name} type {kept} using \
                 ('the column has text already: ' || {name})::boolean::text::{kept}"
            )),
            Some(_) => statements.push(format!("alter table {quoted} alter column {name} type {kept}")),
            None if load.existing.is_some() => {
                statements.push(format!("alter table {quoted} add column {name} {kept}"))
            }
            None => {}
        }
        let cast = column.filter(|column| column.type_name == kept).map_or(&kept, |column| &column.unsized_type);
        compared.push(format!("{name}::{cast}"));
        columns.push((field.name().as_str(), if kept == sent { name } else { format!("{name}::{cast}") }));
    }
    // `*<>` compares bytes, which every type has, and tells 1.0 from 1.00.
    let row = |side| format!("row({})::record", sql::list(&compared, |value| format!("{side}.{value}")));
    let merging =
        if has_merge { Merging::Where(format!("{} *<> {}", row("kept"), row("staged"))) } else { Merging::AtOnce };
    if load.is(Mode::Merge) && !columns.is_empty() {
        statements.push(format!(
            "lock table {quoted} in share row exclusive mode; set local default_statistics_target = 10; analyze \
             {staging} ({})",
            sql::quoted(&load.key)
        ));
    }
    // The other joins follow the key's order, in which its index is far quicker to maintain than in any other.
    let follows_key = has_merge && load.existing.as_ref().is_some_and(|existing| existing.key == load.key);
    let hash_joins = |setting| follows_key.then(|| format!("set local enable_hashjoin to {setting}"));
    statements.extend(hash_joins("off"));
    if !columns.is_empty() {
        statements.extend(
            Transfer {
                load,
                table: &quoted,
                staging: &staging,
                columns,
                insert_option: "overriding system value",
                on_conflict: "",
                merging,
            }
            .statements(),
        );
    }
    statements.into_iter().chain(hash_joins("default")).chain(key).chain([format!("drop table {staging}")]).collect()
}

/// Puts each table after those that its foreign keys refer to, as far as cycles allow.
pub fn order_by_references(session: &Session, commits: &mut [(Table, &Commit)]) -> Result<()> {
    if commits.iter().filter(|(_, commit)| commit.load.existing.is_some()).count() < 2 {
        return Ok(());
    }
    let references = catalog::foreign_keys(session)?;
    sql::catalog::order_by_references(commits, &references, |(table, _)| (table.schema.clone(), table.name.clone()));
    Ok(())
}
