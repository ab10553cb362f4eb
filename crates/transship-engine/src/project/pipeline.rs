//! Runs a pipeline's steps in order, continuing where an unfinished run of it stopped.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use transship_connectors::fault::{self, Point};
use transship_connectors::http::Http;
use transship_connectors::{Connector, files};
use transship_core::{Error, Kind, Notice, Result, id};
use transship_store::{Begun, Lease};

use super::event::{Event, Listener};
use super::file::Pipeline;
use super::notify::{About, Notifier};
use super::resolve::Found;
use super::watch::{self, Gates};
use super::{PastRun, Project, Resolved};
use crate::arrivals::Watcher;
use crate::mapping::Mappings;
use crate::run::Membership;
use crate::settings::Scope;
use crate::{Engine, Progress, Report, Status, Step, StreamReport, attachments};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    /// It may be left out if the project has only one.
    pub pipeline: Option<String>,
    /// Only these steps. All of them if none is named.
    pub steps: Vec<String>,
    /// Only lists the streams that would be moved.
    pub dry_run: bool,
    /// Starts from the first step, even after an unfinished run.
    pub restart: bool,
    /// Ends a step once it has taken the messages that its queues had.
    pub drain: bool,
    /// Goes on taking new files as they arrive.
    pub watch: bool,
    /// Whether a server runs it, so that nobody writes its input or reads its output.
    pub is_unattended: bool,
}

/// One run of a pipeline, as far as it has come.
struct PipelineRun<'a> {
    project: &'a Project,
    engine: &'a Engine,
    progress: &'a Progress,
    listener: Listener<'a>,
    scope: Scope<'a>,
    /// All that is added to it is masked first.
    report: Report,
    notifier: Option<Notifier>,
    about: About<'a>,
    /// Each place that a step has written, with that step's attempt.
    written: Vec<(String, String)>,
    /// Only in a pass of a watching run.
    gates: Option<&'a Gates>,
    /// Set in the place of running, if it is to watch.
    watchers: Vec<Watcher>,
    /// Whether other instances may be running it too.
    is_shared: bool,
    /// Those of the steps in which only some files failed.
    file_errors: Vec<Error>,
}

impl Project {
    pub fn run(&self, engine: &Engine, options: &RunOptions, progress: &Progress, listener: Listener) -> Report {
        self.run_pass(engine, options, progress, listener, None)
    }

    pub(super) fn run_pass(
        &self,
        engine: &Engine,
        options: &RunOptions,
        progress: &Progress,
        listener: Listener,
        gates: Option<&Gates>,
    ) -> Report {
        let (started, report) =
            (Instant::now(), Report { is_dry_run: options.dry_run, is_untouched: true, ..Report::default() });
        let about = About {
            environment: &self.file.environment,
            run: None,
            failed_step: None,
            is_unattended: options.is_unattended,
        };
        let (scope, written) = (self.scope(), Vec::new());
        let mut run = PipelineRun {
            project: self,
            engine,
            progress,
            listener,
            scope,
            report,
            notifier: None,
            about,
            written,
            gates,
            watchers: Vec::new(),
            is_shared: false,
            file_errors: Vec::new(),
        };
        if let Err(error) = run.execute(options) {
            (run.report.status, run.report.error) =
                (Status::of(&error), Some(error.rewritten(|text| run.scope.mask(text))));
        }
        if !run.watchers.is_empty() {
            let mask = |text: &str| run.scope.mask(text);
            return self.watch(run.watchers, (engine, options), progress, listener, (run.report, &mask));
        }
        let undelivered = run.notifier.as_ref().map(|notifier| notifier.tell(&run.report, &run.about));
        self.key_notice().into_iter().chain(undelivered.into_iter().flatten()).for_each(|notice| run.note(notice));
        Report { seconds: started.elapsed().as_secs_f64(), ..run.report }
    }

    /// Stands for the values that are bound in the step's SQL.
    fn bound_values(&self, step: &Step, scope: &Scope) -> Result<String> {
        let options = step.streams.iter().map(|(_, own)| own).chain([&step.options]);
        let sql = options.flat_map(|own| own.sql.iter().chain(&own.query).chain(&own.checks));
        let values: Vec<&str> = sql.flat_map(|sql| &sql.values).map(|(_, value)| value.expose()).collect();
        let text = format!("{values:?}");
        // Without the key, no guess at a secret can be tested against the digest.
        let is_private = values.iter().any(|value| scope.mask(value) != *value);
        let key = is_private.then(|| self.state.key_for("transship bound values 1")).transpose()?;
        Ok(id::digest(&format!("{text} {:?}", key.as_deref())))
    }
}

impl<'a> PipelineRun<'a> {
    fn note(&mut self, notice: Notice) {
        (self.listener)(Event::Notice(&notice));
        self.report.notices.push(notice);
    }

    /// Adds a step's report to the run's, and gives the step's error.
    fn absorb(&mut self, step: &str, mut report: Report) -> Result<()> {
        let error = report.error.take();
        let report = Report { error, ..report.rewritten(|text| self.scope.mask(text)) };
        let (streams, notices) = (self.report.streams.len(), self.report.notices.len());
        let outcome = self.report.absorb(step, report);
        self.report.streams[streams..].iter().map(Event::Stream).for_each(self.listener);
        self.report.notices[notices..].iter().map(Event::Notice).for_each(self.listener);
        outcome
    }

    /// Every chosen step is resolved before the first runs, so that a typo in the last writes nothing.
    fn chosen_steps(
        &mut self,
        name: &str,
        pipeline: &'a Pipeline,
        only: &[String],
    ) -> Result<Vec<(&'a str, Resolved)>> {
        pipeline.require_steps(name, only)?;
        let mut steps = Vec::new();
        for (name, node) in pipeline.steps.iter().filter(|(name, _)| only.is_empty() || only.contains(name)) {
            match self.project.step(node, &mut self.scope)? {
                Some(resolved) => {
                    for stream in &resolved.left_out {
                        self.note(Notice::note(format!("{name}: {stream}: turned off in an earlier step")));
                    }
                    steps.push((name.as_str(), resolved));
                }
                None => self.note(Notice::note(format!("{name}: turned off"))),
            }
        }
        steps.iter().rev().skip(1).try_for_each(|(name, resolved)| resolved.step.refuse_followers(name))?;
        self.project.file.check_spelling().map(|()| steps)
    }

    fn execute(&mut self, options: &RunOptions) -> Result<()> {
        let (started, Project { file, .. }) = (Instant::now(), self.project);
        let (name, pipeline) = file.pipeline(options.pipeline.as_deref())?;
        self.report.pipeline = Some(name.clone());
        if options.dry_run {
            let steps = self.chosen_steps(name, pipeline, &options.steps)?;
            return refuse_pipes(&steps, options).and_then(|()| self.preview(&steps));
        }
        self.notifier = pipeline.notifier(&mut self.scope)?;
        let mut steps = self.chosen_steps(name, pipeline, &options.steps)?;
        steps.iter_mut().for_each(|(_, resolved)| resolved.step.drain |= options.drain);
        refuse_pipes(&steps, options)?;
        let never_ends = |(_, Resolved { step, .. }): &(&str, Resolved)| step.from.is_endless() && !step.drain;
        self.progress.is_endless.fetch_or(steps.iter().any(never_ends), Relaxed);
        if steps.iter().any(|(_, resolved)| resolved.step.keeps_records()) {
            self.project.refuse_parted_records(&mut self.scope)?;
        }
        for (_, resolved) in &mut steps {
            resolved.step.cluster = self.project.remote(resolved, &mut self.scope)?;
        }
        let Some(gates) = self.gates else {
            steps.iter().try_for_each(|(_, resolved)| resolved.step.reach_cluster())?;
            self.watchers = watch::watchers(&steps, options)?;
            self.progress.is_endless.fetch_or(!self.watchers.is_empty(), Relaxed);
            return if self.watchers.is_empty() {
                self.run_steps((name, pipeline), &steps, options, started)
            } else {
                Ok(())
            };
        };
        for (name, resolved) in &mut steps {
            resolved.step.arrivals.gate = gates.iter().find(|(step, _)| step == name).map(|(_, gate)| gate.clone());
        }
        self.run_steps((name, pipeline), &steps, options, started)
    }

    fn run_steps(
        &mut self,
        (name, pipeline): (&str, &Pipeline),
        steps: &[(&'a str, Resolved)],
        options: &RunOptions,
        started: Instant,
    ) -> Result<()> {
        let Project { file, state, .. } = self.project;
        let has_files = steps.iter().any(|(_, resolved)| resolved.step.deals_files());
        let _lock = if has_files { state.join(name) } else { state.lock(name) }?;
        self.is_shared = has_files && state.is_shared();
        if let Err(error) = self.project.list_flags(&mut self.scope) {
            self.note(Notice::warning(self.scope.mask(error.message())));
        }
        let names: Vec<&str> = steps.iter().map(|(name, _)| *name).collect();
        let run = state.begin_run(name, &names, options.restart)?;
        self.about.run = Some(run.id);
        (self.listener)(Event::RunStarted { pipeline: name, environment: &file.environment, run: run.id });
        self.progress.begin_run();
        let outcome = steps.iter().try_for_each(|(name, resolved)| {
            self.progress.begin_step(name);
            let earlier = self.file_errors.len();
            let outcome = self.run_step(&run, name, resolved);
            self.progress.end_step(&self.report.streams, outcome.as_ref().err().or(self.file_errors.get(earlier)));
            outcome.inspect_err(|_| self.about.failed_step = Some(name))
        });
        self.report.is_finished = outcome.is_ok();
        let mut errors = outcome.err().into_iter().chain(std::mem::take(&mut self.file_errors));
        let outcome = errors.next().map_or(Ok(()), Err);
        errors.for_each(|error| self.note(Notice::warning(error)));
        let status = match outcome.as_ref().map_err(Error::kind) {
            Ok(()) => "done",
            Err(Kind::Waiting) => "waiting",
            Err(Kind::Cancelled) => "stopped",
            Err(_) => "failed",
        };
        let past = PastRun {
            status: status.to_owned(),
            steps: self.progress.steps(),
            seconds: started.elapsed().as_secs_f64(),
            streams: self.report.streams.clone(),
            failed_step: self.about.failed_step.map(str::to_owned),
            ..PastRun::default()
        }
        .counted();
        let awaited =
            if options.steps.is_empty() { names } else { pipeline.steps.keys().map(String::as_str).collect() };
        // A file that keeps failing must not keep the next run from reading other sources anew.
        let awaited = self.report.is_finished.then_some(&awaited[..]);
        state.end_run(&run, awaited, &past.totals(), &serde_json::to_string(&past).map_err(Error::system)?)?;
        outcome
    }

    /// Instances take turns at a step whose work they cannot share. A queue does the sharing itself.
    fn take_turn(&self, run: &Begun, name: &str, step: &Step) -> Result<Option<Arc<Lease>>> {
        let has_late_rows = Http.accepts(step.to.url.expose()) || attachments::folders(step).next().is_some();
        let is_alone = self.is_shared && !step.from.is_endless() && (has_late_rows || !step.deals_files());
        let (state, time) = (&self.project.state, step.arrivals.lease_time());
        is_alone.then(|| state.take_turn((&run.pipeline, name), name, time, &|| self.progress.check())).transpose()
    }

    fn run_step(&mut self, run: &Begun, name: &'a str, resolved: &Resolved) -> Result<()> {
        let (started, project, Resolved { step, places, others, .. }) = (Instant::now(), self.project, resolved);
        self.progress.check()?;
        (self.listener)(Event::StepStarted { step: name });
        let _turn = self.take_turn(run, name, step)?;
        // A database counts as unchanged, unless an earlier step has written to it anew.
        let upstream: Vec<_> = self.written.iter().filter(|(place, _)| resolved.reads(place)).collect();
        let membership = Membership {
            pipeline: run.pipeline.clone(),
            step: name.to_owned(),
            owner: project.owner(&run.pipeline, name)?,
            setting: format!(
                "{} {places:?} {others:?} {upstream:?} {}",
                run.token,
                project.bound_values(step, &self.scope)?
            ),
            finished: project.state.finished_step(run, name)?,
        };
        let execute = || self.engine.execute(step, Some(membership.clone()), &project.home(), self.progress);
        let (pipeline, owner) = (run.pipeline.clone(), membership.owner.clone());
        let found = Found { pipeline, name: name.to_owned(), step: step.clone(), owner };
        let (report, attempt) = project.with_late_rows(&found, (self.engine, self.progress), || match execute() {
            (_, None) if step.mappings.as_ref().is_some_and(Mappings::has_met_new_value) => {
                self.progress.failed.store(false, Relaxed);
                self.progress.reset();
                execute()
            }
            done => done,
        })?;
        project.state.end_step(run, name, attempt.as_deref())?;
        fault::pass(Point::StepFinished);
        let goes_on = attempt.is_some() && !report.failed_files.is_empty();
        self.written.extend(attempt.map(|attempt| (places[1].clone(), attempt)));
        let status = report.status;
        let outcome = self.absorb(name, report);
        (self.listener)(Event::StepFinished { step: name, status, seconds: started.elapsed().as_secs_f64() });
        if !goes_on {
            return outcome;
        }
        self.about.failed_step.get_or_insert(name);
        self.file_errors.extend(outcome.err());
        Ok(())
    }

    fn preview(&mut self, steps: &[(&str, Resolved)]) -> Result<()> {
        for (index, (name, resolved)) in steps.iter().enumerate() {
            let mut report = self.engine.preview(&resolved.step, &self.project.home());
            let writer = steps[..index].iter().rfind(|(_, earlier)| resolved.reads(&earlier.places[1]));
            if let Some((writer, _)) =
                writer.filter(|_| report.error.as_ref().is_some_and(|error| error.kind() == Kind::Usage))
            {
                report = awaiting(writer, &resolved.step);
            }
            report.notices.extend(resolved.step.mappings.as_ref().map_or(Ok(Vec::new()), Mappings::open_points)?);
            self.absorb(name, report)?;
        }
        Ok(())
    }
}

/// Rows that a server wrote to its standard output would be lost.
fn refuse_pipes(steps: &[(&str, Resolved)], options: &RunOptions) -> Result<()> {
    let is_piped = |step: &Step| {
        [&step.from, &step.to].into_iter().any(|own| files::is_pipe(own) && own.url.expose() != "/dev/null")
    };
    steps.iter().find(|(_, own)| options.is_unattended && is_piped(&own.step)).map_or(Ok(()), |(name, _)| {
        Err(Error::usage(format!("the step {name:?} reads or writes a pipe, so only a shell can run it"))
            .hint("give it a file or a folder"))
    })
}

/// The preview of a step whose source `writer` has yet to write.
fn awaiting(writer: &str, step: &Step) -> Report {
    let named = step.streams.iter().filter(|(name, _)| !name.starts_with('!'));
    let mut names: Vec<&str> = named.map(|(name, own)| own.rename.as_deref().unwrap_or(name)).collect();
    if names.is_empty() {
        names.push(step.options.rename.as_deref().unwrap_or("*"));
    }
    Report {
        streams: names
            .into_iter()
            .map(|name| StreamReport { name: name.to_owned(), ..StreamReport::default() })
            .collect(),
        notices: vec![Notice::note(format!(
            "it reads what the step {writer:?} has yet to write, so its streams are listed as the file names them"
        ))],
        is_untouched: true,
        ..Report::default()
    }
}
