//! A quick look at every tag of a part. It enforces the limits, and finds what the library's cell reader leaves out.

use std::io::Read;

use calamine::Dimensions;
use transship_core::{Error, Result};

const BLOCK_BYTES: u64 = 256 << 10;
/// The most XML in one cell, or between two tags. Excel's longest text takes a quarter of this.
const CELL_BYTES: u64 = 1 << 20;
/// How much memory a workbook's shared texts, styles and findings may take.
const LOADED_BYTES: u64 = 192 << 20;

/// Cells are known by their place among a sheet's cells, counted from 1.
#[derive(Default)]
pub struct Findings {
    /// The sheet's place among the archive's parts.
    pub part: usize,
    pub bytes: u64,
    pub cells: u64,
    pub has_values: bool,
    /// The numbers that have more digits than a float.
    pub long_numbers: Vec<(u64, Box<[u8]>)>,
    /// The formulas without a saved value, or with an empty one.
    pub unsaved: Vec<u64>,
    /// From the top down.
    pub merged: Vec<Dimensions>,
    /// The range that the workbook marks as a table with a header, if the sheet has just one.
    pub table: Option<Dimensions>,
}

#[derive(Default)]
pub struct Budget(u64);

pub fn too_large(why: String) -> Error {
    Error::data(format!("the workbook is too large to read: {why}")).hint("if it is sound, save its sheets as CSV")
}

impl Budget {
    fn spend(&mut self, bytes: u64) -> Result<()> {
        self.0 += bytes;
        if self.0 > LOADED_BYTES {
            return Err(too_large(format!("its texts and styles take more than {} MiB", LOADED_BYTES >> 20)));
        }
        Ok(())
    }
}

/// A tag's name without its prefix, and what follows it. That of an end tag is empty.
#[inline]
fn local_name(tag: &[u8]) -> (&[u8], &[u8]) {
    let mut start = 0;
    for (at, byte) in tag.iter().enumerate() {
        match byte {
            b':' => start = at + 1,
            b'>' | b'/' | ..=b' ' => return (&tag[start..at], &tag[at..]),
            _ => {}
        }
    }
    (&[], &[])
}

/// Excel prints a float with up to 17 digits, of which the last are noise. A whole number has no such digits.
fn is_long(number: &[u8]) -> bool {
    if number.len() < 16 {
        return false;
    }
    let significand = number.iter().take_while(|byte| !byte.is_ascii_alphabetic());
    let digits = significand.filter(|byte| byte.is_ascii_digit()).skip_while(|digit| **digit == b'0').count();
    digits > 17 || (digits > 15 && number.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-'))
}

/// The row and the column of a name such as `D7`, counted from 0.
pub fn position(cell: &str) -> Option<(u32, u32)> {
    let (letters, digits) = cell.split_at(cell.find(|letter: char| !letter.is_ascii_uppercase())?);
    let letters = Some(letters).filter(|letters| letters.len() <= 3)?;
    let column = letters.bytes().fold(0, |column, letter| column * 26 + u32::from(letter - b'A' + 1));
    Some((digits.parse::<u32>().ok()?.checked_sub(1)?, column.checked_sub(1)?))
}

/// Such as `A5:F15`.
pub fn range(text: &str) -> Option<Dimensions> {
    let (start, end) = text.split_once(':')?;
    Some(Dimensions { start: position(start)?, end: position(end)? })
}

fn merged_range(attributes: &[u8]) -> Option<Dimensions> {
    range(str::from_utf8(attributes).ok()?.split(['"', '\'']).nth(1)?)
}

impl Findings {
    /// Takes a tag of a sheet, with the text after it. Says how much memory that cost.
    #[inline]
    fn observe(&mut self, name: &[u8], rest: &[u8], is_in_cell: bool) -> u64 {
        match name {
            b"c" => self.cells += 1,
            b"is" => self.has_values = true,
            b"f" if is_in_cell => {
                self.has_values = true;
                self.unsaved.push(self.cells);
            }
            b"v" if is_in_cell => {
                let value = rest.iter().position(|byte| *byte == b'>').map_or(&[][..], |end| &rest[end + 1..]);
                if !value.is_empty() {
                    self.has_values = true;
                    self.unsaved.pop_if(|cell| *cell == self.cells);
                }
                if is_long(value) {
                    self.long_numbers.push((self.cells, value.trim_ascii().into()));
                    return 32 + value.len() as u64;
                }
            }
            b"mergeCell" => {
                self.merged.extend(merged_range(rest));
                return 32;
            }
            _ => {}
        }
        0
    }
}

/// `size` is what the archive says the part unpacks to.
pub fn part(
    part: impl Read + Send,
    size: u64,
    is_sheet: bool,
    budget: &mut Budget,
    damaged: impl Fn(String) -> Error + Sync,
) -> Result<Findings> {
    budget.spend(if is_sheet { 512 } else { size })?;
    let (mut part, mut buffer, mut findings) = (part.take(size.saturating_add(1)), Vec::new(), Findings::default());
    // Where the buffer starts, and where the cell started that has not ended yet.
    let (mut offset, mut open_cell) = (0, None);
    let unpack = |send: &dyn Fn(Vec<u8>) -> Result<()>| loop {
        let mut block = Vec::with_capacity(BLOCK_BYTES.min(size) as usize);
        match (&mut part).take(BLOCK_BYTES).read_to_end(&mut block).map_err(|cause| damaged(cause.to_string()))? {
            0 => return Ok(()),
            _ => send(block)?,
        }
    };
    super::ahead::run(unpack, |block| {
        buffer.extend_from_slice(&block);
        let (mut used, mut cost, unsaved) = (0, 0, findings.unsaved.len());
        for next in memchr::memchr_iter(b'<', &buffer) {
            let tag = buffer.get(used + 1..next).unwrap_or_default();
            match local_name(tag) {
                (name, rest) if is_sheet => {
                    cost += findings.observe(name, rest, open_cell.is_some());
                    match (name, tag) {
                        (b"c", [.., b'/', b'>']) | (b"row", _) => open_cell = None,
                        (b"c", _) => open_cell = open_cell.or(Some(offset + used as u64)),
                        (b"", [b'/', b'c', b'>', ..]) => open_cell = None,
                        (b"", [b'/', name @ ..]) if matches!(local_name(name).0, b"c" | b"row") => open_cell = None,
                        _ => {}
                    }
                }
                (b"si", _) => cost += 16,
                (b"xf" | b"font" | b"fill" | b"border" | b"numFmt" | b"sheet" | b"Relationship", _) => cost += 512,
                (b"definedName", _) => cost += 64,
                _ => {}
            }
            used = next;
        }
        budget.spend(cost + 8 * findings.unsaved.len().saturating_sub(unsaved) as u64)?;
        buffer.drain(..used);
        offset += used as u64;
        findings.bytes = offset + buffer.len() as u64;
        if findings.bytes > size {
            return Err(damaged("a part is longer than it says".to_owned()));
        }
        if findings.bytes - open_cell.unwrap_or(offset) > CELL_BYTES {
            return Err(too_large(format!("a cell takes more than {} MiB", CELL_BYTES >> 20)));
        }
        Ok(true)
    })?;
    findings.merged.sort_unstable();
    Ok(findings)
}
