//! The commands that make or look at a project, but move no rows.

use std::io::Write;

use serde_json::{Value, json};
use transship_core::{Error, Notice, Result};
use transship_engine::{Connection, Discovered, Engine, PastRun, Project};

use crate::arguments::{Global, Variables};
use crate::log;
use crate::print::{self, counted};

pub fn open(global: &Global, variables: &Variables) -> Result<Project> {
    Project::open(&global.surroundings(&variables.pairs()?))
}

/// `cluster` takes the place of the one that the project names.
pub fn open_on(global: &Global, variables: &Variables, cluster: Option<String>) -> Result<Project> {
    let mut project = open(global, variables)?;
    cluster.inspect(|url| project.use_cluster(url));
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
    if global.logs_json() {
        log::notice(global, &Notice::note(message));
    } else if !global.quiet && !global.json {
        let _ = writeln!(std::io::stderr(), "{message}");
    }
    answer(global, &json!({"status": "done"}), [])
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

pub fn runs(global: &Global, id: Option<i64>) -> Result<()> {
    let runs = open(global, &Variables::default())?.runs(id)?;
    let describe = |run: &PastRun| {
        let rows = counted(run.streams.iter().map(|stream| stream.written).sum(), "row");
        let outcome = match (&run.failed_step, run.status.as_str()) {
            (Some(step), status) => format!("{status} in {step}"),
            (None, "done") => match run.streams.iter().map(|stream| stream.rejected).sum() {
                0 => format!("done, {rows} in {:.2} s", run.seconds),
                rejected => format!("done, {rows} in {:.2} s, {}", run.seconds, counted(rejected, "rejected row")),
            },
            (None, status) => status.to_owned(),
        };
        let streams = run
            .streams
            .iter()
            .filter(|_| id.is_some() || global.verbose)
            .map(|stream| format!("  {}", print::stream(stream)));
        [format!("{:>4}  {}  {}  {outcome}", run.id, run.started, run.pipeline)]
            .into_iter()
            .chain(streams)
            .collect::<Vec<_>>()
    };
    let as_json = |run: &PastRun| {
        let mut json = json!(run);
        json["streams"] = print::streams_json(&run.streams);
        json
    };
    answer(
        global,
        &json!({"status": "done", "runs": runs.iter().map(as_json).collect::<Value>()}),
        runs.iter().flat_map(describe),
    )
}
