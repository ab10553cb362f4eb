//! `transship records`: shows and corrects kept records.

use std::io::Write;

use clap::{Args, Subcommand};
use serde_json::json;
use transship_core::{Error, Kind, Result};
use transship_engine::records::{Command, Edit, Flag, Operation, Receipt, Records, Shown, ShownFix};

use crate::arguments::{Global, Variables};
use crate::print::counted;
use crate::project::{answer, open};

#[derive(Args)]
pub struct Which {
    /// The stream's name in the destination
    stream: String,
    #[command(flatten)]
    variables: Variables,
}

#[derive(Args)]
pub struct By {
    /// Who gives the command [default: $USER]
    #[arg(long)]
    author: Option<String>,
    /// Why
    #[arg(long)]
    reason: Option<String>,
}

#[derive(Args)]
pub struct Once {
    /// The command's id. A command with the id of an earlier one does nothing [default: a new one]
    #[arg(long)]
    id: Option<String>,
    #[command(flatten)]
    by: By,
}

#[derive(Subcommand)]
pub enum RecordsCommand {
    /// Shows a record's scrape, its fixes and its result
    Show {
        #[command(flatten)]
        which: Which,
        key: String,
    },
    /// Lists the records that are flagged for review
    Flagged(Which),
    /// Corrects records, now and after every later scrape
    Fix {
        #[command(flatten)]
        which: Which,
        #[arg(required = true, value_name = "KEY")]
        keys: Vec<String>,
        /// An object whose members replace the record's, where null removes one (RFC 7396)
        #[arg(long, value_name = "JSON", required_unless_present = "patch", conflicts_with = "patch")]
        merge: Option<String>,
        /// A list of operations (RFC 6902)
        #[arg(long, value_name = "JSON")]
        patch: Option<String>,
        #[command(flatten)]
        once: Once,
    },
    /// Takes back a fix
    Retract {
        #[command(flatten)]
        which: Which,
        /// Without any, all the keys of the fix
        #[arg(required_unless_present = "command", value_name = "KEY")]
        keys: Vec<String>,
        /// The id of the fix [default: the record's latest]
        #[arg(long, value_name = "ID", aliases = ["id", "fix", "target"])]
        command: Option<String>,
        #[command(flatten)]
        by: By,
    },
    /// Sends records again, with today's upgrades and transforms
    Reprocess {
        #[command(flatten)]
        which: Which,
        #[arg(required_unless_present_any = ["all", "filter"], conflicts_with_all = ["all", "filter"], value_name = "KEY")]
        keys: Vec<String>,
        /// Every record
        #[arg(long)]
        all: bool,
        /// Those that meet an SQL condition, such as "state = 'OH'"
        #[arg(long = "where", alias = "filter", value_name = "SQL")]
        filter: Option<String>,
        #[command(flatten)]
        once: Once,
    },
    /// Destroys records with their fixes, and sends a tombstone for each
    Forget {
        #[command(flatten)]
        which: Which,
        #[arg(required = true, value_name = "KEY")]
        keys: Vec<String>,
        /// Changes nothing, since no question is asked
        #[arg(long, hide = true)]
        yes: bool,
        #[command(flatten)]
        once: Once,
    },
}

impl Which {
    fn records(&self, global: &Global) -> Result<Records> {
        open(global, &self.variables)?.kept_records(&self.stream)
    }
}

pub fn execute(command: RecordsCommand, global: &Global) -> Result<()> {
    let (which, keys, operation, Once { id, by }) = match command {
        RecordsCommand::Show { which, key } => return show(global, &which.records(global)?.find(&key)?),
        RecordsCommand::Flagged(which) => return flagged(global, &which.records(global)?),
        RecordsCommand::Fix { which, keys, merge, patch, once } => {
            let edit = Edit::parse(merge.as_deref(), patch.as_deref()).map_err(|error| error.with_kind(Kind::Usage))?;
            (which, keys, Operation::Fix(edit), once)
        }
        RecordsCommand::Retract { which, mut keys, command, by } => {
            let fix = command.map_or_else(|| which.records(global)?.meant_fix(&mut keys), Ok)?;
            (which, keys, Operation::Retract(fix), Once { id: None, by })
        }
        RecordsCommand::Reprocess { which, keys, filter, once, .. } => {
            let operation = if keys.is_empty() { Operation::ReprocessAll(filter) } else { Operation::Reprocess };
            (which, keys, operation, once)
        }
        RecordsCommand::Forget { which, keys, once, .. } => (which, keys, Operation::Forget, once),
    };
    let (new, author) = (Command::new(operation, keys)?, by.author.or_else(|| std::env::var("USER").ok()));
    let command = Command { id: id.unwrap_or(new.id), author, reason: by.reason, ..new };
    let receipts = which.records(global)?.submit(std::slice::from_ref(&command))?;
    receipts.iter().try_for_each(|receipt| told(global, &command, receipt))
}

fn told(global: &Global, command: &Command, receipt: &Receipt) -> Result<()> {
    let Receipt { id, is_duplicate, leaving, waiting, awaited_fix, flagged, is_running } = receipt;
    let when = if *is_running { "now" } else { "with the next run" };
    let mut lines = vec![match &command.operation {
        _ if *is_duplicate => format!("The command {id} was taken before, and is not taken again."),
        Operation::ReprocessAll(_) if *is_running => format!("Command {id}: the running step sends the records again."),
        _ => format!("Command {id}: {} to leave {when}.", counted(*leaving, "record")),
    }];
    lines.extend(waiting.iter().map(|key| format!("{key:?} has not been scraped, so the command waits for it.")));
    lines
        .extend(flagged.iter().map(|key| format!("{key:?} is flagged for review; `transship records show` says why.")));
    lines.extend(awaited_fix.iter().map(|fix| format!("No command {fix:?} is known, so the retraction waits for it.")));
    let mut json = json!(receipt);
    json["status"] = "done".into();
    answer(global, &json, lines)
}

fn flag_line(Flag { fix, why }: &Flag) -> String {
    fix.as_ref().map_or_else(|| why.clone(), |fix| format!("fix {}: {why}", fix.escape_debug()))
}

/// `--json` goes round `Value`, which would change long numbers.
fn print(global: &Global, json: serde_json::Result<String>, lines: Vec<String>) -> Result<()> {
    let text = if global.json { json.map_err(Error::system)? } else { lines.join("\n") };
    match writeln!(std::io::stdout(), "{text}") {
        Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => Err(Error::io("write", "stdout", cause)),
        _ => Ok(()),
    }
}

fn show(global: &Global, shown: &Shown) -> Result<()> {
    let Shown { key, scrape, scraped_at, headers, fixes, result, flags } = shown;
    let signed = |id: &str, author: &Option<String>, at: &str| {
        let by = author.as_ref().map(|author| format!(" by {}", author.escape_debug())).unwrap_or_default();
        format!("{}{by} at {at}", id.escape_debug())
    };
    let mut lines = vec![format!("key: {}", key.escape_debug())];
    lines.push(match scrape.as_ref().zip(scraped_at.as_ref()) {
        Some((scrape, at)) => format!("scrape of {at}: {scrape}"),
        None => "not scraped yet".to_owned(),
    });
    lines.extend(headers.iter().map(|headers| format!("headers: {headers}")));
    for ShownFix { id, author, at, reason, merge, patch, headers, retracted } in fixes {
        let edits =
            [("merge", merge), ("patch", patch)].into_iter().filter_map(|(kind, json)| Some((kind, json.as_ref()?)));
        lines.extend(edits.map(|(kind, json)| format!("fix {}: {kind} {json}", signed(id, author, at))));
        lines.extend(reason.iter().map(|reason| format!("  reason: {}", reason.escape_debug())));
        lines.extend(headers.iter().map(|headers| format!("  headers: {headers}")));
        lines.extend(retracted.iter().map(|by| format!("  retracted: {}", signed(&by.id, &by.author, &by.at))));
    }
    lines.extend(result.iter().map(|result| format!("result: {result}")));
    lines.extend(flags.iter().map(|flag| format!("flagged for review: {}", flag_line(flag))));
    print(global, serde_json::to_string(shown), lines)
}

/// With `--json`, a line for each.
fn flagged(global: &Global, records: &Records) -> Result<()> {
    records.each_flagged(|record| {
        let lines = record.flags.iter().map(|flag| format!("{}: {}", record.key.escape_debug(), flag_line(flag)));
        answer(global, &json!(record), lines)
    })
}
