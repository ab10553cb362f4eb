//! Runs a job, and keeps what each task says until it has ended.

use std::collections::HashMap;
use std::sync::Arc;

use transship_core::{Blob, Error, Remark, Result, Spool, Stage, Task};

use super::wire::{self, Order, Told};
use super::{Heard, Link};
use crate::parts::Failure;
use crate::progress::{Counts, Tally};

/// So much of a task's messages stays in memory. The rest waits in the spool.
const HELD_BYTES: usize = 256 << 10;

/// What one try at a task has said.
#[derive(Default)]
pub struct Said {
    held: Vec<Vec<u8>>,
    spooled: Vec<Blob>,
    spool: Option<Arc<dyn Spool>>,
    bytes: usize,
}

impl Said {
    fn add(&mut self, message: &[u8], spool: &Arc<dyn Spool>) -> Result<()> {
        self.bytes += message.len();
        if self.bytes <= HELD_BYTES {
            self.held.push(message.to_vec());
        } else {
            self.spooled.push(self.spool.get_or_insert_with(|| spool.clone()).put(message.to_vec())?);
        }
        Ok(())
    }

    pub fn each(&self, link: &Link, visit: &mut dyn FnMut(Told, Vec<u8>) -> Result<()>) -> Result<()> {
        let mut visit = |message: &[u8]| link.read(message).and_then(|(told, bytes)| visit(told, bytes));
        self.held.iter().try_for_each(|message| visit(message))?;
        self.spool.iter().try_for_each(|spool| self.spooled.iter().try_for_each(|blob| visit(&spool.get(*blob)?)))
    }
}

pub trait Listener {
    /// Called once for each task of the last stage.
    fn ended(&mut self, _index: usize, _said: Said) -> Result<()> {
        Ok(())
    }

    fn remarked(&self, _remark: Remark) {}
}

impl Listener for () {}

/// Keeps what each task has said.
impl Listener for Vec<Said> {
    fn ended(&mut self, index: usize, said: Said) -> Result<()> {
        self[index] = said;
        Ok(())
    }
}

impl Link {
    /// An executor that lacks the key can only say so in the clear.
    fn read(&self, message: &[u8]) -> Result<(Told, Vec<u8>)> {
        wire::unpack(message, self.key.as_ref()).or_else(|error| match wire::unpack(message, None) {
            Ok(refusal @ (Told::Refused(_), _)) => Ok(refusal),
            _ => Err(error),
        })
    }

    /// In a job of one stage, a task's failure counts once all tasks before it have ended well.
    pub(super) fn hear(
        &self,
        order: &Order,
        stages: &[Stage],
        tally: &Tally,
        listener: &mut dyn Listener,
    ) -> Result<(), Failure> {
        let (spool, tasks) = ((self.spools)(), stages.last().map_or(0, |stage| stage.tasks));
        let (mut counted, mut said) = (HashMap::<Task, Counts>::new(), HashMap::<Task, Said>::new());
        let (mut has_ended, mut awaited, mut earliest) = (vec![false; tasks], 0, None::<(usize, Failure)>);
        let mut hear = |heard: Heard| {
            let mut count = |task, now| tally.recount(counted.insert(task, now).unwrap_or_default(), now);
            match heard {
                Heard::Nothing => {}
                Heard::Lost(task) => {
                    count(task, Counts::default());
                    said.remove(&task);
                }
                Heard::Message(task, message) => match self.read(message)?.0 {
                    Told::Counts(now) => count(task, now),
                    Told::Remarks(remarks) => remarks.into_iter().for_each(|remark| listener.remarked(remark)),
                    Told::Refused(error) => return Err(error),
                    Told::Failed(failure) => {
                        let index = if stages.len() == 1 { task.index } else { 0 };
                        if earliest.as_ref().is_none_or(|(first, _)| index < *first) {
                            earliest = Some((index, failure));
                        }
                    }
                    _ => said.entry(task).or_default().add(message, &spool)?,
                },
                Heard::Ended(task) => {
                    let own = said.remove(&task).unwrap_or_default();
                    let ended = has_ended.get_mut(task.index).filter(|_| task.stage + 1 == stages.len());
                    if ended.is_some_and(|ended| !std::mem::replace(ended, true)) && earliest.is_none() {
                        listener.ended(task.index, own)?;
                    }
                }
            }
            awaited += has_ended[awaited..].iter().take_while(|ended| **ended).count();
            match &earliest {
                Some((first, _)) if *first <= awaited => Err(Error::cancelled()),
                _ => tally.progress.check(),
            }
        };
        let outcome = self.job(order).and_then(|job| self.cluster.run(&job, stages, &mut hear));
        match (earliest, outcome) {
            (Some((first, failure)), _) if first <= awaited => Err(failure),
            (_, Err(error)) => Err(error.into()),
            _ if awaited < tasks => Err(Error::system("the cluster ended a job before all its tasks").into()),
            _ => Ok(()),
        }
    }
}
