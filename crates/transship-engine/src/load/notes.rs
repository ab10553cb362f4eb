//! What the state keeps of a step for people to look at: its approval, its sample and its verification.

use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;
use transship_core::{Error, Memory, Result, Secret};
use transship_store::State;

/// In UTC, as ISO 8601.
pub fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

pub trait Note: Serialize + DeserializeOwned {
    /// With the version of its JSON.
    const NAME: &str;

    /// `change` is given what is kept for the step of `owner`, and gives what is to be kept instead.
    fn change(state: &State, owner: &str, mut change: impl FnMut(Option<Self>) -> Option<Self>) -> Result<()> {
        state.change(&format!("{} {owner}", Self::NAME), &mut |kept| {
            let kept =
                kept.map(|json| serde_json::from_str::<Self>(json.expose())).transpose().map_err(Error::system)?;
            change(kept).map(|new| serde_json::to_string(&new).map(Secret::from)).transpose().map_err(Error::system)
        })
    }

    fn recall(state: &State, owner: &str) -> Result<Option<Self>> {
        let mut found = None;
        Self::change(state, owner, |kept| {
            found = kept;
            None
        })?;
        Ok(found)
    }

    fn keep(self, state: &State, owner: &str) -> Result<()> {
        let mut own = Some(self);
        Self::change(state, owner, |_| own.take())
    }
}
