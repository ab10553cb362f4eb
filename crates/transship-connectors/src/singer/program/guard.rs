//! Starts a command under a shell that cleans up after it, whatever becomes of this process.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use tempfile::TempDir;
use transship_core::{Error, Result};

/// Only its owner can enter it, and it is removed when its program has ended.
pub struct PrivateFolder(TempDir);

impl PrivateFolder {
    pub fn new() -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder =
            std::path::absolute(std::env::temp_dir()).and_then(|at| builder.prefix("transship-").tempdir_in(at));
        folder.map(Self).map_err(|cause| Error::io("use the temporary folder", std::env::temp_dir().display(), cause))
    }

    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let (path, mut options) = (self.0.path().join(name), std::fs::File::options());
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let written =
            options.write(true).create_new(true).open(&path).and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(|cause| Error::io("write", path.display(), cause)).map(|()| path)
    }
}

pub struct Guard {
    pub shell: Child,
    lifeline: Option<PipeWriter>,
    folder: PrivateFolder,
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn confine(command: &mut Command, lifeline: &PipeReader) -> io::Result<()> {
    use std::os::fd::AsRawFd;
    use std::os::unix::process::CommandExt;
    let lifeline = lifeline.as_raw_fd();
    // SAFETY: between fork and exec, the closure only makes system calls, on a descriptor that is open until the spawn.
    unsafe {
        command.process_group(0).pre_exec(move || {
            #[cfg(target_os = "linux")]
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong);
            if libc::dup2(lifeline, 9) < 0 || libc::fcntl(9, libc::F_SETFD, 0) < 0 {
                return Err(io::Error::last_os_error());
            }
            Ok(())
        });
    }
    Ok(())
}

#[cfg(not(unix))]
fn confine(_: &mut Command, _: &PipeReader) -> io::Result<()> {
    Err(io::Error::other("Singer programs need Linux or macOS"))
}

impl Guard {
    /// Standard error ends once the command and its descendants have.
    pub fn spawn(words: &[OsString], folder: PrivateFolder, set_up: impl FnOnce(&mut Command)) -> io::Result<Self> {
        let (mut command, (watched, lifeline)) = (Command::new("/bin/sh"), io::pipe()?);
        command.args(["-c", include_str!("guard.sh"), "sh"]).arg(folder.0.path()).args(words);
        set_up(&mut command);
        confine(&mut command, &watched)?;
        Ok(Self { shell: command.spawn()?, lifeline: Some(lifeline), folder })
    }

    pub fn folder(&self) -> &Path {
        self.folder.0.path()
    }

    pub fn kill(&mut self) {
        // It fails only if the shell has gone.
        let _ = self.lifeline.as_mut().map(|lifeline| lifeline.write_all(b"\n"));
    }

    /// As a shell gives it, with 128 added to the number of a signal.
    pub fn status(&self) -> Option<i32> {
        std::fs::read_to_string(self.folder().join("status")).ok()?.trim().parse().ok()
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.lifeline = None;
        let _ = self.shell.wait();
    }
}
