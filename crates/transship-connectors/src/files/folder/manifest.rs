//! The record of a stream's last commit: its files, what is known of its rows, and each owner's position.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use transship_core::{ColumnType, Position, Ref};
use transship_formats::Format;

use crate::files::keys::KeyKind;

/// So many commits may pass before a writer looks at its outcome, or a reader for the commit that it took last.
pub const REMEMBERED_COMMITS: usize = 256;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    /// From 1. It is 0 where there is no manifest.
    pub number: u64,
    /// Tells this folder's commits from those of an earlier folder in its place.
    pub origin: String,
    /// The fences of the latest commits. The last is this one's.
    pub commits: Vec<String>,
    /// The last commit that replaced all rows.
    pub replaced: u64,
    /// The last commit that wrote another program's file again, after which its rows count as that commit's.
    pub adopted: u64,
    pub key: Vec<String>,
    /// Whether merges on `key` wrote every row.
    pub key_is_unique: bool,
    /// The key columns in which transship wrote values of one kind only, so that nobody need read them to find out.
    pub key_kinds: BTreeMap<String, KeyKind>,
    pub refs: Vec<Ref>,
    pub partitions: Vec<(String, ColumnType)>,
    /// Whether the files were written with `hive`.
    #[serde(default)]
    pub is_for_hive: bool,
    pub positions: BTreeMap<String, Kept>,
    /// Every file that transship wrote and the stream still has.
    pub files: Vec<Written>,
    pub removed: Vec<PathBuf>,
    /// Whether its staging folder is still there, as it is until the commit is published.
    #[serde(skip)]
    pub is_pending: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Kept {
    /// That of the owner's marker.
    pub token: String,
    pub position: Position,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Written {
    pub path: PathBuf,
    /// Under which fence it was staged, and by what name.
    pub fence: String,
    pub staged: String,
    pub bytes: u64,
    /// Files with the same digest here have the same columns.
    pub columns: String,
    /// Its rows in order: which commit first brought them, and how many they are.
    pub runs: Vec<(u64, u64)>,
}

impl Written {
    pub fn rows(&self) -> u64 {
        self.runs.iter().map(|(_, rows)| rows).sum()
    }
}

/// Names sort in the order of the rows, and the fence keeps them from ever being used again.
pub fn part_name(number: u64, index: usize, fence: &str, format: Format) -> String {
    format!("part-{number:09}-{index:06}-{fence:.8}.{format}")
}

pub fn is_part_name(name: &str) -> bool {
    let numbers = name.strip_prefix("part-").and_then(|rest| rest.split('.').next());
    numbers.is_some_and(|numbers| numbers.split('-').map(str::len).eq([9, 6, 8]))
}

impl Manifest {
    pub fn fence(&self) -> &str {
        self.commits.last().map_or("", String::as_str)
    }

    /// Whether it is known not to build on that commit, as after a backup was put back.
    pub fn has_lost(&self, number: u64, fence: &str) -> bool {
        self.number <= number + REMEMBERED_COMMITS as u64 && !self.commits.iter().any(|own| own == fence)
    }

    pub fn added(&self) -> impl Iterator<Item = &Written> {
        self.files.iter().filter(|file| file.fence == self.fence())
    }

    /// Those that this commit adds a file to or removes one from, within the stream's.
    pub fn changed_folders(&self) -> impl Iterator<Item = &Path> {
        let files = self.added().map(|file| &file.path).chain(&self.removed);
        files.filter_map(|file| file.parent()).collect::<BTreeSet<_>>().into_iter()
    }

    pub fn stays_inside(&self) -> bool {
        let files = self.files.iter().flat_map(|file| [file.staged.as_ref(), file.path.as_path()]);
        let mut paths =
            files.chain(self.removed.iter().map(PathBuf::as_path)).chain(self.commits.iter().map(Path::new));
        paths.all(|path| path.components().all(|part| matches!(part, Component::Normal(_))))
    }
}
