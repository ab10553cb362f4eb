//! What a stream finds out before its first message.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use indexmap::IndexSet;
use transship_core::{ColumnType, Error, Mode, Nested, Result};
use transship_store::{StreamId, StreamRecord};

use super::{Batch, Landing, Reached, Sink, Unit, patience};
use crate::claim::Purpose;
use crate::job::Job;
use crate::run::{Membership, Run};
use crate::sources::Sources;
use crate::{Progress, Report, StreamOptions, StreamReport, choose};

impl<'a> Landing<'a> {
    pub fn new(
        run: &'a Run<'a>,
        unit: Unit,
        shared: &Arc<Sink>,
        of: &Membership,
        halt: &Arc<AtomicBool>,
    ) -> Result<Self> {
        let mut context = run.context.clone();
        context.programs.stop = halt.clone();
        let entry = StreamReport { name: unit.name.to_string(), ..StreamReport::default() };
        let mut landing = Self {
            run,
            sink: shared.clone(),
            context,
            progress: Progress { stop: halt.clone(), log: run.progress.log.clone(), ..Progress::default() },
            membership: Membership { finished: None, ..of.clone() },
            id: StreamId::default(),
            memory: None,
            reached: Reached::default(),
            relies_on_position: false,
            infers_types: false,
            added: IndexSet::new(),
            rejects: Default::default(),
            tag: None,
            has_shaped: false,
            report: Report { streams: vec![entry], is_untouched: true, ..Report::default() },
            unit,
        };
        // A queue that is full must hold up no other.
        if run.step.to.is_endless() {
            let mut step = run.step.clone();
            step.to.timeout = step.to.timeout.or(patience(run.step));
            landing.sink = Sink::open(&mut landing.part(&step))?;
        }
        landing.id = landing.with_job(|_, claim, _| Ok(claim.stream))?;
        Ok(landing)
    }

    /// Hands `look` the stream as a commit would choose and claim it.
    fn with_job<T>(&self, look: impl FnOnce(choose::Chosen, crate::claim::Claim, &Run) -> Result<T>) -> Result<T> {
        let step = self.step(StreamOptions { portion: Some(Default::default()), ..self.unit.options.clone() });
        let (run, listing) = (self.part(&step), Batch::listing(vec![self.unit.source.clone()]));
        let mut chosen = choose::streams(&step, &Sources::new(&step, run.context, Some(Box::new(listing)))?)?;
        choose::check(&step, &chosen, &self.sink.to.abilities)?;
        let chosen = chosen.pop().ok_or_else(|| Error::system("the stream is gone"))?;
        let claim = run.claim(&chosen, Some(&self.membership), Purpose::Step)?;
        look(chosen, claim, &run)
    }

    /// Finds the position, and refuses what the first commit would.
    pub fn begin(&mut self) -> Result<()> {
        let Sink { destination, to, .. } = &*self.sink;
        (self.reached, self.memory) = self.with_job(|chosen, claim, run| {
            let reset = claim.remembered.as_ref().map_or(0, |record| record.reset);
            let memory = format!("message positions 1 {} {} {} {reset}", claim.owner, claim.place, chosen.name);
            // A copy to a pipe prints all that its source still has.
            let memory =
                Some(memory).filter(|_| !(run.step.to.url.expose() == "-" && self.membership.pipeline.is_empty()));
            if let Some(outlet) = destination.outlet() {
                return outlet.send(&chosen.name, &[]).map(|()| (Reached::of(None, reset), memory));
            }
            let job = Job::open(chosen, claim, &**destination)?;
            destination.abandon(&job.target, &job.opened.fence);
            run.refuse_others_rows(to, &job)?;
            if job.target.mode == Some(Mode::Replace) {
                return Err(Error::usage(format!("{} has rows that did not come from these messages", run.report.to))
                    .hint("say what is to happen with `--mode append` or `--mode merge`"));
            }
            Ok((Reached::of(job.bookmark(), reset), memory))
        })?;
        if let Some(memory) = self.memory.as_ref().filter(|_| self.reached.number == 0) {
            self.reached.position = self.context.programs.recall(memory)?.flatten();
        }
        // So that `state show` and `state reset` know it.
        if let Some(state) = self.run.home.state.as_ref().filter(|_| !self.id.pipeline.is_empty())
            && let record @ StreamRecord { position: None, .. } = state.stream(&self.id)?.unwrap_or_default()
        {
            let (position, appends) = (Some("new messages".to_owned()), self.unit.options.key.is_empty());
            state.record_streams(&[(self.id.clone(), StreamRecord { position, appends, ..record }, Vec::new())])?;
        }
        Ok(())
    }

    /// Takes what the subscription says of itself.
    pub fn declare(&mut self, types: Vec<(String, ColumnType)>, relies_on_position: bool) {
        self.relies_on_position = relies_on_position;
        let is_json = self.sink.to.abilities.nested == Nested::Json && self.unit.is_plain();
        for (name, kind) in types.into_iter().filter(|_| !is_json) {
            let rule = &mut self.unit.options.columns.entry(name).or_default().0;
            rule.kind = rule.declared().or(Some(kind));
        }
        if !self.drains() && self.run.step.from.is_endless() {
            self.tell("waiting for messages; Ctrl-C stops, and `--drain` takes only those that are there");
        }
    }
}
