//! Rejects as rows again: exported for mending, taken back, and made ready for another try.

use indexmap::IndexMap;
use serde_json::value::{RawValue, to_raw_value};
use transship_connectors::{Connection, Context};
use transship_core::{Envelope, Error, Nested, Result, UNREAD, WHOLE_ROW, Wishes};
use transship_formats::value::{self, Renderer, number::Number};
use transship_store::{KeptReject, State};

use super::{Held, Reject};

use crate::sources::Listed;

/// The columns that an export puts before a row's own.
const ID: &str = "_reject";
const NOTES: [&str; 7] = [ID, "_stream", "_error", "_column", "_at", "_message_id", "_headers"];

type Row = IndexMap<String, Box<RawValue>>;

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

impl Reject {
    pub fn of(kept: &KeptReject) -> Result<Self> {
        serde_json::from_slice(&kept.content).map_err(Error::system)
    }

    fn values(&self) -> Result<Row> {
        serde_json::from_str(&self.row).or_else(|_| Ok(Row::from([(UNREAD.to_owned(), raw(&self.row)?)])))
    }

    /// The row under notes on why it was set aside.
    pub fn exported(&self, kept: &KeptReject) -> Result<String> {
        let notes = [raw(&kept.id)?, raw(&kept.stream.stream)?, raw(&self.error)?, raw(&self.column)?, raw(&self.at)?];
        let of_message = |Envelope { id, headers }: &Envelope| [raw(id), raw(&super::plain_headers(headers))];
        let of_message = self.envelope.iter().flat_map(of_message).collect::<Result<Vec<_>>>()?;
        let mut row: Row = NOTES.map(str::to_owned).into_iter().zip(notes.into_iter().chain(of_message)).collect();
        let own = |(name, value): (String, _)| (if is_like_note(&name) { format!("_{name}") } else { name }, value);
        row.extend(self.values()?.into_iter().map(own));
        line(&row)
    }

    /// The row as a JSON line. `None` if its values still cannot be told apart.
    pub fn to_retry(&self) -> Result<Option<String>> {
        let mut row = self.values()?;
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

    /// Takes the values of a row of an export. `is_text` says that its cells are all text, as in CSV.
    fn mended(self, mut row: Row, is_text: bool) -> Result<Self> {
        let mut values = self.values()?;
        let was_unread = values.contains_key(UNREAD);
        row.retain(|name, _| !NOTES.contains(&name.as_str()));
        for (name, value) in row {
            let name = if is_like_note(&name) { name[1..].to_owned() } else { name };
            let plain = |value: &RawValue| text(value).unwrap_or_else(|| value.get().to_owned());
            let is_same = |earlier: &RawValue| {
                is_text && [plain(earlier), earlier.get().to_owned()].contains(&plain(&value)) && value.get() != "null"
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
                    return Err(Error::usage(format!("the export has a column {name:?}, which its rejects have not"))
                        .hint("remove it"));
                }
                (_, Some(Held::Json)) if is_text => {
                    drop(values.insert(name, text(&value).and_then(spelt).unwrap_or(value)))
                }
                _ => drop(values.insert(name, value)),
            }
        }
        Ok(Self { row: line(&values)?, ..self })
    }
}

/// Puts the rows of a mended export in the place of the rejects that they name, and gives those numbers.
pub fn take_back(state: &State, file: &Connection, context: &Context) -> Result<Vec<i64>> {
    let (listed, mut mended) = (Listed::connect(file, context)?, Vec::new());
    let mut take = |line: &[u8], is_text: bool| {
        let row: Row = serde_json::from_slice(line).map_err(Error::data)?;
        let id: i64 = row.get(ID).and_then(|id| id.get().trim_matches('"').trim().parse().ok()).ok_or_else(|| {
            Error::usage(format!("a row has no number in the column {ID}"))
                .hint("start from `transship rejects export`")
        })?;
        let unknown =
            || Error::usage(format!("there is no reject {id}")).hint("it may have been retried; export them again");
        let reject = Reject::of(&state.reject(id)?.ok_or_else(unknown)?)?.mended(row, is_text)?;
        serde_json::to_vec(&reject).map(|content| mended.push((id, content))).map_err(Error::system)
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
    state.mend_rejects(&mended).map(|()| mended.iter().map(|(id, _)| *id).collect())
}
