//! What a step with `protect` or `reveal` has from its start to its end: the keys, and the last word on all that it says.

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use transship_connectors::singer::program::{Log, LogLine};
use transship_core::{Envelope, Error, Kind, Memory, Position, Result};
use transship_store::Protection;
use transship_transform::Patterns;

use super::Censor;
use super::verdict::Account;
use crate::home::Home;
use crate::run::Run;
use crate::{Engine, Mask, Progress, Report, Step};

/// The name under which the state keeps the latest error in full.
pub const WITHHELD_ERROR: &str = "withheld error 1";

pub struct Custody {
    home: Home,
    pub(super) mask: Mask,
    keys: OnceLock<Result<Protection>>,
    censor: RwLock<Censor>,
    /// The paths whose rules the step or a pattern gives.
    pub(super) shared_paths: HashSet<String>,
    accounts: Mutex<IndexMap<String, Account>>,
    known_columns: Mutex<Option<BTreeSet<String>>>,
}

impl fmt::Debug for Custody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Custody")
    }
}

/// A position as a destination gets it, since it has cursor values and hashes of rows and files.
#[derive(Serialize, Deserialize)]
struct Sealed {
    #[serde(rename = "sealed:1")]
    text: String,
}

/// Does the work with a custody, which the steps that are made of this one share, and censors its report.
pub fn in_custody<T>(
    engine: &Engine,
    step: &Step,
    (home, progress): (&Home, &Progress),
    work: impl FnOnce(&mut Run) -> Result<T>,
) -> (Report, Option<T>) {
    let of_patterns = step.streams.iter().filter(|(name, _)| Patterns::is_pattern(name)).map(|(_, own)| own);
    let shared = of_patterns.chain([&step.options]).filter_map(|own| own.rules()).flat_map(|rules| &rules.listed);
    let custody = Arc::new(Custody {
        home: home.clone(),
        mask: step.mask.clone(),
        keys: OnceLock::new(),
        censor: Censor::of_settings(&format!("{step:?}")).into(),
        shared_paths: shared.map(|listed| listed.path.clone()).collect(),
        accounts: Mutex::default(),
        known_columns: Mutex::default(),
    });
    let (report, result) =
        engine.with_run(&Step { custody: Some(custody.clone()), ..step.clone() }, home, progress, work);
    (custody.release(report), result)
}

impl Custody {
    /// Outside a project, it makes a state in the working folder.
    pub(crate) fn keys(&self) -> Result<&Protection> {
        self.keys.get_or_init(|| Protection::open(self.home.state_or_new()?)).as_ref().map_err(Error::clone)
    }

    pub(super) fn allow_names(&self, names: &[&str]) {
        names.iter().for_each(|name| self.censor.write().allow_name(name));
    }

    pub(super) fn account<T>(&self, stream: &str, change: impl FnOnce(&mut Account) -> T) -> T {
        change(self.accounts.lock().entry(stream.to_owned()).or_default())
    }

    /// Adds to the listed columns that the source has ever had, and gives them all.
    pub(super) fn remember_columns(&self, source: &str, seen: Vec<String>) -> Result<BTreeSet<String>> {
        let mut known = self.known_columns.lock();
        if known.as_ref().is_none_or(|known| seen.iter().any(|name| !known.contains(name))) {
            self.keys()?.state().change(&format!("protected columns 1 {source}"), &mut |kept| {
                let all: &mut BTreeSet<String> =
                    known.insert(kept.and_then(|kept| serde_json::from_str(kept.expose()).ok()).unwrap_or_default());
                let count = all.len();
                all.extend(seen.iter().cloned());
                (all.len() > count)
                    .then(|| serde_json::to_string(all).map(Into::into).map_err(Error::system))
                    .transpose()
            })?;
        }
        Ok(known.clone().unwrap_or_default())
    }

    pub(crate) fn seal(&self, position: &str) -> Result<String> {
        serde_json::to_string(&Sealed { text: self.keys()?.seal(position)? }).map_err(Error::system)
    }

    /// `None` if it is sealed, and not by this custody's keys.
    pub(crate) fn unseal(custody: Option<&Self>, Position(position): &Position) -> Result<Option<String>> {
        let Ok(Sealed { text }) = serde_json::from_str(position) else { return Ok(Some(position.clone())) };
        Ok(custody.map(Self::keys).transpose()?.and_then(|keys| keys.unseal(&text)))
    }

    /// No rule says what is in a header or an id.
    pub(crate) fn envelope(&self, of: &Envelope) -> Result<Envelope> {
        Ok(Envelope { id: self.keys()?.message_id(&of.id), headers: String::new() })
    }

    /// For what taps and other programs log.
    pub(crate) fn censored(self: &Arc<Self>, log: Log) -> Log {
        let custody = self.clone();
        Arc::new(move |line| {
            log(&LogLine { program: line.program, message: &custody.censor.read().apply(line.message), metric: None });
        })
    }

    fn release(&self, mut report: Report) -> Report {
        let (accounts, mut censor) = (self.accounts.lock(), self.censor.write());
        [&report.from, &report.to].into_iter().for_each(|label| censor.allow_place(label));
        for stream in &mut report.streams {
            stream.protection = accounts.get(&stream.name).and_then(Account::verdict);
            stream.columns.keys().chain([&stream.name]).for_each(|name| censor.allow_name(name));
        }
        for sampled in &mut report.samples {
            let table = sampled.to_string();
            let told = report.notices.iter_mut().filter(|notice| notice.message == table);
            told.for_each(|notice| notice.message.truncate(table.find('\n').unwrap_or(table.len())));
            sampled.scores.clear();
        }
        // Why a column was read as text is of no use unless it leaves so.
        let is_kept = |column: &String| {
            let mut fates = report.streams.iter().filter_map(|stream| stream.protection.as_ref()?.columns.get(column));
            fates.any(|rule| rule == "keep")
        };
        report.notices.retain(|notice| notice.text_column.as_ref().is_none_or(is_kept));
        report.notices.iter_mut().for_each(|notice| notice.message = censor.apply(&self.mask.apply(&notice.message)));
        report.failed_files.iter_mut().for_each(|name| *name = censor.apply(name));
        // A person is awaited only for an approval, or for the values of kept columns.
        if let Some(error) = report.error.take_if(|error| error.kind() != Kind::Waiting) {
            report.error = Some(self.withhold(error, &censor));
        }
        report
    }

    fn withhold(&self, error: Error, censor: &Censor) -> Error {
        // A secret is recognised only while it is whole.
        let error = error.rewritten(|text| self.mask.apply(text));
        let (whole, shown) = (error.to_string(), error.rewritten(|text| censor.apply(text)));
        let state = self.home.state.clone().or_else(|| Home::of_working_folder().ok()?.state);
        let keep = |state: &dyn Memory| state.change(WITHHELD_ERROR, &mut |_| Ok(Some(whole.clone().into())));
        match state {
            _ if shown.to_string() == whole => shown,
            Some(state) if keep(&*state).is_ok() => {
                shown.hint("values are withheld; on site, `transship reveal --error` shows the whole message")
            }
            _ => shown.hint("values are withheld, since the step has `protect`"),
        }
    }
}
