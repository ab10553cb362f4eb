//! Runs a tap or a target: in its own environment, with its config in a private file, and never beyond our own end.

mod environment;
mod filter;
mod guard;
mod host;
mod options;
mod rotation;
mod running;
mod secrets;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use transship_core::{Error, Result, names};

pub use self::filter::{Filter, Framing};
use self::guard::{Guard, PrivateFolder};
pub use self::host::{Host, Log, LogLine};
pub use self::options::{Config, Program, Words};
use self::rotation::Rotation;
use self::running::Watch;
pub use self::running::{Pipe, Running};
use self::secrets::Mask;
pub use self::secrets::{is_credential, withhold};
use crate::{Connection, Context};

const CONFIG_FILE: &str = "config.json";
const PATIENCE: Duration = Duration::from_secs(3600);

/// What a program is started with, after its `--config`.
#[derive(Default)]
pub struct Call<'a> {
    pub flags: Vec<&'a str>,
    /// Each flag with the content of the private file that it names.
    pub files: Vec<(&'a str, String)>,
    /// Whether it reads standard input.
    pub fed: bool,
}

struct Launch {
    words: Vec<OsString>,
    private: PrivateFolder,
    variables: Vec<(OsString, OsString)>,
    is_fed: bool,
    watch: Watch,
}

/// A program that is installed, and can be started any number of times.
pub struct Runner {
    program: String,
    label: String,
    words: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
    host: Host,
    mask: Arc<Mask>,
    patience: Duration,
    rotation: Rotation,
}

/// A connection's program, and `tap` or `target`.
pub fn of(connection: &Connection) -> Result<(&Program, &'static str)> {
    let (program, role) = match (&connection.tap, &connection.target) {
        (Some(tap), None) => (tap, "tap"),
        (None, Some(target)) => (target, "target"),
        _ => return Err(Error::usage("a Singer connection has either a `tap` or a `target`")),
    };
    if program.words()?.is_empty() & program.requirements()?.is_empty() {
        return Err(Error::usage(format!("the {role} has neither `pip` nor `command`"))
            .hint(format!("write it like `{role}: {{pip: {role}-example==1.4.0, command: {role}-example}}`")));
    }
    Ok((program, role))
}

fn is_executable(path: &Path) -> bool {
    #[cfg(unix)]
    return path
        .metadata()
        .is_ok_and(|found| found.is_file() && std::os::unix::fs::MetadataExt::mode(&found) & 0o111 != 0);
    #[cfg(not(unix))]
    path.is_file()
}

fn search_path(first: Option<&Path>) -> Vec<PathBuf> {
    first
        .map(Path::to_owned)
        .into_iter()
        .chain(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()))
        .collect()
}

/// The commands in an environment that are named like a tap, or like a target.
fn installed_commands(folder: Option<&Path>, role: &str) -> Vec<String> {
    let entries = folder.into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    entries.flat_map(|entry| entry.file_name().into_string()).filter(|name| name.starts_with(role)).collect()
}

impl Runner {
    /// Installs the connection's program, unless that has been done.
    pub fn new(connection: &Connection, context: &Context) -> Result<Self> {
        let ((program, role), host, config) = (of(connection)?, &context.programs, &connection.config);
        let (name, mask) = (program.name(), Mask::default());
        config.hidden.iter().for_each(|hidden| mask.add(hidden.expose()));
        config.values.iter().for_each(|(name, value)| mask.add_named(name, value));
        program.env.iter().for_each(|(name, value)| mask.add_named(name, &value.expose().into()));
        let mut runner = Self {
            label: format!("the {role} {name}"),
            words: Vec::new(),
            variables: secrets::inherited(&[&format!("{}_", name.to_uppercase().replace('-', "_"))]),
            host: host.clone(),
            mask: Arc::new(mask),
            patience: connection.timeout.map_or(PATIENCE, |span| span.0),
            rotation: Rotation::new(host, &name, &config.values),
            program: name,
        };
        let has_own = program.pip.is_some() || program.python.is_some();
        let commands = has_own.then(|| runner.environment(program)).transpose()?;
        if commands.is_some() {
            let path = std::env::join_paths(search_path(commands.as_deref())).map_err(Error::usage)?;
            runner
                .variables
                .retain(|(name, _)| !["PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV"].iter().any(|own| name == own));
            runner.variables.push(("PATH".into(), path));
        }
        runner.variables.extend(program.env.iter().map(|(name, value)| (name.into(), value.expose().into())));
        runner.words = runner.command(program.words()?, commands.as_deref(), role)?;
        Ok(runner)
    }

    fn command(&self, words: Vec<String>, commands: Option<&Path>, role: &str) -> Result<Vec<OsString>> {
        let installed = installed_commands(commands, role);
        let hint = |name: &str| match &installed[..] {
            [] => "name a program on the PATH, or an executable file by its path; `pip` installs one".to_owned(),
            installed => names::suggest(name, installed),
        };
        let (first, arguments) = match (&words[..], &installed[..]) {
            ([first, arguments @ ..], _) => (first, arguments),
            ([], [only]) => (only, &[][..]),
            ([], _) => return Err(Error::usage(format!("{} needs a `command`", self.label)).hint(hint(""))),
        };
        let missing = || {
            Error::usage(format!("the {role}'s command {first:?} was not found, or is not executable"))
                .hint(hint(first))
        };
        let found = self.find(first, commands).ok_or_else(missing)?;
        Ok([found.into()].into_iter().chain(arguments.iter().map(Into::into)).collect())
    }

    fn find(&self, command: &str, first: Option<&Path>) -> Option<PathBuf> {
        let (here, folders) =
            (self.host.folder().ok()?, if command.contains('/') { Vec::new() } else { search_path(first) });
        folders
            .iter()
            .map(|folder| here.join(folder))
            .chain([here.clone()])
            .map(|at| at.join(command))
            .find(|path| is_executable(path))
    }

    /// As messages show it: "the tap tap-example".
    pub fn name(&self) -> &str {
        &self.label
    }

    fn watch(&self) -> Watch {
        let (name, label, host, mask) =
            (self.program.clone(), self.label.clone(), self.host.clone(), self.mask.clone());
        Watch { name, label, host, mask, patience: self.patience, hides_log: false, rotation: None }
    }

    pub fn start(&self, call: &Call) -> Result<Running> {
        let (private, config, mut words) = (PrivateFolder::new()?, self.rotation.current()?, self.words.clone());
        self.rotation.mask(&config, &self.mask);
        words.extend(["--config".into(), private.write(CONFIG_FILE, &Value::from(config.clone()).to_string())?.into()]);
        words.extend(call.flags.iter().map(Into::into));
        for (flag, text) in &call.files {
            words.extend([flag.into(), private.write(&format!("{}.json", flag.trim_start_matches('-')), text)?.into()]);
        }
        let watch = Watch { rotation: Some((self.rotation.clone(), config)), ..self.watch() };
        self.launch(Launch { words, private, variables: self.variables.clone(), is_fed: call.fed, watch })
    }

    fn launch(&self, Launch { words, private, variables, is_fed, watch }: Launch) -> Result<Running> {
        let folder = self.host.folder()?;
        let guard = Guard::spawn(&words, private, |command| {
            command.current_dir(folder).env_clear().envs(variables);
            command
                .stdin(if is_fed { Stdio::piped() } else { Stdio::null() })
                .stdout(Stdio::piped())
                .stderr(Stdio::piped());
        });
        Ok(Running::new(guard.map_err(|cause| Error::io("start", &watch.label, cause))?, watch))
    }
}
