//! `transship service`: a systemd unit that runs one pipeline.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;
use transship_core::{Error, Notice, Result};
use transship_engine::{Keys, Needs, Project};

use crate::arguments::{Global, Variables};
use crate::log;
use crate::project::answer;

const HARDENING: &str = "\
NoNewPrivileges=yes
CapabilityBoundingSet=
ProtectSystem=strict
PrivateDevices=yes
ProtectClock=yes
ProtectControlGroups=yes
ProtectHostname=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
ProtectProc=invisible
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
LockPersonality=yes
RemoveIPC=yes
SystemCallArchitectures=native
SystemCallFilter=@system-service
SystemCallFilter=~@privileged @resources
SystemCallErrorNumber=EPERM
UMask=0027
LimitCORE=0";

const HOMES: [&str; 3] = ["/home", "/root", "/run/user"];
const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];

#[derive(Args)]
pub struct Service {
    /// May be left out if the project has only one
    pipeline: Option<String>,
    /// The account that it runs as
    #[arg(long, value_name = "NAME", default_value = "transship")]
    user: String,
    /// The file with the master key [default: your own key file]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// Another folder that it may write to. May be repeated
    #[arg(long, value_name = "DIR")]
    writable: Vec<PathBuf>,
    /// Run once each time that it is started, as by a timer, and do not watch for new files
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    variables: Variables,
}

fn unfit(text: &str) -> Error {
    Error::usage(format!("a systemd unit cannot hold {text:?} there")).hint("use a name without such characters")
}

/// One of a line's several words.
fn quoted(text: &str) -> Result<String> {
    match text.contains(char::is_control) {
        true => Err(unfit(text)),
        false if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-=".contains(c)) => {
            Ok(text.to_owned())
        }
        false => Ok(format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))),
    }
}

/// The rest of a line, where systemd knows no quotes.
fn bare(text: &str) -> Result<String> {
    let is_fit = !text.contains(char::is_control) && !text.ends_with([' ', '\\']);
    is_fit.then(|| text.replace('%', "%%")).ok_or_else(|| unfit(text))
}

fn text(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| unfit(&path.to_string_lossy()))
}

/// With links and `..` resolved, as far as it exists.
fn real(path: &Path) -> Result<PathBuf> {
    let whole = std::path::absolute(path).map_err(|cause| Error::io("find", path.display(), cause))?;
    let resolved = |start: &Path| Some(start.canonicalize().ok()?.join(whole.strip_prefix(start).ok()?));
    Ok(whole.ancestors().find_map(resolved).unwrap_or_else(|| whole.clone()).components().collect())
}

/// The folder that a file, a folder or a glob is written in.
fn folder_of(place: &Path) -> Result<PathBuf> {
    let plain: PathBuf = place.iter().take_while(|name| !name.to_string_lossy().contains(['*', '?', '['])).collect();
    let is_folder = plain != place || place.is_dir() || text(place)?.ends_with('/') || place.extension().is_none();
    real(&if is_folder { plain } else { Path::new(".").join(place).with_file_name("") })
}

struct Unit<'a> {
    service: &'a Service,
    global: &'a Global,
    needs: Needs,
    program: PathBuf,
    project: PathBuf,
    writable: Vec<PathBuf>,
    key_file: Option<PathBuf>,
}

impl Unit<'_> {
    fn watches(&self) -> bool {
        self.needs.takes_new_files && !self.needs.reads_queue && !self.service.once
    }

    fn command(&self) -> Result<String> {
        let (Global { memory, threads, .. }, program) = (self.global, text(&self.program)?);
        if program.contains(['"', '\'', '\\', '$']) {
            return Err(unfit(program));
        }
        let mut words = ["run", &self.needs.pipeline].map(str::to_owned).to_vec();
        words.extend(self.watches().then(|| "--watch".to_owned()));
        words.extend(self.service.once.then(|| "--drain".to_owned()));
        words.extend(["--project", text(&self.project)?, "--env", self.global.environment()].map(str::to_owned));
        words.extend(["--memory".to_owned(), format!("{}MiB", memory.as_u64() >> 20)]);
        words.extend(threads.iter().flat_map(|count| ["--threads".to_owned(), count.to_string()]));
        words.extend(self.service.variables.assignments.iter().map(|own| format!("--var={own}")));
        let arguments = words.iter().map(|word| quoted(&word.replace('$', "$$")));
        Ok([quoted(program)].into_iter().chain(arguments).collect::<Result<Vec<_>>>()?.join(" "))
    }

    /// Whether it needs anything below one of `roots`.
    fn reaches(&self, roots: &[&str]) -> bool {
        let mut paths = self.writable.iter().chain(&self.needs.read).chain([&self.program]);
        paths.any(|path| roots.iter().any(|root| path.starts_with(root)))
    }

    fn sandbox(&self) -> Result<Vec<String>> {
        let mut lines: Vec<String> = HARDENING.lines().map(str::to_owned).collect();
        // Many languages compile as they run.
        lines.extend((!self.needs.runs_programs).then(|| "MemoryDenyWriteExecute=yes".to_owned()));
        lines.push(format!("ProtectHome={}", if self.reaches(&HOMES) { "read-only" } else { "yes" }));
        lines.push(if self.reaches(&TEMPORARY) { "ReadWritePaths=/tmp" } else { "PrivateTmp=yes" }.to_owned());
        for folder in &self.writable {
            lines.push(format!("ReadWritePaths={}", quoted(text(folder)?)?));
        }
        lines.push(format!("ReadOnlyPaths={}", quoted(text(&self.project.join("transship.yaml"))?)?));
        Ok(lines)
    }

    fn environment_file(&self) -> String {
        format!("/etc/transship/{}.env", self.global.environment())
    }

    fn lines(&self) -> Result<Vec<String>> {
        let Needs { pipeline, environment_variables, reads_queue, .. } = &self.needs;
        let stays = self.watches() || (*reads_queue && !self.service.once);
        let mut lines = vec![
            "[Unit]".to_owned(),
            format!("Description={}", bare(&format!("transship {pipeline} ({})", self.global.environment()))?),
            "Wants=network-online.target\nAfter=network-online.target remote-fs.target\n\n[Service]".to_owned(),
            format!("Type={}", if stays { "exec" } else { "oneshot" }),
            format!("User={}", self.service.user),
            format!("ExecStart={}", self.command()?),
        ];
        if stays {
            // Exit code 2 is a wrong setting, which no restart mends.
            lines.push("Restart=on-failure\nRestartSec=30\nRestartPreventExitStatus=2\nSuccessExitStatus=3".to_owned());
        }
        if let Some(file) = &self.key_file {
            lines.push(format!("LoadCredential={}:{}", Keys::CREDENTIAL, bare(text(file)?)?));
        }
        let if_present = if environment_variables.is_empty() { "-" } else { "" };
        lines.extend([format!("EnvironmentFile={if_present}{}", bare(&self.environment_file())?), String::new()]);
        lines.extend(self.sandbox()?);
        lines.push("\n[Install]\nWantedBy=multi-user.target".to_owned());
        Ok(lines)
    }

    /// What is to be done before it can start.
    fn notices(&self) -> Vec<Notice> {
        let folders = self.writable.iter().filter(|folder| !folder.is_dir());
        let folders = folders.map(|folder| format!("make the folder {}, for {}", folder.display(), self.service.user));
        let key = self.key_file.iter().filter(|file| file.try_exists().is_ok_and(|exists| !exists)).map(|file| {
            format!("there is no master key in {} yet; see `transship key --help`, or use --key-file", file.display())
        });
        let names: Vec<&str> = self.needs.environment_variables.iter().map(String::as_str).collect();
        let variables = (!names.is_empty()).then(|| format!("set {} in {}", names.join(", "), self.environment_file()));
        folders.chain(key).chain(variables).map(Notice::warning).collect()
    }
}

pub fn print(service: &Service, global: &Global) -> Result<()> {
    let user = &service.user;
    if user.is_empty() || !user.chars().all(|c| c.is_ascii_alphanumeric() || "._-@".contains(c)) {
        return Err(Error::usage(format!("{user:?} is not the name of an account")));
    }
    let mut needs = Project::needs(&global.surroundings(&service.variables.pairs()?), service.pipeline.as_deref())?;
    needs.read = needs.read.iter().map(|path| real(path)).collect::<Result<_>>()?;
    let project = real(&global.project)?;
    let outside =
        needs.written.iter().map(|place| folder_of(place)).chain(service.writable.iter().map(|own| real(own)));
    let mut writable = vec![project.clone()];
    for folder in outside {
        let new = Some(folder?).filter(|folder| !writable.iter().any(|known| folder.starts_with(known)));
        writable.extend(new);
    }
    let key_file = || service.key_file.clone().map_or_else(Keys::file, Ok).and_then(|file| real(&file));
    let key_file = needs.has_local_key.then(key_file).transpose()?;
    let program = std::env::current_exe().map_err(|cause| Error::io("find", "this program", cause))?;
    let unit = Unit { service, global, needs, program, project, writable, key_file };
    let lines = unit.lines()?;
    unit.notices().iter().for_each(|notice| log::notice(global, notice));
    answer(global, &json!({"status": "done", "unit": lines.join("\n") + "\n"}), lines)
}
