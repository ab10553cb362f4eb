//! Gives a table other partition columns, which the metastore allows only to a new table.
//!
//! The new one is made under another name and given the grants before the old one goes, so a kill loses none.

use transship_core::Result;

use super::metastore::Metastore;
use super::register::{Registered, names};
use super::table::Address;
use super::value::Value;

// The kinds of object that a grant is for.
const TABLE: i32 = 3;
const COLUMN: i32 = 5;

fn interim(at: &Address) -> Address {
    Address { database: at.database.clone(), name: format!("{}__transship", at.name), location: at.location.clone() }
}

/// Of all users and roles.
fn grants(metastore: &mut Metastore, at: &Address, column: Option<&str>) -> Result<Vec<Value>> {
    let kind = Value::I32(column.map_or(TABLE, |_| COLUMN));
    let object = (1..).zip([kind].into_iter().chain(names(at))).chain(column.map(|name| (5, name.into())));
    let found = metastore.call_with("list_privileges", &Value::record([(3, Value::record(object))]))?;
    Ok(found.items().to_vec())
}

/// `columns` are those of the old table whose grants are to stay.
pub fn rebuild(metastore: &mut Metastore, at: &Address, table: Value, columns: &[&str]) -> Result<()> {
    const GRANT: i32 = 1;
    let (interim, mut kept) = (interim(at), grants(metastore, at, None)?);
    for column in columns {
        kept.extend(grants(metastore, at, Some(column))?);
    }
    let drop_table = |metastore: &mut Metastore, at: &Address| {
        let ([database, name], deletes_files) = (names(at), Value::Bool(false));
        metastore.call("drop_table", [database, name, deletes_files])
    };
    if Registered::find(metastore, &interim, false)?.is_some() {
        drop_table(metastore, &interim)?;
    }
    let name = Value::from(interim.name.as_str());
    metastore.call("create_table", [table.with(1, name.clone())])?;
    if !kept.is_empty() {
        let moved = kept.iter().map(|grant| grant.clone().with(1, grant.field(1).clone().with(3, name.clone())));
        let request = [(1, Value::I32(GRANT)), (2, Value::record([(1, Value::records(moved))]))];
        metastore.call("grant_revoke_privileges", [Value::record(request)])?;
    }
    drop_table(metastore, at)?;
    crate::fault::pass(crate::fault::Point::Described);
    finish(metastore, at).map(drop)
}

/// Gives the new table its name, if there is one.
pub fn finish(metastore: &mut Metastore, at: &Address) -> Result<Option<Registered>> {
    let interim = interim(at);
    let Some(Registered(table)) = Registered::find(metastore, &interim, false)? else { return Ok(None) };
    let ([database, name], table) = (names(&interim), table.with(1, at.name.as_str().into()));
    metastore.call("alter_table", [database, name, table.clone()]).map(|_| Some(Registered(table)))
}
