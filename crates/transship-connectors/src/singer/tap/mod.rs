//! A tap: its discovery, its runs, and the messages that it sends.

mod batch;
mod catalog;
mod gathered;
mod intake;
mod schema;
mod segment;
mod source;

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};

use indexmap::IndexMap;
use serde_json::Value;
use transship_core::{Error, Kind, Result};
use transship_formats::singer::LineReader;
use transship_transform::Paths;

use self::catalog::Catalog;
pub use self::catalog::{Entry, ReplicationMethod, Wish};
pub use self::gathered::{Gathered, Tally};
pub use self::intake::{Intake, Router};
pub use self::segment::Segment;
pub(super) use self::source::TapSource;
use super::program::{Call, Runner, Running};
use crate::{Connection, Context};

const LARGEST_CATALOG: u64 = 64 << 20;

pub struct Tap {
    runner: Runner,
    catalog: Option<Catalog>,
    takes_properties: bool,
    context: Context,
}

/// Whether a program failed over its arguments, as far as its log shows.
fn complains_of(error: &Error, words: &[&str]) -> bool {
    error.kind() == Kind::System && words.iter().any(|word| error.to_string().contains(word))
}

/// `None` if the tap has no discovery.
fn catalog(runner: &Runner, has_default_method: bool) -> Result<Option<Catalog>> {
    let running = runner.start(&Call { flags: vec!["--discover"], ..Call::default() })?;
    let Some(output) = running.take_output() else { return Ok(None) };
    let (mut output, mut json) = (BufReader::new(output.take(LARGEST_CATALOG)), Vec::new());
    let unreadable = |cause| running.explain(Error::io("read from", runner.name(), cause));
    // Some taps print a banner first.
    while !json.trim_ascii_start().starts_with(b"{") {
        json.clear();
        if output.read_until(b'\n', &mut json).map_err(unreadable)? == 0 {
            break;
        }
    }
    // It has ignored the flag, and is sending its records.
    if LineReader::default().read(&json).is_some() {
        return Ok(None);
    }
    output.read_to_end(&mut json).map_err(unreadable)?;
    if output.get_ref().limit() == 0 {
        return Err(Error::data(format!(
            "the catalog of {} is larger than {} MB, which is the limit",
            runner.name(),
            LARGEST_CATALOG >> 20
        ))
        .hint("narrow it in the tap's `config`"));
    }
    match running.wait() {
        Err(error) if complains_of(&error, &["arguments: --discover", "option: --discover", "option --discover"]) => {
            return Ok(None);
        }
        ended => ended
            .map_err(|error| error.hint("that was in its discovery; if it has none, give the tap `discover: false`"))?,
    }
    let Some(parsed) = serde_json::Deserializer::from_slice(&json).into_iter::<Value>().next() else { return Ok(None) };
    let wrong =
        |why: String| running.explain(Error::data(format!("the catalog of {} cannot be read: {why}", runner.name())));
    let catalog = Catalog::of(parsed.map_err(|cause| wrong(cause.to_string()))?, has_default_method);
    catalog.ok_or_else(|| wrong("it has no list of named `streams`".to_owned())).map(Some)
}

impl Tap {
    /// Installs it if need be, and asks for its catalog.
    pub fn discover(connection: &Connection, context: &Context) -> Result<Self> {
        let options = connection.tap.as_ref().ok_or_else(|| Error::absent("a target can be written, but not read"))?;
        let (runner, has_default_method) =
            (Runner::new(connection, context)?, connection.config.values.contains_key("default_replication_method"));
        let catalog = if options.discover == Some(false) { None } else { catalog(&runner, has_default_method)? };
        Ok(Self { runner, catalog, takes_properties: options.properties, context: context.clone() })
    }

    /// Empty without a catalog.
    pub fn entries(&self) -> &[Entry] {
        self.catalog.as_ref().map_or(&[], |catalog| &catalog.entries)
    }

    /// Takes the streams of `wishes`. `others` gives the fields of a stream that the catalog lacks, if it is wanted.
    pub fn intake(
        &self,
        wishes: &IndexMap<String, Wish>,
        others: impl Fn(&str) -> Option<Option<Paths>> + Send + 'static,
    ) -> Intake {
        let route = |name: &String| wishes.get(name).map(|wish| (name.clone(), wish.fields.clone()));
        // Where two streams share a `stream`, it may be the id of a third, and otherwise stands for the one that is wanted.
        let mut entries: Vec<&Entry> = self.entries().iter().collect();
        entries.sort_by_key(|entry| wishes.contains_key(&entry.name));
        let named = [1, 0]
            .into_iter()
            .flat_map(|which| entries.iter().map(move |entry| (entry.ids[which].clone(), route(&entry.name))));
        let routes: HashMap<_, _> = wishes.keys().map(|name| (name.clone(), route(name))).chain(named).collect();
        let router =
            move |name: &str| routes.get(name).cloned().unwrap_or_else(|| Some((name.to_owned(), others(name)?)));
        Intake::new(format!("the output of {}", self.runner.name()), Box::new(router), &self.context)
    }

    /// Starts it for the streams of `wishes`, and lets `follow` see it to its end.
    ///
    /// If it fails over `--catalog` before it has printed anything, all that is done again with `--properties`.
    pub fn sync(
        &self,
        wishes: &IndexMap<String, Wish>,
        state: Option<&str>,
        follow: &mut dyn FnMut(&Running) -> Result<()>,
    ) -> Result<()> {
        let mut attempt = |is_old: bool| -> Result<_> {
            let flag = if is_old { "--properties" } else { "--catalog" };
            let catalog = self.catalog.as_ref().map(|catalog| (flag, catalog.selecting(wishes, is_old)));
            let files = catalog.into_iter().chain(state.map(|state| ("--state", state.to_owned()))).collect();
            let running = self.runner.start(&Call { files, ..Call::default() })?;
            Ok((follow(&running).map_err(|error| running.masked(error)), running.has_printed()))
        };
        match attempt(self.takes_properties)? {
            (Err(first), false)
                if self.catalog.is_some()
                    && !self.takes_properties
                    && complains_of(&first, &["--catalog", "properties", "NoneType"]) =>
            {
                match attempt(true)? {
                    (Err(second), false) if complains_of(&second, &[": --properties", "'--properties'"]) => Err(first),
                    (outcome, _) => outcome,
                }
            }
            (outcome, _) => outcome,
        }
    }
}
