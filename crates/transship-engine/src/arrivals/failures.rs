//! Finds the file that made a round fail, so that the next can do without it.

use std::time::Duration;

use indexmap::IndexMap;
use transship_core::{Error, Kind, Notice, Result, SourceFile, id};

use super::Dealer;
use crate::Report;

/// After so many, rounds get smaller, so that each further failure does not read everything again.
const WHOLE_RETRIES: usize = 3;
/// So many files in a row show that the fault is not theirs.
const MOST_IN_A_ROW: usize = 200;
/// How often in a row a writer that takes no turns, such as another pipeline, may fence an instance off.
const MOST_RIVALS: usize = 50;

#[derive(Default)]
pub struct Failures {
    /// By the files' names.
    errors: IndexMap<String, Error>,
    /// How many files a round may have, while a failure is being narrowed down.
    most: Option<usize>,
    in_a_row: usize,
    rivals: usize,
}

/// The file that the error names. Of two names that start alike, the longer is meant.
pub fn named<'a>(error: &Error, files: &'a [SourceFile]) -> Option<&'a SourceFile> {
    let place = error.place().source.as_deref().unwrap_or_default();
    let is_named = |file: &&SourceFile| {
        place.strip_prefix(&file.name).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
            || error.message().contains(&format!(" {}:", file.name))
            || error.message().starts_with(&format!("{} ", file.name))
    };
    files.iter().filter(is_named).max_by_key(|file| file.name.len())
}

impl Failures {
    pub fn has(&self, file: &SourceFile) -> bool {
        self.errors.contains_key(&file.name)
    }

    pub fn most_files(&self) -> usize {
        self.most.unwrap_or(usize::MAX)
    }

    pub fn note_success(&mut self) {
        (self.most, self.in_a_row, self.rivals) = (self.most.map(|most| most.saturating_mul(2)), 0, 0);
    }

    /// Names the files in the report. For a step that is otherwise finished, the first one's error is the step's.
    pub fn tell(&mut self, report: &mut Report, is_finished: bool) -> Option<Error> {
        report.failed_files = self.errors.keys().cloned().collect();
        let first = is_finished.then(|| self.errors.shift_remove_index(0)).flatten();
        let warning = |(name, error): (String, Error)| Notice::warning(format!("{name} is left out: {error}"));
        report.notices.extend(self.errors.drain(..).map(warning));
        let more = match report.failed_files.len() {
            0 | 1 => String::new(),
            count => format!(", as are {} more", count - 1),
        };
        first.map(|(name, error)| {
            error.hint(format!("{name} is left out{more}; a file is tried again when it changes, and by the next run"))
        })
    }
}

impl Dealer {
    /// Whether the round only lost to another writer.
    fn may_repeat(&mut self, error: &Error) -> bool {
        let Some(sharing) = &self.sharing else { return false };
        let has_lapsed = || sharing.check().is_err_and(|error| error.kind() == Kind::Superseded);
        // Only a paused instance itself can give up its lock on a SQLite file.
        if self.deal.is_overtaken || error.message().ends_with("database is locked") || has_lapsed() {
            return true;
        }
        let is_fenced_off = error.kind() == Kind::Superseded;
        self.failures.rivals += usize::from(is_fenced_off);
        if is_fenced_off {
            let [chance] = id::random_bytes::<1>().unwrap_or_default();
            std::thread::sleep(Duration::from_millis(chance.into()));
        }
        is_fenced_off && self.failures.rivals < MOST_RIVALS
    }

    /// Prepares another round, or gives the error back.
    pub(super) fn after_failure(&mut self, error: Error) -> Result<()> {
        let is_final = matches!(error.kind(), Kind::Cancelled | Kind::Waiting | Kind::Closed);
        let may_repeat = !is_final && self.may_repeat(&error);
        self.end_round();
        if is_final || may_repeat {
            return if may_repeat { Ok(()) } else { Err(error) };
        }
        let (files, half) = (&self.deal.files, Some((self.deal.files.len() / 2).max(1)));
        let is_in_rows = matches!(error.kind(), Kind::Data | Kind::Unfit | Kind::Surprise) && !self.deal.is_mixed;
        let file = match (named(&error, files).or_else(|| named(&error, &self.deal.typed)), &files[..]) {
            (Some(file), _) => file,
            // The destination may take the rows in another type, or together with the other files.
            _ if self.deal.is_held => {
                self.is_direct = true;
                return Ok(());
            }
            (None, [only]) if is_in_rows => only,
            // A round that is no smaller than was asked cannot be cut.
            (None, [_, _, ..]) if is_in_rows && files.len() <= self.failures.most_files() => {
                self.failures.most = half;
                return Ok(());
            }
            _ => return Err(error),
        };
        self.failures.in_a_row += 1;
        if self.failures.in_a_row > MOST_IN_A_ROW {
            return Err(error.hint(format!("{MOST_IN_A_ROW} files in a row have failed, so the rest were not tried")));
        }
        self.gate.iter().for_each(|gate| gate.note_failure(file, error.kind()));
        self.failures.errors.insert(file.name.clone(), error);
        if self.failures.errors.len() > WHOLE_RETRIES {
            self.failures.most = half;
        }
        Ok(())
    }
}
