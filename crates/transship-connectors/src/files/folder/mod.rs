//! A folder as a destination: a sub-folder of files for each stream.
//!
//! A stream's staging folder is its fence. Opening removes those of earlier writers, under a lock that commits hold too.

mod change;
mod manifest;
mod stage;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

pub use manifest::Manifest;
use parking_lot::Mutex;
use transship_core::{
    Abilities, Commit, Destination, Error, Fence, Kind, Load, Notice, Opened, Result, Stager, StreamName, Target, id,
};
use transship_formats::Output;

use self::manifest::{STAGE_PREFIX, stage_folder};
use super::disk::{self, OnPath};
use super::listing::Listing;
use super::marker::{Entry, Marker};
use super::{earlier, hive, ordered};
use crate::Context;

/// Within a stream's folder, where the manifest and the staged files are.
pub const PRIVATE: &str = "_transship";

pub struct Folder {
    root: PathBuf,
    output: Output,
    context: Context,
    /// How each open stream is written, which for CSV follows the files that it has.
    outputs: Mutex<HashMap<StreamName, Output>>,
    created_folders: Mutex<Vec<PathBuf>>,
}

impl Folder {
    pub fn new(root: &Path, output: Output, context: &Context) -> Self {
        Self {
            root: root.to_owned(),
            output,
            context: context.clone(),
            outputs: Mutex::default(),
            created_folders: Mutex::default(),
        }
    }

    fn folder(&self, name: &StreamName) -> PathBuf {
        self.root.join(hive::folder_name(&name.to_string()))
    }

    fn output(&self, name: &StreamName) -> Output {
        self.outputs.lock().get(name).unwrap_or(&self.output).clone()
    }

    /// The staging folder, unless a later writer has removed it.
    fn stage_of(&self, load: &Load) -> Result<PathBuf> {
        let folder = self.folder(&load.target.name);
        Some(stage_folder(&folder, &load.fence.0))
            .filter(|stage| stage.is_dir())
            .ok_or_else(|| Error::superseded(folder.display()))
    }
}

impl Destination for Folder {
    fn abilities(&self) -> Abilities {
        Abilities { many_streams: true, partitions: true, part_weight: 1 << 30, ..ordered::abilities(&self.output) }
    }

    fn open(&self, target: &Target) -> Result<Opened> {
        let folder = self.folder(&target.name);
        let private = folder.join(PRIVATE);
        self.created_folders.lock().extend(disk::create_folders(&self.root)?);
        let _lock = disk::lock(&self.root);
        let last = [(Manifest::latest(&folder)?.unwrap_or_default(), folder.clone())];
        Manifest::publish(&last)?;
        let [(manifest, _)] = last;
        for stale in disk::names_in(&private, STAGE_PREFIX)? {
            // Renamed first, because its writer may still be adding files.
            let doomed = private.join(format!("{stale}-"));
            fs::rename(private.join(stale), &doomed)
                .and_then(|()| fs::remove_dir_all(&doomed))
                .on("clean", &private)?;
        }
        let listing = if folder.is_dir() { Listing::of_folder(&folder, None)? } else { Listing::default() };
        let existing = earlier::describe(&listing, &self.output, target)?;
        if let Some(first) = listing.files.first().filter(|_| earlier::keeps_rows(target.mode)) {
            self.outputs.lock().insert(target.name.clone(), earlier::continuing(&self.output, first)?);
        }
        let is_committed = |proof: &str| manifest.commits.iter().any(|fence| fence == proof);
        let position = Marker::new(&self.root, &target.owner).position(&target.name.to_string(), is_committed)?;
        let fence = Fence(id::random()?);
        self.created_folders.lock().extend(disk::create_folders(&stage_folder(&folder, &fence.0))?.into_iter().skip(1));
        Ok(Opened { fence, position, existing })
    }

    fn prepare(&self, load: &Load) -> Result<()> {
        let stage = self.stage_of(load)?;
        disk::names_in(&stage, "")?.iter().try_for_each(|name| fs::remove_file(stage.join(name))).on("clean", &stage)
    }

    fn stage<'a>(&'a self, load: &'a Load, part: usize) -> Result<Box<dyn Stager + 'a>> {
        let (stage, shown) = (self.stage_of(load)?, self.folder(&load.target.name));
        Ok(Box::new(stage::PartWriter::new(
            load,
            part,
            (stage, &shown),
            self.output(&load.target.name),
            (self.context.spools)(),
        )))
    }

    fn commit(&self, commits: &[Commit]) -> Result<Vec<Notice>> {
        let _lock = disk::lock(&self.root);
        let (mut manifests, mut unsynced) = (Vec::new(), Vec::new());
        for commit in commits {
            let (folder, fence) = (self.folder(&commit.load.target.name), &commit.load.fence.0);
            let manifest = change::plan(
                &folder,
                &self.stage_of(&commit.load)?,
                commit,
                &self.output(&commit.load.target.name),
                &self.context,
            )?;
            unsynced.extend(manifest.draft(&folder, fence)?);
            manifests.push((manifest, folder));
        }
        unsynced.extend(self.created_folders.lock().iter().map(|folder| disk::parent(folder).to_owned()));
        disk::sync(unsynced)?;
        for owned in commits.chunk_by(|a, b| a.load.target.owner == b.load.target.owner) {
            let entry = |Commit { load, position, .. }: &Commit| {
                Some((load.target.name.to_string(), Entry { proof: load.fence.0.clone(), position: position.clone()? }))
            };
            Marker::new(&self.root, &owned[0].load.target.owner).record(owned.iter().filter_map(entry))?;
        }
        let mut decided = manifests.iter().zip(commits);
        let landed = decided.try_for_each(|((manifest, folder), commit)| manifest.decide(folder, &commit.load.fence.0));
        landed.map_err(|error| if commits.len() > 1 { error.with_kind(Kind::System) } else { error })?;
        Manifest::publish(&manifests).map(|()| Vec::new())
    }

    fn abandon(&self, target: &Target, fence: &Fence) {
        let folder = self.folder(&target.name);
        // A commit that is decided keeps its files, for the next writer to publish.
        if Manifest::latest(&folder)
            .is_ok_and(|manifest| manifest.is_none_or(|manifest| !manifest.commits.contains(&fence.0)))
        {
            let _ = fs::remove_dir_all(stage_folder(&folder, &fence.0));
        }
        let (created, private) = (self.created_folders.lock(), folder.join(PRIVATE));
        disk::remove_empty(private.ancestors().filter(|folder| created.iter().any(|made| made == folder)));
    }

    fn release(&self, owner: &str) -> Result<()> {
        Marker::new(&self.root, owner).remove()
    }
}
