//! What pages show of a step: its sample, its approval, its verification, and whether it can be undone.

use serde::Serialize;
use transship_connectors::Connector;
use transship_connectors::files::store_name;
use transship_connectors::http::Http;
use transship_core::{Error, Result};
use utoipa::ToSchema;

use crate::load::approval::Approval;
use crate::load::notes::Note;
use crate::load::verification::{Kept, Verification};
use crate::project::Project;
use crate::project::resolve::Found;
use crate::sample::{SampleFamily, SamplePage, SampleSummary, View};
use crate::{Approved, Engine, Progress, Report, Step};

#[derive(Debug, Serialize, ToSchema)]
pub struct Undoing {
    /// What must be typed to confirm it.
    pub confirm: String,
    /// Where the step's records are.
    pub to: String,
    /// Only what was sent to an API can be undone.
    pub is_possible: bool,
}

fn protects(step: &Step) -> bool {
    step.streams.iter().map(|(_, own)| own).chain([&step.options]).any(|own| own.rules().is_some())
}

impl Project {
    /// `PIPELINE.STEP`
    pub fn full_step_name(&self, step: &str) -> Result<String> {
        self.file.step(step).map(|(pipeline, name, _)| format!("{pipeline}.{name}"))
    }

    /// Fails unless the step has this option. It needs no variable or secret.
    pub(in crate::project) fn require_option(&self, step: &str, key: &str) -> Result<()> {
        let (_, name, node) = self.file.step(step)?;
        let option = self.file.with_files(node, 0)?.take(key).filter(|own| own.text(key).ok() != Some("false"));
        option.map(drop).ok_or_else(|| Error::absent(format!("the step {name:?} has no `{key}`")))
    }

    fn recall<T: Note>(&self, step: &str) -> Result<Option<T>> {
        let (pipeline, name, _) = self.file.step(step)?;
        T::recall(&self.state, &self.owner(pipeline, name)?)
    }

    /// As of the last time that its rows were counted: by a run, an approval or [`Self::examine`].
    pub fn approval(&self, step: &str) -> Result<Approval> {
        self.require_option(step, "approve")?;
        Ok(self.recall(step)?.unwrap_or_default())
    }

    /// Finds what an approval would cover now.
    pub fn examine(&self, engine: &Engine, step: &str, progress: &Progress) -> Result<Approved> {
        self.with_step(step, |Found { step, owner, .. }| {
            engine.answer(&step, &self.home(), progress, |run| run.examine(&owner))
        })
    }

    /// Draws a step's sample, and keeps its rows to be looked through.
    pub fn draw_sample(&self, engine: &Engine, step: &str, progress: &Progress) -> Result<SampleSummary> {
        self.with_step(step, |Found { step, owner, .. }| {
            // The scores go by keys that are not yet protected.
            if protects(&step) {
                return Err(Error::usage("the sample of a step with `protect` or `reveal` is not shown"));
            }
            let view = engine.answer(&step, &self.home(), progress, |run| run.view_sample())?;
            let summary = view.summary();
            view.keep(&self.state, &owner).map(|()| summary)
        })
    }

    /// After a run, keeps those of its samples that cost no more than reading the store again.
    pub(in crate::project) fn keep_samples(&self, engine: &Engine, report: &Report, progress: &Progress) -> Result<()> {
        let progress = Progress { stop: progress.stop.clone(), ..Progress::default() };
        for (pipeline, step) in report.samples.iter().filter_map(|own| report.pipeline.as_ref().zip(own.step.as_ref()))
        {
            let name = format!("{pipeline}.{step}");
            if self.with_step(&name, |Found { step, .. }| {
                Ok(store_name(step.from.url.expose()).is_some() && !protects(&step))
            })? {
                self.draw_sample(engine, &name, &progress)?;
            }
        }
        Ok(())
    }

    /// `None` until it is drawn.
    pub fn sample(&self, step: &str, after: usize, most: usize) -> Result<Option<SamplePage>> {
        self.require_option(step, "sample")?;
        Ok(self.recall::<View>(step)?.map(|view| view.page(after, most)))
    }

    pub fn sample_family(&self, step: &str, rank: usize) -> Result<SampleFamily> {
        self.recall::<View>(step)?.ok_or_else(|| Error::absent("the sample has not been drawn"))?.family(rank)
    }

    /// The latest, also if it was made from a shell.
    pub fn verification(&self, step: &str) -> Result<Option<Verification>> {
        Ok(self.recall::<Kept>(step)?.map(|kept| kept.verification))
    }

    /// Its report, as `html` or `xlsx`.
    pub fn report(&self, step: &str, format: &str) -> Result<Vec<u8>> {
        self.recall::<Kept>(step)?.ok_or_else(|| Error::absent("the step has not been verified"))?.report(format)
    }

    pub fn undoing(&self, step: &str) -> Result<Undoing> {
        self.with_step(step, |Found { step, name, .. }| {
            let to = step.mask.apply(&transship_connectors::find(&step.to)?.label(&step.to)?);
            Ok(Undoing { confirm: name, to, is_possible: Http.accepts(step.to.url.expose()) })
        })
    }
}
