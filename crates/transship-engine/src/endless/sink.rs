//! Where a step's messages go.

use std::sync::Arc;

use parking_lot::Mutex;
use transship_core::{Destination, Error, Result};

use crate::run::Run;
use crate::sources::Delivered;

/// A destination that stays open. Its streams take turns, since a database may have one lock for all.
pub struct Sink {
    pub destination: Box<dyn Destination>,
    pub to: Delivered,
    pub turn: Mutex<()>,
}

impl Sink {
    pub fn open(run: &mut Run) -> Result<Arc<Self>> {
        let (destination, to) = run.destination()?;
        if !to.abilities.stages_unseen && destination.outlet().is_none() && run.step.to.target.is_none() {
            return Err(Error::usage("messages go to a pipe only as JSON Lines, since they have no end")
                .hint("leave `--format` out, or write to a file or a folder"));
        }
        Ok(Arc::new(Self { destination, to, turn: Mutex::default() }))
    }
}
