//! Tables, keys and references, from ODBC's catalog functions.

use transship_core::Result;

use super::manager::{Info, Link, Listing};
use super::settings::Settings;
use super::{System, fetch};
use crate::sql::catalog::{self, Catalog, Name, Table};

const SYSTEM_SCHEMAS: [&str; 3] = ["sys", "information_schema", "pg_catalog"];

fn place(number: &str) -> u32 {
    number.parse().unwrap_or(0)
}

/// A driver without the function knows of no keys.
fn listed<const N: usize>(link: &Link, listing: Listing, (schema, table): &Name) -> Result<Vec<[String; N]>> {
    match link.list(listing, schema, table) {
        Err(error) if ["[IM001]", "[HYC00]"].iter().any(|state| error.message().contains(state)) => Ok(Vec::new()),
        listed => fetch::texts(listed?),
    }
}

fn primary_key(link: &Link, name: &Name) -> Result<Vec<String>> {
    let mut parts: Vec<[String; 5]> = listed(link, Listing::PrimaryKey, name)?;
    parts.sort_by_key(|[.., number]| place(number));
    Ok(parts.into_iter().map(|[.., column, _]| column).collect())
}

fn foreign_keys(link: &Link, name: &Name) -> Result<Vec<catalog::ForeignKey>> {
    let mut parts: Vec<[String; 12]> = listed(link, Listing::ForeignKeys, name)?;
    // The columns of two keys to one table come mixed, unless the keys have no names.
    parts.sort_by_key(|part| (!part[11].is_empty()).then(|| (part[11].clone(), place(&part[8]))));
    let part = |[_, parent_schema, parent, parent_column, _, _, _, column, number, ..]: [String; 12]| {
        [name.0.clone(), name.1.clone(), column, parent_schema, parent, parent_column, number]
    };
    Ok(catalog::foreign_keys(parts.into_iter().map(part).collect()))
}

fn default_schema(link: &Link, system: System, catalog: &Catalog) -> Result<String> {
    let query = match system {
        System::Postgres => "select current_schema()",
        System::SqlServer => "select schema_name()",
        _ => {
            let schemas = || catalog.tables.keys().map(|(schema, _)| schema);
            let (user, only) = (link.info(Info::User), schemas().min().filter(|least| Some(*least) == schemas().max()));
            return Ok(only.or(schemas().find(|own| own.eq_ignore_ascii_case(&user))).cloned().unwrap_or_default());
        }
    };
    let [schema] = fetch::texts(link.prepare(query, &[], None)?.execute()?)?.pop().unwrap_or_default();
    Ok(schema)
}

pub fn read(link: &Link, system: System, settings: &Settings, quote: impl Fn(&str) -> String) -> Result<Catalog> {
    // Without a pattern, PostgreSQL's driver lists only the schemas of the search path.
    let schemas = if settings.schemas.is_empty() && system == System::Postgres { "%" } else { &settings.schemas };
    let tables = if settings.tables.is_empty() { "%" } else { &settings.tables };
    let mut catalog = Catalog::default();
    for [_, schema, table, kind] in fetch::texts(link.list(Listing::Tables, schemas, tables)?)? {
        let is_internal = SYSTEM_SCHEMAS.iter().any(|own| own.eq_ignore_ascii_case(&schema))
            || (system == System::Sqlite && table.starts_with("sqlite_"));
        if is_internal || kind.starts_with("SYSTEM") {
            continue;
        }
        let from = if schema.is_empty() { quote(&table) } else { format!("{}.{}", quote(&schema), quote(&table)) };
        let (name, is_secondary) = ((schema, table), kind != "TABLE" && kind != "BASE TABLE");
        let key = if is_secondary { Vec::new() } else { primary_key(link, &name)? };
        catalog.foreign_keys.extend(if is_secondary { Vec::new() } else { foreign_keys(link, &name)? });
        catalog.add(name, Table { from, is_secondary, key, ..Table::default() });
    }
    Ok(Catalog { default_schema: default_schema(link, system, &catalog)?, ..catalog })
}
