//! Reads text files of one syntax as one stream.
//!
//! Types are guessed from samples, and splits start where a row seems to start. Reading checks both: every value
//! against its type, and every split by the one before it, which must end exactly at the end of a row.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use serde::Serialize;
use serde::de::DeserializeOwned;
use transship_core::{
    Emit, Error, Examinable, Examiner, Kind, Notice, Place, Reading, Remark, Result, Split, Wishes, parallel,
};

use super::TextFile;
use crate::Syntax;

/// Inputs up to this size are examined whole, at once.
const SMALL_INPUT: u64 = 256 << 10;
const HEAD_SAMPLE: usize = 256 << 10;
/// The size of each further sample, and of the text in which a row's start is looked for.
const WINDOW: usize = 32 << 10;
const SAMPLED_SPLITS: usize = 12;
const SPLIT_BYTES: Range<u64> = 1 << 20..8 << 20;

pub struct Verdict {
    pub schema: SchemaRef,
    /// Whether a column is text only for want of evidence. Reading it as text could never show that to be wrong.
    pub doubtful: bool,
}

pub trait RowSyntax: Send + Sync {
    /// What some rows show about the columns' types.
    type Evidence: Default + Send + Sync + Serialize + DeserializeOwned;

    /// For how many splits a thread may hold evidence at once.
    const HELD_EVIDENCE: usize = 32;

    fn files(&self) -> &[TextFile];

    /// The part of a file that has rows.
    fn body(&self, piece: usize) -> (u64, Option<u64>);

    /// Where a row very probably starts in `window`, which starts anywhere.
    fn find_row(&self, piece: usize, window: &[u8]) -> Option<usize>;

    fn examine(&self, split: &Split, sample: Option<usize>) -> Result<Self::Evidence>;

    fn absorb(evidence: &mut Self::Evidence, more: Self::Evidence);

    /// Fixes the types that `read` uses. `settled` says that the evidence covers every row.
    fn decide(&mut self, evidence: &Self::Evidence, settled: bool) -> Result<Verdict>;

    fn read(&self, split: &Split, emit: Emit) -> Result<()>;

    /// Gives `visit` the offset of each row in turn, until that fails.
    fn offsets(&self, split: &Split, visit: &mut dyn FnMut(u64) -> Result<()>);

    fn notices(&self) -> Vec<Notice>;

    fn take_remarks(&self) -> Vec<Remark>;

    fn add_remark(&self, remark: Remark);
}

pub fn may_be_cut(file: &TextFile) -> bool {
    file.seekable_length().is_some_and(|length| length >= 2 * SPLIT_BYTES.start)
}

/// Cuts part of a file into splits. Their number does not depend on the threads, so neither does the result.
pub fn cut(
    file: &TextFile,
    piece: usize,
    (mut start, end): (u64, Option<u64>),
    find_row: impl Fn(&[u8]) -> Option<usize>,
) -> Result<Vec<Split>> {
    let Some(length) = file.seekable_length().map(|length| end.unwrap_or(length)) else {
        return Ok(vec![Split { piece, start, end, weight: file.input.bytes.size() }]);
    };
    let (first, bytes) = (start, length.saturating_sub(start));
    let count = bytes / (bytes / 64).clamp(SPLIT_BYTES.start, SPLIT_BYTES.end);
    let mut splits = Vec::new();
    for near in (1..count).map(|index| first + bytes / count * index) {
        for size in [WINDOW / 4, WINDOW * 8] {
            if let Some(found) = find_row(&file.window(near, size)?) {
                let next = near + found as u64;
                splits.push(Split { piece, start, end: Some(next), weight: next - start });
                start = next;
                break;
            }
        }
    }
    splits.push(Split { piece, start, end, weight: length.saturating_sub(start) });
    Ok(splits)
}

/// A syntax's evidence, as it passes between processes.
struct Findings<'a, S>(&'a S);

fn parse<T: DeserializeOwned>(findings: &str) -> Result<T> {
    serde_json::from_str(findings).map_err(Error::system)
}

impl<S: RowSyntax> Findings<'_, S> {
    fn of(all: impl Iterator<Item = Result<S::Evidence>>) -> Result<String> {
        let mut evidence = S::Evidence::default();
        for more in all {
            S::absorb(&mut evidence, more?);
        }
        serde_json::to_string(&evidence).map_err(Error::system)
    }
}

impl<S: RowSyntax> Examinable for Findings<'_, S> {
    fn examine(&self, splits: &[Split], is_wanted: &dyn Fn() -> Result<()>) -> Result<String> {
        Self::of(splits.iter().map(|split| is_wanted().and_then(|()| self.0.examine(split, None))))
    }

    fn unite(&self, findings: &mut dyn Iterator<Item = Result<String>>) -> Result<String> {
        Self::of(findings.map(|own| parse(&own?)))
    }
}

pub struct TextReading<S: RowSyntax> {
    syntax: S,
    splits: Vec<Split>,
    evidence: S::Evidence,
    schema: SchemaRef,
    settled: bool,
    threads: usize,
    examiner: Option<Arc<dyn Examiner>>,
}

impl<S: RowSyntax> TextReading<S> {
    pub fn open(syntax: S, wishes: &Wishes) -> Result<Self> {
        let mut splits = Vec::new();
        for (piece, file) in syntax.files().iter().enumerate() {
            splits.extend(cut(file, piece, syntax.body(piece), |window| syntax.find_row(piece, window))?);
        }
        let schema = arrow_schema::Schema::empty().into();
        let (evidence, threads, examiner) = (S::Evidence::default(), wishes.threads, wishes.examiner.clone());
        let mut reading = Self { syntax, splits, evidence, schema, settled: false, threads, examiner };
        let is_small = reading.splits.iter().map(|split| split.weight).sum::<u64>() <= SMALL_INPUT;
        // A sample that fails may have started in the wrong place. Examining everything finds the true first error.
        if is_small || reading.guess().unwrap_or(true) {
            reading.settle(0)?;
        }
        Ok(reading)
    }

    /// Says whether the guess is doubtful.
    fn guess(&mut self) -> Result<bool> {
        let spread = self.splits.iter().step_by(self.splits.len().div_ceil(SAMPLED_SPLITS).max(1));
        let mut samples: Vec<_> =
            spread.enumerate().map(|(n, split)| (split.clone(), if n == 0 { HEAD_SAMPLE } else { WINDOW })).collect();
        samples.extend(self.splits.last().and_then(|last| self.tail(last)).map(|tail| (tail, WINDOW)));
        let examined = parallel::map(&samples, self.threads, |(split, size)| self.syntax.examine(split, Some(*size)))?;
        examined.into_iter().for_each(|more| S::absorb(&mut self.evidence, more));
        self.decide()
    }

    /// The last rows, where a total or a late change is most likely.
    fn tail(&self, last: &Split) -> Option<Split> {
        let file = &self.syntax.files()[last.piece];
        let near = file.seekable_length().map(|length| last.end.unwrap_or(length))?.checked_sub(WINDOW as u64)?;
        let found = self.syntax.find_row(last.piece, &file.window(near, WINDOW).ok()?)?;
        (near > last.start).then(|| Split { start: near + found as u64, ..last.clone() })
    }

    fn decide(&mut self) -> Result<bool> {
        let verdict = self.syntax.decide(&self.evidence, self.settled)?;
        self.schema = verdict.schema;
        Ok(verdict.doubtful)
    }

    fn survey(&mut self, skipped: usize) -> Result<()> {
        let rest = self.splits.get(skipped..).unwrap_or_default();
        let is_large = rest.iter().map(|split| split.weight).sum::<u64>() > SMALL_INPUT;
        if let Some(examiner) = self.examiner.as_ref().filter(|_| is_large) {
            let findings = examiner.examine(rest, &Findings(&self.syntax))?;
            S::absorb(&mut self.evidence, parse(&findings)?);
            return Ok(());
        }
        for splits in rest.chunks(self.threads * S::HELD_EVIDENCE) {
            let examined = parallel::map(splits, self.threads, |split| self.syntax.examine(split, None))?;
            examined.into_iter().for_each(|more| S::absorb(&mut self.evidence, more));
        }
        Ok(())
    }

    /// Makes each file one split.
    fn join_splits(&mut self) {
        self.splits.dedup_by(|next, split| {
            let same_file = next.piece == split.piece;
            if same_file {
                (split.end, split.weight) = (next.end, split.weight + next.weight);
            }
            same_file
        });
    }
}

impl<S: RowSyntax> Reading for TextReading<S> {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn splits(&self) -> Vec<Split> {
        self.splits.clone()
    }

    fn read(&self, split: &Split, emit: Emit) -> Result<()> {
        self.syntax.read(split, emit)
    }

    fn is_sparse(&self) -> bool {
        self.syntax
            .files()
            .iter()
            .any(|file| matches!(file.input.format.syntax, Syntax::Json | Syntax::Jsonl | Syntax::Singer | Syntax::Xml))
    }

    fn is_settled(&self) -> bool {
        self.settled
    }

    fn settle(&mut self, read_well: usize) -> Result<()> {
        if read_well == 0 {
            self.evidence = S::Evidence::default();
        }
        match self.survey(read_well) {
            Err(error) if error.kind() == Kind::Surprise => {
                self.join_splits();
                self.evidence = S::Evidence::default();
                self.survey(0)?;
                self.settled = true;
            }
            outcome => self.settled = outcome.map(|()| read_well == 0)?,
        }
        if self.decide()? && !self.settled { self.settle(0) } else { Ok(()) }
    }

    fn locate(&self, split: &Split, row: u64) -> Place {
        self.locate_all(split, &[row]).pop().unwrap_or_default()
    }

    fn locate_all(&self, split: &Split, rows: &[u64]) -> Vec<Place> {
        let (file, mut offsets, mut row) = (&self.syntax.files()[split.piece], Vec::new(), 0);
        self.syntax.offsets(split, &mut |offset| {
            while rows.get(offsets.len()) == Some(&row) {
                offsets.push(offset);
            }
            row += 1;
            if offsets.len() < rows.len() { Ok(()) } else { Err(Error::cancelled()) }
        });
        file.places(&offsets).chain(std::iter::repeat(Place::source(&file.input.name))).take(rows.len()).collect()
    }

    fn take_remarks(&self) -> Vec<Remark> {
        self.syntax.take_remarks()
    }

    fn add_remark(&self, remark: Remark) {
        self.syntax.add_remark(remark);
    }

    fn notices(&self) -> Vec<Notice> {
        self.syntax.notices()
    }
}
