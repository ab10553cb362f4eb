//! Runs a step's tap: once for all its streams, or once for each state that some of them have reached.

use indexmap::IndexMap;
use transship_connectors::singer::tap::{ReplicationMethod, Tap};
use transship_core::{Error, Notice, Result, id};
use transship_store::StreamId;
use transship_transform::Patterns;

use super::bookmark::Checkpoint;
use super::keeper::Keeper;
use super::loader::{End, Loader, Sender};
use super::unit::Unit;
use super::{discovery, state};
use crate::run::Membership;

/// The stream under which the state keeps a step's first bookmark, until a run has finished with it.
pub fn seed_id(pipeline: &str, step: &str) -> StreamId {
    StreamId { pipeline: pipeline.to_owned(), step: step.to_owned(), stream: "*".to_owned() }
}

/// Units that start from one state.
struct Group {
    from: Checkpoint,
    members: Vec<usize>,
}

/// The one that is furthest behind comes first, since a tap may discard a log up to the state that it is handed.
fn groups(units: &[Unit], is_left: impl Fn(usize) -> bool) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for (at, Unit { reached, .. }) in units.iter().enumerate().filter(|(at, _)| is_left(*at)) {
        match groups.iter_mut().find(|group| group.from.state == reached.state) {
            Some(group) => {
                group.from.is_apart &= reached.is_apart;
                group.from.number = group.from.number.max(reached.number);
                group.members.push(at);
            }
            None => groups.push(Group { from: reached.clone(), members: vec![at] }),
        }
    }
    groups.sort_by_key(|group| group.from.number);
    let Some(mut latest) = groups.pop() else { return groups };
    let ids = |group: &Group| group.members.iter().flat_map(|at| units[*at].ids()).collect::<Vec<_>>();
    groups.retain(|group| {
        let (own, taken) = (ids(group), ids(&latest));
        let may_join = group.from.is_apart && latest.from.is_apart && !own.iter().any(|id| taken.contains(id));
        let base = latest.from.state.as_deref().filter(|_| may_join);
        let Some(both) = base.and_then(|base| state::joined(base, group.from.state.as_deref(), &own)) else {
            return true;
        };
        latest.from.state = Some(both);
        latest.members.extend(&group.members);
        false
    });
    groups.push(latest);
    groups
}

impl Keeper<'_, '_> {
    /// Gives the digest of this attempt.
    pub fn run_tap(&mut self, membership: Option<&Membership>) -> Result<String> {
        let (step, context) = (self.run.step, self.run.context);
        step.validate()?;
        if step.approve || step.sample.is_some() {
            return Err(Error::usage("`approve` and `sample` need rows that hold still, and a tap's do not")
                .hint("land its streams in `store.NAME` first, and use them in the next step"));
        }
        self.connect()?;
        let setting = membership.map_or_else(|| self.begin_copy(), |membership| Ok(membership.setting.clone()))?;
        let attempt = id::digest(&format!("{setting} {:?}", (&step.from, step.format, &step.streams, &step.options)));
        if membership.is_some_and(|membership| membership.finished.as_ref() == Some(&attempt)) {
            self.run.report.notices.push(Notice::note("finished by the run that this one continues"));
            return Ok(attempt);
        }
        let tap = Tap::discover(&step.from, context)?;
        let changes = discovery::compare(&step.from, tap.entries(), self.run.home)?;
        self.units = Unit::listed(step, tap.entries(), context, &mut self.run.report.notices)?;
        let is_moved =
            |stream: &String| self.units.iter().flat_map(|unit| &unit.inputs).any(|entry| entry.name == *stream);
        let notes = changes
            .iter()
            .filter(|(stream, _)| is_moved(stream))
            .map(|(stream, change)| Notice::note(format!("in the catalog, the field {change}")).about(stream));
        self.run.report.notices.extend(notes.collect::<Vec<_>>());
        let mut unlisted = self.unlisted()?;
        unlisted.retain(|name| !tap.entries().iter().any(|entry| entry.ids.contains(name)));
        self.admit(&unlisted, false)?;
        let seed =
            membership.zip(self.run.home.state.as_ref()).map(|(own, state)| (seed_id(&own.pipeline, &own.step), state));
        if let Some(state) =
            seed.as_ref().map_or(Ok(None), |(id, state)| state.stream(id))?.and_then(|record| record.position)
        {
            let is_fresh = |unit: &&mut Unit| !unit.is_whole && unit.reached.number == 0 && unit.standing().2 == 0;
            let first = Checkpoint { number: 1, state: Some(state), ..Checkpoint::default() };
            self.units.iter_mut().filter(is_fresh).for_each(|unit| unit.reached = first.clone());
            if self.units.is_empty() {
                self.sync(&tap, Group { from: first, members: Vec::new() }, &attempt)?;
            }
        }
        self.sync_all(&tap, &attempt)?;
        seed.iter().try_for_each(|(id, state)| state.forget_stream(id))?;
        self.note_silence(&tap);
        if membership.is_none() && self.run.home.state.is_some() {
            context.programs.remember(&self.memory("copy"), &None::<String>)?;
        }
        Ok(attempt)
    }

    /// Stands for a copy's run. In a project it continues an unfinished one, whose finished streams are not read again.
    fn begin_copy(&self) -> Result<String> {
        let (host, name) = (&self.run.context.programs, self.memory("copy"));
        if self.run.home.state.is_none() {
            return id::random();
        }
        let token = host.recall::<Option<String>>(&name)?.flatten().map_or_else(id::random, Ok)?;
        host.remember(&name, &token).map(|()| token)
    }

    fn sync_all(&mut self, tap: &Tap, attempt: &str) -> Result<()> {
        let is_done = |unit: &Unit| unit.reached.finished.as_deref() == Some(attempt);
        let mut done: Vec<usize> = (0..self.units.len()).filter(|at| is_done(&self.units[*at])).collect();
        let mut next = self.units.is_empty().then(|| Group { from: Checkpoint::default(), members: Vec::new() });
        while let Some(group) = next.take().or_else(|| groups(&self.units, |at| !done.contains(&at)).into_iter().next())
        {
            done.extend(self.sync(tap, group, attempt)?);
        }
        Ok(())
    }

    /// Runs the tap once, and gives the units that it has brought to their end.
    fn sync(&mut self, tap: &Tap, Group { from, members }: Group, attempt: &str) -> Result<Vec<usize>> {
        let units = || members.iter().map(|at| &self.units[*at]);
        let wishes: IndexMap<_, _> = units().flat_map(Unit::wishes).collect();
        // A tap that does not take a stream for a full one would go on from its entry.
        let entries = units().filter(|unit| unit.is_whole).flat_map(|unit| &unit.inputs);
        let forced: Vec<String> = entries
            .filter(|entry| entry.method != Some(ReplicationMethod::FullTable))
            .flat_map(|entry| entry.ids.clone())
            .collect();
        let is_forced = !members.is_empty() && units().all(|unit| unit.is_whole) && !forced.is_empty();
        let state = from.state.filter(|_| !is_forced).map(|state| state::without(state, &forced));
        let (step, mut done) = (self.run.step, Vec::new());
        let commit_every = step.from.tap.as_ref().and_then(|tap| Some(tap.commit_every?.0));
        tap.sync(&wishes, state.as_deref(), &mut |running| {
            let known: Vec<String> =
                self.units.iter().flat_map(|unit| &unit.inputs).map(|entry| entry.name.clone()).collect();
            let own = step.clone();
            let others = move |name: &str| {
                let unit =
                    Unit::unlisted(&own, name).transpose().filter(|_| !known.iter().any(|known| known == name))?;
                Some(unit.ok().and_then(|unit| unit.fields))
            };
            let output = running.take_output().ok_or_else(Error::cancelled)?;
            let sender = Sender::Tap { state: state.clone(), attempt, commit_every };
            let mut loader = Loader { keeper: self, members: members.clone(), sender };
            let judge = |read: Result<()>| read.map_err(|error| running.explain(error)).and_then(|()| running.wait());
            if loader.load(tap.intake(&wishes, others), output, &judge)? == End::Done {
                done = loader.members;
            }
            Ok(())
        })?;
        Ok(done)
    }

    /// Says so where a setting may be why nothing came.
    fn note_silence(&mut self, tap: &Tap) {
        let (step, report) = (self.run.step, &mut self.run.report);
        let named = step
            .streams
            .iter()
            .map(|(name, _)| name)
            .filter(|name| !Patterns::is_pattern(name) && tap.entries().is_empty());
        let absent = named.filter(|name| !self.units.iter().any(|unit| unit.rule.eq_ignore_ascii_case(name)));
        report.notices.extend(absent.map(|name| Notice::warning(format!("the tap has sent no stream {name:?}"))));
        if !tap.entries().is_empty() && self.units.iter().all(|unit| unit.reached.number == 0) {
            report.notices.push(Notice::warning("the tap has sent nothing; an older one may need `properties: true`"));
        }
    }
}
