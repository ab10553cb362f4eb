//! `transship tap`.

use std::path::Path;
use std::sync::Arc;

use serde_json::json;
use transship_connectors::CLOCK_COLUMN;
use transship_connectors::singer::target::{Receiver, Stdout};
use transship_core::{Error, Mode, Nested, Notice, Result, Stream, Wishes, parallel};
use transship_formats::{Syntax, TEXT_SYSTEM};
use transship_transform::Patterns;

use super::bookmarks::{Bookmarks, State};
use super::catalog::{self, Catalog};
use super::{Given, for_runner, options_of, read_json};
use crate::home::Home;
use crate::settings::from_node;
use crate::settings::node::{Map, Node, Value};
use crate::{Engine, Lookback, Progress, Report, Step, Surroundings};

/// What a runner hands a tap beside its config.
#[derive(Clone, Copy)]
pub struct TapFiles<'a> {
    pub catalog: Option<&'a Path>,
    pub state: Option<&'a Path>,
}

/// The step, and whether its full reads are to replace.
fn flags(given: Given) -> Result<(Node, bool)> {
    let mut from = given.settings()?;
    let replaces = from.take("activate_version").map_or(Ok(false), |node| from_node(&node, "activate_version", &[]))?;
    let mut step = Map::from_iter(from.take("allow_empty").map(|node| ("allow_empty".to_owned(), node)));
    step.extend([("from".to_owned(), from), ("to".to_owned(), Node::from("-").under("url"))]);
    Ok((Value::Map(step).into(), replaces))
}

/// An API's own cursors are its streams' replication keys, unless a catalog says otherwise.
fn with_api_cursors(mut step: Step) -> Result<Step> {
    let mut incremental = Vec::new();
    for (name, endpoint) in &step.from.streams {
        let Some(cursor) = &endpoint.cursor else { continue };
        let mut options = options_of(&step, name).clone();
        options.cursor.get_or_insert_with(|| cursor.column.clone().unwrap_or_else(|| CLOCK_COLUMN.to_owned()));
        let lookback = cursor.lookback.clone().map(Lookback::try_from).transpose().map_err(Error::usage)?;
        options.lookback = options.lookback.or(lookback);
        incremental.push((name.clone(), options));
    }
    if !incremental.is_empty() && step.streams.is_empty() {
        step.streams.push(("*".to_owned(), step.options.clone()));
    }
    step.streams.extend(incremental);
    Ok(step)
}

impl Engine {
    /// Prints a connection's catalog.
    pub fn discover_as_tap(&self, given: Given, around: &Surroundings) -> Result<Report> {
        self.with_flags(&flags(given)?.0, around, |step, home| {
            let step = with_api_cursors(step)?;
            let source = crate::views::source(&step.from, &home.context(self.threads()))?;
            // With their members listed, parts of objects can be selected too.
            let wishes = Wishes { system: TEXT_SYSTEM, nested: Nested::Typed, ..Wishes::default() };
            let entry = |stream: &Stream| {
                let (mut reading, options) =
                    (source.open(stream, &wishes)?, options_of(&step, &stream.name.to_string()));
                if !reading.is_settled() {
                    reading.settle(0)?;
                }
                let (schema, select) = (reading.schema(), Patterns::parse(&options.select)?);
                let fields = schema.fields().iter().filter(|field| select.may_choose(field.name()));
                Ok(catalog::entry(stream, options, &fields.cloned().collect()))
            };
            let entries = parallel::map(&source.streams()?, self.threads(), entry)?;
            Stdout.send(format!("{:#}\n", json!({"streams": entries})).as_bytes())?;
            Ok(Report { is_told: true, ..Report::default() })
        })
    }

    /// Prints a connection's streams as messages, and at the end the state.
    pub fn run_as_tap(
        &self,
        given: Given,
        files: TapFiles,
        around: &Surroundings,
        progress: &Progress,
    ) -> Result<Report> {
        let ((flags, replaces), catalog) = (flags(given)?, files.catalog.map(read_json::<Catalog>).transpose()?);
        let state: State = files.state.map(read_json).transpose()?.unwrap_or_default();
        let report = self.with_flags(&flags, around, |step, home| {
            let mut step = chosen(with_api_cursors(step)?, catalog.as_ref())?;
            let all = step.streams.iter_mut().map(|(_, own)| own).chain([&mut step.options]);
            all.filter(|own| replaces && !own.is_incremental()).for_each(|own| own.mode = Some(Mode::Replace));
            self.send(step, catalog.as_ref(), state, home, progress)
        })?;
        Ok(for_runner(report))
    }

    fn send(
        &self,
        mut step: Step,
        catalog: Option<&Catalog>,
        state: State,
        home: &Home,
        progress: &Progress,
    ) -> Result<Report> {
        if step.takes_new_files() {
            return Err(Error::usage("a tap's state cannot hold `new_files`").hint("use a replication key"));
        }
        let left_out = catalog.map(Catalog::left_out).unwrap_or_default();
        let bookmarks = Arc::new(Bookmarks { state: state.into(), step: step.clone(), left_out });
        step.format = Some(Syntax::Singer.into());
        step.to.receiver = Some(bookmarks.clone());
        let report = match catalog.is_some() && step.streams.is_empty() {
            true => Report {
                to: "-".into(),
                notices: vec![Notice::warning("the catalog selects no stream")],
                ..Report::default()
            },
            false => self.copy_in(&step, home, progress),
        };
        if report.error.is_none() {
            bookmarks.send_state()?;
        }
        Ok(report)
    }
}

fn chosen(step: Step, catalog: Option<&Catalog>) -> Result<Step> {
    let Some(catalog) = catalog else { return Ok(step) };
    let stream =
        |entry: &catalog::Entry| Ok((entry.name().to_owned(), entry.apply(options_of(&step, entry.name()).clone())?));
    Ok(Step { streams: catalog.selected().into_iter().map(stream).collect::<Result<_>>()?, ..step })
}
