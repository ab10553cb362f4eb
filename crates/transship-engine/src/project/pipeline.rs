//! Runs a pipeline's steps in order, continuing where an unfinished run of it stopped.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use transship_connectors::fault::{self, Point};
use transship_core::{Error, Notice, Result, id, names};
use transship_store::{Begun, RunRecord};

use super::Project;
use crate::run::Membership;
use crate::settings::Scope;
use crate::{Engine, Progress, Report, Status, Step, StreamReport};

const LISTED_RUNS: u32 = 50;

/// Each step by name. `None` if it is turned off.
type Steps<'a> = Vec<(&'a str, Option<Step>)>;

#[derive(Debug, Clone, Default)]
pub struct RunOptions {
    /// It may be left out if the project has only one.
    pub pipeline: Option<String>,
    /// Only these steps. All of them if none is named.
    pub steps: Vec<String>,
    /// Only lists the streams that would be moved.
    pub dry_run: bool,
    /// Starts from the first step, even after an unfinished run.
    pub restart: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PastRun {
    pub id: i64,
    pub pipeline: String,
    pub started: String,
    /// `done`, `failed`, or `unfinished` while it runs and after it was killed.
    pub status: String,
    pub seconds: f64,
    pub streams: Vec<StreamReport>,
    /// The step that failed. Its message is not kept, since it may quote a value.
    pub failed_step: Option<String>,
}

impl Project {
    pub fn run(&self, engine: &Engine, options: &RunOptions, progress: &Progress) -> Report {
        let (started, mut scope) = (Instant::now(), self.scope());
        let mut report = Report { is_dry_run: options.dry_run, ..Report::default() };
        if let Err(error) = self.run_pipeline((engine, progress), options, &mut scope, &mut report) {
            (report.status, report.error) = (Status::Failed, Some(error));
        }
        report.notices.extend(self.key_notice());
        Report { seconds: started.elapsed().as_secs_f64(), ..report }.rewritten(|text| scope.mask(text))
    }

    /// Every chosen step is resolved before the first runs, so that a typo in the last writes nothing.
    fn chosen_steps(&self, options: &RunOptions, scope: &mut Scope) -> Result<(&str, Steps<'_>)> {
        let known: Vec<&String> = self.pipelines.keys().collect();
        let (pipeline, steps) = match (&options.pipeline, self.pipelines.first()) {
            (None, Some(only)) if known.len() == 1 => only,
            (None, _) => return Err(Error::usage("name the pipeline to run").hint(names::suggest("", &known))),
            (Some(name), _) => {
                let unknown =
                    || Error::usage(format!("there is no pipeline {name:?}")).hint(names::suggest(name, &known));
                self.pipelines.get_key_value(name).ok_or_else(unknown)?
            }
        };
        if let Some(name) = options.steps.iter().find(|name| !steps.contains_key(*name)) {
            return Err(Error::usage(format!("{pipeline} has no step {name:?}"))
                .hint(names::suggest(name, &steps.keys().collect::<Vec<_>>())));
        }
        let chosen = steps.iter().filter(|(name, _)| options.steps.is_empty() || options.steps.contains(name));
        let resolved = chosen.map(|(name, node)| Ok((name.as_str(), self.step(node, scope)?.map(|(_, step)| step))));
        Ok((pipeline, resolved.collect::<Result<_>>()?))
    }

    fn run_pipeline(
        &self,
        (engine, progress): (&Engine, &Progress),
        options: &RunOptions,
        scope: &mut Scope,
        report: &mut Report,
    ) -> Result<()> {
        let (started, (pipeline, steps)) = (Instant::now(), self.chosen_steps(options, scope)?);
        report.pipeline = Some(pipeline.to_owned());
        let _lock = (!options.dry_run).then(|| self.state.lock(pipeline)).transpose()?;
        let selection = names::listed(
            &steps.iter().filter(|_| !options.steps.is_empty()).map(|(name, _)| name).collect::<Vec<_>>(),
        );
        let run =
            (!options.dry_run).then(|| self.state.begin_run(pipeline, &selection, options.restart)).transpose()?;
        let mut failure = None;
        for (name, step) in steps {
            let Some(step) = step else {
                report.notices.push(Notice::note(format!("{name}: turned off")));
                continue;
            };
            progress.reset();
            let outcome = match &run {
                Some(run) => self.run_step((engine, progress), run, (pipeline, name), &step)?,
                None => engine.preview(&step, &self.keys),
            };
            failure = report.absorb(name, outcome).map(|error| (name.to_owned(), error));
            if failure.is_some() {
                break;
            }
        }
        let (failed_step, error) = failure.unzip();
        if let Some(run) = &run {
            let past = PastRun {
                seconds: started.elapsed().as_secs_f64(),
                streams: report.streams.clone(),
                failed_step,
                ..PastRun::default()
            };
            self.state.end_run(run, error.is_none(), &serde_json::to_string(&past).map_err(Error::system)?)?;
        }
        error.map_or(Ok(()), Err)
    }

    fn run_step(
        &self,
        (engine, progress): (&Engine, &Progress),
        run: &Begun,
        (pipeline, name): (&str, &str),
        step: &Step,
    ) -> Result<Report> {
        let owner = id::digest(&format!("{:?}", [&self.environment, pipeline, name]));
        let membership = Membership { owner, run: &run.token, finished: self.state.finished_step(run, name)? };
        let (report, attempt) = engine.execute(step, Some(membership), &self.keys, progress);
        if let Some(attempt) = attempt {
            self.state.finish_step(run, name, &attempt)?;
            fault::pass(Point::StepFinished);
        }
        Ok(report)
    }

    /// The latest runs in this environment, or one of them.
    pub fn runs(&self, id: Option<i64>) -> Result<Vec<PastRun>> {
        let past = |RunRecord { id, pipeline, started, status, summary }| {
            let summary = summary.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
            PastRun { id, pipeline, started, status, ..summary }
        };
        let runs: Vec<PastRun> = self.state.runs(id, LISTED_RUNS)?.into_iter().map(past).collect();
        match id.filter(|_| runs.is_empty()) {
            Some(id) => {
                Err(Error::usage(format!("there is no run {id} in this environment"))
                    .hint("`transship runs` lists them"))
            }
            None => Ok(runs),
        }
    }
}
