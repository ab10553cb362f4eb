//! The commands that look at a project's rows and positions.

use std::io::IsTerminal;

use clap::{Args, Subcommand};
use serde_json::json;
use transship_core::{Error, Notice, Result};
use transship_engine::{Engine, ListedReject, Rejects, RejectsOfStream, Report, Selection, Status};

use crate::arguments::{Global, Variables};
use crate::print::counted;
use crate::project::{answer, confirm, open};
use crate::watch::watched;

#[derive(Subcommand)]
pub enum DataCommand {
    /// Prints the result of SQL over `connection.stream`, `store.NAME.stream` or "a/file.csv"
    Query {
        sql: String,
        /// csv, tsv, jsonl, json, parquet or xlsx [default: csv on a terminal, and otherwise jsonl]
        #[arg(long)]
        format: Option<String>,
        #[command(flatten)]
        variables: Variables,
    },
    /// Lists, exports or retries the rows that were set aside
    #[command(subcommand)]
    Rejects(RejectsCommand),
}

#[derive(Args)]
pub struct Which {
    /// Only this step or pipeline
    step: Option<String>,
    /// Only this stream. May be repeated
    #[arg(long, value_name = "NAME")]
    stream: Vec<String>,
}

#[derive(Subcommand)]
pub enum RejectsCommand {
    /// Counts them, and shows the first causes
    List(Which),
    /// Writes the rows with their causes, to be mended
    Export {
        #[command(flatten)]
        which: Which,
        /// A file such as rejects.csv
        #[arg(long, value_name = "FILE", default_value = "-")]
        to: String,
        /// What to write where no extension says
        #[arg(long)]
        format: Option<String>,
        /// Overwrites an earlier export
        #[arg(long, value_parser = ["replace"])]
        mode: Option<String>,
    },
    /// Sends the rows through their step again. Those that still fail stay
    Retry {
        #[command(flatten)]
        which: Which,
        /// An export that was mended. Only its rows are retried
        #[arg(long, value_name = "FILE")]
        from: Option<String>,
        #[command(flatten)]
        variables: Variables,
    },
    /// Says whether an API has the record of a reject that is in doubt
    Settle {
        /// The rejects' numbers, as `rejects list` shows them
        #[arg(required = true)]
        rejects: Vec<i64>,
        /// The record is there, with this id
        #[arg(long, required_unless_present = "absent", conflicts_with = "absent")]
        id: Option<String>,
        /// No record is there, so the row may be sent again
        #[arg(long)]
        absent: bool,
        #[command(flatten)]
        variables: Variables,
    },
    /// Forgets the rows for good
    Discard {
        #[command(flatten)]
        which: Which,
        /// Confirms it
        #[arg(long, required = true)]
        yes: bool,
    },
}

#[derive(Subcommand)]
pub enum StateCommand {
    /// Lists each stream's position
    Show(Which),
    /// Makes the next run of incremental streams read everything again
    Reset {
        #[command(flatten)]
        which: Which,
        /// Confirms it for streams without a key, whose rows are then appended a second time
        #[arg(long)]
        yes: bool,
    },
}

impl Which {
    fn selection(self) -> Selection {
        Selection { step: self.step, streams: self.stream }
    }
}

pub fn execute(command: DataCommand, global: &Global, engine: &Engine) -> Result<Option<Report>> {
    match command {
        DataCommand::Query { sql, format, variables } => {
            let (format, variables) =
                (format.as_deref().or(std::io::stdout().is_terminal().then_some("csv")), variables.pairs()?);
            watched(global, |progress| engine.query(&sql, format, &global.surroundings(&variables), progress)).map(Some)
        }
        DataCommand::Rejects(command) => rejects(command, global, engine),
    }
}

fn rejects(command: RejectsCommand, global: &Global, engine: &Engine) -> Result<Option<Report>> {
    let variables = match &command {
        RejectsCommand::Retry { variables, .. } | RejectsCommand::Settle { variables, .. } => variables.pairs()?,
        _ => Vec::new(),
    };
    let project = global.surroundings(&variables).project()?;
    let open = |which: Which| Rejects::open(project.as_ref(), &which.selection());
    match command {
        RejectsCommand::List(which) => {
            let streams = open(which)?.list()?;
            let one = |ListedReject { id, error, column, at, .. }: &ListedReject| {
                let column = column.as_ref().map_or_else(String::new, |column| format!(", column {column:?}"));
                format!("{id:>6}  {error} ({at}{column})")
            };
            let describe = |RejectsOfStream { id, count, first }: &RejectsOfStream| {
                let title = format!("{id}: {}", counted(count.unsigned_abs(), "reject"));
                [title].into_iter().chain(first.iter().map(one)).collect::<Vec<_>>()
            };
            if streams.is_empty() && !global.json {
                return confirm(global, "There are no rejects.").map(|()| None);
            }
            answer(global, &json!({"status": "done", "streams": streams}), streams.iter().flat_map(describe))
                .map(|()| None)
        }
        RejectsCommand::Export { which, to, format, mode } => {
            if let Some(file) = which.step.as_ref().filter(|step| step.ends_with(".csv") || step.ends_with(".jsonl")) {
                return Err(Error::usage(format!("{file:?} is not a step")).hint(format!("write `--to {file}`")));
            }
            let rejects = open(which)?;
            watched(global, |progress| rejects.export(engine, (&to, mode.is_some()), format.as_deref(), progress))
                .map(Some)
        }
        RejectsCommand::Retry { which, from, .. } => {
            let rejects = open(which)?;
            let report = watched(global, |progress| rejects.retry(engine, from.as_deref(), progress))?;
            if report.streams.is_empty() && report.status == Status::Done {
                return confirm(global, "There are no rejects to retry.").map(|()| None);
            }
            Ok(Some(report))
        }
        RejectsCommand::Settle { rejects, id, .. } => {
            open(Which { step: None, stream: Vec::new() })?.settle(engine, &rejects, id.as_deref())?;
            confirm(global, "Noted. Now run `transship rejects retry`.").map(|()| None)
        }
        RejectsCommand::Discard { which, .. } => {
            let count = open(which)?.discard()?.unsigned_abs();
            confirm(global, &format!("Discarded {}.", counted(count, "reject"))).map(|()| None)
        }
    }
}

pub fn state(command: StateCommand, global: &Global, _: &Engine) -> Result<Option<Report>> {
    let project = open(global, &Variables::default())?;
    match command {
        StateCommand::Show(which) => {
            let streams = project.stream_states(&which.selection())?;
            let lines = streams
                .iter()
                .map(|stream| format!("{}: {}", stream.id, stream.position.as_deref().unwrap_or("is read in full")));
            answer(global, &json!({"status": "done", "streams": streams}), lines)
        }
        StateCommand::Reset { which, yes } => match &project.reset(&which.selection(), yes)?[..] {
            [] => confirm(global, "There is no position to reset."),
            streams => {
                let names: Vec<String> = streams.iter().map(ToString::to_string).collect();
                confirm(global, &format!("The next run reads all of {} again.", names.join(", ")))
            }
        },
    }
    .map(|()| None)
}

pub fn changes(global: &Global, variables: &Variables, engine: &Engine, connection: Option<&str>) -> Result<()> {
    let project = open(global, variables)?;
    if let Some(Err(error)) = connection.filter(|name| project.is_tap(name)).map(|tap| project.discover(engine, tap)) {
        crate::log::notice(
            global,
            &Notice::warning(format!("the log ends at the last discovery that worked: {error}")),
        );
    }
    let changes = project.schema_changes(connection)?;
    let lines = changes.iter().map(|logged| format!("{}  {}  {}", logged.at, logged.id, logged.change));
    answer(global, &json!({"status": "done", "changes": changes}), lines)
}
