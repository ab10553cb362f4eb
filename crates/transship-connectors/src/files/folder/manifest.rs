//! The record of a folder's last commit. Creating it decides the commit, and publishing can then be repeated.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use transship_core::{ColumnType, Error, Result};

use super::PRIVATE;
use crate::fault::{self, Point};
use crate::files::disk::{self, OnPath};
use crate::files::marker::{read_versioned, write_json};

const PREFIX: &str = "manifest-";
pub const STAGE_PREFIX: &str = "stage-";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub number: u64,
    /// The fences of the latest commits whose rows are still here. The last is this one's.
    pub commits: Vec<String>,
    pub partitions: Vec<(String, ColumnType)>,
    /// Every file of the stream after this commit.
    pub files: Vec<PathBuf>,
    /// The name of each staged file, and where it belongs.
    pub added: Vec<(String, PathBuf)>,
    pub removed: Vec<PathBuf>,
}

pub fn stage_folder(folder: &Path, fence: &str) -> PathBuf {
    folder.join(PRIVATE).join(format!("{STAGE_PREFIX}{fence}"))
}

impl Manifest {
    fn name(&self) -> String {
        format!("{PREFIX}{:012}", self.number)
    }

    pub fn latest(folder: &Path) -> Result<Option<Self>> {
        let private = folder.join(PRIVATE);
        let Some(path) = disk::names_in(&private, PREFIX)?.into_iter().max().map(|name| private.join(name)) else {
            return Ok(None);
        };
        let manifest: Option<Self> = read_versioned(&path)?;
        let stays_inside = |path: &Path| path.components().all(|part| matches!(part, std::path::Component::Normal(_)));
        let is_sound = |manifest: &Self| {
            let added = manifest.added.iter().flat_map(|(staged, path)| [staged.as_ref(), path.as_path()]);
            added
                .chain(manifest.removed.iter().map(PathBuf::as_path))
                .chain(manifest.commits.iter().map(Path::new))
                .all(stays_inside)
        };
        if manifest.as_ref().is_none_or(is_sound) {
            return Ok(manifest);
        }
        Err(Error::data(format!("{} names a file outside its folder", path.display()))
            .hint("restore it from a backup, or remove it"))
    }

    /// The staging folder is there until the commit is published.
    fn pending_stage(&self, folder: &Path) -> Option<PathBuf> {
        self.commits.last().map(|fence| stage_folder(folder, fence)).filter(|stage| stage.is_dir())
    }

    /// What publishing has yet to remove, and each file that it has yet to move: where to, and from where.
    pub fn unpublished(&self, folder: &Path) -> (HashSet<&Path>, Vec<(PathBuf, PathBuf)>) {
        let Some(stage) = self.pending_stage(folder) else { return Default::default() };
        let moves = self.added.iter().map(|(staged, relative)| (relative.clone(), stage.join(staged)));
        (self.removed.iter().map(PathBuf::as_path).collect(), moves.filter(|(_, staged)| staged.exists()).collect())
    }

    /// Writes the manifest without deciding anything, and gives what must be synced before it decides.
    pub fn draft(&self, folder: &Path, fence: &str) -> Result<Vec<PathBuf>> {
        let stage = stage_folder(folder, fence);
        write_json(&stage.join(self.name()), self)?;
        Ok(self
            .added
            .iter()
            .map(|(staged, _)| stage.join(staged))
            .chain([stage.join(self.name()), stage.clone(), folder.join(PRIVATE)])
            .collect())
    }

    /// The deciding write. It fails if a later writer has removed the staging folder or taken the number.
    pub fn decide(&self, folder: &Path, fence: &str) -> Result<()> {
        let (draft, path) = (stage_folder(folder, fence).join(self.name()), folder.join(PRIVATE).join(self.name()));
        fault::pass(Point::BeforeDecision);
        match tempfile::TempPath::try_from_path(draft)
            .on("write", folder)?
            .persist_noclobber(&path)
            .map_err(|failure| failure.error)
        {
            Err(cause) if matches!(cause.kind(), std::io::ErrorKind::NotFound | std::io::ErrorKind::AlreadyExists) => {
                return Err(Error::superseded(folder.display()));
            }
            outcome => outcome.on("write", &path)?,
        }
        fault::pass(Point::AfterDecision);
        Ok(())
    }

    /// Publishes decided commits. They share their syncs, which are most of the time that small streams take.
    pub fn publish(decided: &[(Self, PathBuf)]) -> Result<()> {
        let pending: Vec<_> = decided
            .iter()
            .filter_map(|(manifest, folder)| Some((manifest, folder, manifest.pending_stage(folder)?)))
            .collect();
        disk::sync(pending.iter().map(|(_, folder, _)| folder.join(PRIVATE)))?;
        let changed =
            pending.iter().map(|(manifest, folder, _)| manifest.move_files(folder)).collect::<Result<Vec<_>>>()?;
        disk::sync(changed.concat())?;
        for (manifest, folder, stage) in pending {
            for earlier in
                disk::names_in(&folder.join(PRIVATE), PREFIX)?.into_iter().filter(|name| *name < manifest.name())
            {
                let _ = fs::remove_file(folder.join(PRIVATE).join(earlier));
            }
            fs::remove_dir_all(&stage).on("remove", &stage)?;
        }
        Ok(())
    }

    /// Removes before it adds, so that a plain listing never shows a row twice. Gives the folders that it changed.
    fn move_files(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let (removed, moves) = self.unpublished(folder);
        for relative in removed {
            disk::optional(fs::remove_file(folder.join(relative))).on("remove", &folder.join(relative))?;
            disk::remove_empty(
                relative
                    .ancestors()
                    .skip(1)
                    .filter(|parent| *parent != Path::new(""))
                    .map(|parent| folder.join(parent)),
            );
            fault::pass(Point::FileRemoved);
        }
        for (relative, staged) in &moves {
            let path = folder.join(relative);
            fs::create_dir_all(disk::parent(&path)).and_then(|()| fs::rename(staged, &path)).on("write", &path)?;
            fault::pass(Point::FilePublished);
        }
        let changed = self.added.iter().map(|(_, relative)| relative).chain(&self.removed);
        let parents = changed.flat_map(|relative| relative.ancestors().skip(1)).map(|parent| folder.join(parent));
        Ok(parents.filter(|parent| parent.is_dir()).collect())
    }
}
