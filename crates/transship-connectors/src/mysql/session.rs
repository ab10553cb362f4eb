//! Connections, each driven by the thread that is using it, and their errors in our form.

use std::time::Duration;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, Params, Value};
use tokio::runtime::Runtime;
use transship_core::{Error, Place, Result};

use super::decode::Decoder;
use super::settings::Settings;
use crate::sql::typed::{self, Sink};

const CONNECTING: Duration = Duration::from_secs(20);
/// The server must wait for a slow destination, and must not answer from old statistics.
const SETUP: &str = "set names utf8mb4, time_zone = '+00:00', net_write_timeout = 2000000, wait_timeout = 2000000, \
                     autocommit = 1, sql_select_limit = 18446744073709551615, sql_quote_show_create = 1 /*M!100101 , \
                     max_statement_time = 0 */ /*!80003 , max_execution_time = 0, information_schema_stats_expiry = 0 */";
/// The warnings by which the server says that it has changed a value.
const ADJUSTMENTS: [&str; 8] = ["1048", "1264", "1265", "1292", "1300", "1364", "1366", "1406"];
pub const NO_SUCH_TABLE: u16 = 1146;

pub struct Session {
    /// `None` only while it is being dropped.
    connection: Option<Conn>,
    runtime: Runtime,
    label: String,
    /// Whether rows may be on their way. The next statement reads past them.
    is_busy: bool,
    /// The server's code for the last error.
    pub refusal: Option<u16>,
}

impl Drop for Session {
    fn drop(&mut self) {
        // Without a goodbye the server logs a lost client.
        if let Some(connection) = self.connection.take().filter(|_| !self.is_busy) {
            let _ = self.runtime.block_on(connection.disconnect());
        }
    }
}

impl Session {
    pub fn connect(settings: &Settings) -> Result<Self> {
        crate::sql::install_tls_provider();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::system)?;
        let connect = async {
            match Conn::new(settings.options.clone()).await {
                Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer)) if settings.may_be_plain => {
                    Conn::new(settings.options.clone().ssl_opts(None)).await
                }
                outcome => outcome,
            }
        };
        let label = settings.label.clone();
        let connection = runtime.block_on(async { tokio::time::timeout(CONNECTING, connect).await });
        let connection =
            connection.map_err(|_| crate::sql::silent(&label))?.map_err(|cause| explain(&cause, &label))?;
        let mut session = Self { connection: Some(connection), runtime, label, is_busy: false, refusal: None };
        session.execute(SETUP).map(|_| session)
    }

    fn wait<T>(&mut self, work: impl AsyncFnOnce(&mut Conn) -> mysql_async::Result<T>) -> Result<T> {
        let connection = self.connection.as_mut().ok_or_else(Error::cancelled)?;
        let outcome = self.runtime.block_on(work(connection));
        self.refusal = if let Err(mysql_async::Error::Server(refusal)) = &outcome { Some(refusal.code) } else { None };
        outcome.map_err(|cause| explain(&cause, &self.label))
    }

    /// Runs one statement, and says how many rows it changed.
    pub fn execute(&mut self, statement: impl AsRef<[u8]>) -> Result<u64> {
        self.wait(async |connection| {
            connection.query_drop(statement.as_ref()).await.map(|()| connection.affected_rows())
        })
    }

    /// Like [`Self::execute`], but fails if the server has adjusted a value.
    pub fn write(&mut self, statement: impl AsRef<[u8]>) -> Result<u64> {
        let rows = self.execute(statement)?;
        let is_warned = self.connection.as_ref().is_some_and(|connection| connection.get_warnings() > 0);
        let warnings: Vec<[String; 3]> = if is_warned { self.texts("show warnings")? } else { Vec::new() };
        match warnings.iter().find(|[_, code, _]| ADJUSTMENTS.contains(&code.as_str())) {
            Some([.., message]) => {
                Err(Error::data(format!("MySQL: {message}")).at(Place::source(&self.label)).hint(VALUE_HINT))
            }
            None => Ok(rows),
        }
    }

    /// The first columns of a small result.
    pub fn texts<const N: usize>(&mut self, query: &str) -> Result<Vec<[String; N]>> {
        let rows: Vec<mysql_async::Row> = self.wait(async |connection| connection.query(query).await)?;
        typed::texts(&mut |sink| {
            for row in &rows {
                for column in 0..row.len() {
                    let text = if let Some(Value::Bytes(text)) = row.as_ref(column) { &text[..] } else { &[] };
                    sink.cell(column, typed::Cell::Text(text))?;
                }
                sink.end_row()?;
            }
            Ok(())
        })
    }

    pub fn value(&mut self, query: &str) -> Result<Option<String>> {
        Ok(self.texts(query)?.pop().map(|[value]| value))
    }

    pub fn exists(&mut self, query: &str) -> Result<bool> {
        Ok(self.value(&format!("{query} limit 1"))?.is_some())
    }

    /// The columns of a query's result, and how many parameters it has.
    pub fn describe(&mut self, query: &str) -> Result<(Vec<mysql_async::Column>, usize)> {
        let statement = self.wait(async |connection| connection.prep(query).await)?;
        Ok((statement.columns().to_vec(), statement.num_params().into()))
    }

    /// In the binary protocol, since the other rounds a FLOAT to six digits.
    pub fn scan(&mut self, query: &str, values: &[String], sink: &mut dyn Sink) -> Result<()> {
        let values: Vec<Value> = values.iter().map(Value::from).collect();
        let parameters = if values.is_empty() { Params::Empty } else { Params::Positional(values) };
        self.is_busy = true;
        let has_ended = self.wait(async |connection| {
            let mut result = connection.exec_iter(query, parameters).await?;
            let mut decoder = Decoder::new(result.columns_ref());
            while let Some(row) = result.next().await? {
                match decoder.row(&row, sink) {
                    Ok(true) => {}
                    stopped => return Ok(stopped),
                }
            }
            Ok(Ok(true))
        })??;
        self.is_busy = !has_ended;
        Ok(())
    }
}

const VALUE_HINT: &str = "correct the value, or change the table so that it takes it";

fn explain(cause: &mysql_async::Error, label: &str) -> Error {
    let mysql_async::Error::Server(refusal) = cause else {
        let chain = std::iter::successors(Some(cause as &dyn std::error::Error), |cause| cause.source());
        let message = chain.last().map(ToString::to_string).unwrap_or_default();
        let hint = match () {
            () if matches!(cause, mysql_async::Error::Other(_)) || message.contains("Handler") => {
                "transship gives a server no local file; check that this is the server that you mean"
            }
            () if ["certificate", "SSL", "TLS", "tls"].iter().any(|word| message.contains(word)) => {
                "check `ssl-mode` in the URL, and name the server's authority with `ssl-ca=FILE`"
            }
            () => crate::sql::UNREACHED_HINT,
        };
        return Error::system(format!("MySQL: {message}")).at(Place::source(label)).hint(hint);
    };
    let message = format!("MySQL: {}", refusal.message);
    let error = match refusal.code {
        1045 | 1698 => Error::system(message).hint("check the user, and give the password in `password`, MYSQL_PWD or the URL"),
        1049 => Error::system(message).hint("check the name after the last / in the URL, or create the database"),
        1044 | 1142 | 1143 => Error::data(message).hint(
            "reading needs SELECT; writing needs SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER and DROP on the database",
        ),
        1040 | 1203 | 1226 => Error::system(message).hint("use fewer with `max_connections`"),
        1062 => Error::data(message)
            .hint(crate::sql::REPEATED_KEY_HINT)
            .hint("if keys differ only in letter case, accents or final spaces, give the column a binary collation"),
        1021 | 1114 => Error::system(message).hint("free some space on the server"),
        1117 | 1118 => Error::data(message).hint("copy fewer columns with `--select`"),
        1205 | 1213 | 1412 => Error::data(message).hint("another program was changing the table; run the same command again"),
        _ if refusal.state.starts_with("08") || [1053, 1180, 1927].contains(&refusal.code) => {
            Error::system(message).hint(crate::sql::UNREACHED_HINT)
        }
        1265 | 1364 | 1366 | 3819 => Error::data(message).hint(VALUE_HINT),
        _ if refusal.state.starts_with("22") || refusal.state.starts_with("23") => Error::data(message).hint(VALUE_HINT),
        _ => Error::data(message),
    };
    error.at(Place::source(label))
}
