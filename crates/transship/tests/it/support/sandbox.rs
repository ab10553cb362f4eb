//! A temporary folder in which shell commands can run `transship`, cut off from the user's own settings.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use regex::Regex;
use serde_json::Value;
use tempfile::TempDir;
use walkdir::WalkDir;

pub struct Sandbox {
    root: TempDir,
    variables: BTreeMap<String, OsString>,
}

impl Sandbox {
    pub fn new() -> Self {
        let mut sandbox = Self { root: TempDir::new().unwrap(), variables: BTreeMap::new() };
        for (variable, name) in [("PWD", "work"), ("HOME", "home"), ("XDG_CONFIG_HOME", "config"), ("TMPDIR", "tmp")] {
            let folder = sandbox.root.path().join(name);
            fs::create_dir(&folder).unwrap();
            sandbox = sandbox.with(variable, folder);
        }
        let binary = std::env::var_os("CARGO_BIN_EXE_transship").unwrap();
        let binary = Path::new(&binary).parent().unwrap();
        sandbox.with("PATH", format!("{}:{}", binary.display(), std::env::var("PATH").unwrap()))
    }

    /// Sets an environment variable for every command.
    pub fn with(mut self, variable: &str, value: impl Into<OsString>) -> Self {
        self.variables.insert(variable.to_owned(), value.into());
        self
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Every file at or below `name`, by its path from the working folder.
    pub fn files(&self, name: &str) -> Vec<String> {
        let entries = WalkDir::new(self.path(name)).sort_by_file_name().into_iter().flatten();
        let relative = |path: &Path| path.strip_prefix(self.path("")).unwrap().to_str().unwrap().to_owned();
        entries.filter(|entry| entry.file_type().is_file()).map(|entry| relative(entry.path())).collect()
    }

    pub fn command(&self, script: &str) -> Command {
        let mut command = Command::new("bash");
        // Aborted processes must not leave core files.
        command
            .args(["-o", "pipefail", "-c", &format!("ulimit -c 0; {script}")])
            .current_dir(self.path(""))
            .env_clear()
            .envs(&self.variables)
            .stdin(Stdio::null());
        command
    }

    pub fn run(&self, script: &str) -> Outcome {
        let output = self.command(script).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        Outcome { script: script.to_owned(), code: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    pub fn try_copy(&self, arguments: &str) -> Outcome {
        self.run(&format!("transship copy {arguments}"))
    }

    /// A copy that must succeed.
    #[track_caller]
    pub fn copy(&self, arguments: &str) -> Outcome {
        self.try_copy(arguments).succeeds()
    }

    /// A copy that must fail, say all of `words`, and change no file.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, code: i32, words: &[&str]) -> Outcome {
        self.unchanged_by(|| self.try_copy(arguments)).fails(code, words)
    }

    #[track_caller]
    pub fn unchanged_by(&self, action: impl FnOnce() -> Outcome) -> Outcome {
        let contents =
            |names: &[String]| names.iter().map(|name| fs::read(self.path(name)).unwrap()).collect::<Vec<_>>();
        let names = self.files("");
        let (before, outcome) = (contents(&names), action());
        assert_eq!(self.files(""), names, "files came or went\n{outcome}");
        assert!(contents(&names) == before, "a file changed\n{outcome}");
        outcome
    }
}

pub struct Outcome {
    script: String,
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "$ {}\n{:.4000}{:.4000}[exit {}]", self.script, self.stdout, self.stderr, self.code)
    }
}

impl Outcome {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert!(self.code == 0, "{self}");
        self
    }

    #[track_caller]
    pub fn fails(self, code: i32, words: &[&str]) -> Self {
        assert!(self.code == code, "exit {code} was expected\n{self}");
        self.says(words)
    }

    #[track_caller]
    pub fn says(self, words: &[&str]) -> Self {
        words.iter().for_each(|word| assert!(self.stderr.contains(word), "{word:?} was expected\n{self}"));
        self
    }

    /// The first `--set` flag for `key` that the messages propose, as it would be pasted into a shell.
    #[track_caller]
    pub fn proposed(&self, key: &str) -> String {
        let flag = Regex::new(&format!("`(--set '?{}[^`]*)`", regex::escape(key))).unwrap();
        flag.captures(&self.stderr).unwrap_or_else(|| panic!("no hint sets {key}\n{self}"))[1].to_owned()
    }

    pub fn rows(&self) -> Vec<Value> {
        super::read::json_lines(&self.stdout)
    }

    /// What `--json` printed.
    pub fn report(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
