//! The commands that look at a project or change its secrets, but move no rows.

use std::io::{IsTerminal, Read, Write};

use serde_json::{Value, json};
use transship_core::{Error, Result, Secret, names};
use transship_engine::{Connection, Discovered, Engine, Keys, PastRun, Project};

use crate::arguments::{Global, KeyCommand, SecretCommand, Variables};
use crate::print::{self, counted};

pub fn open(global: &Global, variables: &Variables) -> Result<Project> {
    let mut project = Project::open(&global.project, global.environment())?;
    variables.pairs()?.iter().for_each(|(name, value)| project.set_variable(name, value));
    Ok(project)
}

/// What was asked for goes to stdout, as lines or as JSON.
pub fn answer(global: &Global, json: &Value, lines: impl IntoIterator<Item = String>) -> Result<()> {
    let lines = if global.json { vec![json.to_string()] } else { lines.into_iter().collect() };
    match lines.iter().try_for_each(|line| writeln!(std::io::stdout(), "{line}")) {
        Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => Err(Error::io("write", "stdout", cause)),
        _ => Ok(()),
    }
}

pub fn confirm(global: &Global, message: &str) -> Result<()> {
    if !global.quiet && !global.json {
        let _ = writeln!(std::io::stderr(), "{message}");
    }
    answer(global, &json!({"status": "done"}), [])
}

pub fn init(global: &Global) -> Result<()> {
    const FILES: [(&str, &str); 3] = [
        ("in/countries.csv", include_str!("../../../examples/shop/in/countries.csv")),
        ("in/orders.csv", include_str!("../../../examples/shop/in/orders.csv")),
        ("transship.yaml", include_str!("../../../examples/shop/transship.yaml")),
    ];
    let files = FILES.map(|(name, text)| (global.project.join(name), text));
    if let Some((path, _)) = files.iter().rfind(|(path, _)| path.exists()) {
        return Err(
            Error::usage(format!("{} exists already", path.display())).hint("name an empty folder with `--project`")
        );
    }
    for (path, text) in files {
        let written = std::fs::create_dir_all(global.project.join("in")).and_then(|()| std::fs::write(&path, text));
        written.map_err(|cause| Error::io("write", path.display(), cause))?;
    }
    confirm(global, "Made transship.yaml and two files in in/. Try `transship run` there.")
}

pub fn discover(global: &Global, variables: &Variables, engine: &Engine, name: &str) -> Result<()> {
    let streams = if Project::exists(&global.project) {
        open(global, variables)?.discover(engine, name)?
    } else {
        engine.discover(&Connection::new(name))?
    };
    let describe = |Discovered { name, key, columns, sampled, error }: &Discovered| {
        let key = if key.is_empty() { String::new() } else { format!(", key {}", key.join(", ")) };
        let title = format!("{name}{key}{}", if *sampled { " (types from a sample)" } else { "" });
        let columns = columns.iter().map(|(name, kind)| format!("  {}: {kind}", name.escape_debug()));
        [title]
            .into_iter()
            .chain(columns)
            .chain(error.iter().map(|error| format!("  cannot be read: {error}")))
            .collect::<Vec<_>>()
    };
    answer(global, &json!({"status": "done", "streams": streams}), streams.iter().flat_map(describe))
}

pub fn schema(global: &Global) -> Result<()> {
    let schema = transship_engine::schema();
    answer(global, &schema, [format!("{schema:#}")])
}

pub fn erase(global: &Global) -> Result<()> {
    let unnamed = || Error::usage("name the environment to erase").hint("add `--env NAME`, which may be `default`");
    let environment = global.env.as_ref().ok_or_else(unnamed)?;
    open(global, &Variables::default())?.state().erase()?;
    confirm(global, &format!("The secrets and runs of the environment {environment} are erased."))
}

pub fn check(global: &Global, variables: &Variables, explain: bool) -> Result<()> {
    let options = open(global, variables)?.check()?;
    if !explain {
        return confirm(global, &format!("The project is valid in the environment {}.", global.environment()));
    }
    let lines = options.iter().map(|option| format!("{} = {}    ({})", option.option, option.value, option.origin));
    answer(global, &json!({"status": "done", "options": options}), lines)
}

pub fn runs(global: &Global, id: Option<i64>) -> Result<()> {
    let runs = open(global, &Variables::default())?.runs(id)?;
    let describe = |run: &PastRun| {
        let rows = counted(run.streams.iter().map(|stream| stream.written).sum(), "row");
        let outcome = match (&run.failed_step, run.status.as_str()) {
            (Some(step), status) => format!("{status} in {step}"),
            (None, "done") => format!("done, {rows} in {:.2} s", run.seconds),
            (None, status) => status.to_owned(),
        };
        let streams = run.streams.iter().filter(|_| id.is_some()).map(|stream| format!("  {}", print::stream(stream)));
        [format!("{:>4}  {}  {}  {outcome}", run.id, run.started, run.pipeline)]
            .into_iter()
            .chain(streams)
            .collect::<Vec<_>>()
    };
    answer(global, &json!({"status": "done", "runs": runs}), runs.iter().flat_map(describe))
}

/// Standard input, without the line end that typing or `echo` adds.
fn read_value() -> Result<Secret> {
    let (mut text, mut stdin) = (String::new(), std::io::stdin());
    let read = if stdin.is_terminal() {
        eprint!("Paste the value and press Enter: ");
        stdin.read_line(&mut text)
    } else {
        stdin.read_to_string(&mut text)
    };
    read.map_err(|cause| Error::io("read", "stdin", cause))?;
    match text.strip_suffix('\n').map_or(&*text, |line| line.strip_suffix('\r').unwrap_or(line)) {
        "" => Err(Error::usage("the value is empty").hint("give it on stdin")),
        value => Ok(value.to_owned().into()),
    }
}

pub fn secret(global: &Global, command: SecretCommand) -> Result<()> {
    let project = open(global, &Variables::default())?;
    let (state, environment) = (project.state(), global.environment());
    match command {
        SecretCommand::List => {
            state.secret_names().and_then(|names| answer(global, &json!({"status": "done", "secrets": names}), names))
        }
        SecretCommand::Set { name } => {
            state.set_secret(&name, &read_value()?)?;
            project.key_notice().iter().for_each(|notice| eprintln!("warning: {}", notice.message));
            confirm(global, &format!("The secret {name} is set in the environment {environment}."))
        }
        SecretCommand::Remove { name } if state.remove_secret(&name)? => {
            confirm(global, &format!("The secret {name} is removed."))
        }
        SecretCommand::Remove { name } => {
            Err(Error::usage(format!("there is no secret {name:?} in the environment {environment}"))
                .hint(names::suggest(&name, &state.secret_names()?)))
        }
    }
}

pub fn key(global: &Global, command: KeyCommand) -> Result<()> {
    match command {
        KeyCommand::Import => {
            confirm(global, &format!("The master key is in {}.", Keys::import(&read_value()?)?.display()))
        }
        KeyCommand::Export => {
            let key = Keys::from_environment()?.export()?;
            answer(global, &json!({"status": "done", "key": key.expose()}), [key.expose().to_owned()])
        }
    }
}
