//! `reveal`, `audit` and `discover --sensitive`, and what a run says of its rules.

use std::io::IsTerminal;

use clap::Subcommand;
use indexmap::IndexMap;
use serde_json::{Value, json};
use transship_core::{Error, Result};
use transship_engine::{Asker, AuditEntry, Engine, Proposal, Protected, Site};

use crate::arguments::{Global, Variables};
use crate::print::counted;
use crate::project::{answer, confirm};

/// So many of an entry's tokens are printed. `--json` has them all.
const SHOWN: usize = 20;

#[derive(Subcommand)]
pub enum ProtectionCommand {
    /// Turns tokens and encrypted values back, on site, and notes that in the audit log
    Reveal {
        /// Without any, they are read from stdin, one on each line
        values: Vec<String>,
        /// Why, for the audit log
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// Show the latest error from which values were withheld
        #[arg(long, conflicts_with = "values")]
        error: bool,
    },
    /// Lists who has revealed values, exported rejects or used the console, and when
    Audit,
}

pub fn execute(command: ProtectionCommand, global: &Global) -> Result<i32> {
    let site = Site::open(&global.surroundings(&[]))?;
    match command {
        ProtectionCommand::Reveal { error: true, reason, .. } => {
            let message = site.withheld_error(&Asker { user: None, reason })?;
            answer(global, &json!({"status": "done", "message": message}), [message.clone()]).map(|()| 0)
        }
        ProtectionCommand::Reveal { values, reason, .. } => {
            reveal(&site, values, &Asker { user: None, reason }, global)
        }
        ProtectionCommand::Audit => audit(&site.audit_log()?, global).map(|()| 0),
    }
}

fn reveal(site: &Site, mut given: Vec<String>, asker: &Asker, global: &Global) -> Result<i32> {
    if given.is_empty() || given == ["-"] {
        if std::io::stdin().is_terminal() {
            eprintln!("Paste the tokens, one on each line, and press Ctrl-D:");
        }
        given =
            std::io::stdin().lines().collect::<Result<_, _>>().map_err(|cause| Error::io("read", "stdin", cause))?;
    }
    let texts: Vec<&str> = given.iter().map(|text| Site::trimmed(text)).collect();
    if texts.iter().all(|text| text.is_empty()) {
        return Err(Error::usage("there is nothing to reveal").hint("give tokens as arguments, or on stdin"));
    }
    let values = site.reveal(&texts, asker)?;
    let mut unknown = (0..texts.len()).filter(|at| values[*at].is_none() && !texts[*at].is_empty());
    // It is not quoted, since it may be a clear value.
    let error = unknown.next().map(|first| {
        let (count, environment) = (counted(1 + unknown.count() as u64, "value"), global.environment());
        Error::data(format!("{count} cannot be revealed in the environment {environment}, first number {}", first + 1))
            .hint("only its own tokens and encrypted values can; check `--env`")
    });
    let pairs: Value =
        texts.iter().zip(&values).map(|(token, value)| json!({"token": token, "value": value})).collect();
    let json = json!({"status": if error.is_some() { "failed" } else { "done" }, "values": pairs, "error": error});
    answer(global, &json, values.into_iter().map(Option::unwrap_or_default))?;
    Ok(error.inspect(|error| eprintln!("error: {error}")).is_some().into())
}

fn audit(entries: &[AuditEntry], global: &Global) -> Result<()> {
    if entries.is_empty() && !global.json {
        return confirm(global, "The audit log is empty.");
    }
    let line = |AuditEntry { at, user, action, what, count, reason, status }: &AuditEntry| {
        let more = (what.len() > SHOWN).then(|| format!("and {} more", what.len() - SHOWN));
        let what = what.iter().take(SHOWN).cloned().chain(more).collect::<Vec<_>>().join(", ");
        let reason = reason.as_ref().map_or_else(String::new, |reason| format!("  because {reason:?}"));
        let outcome = status.map_or_else(|| count.to_string(), |status| format!("status {status}"));
        format!("{at}  {user}  {action} ({outcome})  {what}{reason}").replace(char::is_control, " ")
    };
    answer(global, &json!({"status": "done", "entries": entries}), entries.iter().map(line))
}

fn yaml_key(name: &str) -> String {
    let is_plain =
        name.starts_with(char::is_alphabetic) && name.chars().all(|own| own.is_alphanumeric() || "_.".contains(own));
    if is_plain && !name.eq_ignore_ascii_case("null") { name.to_owned() } else { json!(name).to_string() }
}

pub fn propose(global: &Global, variables: &Variables, engine: &Engine, connection: &str) -> Result<()> {
    let streams = engine.discover_sensitive(connection, &global.surroundings(&variables.pairs()?))?;
    let mut lines =
        vec!["# A proposal from names and first values. Review each kept column.".to_owned(), "streams:".to_owned()];
    for Proposal { name, protect, reasons, error } in &streams {
        lines.push(format!("  {}:", yaml_key(name)));
        let error = error.as_ref().map_or_else(String::new, |error| format!("cannot be read: {error}"));
        lines.extend(error.lines().map(|line| format!("    # {line}")));
        lines.push("    protect:".to_owned());
        for (path, rule) in protect {
            let entry = format!("      {}: {rule}", yaml_key(path));
            lines.push(reasons.get(path).map_or_else(|| entry.clone(), |reason| format!("{entry:<40} # {reason}")));
        }
    }
    answer(global, &json!({"status": "done", "streams": streams}), lines)
}

/// What became of every column, by rule, and whether that fits Safe Harbor.
pub fn told(stream: &str, Protected { columns, safe_harbor, concerns }: &Protected) -> String {
    let mut by_rule = IndexMap::<&str, Vec<String>>::new();
    columns.iter().for_each(|(path, rule)| by_rule.entry(rule).or_default().push(path.escape_debug().to_string()));
    let verdict = match safe_harbor {
        true => "its rules fit Safe Harbor, as far as the names and first values of kept columns show",
        false => "its rules do not fit Safe Harbor",
    };
    let concerns = concerns.iter().map(|concern| format!("  ! {}\n", concern.replace(char::is_control, " ")));
    let fates = by_rule.iter().map(|(rule, paths)| format!("  {rule}: {}\n", paths.join(", ")));
    [format!("{stream}: {verdict}\n")].into_iter().chain(concerns).chain(fates).collect()
}
