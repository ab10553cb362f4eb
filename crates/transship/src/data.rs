//! The commands that look at a project's rows and positions.

use std::io::IsTerminal;

use clap::{Args, Subcommand};
use serde_json::json;
use transship_core::{Error, Result};
use transship_engine::{
    Differences, Engine, ListedReject, Rejects, RejectsOfStream, Report, Selection, Status, Verified,
};

use crate::arguments::{Global, Variables};
use crate::print::counted;
use crate::project::{answer, confirm, open};
use crate::watch::watched;

/// So many keys of each kind are printed. `--json` has more.
const SHOWN_KEYS: usize = 20;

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
    /// Compares a step's source with its destination, by count and content
    Verify {
        /// STEP, or PIPELINE.STEP
        step: String,
        #[command(flatten)]
        variables: Variables,
    },
    /// Lists, exports or retries the rows that `on_error: reject` has set aside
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
        DataCommand::Verify { step, variables } => {
            let project = open(global, &variables)?;
            verified(global, &watched(global, |progress| project.verify(engine, &step, progress))?)
        }
        DataCommand::Rejects(command) => rejects(command, global, engine),
    }
}

fn verified(global: &Global, streams: &[Verified]) -> Result<Option<Report>> {
    let describe = |stream: &Verified| {
        let Verified { name, source_rows, destination_rows, missing, extra, changed, changed_columns, missing_columns } =
            stream;
        let counts = format!(
            "{} in the source, {} in the destination",
            counted(*source_rows, "row"),
            counted(*destination_rows, "row")
        );
        let mut lines =
            vec![format!("{name}: {}, with {counts}", if stream.agrees() { "the same" } else { "DIFFERENT" })];
        lines.extend(
            (!missing_columns.is_empty())
                .then(|| format!("  columns that the destination lacks: {}", missing_columns.join(", "))),
        );
        let kinds =
            [("missing from the destination", missing), ("only in the destination", extra), ("changed", changed)];
        for (kind, Differences { count, keys, .. }) in kinds.into_iter().filter(|(_, found)| found.count > 0) {
            lines.push(format!("  {kind}: {count}"));
            lines.extend(keys.iter().take(SHOWN_KEYS).map(|key| format!("    {key}")));
        }
        lines.extend(
            (!changed_columns.is_empty()).then(|| format!("  the changes are in: {}", changed_columns.join(", "))),
        );
        lines
    };
    let status = if streams.iter().all(Verified::agrees) { Status::Done } else { Status::Flagged };
    answer(global, &json!({"status": status, "streams": streams}), streams.iter().flat_map(describe))?;
    Ok(Some(Report { status, is_told: true, ..Report::default() }))
}

fn rejects(command: RejectsCommand, global: &Global, engine: &Engine) -> Result<Option<Report>> {
    let open = |which: Which, variables: &[(String, String)]| {
        Rejects::open(&global.surroundings(variables), &which.selection())
    };
    match command {
        RejectsCommand::List(which) => {
            let streams = open(which, &[])?.list()?;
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
            let rejects = open(which, &[])?;
            watched(global, |progress| rejects.export(engine, (&to, mode.is_some()), format.as_deref(), progress))
                .map(Some)
        }
        RejectsCommand::Retry { which, from, variables } => {
            let rejects = open(which, &variables.pairs()?)?;
            let report = watched(global, |progress| rejects.retry(engine, from.as_deref(), progress))?;
            if report.streams.is_empty() && report.status == Status::Done {
                return confirm(global, "There are no rejects to retry.").map(|()| None);
            }
            Ok(Some(report))
        }
        RejectsCommand::Discard { which, .. } => {
            let count = open(which, &[])?.discard()?.unsigned_abs();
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

pub fn changes(global: &Global, connection: Option<&str>) -> Result<()> {
    let changes = open(global, &Variables::default())?.schema_changes(connection)?;
    let lines = changes.iter().map(|logged| format!("{}  {}  {}", logged.at, logged.id, logged.change));
    answer(global, &json!({"status": "done", "changes": changes}), lines)
}
