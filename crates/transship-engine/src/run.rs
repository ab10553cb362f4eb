//! Runs a step: opens every stream, stages them side by side, and only then commits them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use transship_connectors::fault::{self, Point};
use transship_connectors::{Connection, Context};
use transship_core::{Destination, Error, Fence, Notice, Place, Result, Source, Target, id, parallel};

use crate::arrivals::Dealer;
use crate::attachments::Attached;
use crate::checks::Survey;
use crate::choose::{self, Chosen};
pub use crate::claim::Membership;
use crate::claim::Purpose;
use crate::cluster::Link;
use crate::feed::Shared;
use crate::home::Home;
use crate::job::Job;
use crate::load::approval;
use crate::parts::Lanes;
use crate::sources::{Delivered, Sources};
use crate::transfer::{Ready, Transfer};
use crate::{Progress, Report, Step, StreamReport, children};

pub struct Run<'a> {
    pub step: &'a Step,
    pub home: &'a Home,
    pub context: &'a Context,
    pub memory: u64,
    pub progress: &'a Progress,
    pub report: Report,
    pub attached: Attached,
    /// For a step that takes new files.
    pub dealer: Option<Arc<Mutex<Dealer>>>,
}

/// What is left of a step once its sources are closed.
#[derive(Default)]
pub struct Staging {
    attempt: String,
    /// Each stream that was opened, in the order of the report.
    pub opened: Vec<(Target, Fence)>,
    pub ready: Vec<(usize, Ready)>,
    /// Whether some positions only tell a rerun what this copy has done.
    is_released: bool,
}

impl Staging {
    pub fn abandon(&self, destination: &dyn Destination) {
        self.opened.iter().for_each(|(target, fence)| destination.abandon(target, fence));
    }
}

impl<'a> Run<'a> {
    /// It is checked first, since opening a source may use up standard input.
    pub fn destination(&mut self) -> Result<(Box<dyn Destination>, Delivered)> {
        if let Some(intake) = &self.step.intake {
            self.report.from = transship_connectors::find(&self.step.from)?.label(&self.step.from)?;
            let to = Delivered { connection: Connection::default(), abilities: intake.abilities() };
            return Ok((Box::new(intake.clone()), to));
        }
        let (from, mut to) =
            (&self.step.from, Connection { format: self.step.format.or(self.step.to.format), ..self.step.to.clone() });
        to.is_written = true;
        // Beside the program itself, a row group is held as arrays and encoded, and must leave room for SQL.
        to.parquet.row_group_bytes = usize::try_from((self.memory.saturating_sub(96 << 20) / 5).max(2 << 20)).ok();
        let writer = transship_connectors::find(&to)?;
        (self.report.from, self.report.to) = (transship_connectors::find(from)?.label(from)?, writer.label(&to)?);
        let destination = writer.destination(&to, self.context)?;
        let abilities = destination.abilities();
        self.report.uses_stdout = !abilities.stages_unseen && to.target.is_none();
        Ok((destination, Delivered { connection: to, abilities }))
    }

    /// Whether it is one commit of a tap's or a queue's messages.
    fn takes_messages(&self) -> bool {
        self.step.streams.first().is_some_and(|(_, own)| own.portion.is_some())
    }

    pub fn shared(&self) -> Shared<'a> {
        let resources = transship_sql::Resources::new(self.memory, self.context.threads, self.context.spools.clone());
        Shared {
            resources,
            context: self.context,
            progress: self.progress,
            threads: self.context.threads,
            is_one_of_many: false,
        }
    }

    /// Also says in `shared` whether there are several.
    pub fn choose(&mut self, sources: &Sources, to: &Delivered, shared: &mut Shared) -> Result<Vec<Chosen<'a>>> {
        self.step.validate()?;
        let chosen = choose::streams(self.step, sources);
        if let Some(own) = sources.connected_own() {
            self.report
                .notices
                .extend(own.source.notices().into_iter().chain(choose::left_out(self.step, &own.streams)));
        }
        let mut chosen = chosen?;
        self.report.notices.extend(choose::awaited(self.step, &chosen));
        choose::check(self.step, &chosen, &to.abilities)?;
        shared.is_one_of_many = chosen.len() > 1 || self.takes_messages();
        if !self.report.is_dry_run {
            self.add_stages(&mut chosen, sources, shared)?;
        }
        let chosen = children::with_child_tables(chosen, (to, self.context), shared)?;
        choose::check(self.step, &chosen, &to.abilities)?;
        let entry = |chosen: &Chosen| StreamReport { name: chosen.name.to_string(), ..StreamReport::default() };
        self.report.streams = chosen.iter().map(entry).collect();
        Ok(chosen)
    }

    pub fn preview(&mut self) -> Result<()> {
        self.report.is_dry_run = true;
        let (_, to) = self.destination()?;
        self.choose(&Sources::new(self.step, self.context, None)?, &to, &mut self.shared()).map(drop)
    }

    /// Gives the digest of this attempt. `rows` take the place of the source; with a membership they are a retry.
    pub fn execute(&mut self, membership: Option<Membership>, rows: Option<Box<dyn Source>>) -> Result<String> {
        let (destination, to) = self.destination()?;
        let staging = self.stage_in((&*destination, &to), membership.as_ref(), rows)?;
        self.land(&*destination, staging, membership.as_ref())
    }

    /// A source in the same database holds locks that the commit would wait for, so the sources end with this call.
    pub fn stage_in(
        &mut self,
        (destination, to): (&dyn Destination, &Delivered),
        membership: Option<&Membership>,
        rows: Option<Box<dyn Source>>,
    ) -> Result<Staging> {
        self.attached.begin(membership, rows.is_some() && !self.takes_messages());
        let mut staging = Staging::default();
        self.stage(destination, to, (membership, rows), &mut staging).inspect_err(|_| staging.abandon(destination))?;
        Ok(staging)
    }

    pub fn land(
        &mut self,
        destination: &dyn Destination,
        staging: Staging,
        membership: Option<&Membership>,
    ) -> Result<String> {
        let committed: BTreeSet<usize> = staging.ready.iter().map(|(index, _)| *index).collect();
        let outcome = self.commit(destination, staging.ready);
        for (index, (target, fence)) in staging.opened.iter().enumerate() {
            if outcome.is_err() || !committed.contains(&index) {
                destination.abandon(target, fence);
            }
        }
        outcome?;
        let mut unchanged = staging.opened.iter().enumerate().filter(|(index, _)| !committed.contains(index));
        unchanged.try_for_each(|(_, (target, _))| destination.confirm(target))?;
        fault::pass(Point::Committed);
        self.report.flag_rejects();
        if staging.is_released {
            destination.release(&staging.attempt)?;
        }
        self.catch_up_on_files(membership)?;
        Ok(staging.attempt)
    }

    /// Stages every stream for `look` to see, and commits none.
    pub fn rehearse<T>(
        &mut self,
        owner: &str,
        look: impl FnOnce(&dyn Destination, Vec<Ready>) -> Result<T>,
    ) -> Result<T> {
        let ((destination, to), mut staging) = (self.destination()?, Staging::default());
        let [pipeline, step] = Default::default();
        let membership = Membership { pipeline, step, owner: owner.to_owned(), setting: id::random()?, finished: None };
        let staged = self.stage(&*destination, &to, (Some(&membership), None), &mut staging);
        let seen = staged.and_then(|()| look(&*destination, staging.ready.into_iter().map(|(_, own)| own).collect()));
        staging.opened.iter().for_each(|(target, fence)| destination.abandon(target, fence));
        seen
    }

    fn stage(
        &mut self,
        destination: &dyn Destination,
        to: &Delivered,
        (membership, rows): (Option<&Membership>, Option<Box<dyn Source>>),
        staging: &mut Staging,
    ) -> Result<()> {
        let purpose = match (membership, &rows) {
            (None, _) => Purpose::Copy,
            (Some(_), Some(_)) if !self.takes_messages() => Purpose::Retry,
            (Some(_), _) => Purpose::Step,
        };
        let (sources, mut shared) = (Sources::new(self.step, self.context, rows)?, self.shared());
        let chosen = self.choose(&sources, to, &mut shared)?;
        let claims = chosen.iter().map(|chosen| self.claim(chosen, membership, purpose)).collect::<Result<Vec<_>>>()?;
        staging.attempt = id::digest(&claims.iter().map(|claim| claim.attempt.as_str()).collect::<String>());
        if membership.is_some_and(|membership| membership.finished.as_ref() == Some(&staging.attempt)) {
            self.report.streams.iter_mut().for_each(|stream| stream.resumed = true);
            self.report.notices.push(Notice::note("finished by the run that this one continues"));
            return Ok(());
        }
        approval::require(self, membership, &chosen, &shared)?;
        let mut jobs = Vec::new();
        for (chosen, mut claim) in chosen.into_iter().zip(claims) {
            if purpose == Purpose::Copy && !chosen.options.is_incremental() {
                (claim.owner, staging.is_released) = (staging.attempt.clone(), true);
            }
            let job = Job::open(chosen, claim, destination)?;
            staging.opened.push((job.target.clone(), job.opened.fence.clone()));
            if job.is_overtaken() {
                return Err(Error::superseded(&self.report.to));
            }
            jobs.push(job);
            fault::pass(Point::Opened);
            self.progress.check()?;
        }
        let held = self.deal_files(destination, &mut jobs, staging)?;
        let pending = self.pending(to, &jobs)?;
        let link = Link::open(self, &sources, &pending, &mut shared)?;
        let lanes = Lanes::new(self.context.threads);
        let transfer = Transfer {
            destination: held.as_ref().map_or(destination, |held| held as &dyn Destination),
            call: self.step.call.as_ref(),
            home: self.home,
            context: self.context,
            shared: &shared,
            lanes,
            link: link.as_ref(),
            idle_notices: Mutex::default(),
        };
        let moved = jobs.iter().map(|job| (&job.chosen, job.target.mode)).collect();
        let survey = Survey { sources: &sources, moved, destination: to, shared: &shared };
        self.report.is_untouched = to.abilities.stages_unseen;
        staging.ready = self.transfer(&transfer, &survey, &pending)?;
        // A parent's bookmark stands for its child tables too, so they land first.
        staging.ready.sort_by_key(|(index, _)| self.takes_messages() && jobs[*index].chosen.child.is_none());
        self.report.notices.extend(transfer.idle_notices.into_inner());
        if shared.is_one_of_many && !self.takes_messages() && staging.ready.len() == jobs.len() {
            let used: Vec<&String> = staging.ready.iter().flat_map(|(_, ready)| &ready.used_rules).collect();
            let columns: Vec<&String> =
                staging.ready.iter().flat_map(|(_, ready)| ready.report.columns.keys()).collect();
            if let Some(unused) =
                jobs.iter().flat_map(|job| job.chosen.options.columns.keys()).find(|name| !used.contains(name))
            {
                return Err(transship_core::names::missing("`columns`", unused, &columns));
            }
        }
        let own = jobs.iter().filter(|job| job.chosen.child.is_none());
        own.flat_map(|job| job.chosen.additions.all()).try_for_each(|addition| addition.finish(&mut self.report))?;
        held.iter().try_for_each(|held| self.hand_over(held, &jobs, staging))?;
        fault::pass(Point::AllStaged);
        Ok(())
    }

    /// The jobs that are left to do, each with its place in the report.
    fn pending<'j, 'c>(&mut self, to: &Delivered, jobs: &'j [Job<'c>]) -> Result<Vec<(usize, &'j Job<'c>)>> {
        for (stream, job) in self.report.streams.iter_mut().zip(jobs) {
            if let Some((written, rejected)) = job.already_written() {
                (stream.read, stream.written, stream.rejected, stream.resumed) =
                    (written + rejected, written, rejected, true);
            }
        }
        let mut pending: Vec<_> = jobs.iter().enumerate().filter(|(_, job)| job.already_written().is_none()).collect();
        if pending.len() < jobs.len() {
            self.report.notices.push(Notice::note(
                "streams that have not changed since an unfinished run wrote them are not written again",
            ));
        }
        pending.iter().try_for_each(|(_, job)| self.refuse_others_rows(to, job))?;
        // The largest first, so that no lane is left with it alone at the end.
        pending.sort_by_key(|(_, job)| std::cmp::Reverse(job.chosen.stream.weight));
        Ok(pending)
    }

    pub fn refuse_others_rows(&self, to: &Delivered, job: &Job) -> Result<()> {
        if job.target.mode.is_none() && job.finds_rows() {
            let within = if to.abilities.many_streams {
                format!("{:?} in ", job.target.name.to_string())
            } else {
                String::new()
            };
            let replace = if job.chosen.options.is_incremental() { "" } else { ", `--mode replace`" };
            return Err(Error::usage(format!("{within}{} is not empty", self.report.to))
                .hint(format!("say what is to happen with `--mode append`{replace} or `--mode merge`")));
        }
        Ok(())
    }

    fn transfer<'t>(
        &self,
        transfer: &Transfer<'t>,
        survey: &Survey<'t>,
        pending: &[(usize, &Job<'t>)],
    ) -> Result<Vec<(usize, Ready)>> {
        let progress = self.progress;
        progress.total.store(pending.iter().map(|(_, job)| job.chosen.stream.weight).sum(), Relaxed);
        let in_stream = |job: &Job, error: Error| {
            progress.failed.store(true, Relaxed);
            let stream =
                transfer.shared.is_one_of_many.then(|| format!("stream {:?}", job.chosen.stream.name.to_string()));
            error.at(Place { source: stream, ..Place::default() })
        };
        // Surveys read the destination too, which staging may lock.
        let surveyed = |job: &Job<'t>| {
            if !Survey::is_needed(&job.chosen) {
                return Ok(None);
            }
            let mut begun = transfer.begin(job)?;
            begun.iter_mut().try_for_each(|begun| begun.survey(survey, job.target.mode)).map(|()| Some(begun))
        };
        let prepare =
            |&(index, job)| Ok((index, job, Mutex::new(surveyed(job).map_err(|error| in_stream(job, error))?)));
        let prepared = pending.iter().map(prepare).collect::<Result<Vec<_>>>()?;
        let at_once = transfer.link.map_or(0, |link| link.streams_at_once()).max(self.context.threads);
        let ready = parallel::map(&prepared, at_once, |(index, job, surveyed)| {
            let begun = surveyed.lock().take().map_or_else(|| transfer.begin(job), Ok);
            let ready = begun.and_then(|begun| begun.map_or(Ok(None), |begun| transfer.stage(job, begun)));
            Ok(ready.map_err(|error| in_stream(job, error))?.map(|ready| (*index, ready)))
        })?;
        Ok(ready.into_iter().flatten().collect())
    }
}
