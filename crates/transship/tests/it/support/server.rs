//! A database of a test's own, on the server that `scripts/test postgres` starts.

use std::io::Write;
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::Sandbox;
use super::read::NULL;

pub struct Database {
    pub user: String,
    pub password: String,
    pub port: String,
    pub name: String,
}

impl Database {
    pub fn new() -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let server = std::env::var("TRANSSHIP_TEST_POSTGRES").unwrap_or_default();
        let parts = server.split_once("@127.0.0.1:").and_then(|(login, port)| Some((login.split_once(':')?, port)));
        let ((user, password), port) =
            parts.expect("run `scripts/test postgres`, or set TRANSSHIP_TEST_POSTGRES to USER:PASSWORD@127.0.0.1:PORT");
        let name = format!("test_{}_{}", std::process::id(), MADE.fetch_add(1, Relaxed));
        let database = Self { user: user.into(), password: password.into(), port: port.into(), name };
        let made = database.psql("postgres", &format!("create database {}", database.name));
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        database
    }

    /// A new database after `sql`, and a sandbox in which `$DB` is its URL.
    pub fn prepared(sql: &str) -> (Self, Sandbox) {
        let database = Self::new();
        database.query(sql);
        let sandbox = Sandbox::new().with("DB", database.url());
        (database, sandbox)
    }

    pub fn url(&self) -> String {
        self.url_of(&self.name)
    }

    fn url_of(&self, name: &str) -> String {
        format!("postgres://{}:{}@127.0.0.1:{}/{name}", self.user, self.password, self.port)
    }

    fn psql(&self, name: &str, sql: &str) -> Output {
        let mut psql = Command::new("psql")
            .args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-P", &format!("null={NULL}"), &self.url_of(name)])
            .envs([("PGTZ", "UTC"), ("PGCLIENTENCODING", "UTF8")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .expect("psql is on the PATH");
        psql.stdin.take().unwrap().write_all(sql.as_bytes()).unwrap();
        psql.wait_with_output().unwrap()
    }

    /// The rows as `psql` prints them, with `|` between values.
    #[track_caller]
    pub fn query(&self, sql: &str) -> Vec<String> {
        let output = self.psql(&self.name, sql);
        assert!(output.status.success(), "{sql:.300}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
    }

    pub fn tables(&self) -> Vec<String> {
        self.query("select tablename from pg_tables where schemaname !~ '^(pg_catalog|information_schema)$' order by 1")
    }

    /// Each column as `name type`, and `not null` if it is.
    pub fn columns(&self, table: &str) -> Vec<String> {
        self.query(&format!(
            "select concat_ws(' ', attname, format_type(atttypid, atttypmod), case when attnotnull then 'not null' end)
             from pg_attribute where attrelid = '{table}'::regclass and attnum > 0 and not attisdropped order by attnum"
        ))
    }

    pub fn key(&self, table: &str) -> Vec<String> {
        self.query(&format!(
            "select pg_get_constraintdef(oid) from pg_constraint where conrelid = '{table}'::regclass and contype = 'p'"
        ))
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.psql("postgres", &format!("drop database {} with (force)", self.name));
    }
}
