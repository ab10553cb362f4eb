//! Connections, each driven by the thread that is using it, and their errors in our form.

use std::sync::OnceLock;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSqlOwned, ToSql, Type};
use tokio_postgres::{Client, Row};
use tokio_postgres_rustls::MakeRustlsConnect;
use transship_core::{Error, Place, Result};

use super::settings::Settings;

pub struct Session {
    pub client: Client,
    driver: Driver,
    label: String,
}

/// Dropped after the client, it lets the connection say goodbye, so that the server logs no lost client.
struct Driver(Runtime);

impl Drop for Driver {
    fn drop(&mut self) {
        self.0.block_on(tokio::task::yield_now());
    }
}

impl Session {
    pub fn wait<T>(&self, work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        self.driver.0.block_on(work).map_err(|cause| explain(&cause, &self.label))
    }

    pub fn execute(&self, statements: &str) -> Result<()> {
        self.wait(self.client.batch_execute(statements))
    }

    /// Sends statements that the server will run whether or not anyone waits for its answer.
    pub fn send_off(&self, statements: &str) -> Result<()> {
        let answer = self.wait(async { self.client.batch_execute(statements).now_or_never().transpose() });
        self.driver.0.block_on(tokio::task::yield_now());
        answer.map(drop)
    }

    /// Every parameter is text.
    pub fn query(&self, query: &str, parameters: &[&str]) -> Result<Vec<Row>> {
        let typed: Vec<(&(dyn ToSql + Sync), Type)> = parameters.iter().map(|text| (text as _, Type::TEXT)).collect();
        self.wait(self.client.query_typed(query, &typed))
    }

    /// The first column of every row.
    pub fn column<T: FromSqlOwned>(&self, query: &str, parameters: &[&str]) -> Result<Vec<T>> {
        self.query(query, parameters)?.iter().map(|row| get(row, 0)).collect()
    }

    pub fn exists(&self, query: &str, parameters: &[&str]) -> Result<bool> {
        Ok(self.column(&format!("select exists ({query})"), parameters)?.contains(&true))
    }
}

pub fn get<T: FromSqlOwned>(row: &Row, index: usize) -> Result<T> {
    row.try_get(index).map_err(|cause| Error::system(format!("the server's answer is not understood: {cause}")))
}

fn explain(cause: &tokio_postgres::Error, label: &str) -> Error {
    let Some(refusal) = cause.as_db_error() else {
        let chain = std::iter::successors(Some(cause as &dyn std::error::Error), |cause| cause.source());
        let message = chain.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        let hint = match () {
            () if message.contains("password missing") => PASSWORD_HINT,
            () if message.contains("TLS") => {
                "check `sslmode` in the URL, and name the server's authority with `sslrootcert=FILE`"
            }
            () => "check the host and port, and that the server is running; then run the same command again",
        };
        return Error::system(format!("PostgreSQL: {message}")).at(Place::source(label)).hint(hint);
    };
    let detail = refusal.detail().map_or(String::new(), |detail| format!(". {detail}"));
    let message = format!("PostgreSQL: {}{detail}", refusal.message());
    let has_ended = refusal.parsed_severity() != Some(tokio_postgres::error::Severity::Error);
    let is_about_data = matches!(&refusal.code().code()[..2.min(refusal.code().code().len())], "22" | "23");
    // After a mere refusal the transaction is known to be undone.
    let error = if has_ended { Error::system(message) } else { Error::data(message) };
    let hint = match *refusal.code() {
        SqlState::INVALID_PASSWORD | SqlState::INVALID_AUTHORIZATION_SPECIFICATION => Some(PASSWORD_HINT),
        SqlState::INVALID_CATALOG_NAME => Some("check the name after the last / in the URL, or create the database"),
        SqlState::INSUFFICIENT_PRIVILEGE => {
            Some("reading needs SELECT; writing needs CREATE on the schema, for staging, and rights on the table")
        }
        SqlState::UNIQUE_VIOLATION => Some(crate::sql::REPEATED_KEY_HINT),
        SqlState::GENERATED_ALWAYS => Some("leave that column out with `--select '!NAME'`"),
        SqlState::TOO_MANY_COLUMNS | SqlState::PROGRAM_LIMIT_EXCEEDED => Some("copy fewer columns with `--select`"),
        SqlState::DISK_FULL => Some("free some space on the server"),
        SqlState::TOO_MANY_CONNECTIONS => Some("use fewer with `--threads 1`"),
        _ if is_about_data => refusal.hint().or(Some("correct the value, or change the table so that it takes it")),
        _ => refusal.hint(),
    };
    let place = Place { column: refusal.column().map(str::to_owned), ..Place::source(label) };
    hint.into_iter().fold(error.at(place), Error::hint)
}

const PASSWORD_HINT: &str = "check the user, and give the password in PGPASSWORD, in ~/.pgpass or in the URL";

pub struct Pool {
    settings: Settings,
    /// Run on each new connection.
    pub setup: String,
    tls: OnceLock<Result<MakeRustlsConnect>>,
    idle: Mutex<Vec<Session>>,
}

impl Pool {
    pub(super) fn new(settings: Settings, setup: &str) -> Self {
        let patient = "set jit = off; set statement_timeout = 0; set idle_in_transaction_session_timeout = 0; set \
                       standard_conforming_strings = on";
        Self { settings, setup: format!("{patient}; {setup}"), tls: OnceLock::new(), idle: Mutex::default() }
    }

    pub fn label(&self) -> &str {
        &self.settings.label
    }

    /// An idle connection, or a new one. One that is not given back is closed, which ends whatever it was doing.
    pub fn take(&self) -> Result<Session> {
        if let Some(idle) = self.idle.lock().pop() {
            return Ok(idle);
        }
        let tls = self.tls.get_or_init(|| self.settings.tls.connector()).clone()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::system)?;
        let refused = |cause| self.settings.ignored_passfile.iter().fold(explain(&cause, self.label()), Error::hint);
        let limit = self
            .settings
            .config
            .get_connect_timeout()
            .map_or(std::time::Duration::MAX, |each| *each * self.settings.config.get_hosts().len() as u32);
        let silent = |_| {
            Error::system("the server does not answer")
                .at(Place::source(self.label()))
                .hint("check the host and port, and any firewall")
        };
        let connect = async { tokio::time::timeout(limit, self.settings.config.connect(tls)).await };
        let (client, connection) = runtime.block_on(connect).map_err(silent)?.map_err(refused)?;
        runtime.spawn(connection);
        let session = Session { client, driver: Driver(runtime), label: self.label().to_owned() };
        session.execute(&self.setup).map(|()| session)
    }

    /// Closes the idle connections beyond so many.
    pub fn shrink(&self, kept: usize) {
        self.idle.lock().truncate(kept);
    }

    pub fn give_back(&self, session: Session) {
        self.idle.lock().push(session);
    }

    pub fn with<T>(&self, work: impl FnOnce(&Session) -> Result<T>) -> Result<T> {
        let session = self.take()?;
        work(&session).inspect(|_| self.give_back(session))
    }
}
