//! A copy of the state and of the environments' files, and putting it back.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use transship_core::{Error, Result, id};
use walkdir::WalkDir;

use crate::database::{Database, params};
use crate::records::{self, dump};
use crate::state::{ENVIRONMENTS, FILE, SHARED_LOCK};
use crate::{Keys, State, StatePlace, archive, disk, lock, schema};

const IN_USE: &str = "another command is using the project's state";
/// What a backup says of running processes holds no longer.
const FORGET_PROCESSES: &str = "delete from @leases; delete from @homes; update @jobs set status = 'stopped', ended = \
                                @time, holder = null where ended is null";

/// The files of all environments, by their paths from `folder`.
fn kept_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for entry in WalkDir::new(folder.join(ENVIRONMENTS)).follow_links(true).sort_by_file_name() {
        let add = |entry: walkdir::DirEntry| {
            let name = entry.path().strip_prefix(folder).ok().filter(|_| entry.file_type().is_file());
            names.extend(name.map(Path::to_owned));
        };
        disk::absent_is_fine(entry.map(add).map_err(Into::into))?;
    }
    Ok(names)
}

/// The folder of the environment's store, if the file is in one.
fn store_of(name: &Path) -> Option<PathBuf> {
    (name.iter().nth(2)? == "store").then(|| name.iter().take(3).collect())
}

/// The folders of the streams whose records some of these files hold.
fn record_folders(names: &[PathBuf]) -> Vec<PathBuf> {
    let mut folders: Vec<PathBuf> = names.iter().filter_map(|name| records_of(name)).collect();
    folders.dedup();
    folders
}

fn records_of(name: &Path) -> Option<PathBuf> {
    (name.iter().nth(2)? == records::FOLDER && name.iter().count() > 4).then(|| name.iter().take(4).collect())
}

/// A store is replaced whole, and so are a stream's records. Other files, such as a cursor's notes, join those that are
/// there.
fn move_files(from: &Path, to: &Path) -> io::Result<()> {
    let whole = |name: PathBuf| store_of(&name).or_else(|| records_of(&name)).unwrap_or(name);
    let mut names: Vec<PathBuf> = kept_files(from)?.into_iter().map(whole).collect();
    names.dedup();
    for (number, name) in names.iter().enumerate() {
        fs::create_dir_all(disk::folder_of(&to.join(name)))?;
        if to.join(name).is_dir() {
            fs::rename(to.join(name), from.join(format!("replaced-{number}")))?;
        }
        fs::rename(from.join(name), to.join(name))?;
    }
    Ok(())
}

impl State {
    /// Writes the database as it is at one moment into an empty SQLite file.
    fn copy_to(&self, path: &Path) -> Result<()> {
        if !self.is_shared() {
            return self.database.execute("vacuum into ?1", params![*path.to_string_lossy()]).map(drop);
        }
        let copy = Database::sqlite(path)?;
        schema::migrate(&copy, || None)?;
        self.database.snapshot(|from| copy.transaction(|to| schema::copy(from, to)))
    }

    /// Writes what every environment keeps. Runs may go on meanwhile, unless there is a store to include.
    pub fn back_up(&self, path: &Path, with_store: bool, may_replace: bool) -> Result<()> {
        let failed = |cause: io::Error| match cause.kind() {
            ErrorKind::AlreadyExists => {
                Error::usage(format!("{} exists already", path.display())).hint("name another file, or add `--yes`")
            }
            _ => Error::io("write", path.display(), cause),
        };
        let folder = &self.working_folder;
        let or_leave_out = |error: Error| error.hint("or leave the store out with `--without-store`");
        if with_store {
            self.refuse_other_home(true).map_err(or_leave_out)?;
        }
        let has_store = with_store && kept_files(folder).map_err(failed)?.iter().any(|name| store_of(name).is_some());
        let lock = has_store.then(|| lock::upgrade(&self.project_lock, &self.locks().join(SHARED_LOCK), IN_USE));
        let _lock = lock.transpose().map_err(or_leave_out)?;
        let snapshot = tempfile::NamedTempFile::new_in(folder).map_err(failed)?;
        self.copy_to(snapshot.path())?;
        let (mut names, mut dumps) = (kept_files(folder).map_err(failed)?, Vec::new());
        let mut files = vec![(FILE.into(), snapshot.path().to_owned())];
        for stream in record_folders(&names) {
            let dump = dump::dumped(&folder.join(&stream))?;
            files.push((stream.join(dump::FILE), dump.answer()));
            dumps.push(dump);
        }
        names.retain(|name| records_of(name).is_none() && (has_store || store_of(name).is_none()));
        files.extend(names.into_iter().map(|name| (name.clone(), folder.join(name))));
        disk::write_private(path, may_replace, |file| archive::pack(file, &files)).map_err(failed)
    }

    /// Puts a backup in the place of the state, which may be missing or damaged. `folder` is the working folder.
    pub fn restore(
        (place, folder): (&StatePlace, &Path),
        environment: &str,
        keys: &Arc<Keys>,
        backup: &Path,
        may_replace: bool,
    ) -> Result<()> {
        let failed = |cause| Error::io("write", folder.display(), cause);
        let trial = fs::create_dir_all(folder).and_then(|()| tempfile::tempdir_in(folder)).map_err(failed)?;
        archive::unpack(backup, trial.path())?;
        let unpacked = trial.path().join(FILE);
        let of_backup = |text: &str| text.replace(&*unpacked.to_string_lossy(), &backup.to_string_lossy());
        let kept = Self::open(trial.path(), environment, keys.clone()).map_err(|error| error.rewritten(of_backup))?;
        kept.database.with(|link| link.script(FORGET_PROCESSES))?;

        let (open, file) = (|| Self::open_sealed(place, folder, environment, keys.clone()), place.file(folder));
        let server = file.is_none().then(open).transpose()?;
        let is_used = "select exists (select 1 from @runs) or exists (select 1 from @data_keys)";
        if open().and_then(|state| state.database.value(is_used, &[])).ok() != Some(Some(false)) && !may_replace {
            return Err(Error::usage("the project has state, which the backup would replace in every environment")
                .hint("add `--yes` to go ahead; `transship state backup` keeps it first"));
        }
        server.iter().try_for_each(|state| state.refuse_leases("?1 <> ?2", "", IN_USE))?;
        let server = server.map(|state| state.database.clone());
        let lock = lock::alone(&place.locks(folder).join(SHARED_LOCK), IN_USE)?;
        let names = kept_files(trial.path()).map_err(failed)?;
        record_folders(&names).iter().try_for_each(|stream| dump::unfold(&trial.path().join(stream)))?;
        move_files(trial.path(), folder).map_err(failed)?;
        if let Some(server) = server {
            kept.database.snapshot(|from| server.transaction(|to| schema::copy(from, to)))?;
        }
        if let Some(file) = file {
            // SQLite would play the journal of a killed run into the new file.
            for journal in ["journal", "wal", "shm"] {
                disk::absent_is_fine(fs::remove_file(format!("{}-{journal}", file.display()))).map_err(failed)?;
            }
            disk::write_private(&file, true, |new| io::copy(&mut File::open(&unpacked)?, new).map(drop))
                .map_err(failed)?;
        }
        drop(lock);
        let has_home = |environment: &&String| {
            let own = Path::new(ENVIRONMENTS).join(id::digest(environment));
            names.iter().any(|name| name.starts_with(&own) && (store_of(name).is_some() || records_of(name).is_some()))
        };
        let (state, all) = (open()?, kept.database.rows("select environment from @data_keys", &[], |row| row.get(0))?);
        all.iter().filter(|_| state.is_elsewhere()).filter(has_home).try_for_each(|own| state.settle_home(own))
    }
}
