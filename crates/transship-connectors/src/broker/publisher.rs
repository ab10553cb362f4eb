//! A broker as the destination of rows. They wait in the spool, so that none is sent unless all can be.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow_array::RecordBatch;
use parking_lot::Mutex;
use transship_core::{
    Abilities, Blob, Commit, Destination, Envelope, Error, Existing, Fence, Load, Message, Mode, Notice, Opened,
    Outlet, Position, Result, Spool, Staged, Stager, StreamName, Target,
};
use transship_formats::TEXT_SYSTEM;
use transship_formats::value::Object;
use twox_hash::XxHash3_128;

use crate::Context;
use crate::fault::{self, Point};

const SENT_AT_ONCE: usize = 2000;

struct Waiting {
    spool: Arc<dyn Spool>,
    /// By part.
    blobs: BTreeMap<usize, Vec<Blob>>,
}

pub struct Publisher {
    outlet: Box<dyn Outlet>,
    label: String,
    context: Context,
    waiting: Mutex<HashMap<StreamName, Waiting>>,
}

struct Part<'a> {
    publisher: &'a Publisher,
    load: &'a Load,
    number: usize,
    rows: u64,
}

impl Publisher {
    pub fn new(outlet: Box<dyn Outlet>, label: String, context: &Context) -> Self {
        Self { outlet, label, context: context.clone(), waiting: Mutex::default() }
    }

    fn memory_name(&self, owner: &str) -> String {
        format!("queue positions 1 {owner} {}", self.label)
    }

    /// A broker keeps no positions, so they are in the state, if there is one.
    fn positions(&self, owner: &str) -> Result<BTreeMap<String, Position>> {
        let kept = self.context.memory().map(|_| self.context.programs.recall(&self.memory_name(owner)));
        Ok(kept.transpose()?.flatten().unwrap_or_default())
    }

    fn keep(&self, owner: &str, positions: &BTreeMap<String, Position>) -> Result<()> {
        self.context.memory().map_or(Ok(()), |_| self.context.programs.remember(&self.memory_name(owner), positions))
    }

    /// An id stands for the commit, the row's number and its content, so another try gives it the same.
    fn publish(&self, Target { name, owner, .. }: &Target, before: Option<&Position>) -> Result<()> {
        let Waiting { spool, blobs } = self.waiting.lock().remove(name).ok_or_else(Error::cancelled)?;
        let (seed, mut number) = (XxHash3_128::oneshot(format!("{owner} {name} {before:?}").as_bytes()) as u64, 0);
        for blob in blobs.into_values().flatten() {
            let (bytes, mut messages) = (spool.get(blob)?, Vec::new());
            let mut rest = &bytes[..];
            while let Some((headers, body)) = take(&mut rest).zip(take(&mut rest)) {
                number += 1;
                let id = format!("{:032x}", XxHash3_128::oneshot_with_seed(seed.wrapping_add(number), body));
                messages.push(Message::new(
                    Envelope { id, headers: String::from_utf8_lossy(headers).into_owned() },
                    body.to_vec(),
                ));
            }
            for some in messages.chunks(SENT_AT_ONCE) {
                if self.context.programs.stop.load(Relaxed) {
                    return Err(Error::cancelled());
                }
                self.outlet.send(name, some)?;
            }
        }
        Ok(())
    }
}

fn take<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::from_le_bytes(rest.split_off(..size_of::<usize>())?.try_into().ok()?);
    rest.split_off(..length)
}

impl Stager for Part<'_> {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let (object, mut bytes) = (Object::new(rows.schema_ref().fields(), rows.columns())?, Vec::new());
        for row in 0..rows.num_rows() {
            let mut message = Message::new(Envelope::default(), Vec::new());
            object.write(row, &mut message.body);
            self.publisher.outlet.seal(&mut message, &self.load.key).map_err(|error| error.in_batch_row(row))?;
            for part in [message.envelope.headers.as_bytes(), &message.body] {
                bytes.extend(part.len().to_le_bytes());
                bytes.extend_from_slice(part);
            }
        }
        let mut waiting = self.publisher.waiting.lock();
        let Waiting { spool, blobs } = waiting.get_mut(&self.load.target.name).ok_or_else(Error::cancelled)?;
        blobs.entry(self.number).or_default().push(spool.put(bytes)?);
        self.rows += rows.num_rows() as u64;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Staged> {
        Ok(Staged { rows: self.rows, files: Vec::new() })
    }
}

impl Destination for Publisher {
    fn abilities(&self) -> Abilities {
        Abilities { parallel: true, part_weight: 16 << 20, ..Abilities::of_json(TEXT_SYSTEM) }
    }

    fn open(&self, target: &Target) -> Result<Opened> {
        if target.mode == Some(Mode::Replace) {
            return Err(Error::usage("a queue's messages cannot be replaced").hint("leave `mode` out"));
        }
        self.outlet.send(&target.name, &[])?;
        let position = self.positions(&target.owner)?.remove(&target.name.to_string());
        // Only an incremental read must know that its earlier rows were sent.
        let existing = Existing { schema: None, has_rows: true, key: Vec::new(), partition_by: Vec::new() };
        let existing = (position.is_some() && target.mode.is_some()).then_some(existing);
        Ok(Opened { fence: Fence(String::new()), position, existing })
    }

    fn prepare(&self, load: &Load) -> Result<()> {
        let waiting = Waiting { spool: (self.context.spools)(), blobs: BTreeMap::new() };
        self.waiting.lock().insert(load.target.name.clone(), waiting);
        Ok(())
    }

    fn stage<'a>(&'a self, load: &'a Load, number: usize) -> Result<Box<dyn Stager + 'a>> {
        Ok(Box::new(Part { publisher: self, load, number, rows: 0 }))
    }

    fn commit(&self, commits: &[Commit]) -> Result<Vec<Notice>> {
        for Commit { load: Load { target, .. }, position, .. } in commits {
            let (mut positions, name) = (self.positions(&target.owner)?, target.name.to_string());
            // Some messages may have left.
            self.publish(target, positions.get(&name))
                .map_err(|error| error.with_kind(transship_core::Kind::System))?;
            fault::pass(Point::BeforeDecision);
            if let Some(position) = position {
                positions.insert(name, position.clone());
                self.keep(&target.owner, &positions)?;
            }
        }
        Ok(Vec::new())
    }

    fn abandon(&self, target: &Target, _: &Fence) {
        self.waiting.lock().remove(&target.name);
    }

    fn release(&self, owner: &str) -> Result<()> {
        self.keep(owner, &BTreeMap::new())
    }

    fn outlet(&self) -> Option<&dyn Outlet> {
        Some(&*self.outlet)
    }
}
