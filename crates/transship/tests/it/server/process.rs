//! A running `transship serve`.

use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::process::{Child, Command, Stdio};

use reqwest::blocking::ClientBuilder;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{Client, PASSWORD};
use crate::support::Sandbox;

/// It is killed when it is dropped.
pub struct Server {
    pub url: String,
    /// Signed in as `admin`, unless the server was only launched.
    pub admin: Client,
    /// The token of the link that makes the first administrator, if one was printed.
    pub setup: Option<String>,
    process: Child,
    log: NamedTempFile,
}

impl Server {
    #[track_caller]
    pub fn start(sandbox: &Sandbox) -> Self {
        Self::start_with(sandbox, "")
    }

    #[track_caller]
    pub fn start_with(sandbox: &Sandbox, flags: &str) -> Self {
        Self::launch(sandbox, &format!("serve {flags}")).entered()
    }

    /// Runs a command that serves, on a free port, and signs nobody in.
    #[track_caller]
    pub fn launch(sandbox: &Sandbox, command: &str) -> Self {
        let log = NamedTempFile::new().unwrap();
        let listen = if command.contains("--listen") { "" } else { "--listen 127.0.0.1:0" };
        let mut command = sandbox.command(&format!("exec transship {command} {listen} --json"));
        let mut process = command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines().map_while(Result::ok);
        let mut reports = lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        let Some(ready) = reports.find(|report| report["status"] == "serving" || report["error"].is_object()) else {
            panic!("it ended with {}: {}", process.wait().unwrap(), std::fs::read_to_string(&log).unwrap())
        };
        let url = format!("http://{}", ready["listen"].as_str().unwrap_or_default());
        let setup = ready["setup"].as_str().map(|link| link.split_once("token=").unwrap().1.to_owned());
        let server = Self { admin: Client::new(&url, ClientBuilder::new()), url, setup, process, log };
        assert_eq!(ready["status"], "serving", "{ready}");
        server
    }

    /// Makes the administrator, or signs in as the one that there is.
    #[track_caller]
    pub fn entered(mut self) -> Self {
        let set_up = |token| self.post("/api/setup", json!({"token": token, "name": "admin", "password": PASSWORD}));
        // Another server on the same state may have been first.
        let first = self.setup.as_ref().map(set_up).filter(|answer| answer.status != 403);
        self.admin = first.map_or_else(|| self.sign_in("admin"), |answer| self.in_session(&answer));
        self
    }

    /// Adds an account, and signs in. Without environments it has all.
    #[track_caller]
    pub fn account(&self, name: &str, role: &str, environments: &[&str]) -> Client {
        let environments = if environments.is_empty() { json!("all") } else { json!(environments) };
        let form = json!({"name": name, "password": PASSWORD, "role": role, "environments": environments});
        self.post("/api/accounts", form).ok();
        self.sign_in(name)
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub fn terminate(&self) {
        assert!(Command::new("kill").arg(self.process.id().to_string()).status().unwrap().success());
    }

    /// Waits for its exit code.
    pub fn end(mut self) -> i32 {
        self.process.wait().unwrap().code().unwrap_or(-1)
    }

    /// Sends SIGTERM, and gives the exit code.
    pub fn stop(self) -> i32 {
        self.terminate();
        self.end()
    }
}

impl Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.admin
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("the server's log:\n{}", self.log());
        }
    }
}
