//! The file that keeps an owner's positions in a folder alive. Removing it forgets them all in one write.
//!
//! It is written before the commit, and counts only together with something that the commit's deciding write brings.

use serde::{Deserialize, Serialize};
use transship_core::{Position, Result, id};

use super::disk::OnPath;
use super::storage::Location;
use super::versioned::{self, FORMAT};
use crate::fault::{self, Point};

#[derive(Default, Serialize, Deserialize)]
struct Content {
    format: u32,
    /// A position in a manifest counts if it names this.
    token: String,
    /// A single file has no manifest, so its positions are here, each with the identity of the file that it is for.
    positions: Vec<(String, Position)>,
}

pub struct Marker(Location);

impl Marker {
    pub fn new(folder: &Location, owner: &str) -> Self {
        Self(folder.join(format!(".transship-position-{owner}")))
    }

    fn read(&self) -> Result<Option<Content>> {
        self.0.read()?.map(|bytes| versioned::parse(&bytes, &self.0)).transpose()
    }

    /// `place` moves the draft to its name.
    fn write(&self, content: &Content, draft: &Location, place: impl Fn() -> Result<bool>) -> Result<()> {
        draft.write(versioned::print(content)?.as_bytes()).on("write", &self.0)?;
        self.0.storage.sync(std::slice::from_ref(&draft.path))?;
        place()?;
        self.0.storage.sync(&[self.0.parent().path])?;
        fault::pass(Point::Marked);
        Ok(())
    }

    pub fn token(&self) -> Result<Option<String>> {
        Ok(self.read()?.map(|content| content.token))
    }

    /// The token, from a marker that is made if there is none.
    pub fn require_token(&self, draft: &Location) -> Result<Option<String>> {
        if let Some(token) = self.token()? {
            return Ok(Some(token));
        }
        let content = Content { format: FORMAT, token: id::random()?, positions: Vec::new() };
        self.write(&content, draft, || self.0.storage.claim(&draft.path, &self.0.path))?;
        self.token()
    }

    pub fn position(&self, identity: Option<&str>) -> Result<Option<Position>> {
        let mut positions = self.read()?.unwrap_or_default().positions.into_iter();
        Ok(positions.find(|(proof, _)| Some(&**proof) == identity).map(|(_, position)| position))
    }

    /// Notes the position of a file that is about to replace the `current` one, whose own stays in case it never does.
    pub fn record(&self, next: (String, Position), current: Option<&str>, draft: &Location) -> Result<()> {
        let mut content = Content { format: FORMAT, ..self.read()?.unwrap_or_default() };
        content.positions.retain(|(proof, _)| Some(&**proof) == current);
        content.positions.push(next);
        self.write(&content, draft, || self.0.storage.rename(&draft.path, &self.0.path))
    }

    /// Not synced: the process must end as soon after this as it can, since a kill in between looks like success.
    pub fn remove(&self) -> Result<()> {
        self.0.remove()
    }
}
