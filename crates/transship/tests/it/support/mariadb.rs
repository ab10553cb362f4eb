//! A database of a test's own, on the server that `scripts/test mysql` or `scripts/test mysql9` starts.

use std::process::{Command, Output};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::Sandbox;
use super::read::NULL;

pub struct MariaDb {
    pub password: String,
    pub port: String,
    pub name: String,
}

impl MariaDb {
    pub fn new() -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let server = std::env::var("TRANSSHIP_TEST_MYSQL").unwrap_or_default();
        let parts = server.strip_prefix("test:").and_then(|rest| rest.split_once("@127.0.0.1:"));
        let (password, port) = parts.expect("run `scripts/test mysql`");
        let name = format!("test_{}_{}", std::process::id(), MADE.fetch_add(1, Relaxed));
        let database = Self { password: password.into(), port: port.into(), name };
        assert!(database.run(&format!("create database {}", database.name)).status.success());
        database
    }

    /// A new database after `sql`, and a sandbox in which `$DB` is its URL and `$CLIENT` its command-line client.
    pub fn prepared(sql: &str) -> (Self, Sandbox) {
        let database = Self::new();
        database.query(sql);
        let client = format!("mariadb {} {}", database.arguments().join(" "), database.name);
        let sandbox = Sandbox::new().with("DB", database.url()).with("CLIENT", client);
        (database, sandbox)
    }

    /// What follows `from` to give the column `seq`, from 1 to `last`.
    pub fn counting(last: usize) -> String {
        let digits = Vec::from_iter((0..10).map(|digit| format!("select {digit} d"))).join(" union ");
        let places = 0..last.ilog10() + 1;
        let sum = String::from_iter(places.clone().map(|place| format!(" + p{place}.d * {}", 10_u64.pow(place))));
        let tables = Vec::from_iter(places.map(|place| format!("({digits}) p{place}"))).join(", ");
        format!("(select 1{sum} seq from {tables}) counted where seq <= {last} order by seq")
    }

    pub fn url(&self) -> String {
        format!("mysql://test:{}@127.0.0.1:{}/{}", self.password, self.port, self.name)
    }

    fn arguments(&self) -> Vec<String> {
        let Self { password, port, .. } = self;
        let line = format!(
            "--no-defaults -h127.0.0.1 -P{port} -utest -p{password} -NB --skip-ssl --default-character-set=utf8mb4"
        );
        line.split(' ').map(str::to_owned).collect()
    }

    fn run(&self, sql: &str) -> Output {
        Command::new("mariadb").args(self.arguments()).args(["-e", sql]).output().expect("mariadb is on the PATH")
    }

    /// The rows as the client prints them, with `|` between values.
    #[track_caller]
    pub fn query(&self, sql: &str) -> Vec<String> {
        let output = self.run(&format!("use {}; set time_zone = '+00:00'; {sql}", self.name));
        assert!(output.status.success(), "{sql:.300}: {}", String::from_utf8_lossy(&output.stderr));
        let row =
            |line: &str| Vec::from_iter(line.split('\t').map(|own| if own == "NULL" { NULL } else { own })).join("|");
        String::from_utf8_lossy(&output.stdout).lines().map(row).collect()
    }

    pub fn tables(&self) -> Vec<String> {
        self.query("show tables")
    }

    /// Each column as `name type`.
    pub fn columns(&self, table: &str) -> Vec<String> {
        let named = |row: &String| Vec::from_iter(row.split('|').take(2)).join(" ");
        self.query(&format!("show columns from {table}")).iter().map(named).collect()
    }
}

impl Drop for MariaDb {
    fn drop(&mut self) {
        self.run(&format!("drop database {}", self.name));
    }
}
