//! A coordinator's job: handed to Ballista, and followed for as long as the coordinator listens.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use ballista_core::serde::protobuf::job_status::Status;
use bytes::Bytes;
use datafusion::physical_plan::ExecutionPlan;
use futures_util::{StreamExt, stream};
use tokio::sync::{Mutex, mpsc};
use transship_core::{Error, Result, Stage, Task, id};

use super::Hub;
use crate::calls::{Begin, Describe, Event, Submit, Tell, Turn, Word};
use crate::graph;
use crate::wire::{Parcel, Replies, once};

/// A task that brings its executor down must not do so for ever.
pub const MOST_ATTEMPTS: u64 = 10;
/// Tasks wait while the coordinator has so many messages unread.
const UNREAD_EVENTS: usize = 8;

pub struct Job {
    description: Vec<Bytes>,
    stages: Vec<Stage>,
    events: mpsc::Sender<Result<Parcel<Event>>>,
    /// Only the latest attempt at a task is heard. The lock keeps the events in order.
    attempts: Mutex<HashMap<Task, Attempt>>,
}

#[derive(Clone, Copy, Default)]
struct Attempt {
    number: u64,
    has_ended: bool,
}

impl Job {
    async fn send(&self, head: Event, bodies: Vec<Bytes>) -> bool {
        self.events.send(Ok(Parcel { head, bodies })).await.is_ok()
    }

    /// Otherwise Ballista runs the whole last stage again when an input of it is lost.
    fn keeps_what_has_ended(&self) -> bool {
        self.stages.len() == 1
    }

    async fn begin(&self, task: Task) -> Turn {
        let mut attempts = self.attempts.lock().await;
        let before = attempts.get(&task).copied().unwrap_or_default();
        if before.has_ended && self.keeps_what_has_ended() {
            return Turn::Needless;
        }
        if before.number == MOST_ATTEMPTS {
            let error = Error::system(format!(
                "a task was started {MOST_ATTEMPTS} times, and its work was lost each time"
            ))
            .hint("look at the executors' logs, and at whether their machines have the memory that `--memory` names");
            let _ = self.events.send(Err(error)).await;
            return Turn::JobIsOver;
        }
        attempts.insert(task, Attempt { number: before.number + 1, has_ended: false });
        if before.number > 0 {
            self.send(Event::Restarted(task), Vec::new()).await;
        }
        Turn::Attempt(before.number + 1)
    }

    async fn tell(&self, Tell { task, attempt, has_ended, .. }: Tell, bodies: Vec<Bytes>) -> bool {
        let mut attempts = self.attempts.lock().await;
        let Some(latest) = attempts.get_mut(&task).filter(|latest| latest.number == attempt) else { return false };
        latest.has_ended = has_ended;
        if !has_ended {
            return self.send(Event::Said(task), bodies).await;
        }
        let is_final = self.keeps_what_has_ended() || task.stage + 1 < self.stages.len();
        !is_final || self.send(Event::Ended(task), Vec::new()).await
    }

    async fn succeed(&self) -> Result<()> {
        let (attempts, stage) = (self.attempts.lock().await, self.stages.len() - 1);
        for index in 0..self.stages[stage].tasks {
            let task = Task { stage, index };
            if !attempts.get(&task).is_some_and(|latest| latest.has_ended) {
                return Err(Error::system("the cluster ended the job while a task was still running"));
            }
            if !self.keeps_what_has_ended() {
                self.send(Event::Ended(task), Vec::new()).await;
            }
        }
        Ok(())
    }
}

fn no_executors() -> Error {
    Error::system("the cluster has no executors left").hint("look at their logs, and start them again")
}

impl Hub {
    fn job(&self, name: &str) -> Option<Arc<Job>> {
        self.jobs.lock().get(name).cloned()
    }

    async fn drive(&self, name: &str, job: &Job, plan: Arc<dyn ExecutionPlan>) -> Result<()> {
        let (subscriber, mut statuses) = mpsc::channel(1 << 16);
        let submitted = self.ballista.submit_physical_plan(name, self.session.clone(), plan, Some(subscriber)).await;
        let submitted = submitted.map_err(Error::system)?;
        loop {
            let status = tokio::select! {
                status = statuses.recv() => status,
                () = job.events.closed() => None,
            };
            match status.map(|status| status.status) {
                Some(Some(Status::Successful(_))) => return job.succeed().await,
                Some(Some(Status::Failed(_))) if self.members.slots() == 0 => return Err(no_executors()),
                Some(Some(Status::Failed(failed))) => {
                    return Err(Error::system(format!("the cluster gave up: {}", failed.error.trim())));
                }
                Some(_) => {}
                None => {
                    let _ = self.ballista.cancel_job(submitted).await;
                    return Err(Error::system("the scheduler has dropped the job"));
                }
            }
        }
    }
}

pub(super) async fn submit(hub: Arc<Hub>, call: Parcel<Submit>, _: Option<SocketAddr>) -> Result<Replies<Event>> {
    let (name, stages) = (id::random()?, call.head.stages);
    let plan = graph::plan(&name, &stages).ok_or_else(|| Error::system("the job's stages do not fit together"))?;
    if hub.members.slots() == 0 {
        return Err(no_executors());
    }
    let (events, mut receiver) = mpsc::channel(UNREAD_EVENTS);
    let job = Arc::new(Job { description: call.bodies, stages, events, attempts: Mutex::default() });
    hub.jobs.lock().insert(name.clone(), job.clone());
    tokio::spawn(async move {
        let outcome = hub.drive(&name, &job, plan).await;
        hub.jobs.lock().remove(&name);
        hub.members.tell_all(&Word::Forget { job: name });
        let _ = job.events.send(outcome.map(|()| Parcel::bare(Event::Done))).await;
    });
    Ok(stream::poll_fn(move |context| receiver.poll_recv(context)).boxed())
}

pub(super) async fn describe(hub: Arc<Hub>, call: Parcel<Describe>, _: Option<SocketAddr>) -> Result<Replies<()>> {
    let job = hub.job(&call.head.job).ok_or_else(Error::cancelled)?;
    Ok(once(Parcel { head: (), bodies: job.description.clone() }))
}

pub(super) async fn begin(hub: Arc<Hub>, call: Parcel<Begin>, _: Option<SocketAddr>) -> Result<Replies<Turn>> {
    let turn = match hub.job(&call.head.job) {
        Some(job) => job.begin(call.head.task).await,
        None => Turn::JobIsOver,
    };
    Ok(once(Parcel::bare(turn)))
}

pub(super) async fn tell(hub: Arc<Hub>, call: Parcel<Tell>, _: Option<SocketAddr>) -> Result<Replies<bool>> {
    let is_wanted = match hub.job(&call.head.job) {
        Some(job) => job.tell(call.head, call.bodies).await,
        None => false,
    };
    Ok(once(Parcel::bare(is_wanted)))
}
