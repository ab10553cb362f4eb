//! A batch on its way through a stream, which remembers where each row came from and which were set aside.

use arrow_array::cast::AsArray;
use arrow_array::{BooleanArray, RecordBatch, UInt32Array};
use arrow_select::concat::concat_batches;
use arrow_select::filter::{filter, filter_record_batch};
use transship_core::{BadRow, Chunk, Error, Kind, Result};
use transship_formats::value::Renderer;
use transship_transform::{Ordinal, rank};

/// For each row of a batch, its place in the batch that was read. `None` while they are the same.
#[derive(Clone, Default)]
pub struct Origins(Option<UInt32Array>);

impl Origins {
    pub fn of(&self, row: usize) -> usize {
        self.0.as_ref().map_or(row, |origins| origins.value(row) as usize)
    }

    /// Makes an error about a row of this batch one about the row that was read.
    pub fn blame(&self, error: Error) -> Error {
        match error.batch_row() {
            Some(row) => error.in_batch_row(self.of(row)),
            None => error,
        }
    }
}

pub struct Rows {
    pub batch: RecordBatch,
    pub origins: Origins,
    /// The batch as it was read, if that may be needed.
    original: Option<RecordBatch>,
    /// Whether bad rows are set aside rather than stop the stream.
    rejects: bool,
    /// Whether this is the read that the run delivers, and not a look at all that an incremental stream has.
    pub are_due: bool,
    /// Each names its place in the batch that was read.
    pub bad: Vec<BadRow>,
    /// By place in the batch that was read: whether an earlier run has dealt with the row.
    pub known: Vec<bool>,
    /// Likewise its cursor, if that is needed.
    pub order: Vec<Option<Ordinal>>,
}

/// Applies `work` to halves, quarters and so on, until each bad row stands alone.
fn sift(
    (rows, first): (RecordBatch, usize),
    work: &mut dyn FnMut(&RecordBatch) -> Result<RecordBatch>,
    (good, bad): (&mut Vec<RecordBatch>, &mut Vec<(usize, Error)>),
) -> Result<()> {
    let (count, half) = (rows.num_rows(), rows.num_rows() / 2);
    match (work(&rows), count) {
        (Ok(done), _) => good.push(done),
        (Err(error), _) if error.kind() != Kind::Data || error.batch_row().is_none() || count == 0 => {
            return Err(match error.batch_row() {
                Some(row) => error.in_batch_row(first + row),
                None => error,
            });
        }
        (Err(error), 1) => bad.push((first, error)),
        (Err(_), _) => {
            sift((rows.slice(0, half), first), work, (good, bad))?;
            sift((rows.slice(half, count - half), first + half), work, (good, bad))?;
        }
    }
    Ok(())
}

pub fn json_rows(rows: &RecordBatch) -> Result<Vec<String>> {
    let (objects, mut printed) = (Renderer::objects(rows)?, Vec::new());
    let print = |row| String::from_utf8_lossy(objects.get(row, &mut printed).unwrap_or_default()).into_owned();
    Ok((0..rows.num_rows()).map(print).collect())
}

impl Rows {
    /// The stand-ins of the chunk's bad rows are still there until [`Self::drop_stand_ins`].
    pub fn new(Chunk { rows, bad, .. }: Chunk, rejects: bool, keeps_original: bool) -> Self {
        Self {
            original: (rejects || keeps_original).then(|| rows.clone()),
            rejects,
            are_due: true,
            batch: rows,
            origins: Origins::default(),
            bad,
            known: Vec::new(),
            order: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.batch.num_rows()
    }

    /// Bytes that sort as the row's cursor does.
    pub fn rank(&self, row: usize) -> [u8; 16] {
        rank(self.order.get(self.origins.of(row)).copied().flatten())
    }

    /// The row as it was read: as JSON, and alone in a batch.
    pub fn as_read(&self, row: usize) -> Result<(String, RecordBatch)> {
        let original = self.original.as_ref().ok_or_else(|| Error::system("the rows as they were read are gone"))?;
        let alone = original.slice(self.origins.of(row), 1);
        Ok((json_rows(&alone)?.concat(), alone))
    }

    /// From here on a bad row stops the stream.
    pub fn stop_rejecting(&mut self) {
        (self.original, self.rejects) = (None, false);
    }

    /// Gives the bad rows that no earlier run has set aside.
    pub fn take_bad(&mut self) -> Vec<BadRow> {
        let mut bad = std::mem::take(&mut self.bad);
        bad.retain(|bad| self.known.get(bad.row) != Some(&true));
        bad.sort_by_key(|bad| bad.row);
        bad
    }

    pub fn drop_stand_ins(&mut self) -> Result<()> {
        if self.bad.is_empty() {
            return Ok(());
        }
        let bad: std::collections::HashSet<usize> = self.bad.iter().map(|bad| bad.row).collect();
        self.keep((0..self.len()).map(|row| !bad.contains(&self.origins.of(row))).collect())
    }

    fn keep_origins(&mut self, kept: &BooleanArray) -> Result<()> {
        let all = self.origins.0.take().unwrap_or_else(|| UInt32Array::from_iter_values(0..kept.len() as u32));
        self.origins.0 = Some(filter(&all, kept)?.as_primitive().clone());
        Ok(())
    }

    pub fn keep(&mut self, kept: Vec<bool>) -> Result<()> {
        if kept.contains(&false) {
            let kept = BooleanArray::from(kept);
            self.batch = filter_record_batch(&self.batch, &kept)?;
            self.keep_origins(&kept)?;
        }
        Ok(())
    }

    /// Goes on with `batch`, whose rows come from the present ones at `origins`.
    pub fn fan_out(&mut self, batch: RecordBatch, origins: &UInt32Array) {
        self.origins = Origins(Some(origins.unary(|row| self.origins.of(row as usize) as u32)));
        self.batch = batch;
    }

    /// Sets rows aside, or fails at the first. Gives for each row whether it stays.
    fn set_aside(&mut self, bad: impl Iterator<Item = (usize, Error)>) -> Result<Vec<bool>> {
        let (mut kept, mut bad) = (vec![true; self.len()], bad.peekable());
        let Some(original) = self.original.as_ref().filter(|_| self.rejects && bad.peek().is_some()) else {
            return bad.next().map_or(Ok(kept), |(row, error)| Err(error.in_batch_row(self.origins.of(row))));
        };
        let (objects, mut printed) = (Renderer::objects(original)?, Vec::new());
        for (row, error) in bad {
            kept[row] = false;
            let row = self.origins.of(row);
            let json = String::from_utf8_lossy(objects.get(row, &mut printed).unwrap_or_default()).into_owned();
            self.bad.push(BadRow { row, json, error });
        }
        Ok(kept)
    }

    /// Takes out the rows for which `fault` gives an error.
    pub fn refuse(&mut self, mut fault: impl FnMut(usize) -> Option<Error>) -> Result<()> {
        let kept = self.set_aside((0..self.len()).filter_map(|row| Some((row, fault(row)?))))?;
        self.keep(kept)
    }

    /// Like [`Self::refuse`], but sets them aside also where a bad row would stop the stream.
    pub fn reject(&mut self, fault: impl FnMut(usize) -> Option<Error>) -> Result<()> {
        let usual = std::mem::replace(&mut self.rejects, true);
        self.refuse(fault).map(|()| self.rejects = usual)
    }

    /// Applies `work`, which gives a row for each row. An error of kind [`Kind::Data`] that names a row makes it bad.
    pub fn map(&mut self, mut work: impl FnMut(&RecordBatch) -> Result<RecordBatch>) -> Result<()> {
        if !self.rejects {
            self.batch = work(&self.batch).map_err(|error| self.origins.blame(error))?;
            return Ok(());
        }
        let (mut good, mut bad) = (Vec::new(), Vec::new());
        sift((self.batch.clone(), 0), &mut work, (&mut good, &mut bad)).map_err(|error| self.origins.blame(error))?;
        if !bad.is_empty() {
            let kept = self.set_aside(bad.into_iter())?;
            self.keep_origins(&kept.into())?;
        }
        self.batch = match &good[..] {
            [] => work(&self.batch.slice(0, 0))?,
            [whole] => whole.clone(),
            [first, ..] => concat_batches(first.schema_ref(), &good)?,
        };
        Ok(())
    }
}
