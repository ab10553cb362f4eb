//! Rows are staged in a hidden collection. One update of the ledger decides them, and the server then moves them.
//!
//! That takes no transaction, so it is the same on a single server as on a replica set.

mod bytes;
mod collection;
mod document;
mod guests;
mod json;
mod land;
mod ledger;
mod loader;
mod value;

use std::collections::HashMap;

use arrow_schema::Field;
use parking_lot::Mutex;
use transship_core::{
    Abilities, Commit, Destination, Error, Fence, Kind, Load, Mode, Notice, Opened, Result, Stager, Target, id,
};

use self::collection::Collection;
use self::land::Lander;
use self::ledger::{Decision, Entry};
use self::loader::Loader;
use super::SYSTEM;
use super::server::Server;
use crate::fault::{self, Point};
use crate::sql;

pub struct Collections {
    server: Server,
    reads_extended_json: bool,
    /// By fence, for the rows that have no key.
    first_ids: Mutex<HashMap<String, u128>>,
}

fn check_name(name: &str) -> Result<()> {
    sql::refuse_reserved(name)?;
    if name.contains(['$', '\0']) || name.starts_with("system.") || name.starts_with('.') || name.len() > 190 {
        return Err(
            Error::usage(format!("MongoDB allows no collection called {name:?}")).hint("choose a name with `--as`")
        );
    }
    Ok(())
}

impl Collections {
    pub fn new(server: Server, reads_extended_json: bool) -> Self {
        Self { server, reads_extended_json, first_ids: Mutex::default() }
    }

    fn first_id(&self, load: &Load) -> Result<u128> {
        self.first_ids.lock().get(&load.fence.0).copied().ok_or_else(Error::cancelled)
    }

    fn create_staging(&self, load: &Load, name: &str) -> Result<()> {
        let collection = Collection::find(&self.server, &load.target.name.to_string())?;
        match load.is(Mode::Merge) {
            true => collection.create_plain(name),
            false => collection.create_strict(name, load.is(Mode::Replace)),
        }
    }

    fn loader<'a>(&'a self, load: &'a Load, part: usize, staging: String, first_id: u128) -> Box<dyn Stager + 'a> {
        let (server, reads_extended_json) = (&self.server, self.reads_extended_json);
        Box::new(Loader { server, load, staging, reads_extended_json, first_id, part, rows: 0, buffer: Vec::new() })
    }

    fn make_ready(&self, commit: &Commit, notices: &mut Vec<Notice>) -> Result<(Entry<'_>, Decision)> {
        let (load, entry) = (&commit.load, Entry::new(&self.server, &commit.load.target));
        let target = Collection::find(&self.server, &entry.collection)?;
        let has_rows = target.has_rows()?;
        if has_rows && load.target.mode.is_none() {
            return Err(Error::superseded(format!("{}, collection {:?}", self.server.label, entry.collection)));
        }
        let mut lander = Lander { target, load, staging: entry.staging(&load.fence), has_rows, notices: Vec::new() };
        let decision = lander.make_ready(commit);
        // A later writer drops the staged rows, which then is the cause of any error.
        entry.check(&load.fence)?;
        notices.extend(lander.notices);
        Ok((entry, decision?))
    }
}

impl Destination for Collections {
    fn abilities(&self) -> Abilities {
        Abilities { takes_native_rows: true, parallel: true, part_weight: 64 << 20, ..Abilities::of_json(SYSTEM) }
    }

    fn open(&self, target: &Target) -> Result<Opened> {
        let (entry, fence) = (Entry::new(&self.server, target), Fence(id::random()?));
        check_name(&entry.collection)?;
        // If the server cannot be reached, there is nothing to abandon.
        Collection::find(&self.server, &entry.collection)?;
        let open = || {
            entry.raise_fence(&fence)?;
            let collection = Collection::find(&self.server, &entry.collection)?;
            let position = entry.position(&target.owner, collection.described.as_ref())?;
            Ok(Opened { fence: fence.clone(), position, existing: collection.existing(target)? })
        };
        open().inspect_err(|_| self.abandon(target, &fence))
    }

    fn fit(&self, fields: Vec<Field>) -> Vec<Field> {
        match fields.iter().any(|field| field.name().contains('\0')) {
            true => sql::rename(fields, str::to_owned, str::to_owned),
            false => fields,
        }
    }

    fn prepare(&self, load: &Load) -> Result<()> {
        let entry = Entry::new(&self.server, &load.target);
        entry.discard(&load.fence)?;
        self.first_ids.lock().insert(load.fence.0.clone(), loader::first_id()?);
        self.create_staging(load, &entry.staging(&load.fence))
    }

    fn stage<'a>(&'a self, load: &'a Load, part: usize) -> Result<Box<dyn Stager + 'a>> {
        Ok(self.loader(load, part, Entry::new(&self.server, &load.target).staging(&load.fence), self.first_id(load)?))
    }

    fn guests(&self) -> Option<&dyn transship_core::Guests> {
        Some(self)
    }

    fn commit(&self, commits: &[Commit]) -> Result<Vec<Notice>> {
        let mut notices = Vec::new();
        commits.iter().for_each(|commit| _ = self.first_ids.lock().remove(&commit.load.fence.0));
        let ready = commits.iter().map(|commit| self.make_ready(commit, &mut notices)).collect::<Result<Vec<_>>>()?;
        fault::pass(Point::BeforeDecision);
        for (index, (entry, decision)) in ready.iter().enumerate() {
            entry.decide(decision).map_err(|error| match index {
                0 => error,
                _ => error.with_kind(Kind::System).hint("some collections are committed; run the same command again"),
            })?;
        }
        fault::pass(Point::Marked);
        ready
            .iter()
            .try_for_each(|(entry, decision)| entry.publish(decision).map_err(|error| error.with_kind(Kind::System)))?;
        fault::pass(Point::AfterDecision);
        Ok(notices)
    }

    fn abandon(&self, target: &Target, fence: &Fence) {
        self.first_ids.lock().remove(&fence.0);
        let _ = Entry::new(&self.server, target).abandon(fence);
    }

    fn release(&self, owner: &str) -> Result<()> {
        ledger::release(&self.server, owner)
    }
}
