//! Tables, keys and references, from the data dictionary.

use transship_core::Result;

use super::session::Session;
use crate::sql::catalog::{self, Catalog, Table};
use crate::sql::{self, quote};

/// Lists one schema if it is given, and otherwise all that are not Oracle's own.
pub fn read(session: &Session, schema: Option<String>) -> Result<Catalog> {
    let everyone = || "(select username from all_users where oracle_maintained = 'N' or username = user)".to_owned();
    let owners = schema.map_or_else(everyone, |name| format!("({})", sql::literal(&name)));
    let [default_schema] =
        session.texts("select sys_context('userenv', 'current_schema') from dual")?.pop().unwrap_or_default();
    let foreign_keys = catalog::foreign_keys(session.texts(&format!(
        "select child.owner, child.table_name, child.column_name, parent.owner, parent.table_name, parent.column_name,
            child.position
        from all_constraints own
        join all_cons_columns child on child.owner = own.owner and child.constraint_name = own.constraint_name
        join all_cons_columns parent on parent.owner = own.r_owner and parent.constraint_name = own.r_constraint_name
            and parent.position = child.position
        where own.constraint_type = 'R' and own.status = 'ENABLED' and own.owner in {owners}
        order by own.owner, own.constraint_name, child.position"
    ))?);
    let mut catalog = Catalog { default_schema, foreign_keys, ..Catalog::default() };
    let tables = format!(
        "select owner, table_name, temporary, num_rows, num_rows * avg_row_len from all_tables
        where owner in {owners} and nested = 'NO' and secondary = 'N' and dropped = 'NO'
            and (iot_type is null or iot_type = 'IOT')
        union all select owner, view_name, 'Y', 0, 0 from all_views where owner in {owners}
        order by 1, 2"
    );
    for [owner, name, is_secondary, rows, bytes] in session.texts(&tables)? {
        let table = Table {
            from: format!("{}.{}", quote(&owner), quote(&name)),
            is_secondary: is_secondary == "Y",
            key: Vec::new(),
            // Statistics that were gathered before a table was filled say nothing.
            rows: rows.parse().ok().filter(|rows| *rows > 0),
            bytes: bytes.parse().unwrap_or(0),
        };
        catalog.add((owner, name), table);
    }
    catalog.add_keys(session.texts(&format!(
        "select own.owner, own.table_name, part.column_name
        from all_constraints own
        join all_cons_columns part on part.owner = own.owner and part.constraint_name = own.constraint_name
        where own.constraint_type = 'P' and own.status = 'ENABLED' and own.validated = 'VALIDATED'
            and own.owner in {owners}
        order by part.position"
    ))?);
    Ok(catalog)
}
