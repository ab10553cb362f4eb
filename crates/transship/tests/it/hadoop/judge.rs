//! Spark, which answers SQL about the plain cluster's tables.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Mutex;

use super::servers;
use crate::support::{Sandbox, sorted};

pub struct Spark(Mutex<(Child, BufReader<ChildStdout>)>, #[expect(dead_code, reason = "its working folder")] Sandbox);

impl Spark {
    pub fn start() -> Self {
        let folder = Sandbox::new();
        let mut child = Command::new(std::env::var_os("TRANSSHIP_TEST_SPARK_PYTHON").unwrap())
            .args(["-c", include_str!("spark.py")])
            .env("HADOOP_CONF_DIR", servers().join("plain"))
            .envs([("SPARK_LOCAL_IP", "127.0.0.1"), ("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")])
            .current_dir(folder.path(""))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        Self(Mutex::new((child, answers)), folder)
    }

    #[track_caller]
    pub fn sql(&self, statement: &str) -> Vec<String> {
        let mut line = String::new();
        {
            let (child, answers) = &mut *self.0.lock().unwrap();
            writeln!(child.stdin.as_ref().unwrap(), "{}", serde_json::json!(statement)).unwrap();
            answers.read_line(&mut line).unwrap();
        }
        assert!(!line.starts_with("[\"failed"), "{statement}: {line:.1500}");
        sorted(serde_json::from_str(&line).unwrap())
    }

    /// As the table is now, whatever Spark remembers of it.
    #[track_caller]
    pub fn select(&self, what: &str, table: &str) -> Vec<String> {
        self.sql(&format!("refresh table {table}"));
        self.sql(&format!("select {what} from {table}"))
    }
}

impl Drop for Spark {
    fn drop(&mut self) {
        self.0.get_mut().unwrap().0.wait().unwrap();
    }
}
