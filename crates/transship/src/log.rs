//! Messages on stderr as things happen: mostly as JSON, an object on each line.

use std::io::{IsTerminal, Write};
use std::sync::Arc;

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};
use transship_core::{Kind, Notice};
use transship_engine::singer::LogLine;
use transship_engine::{Event, Report, Status};

use crate::arguments::Global;
use crate::print;

pub fn line(level: &str, event: Value) {
    let mut line = json!({"time": Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true), "level": level});
    if let (Some(line), Value::Object(event)) = (line.as_object_mut(), event) {
        line.extend(event);
    }
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// People get the report at the end. A terminal has the progress bar until then, and a verbose log the steps.
fn for_people(event: &Event) {
    let line = match event {
        Event::StepStarted { step } => format!("step {step}: started\n"),
        Event::StepFinished { step, seconds, .. } => format!("step {step}: ended after {seconds:.2} s\n"),
        _ => return,
    };
    let _ = std::io::stderr().write_all(line.as_bytes());
}

pub fn event(global: &Global, event: Event) {
    match event {
        Event::PassFinished(report) if global.logs_json() => return end(global, report),
        Event::PassFinished(report) => return print::pass(report, global),
        Event::Trouble(trouble) => return notice(global, trouble),
        Event::Watching { .. } if !global.logs_json() => notice(global, &Notice::note("watching for new files")),
        _ => {}
    }
    if global.verbose && !global.logs_json() && !global.json && !std::io::stderr().is_terminal() {
        for_people(&event);
    }
    let is_warning = matches!(event, Event::Notice(notice) if notice.warning);
    if global.logs_json() && (is_warning || !global.quiet) {
        let fields =
            if let Event::Stream(stream) = event { print::with_slow_side(json!(event), stream) } else { json!(event) };
        line(if is_warning { "warning" } else { "info" }, fields);
    }
}

/// Passes on what taps and targets log.
pub fn of_programs(logs_json: bool) -> Arc<dyn Fn(&LogLine) + Send + Sync> {
    // The progress bar is drawn again below the line.
    let wipe = if std::io::stderr().is_terminal() { "\r\x1b[2K" } else { "" };
    Arc::new(move |logged| {
        if logs_json {
            let mut fields = json!(logged);
            fields["event"] = if logged.metric.is_some() { "program_metric" } else { "program_log" }.into();
            line("info", fields);
        } else {
            let _ = std::io::stderr().write_all(format!("{wipe}{}: {}\n", logged.program, logged.message).as_bytes());
        }
    })
}

pub fn notice(global: &Global, notice: &Notice) {
    if global.logs_json() {
        event(global, Event::Notice(notice));
    } else {
        let _ = std::io::stderr().write_all(print::notice(global, notice).as_bytes());
    }
}

/// What the report has that was not told as it happened.
pub fn end(global: &Global, report: &Report) {
    if report.pipeline.is_none() {
        let streams = report.streams.iter().map(Event::Stream);
        streams.chain(report.notices.iter().map(Event::Notice)).for_each(|one| event(global, one));
    }
    if let Some(error) = report.error.as_ref().filter(|error| error.kind() != Kind::Closed) {
        let mut fields = json!(error);
        fields["event"] = "error".into();
        line("error", fields);
    }
    if !global.quiet || report.status != Status::Done {
        let Report { status, pipeline, seconds, .. } = report;
        line("info", json!({"event": "run_finished", "status": status, "pipeline": pipeline, "seconds": seconds}));
    }
}
