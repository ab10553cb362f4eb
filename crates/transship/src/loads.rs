//! The commands that approve, verify and undo a step.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::{Value, json};
use transship_core::Result;
use transship_engine::{Differences, Engine, Reconciliation, Report, Status, Undone, Verified, VerifyOptions};

use crate::arguments::{Global, Variables};
use crate::print::counted;
use crate::project::{answer, open};
use crate::watch::watched;

/// So many keys of each kind are printed. `--json` has more.
const SHOWN_KEYS: usize = 20;

#[derive(Args)]
pub struct Which {
    /// STEP, or PIPELINE.STEP
    step: String,
    #[command(flatten)]
    variables: Variables,
}

#[derive(Subcommand)]
pub enum LoadCommand {
    /// Lets a step with `approve: true` write the rows that it has now
    Approve(Which),
    /// Compares a step's source with its destination, by count and content
    Verify {
        #[command(flatten)]
        which: Which,
        /// Write the reconciliation report, as HTML and xlsx, to this folder [default for an API: reports/]
        #[arg(long, value_name = "DIR")]
        report: Option<PathBuf>,
        /// Forget the records that an API no longer has, so that the next run sends them again
        #[arg(long)]
        forget_missing: bool,
    },
    /// Removes the records that a step has made in an API
    Undo {
        #[command(flatten)]
        which: Which,
        /// Confirms it
        #[arg(long, required = true)]
        yes: bool,
        /// Take every 404 to mean that the record is gone, and not that the path is wrong
        #[arg(long)]
        gone: bool,
    },
}

pub fn execute(command: LoadCommand, global: &Global, engine: &Engine) -> Result<Option<Report>> {
    let (LoadCommand::Approve(which) | LoadCommand::Verify { which, .. } | LoadCommand::Undo { which, .. }) = &command;
    let (project, step) = (open(global, &which.variables)?, &which.step);
    match &command {
        LoadCommand::Approve(_) => {
            let approved = watched(global, |progress| project.approve(engine, step, progress))?;
            let streams = approved.rows.iter().map(|(name, count)| format!("  {name}: {}", counted(*count, "row")));
            let lines = [format!("Approved for {}:", approved.to)].into_iter().chain(streams);
            told(global, Status::Done, json!(approved), lines.chain(["`transship run` now goes on.".to_owned()]))
        }
        LoadCommand::Verify { report, forget_missing, .. } => {
            let options = VerifyOptions { report: report.clone(), forget_missing: *forget_missing };
            verified(global, &watched(global, |progress| project.verify(engine, step, &options, progress))?)
        }
        LoadCommand::Undo { gone, .. } => {
            undone(global, &watched(global, |progress| project.undo(engine, step, *gone, progress))?)
        }
    }
}

fn told(
    global: &Global,
    status: Status,
    mut json: Value,
    lines: impl Iterator<Item = String>,
) -> Result<Option<Report>> {
    json["status"] = json!(status);
    answer(global, &json, lines).map(|()| Some(Report { status, is_told: true, ..Report::default() }))
}

fn undone(global: &Global, streams: &[Undone]) -> Result<Option<Report>> {
    let describe = |Undone { name, removed, left, causes }: &Undone| {
        let left = if *left > 0 { format!(", {left} LEFT") } else { String::new() };
        let causes = causes.iter().take(SHOWN_KEYS).map(|(key, why)| format!("  {}: {why}", key.escape_debug()));
        [format!("{name}: {} removed{left}", counted(*removed, "record"))].into_iter().chain(causes).collect::<Vec<_>>()
    };
    let status = if streams.iter().all(|stream| stream.left == 0) { Status::Done } else { Status::Flagged };
    let nothing = streams.is_empty().then(|| "The step has no records to remove.".to_owned());
    told(global, status, json!({"streams": streams}), streams.iter().flat_map(describe).chain(nothing))
}

fn verified(global: &Global, Reconciliation { streams, reports, .. }: &Reconciliation) -> Result<Option<Report>> {
    let describe = |stream: &Verified| {
        let Verified {
            name,
            source_rows,
            destination_rows,
            missing,
            extra,
            changed,
            changed_columns,
            missing_columns,
            is_by_ledger,
        } = stream;
        let counts = format!(
            "{} in the source, {} in the destination",
            counted(*source_rows, "row"),
            counted(*destination_rows, "row")
        );
        let basis = if *is_by_ledger { " (by the ledger alone)" } else { "" };
        let mut lines =
            vec![format!("{name}: {}, with {counts}{basis}", if stream.agrees() { "the same" } else { "DIFFERENT" })];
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
    let files = reports.iter().map(|path| format!("Report: {}", path.display()));
    told(
        global,
        status,
        json!({"streams": streams, "reports": reports}),
        streams.iter().flat_map(describe).chain(files),
    )
}
