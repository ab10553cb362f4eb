//! A program's own Python environment, made once by uv, with its packages pinned.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use transship_core::{Error, Result, id};

use super::guard::PrivateFolder;
use super::{Launch, Program, Runner, secrets};

/// Holds the pins. It is written last, so an environment without it is unfinished.
const INSTALLED: &str = "transship-installed-1.txt";
/// In a project, where the pins are kept for version control.
const LOCKS: &str = "locks";
const PATIENCE: Duration = Duration::from_secs(3600);

fn write_whole(path: &Path, text: &str) -> Result<()> {
    let draft = path.with_extension(id::random()?);
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&draft, text));
    written.and_then(|()| fs::rename(&draft, path)).map_err(|cause| Error::io("write", path.display(), cause))
}

impl Runner {
    /// Gives the folder of the environment's commands.
    pub(super) fn environment(&self, program: &Program) -> Result<PathBuf> {
        let (requirements, here) = (program.requirements()?, self.host.folder()?);
        let is_local = |line: &String| !line.contains("://") && (line.contains('/') || line.ends_with('.'));
        let origin = Some(&here).filter(|_| self.host.project.is_none() && requirements.iter().any(is_local));
        let wanted = transship_core::without_passwords(&format!("{requirements:#?} {:?} {origin:?}", program.python));
        let name = format!("{}-{}", program.name(), &id::digest(&wanted)[..10]);
        let (all, lock) = match &self.host.project {
            Some(_) => (Some(here.join(".transship")), Some(here.join(LOCKS).join(format!("{name}.txt")))),
            None => (dirs::cache_dir().map(|cache| cache.join("transship")), None),
        };
        let all = all.ok_or_else(|| Error::usage("there is no home folder to install programs in").hint("set HOME"))?;
        let folder = all.join("programs").join(&name);
        let _alone = self.wait_for_turn(&all.join("programs"), &name)?;
        let pins = lock.as_ref().and_then(|lock| fs::read_to_string(lock).ok());
        let installed = fs::read_to_string(folder.join(INSTALLED)).ok();
        // The link to the interpreter breaks when that is removed.
        if installed.is_none() || (lock.is_some() && installed != pins) || !folder.join("bin/python").exists() {
            let found = self.install(&folder, program, &requirements.join("\n"), pins.as_deref())?;
            lock.iter().filter(|_| pins.is_none()).try_for_each(|lock| write_whole(lock, &found))?;
            write_whole(&folder.join(INSTALLED), &pins.unwrap_or(found))?;
        }
        Ok(folder.join("bin"))
    }

    fn wait_for_turn(&self, folder: &Path, name: &str) -> Result<File> {
        let path = folder.join(format!("{name}.lock"));
        let failed = |cause| Error::io("lock", path.display(), cause);
        let file = fs::create_dir_all(folder).and_then(|()| File::create(&path)).map_err(failed)?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(cause)) => return Err(failed(cause)),
                Err(_) if self.host.stop.load(Relaxed) => return Err(Error::cancelled()),
                Err(_) => std::thread::sleep(Duration::from_millis(50)),
            }
        }
    }

    /// Gives the versions that were installed.
    fn install(&self, folder: &Path, program: &Program, requirements: &str, pins: Option<&str>) -> Result<String> {
        let uv = self.find("uv", None).ok_or_else(|| {
            Error::usage(format!("{} is installed by uv, which is not on the PATH", self.label))
                .hint("install it, as with `pip install uv`; or leave out `pip` and `python`, and name a `command` that is there")
        })?;
        if folder.exists() {
            let _ = fs::remove_file(folder.join(INSTALLED));
            fs::remove_dir_all(folder).map_err(|cause| Error::io("remove", folder.display(), cause))?;
        }
        // Requirements go in files, since a URL among them may hold a credential.
        let run = |fixed: &[&str], more: &[OsString], files: &[(&str, &str)]| {
            let private = PrivateFolder::new()?;
            let mut words: Vec<OsString> =
                [uv.clone().into()].into_iter().chain(fixed.iter().map(Into::into)).collect();
            words.extend_from_slice(more);
            for (flag, text) in files {
                words.extend([flag.into(), private.write(&format!("{}.txt", &flag[2..]), text)?.into()]);
            }
            let mut watch = self.watch();
            (watch.name, watch.label, watch.patience) =
                ("uv".to_owned(), format!("the installation of {}", self.label), PATIENCE);
            let variables = secrets::inherited(&["UV_", "PIP_", "GIT_"]);
            self.launch(Launch { words, private, variables, is_fed: false, watch })?.output()
        };
        let python = program.python.iter().flat_map(|python| ["--python".into(), python.into()]);
        let place: Vec<OsString> = python.chain([folder.into()]).collect();
        run(&["venv", "--quiet", "--no-project", "--relocatable"], &place, &[]).map_err(|error| {
            error.hint("`python` takes a version that uv can find or download, or an interpreter's path")
        })?;
        let within = ["--python".into(), folder.join("bin/python").into()];
        let files: Vec<_> =
            [("--requirement", requirements)].into_iter().chain(pins.map(|pins| ("--constraint", pins))).collect();
        run(&["pip", "install"], &within, &files)?;
        let frozen = run(&["pip", "freeze", "--quiet"], &within, &[])?;
        let is_pin = |line: &&str| line.contains("==") && !line.contains(['@', '/']);
        Ok(String::from_utf8_lossy(&frozen).lines().filter(is_pin).flat_map(|line| [line, "\n"]).collect())
    }
}
