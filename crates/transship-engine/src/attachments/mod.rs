//! `attachments`: the files that rows link to.

mod catch_up;
mod depot;
mod links;
mod missing;
mod naming;
mod origin;
mod places;
mod reach;
mod refresh;
mod rule;
mod stage;

use std::sync::Arc;

use indexmap::IndexMap;
use transship_connectors::files::{is_local, locate};
pub use transship_connectors::http::fetch::Attachment;
use transship_connectors::http::fetch::{Fetcher, OnMissing};
use transship_connectors::http::{Http, template};
use transship_connectors::{Connection, Connector};
use transship_core::{Error, Memory, Mode, Result, names};
use transship_store::State;

pub(crate) use self::missing::CANNOT_FETCH;
use self::missing::Ledger;
use self::origin::{Folder, Origin};
use self::places::Place;
pub(crate) use self::places::{erase, sign};
use self::rule::Rule;
use self::stage::Attacher;
use crate::choose::Chosen;
use crate::claim::identity;
use crate::feed::{Shared, selected_input};
use crate::run::{Membership, Run};
use crate::sources::{Located, Sources};
use crate::{Step, StreamOptions};

/// Stands for all the attachments that the source's connection describes.
const DESCRIBED: &str = "*";

/// A run's part in attachments.
#[derive(Default)]
pub struct Attached {
    fetching: Fetching,
    attachers: Vec<Arc<Attacher>>,
}

#[derive(Default)]
enum Fetching {
    /// As for `verify`: rows get the files that earlier runs have fetched.
    #[default]
    Never,
    /// A copy has no name.
    Step { name: Option<String>, is_retry: bool },
    /// Rows that waited are delivered, by the attacher that has fetched their files.
    CatchingUp,
}

impl Attached {
    /// Says that the run is to deliver rows.
    pub fn begin(&mut self, of: Option<&Membership>, is_retry: bool) {
        if matches!(self.fetching, Fetching::Never) {
            let name = of.filter(|of| !of.pipeline.is_empty()).map(|of| format!("{:?}", [&of.pipeline, &of.step]));
            self.fetching = Fetching::Step { name, is_retry };
        }
    }
}

/// A stream's entries, over those that its API describes. Each says whether it is one of those.
fn entries(own: &StreamOptions, described: Option<&IndexMap<String, Attachment>>) -> Vec<(String, Attachment, bool)> {
    let (mut own, mut all) = (own.attachments.clone(), Vec::new());
    let common = own.shift_remove(DESCRIBED).unwrap_or_default();
    for (name, base) in described.into_iter().flatten() {
        let named = own.shift_remove(name);
        let (is_named, entry) = (named.is_some(), named.unwrap_or_default().over(common.clone()).over(base.clone()));
        all.extend((is_named || entry.to.is_some()).then(|| (name.clone(), entry, true)));
    }
    all.into_iter().chain(own.into_iter().map(|(name, entry)| (name, entry.over(common.clone()), false))).collect()
}

fn check(name: &str, entry: &Attachment, options: &StreamOptions) -> Result<()> {
    let has_no_column =
        |text: &Option<String>| text.as_ref().is_some_and(|text| template::columns(text).next().is_none());
    let faults = [
        (entry.to.is_none(), "needs `to`, the folder that keeps the files"),
        (name.contains('{'), "is a template; put it under `get`, and a name for the new column here"),
        (entry.column.as_deref() == Some(""), "has an empty `as`"),
        (has_no_column(&entry.get), "has a `get` without any {column}"),
        (has_no_column(&entry.refresh), "has a `refresh` without any {column}"),
        (entry.on_missing == Some(OnMissing::Reject) && options.sql.is_some(), "cannot set rows aside before `sql`"),
    ];
    let fault = faults.iter().find(|(is_there, _)| *is_there);
    fault.map_or(Ok(()), |(_, fault)| Err(Error::usage(format!("attachments.{name} {fault}"))))
}

/// The connections that a step may put files in.
pub(crate) fn folders(step: &Step) -> impl Iterator<Item = &Connection> {
    let own = step.streams.iter().map(|(_, own)| own).chain([&step.options]).map(|own| &own.attachments);
    let all = own.chain(step.from.streams.values().map(|endpoint| &endpoint.attachments)).flat_map(IndexMap::values);
    all.filter_map(|entry| step.connections.get(entry.to.as_ref()?))
}

/// Refuses what is wrong whatever the source holds.
pub(crate) fn validate(step: &Step) -> Result<()> {
    let described = || step.from.streams.values().map(|endpoint| &endpoint.attachments);
    for options in step.streams.iter().map(|(_, own)| own).chain([&step.options]) {
        if options.attachments.keys().eq([DESCRIBED]) && described().all(IndexMap::is_empty) {
            return Err(Error::usage("`attachments` has \"*\", but the source's connection describes none")
                .hint("name the column that has the links"));
        }
        let is_described = |name: &String| described().any(|own| own.contains_key(name));
        let mut own = entries(options, None).into_iter().filter(|(name, ..)| !is_described(name));
        own.try_for_each(|(name, entry, _)| check(&name, &entry, options))?;
    }
    Ok(())
}

fn default_column(name: &str, entry: &Attachment) -> String {
    if entry.get.is_some() { name.to_owned() } else { format!("{}_file", reach::column(name)) }
}

impl Run<'_> {
    fn origin(&self, entry: &Attachment, input: &Located, sources: &Sources) -> Result<Origin> {
        let web = |source| Ok(Origin::Web(Box::new(Fetcher::new(source, entry)?)));
        let api = |connection: &Connection| web(Http.source(connection, self.context)?.into());
        let Some(from) = entry.from.as_ref().map(|name| self.context.connection(name)) else {
            let own = sources.connected_own().filter(|_| input.is_own);
            return match &self.attached.fetching {
                Fetching::Step { is_retry: true, .. } if Http.accepts(self.step.from.url.expose()) => {
                    api(&self.step.from)
                }
                _ => web(own.map_or_else(|| input.source.clone(), |own| own.source.clone())),
            };
        };
        if Http.accepts(from.url.expose()) {
            return api(&from);
        }
        let location = locate(&from, self.context)?;
        let real = is_local(&from).then(|| location.path.canonicalize());
        let absent = || Error::usage(format!("`attachments` has `from: {location}`, and that is no folder"));
        let real = real.map(|real| real.ok().filter(|real| real.is_dir()).ok_or_else(absent)).transpose()?;
        Ok(Origin::Folder(Folder { location, real }))
    }

    fn rule(
        &self,
        (name, options, is_described): (String, Attachment, bool),
        input: &Located,
        (sources, state): (&Sources, &State),
    ) -> Result<Rule> {
        let (to, origin) = (options.to.clone().unwrap_or_default(), self.origin(&options, input, sources)?);
        let (connection, column) = (self.context.connection(&to), options.column.clone());
        if is_local(&connection) && locate(&connection, self.context)?.path.is_file() {
            return Err(Error::usage(format!("attachments.{name}.to is a file, and it takes a folder")));
        }
        let column = column.unwrap_or_else(|| default_column(&name, &options));
        let place = Place::new(state, (&to, &connection), &naming::safe(&format!("{}-{column}", input.stream.name)));
        let depot = place.depot(state, &connection, self.context)?;
        if !matches!(self.attached.fetching, Fetching::Never) {
            place.remember(state)?;
        }
        // Two queries of one stream share its folder.
        let mut others = self.attached.attachers.iter().flat_map(|other| &other.rules);
        let twin = others.find(|other| other.depot.seed == depot.seed && other.options.to == options.to);
        let failures = twin.map(|twin| twin.failures.clone()).unwrap_or_default();
        let (stop, fetched) = (self.progress.stop.clone(), Default::default());
        Ok(Rule { name, column, options, is_described, origin, depot, stop, fetched, failures })
    }

    fn attacher(&self, chosen: &Chosen, sources: &Sources, home: &mut Option<Arc<State>>) -> Result<Option<Attacher>> {
        let (options, input) = (chosen.options, selected_input(chosen).map(|at| &chosen.inputs[at].1));
        let own = input.filter(|input| input.is_own);
        let described = own.and_then(|input| self.step.from.streams.get(&input.stream.name.table));
        let entries = entries(options, described.map(|endpoint| &endpoint.attachments));
        if entries.is_empty() {
            return Ok(None);
        }
        entries.iter().try_for_each(|(name, entry, _)| check(name, entry, options))?;
        let input = input.ok_or_else(|| {
            let read: Vec<String> = chosen.inputs.iter().map(|(parts, _)| parts.join(".")).collect();
            Error::usage(format!(
                "`attachments` come before `sql`, and it is not clear to which input of {} they belong",
                chosen.name
            ))
            .hint(format!("name the stream like one of them, and use `as`: {}", names::listed(&read)))
        })?;
        let state = home.insert(home.clone().map_or_else(|| self.home.state_or_new(), Ok)?);
        let rules =
            entries.into_iter().map(|entry| self.rule(entry, input, (sources, state))).collect::<Result<_>>()?;
        let (mut ledger, mut is_remembered) = (None, false);
        if let Fetching::Step { name, is_retry } = &self.attached.fetching {
            let places = || format!("{:?}", [&self.report.from, &self.report.to].map(|label| identity(label)));
            let table =
                state.table(&format!("missing files 1 {} {}", name.clone().unwrap_or_else(places), chosen.name))?;
            let is_whole = !is_retry && (!options.is_incremental() || chosen.mode() != Some(Mode::Merge));
            ledger = Some(Ledger::new(table, is_whole, (self.context.spools)())?);
            is_remembered = name.is_some() || *is_retry || options.is_incremental();
        }
        // Only over an incremental read is SQL sure to take each row by itself.
        let is_by_row = options.sql.is_none() || options.is_incremental();
        let can_mend = is_remembered
            && is_by_row
            && chosen.mode() != Some(Mode::Append)
            && !self.report.uses_stdout
            && self.step.to.target.is_none();
        let is_read_once =
            options.is_incremental() || matches!(self.attached.fetching, Fetching::Step { is_retry: true, .. });
        let (name, stream) = (chosen.name.to_string(), input.stream.clone());
        Ok(Some(Attacher { name, stream, options: options.clone(), rules, can_mend, is_read_once, ledger }))
    }
}

pub(crate) fn add<'a>(run: &mut Run<'a>, chosen: &mut [Chosen<'a>], sources: &Sources, _: &Shared) -> Result<()> {
    let mut state = None;
    for chosen in chosen {
        if !matches!(run.attached.fetching, Fetching::CatchingUp) {
            let Some(attacher) = run.attacher(chosen, sources, &mut state)? else { continue };
            run.attached.attachers.push(Arc::new(attacher));
        }
        chosen.additions.before_sql.extend(run.attached.attachers.last().map(|own| own.clone() as _));
    }
    Ok(())
}
