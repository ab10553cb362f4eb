//! A runner's state as the cursors of streams, and back.

use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use transship_connectors::singer::target::{Receiver, Stdout};
use transship_core::{Commit, Error, Mode, Notice, Position, Result, Target};
use transship_formats::singer::state_message;
use transship_transform::{Line, Ordinal};

use super::members::LeftOut;
use super::options_of;
use crate::cursor::Reached;
use crate::{Step, job};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    bookmarks: IndexMap<String, Bookmark>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Bookmark {
    replication_key: Option<String>,
    replication_key_value: Value,
    /// The whole cursor, which also knows the rows at its boundary. It is a text, so that no runner merges two.
    #[serde(skip_serializing_if = "Option::is_none")]
    transship_v1: Option<String>,
}

impl Bookmark {
    fn of(cursor: Reached) -> Result<Self> {
        let spelt = |value: Ordinal| match (value.line, value.to_string()) {
            (Line::Moments, text) => json!(text.replace(' ', "T") + "Z"),
            // A runner would round any other number.
            (Line::Numbers, text) => text.parse::<i64>().map_or_else(|_| json!(text), Value::from),
        };
        Ok(Self {
            replication_key: Some(cursor.column.clone()),
            replication_key_value: cursor.value().map(spelt).unwrap_or_default(),
            transship_v1: Some(serde_json::to_string(&cursor.portable()).map_err(Error::system)?),
        })
    }

    /// A value that a person or another tap has written wins over our own cursor.
    fn cursor(&self, column: &str) -> Option<Reached> {
        let value = match &self.replication_key_value {
            Value::String(text) => Ordinal::parse(text.as_bytes()),
            other => Ordinal::parse(other.to_string().as_bytes()),
        };
        let own = self.transship_v1.as_ref().and_then(|json| serde_json::from_str::<Reached>(json).ok());
        let cursor = own.filter(|own| own.value() == value).or_else(|| Some(Reached::starting_at(column, value?)));
        cursor.filter(|_| self.replication_key.as_ref().is_none_or(|key| key.to_lowercase() == column.to_lowercase()))
    }
}

pub struct Bookmarks {
    pub state: Mutex<State>,
    /// It has the replication keys.
    pub step: Step,
    pub left_out: LeftOut,
}

impl Bookmarks {
    pub fn send_state(&self) -> Result<()> {
        Stdout.send(&state_message(&json!(*self.state.lock())))
    }
}

impl Receiver for Bookmarks {
    fn send(&self, lines: &[u8]) -> Result<()> {
        Stdout.send(self.left_out.taken_from(lines)?.as_deref().unwrap_or(lines))
    }

    fn recall(&self, target: &Target) -> Result<(Option<Position>, bool)> {
        let (state, name) = (self.state.lock(), target.name.to_string());
        let kept = state.bookmarks.get(&name).zip(options_of(&self.step, &name).cursor.as_ref());
        let position = kept.and_then(|(bookmark, key)| bookmark.cursor(key)).map(job::position_at).transpose()?;
        Ok((position, target.mode == Some(Mode::Replace)))
    }

    fn confirm(&self, commits: &[Commit]) -> Result<Vec<Notice>> {
        for Commit { load, position, .. } in commits {
            if let Some(cursor) = position.as_ref().and_then(job::cursor_of) {
                self.state.lock().bookmarks.insert(load.target.name.to_string(), Bookmark::of(cursor)?);
            }
        }
        Ok(Vec::new())
    }
}
