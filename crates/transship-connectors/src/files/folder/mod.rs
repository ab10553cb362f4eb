//! A folder as a destination: a sub-folder of files for each stream.

mod change;
mod compact;
mod contents;
mod guests;
mod kept;
mod manifest;
mod stage;
mod stream;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use parking_lot::Mutex;
use transship_core::{
    Abilities, Commit, Destination, Error, Fence, Kind, Load, Notice, Opened, Result, Stager, StreamName, Target, id,
    tag,
};
use transship_formats::{Format, Output, Syntax};

pub use self::contents::Contents;
use self::manifest::Kept;
pub use self::manifest::{Manifest, Written, is_part_name};
pub use self::stream::StreamFolder;
use super::listing::Listing;
use super::marker::Marker;
use super::seal::Seal;
use super::storage::Location;
use super::{disk, earlier, hive, ordered, store};
use crate::Context;

/// Within a stream's folder, where the manifest and the staged files are.
pub const PRIVATE: &str = "_transship";

pub struct Folder {
    root: Location,
    /// Only the store has one.
    seal: Option<Seal>,
    output: Output,
    /// A file is ended once it has so many.
    file_bytes: u64,
    context: Context,
    /// How each open stream is written, which for CSV follows the files that it has.
    outputs: Mutex<HashMap<StreamName, Output>>,
    created_folders: Mutex<Vec<PathBuf>>,
    /// The fences whose commits are decided, or may be. Their files are for the next writer to publish or remove.
    decided: Mutex<HashSet<String>>,
    /// The fences whose inherited parts are to stay when they are next prepared.
    spared: Mutex<HashSet<String>>,
}

impl Folder {
    pub fn new(root: Location, seal: Option<Seal>, output: Output, context: &Context) -> Self {
        let (outputs, created_folders, decided, spared) = Default::default();
        Self {
            root,
            seal,
            output,
            file_bytes: u64::MAX,
            context: context.clone(),
            outputs,
            created_folders,
            decided,
            spared,
        }
    }

    pub fn with_file_bytes(mut self, file_bytes: u64) -> Self {
        // A file can end only with a row group.
        self.output.row_group_bytes = (self.output.row_group_bytes as u64).min(file_bytes / 2) as usize;
        Self { file_bytes, ..self }
    }

    pub fn folder(&self, name: &StreamName) -> StreamFolder {
        StreamFolder::within(&self.root, self.seal.as_ref(), hive::folder_name(&name.to_string()).as_ref())
    }

    fn output(&self, load: &Load) -> Output {
        self.outputs.lock().get(&load.target.name).unwrap_or(&self.output).clone().for_load(load)
    }

    /// The store has no partition folders, since their names would show values.
    fn as_stored(&self, load: &Load) -> Load {
        Load { partition_by: if self.seal.is_some() { Vec::new() } else { load.partition_by.clone() }, ..load.clone() }
    }

    /// `part` comes with what tells the names of its files from those of another try at it.
    fn writer(&self, load: &Load, part: (usize, String), output: Output) -> Result<Box<dyn Stager>> {
        let (folder, spool) = (self.folder(&load.target.name), (self.context.spools)());
        folder.check(&load.fence.0)?;
        Ok(Box::new(stage::PartWriter::new(self.as_stored(load), part, folder, (output, self.file_bytes), spool)))
    }

    fn counts(&self, owner: &str, kept: &Kept) -> Result<bool> {
        Ok(Marker::new(&self.root, owner).token()?.is_some_and(|token| token == kept.token))
    }

    fn open_under(&self, fence: &Fence, target: &Target) -> Result<Opened> {
        let (folder, storage) = (self.folder(&target.name), &self.root.storage);
        self.created_folders.lock().extend(storage.create_folders(&self.root.path)?);
        let lock = self.context.lock(&self.root);
        self.created_folders.lock().extend(storage.create_folders(&folder.stage(&fence.0).path)?.into_iter().skip(1));
        let listing = Listing::of_commit(&folder, folder.take_over(&fence.0, lock.is_some())?, stated(&self.output))?;
        if earlier::keeps_rows(target.mode) {
            refuse_other_form(&folder, &listing.manifest, &self.output)?;
        }
        let existing = earlier::describe(&listing, &self.output, target)?;
        if let Some(first) = listing.files.first().filter(|_| earlier::keeps_rows(target.mode)) {
            self.outputs.lock().insert(target.name.clone(), earlier::continuing(&self.output, first)?);
        }
        let position = match listing.manifest.positions.get(&target.owner) {
            Some(kept) if self.counts(&target.owner, kept)? => Some(kept.position.clone()),
            _ => None,
        };
        Ok(Opened { fence: fence.clone(), position, existing })
    }

    /// The positions after a commit: its own, and those of other owners that still count.
    fn positions(&self, commit: &Commit, earlier: BTreeMap<String, Kept>) -> Result<BTreeMap<String, Kept>> {
        let (Load { target, fence, .. }, mut positions) = (&commit.load, BTreeMap::new());
        if let Some(position) = commit.position.clone() {
            let draft = self.folder(&target.name).stage(&fence.0).join("marker");
            let token = Marker::new(&self.root, &target.owner).require_token(&draft)?;
            let token = token.ok_or_else(|| Error::superseded(&self.root))?;
            positions.insert(target.owner.clone(), Kept { token, position });
        }
        for (owner, kept) in earlier {
            if !positions.contains_key(&owner) && self.counts(&owner, &kept)? {
                positions.insert(owner, kept);
            }
        }
        Ok(positions)
    }

    /// Writes all that the commit needs but its deciding write, and gives what must be synced before that.
    fn draft(&self, folder: &StreamFolder, commit: &Commit) -> Result<(Manifest, Vec<PathBuf>)> {
        let (load, output) = (self.as_stored(&commit.load), self.output(&commit.load));
        folder.check(&load.fence.0)?;
        let mut manifest = change::plan(folder, &load, &commit.parts, (&output, self.file_bytes), &self.context)?;
        if manifest.is_for_hive {
            hive::refuse_unregistrable(manifest.files.iter().map(|file| file.path.as_path()))?;
        }
        manifest.positions = self.positions(commit, manifest.positions)?;
        folder.draft(&manifest, &load.fence.0).map(|unsynced| (manifest, unsynced))
    }

    /// Publishing removes before it adds, so a quota or a permission must not stop it halfway.
    fn reserve(&self, drafted: &[(&StreamFolder, &Manifest)]) -> Result<()> {
        let (storage, mut folders, mut with_parents) = (&self.root.storage, Vec::new(), Vec::new());
        for (folder, manifest) in drafted {
            for changed in manifest.changed_folders() {
                folders.push(folder.at.path.join(changed));
                with_parents.extend(changed.ancestors().map(|own| folder.at.path.join(own)));
            }
        }
        let reserved = transship_core::parallel::map(&folders, storage.width(), |folder| storage.reserve(folder));
        reserved.map(drop).inspect_err(|_| storage.remove_empty(&with_parents))
    }

    fn decide(&self, folder: &StreamFolder, manifest: &Manifest) -> Result<()> {
        let outcome = folder.decide(manifest);
        if !outcome.as_ref().is_err_and(|error| error.kind() == Kind::Superseded) {
            self.decided.lock().insert(manifest.fence().to_owned());
        }
        outcome
    }
}

/// Every visible file is part of a Hive table, and those that Hive writes have no extension.
fn stated(output: &Output) -> Option<Format> {
    output.parquet.is_for_hive.then_some(output.format)
}

/// Hive would misread a file that was not written for it, or miss its partition.
fn refuse_other_form(folder: &StreamFolder, last: &Manifest, output: &Output) -> Result<()> {
    if last.is_for_hive == output.parquet.is_for_hive || last.files.iter().all(|file| file.rows() == 0) {
        return Ok(());
    }
    let how = if last.is_for_hive { "with" } else { "without" };
    Err(Error::usage(format!("the files of {} were written {how} `hive`, so more must be too", folder.at))
        .hint("or write all rows again: use `--mode replace`, or remove the folder"))
}

impl Destination for Folder {
    fn abilities(&self) -> Abilities {
        // A record must have all its columns.
        let partitions = self.output.format.syntax != Syntax::Singer;
        Abilities { many_streams: true, partitions, part_weight: 1 << 30, ..ordered::abilities(&self.output) }
    }

    fn open(&self, target: &Target) -> Result<Opened> {
        let fence = Fence(id::random()?);
        self.open_under(&fence, target).inspect_err(|_| self.abandon(target, &fence))
    }

    fn prepare(&self, load: &Load) -> Result<()> {
        let is_text = |name: &&String| load.schema.field_with_name(name).is_ok_and(tag::is_plain_text);
        if let Some(name) = load.partition_by.iter().find(is_text).filter(|_| self.root.storage.ignores_case()) {
            let message = format!("the folders of {} cannot tell `a` from `A`, as the text of {name:?} may", self.root);
            return Err(Error::usage(message).hint("partition by a number or a date, or not at all"));
        }
        if self.spared.lock().remove(&load.fence.0) {
            return Ok(());
        }
        self.folder(&load.target.name).clear_stage(&load.fence.0)
    }

    /// The store's files are sealed under their writer's fence.
    fn resumable(&self) -> Option<&dyn transship_core::Resumable> {
        self.seal.is_none().then_some(self as _)
    }

    fn stage<'a>(&'a self, load: &'a Load, part: usize) -> Result<Box<dyn Stager + 'a>> {
        self.writer(load, (part, String::new()), self.output(load))
    }

    fn guests(&self) -> Option<&dyn transship_core::Guests> {
        Some(self)
    }

    fn commit(&self, commits: &[Commit]) -> Result<Vec<Notice>> {
        let _lock = self.context.lock(&self.root);
        let (mut drafted, mut unsynced) = (Vec::new(), Vec::new());
        for commit in commits {
            let folder = self.folder(&commit.load.target.name);
            // A writer that takes over removes the files that are being worked on.
            let blame = |error| folder.check(&commit.load.fence.0).err().unwrap_or(error);
            let (manifest, paths) = self.draft(&folder, commit).map_err(blame)?;
            unsynced.extend(paths);
            drafted.push((folder, manifest));
        }
        unsynced.extend(self.created_folders.lock().iter().map(|folder| disk::parent(folder).to_owned()));
        self.root.storage.sync(&unsynced)?;
        let drafted: Vec<_> = drafted.iter().map(|(folder, manifest)| (folder, manifest)).collect();
        self.reserve(&drafted)?;
        let landed = drafted.iter().try_for_each(|(folder, manifest)| self.decide(folder, manifest));
        landed.map_err(|error| if commits.len() > 1 { error.with_kind(Kind::System) } else { error })?;
        StreamFolder::publish(&drafted)
            .map_err(|error| error.hint("the rows are committed; the same command will put their files in place"))
            .map(|()| Vec::from_iter(self.seal.as_ref().and(store::not_a_file(&self.root.name()))))
    }

    fn abandon(&self, target: &Target, fence: &Fence) {
        let (folder, storage) = (self.folder(&target.name), &self.root.storage);
        if !self.decided.lock().contains(&fence.0) {
            let _ = storage.remove_folder(&folder.stage(&fence.0).path);
        }
        let (created, private) = (self.created_folders.lock(), folder.private().path);
        let made = private.ancestors().filter(|folder| created.iter().any(|made| made == folder));
        storage.remove_empty(&made.map(PathBuf::from).collect::<Vec<_>>());
    }

    fn release(&self, owner: &str) -> Result<()> {
        Marker::new(&self.root, owner).remove()
    }
}
