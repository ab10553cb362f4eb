//! Reads a stream again, for the sake of links in its rows that have expired.

use std::collections::hash_map::Entry;
use std::time::Instant;

use transship_core::{Error, Result};

use super::ApiSource;
use super::shelf::{Page, Shelf};

/// A second read serves for so many times as long as it took, which bounds the share of time spent on them.
const LIFETIMES: u32 = 4;

pub struct Snapshot {
    shelf: Shelf,
    pages: Vec<Page>,
    stale_at: Instant,
}

impl ApiSource {
    /// Hands `visit` the JSON rows until it wants no more: those beyond the cursor, and then all.
    pub fn read_again(&self, stream: &str, visit: &mut dyn FnMut(&str) -> bool) -> Result<()> {
        let Some(index) = self.plans.iter().position(|plan| plan.name == stream && plan.endpoint.export.is_none())
        else {
            return Ok(());
        };
        let bound = self.fetched.lock().keys().filter(|(at, _)| *at == index).find_map(|(_, bound)| bound.clone());
        let mut snapshots = self.snapshots.lock();
        snapshots.retain(|_, snapshot| snapshot.stale_at > Instant::now());
        for bound in bound.map(Some).into_iter().chain([None]) {
            let Snapshot { shelf, pages, .. } = match snapshots.entry((index, bound.clone())) {
                Entry::Occupied(recent) => recent.into_mut(),
                Entry::Vacant(free) => {
                    let (started, shelf) = (Instant::now(), Shelf::passing(&self.context));
                    let pages = self.fetch(&shelf, &self.plans[index], bound.as_deref())?;
                    free.insert(Snapshot { shelf, pages, stale_at: Instant::now() + started.elapsed() * LIFETIMES })
                }
            };
            for block in pages.iter().filter(|page| page.file.is_none()).flat_map(|page| &page.blocks) {
                if !String::from_utf8(shelf.get(*block)?).map_err(Error::system)?.lines().all(&mut *visit) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
