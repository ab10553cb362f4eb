//! Only one process can have the records open. Others leave it a request in a folder, and wait for the answer.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use transship_core::{Error, Result, id};

use super::tree::{Tree, create_folder};
use super::{Place, Records, dump};
use crate::{disk, lock};

const FOLDER: &str = "mail";
/// Shared by all who have a letter there.
const SENDERS: &str = "senders";
/// The extensions of a letter. A request for a dump is empty, since a backup has no key to seal it with.
const REQUEST: &str = "request";
const DUMP: &str = "dump";
const ANSWER: &str = "answer";
const FAILURE: &str = "failure";
const DRAFT: &str = "draft";
const PAUSE: Duration = Duration::from_millis(5);

pub enum Reached<T, A = Vec<u8>> {
    /// No other process has the records, and this one has now opened them.
    Opened(T),
    Answered(A),
}

/// Files of one name, which are removed when it is dropped.
pub(crate) struct Letter {
    path: PathBuf,
    _sender: File,
}

/// Removes the letters of senders that were killed, since they may hold a record. They are all, if no sender is left.
fn clear(folder: &Path) -> io::Result<()> {
    let senders = File::create(folder.join(SENDERS))?;
    if senders.try_lock().is_err() {
        return Ok(());
    }
    fs::read_dir(folder.join(FOLDER))?.try_for_each(|entry| disk::absent_is_fine(fs::remove_file(entry?.path())))
}

impl Letter {
    fn new(folder: &Path) -> Result<Self> {
        create_folder(&folder.join(FOLDER))?;
        clear(folder).map_err(failed)?;
        Ok(Self { _sender: lock::shared(&folder.join(SENDERS))?, path: folder.join(FOLDER).join(id::random()?) })
    }

    pub fn answer(&self) -> PathBuf {
        self.path.with_extension(ANSWER)
    }

    /// Leaves the request, until it is answered or `open` succeeds.
    fn send<T>(&self, (kind, request): (&str, &[u8]), open: impl Fn() -> Result<Option<T>>) -> Result<Option<T>> {
        if let Some(opened) = open()? {
            return Ok(Some(opened));
        }
        post(&self.path, kind, |draft| fs::write(draft, request)).map_err(failed)?;
        loop {
            std::thread::sleep(PAUSE);
            if self.answer().exists() {
                return Ok(None);
            }
            if let Ok(cause) = fs::read_to_string(self.path.with_extension(FAILURE)) {
                return Err(Error::system(cause));
            }
            if let Some(opened) = open()? {
                return Ok((!self.answer().exists()).then_some(opened));
            }
        }
    }
}

impl Drop for Letter {
    fn drop(&mut self) {
        for extension in [REQUEST, DUMP, ANSWER, FAILURE, DRAFT] {
            let _ = fs::remove_file(self.path.with_extension(extension));
        }
    }
}

fn failed(cause: io::Error) -> Error {
    Error::io("pass", "a request to the step that keeps the records", cause)
}

/// The file appears whole.
fn post(letter: &Path, extension: &str, write: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let draft = letter.with_extension(DRAFT);
    write(&draft).and_then(|()| fs::rename(draft, letter.with_extension(extension)))
}

fn post_dump(tree: &Tree, letter: &Path) -> io::Result<()> {
    post(letter, ANSWER, |draft| dump::write(tree, draft))
}

/// A copy of the records in `folder` as they are at one moment, in the letter's answer.
pub(crate) fn dumped(folder: &Path) -> Result<Letter> {
    let letter = Letter::new(folder)?;
    if let Some(tree) = letter.send((DUMP, &[]), || Tree::try_open(folder, 0))? {
        post_dump(&tree, &letter.path).map_err(failed)?;
    }
    Ok(letter)
}

impl Place {
    /// A request may be carried out twice, if the process that took it dies before it answers.
    pub fn reach(&self, request: &[u8], memory: u64) -> Result<Reached<Box<Records>>> {
        let (letter, sealed) = (Letter::new(&self.folder)?, self.sealer.seal(REQUEST.as_bytes(), request)?);
        match letter.send((REQUEST, &sealed), || self.try_open(memory))? {
            Some(records) => Ok(Reached::Opened(records.into())),
            None => {
                let sealed = fs::read(letter.answer()).map_err(failed)?;
                self.sealer.open(ANSWER.as_bytes(), &sealed).map(Reached::Answered)
            }
        }
    }
}

impl Records {
    /// Answers other processes until `is_over`. A dump gets a thread of its own, since it may take long.
    pub fn serve(&self, is_over: impl Fn() -> bool, answer: impl Fn(&[u8]) -> Result<Vec<u8>>) -> Result<()> {
        let folder = self.tree.folder.join(FOLDER);
        create_folder(&folder)?;
        let reply = |request: &Path| {
            let request = match fs::read(request) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
                read => self.sealer.open(REQUEST.as_bytes(), &read.map_err(failed)?)?,
            };
            self.sealer.seal(ANSWER.as_bytes(), &answer(&request)?).map(Some)
        };
        let fail = |letter: &Path, cause: &str| post(letter, FAILURE, |draft| fs::write(draft, cause));
        std::thread::scope(|scope| {
            clear(&self.tree.folder)?;
            while !is_over() {
                for entry in fs::read_dir(&folder)?.flatten() {
                    let letter = entry.path();
                    match letter.extension().and_then(|extension| extension.to_str()) {
                        Some(REQUEST) => match reply(&letter) {
                            Ok(Some(sealed)) => {
                                disk::absent_is_fine(post(&letter, ANSWER, |draft| fs::write(draft, sealed)))?
                            }
                            Ok(None) => {}
                            Err(error) => disk::absent_is_fine(fail(&letter, error.message()))?,
                        },
                        Some(DUMP) => {
                            let letter = letter.clone();
                            scope.spawn(move || {
                                post_dump(&self.tree, &letter).or_else(|cause| fail(&letter, &cause.to_string()))
                            });
                        }
                        _ => {
                            clear(&self.tree.folder)?;
                            continue;
                        }
                    }
                    disk::absent_is_fine(fs::remove_file(letter))?;
                }
                std::thread::sleep(PAUSE);
            }
            Ok(())
        })
        .map_err(failed)
    }
}
