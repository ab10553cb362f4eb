//! Staged rows: JSON objects in the spool, in pages.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use parking_lot::Mutex;
use transship_core::{Blob, Error, Result, Spool, Staged, Stager};
use transship_formats::value::Renderer;
use transship_formats::value::number::without_end_zeros;

use crate::http::json::{plain, quoted};

const PAGE_ROWS: usize = 256;
const PAGE_BYTES: usize = 256 << 10;

/// A row's page, and its place in that.
pub type Spot = (u32, u32);

pub struct Pages {
    pub spool: Arc<dyn Spool>,
    parts: Mutex<BTreeMap<usize, Vec<Blob>>>,
}

pub struct Part {
    pages: Arc<Pages>,
    number: usize,
    blobs: Vec<Blob>,
    /// Each row ends in a zero byte, which JSON cannot have.
    page: Vec<u8>,
    rows: u64,
}

/// A key as the ledger has it: `7`, `"7"` and `7.0` are one. `None` if a value is null.
pub fn key_text(values: &[&str]) -> Option<String> {
    let one = |value: &&str| match *value {
        "null" => None,
        other => Some(plain(&other[..without_end_zeros(other.as_bytes()).len()])),
    };
    match values {
        [only] => one(only),
        _ => Some(format!(
            "[{}]",
            values.iter().map(|value| one(value).map(|text| quoted(&text))).collect::<Option<Vec<_>>>()?.join(",")
        )),
    }
}

impl Pages {
    pub fn new(spool: Arc<dyn Spool>) -> Self {
        Self { spool, parts: Mutex::default() }
    }

    pub fn part(self: Arc<Self>, number: usize) -> Part {
        Part { pages: self, number, blobs: Vec::new(), page: Vec::new(), rows: 0 }
    }

    pub fn text(&self, blob: Blob) -> Result<String> {
        String::from_utf8(self.spool.get(blob)?).map_err(Error::system)
    }

    /// Each page's rows, in order.
    pub fn read(&self) -> impl Iterator<Item = Result<Vec<(Spot, String)>>> {
        let blobs: Vec<Blob> = self.parts.lock().values().flatten().copied().collect();
        blobs.into_iter().zip(0..).map(|(blob, page)| {
            Ok(self.text(blob)?.split_terminator('\0').zip(0..).map(|(row, at)| ((page, at), row.to_owned())).collect())
        })
    }
}

impl Part {
    fn turn_page(&mut self) -> Result<()> {
        if !self.page.is_empty() {
            self.blobs.push(self.pages.spool.put(std::mem::take(&mut self.page))?);
        }
        Ok(())
    }
}

impl Stager for Part {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let objects = Renderer::objects(rows)?;
        for row in 0..rows.num_rows() {
            objects.write(row, &mut self.page);
            self.page.push(0);
            self.rows += 1;
            if self.rows.is_multiple_of(PAGE_ROWS as u64) || self.page.len() >= PAGE_BYTES {
                self.turn_page()?;
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Staged> {
        self.turn_page()?;
        self.pages.parts.lock().insert(self.number, self.blobs);
        Ok(Staged { rows: self.rows, files: Vec::new() })
    }
}
