//! What a person reads. It all goes to stderr, but for help and a JSON report.

use std::fmt::Write as _;
use std::io::Write;

use indicatif::{HumanBytes, HumanCount};
use serde_json::{Value, json};
use transship_core::{Kind, Notice, without_passwords};
use transship_engine::{Report, Side, StreamReport};

use crate::arguments::Global;
use crate::log;

/// Clap quotes the argument that it did not expect, which may be a URL or a setting with a password. Gives the exit code.
pub fn usage(error: &clap::Error) -> i32 {
    if !error.use_stderr() {
        let _ = error.print();
        return 0;
    }
    let _ = write!(std::io::stderr(), "{}", without_passwords(&error.render().to_string()));
    2
}

/// `None` if neither side was timed.
fn slow_side(stream: &StreamReport) -> Option<&'static str> {
    let side = Side::slower([stream.source_seconds, stream.destination_seconds])?;
    Some(if side == Side::Source { "source" } else { "destination" })
}

pub fn with_slow_side(mut json: Value, stream: &StreamReport) -> Value {
    if let Some(side) = slow_side(stream) {
        json["slow_side"] = side.into();
    }
    json
}

pub fn streams_json(streams: &[StreamReport]) -> Value {
    streams.iter().map(|stream| with_slow_side(json!(stream), stream)).collect()
}

/// What else became of the rows of some streams.
fn fates(streams: &[StreamReport]) -> Vec<String> {
    let total = |count: fn(&StreamReport) -> u64| streams.iter().map(count).sum::<u64>();
    let fates = [
        (total(|stream| stream.updated), "as updates"),
        (total(|stream| stream.unchanged), "there already"),
        (total(|stream| stream.rejected.saturating_sub(stream.waiting)), "rejected"),
        (total(|stream| stream.waiting), "waiting for a parent"),
    ];
    fates
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, fate)| format!("{} {fate}", HumanCount(count)))
        .collect()
}

/// `5 rows in 2 streams (3 there already)`
fn moved(streams: &[StreamReport]) -> String {
    let mut text = counted(streams.iter().map(|stream| stream.written).sum(), "row");
    text.extend((streams.len() != 1).then(|| format!(" in {}", counted(streams.len() as u64, "stream"))));
    // A warning has told of the rejects.
    let is_news = streams.iter().any(|stream| stream.updated + stream.unchanged + stream.waiting > 0);
    text.extend(is_news.then(|| format!(" ({})", fates(streams).join(", "))));
    text
}

pub fn stream(stream: &StreamReport) -> String {
    let StreamReport { written, bytes, source_seconds, destination_seconds, .. } = stream;
    let timing =
        |side| format!("the {side} was slower (reading {source_seconds:.2} s, writing {destination_seconds:.2} s)");
    let parts = [
        Some(if stream.resumed { "written before".to_owned() } else { counted(*written, "row") }),
        Some(fates(std::slice::from_ref(stream)).join(", ")).filter(|fates| !fates.is_empty()),
        (*bytes > 0).then(|| HumanBytes(*bytes).to_string()),
        slow_side(stream).map(timing),
    ];
    format!("{}: {}", label(stream), parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

/// Empty if it is not to be shown.
pub fn notice(global: &Global, notice: &Notice) -> String {
    match (notice.warning, global.quiet) {
        (true, _) => format!("warning: {}\n", notice.message),
        (false, false) => format!("note: {}\n", notice.message),
        (false, true) => String::new(),
    }
}

fn label(stream: &StreamReport) -> String {
    stream.step.as_ref().map_or_else(|| stream.name.clone(), |step| format!("{step}/{}", stream.name))
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

fn for_people(report: &Report, global: &Global) -> Result<String, std::fmt::Error> {
    let mut text: String = report.notices.iter().map(|one| notice(global, one)).collect();
    for stream in report.streams.iter().filter(|_| global.verbose && report.error.is_none()) {
        writeln!(text, "{}", self::stream(stream))?;
        stream.columns.iter().try_for_each(|(name, kind)| writeln!(text, "  {}: {kind}", name.escape_debug()))?;
    }
    for stream in report.streams.iter().filter(|_| !global.quiet && report.error.is_none()) {
        text.extend(stream.protection.as_ref().map(|own| crate::protection::told(&label(stream), own)));
    }
    let to = if report.to == "-" { "stdout" } else { &report.to };
    match &report.error {
        Some(error) if error.kind() == Kind::Closed => {}
        Some(error) if error.kind() == Kind::Waiting => {
            // The step that waits has read nothing.
            let steps = report.streams.chunk_by(|one, next| one.step == next.step);
            for streams in steps.filter(|streams| !global.quiet && streams.iter().any(|stream| stream.read > 0)) {
                writeln!(text, "{}: copied {}", streams[0].step.as_deref().unwrap_or_default(), moved(streams))?;
            }
            writeln!(text, "waiting: {error}")?;
        }
        Some(error) => {
            if !report.failed_files.is_empty() && !report.is_untouched && !global.quiet {
                writeln!(text, "Copied {} from the other files.", moved(&report.streams))?;
            }
            writeln!(text, "error: {error}")?;
            if report.is_untouched && error.kind() != Kind::Usage && !to.is_empty() {
                writeln!(text, "Nothing was written to {to}.")?;
            }
        }
        None if report.is_dry_run => {
            report.streams.iter().try_for_each(|stream| writeln!(text, "would move {}", label(stream)))?;
        }
        None if global.quiet => {}
        None => {
            let whither = report
                .pipeline
                .as_ref()
                .map_or_else(|| format!("to {to}"), |pipeline| format!("with the pipeline {pipeline}"));
            writeln!(text, "Copied {} {whither} in {:.2} s.", moved(&report.streams), report.seconds)?;
        }
    }
    Ok(text)
}

/// One of many in a watching run.
pub fn pass(report: &Report, global: &Global) {
    let _ = std::io::stderr().write_all(for_people(report, global).unwrap_or_default().as_bytes());
}

/// Failing to print is no reason to fail a copy that is done.
pub fn report(report: &Report, global: &Global, rows_on_stdout: bool) {
    let has_stderr_to_itself = !(global.json && rows_on_stdout);
    if global.logs_json() {
        log::end(global, report);
    } else if has_stderr_to_itself && (!global.json || report.error.is_some()) {
        let _ = std::io::stderr().write_all(for_people(report, global).unwrap_or_default().as_bytes());
    }
    if global.json {
        let mut json = json!(report);
        json["streams"] = streams_json(&report.streams);
        let line = format!("{json}\n");
        let _ = if rows_on_stdout {
            std::io::stderr().write_all(line.as_bytes())
        } else {
            std::io::stdout().write_all(line.as_bytes())
        };
    }
}
