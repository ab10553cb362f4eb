//! The coordinator's side of a step on a cluster: what every job says, and the probe before the start.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::SystemTime;

use transship_connectors::files::store_name;
use transship_core::{Notice, Result, Spools, Stage, StreamName, id};
use transship_store::ParcelKey;

use super::wire::{self, Brief, Cover, Order, Parcel};
use super::{Cluster, Placement};
use crate::feed::Shared;
use crate::job::Job;
use crate::progress::Tally;
use crate::project::recipe::StateNeed;
use crate::run::Run;
use crate::sources::Sources;

/// Each has its reading open on the coordinator.
const MOST_STREAMS: usize = 16;

pub struct Link {
    /// Of the streams that executors have a share in, by their names in the destination.
    pub(super) placements: HashMap<StreamName, Placement>,
    pub(super) stop: Arc<AtomicBool>,
    pub(super) cluster: Arc<dyn Cluster>,
    pub(super) key: Option<ParcelKey>,
    pub(super) spools: Spools,
    id: String,
    cover: Vec<u8>,
    brief: Vec<u8>,
}

pub(super) fn stay_notice(stream: &impl ToString, why: &str) -> Notice {
    Notice::note(format!("the stream {:?} ran on the coordinator, since {why}", stream.to_string()))
}

impl Link {
    /// `None` if no stream goes to a cluster. It fails unless the executors see what the coordinator sees.
    pub fn open(
        run: &mut Run,
        sources: &Sources,
        pending: &[(usize, &Job)],
        shared: &mut Shared,
    ) -> Result<Option<Arc<Self>>> {
        let step = run.step;
        let Some(remote) = step.cluster.as_ref().filter(|_| !sources.is_replaced) else { return Ok(None) };
        let mut sent = Vec::new();
        for (_, job) in pending {
            match Placement::of(step, job.chosen.options) {
                Placement::Coordinator(why) => run.report.notices.push(stay_notice(&job.target.name, why)),
                placement => sent.push((*job, placement)),
            }
        }
        if sent.is_empty() {
            return Ok(None);
        }
        let (cluster, snapshots) = (remote.connect()?, sources.snapshots());
        let urls = step.connections.values().chain([&step.from, &step.to]).map(|own| own.url.expose().to_owned());
        let uses_store = run.home.state.is_some() && urls.chain(sources.names()).any(|url| store_name(&url).is_some());
        let is_guarded = step.custody.is_some();
        let state = match () {
            () if uses_store || is_guarded => StateNeed::whole(&*run.home.state_or_new()?, uses_store)?,
            () => remote.recipe.secrets_need(&remote.keys, run.home)?,
        };
        let why_sealed = [(is_guarded, "the step has `protect` or `reveal`"), (uses_store, "the step uses the store")];
        let why_sealed = why_sealed.into_iter().find(|(holds, _)| *holds).map(|(_, why)| why.to_owned());
        let sealing = why_sealed.or_else(|| remote.recipe.why_sealed.clone());
        let sealing = sealing.map(|why| run.home.keys.new_parcel_key().map(|(key, wrapped)| (key, (wrapped, why))));
        let (key, wrapped) = sealing.transpose()?.unzip();
        let staged = sent.iter().find(|(_, placement)| *placement == Placement::Executors).map(|(job, _)| *job);
        let revision = |(job, _): &(&Job, _)| (job.chosen.stream.name.clone(), job.chosen.stream.revision.clone());
        let brief = Brief {
            recipe: remote.recipe.clone(),
            state,
            places: key.as_ref().map(|_| [run.report.from.clone(), run.report.to.clone()]),
            snapshots,
            streams: sent.iter().map(revision).collect(),
            stages: staged.is_some(),
            is_one_of_many: shared.is_one_of_many,
            now: SystemTime::now(),
        };
        shared.resources = shared.resources.clone().for_cluster(brief.now);
        let link = Self {
            placements: sent.iter().map(|(job, placement)| (job.target.name.clone(), *placement)).collect(),
            stop: run.progress.stop.clone(),
            cluster,
            spools: run.context.spools.clone(),
            id: id::random()?,
            cover: wire::pack(&Cover { keys: remote.keys.clone(), key: wrapped }, &[], None)?,
            brief: wire::pack(&brief, &[], key.as_ref())?,
            key,
        };
        let probe = Order::Probe(staged.map(|job| (job.target.clone(), job.opened.fence.clone())));
        let probed = link.hear(&probe, &[Stage::plain(link.slots())], &Tally::new(run.progress), &mut ());
        probed.map(|()| Some(Arc::new(link))).map_err(|failure| failure.error)
    }

    pub fn slots(&self) -> usize {
        self.cluster.slots().max(1)
    }

    /// Enough to keep the executors busy with small streams.
    pub fn streams_at_once(&self) -> usize {
        self.slots().min(MOST_STREAMS)
    }

    pub(super) fn job(&self, order: &Order) -> Result<Vec<u8>> {
        let (job_id, order) = (id::random()?, wire::pack(order, &[], self.key.as_ref())?);
        let (step_id, job_id) = (self.id.as_bytes(), job_id.as_bytes());
        Ok(Parcel { step_id, job_id, cover: &self.cover, brief: &self.brief, order: &order }.bytes())
    }
}
