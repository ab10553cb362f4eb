//! Runs a pipeline's steps in order, continuing where an unfinished run of it stopped.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use transship_connectors::fault::{self, Point};
use transship_core::{Error, Notice, Result, id, names};
use transship_store::RunRecord;

use super::file::Pipeline;
use super::{Project, Resolved};
use crate::run::Membership;
use crate::settings::Scope;
use crate::{Engine, Progress, Report, Status, Step, StreamReport};

const LISTED_RUNS: u32 = 50;

/// Each step by name. `None` if it is turned off.
type Steps<'a> = Vec<(&'a str, Option<Resolved>)>;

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
        let (pipeline, Pipeline { steps, .. }) = self.file.pipeline(options.pipeline.as_deref())?;
        if let Some(name) = options.steps.iter().find(|name| !steps.contains_key(*name)) {
            return Err(Error::usage(format!("{pipeline} has no step {name:?}"))
                .hint(names::suggest(name, &steps.keys().collect::<Vec<_>>())));
        }
        let chosen = steps.iter().filter(|(name, _)| options.steps.is_empty() || options.steps.contains(name));
        let resolved = chosen.map(|(name, node)| Ok((name.as_str(), self.step(node, scope)?)));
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
        let turned_off = steps.iter().filter(|(_, step)| step.is_none());
        report.notices.extend(turned_off.map(|(name, _)| Notice::note(format!("{name}: turned off"))));
        let steps: Vec<(&str, Resolved)> = steps.into_iter().filter_map(|(name, step)| Some((name, step?))).collect();
        if options.dry_run {
            return steps
                .iter()
                .try_for_each(|(name, resolved)| report.absorb(name, engine.preview(&resolved.step, &self.home())));
        }
        let _lock = self.state.lock(pipeline)?;
        let names: Vec<&str> = steps.iter().map(|(name, _)| *name).collect();
        let run = self.state.begin_run(pipeline, &names, options.restart)?;
        let (mut written, mut last_step) = (Vec::<(&String, String)>::new(), "");
        let outcome =
            steps.iter().try_for_each(|(name, resolved @ Resolved { step, places: places @ [_, to], others, .. })| {
                last_step = name;
                progress.reset();
                // A database counts as unchanged, unless an earlier step has written to it anew.
                let upstream: Vec<_> = written.iter().filter(|(place, _)| resolved.reads(place)).collect();
                let membership = Membership {
                    pipeline: pipeline.to_owned(),
                    step: (*name).to_owned(),
                    owner: self.owner(pipeline, name)?,
                    setting: format!(
                        "{} {places:?} {others:?} {upstream:?} {}",
                        run.token,
                        self.bound_values(step, scope)?
                    ),
                    finished: self.state.finished_step(&run, name)?,
                };
                let (step_report, attempt) = engine.execute(step, Some(membership), &self.home(), progress);
                self.state.end_step(&run, name, attempt.as_deref())?;
                fault::pass(Point::StepFinished);
                written.extend(attempt.map(|attempt| (to, attempt)));
                report.absorb(name, step_report)
            });
        let streams = report.clone().rewritten(|text| scope.mask(text)).streams;
        let failed_step = outcome.is_err().then(|| last_step.to_owned());
        let past = PastRun { seconds: started.elapsed().as_secs_f64(), streams, failed_step, ..PastRun::default() };
        let awaited = if options.steps.is_empty() {
            names
        } else {
            self.file.pipelines[pipeline].steps.keys().map(String::as_str).collect()
        };
        self.state.end_run(&run, &awaited, outcome.is_ok(), &serde_json::to_string(&past).map_err(Error::system)?)?;
        outcome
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
