//! How far a stream of messages has come. A destination keeps it as it does a tap's bookmark.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use transship_core::{Error, Position, Result, id};

use crate::singer::{Bookmark, Portion};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reached {
    #[serde(rename = "position:1")]
    pub position: Option<Position>,
    /// For a merge, the columns that messages have had. A later message of a key that lacks one empties it.
    pub columns: IndexSet<String>,
    /// That of the last commit, or 0.
    #[serde(skip)]
    pub number: u64,
    /// When `state reset` last asked for everything to be read again.
    #[serde(skip)]
    pub reset: i64,
    /// A retry's token. It moves no position.
    #[serde(skip)]
    pub retry: Option<String>,
}

impl Reached {
    pub fn of(bookmark: Option<&Bookmark>, reset: i64) -> Self {
        let kept = bookmark.and_then(|bookmark| serde_json::from_str(bookmark.checkpoint.state.as_ref()?).ok());
        Self { number: bookmark.map_or(0, |bookmark| bookmark.checkpoint.number), reset, ..kept.unwrap_or_default() }
    }

    pub fn for_retry(token: &str) -> Self {
        Self { retry: Some(token.to_owned()), ..Self::default() }
    }

    /// For the commit that reaches `position`. One that `is_exclusive` fails if another run has committed meanwhile.
    pub fn portion(&self, position: Option<&Position>, is_exclusive: bool) -> Result<Portion> {
        let state = Self { position: position.cloned(), columns: self.columns.clone(), ..Self::default() };
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        let mut bookmark = Bookmark { reset: self.reset, ..Bookmark::default() };
        bookmark.checkpoint.number = now.max(self.number + 1);
        bookmark.checkpoint.state = Some(serde_json::to_string(&state).map_err(Error::system)?);
        let shown = position.filter(|_| is_exclusive).map(|position| position.0.clone());
        Ok(Portion { bookmark, follows: is_exclusive.then_some(self.number), shown, ..Portion::default() })
    }

    /// What the next commit's rejects are kept under. After a crash, the same messages take their own place.
    pub fn tag(&self) -> Result<String> {
        if self.number == 0 { id::random() } else { Ok(format!("messages {}", self.number)) }
    }
}
