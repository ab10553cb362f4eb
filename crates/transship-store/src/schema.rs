//! The state's tables: making them, listing them and copying them.

use transship_core::{Error, Result, id};

use crate::database::{Database, Link, Row, params};

/// The state's format is the number of these that it has had. A release may only add to them. A table with a column
/// `environment` is erased with that environment, and every table is backed up.
const MIGRATIONS: [&str; 7] = [
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
    include_str!("migrations/3.sql"),
    include_str!("migrations/4.sql"),
    include_str!("migrations/5.sql"),
    include_str!("migrations/6.sql"),
    include_str!("migrations/7.sql"),
];
/// What one write of a copy carries at most.
const COPIED_BYTES: usize = 4 << 20;

pub struct Table {
    pub name: String,
    pub columns: Vec<String>,
    has_ids: bool,
}

/// Brings the database to today's format. A new one gets the project id that `identity` gives, or a random one.
pub fn migrate(database: &Database, identity: impl FnOnce() -> Option<String>) -> Result<()> {
    if database.with(|link| link.format())? == MIGRATIONS.len() {
        return Ok(());
    }
    database.transaction(|link| {
        link.serialize()?;
        let later = || Error::usage("the state was written by a later release of transship").hint("upgrade transship");
        let missing = MIGRATIONS.get(link.format()?..).ok_or_else(later)?;
        if !missing.is_empty() {
            link.migrate(&missing.concat(), MIGRATIONS.len())?;
        }
        if missing.len() == MIGRATIONS.len() {
            link.execute("insert into @project values (?1)", params![identity().map_or_else(id::random, Ok)?])?;
        }
        Ok(())
    })
}

/// As the migrations make them, in whichever database.
pub fn tables() -> Result<Vec<Table>> {
    let model = Database::sqlite(":memory:".as_ref())?;
    migrate(&model, || None)?;
    let query = "select name, sql like '%autoincrement%', (select group_concat(name) from pragma_table_info(t.name)) \
                 from sqlite_schema t where type = 'table' and name not like 'sqlite%' order by rowid";
    model.rows(query, &[], |row| {
        let columns = row.get::<String>(2)?.split(',').map(str::to_owned).collect();
        Ok(Table { name: row.get(0)?, columns, has_ids: row.get(1)? })
    })
}

fn bytes(Row(values): &Row) -> usize {
    let size = |value| rusqlite::types::ValueRef::from(value).as_bytes().map_or(0, <[u8]>::len) + 32;
    values.iter().map(size).sum()
}

/// Puts all the rows of one state in the place of another's.
pub fn copy(from: &dyn Link, to: &dyn Link) -> Result<()> {
    for Table { name, columns, has_ids } in tables()? {
        let places: Vec<String> = (1..=columns.len()).map(|number| format!("?{number}")).collect();
        let columns = format!("\"{}\"", columns.join("\", \""));
        let insert = format!("insert into @{name} ({columns}) values ({})", places.join(", "));
        to.script(&format!("delete from @{name}"))?;
        let (mut rows, mut held) = (Vec::new(), 0);
        from.visit(&format!("select {columns} from @{name}"), &[], &mut |row| {
            held += bytes(&row);
            rows.push(row.0);
            if held >= COPIED_BYTES {
                held = 0;
                to.for_each(&insert, &std::mem::take(&mut rows))?;
            }
            Ok(())
        })?;
        to.for_each(&insert, &rows)?;
        if has_ids {
            to.continue_ids(&name)?;
        }
    }
    Ok(())
}
