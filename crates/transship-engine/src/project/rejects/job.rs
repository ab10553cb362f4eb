//! A retry as a job.

use transship_core::{Error, Result};
use transship_store::NewJob;

use super::{RejectFilter, Rejects};
use crate::project::work::Work;
use crate::project::{Clearance, Project};
use crate::{Engine, Progress, Report};

impl Project {
    pub(in crate::project) fn retry_job(&self, work: &Work, filter: &RejectFilter) -> Result<NewJob> {
        let (rejects, mut scope) = (Rejects::filtered(self, filter, &Clearance::default())?, self.scope());
        let (pipeline, subject) = match &rejects.streams[..] {
            [] => return Err(Error::absent("there are no such rejects to retry")),
            [(only, _)] => (&only.pipeline, only.to_string()),
            [(first, _), ..] if rejects.pipelines().len() == 1 => (&first.pipeline, first.pipeline.clone()),
            _ => return Err(Error::usage("these rejects are of several pipelines").hint("name one `pipeline`")),
        };
        // A step that keeps records takes its rejects while it runs.
        let is_beside = rejects.streams.iter().all(|(id, _)| rejects.are_of_records(id, &mut scope));
        let lane = if is_beside { format!("retry {pipeline}") } else { String::new() };
        Ok(NewJob { lane, ..work.job(&self.file.environment, "retry", pipeline, subject)? })
    }

    pub(in crate::project) fn retry_rejects(
        &self,
        engine: &Engine,
        filter: &RejectFilter,
        progress: &Progress,
    ) -> Result<Report> {
        // A job that is resumed has retried some already.
        let is_left = |id: &i64| self.state.reject(*id).map(|kept| kept.map(|kept| kept.id)).transpose();
        let ids = filter.ids.as_ref().map(|ids| ids.iter().filter_map(is_left).collect::<Result<Vec<_>>>());
        let filter = RejectFilter { ids: ids.transpose()?, ..filter.clone() };
        Rejects::filtered(self, &filter, &Clearance::default())?.retry(engine, None, progress)
    }
}
