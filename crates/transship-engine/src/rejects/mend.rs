//! Rejects as rows again: exported for mending, taken back, and made ready for another try.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use transship_core::{Envelope, Error, Kind, Nested, Result, UNREAD, WHOLE_ROW, Wishes};
use transship_formats::value::{self, Renderer, number::Number};
use transship_store::{KeptReject, State, StreamId};
use transship_transform::patch::Json;

use super::{Held, Reject};
use crate::sources::Listed;

/// The columns that an export puts before a row's own.
const ID: &str = "_reject";
const VERSION: &str = "_mended";
const NOTES: [&str; 8] = [ID, "_stream", "_error", "_column", "_at", "_message_id", "_headers", VERSION];

pub type Row = IndexMap<String, Box<RawValue>>;

/// What is kept of the mending that comes before a retry.
#[derive(Serialize, Deserialize)]
pub struct Mended {
    version: u32,
    /// Who did so last.
    pub by: String,
    /// The row as it was set aside.
    pub original: String,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct TakenBack {
    /// The rejects that the file names.
    pub ids: Vec<i64>,
    /// How many of them it has changed.
    pub mended: usize,
}

fn raw(value: &impl serde::Serialize) -> Result<Box<RawValue>> {
    to_raw_value(value).map_err(Error::system)
}

fn text(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).ok()
}

/// Within JSON a line end can only be white space.
fn line(row: &Row) -> Result<String> {
    serde_json::to_string(row).map(|line| line.replace(['\n', '\r'], " ") + "\n").map_err(Error::system)
}

/// A row's own column that is named like a note gets another underscore in an export.
fn is_like_note(name: &str) -> bool {
    name.starts_with('_') && NOTES.iter().any(|note| note[1..] == *name.trim_start_matches('_'))
}

/// The number, boolean, object or list that a text spells.
fn spelt(text: String) -> Option<Box<RawValue>> {
    match value::boolean(text.as_bytes()) {
        Some(boolean) => raw(&boolean).ok(),
        None if text.starts_with(['{', '[']) || Number::parse(text.as_bytes()).is_some() => {
            RawValue::from_string(text).ok()
        }
        None => None,
    }
}

/// A spreadsheet gives the number 1.50 back as 1.5.
fn is_respelt(earlier: &RawValue, text: &str) -> bool {
    let number = |text: &str| Number::parse(text.as_bytes()).and_then(|_| Json::parse(text.as_bytes()).ok());
    number(earlier.get()).zip(number(text)).is_some_and(|(earlier, now)| earlier.has_value_of(&now))
}

impl Reject {
    pub fn of(kept: &KeptReject) -> Result<Self> {
        serde_json::from_slice(&kept.content).map_err(Error::system)
    }

    pub fn content(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self).map_err(Error::system)
    }

    pub fn values(row: &str) -> Result<Row> {
        serde_json::from_str(row).or_else(|_| Ok(Row::from([(UNREAD.to_owned(), raw(&row)?)])))
    }

    pub fn version(&self) -> u32 {
        self.mended.as_ref().map_or(0, |mended| mended.version)
    }

    /// Nobody signs a mend that is retried at once.
    pub fn mend(&mut self, row: String, by: Option<&str>) {
        let (version, earlier) = (self.version().saturating_add(1), std::mem::replace(&mut self.row, row));
        if let Some(by) = by {
            let original = self.mended.take().map_or(earlier, |mended| mended.original);
            self.mended = Some(Mended { version, by: by.to_owned(), original });
        }
    }

    /// The row under notes on why it was set aside.
    pub fn exported(&self, kept: &KeptReject) -> Result<String> {
        let notes = [raw(&kept.id)?, raw(&kept.stream.stream)?, raw(&self.error)?, raw(&self.column)?, raw(&self.at)?];
        let of_message = |Envelope { id, headers }: &Envelope| [raw(id), raw(&super::plain_headers(headers))];
        let of_message = self.envelope.iter().flat_map(of_message).collect::<Result<Vec<_>>>()?;
        let mut row: Row = NOTES.map(str::to_owned).into_iter().zip(notes.into_iter().chain(of_message)).collect();
        let own = |(name, value): (String, _)| (if is_like_note(&name) { format!("_{name}") } else { name }, value);
        row.extend(self.mended.as_ref().map(|own| raw(&own.version)).transpose()?.map(|raw| (VERSION.to_owned(), raw)));
        row.extend(Self::values(&self.row)?.into_iter().map(own));
        line(&row)
    }

    /// The row as a JSON line. `None` if its values still cannot be told apart.
    pub fn to_retry(&self) -> Result<Option<String>> {
        let mut row = Self::values(&self.row)?;
        if let Some(unread) =
            row.shift_remove(UNREAD).and_then(|value| text(&value)).filter(|text| !text.trim().is_empty())
        {
            let Ok(mended) = serde_json::from_str(&unread) else { return Ok(None) };
            row = mended;
        }
        if row.values().all(|value| value.get() == "null") && self.row.contains(UNREAD) {
            return Ok(None);
        }
        for (_, value) in row.iter_mut().filter(|(name, _)| self.shape.columns.get(*name) == Some(&Held::Typed)) {
            *value = text(value).and_then(spelt).unwrap_or(value.clone());
        }
        line(&row).map(Some)
    }

    /// Its row with other values, unless they change nothing. `is_text` says that they are all text, as in CSV.
    pub fn with_values(&self, row: Row, is_text: bool) -> Result<Option<String>> {
        let mut values = Self::values(&self.row)?;
        let (was_unread, before) = (values.contains_key(UNREAD), line(&values)?);
        for (name, value) in row {
            let plain = |value: &RawValue| text(value).unwrap_or_else(|| value.get().to_owned());
            let is_same = |earlier: &RawValue| {
                let is_spelt_alike = [plain(earlier), earlier.get().to_owned()].contains(&plain(&value));
                is_text && value.get() != "null" && (is_spelt_alike || is_respelt(earlier, &plain(&value)))
            };
            match (values.get(&name), self.shape.columns.get(&name)) {
                // An export has the columns of all its rejects.
                (None, _) if value.get() == "null" => {}
                (Some(earlier), _) if is_same(earlier) => {}
                (None, None)
                    if !(self.is_message()
                        || self.shape.columns.contains_key(WHOLE_ROW)
                        || (was_unread && self.shape.columns.is_empty())) =>
                {
                    return Err(Error::usage(format!("a column {name:?} is given, which the rejects have not"))
                        .hint("remove it"));
                }
                (_, Some(Held::Json)) if is_text => {
                    drop(values.insert(name, text(&value).and_then(spelt).unwrap_or(value)))
                }
                _ => drop(values.insert(name, value)),
            }
        }
        line(&values).map(|after| (after != before).then_some(after))
    }
}

fn number<T: std::str::FromStr>(row: &Row, note: &str) -> Option<T> {
    row.get(note)?.get().trim_matches('"').trim().parse().ok()
}

fn without_notes(row: Row) -> Row {
    let own = row.into_iter().filter(|(name, _)| !NOTES.contains(&name.as_str()));
    own.map(|(name, value)| (if is_like_note(&name) { name[1..].to_owned() } else { name }, value)).collect()
}

/// Puts the rows of a mended export in the place of the rejects that they name, all or none.
pub fn take_back(
    state: &State,
    listed: &Listed,
    by: Option<&str>,
    mut admit: impl FnMut(&StreamId, &Reject) -> Result<()>,
) -> Result<TakenBack> {
    let (mut ids, mut mended) = (Vec::new(), IndexMap::new());
    let mut take = |line: &[u8], is_text: bool| {
        let row: Row = serde_json::from_slice(line).map_err(Error::data)?;
        let id: i64 = number(&row, ID).ok_or_else(|| {
            Error::usage(format!("a row has no number in the column {ID}"))
                .hint("keep that column as it is")
                .hint("start from `transship rejects export`")
        })?;
        let unknown =
            || Error::usage(format!("there is no reject {id}")).hint("it may have been retried; export them again");
        let mut kept = state.reject(id)?.ok_or_else(unknown)?;
        let (mut reject, version) = (Reject::of(&kept)?, number(&row, VERSION).unwrap_or(0u32));
        admit(&kept.stream, &reject)?;
        ids.push(id);
        // The retry that follows finishes an interrupted one first, whose rows may have landed as they are.
        let is_fixed = kept.is_being_retried && by.is_none();
        let Some(row) = reject.with_values(without_notes(row), is_text)?.filter(|_| !is_fixed) else { return Ok(()) };
        if let Some(other) = reject.mended.as_ref().filter(|own| own.version != version && Some(own.by.as_str()) != by)
        {
            let why = format!("{} has mended the reject {id} since this file was made", other.by);
            return Err(Error::new(Kind::Superseded, why).hint("take its row out, or export them again"));
        }
        reject.mend(row, by);
        kept.content = reject.content()?;
        mended.insert(id, kept);
        Ok(())
    };
    for stream in &listed.streams {
        let mut reading =
            listed.source.open(stream, &Wishes { verbatim: true, nested: Nested::Json, ..Wishes::default() })?;
        reading.settle(0)?;
        for split in reading.splits() {
            reading.read(&split, &mut |chunk| {
                let (objects, mut line) = (Renderer::objects(&chunk.rows)?, Vec::new());
                (0..chunk.rows.num_rows())
                    .try_for_each(|row| take(objects.get(row, &mut line).unwrap_or_default(), !reading.is_sparse()))
            })?;
        }
    }
    let mended: Vec<KeptReject> = mended.into_values().collect();
    state.mend_rejects(&mended).map(|()| TakenBack { ids, mended: mended.len() })
}
