//! What is kept under one key, and the result that it makes.
//!
//! It is stored as the lengths of its JSON, its marks and its scrape, those three, and its result where that differs.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use transship_core::{Error, Result};
use transship_transform::patch::{Json, Pointer};

use super::command::Edit;
use super::rules::Rules;

pub const DELETED: &str = "_deleted";
const MOST_MARKS: usize = 100;
const LENGTHS_BYTES: usize = 12;

/// Who gave a command, and when.
#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Signature {
    pub id: String,
    pub author: Option<String>,
    /// In UTC, as ISO 8601.
    pub at: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Fix {
    pub signature: Signature,
    pub edit: Edit,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub headers: String,
    /// The place in [`Record::bases`] of the scrape that it was made for, once there is another.
    pub basis: Option<usize>,
}

/// Why a person should look at a record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = RecordFlag)]
pub struct Flag {
    /// The id of the fix that it is about.
    pub fix: Option<String>,
    pub why: String,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    #[default]
    Kept,
    /// A `forget` waits for its first scrape.
    Doomed,
    /// Its result is a tombstone.
    Forgotten,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub key: String,
    /// In seconds from 1970.
    pub scraped_at: u64,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub headers: String,
    /// The headers of the command that has made this form of it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cause: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fixes: Vec<Fix>,
    /// Each with the id of its fix, which may be yet to come.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub retractions: Vec<(String, Signature)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    bases: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<Flag>,
    #[serde(skip_serializing_if = "is_kept")]
    pub fate: Fate,
    /// The tombstone that was yet to leave when commands began to wait for a new scrape.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buried: Option<String>,
    /// Whether an earlier record with its key was.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_forgotten: bool,
    /// The [`super::rules::Scrape::mark`] of each of its latest scrapes.
    #[serde(skip)]
    pub marks: Vec<u64>,
    /// Empty while its commands wait.
    #[serde(skip)]
    pub scrape: Vec<u8>,
    /// Empty if it is the scrape.
    #[serde(skip)]
    result: Vec<u8>,
}

fn is_kept(fate: &Fate) -> bool {
    *fate == Fate::Kept
}

/// A record with its history, for a person.
#[derive(Debug, Serialize, Deserialize)]
pub struct Shown {
    pub key: String,
    /// `None` while its commands wait for it.
    pub scrape: Option<Box<RawValue>>,
    /// When the scrape last changed, in UTC as ISO 8601.
    pub scraped_at: Option<String>,
    pub headers: Option<Box<RawValue>>,
    pub fixes: Vec<ShownFix>,
    pub result: Option<Box<RawValue>>,
    pub flags: Vec<Flag>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ShownFix {
    pub id: String,
    pub author: Option<String>,
    pub at: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merge: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub headers: Option<Box<RawValue>>,
    pub retracted: Option<Signature>,
}

pub fn moment(seconds: u64) -> String {
    humantime::format_rfc3339_seconds(std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds)).to_string()
}

/// Within JSON a line end can only be white space.
pub fn one_line(json: &[u8]) -> impl Iterator<Item = u8> {
    json.iter().map(|byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { *byte })
}

impl Record {
    pub fn decode(mut bytes: Vec<u8>) -> Result<Self> {
        let damaged = || Error::system("a kept record is damaged").hint("restore the state from a backup");
        let ([own, marks, scrape, ..], _) = bytes.as_chunks::<4>() else { return Err(damaged()) };
        let mut rest = &bytes[LENGTHS_BYTES..];
        let [own, marks, scrape] = [own, marks, scrape]
            .map(|length| rest.split_off(..u32::from_be_bytes(*length) as usize).ok_or_else(damaged));
        let record: Self = serde_json::from_slice(own?).map_err(|_| damaged())?;
        let marks = marks?.as_chunks().0.iter().copied().map(u64::from_be_bytes).collect();
        let (length, result) = (scrape?.len(), rest.to_vec());
        bytes.truncate(bytes.len() - result.len());
        bytes.drain(..bytes.len() - length);
        Ok(Self { marks, scrape: bytes, result, ..record })
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let marks = size_of_val(&self.marks[..]);
        let mut bytes = Vec::with_capacity(marks + self.scrape.len() + self.result.len() + self.headers.len() + 128);
        bytes.extend([0; LENGTHS_BYTES]);
        serde_json::to_writer(&mut bytes, self).map_err(Error::system)?;
        let lengths = [bytes.len() - LENGTHS_BYTES, marks, self.scrape.len()];
        let [own, marks, scrape] = lengths.map(|length| u32::try_from(length).map_err(Error::system));
        bytes[..LENGTHS_BYTES].copy_from_slice([own?, marks?, scrape?].map(u32::to_be_bytes).as_flattened());
        bytes.extend(self.marks.iter().flat_map(|mark| mark.to_be_bytes()));
        bytes.extend_from_slice(&self.scrape);
        bytes.extend_from_slice(&self.result);
        Ok(bytes)
    }

    /// Says whether the mark is new.
    pub fn see(&mut self, mark: u64) -> bool {
        let is_new = !self.marks.contains(&mark);
        self.marks.extend(is_new.then_some(mark));
        self.marks.drain(..self.marks.len().saturating_sub(MOST_MARKS));
        is_new
    }

    pub fn new(key: &str) -> Self {
        Self { key: key.to_owned(), ..Self::default() }
    }

    /// Its result has only the key's members, and `"_deleted": true`.
    pub fn tombstone(key: &str, scrape: &[u8], rules: &Rules) -> Result<Self> {
        let (today, mut body) = (rules.upgraded_text(scrape).unwrap_or(scrape.into()), Json::object());
        for field in &rules.key {
            body.insert(field.path(&today), &field.of(&today).map_or_else(|| Ok(Json::string(key)), Json::parse)?);
        }
        body.insert(&[DELETED.to_owned()], &Json::Scalar(true.to_string()));
        let result = body.to_string().into_bytes();
        Ok(Self { fate: Fate::Forgotten, result, ..Self::new(key) })
    }

    /// A tombstone becomes a record that waits for its scrape.
    pub fn revived(self) -> Self {
        let buried = || Some(String::from_utf8_lossy(&self.result).into_owned());
        if self.fate == Fate::Forgotten { Self { buried: buried(), ..Self::new(&self.key) } } else { self }
    }

    pub fn has_fix(&self, id: &str) -> bool {
        self.fixes.iter().any(|fix| fix.signature.id == id)
    }

    pub fn is_scraped(&self) -> bool {
        !self.scrape.is_empty()
    }

    /// Whether there is anything to show.
    pub fn has_something(&self) -> bool {
        self.is_scraped() || !self.fixes.is_empty()
    }

    pub fn result(&self) -> &[u8] {
        if self.result.is_empty() { &self.scrape } else { &self.result }
    }

    pub fn into_result(self) -> Vec<u8> {
        if self.result.is_empty() { self.scrape } else { self.result }
    }

    pub fn retraction(&self, id: &str) -> Option<&Signature> {
        self.retractions.iter().find(|(of, _)| of == id).map(|(_, signature)| signature)
    }

    /// The fixes that were made for the scrape so far keep it, to be compared with.
    pub fn replace_scrape(&mut self, scrape: &[u8]) {
        let earlier = std::mem::replace(&mut self.scrape, scrape.to_vec());
        self.buried = None;
        if !earlier.is_empty() && self.fixes.iter().any(|fix| fix.basis.is_none()) {
            self.fixes.iter_mut().for_each(|fix| fix.basis = fix.basis.or(Some(self.bases.len())));
            self.bases.push(String::from_utf8_lossy(&earlier).into_owned());
        }
    }

    /// Works out its result and its flags, and says whether the result has changed.
    pub fn settle(&mut self, rules: &Rules) -> bool {
        let (mut result, mut flags) = (Vec::new(), Vec::new());
        if self.is_scraped() && (rules.has_upgrades() || !self.fixes.is_empty()) {
            match self.corrected(rules, &mut flags) {
                Ok(corrected) => result = corrected.map(|json| json.to_string().into_bytes()).unwrap_or_default(),
                Err(error) => flags.push(Flag { fix: None, why: format!("it cannot be fixed: {}", error.message()) }),
            }
        }
        self.flags = flags;
        std::mem::replace(&mut self.result, result) != self.result
    }

    /// `None` if that is the scrape as it is.
    fn corrected(&self, rules: &Rules, flags: &mut Vec<Flag>) -> Result<Option<Json>> {
        let scrape = Json::parse(&self.scrape)?;
        let mut today = scrape.clone();
        flags.extend(rules.upgrade(&mut today).into_iter().map(|why| Flag { fix: None, why }));
        let (mut result, mut applied) = (today.clone(), Vec::new());
        let flag = |fix: &Fix, why: String| Flag { fix: Some(fix.signature.id.clone()), why };
        for fix in self.fixes.iter().filter(|fix| self.retraction(&fix.signature.id).is_none()) {
            let correction = rules.correct(fix.edit.correction()?);
            let keeps_key = |fixed: Json| match rules.key_of(fixed.to_string().as_bytes()) {
                Ok(key) if key == self.key => Ok(fixed),
                _ => Err(Error::data("it would change the key")),
            };
            match correction.applied(&result).and_then(keeps_key) {
                Ok(fixed) => {
                    result = fixed;
                    applied.push((fix, correction.touched()));
                }
                Err(error) => flags.push(flag(fix, format!("it does not apply: {}", error.message()))),
            }
        }
        for (at, (fix, touched)) in applied.iter().enumerate() {
            let Some(Ok(basis)) =
                fix.basis.and_then(|basis| self.bases.get(basis)).map(|own| rules.upgraded(own.as_bytes()))
            else {
                continue;
            };
            let is_open = |place: &&Pointer| {
                let (now, mut later) = (today.at(&place.0), applied[at + 1..].iter().flat_map(|(_, touched)| touched));
                now != basis.at(&place.0) && now != result.at(&place.0) && !later.any(|own| place.0.starts_with(&own.0))
            };
            let changed: Vec<String> = touched.iter().filter(is_open).map(Pointer::to_string).collect();
            if !changed.is_empty() {
                flags.push(flag(fix, format!("the source has since changed {}", changed.join(", "))));
            }
        }
        Ok((result != scrape).then_some(result))
    }

    pub fn shown(&self) -> Shown {
        let raw = |json: &[u8]| RawValue::from_string(String::from_utf8(one_line(json).collect()).ok()?).ok();
        let headers = |text: &str| {
            raw(text.as_bytes()).and_then(|_| raw(crate::rejects::plain_headers(text).to_string().as_bytes()))
        };
        let fix = |fix: &Fix| {
            let Signature { id, author, at, reason } = fix.signature.clone();
            let (merge, patch) = match fix.edit.clone() {
                Edit::Merge(json) => (Some(json), None),
                Edit::Patch(json) => (None, Some(json)),
            };
            ShownFix {
                retracted: self.retraction(&id).cloned(),
                id,
                author,
                at,
                reason,
                merge,
                patch,
                headers: headers(&fix.headers),
            }
        };
        Shown {
            key: self.key.clone(),
            scrape: raw(&self.scrape),
            scraped_at: self.is_scraped().then(|| moment(self.scraped_at)),
            headers: headers(&self.headers),
            fixes: self.fixes.iter().map(fix).collect(),
            result: raw(self.result()),
            flags: self.flags.clone(),
        }
    }
}
