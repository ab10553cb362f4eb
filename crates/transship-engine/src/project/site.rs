//! What is done on site only: turning protected values back, and reading who has done so.

use std::sync::Arc;

use transship_core::{Error, Memory, Result};
use transship_store::{Asker, AuditEntry, Protection, State};
use transship_transform::protect::split_reference;

use super::{Project, Surroundings};
use crate::home::Home;
use crate::protect::WITHHELD_ERROR;

/// So many tokens go in one entry of the audit log.
const AUDITED_AT_ONCE: usize = 10_000;
/// A token's length. Of an encrypted value, that much tells which it was and cannot be decrypted.
const AUDITED_BYTES: usize = 36;

const WITHHELD: &str =
    "these are the clear values of a step with `protect`, which only an administrator may see or change";

/// Who is asking, and whether they may see the clear values that a step with `protect` keeps on site.
#[derive(Debug, Clone, Default)]
pub struct Clearance {
    pub asker: Asker,
    /// Whoever has a shell on site may.
    pub is_refused: bool,
}

impl Clearance {
    pub(crate) fn require(&self) -> Result<()> {
        if self.is_refused { Err(Error::usage(WITHHELD)) } else { Ok(()) }
    }

    /// It comes before such values are shown.
    pub(crate) fn audit(&self, state: &State, action: &str, what: Vec<String>, count: u64) -> Result<()> {
        self.require().and_then(|()| state.audit(&self.asker, action, what, count))
    }

    /// Whether an error is for want of it.
    pub fn is_lacked(error: &Error) -> bool {
        error.message() == WITHHELD
    }
}

/// One environment's tokens, keys and audit log. A copy outside a project has them in the working folder.
pub struct Site(Arc<State>);

impl Site {
    pub fn of(project: &Project) -> Self {
        Self(project.state.clone())
    }

    pub fn open(around: &Surroundings) -> Result<Self> {
        let home = around.project()?.map_or_else(Home::of_working_folder, |project| Ok(project.home()))?;
        let absent = || {
            Error::usage("there is no project here, and nothing was protected from this folder")
                .hint("run it where the step runs, or name that folder with `--project`")
        };
        home.state.map(Self).ok_or_else(absent)
    }

    /// A token without what comes with it from a spreadsheet or a file.
    pub fn trimmed(text: &str) -> &str {
        text.trim_matches([' ', '\t', '\r', '"', '\u{feff}'])
    }

    /// The value that each token or encrypted text stands for. `None` for one that is not of this environment.
    pub fn reveal(&self, texts: &[&str], asker: &Asker) -> Result<Vec<Option<String>>> {
        let (starts, ids): (Vec<&[u8]>, Vec<&[u8]>) = texts.iter().map(|text| split_reference(text.as_bytes())).unzip();
        let found = Protection::open(self.0.clone())?.reveal(&ids)?;
        for (ids, found) in ids.chunks(AUDITED_AT_ONCE).zip(found.chunks(AUDITED_AT_ONCE)) {
            // What is not recognised may be a clear value that was given by mistake.
            let revealed = ids.iter().zip(found).filter(|(_, value)| value.is_some());
            let what: Vec<String> = revealed
                .map(|(id, _)| String::from_utf8_lossy(&id[..id.len().min(AUDITED_BYTES)]).into_owned())
                .collect();
            let count = what.len() as u64;
            self.0.audit(asker, "reveal", what, count)?;
        }
        let whole = |(start, value): (&[u8], Option<Vec<u8>>)| {
            Some(String::from_utf8_lossy(&[start, &value?].concat()).into_owned())
        };
        Ok(starts.into_iter().zip(found).map(whole).collect())
    }

    /// The latest error from which values were withheld, with them.
    pub fn withheld_error(&self, asker: &Asker) -> Result<String> {
        let mut message = None;
        self.0.change(WITHHELD_ERROR, &mut |kept| {
            message = kept;
            Ok(None)
        })?;
        let message = message.ok_or_else(|| Error::usage("no error has had values withheld in this environment"))?;
        self.0.audit(asker, "reveal an error", Vec::new(), 1).map(|()| message.expose().to_owned())
    }

    /// Oldest first.
    pub fn audit_log(&self) -> Result<Vec<AuditEntry>> {
        self.0.audit_log()
    }
}
