//! Runs a step: opens every stream, stages them side by side, and only then commits them.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use transship_connectors::fault::{self, Point};
use transship_connectors::{Connection, Context};
use transship_core::{Destination, Error, Kind, Notice, Place, Result, Source, Target, id, names, parallel};

use crate::choose::Chosen;
use crate::job::Job;
use crate::parts::Lanes;
use crate::transfer::{Ready, Transfer};
use crate::{Progress, Report, Step, StreamReport, choose};

pub struct Run<'a> {
    pub step: &'a Step,
    pub context: Context,
    pub progress: &'a Progress,
    pub report: Report,
}

/// What makes a step part of a pipeline's run. Unlike a copy, it owns what it made, and so keeps its positions.
pub struct Membership {
    pub pipeline: String,
    pub step: String,
    pub owner: String,
    /// Stands for the run and the step's two places. A run that continues another has the same.
    pub setting: String,
    /// The attempt with which such a run has finished this step.
    pub finished: Option<String>,
}

impl<'a> Run<'a> {
    fn choose(&mut self, source: &dyn Source, destination: &dyn Destination) -> Result<Vec<Chosen<'a>>> {
        let streams = source.streams()?;
        self.report.notices.extend(source.notices().into_iter().chain(choose::left_out(self.step, &streams)));
        let chosen = choose::streams(self.step, &streams, &destination.abilities())?;
        self.report.streams = chosen
            .iter()
            .map(|chosen| StreamReport { name: chosen.name.to_string(), ..StreamReport::default() })
            .collect();
        Ok(chosen)
    }

    pub fn preview(&mut self) -> Result<()> {
        let (source, destination) = self.connect()?;
        self.choose(&*source, &*destination).map(drop)
    }

    /// Gives the digest of this attempt.
    pub fn execute(&mut self, membership: Option<Membership>) -> Result<String> {
        let (source, destination) = self.connect()?;
        let chosen = self.choose(&*source, &*destination)?;
        let of_copy = || format!("{} {}", self.report.from, self.report.to);
        let setting = membership.as_ref().map_or_else(of_copy, |membership| membership.setting.clone());
        let attempts: Vec<String> = chosen.iter().map(|chosen| self.attempt(chosen, &setting)).collect();
        let attempt = id::digest(&attempts.concat());
        if membership.as_ref().is_some_and(|membership| membership.finished.as_ref() == Some(&attempt)) {
            self.report.streams.iter_mut().for_each(|stream| stream.resumed = true);
            self.report.notices.push(Notice::note("finished by the run that this one continues"));
            return Ok(attempt);
        }
        let owner = membership.as_ref().map_or(&attempt, |membership| &membership.owner);

        let mut jobs = Vec::new();
        let opened = chosen.into_iter().zip(attempts).try_for_each(|(Chosen { stream, name, options }, attempt)| {
            let target = Target { name, mode: options.mode, key: options.key_names(&stream), owner: owner.clone() };
            let opened = destination.open(&target)?;
            jobs.push(Job::new(stream, options, target, opened, (&attempt, membership.is_some())));
            fault::pass(Point::Opened);
            self.progress.check()
        });
        let staged = opened.and_then(|()| self.stage(&*source, &*destination, &jobs));
        // A source in the same database holds locks that the commit would wait for.
        drop(source);
        let outcome = staged.and_then(|ready| self.commit(&*destination, ready));
        for job in jobs.iter().filter(|job| outcome.is_err() || job.already_written().is_some()) {
            destination.abandon(&job.target, &job.opened.fence);
        }
        outcome?;
        drop(jobs);
        fault::pass(Point::Committed);
        if membership.is_none() {
            destination.release(owner)?;
        }
        Ok(attempt)
    }

    /// The destination is checked first, since opening a source may use up standard input.
    fn connect(&mut self) -> Result<(Box<dyn Source>, Box<dyn Destination>)> {
        let (from, to) =
            (&self.step.from, &Connection { format: self.step.format.or(self.step.to.format), ..self.step.to.clone() });
        let (reader, writer) = (transship_connectors::find(from)?, transship_connectors::find(to)?);
        (self.report.from, self.report.to) = (reader.label(from)?, writer.label(to)?);
        let destination = writer.destination(to, &self.context)?;
        self.report.uses_stdout = !destination.abilities().stages_unseen;
        Ok((reader.source(from, &self.context)?, destination))
    }

    /// Stands for a stream's options and its input, so that a rerun finds its own unfinished work and no other's.
    fn attempt(&self, Chosen { stream, options, .. }: &Chosen, setting: &str) -> String {
        // Secrets print as a placeholder, so a password changes nothing here, wherever it is given.
        let connections =
            [&self.step.from, &self.step.to].map(|connection| Connection { password: None, ..connection.clone() });
        id::digest(&format!(
            "{setting} {connections:?} {:?} {options:?} {} {}",
            self.step.format, stream.name, stream.revision
        ))
    }

    /// The jobs that are left to do, each with its place in the report.
    fn pending<'j>(&mut self, destination: &dyn Destination, jobs: &'j [Job<'a>]) -> Result<Vec<(usize, &'j Job<'a>)>> {
        let entry = |job: &Job| {
            let (name, rows) = (job.target.name.to_string(), job.already_written());
            StreamReport {
                name,
                read: rows.unwrap_or(0),
                written: rows.unwrap_or(0),
                resumed: rows.is_some(),
                ..StreamReport::default()
            }
        };
        self.report.streams = jobs.iter().map(entry).collect();
        let mut pending: Vec<_> = jobs.iter().enumerate().filter(|(_, job)| job.already_written().is_none()).collect();
        if pending.len() < jobs.len() {
            self.report.notices.push(Notice::note(
                "this command was interrupted before; what it had written then is not written again",
            ));
        }
        if let Some((_, job)) = pending.iter().find(|(_, job)| job.target.mode.is_none() && job.finds_rows()) {
            let within = if destination.abilities().many_streams {
                format!("{:?} in ", job.target.name.to_string())
            } else {
                String::new()
            };
            return Err(Error::usage(format!("{within}{} is not empty", self.report.to))
                .hint("say what is to happen with `--mode append`, `--mode replace` or `--mode merge`"));
        }
        // The largest first, so that no lane is left with it alone at the end.
        pending.sort_by_key(|(_, job)| std::cmp::Reverse(job.stream.weight));
        Ok(pending)
    }

    fn stage(
        &mut self,
        source: &dyn Source,
        destination: &dyn Destination,
        jobs: &[Job<'a>],
    ) -> Result<Vec<(usize, Ready)>> {
        let (pending, progress) = (self.pending(destination, jobs)?, self.progress);
        progress.total.store(pending.iter().map(|(_, job)| job.stream.weight).sum(), Relaxed);
        let (lanes, is_one_of_many) = (Lanes::new(self.context.threads), jobs.len() > 1);
        let transfer = Transfer { source, destination, progress, lanes, is_one_of_many };
        self.report.is_untouched = destination.abilities().stages_unseen;
        let stage = |(index, job): &(usize, &Job)| {
            transfer.stage(job).map(|ready| (*index, ready)).map_err(|error| {
                progress.failed.store(true, Relaxed);
                let stream = is_one_of_many.then(|| format!("stream {:?}", job.stream.name.to_string()));
                error.at(Place { source: stream, ..Place::default() })
            })
        };
        let ready = parallel::map(&pending, self.context.threads, stage)?;
        if is_one_of_many && pending.len() == jobs.len() {
            let columns: Vec<&str> =
                ready.iter().flat_map(|(_, ready)| names::of(ready.source_schema.fields())).collect();
            let declared = jobs.iter().flat_map(|job| job.options.columns.keys());
            declared
                .collect::<BTreeSet<_>>()
                .into_iter()
                .try_for_each(|name| names::require("`columns`", &[name], &columns).map(drop))?;
        }
        fault::pass(Point::AllStaged);
        Ok(ready)
    }

    fn commit(&mut self, destination: &dyn Destination, ready: Vec<(usize, Ready)>) -> Result<()> {
        let (mut commits, mut notices, streams) = (Vec::new(), Vec::new(), &mut self.report.streams);
        for (index, ready) in ready {
            let prefix = if streams.len() > 1 { format!("{}: ", ready.report.name) } else { String::new() };
            let named = |notice: Notice| Notice { message: format!("{prefix}{}", notice.message), ..notice };
            notices.extend(ready.notices.into_iter().map(named));
            streams[index] = ready.report;
            commits.push(ready.commit);
        }
        self.progress.check()?;
        self.progress.committing.store(true, Relaxed);
        if !commits.is_empty() {
            let committed = destination.commit(&commits);
            self.report.is_untouched &= committed.as_ref().is_err_and(|error| error.kind() != Kind::System);
            notices.extend(committed?);
        }
        self.report.notices.extend(notices);
        streams.iter_mut().for_each(|stream| stream.written = stream.read);
        Ok(())
    }
}
