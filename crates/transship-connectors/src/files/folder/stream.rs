//! One stream's folder, and the writes by which a commit is fenced, decided and published there.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use arrow_schema::SchemaRef;
use transship_core::{DataKey, Error, Result, parallel};
use transship_formats::Output;

use super::{Manifest, PRIVATE};
use crate::fault::{self, Point};
use crate::files::disk::OnPath;
use crate::files::seal::Seal;
use crate::files::storage::{Location, Stat};
use crate::files::versioned::{self, FORMAT};
use crate::files::writer::FileWriter;

const MANIFEST: &str = "manifest-";
const STAGE: &str = "stage-";
/// The file in a staging folder without which its writer cannot commit.
const FENCE: &str = "fence";
const DRAFT: &str = "manifest";

#[derive(Clone)]
pub struct StreamFolder {
    pub at: Location,
    seal: Option<Seal>,
}

fn manifest_name(number: u64) -> String {
    format!("{MANIFEST}{number:012}")
}

fn manifest_number(name: &str) -> Option<u64> {
    name.strip_prefix(MANIFEST)?.parse().ok()
}

impl StreamFolder {
    pub fn plain(at: Location) -> Self {
        Self { at, seal: None }
    }

    pub fn within(root: &Location, seal: Option<&Seal>, name: &Path) -> Self {
        Self { at: root.join(name), seal: seal.map(|seal| seal.within(&name.to_string_lossy())) }
    }

    pub fn is_sealed(&self) -> bool {
        self.seal.is_some()
    }

    pub fn private(&self) -> Location {
        self.at.join(PRIVATE)
    }

    pub fn stage(&self, fence: &str) -> Location {
        self.private().join(format!("{STAGE}{fence}"))
    }

    /// The key of the file that was staged under this name.
    pub fn key(&self, fence: &str, staged: &str) -> Result<Option<DataKey>> {
        self.seal.as_ref().map(|seal| seal.within(fence).within(staged).key()).transpose()
    }

    pub fn create(&self, fence: &str, staged: &str, output: &Output, schema: &SchemaRef) -> Result<FileWriter> {
        let sink = self.stage(fence).join(staged).create(None).on("write", &self.at)?;
        FileWriter::new(sink, &self.at, &Output { key: self.key(fence, staged)?, ..output.clone() }, schema)
    }

    pub fn latest_number(&self) -> Result<u64> {
        Ok(self.private().names(MANIFEST)?.iter().filter_map(|name| manifest_number(name)).max().unwrap_or(0))
    }

    pub fn latest(&self) -> Result<Manifest> {
        let names = self.private().names("")?;
        let Some(number) = names.iter().filter_map(|name| manifest_number(name)).max() else {
            return Ok(Manifest::default());
        };
        let file = self.private().join(manifest_name(number));
        let bytes = match (file.read()?, &self.seal) {
            (None, _) if self.latest_number()? != number => return self.latest(),
            (bytes, Some(seal)) => seal.within(&file.name()).open(&bytes.unwrap_or_default(), &file)?,
            (bytes, None) => bytes.unwrap_or_default(),
        };
        let manifest: Manifest = versioned::parse(&bytes, &file)?;
        if !manifest.stays_inside() {
            return Err(Error::data(format!("{file} names a file outside its folder"))
                .hint("restore it from a backup, or remove it"));
        }
        Ok(Manifest { number, is_pending: names.contains(&self.stage(manifest.fence()).name()), ..manifest })
    }

    /// Each file that publishing has yet to move: where it belongs, and where it is.
    pub fn unpublished(&self, manifest: &Manifest) -> Result<Vec<(PathBuf, (Location, Stat))>> {
        let stage = self.stage(manifest.fence());
        let mut staged: HashMap<_, _> =
            if manifest.is_pending { stage.children()? } else { Vec::new() }.into_iter().collect();
        let place = |file: &super::Written| {
            Some((file.path.clone(), (stage.join(&file.staged), staged.remove(Path::new(&file.staged))??)))
        };
        Ok(manifest.added().filter_map(place).collect())
    }

    /// Makes `fence` the only one that can commit, and gives the last commit, published.
    ///
    /// A writer reads the last manifest, looks for its fence, and then claims the next number. Without a lock, one may
    /// be between those last two steps, so that number is taken from it by a manifest that changes nothing.
    pub fn take_over(&self, fence: &str, is_locked: bool) -> Result<Manifest> {
        let (private, stage) = (self.private(), self.stage(fence));
        stage.join(FENCE).write(fence.as_bytes()).on("write", &self.at)?;
        let rivals = private.names(STAGE)?.into_iter().filter(|name| *name != stage.name());
        let rivals: Vec<PathBuf> = rivals.map(|name| private.path.join(name)).collect();
        self.at.storage.remove(&rivals.iter().map(|rival| rival.join(FENCE)).collect::<Vec<_>>())?;
        let last = loop {
            let last = self.latest()?;
            Self::publish(&[(self, &last)])?;
            let last = Manifest { is_pending: false, ..last };
            if is_locked || rivals.iter().all(|rival| *rival == self.stage(last.fence()).path) {
                break last;
            }
            let barrier = Manifest { format: FORMAT, number: last.number + 1, removed: Vec::new(), ..last };
            self.draft(&barrier, fence)?;
            if self.claim(&barrier, fence)? && self.latest_number()? == barrier.number {
                self.forget_before(barrier.number)?;
                break barrier;
            }
            self.check(fence)?;
        };
        super::kept::inherit(&stage, &rivals.iter().map(|rival| stage.with_path(rival)).collect::<Vec<_>>())?;
        rivals.iter().try_for_each(|rival| self.at.storage.remove_folder(rival)).map(|()| last)
    }

    /// Fails if a later writer has taken over.
    pub fn check(&self, fence: &str) -> Result<()> {
        self.stage(fence).join(FENCE).stat()?.map(drop).ok_or_else(|| Error::superseded(&self.at))
    }

    pub fn clear_stage(&self, fence: &str) -> Result<()> {
        let stage = self.stage(fence);
        let names = stage.names("")?;
        if !names.iter().any(|name| name == FENCE) {
            return Err(Error::superseded(&self.at));
        }
        let staged = names.iter().filter(|name| *name != FENCE).map(|name| stage.path.join(name));
        stage.storage.remove(&staged.collect::<Vec<_>>())
    }

    /// Writes the manifest without deciding anything, and gives what must be synced before it decides.
    pub fn draft(&self, manifest: &Manifest, fence: &str) -> Result<Vec<PathBuf>> {
        let (stage, json) = (self.stage(fence), versioned::print(manifest)?.into_bytes());
        let sealed = self.seal.as_ref().map(|seal| seal.within(&manifest_name(manifest.number)).close(&json));
        stage.join(DRAFT).write(&sealed.unwrap_or(Ok(json))?).on("write", &self.at)?;
        let files = manifest.added().map(|file| file.staged.as_str()).chain([DRAFT]).map(|name| stage.path.join(name));
        Ok(files.chain([stage.path.clone(), self.private().path]).collect())
    }

    fn claim(&self, manifest: &Manifest, fence: &str) -> Result<bool> {
        let (draft, file) = (self.stage(fence).join(DRAFT), self.private().join(manifest_name(manifest.number)));
        self.at.storage.claim(&draft.path, &file.path)
    }

    /// The deciding write.
    pub fn decide(&self, manifest: &Manifest) -> Result<()> {
        let fence = manifest.fence();
        self.check(fence)?;
        fault::pass(Point::BeforeDecision);
        // The number is free again once later commits have removed its manifest.
        let is_built_on = || Ok::<_, Error>(self.latest()?.commits.iter().any(|commit| commit == fence));
        if !self.claim(manifest, fence)? || (self.latest_number()? != manifest.number && !is_built_on()?) {
            return Err(Error::superseded(&self.at));
        }
        fault::pass(Point::AfterDecision);
        Ok(())
    }

    fn forget_before(&self, number: u64) -> Result<()> {
        let private = self.private();
        let earlier =
            private.names(MANIFEST)?.into_iter().filter(|name| manifest_number(name).is_some_and(|own| own < number));
        private.storage.remove(&earlier.map(|name| private.path.join(name)).collect::<Vec<_>>())
    }

    /// Can be repeated. The commits share their syncs, which are most of the time that small streams take.
    pub fn publish(decided: &[(&Self, &Manifest)]) -> Result<()> {
        let pending: Vec<_> = decided.iter().filter(|(_, manifest)| manifest.is_pending).collect();
        let Some(storage) = pending.first().map(|(folder, _)| &folder.at.storage) else { return Ok(()) };
        storage.sync(&pending.iter().map(|(folder, _)| folder.private().path).collect::<Vec<_>>())?;
        let changed = parallel::map(&pending, storage.width(), |(folder, manifest)| folder.move_files(manifest))?;
        storage.sync(&changed.concat())?;
        let tidy = |(folder, manifest): &&(&Self, &Manifest)| {
            folder.forget_before(manifest.number)?;
            storage.remove_folder(&folder.stage(manifest.fence()).path)
        };
        parallel::map(&pending, storage.width(), tidy).map(drop)
    }

    /// Removes before it adds, so that a plain listing never shows a row twice. Gives the folders that it changed.
    fn move_files(&self, manifest: &Manifest) -> Result<Vec<PathBuf>> {
        let (storage, stage) = (&self.at.storage, self.stage(manifest.fence()));
        let folders =
            |relative: &Path| relative.ancestors().skip(1).map(|parent| self.at.path.join(parent)).collect::<Vec<_>>();
        parallel::map(&manifest.removed, storage.width(), |relative| {
            self.at.join(relative).remove()?;
            storage.remove_empty(folders(relative).split_last().map_or(&[], |(_, partitions)| partitions));
            fault::pass(Point::FileRemoved);
            Ok(())
        })?;
        parallel::map(&manifest.added().collect::<Vec<_>>(), storage.width(), |file| {
            storage.rename(&stage.path.join(&file.staged), &self.at.path.join(&file.path))?;
            fault::pass(Point::FilePublished);
            Ok(())
        })?;
        let changed: HashSet<&Path> = manifest.changed_folders().flat_map(Path::ancestors).collect();
        Ok(changed.into_iter().map(|relative| self.at.path.join(relative)).collect())
    }
}
