//! Stands in for the destination while rows are staged, and keeps them in the spool until the instance has its turn.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::Field;
use parking_lot::Mutex;
use transship_core::{
    Abilities, Blob, Commit, Destination, Error, Fence, Load, Notice, Opened, Result, Spool, Staged, Stager,
    StreamName, Target, parallel,
};

pub struct Held<'a> {
    pub destination: &'a dyn Destination,
    spool: Arc<dyn Spool>,
    /// Each stream's batches, by their parts' numbers.
    parts: Mutex<HashMap<StreamName, BTreeMap<usize, Vec<Blob>>>>,
}

struct Part<'a> {
    held: &'a Held<'a>,
    name: &'a StreamName,
    number: usize,
    batches: Vec<Blob>,
    rows: u64,
}

impl<'a> Held<'a> {
    pub fn new(destination: &'a dyn Destination, spool: Arc<dyn Spool>) -> Self {
        Self { destination, spool, parts: Mutex::default() }
    }

    /// Stages the commit's rows in the destination itself.
    pub fn stage_for_real(&self, commit: &mut Commit, threads: usize) -> Result<()> {
        let (load, rows) = (&commit.load, commit.rows());
        let parts = Vec::from_iter(self.parts.lock().remove(&load.target.name).unwrap_or_default());
        self.destination.prepare(load)?;
        let lanes = if self.destination.abilities().parallel { threads } else { 1 };
        commit.parts = parallel::map(&parts, lanes, |(number, batches)| {
            let mut stager = self.destination.stage(load, *number)?;
            for blob in batches {
                let bytes = self.spool.get(*blob)?;
                StreamReader::try_new(&bytes[..], None)?.try_for_each(|rows| stager.write(&rows?))?;
            }
            stager.finish()
        })?;
        let lost = || Error::system(format!("{rows} rows were read, but the destination took {}", commit.rows()));
        if commit.rows() == rows { Ok(()) } else { Err(lost()) }
    }
}

impl Destination for Held<'_> {
    fn abilities(&self) -> Abilities {
        Abilities { takes_native_rows: false, ..self.destination.abilities() }
    }

    fn open(&self, target: &Target) -> Result<Opened> {
        self.destination.open(target)
    }

    fn fit(&self, fields: Vec<Field>) -> Vec<Field> {
        self.destination.fit(fields)
    }

    fn fit_as_text(&self, existing: &Field) -> Option<Field> {
        self.destination.fit_as_text(existing)
    }

    fn prepare(&self, load: &Load) -> Result<()> {
        self.parts.lock().remove(&load.target.name);
        Ok(())
    }

    fn stage<'a>(&'a self, load: &'a Load, number: usize) -> Result<Box<dyn Stager + 'a>> {
        Ok(Box::new(Part { held: self, name: &load.target.name, number, batches: Vec::new(), rows: 0 }))
    }

    fn commit(&self, commits: &[Commit]) -> Result<Vec<Notice>> {
        self.destination.commit(commits)
    }

    fn confirm(&self, target: &Target) -> Result<()> {
        self.destination.confirm(target)
    }

    fn abandon(&self, target: &Target, fence: &Fence) {
        self.destination.abandon(target, fence);
    }

    fn release(&self, owner: &str) -> Result<()> {
        self.destination.release(owner)
    }
}

impl Stager for Part<'_> {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let mut stream = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
        stream.write(rows)?;
        self.batches.push(self.held.spool.put(stream.into_inner()?)?);
        self.rows += rows.num_rows() as u64;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Staged> {
        self.held.parts.lock().entry(self.name.clone()).or_default().insert(self.number, self.batches);
        Ok(Staged { rows: self.rows, ..Staged::default() })
    }
}
