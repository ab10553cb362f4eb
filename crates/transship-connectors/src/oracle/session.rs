//! Connections, their rows as cells, and their errors in our form.

use std::fmt::Write;

use oracledb::{Config, Metadata, OracleNumber, OracleTimestamp, Row, ToDbValue};
use transship_core::{Error, Place, Result};

use super::types;
use crate::Connection;
use crate::sql::address::Address;
use crate::sql::source::{Kind, Select};
use crate::sql::typed::{self, Cell, Sink};
use crate::sql::{self, quote};

const EXAMPLE: &str = "oracle://user@host:1521/SERVICE";
const SETTINGS: [&str; 6] = ["schema", "sid", "service-name", "protocol", "wallet", "password"];
/// Rows in one round trip. Fewer where one may hold a LOB.
const FETCHED_ROWS: u32 = 2000;
const FETCHED_LONG_ROWS: u32 = 20;

pub struct Settings {
    address: Address,
    /// As Oracle's own clients take it.
    target: String,
    pub label: String,
}

impl Settings {
    pub fn new(connection: &Connection) -> Result<Self> {
        let address = Address::of(connection, "Oracle", &SETTINGS)?;
        let wrong =
            |what: &str| Error::usage(format!("the Oracle URL {what}")).hint(format!("write it like {EXAMPLE}"));
        let (host, port) = address.server(EXAMPLE)?;
        let (service, sid) = (address.get("service-name").unwrap_or(&address.database), address.get("sid"));
        let protocol = address.get("protocol").unwrap_or("tcp").to_lowercase();
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "._-:$#".contains(c));
        if host.is_empty() || address.user.is_empty() {
            return Err(wrong("needs a user and a host"));
        }
        if ![host, service, sid.unwrap_or_default()].into_iter().all(is_name) || !["tcp", "tcps"].contains(&&*protocol)
        {
            return Err(wrong("has a host, a service or a protocol that is not valid"));
        }
        let (port, name) = (port.unwrap_or(1521), sid.unwrap_or(service));
        let (target, place) = match name {
            // The host is then a name in tnsnames.ora.
            "" => (host.to_owned(), host.to_owned()),
            _ => {
                let kind = if sid.is_some() { "SID" } else { "SERVICE_NAME" };
                let server = format!("(ADDRESS=(PROTOCOL={protocol})(HOST={host})(PORT={port}))");
                (format!("(DESCRIPTION={server}(CONNECT_DATA=({kind}={name})))"), format!("{host}:{port}/{name}"))
            }
        };
        let schema = address.get("schema").map_or(String::new(), |schema| format!("?schema={schema}"));
        Ok(Self { target, label: format!("oracle://{}@{place}{schema}", address.user), address })
    }

    /// The schema that the URL names. Unless it is in double quotes it counts in capitals, as in SQL.
    pub fn schema(&self) -> Option<String> {
        let name = self.address.get("schema")?;
        Some(
            name.strip_prefix('"')
                .and_then(|open| open.strip_suffix('"'))
                .map_or_else(|| name.to_uppercase(), str::to_owned),
        )
    }
}

pub struct Session {
    connection: oracledb::Connection,
    label: String,
}

fn explain(cause: &oracledb::Error, label: &str) -> Error {
    let message = format!("Oracle: {cause}");
    let says = |codes: &[&str]| codes.iter().any(|code| message.contains(code));
    let hint = match () {
        () if says(&["ORA-01017", "ORA-28000", "ORA-28001"]) => "check the user, and give the password in `password`",
        () if says(&["ORA-12514", "ORA-12505"]) => "check the service's name after the last / in the URL",
        () if says(&["ORA-01555", "ORA-08180"]) => "the snapshot did not last; have UNDO_RETENTION raised",
        () if says(&["ORA-01466"]) => "the table was changed just now; run the same command again",
        () if says(&["ORA-00942", "ORA-01031"]) => "reading needs SELECT or READ on the table",
        () if says(&["ORA-00018", "ORA-02391"]) => "use fewer connections with `max_connections`",
        () if says(&["ORA-"]) => return Error::data(message).at(Place::source(label)),
        () => sql::UNREACHED_HINT,
    };
    Error::system(message).at(Place::source(label)).hint(hint)
}

/// Numbers are printed from their decimal digits, and never pass through a float.
fn cell<'a>(row: &'a Row, index: usize, kind: Kind, printed: &'a mut String) -> Result<Cell<'a>, oracledb::Error> {
    let own = row.columns()[index].db_type();
    printed.clear();
    let cell = match () {
        () if own.is_string_type() => row.get::<Option<&str>>(index)?.map(|text| Cell::Text(text.as_bytes())),
        () if own.is_binary_type() => row.get::<Option<&[u8]>>(index)?.map(Cell::Bytes),
        () if own.is_date_type() => row.get::<Option<OracleTimestamp>>(index)?.map(|moment| {
            types::print_moment(&moment, kind == Kind::Instant, printed);
            Cell::Text(printed.as_bytes())
        }),
        () if own == oracledb::DB_TYPE_BINARY_DOUBLE => row.get::<Option<f64>>(index)?.map(Cell::Real),
        () if own == oracledb::DB_TYPE_BINARY_FLOAT => {
            row.get::<Option<f32>>(index)?.map(|real| Cell::Real(real.into()))
        }
        () if own == oracledb::DB_TYPE_BOOLEAN => {
            row.get::<Option<bool>>(index)?.map(|flag| Cell::Integer(flag.into()))
        }
        () => row.get::<Option<OracleNumber>>(index)?.map(|number| {
            let _ = write!(printed, "{number}");
            Cell::Digits(printed.as_bytes())
        }),
    };
    Ok(cell.unwrap_or(Cell::Null))
}

impl Session {
    pub fn connect(settings: &Settings) -> Result<Self> {
        sql::install_tls_provider();
        let Settings { address, target, label } = settings;
        let mut config = Config::default()
            .set_credentials(&address.user, &address.password)
            .set_transport_connect_timeout(Some(std::time::Duration::from_secs(20)));
        if let Some(folder) = address.get("wallet") {
            config = config.set_wallet_location(folder).set_config_dir(folder);
        }
        let connection = config.set_connect_string(target).and_then(oracledb::connect);
        let session = Self { connection: connection.map_err(|cause| explain(&cause, label))?, label: label.clone() };
        // The cuts between ranges must sort as they compare.
        session.execute("alter session set time_zone = '+00:00' nls_sort = binary nls_comp = binary")?;
        settings
            .schema()
            .map(|name| session.execute(&format!("alter session set current_schema = {}", quote(&name))))
            .transpose()?;
        Ok(session)
    }

    fn explained<T>(&self, outcome: Result<T, oracledb::Error>) -> Result<T> {
        outcome.map_err(|cause| explain(&cause, &self.label))
    }

    pub fn execute(&self, statement: &str) -> Result<()> {
        self.explained(self.connection.execute(statement, &[])).map(drop)
    }

    /// The columns of a query's result, without running it.
    pub fn describe(&self, query: &str) -> Result<Vec<Metadata>> {
        let mut statement =
            self.explained(self.connection.statement(query).and_then(|own| own.exclude_from_cache().build()))?;
        self.explained(statement.ensure_fully_parsed())?;
        Ok(statement.out_metadata().to_vec())
    }

    pub fn scan(&self, select: &Select, sink: &mut dyn Sink) -> Result<()> {
        let limit = select.limit.map_or(String::new(), |rows| format!(" where rownum <= {rows}"));
        let text = format!("{}{limit}", select.text);
        let is_long = select.kinds.iter().any(|kind| matches!(kind, Kind::Long));
        let rows = if is_long { FETCHED_LONG_ROWS } else { FETCHED_ROWS };
        let values: Vec<&dyn ToDbValue> = select.values.iter().map(|value| value as _).collect();
        let statement =
            self.connection.statement(&text).and_then(|own| own.fetch_array_size(rows).exclude_from_cache().build());
        let mut printed = String::new();
        for row in self.explained(statement.and_then(|own| own.query(&values)))? {
            let row = self.explained(row)?;
            for index in 0..row.columns().len() {
                let kind = select.kinds.get(index).copied().unwrap_or(Kind::Other);
                sink.cell(index, self.explained(cell(&row, index, kind, &mut printed))?)?;
            }
            if !sink.end_row()? {
                break;
            }
        }
        Ok(())
    }

    pub fn texts<const N: usize>(&self, query: &str) -> Result<Vec<[String; N]>> {
        typed::texts(&mut |sink| self.scan(&Select::of(query), sink))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_becomes_a_target_that_the_driver_takes() {
        let settings = Settings::new(&Connection::new("oracle://etl:p@ss@erp/ORCL?schema=sales")).unwrap();
        assert_eq!(settings.label, "oracle://etl@erp:1521/ORCL?schema=sales");
        assert_eq!((settings.address.password.as_str(), settings.schema().as_deref()), ("p@ss", Some("SALES")));
        let descriptor = Config::default().set_connect_string(&settings.target).unwrap().get_connect_descriptor();
        assert!(["(HOST=erp)", "(PORT=1521)", "(SERVICE_NAME=ORCL)"].iter().all(|part| descriptor.contains(part)));
        assert!(Settings::new(&Connection::new("oracle://etl@erp/ORCL)(SID=x")).is_err());
    }
}
