//! Puts the members of zip archives among the files, as if they had been unpacked where the archive is.

use std::io::Read;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use transship_core::{Error, Notice, Result, StreamName, names, parallel};
use transship_formats::archive::{self, Member, Refused};
use transship_formats::{FileName, Format, Input};

use crate::files::folder::PRIVATE;
use crate::files::listing::{self, DataFile, Listing};
use crate::files::source::{Found, glob_name};
use crate::files::storage::Location;
use crate::files::{file_name, hive};

/// Whether it starts as an archive does. A workbook does too.
pub fn starts_like_one(input: &Input) -> bool {
    let mut start = [0; 4];
    input.bytes.read_from(0).and_then(|mut bytes| bytes.read_exact(&mut start)).is_ok() && start == *b"PK\x03\x04"
}

fn stem(archive: &DataFile) -> String {
    let name = file_name(&archive.relative);
    archive::stem(&name).unwrap_or(&name).to_owned()
}

/// An archive's visible members.
struct Contents<'a> {
    archive: &'a DataFile,
    members: Vec<Member>,
    /// 1 if one folder holds them all, as when a folder is compressed, and is not itself one stream's. Otherwise 0.
    wrapping: usize,
}

impl<'a> Contents<'a> {
    fn of(archive: &'a DataFile) -> Result<Self> {
        let mut members = archive::members(&archive.input.name, &archive.input.bytes)?;
        let is_part =
            |member: &Member| matches!(&member.path[..], [_, inner, _, ..] if inner == PRIVATE || inner.contains('='));
        let is_one_stream = members.iter().any(is_part);
        members.retain(|member| !member.path.iter().any(|name| hive::is_hidden(name)));
        let is_wrapped = |member: &Member| {
            member.path.len() > 1 && member.path[0] == members[0].path[0] && !member.path[0].contains('=')
        };
        let wrapping = usize::from(!is_one_stream && members.iter().all(is_wrapped));
        Ok(Self { archive, members, wrapping })
    }

    fn add(&self, member: &Member, stated: Option<Format>, listing: &mut Listing) {
        let (outer, inner) = (self.archive, member.path.join("/"));
        let (name, relative) = (format!("{}/{inner}", outer.input.name), outer.relative.join(&inner));
        // An archive is not passed over in silence: reading it says why it cannot be read.
        let nested = archive::stem(&inner).map(|_| outer.input.format);
        listing.admit(name, &relative, stated.or(nested), |name, format| {
            let input = Input { name, format, bytes: member.bytes.clone() };
            let revision = format!("{} {inner} {}", outer.revision, member.checksum);
            DataFile { archive: outer.archive.clone(), ..DataFile::of(input, revision, &relative) }
        });
    }

    fn stream_of(&self, member: &Member) -> StreamName {
        match &member.path[self.wrapping..] {
            [name] => StreamName::plain(archive::stem(name).unwrap_or(FileName::parse(name).stem)),
            [folder, ..] if !folder.contains('=') => StreamName::dotted(&hive::unescape(folder)),
            _ => StreamName::plain(stem(self.archive)),
        }
    }
}

/// Stands for an archive that cannot be opened, so that it stops only a copy that reads it.
fn unreadable(archive: &DataFile, error: Error) -> DataFile {
    let input = Input { bytes: std::sync::Arc::new(Refused(error)), ..archive.input.clone() };
    DataFile { input, ..archive.clone() }
}

/// Adds to one stream those members of its archives that are `wanted`.
fn join(
    listing: &mut Listing,
    wanted: impl Fn(&[String]) -> bool,
    stated: Option<Format>,
    threads: usize,
) -> Result<()> {
    let archives = std::mem::take(&mut listing.archives);
    let opened = parallel::map(&Vec::from_iter(&archives), threads, |archive| Ok(Contents::of(archive)))?;
    for (archive, contents) in archives.iter().zip(opened) {
        match contents {
            Ok(contents) => {
                let is_wanted = |member: &&Member| wanted(&member.path) || wanted(&member.path[contents.wrapping..]);
                contents.members.iter().filter(is_wanted).for_each(|member| contents.add(member, stated, listing));
            }
            Err(error) => listing.files.push(unreadable(archive, error)),
        }
    }
    if !archives.is_empty() {
        listing.is_ours = false;
        listing.files.sort_by(|a, b| a.relative.cmp(&b.relative));
    }
    Ok(())
}

/// In a sub-folder or a glob, members join its stream. Elsewhere each file and folder of an archive names its own.
///
/// It is not known which streams an archive that cannot be opened would feed. So it stops all, unless files are `awaited`
/// and it is tried again with the next of them.
pub fn unpack(
    found: Vec<Found>,
    stated: Option<Format>,
    are_awaited: bool,
    threads: usize,
) -> Result<(Vec<Found>, Vec<Notice>)> {
    let (mut unpacked, mut unread) = (Vec::new(), Vec::new());
    for (name, mut listing) in found {
        if listing.base.is_some() || listing.archives.is_empty() {
            join(&mut listing, |_| true, stated, threads)?;
            unpacked.push((name, listing));
            continue;
        }
        for archive in &listing.archives {
            match Contents::of(archive) {
                Ok(contents) => unpacked.extend(contents.members.iter().map(|member| {
                    let mut own = Listing::default();
                    contents.add(member, stated, &mut own);
                    (contents.stream_of(member), own)
                })),
                Err(error) if are_awaited => {
                    unread.push(format!("{} ({})", archive.input.name, error.message()));
                    unpacked.push((StreamName::plain(stem(archive)), Listing::of_file(unreadable(archive, error))));
                }
                Err(error) => return Err(error),
            }
        }
    }
    let warning = || Notice::warning(format!("no files were taken from {}", names::listed(&unread)));
    Ok((unpacked, Vec::from_iter((!unread.is_empty()).then(warning))))
}

/// What a path names that leads to an archive, or into one or several, as `drop/*.zip/orders/*.csv` does.
pub fn within(at: &Location, stated: Option<Format>, threads: usize) -> Result<Option<Found>> {
    let Some(outer) = at.path.ancestors().filter(|path| archive::stem(&file_name(path)).is_some()).last() else {
        return Ok(None);
    };
    let inner = at.path.strip_prefix(outer).unwrap_or(outer).to_owned();
    let (outer, mut listing) = (at.with_path(outer.components().collect::<PathBuf>()), Listing::default());
    let outer_name = match outer.stat()? {
        Some(stat) => {
            listing.add(&outer, stat, Path::new(&outer.name()), stated);
            StreamName::plain(archive::stem(&outer.name()).unwrap_or_default())
        }
        None if listing::is_glob(&outer.path.to_string_lossy()) && inner.iter().next().is_some() => {
            listing = Listing::of_glob(&outer, stated)?;
            glob_name(&outer)
        }
        None => return Ok(None),
    };
    let text = inner.to_string_lossy();
    if text.is_empty() {
        return Ok(Some((outer_name, listing)));
    }
    let pattern = Pattern::new(&text).map_err(|cause| Error::usage(format!("{text:?} is not a glob: {cause}")))?;
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let is_wanted = |path: &[String]| {
        let path = PathBuf::from_iter(path);
        path.starts_with(&inner) || pattern.matches_path_with(&path, options)
    };
    join(&mut listing, is_wanted, stated, threads)?;
    let last = text.split(['*', '?', '[']).next().unwrap_or_default().trim_end_matches(['/', '-', '_', '.', ' ']);
    let last = file_name(last.as_ref());
    Ok(Some((if last.is_empty() { outer_name } else { StreamName::plain(FileName::parse(&last).stem) }, listing)))
}
