//! Starts and kills the processes of a test's own cluster.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use regex::Regex;
use tempfile::TempDir;

use crate::support::Sandbox;

const HOW: &str = "run `scripts/test cluster`";

/// A network namespace on the bridge. The first is the scheduler's.
pub struct Node {
    holder: String,
    pub address: String,
}

pub fn node(index: usize) -> Node {
    let nodes = std::env::var("TRANSSHIP_TEST_NODES").expect(HOW);
    let (holder, address) = nodes.split_whitespace().nth(index).and_then(|node| node.split_once('@')).expect(HOW);
    Node { holder: holder.to_owned(), address: address.to_owned() }
}

/// The variables that give a process the certificate `member`, or `outsider`, which another authority has signed.
pub fn certificates(name: &str) -> [(&'static str, PathBuf); 3] {
    let folder = PathBuf::from(std::env::var_os("TRANSSHIP_TEST_CERTIFICATES").expect(HOW));
    [
        ("TRANSSHIP_CLUSTER_CA_FILE", folder.join("ca.crt")),
        ("TRANSSHIP_CLUSTER_CERT_FILE", folder.join(format!("{name}.crt"))),
        ("TRANSSHIP_CLUSTER_KEY_FILE", folder.join(format!("{name}.key"))),
    ]
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A `transship cluster` process, with a home, a working folder and a temporary folder of its own.
pub struct Process {
    child: Child,
    pub home: TempDir,
}

impl Process {
    /// Without a node, it runs on loopback and has no certificate.
    pub fn start(node: Option<&Node>, arguments: &[&str], adjust: impl FnOnce(&mut Command)) -> Self {
        let (home, binary) = (TempDir::new().unwrap(), std::env::var_os("CARGO_BIN_EXE_transship").unwrap());
        let mut command = Command::new(if node.is_some() { "nsenter".into() } else { binary.clone() });
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        if let Some(node) = node {
            command.arg(format!("--net=/proc/{}/ns/net", node.holder)).arg(binary).envs(certificates("member"));
        }
        command.arg("cluster").args(arguments).current_dir(home.path());
        command.envs(["HOME", "XDG_CONFIG_HOME", "TMPDIR"].map(|name| (name, home.path())));
        command.stdin(Stdio::null()).stderr(File::create(home.path().join("log")).unwrap());
        adjust(&mut command);
        Self { child: command.spawn().unwrap(), home }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.home.path().join("log")).unwrap()
    }

    /// Waits for so many lines that match, and gives the last match.
    #[track_caller]
    pub fn logs(&mut self, pattern: &str, times: usize) -> String {
        let pattern = Regex::new(&format!("({pattern}).*\n")).unwrap();
        wait_until("it logs a line", || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let is_logged = pattern.find_iter(&self.log()).count() >= times;
            assert!(is_logged || !has_ended, "it ended before it said {pattern}\n{}", self.log());
            is_logged
        });
        pattern.captures_iter(&self.log()).last().unwrap()[1].to_owned()
    }

    /// Waits for it to end by itself, and gives its exit code.
    pub fn ends(&mut self) -> Option<i32> {
        wait_until("it ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }

    /// As `kill -9`.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// The files without a name that it has open, such as spools, as paths that can be read.
    pub fn nameless_files(&self) -> Vec<PathBuf> {
        let open = fs::read_dir(format!("/proc/{}/fd", self.id())).unwrap().flatten().map(|entry| entry.path());
        open.filter(|path| fs::read_link(path).is_ok_and(|file| file.to_string_lossy().ends_with("(deleted)")))
            .collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("process {} said:\n{}", self.id(), self.log());
        }
    }
}

pub struct Cluster {
    pub url: String,
    pub scheduler: Process,
    /// Each runs one task at a time, unless it is given `--threads`.
    pub executors: Vec<Process>,
}

impl Cluster {
    /// A scheduler and two executors, each in its own namespace, with mutual TLS.
    pub fn start() -> Self {
        Self::with(2, |_, _| {})
    }

    /// `adjust` may give each executor more arguments, variables or another working folder.
    pub fn with(executors: usize, adjust: impl Fn(usize, &mut Command)) -> Self {
        let first = node(0);
        let listen = format!("{}:0", first.address);
        let mut scheduler = Process::start(Some(&first), &["scheduler", "--listen", &listen], |_| {});
        let mut cluster = Self { url: scheduler.logs(r"https://\S+", 1), scheduler, executors: Vec::new() };
        let started = (0..executors).map(|index| cluster.executor(index, |command| adjust(index, command))).collect();
        cluster.executors = started;
        cluster.executors.iter_mut().for_each(|executor| drop(executor.logs("joined", 1)));
        cluster
    }

    /// Starts one more, without waiting for it to join.
    pub fn executor(&self, index: usize, adjust: impl FnOnce(&mut Command)) -> Process {
        let arguments = ["executor", "--scheduler", &self.url, "--listen", "0.0.0.0:0"];
        Process::start(Some(&node(1 + index % 2)), &arguments, |command| {
            adjust(command);
            if command.get_args().all(|argument| argument != "--threads") {
                command.args(["--threads", "1"]);
            }
        })
    }

    /// Kills the scheduler if it runs, starts one at its address, and waits for the executors to join that.
    pub fn restart_scheduler(&mut self) {
        self.scheduler.kill();
        let listen = self.url.trim_start_matches("https://");
        self.scheduler = Process::start(Some(&node(0)), &["scheduler", "--listen", listen], |_| {});
        self.scheduler.logs("has joined", self.executors.len());
    }

    /// Gives a sandbox a certificate, `$CLUSTER`, and the process ids `$SCHEDULER`, `$EXECUTOR0` and so on.
    pub fn admit(&self, sandbox: Sandbox) -> Sandbox {
        let mut sandbox = sandbox.with("CLUSTER", &self.url).with("SCHEDULER", self.scheduler.id().to_string());
        for (index, executor) in self.executors.iter().enumerate() {
            sandbox = sandbox.with(&format!("EXECUTOR{index}"), executor.id().to_string());
        }
        certificates("member").into_iter().fold(sandbox, |sandbox, (name, path)| sandbox.with(name, path))
    }

    pub fn sandbox(&self) -> Sandbox {
        self.admit(Sandbox::new())
    }
}
