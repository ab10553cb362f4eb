//! Which files, and which of their rows, are new since the last run.
//!
//! Files of other programs are known by name and content. Those in a folder that transship writes are merged and
//! folded together, so there each row is known by the commit that brought it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Read};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use transship_core::sorter::part;
use transship_core::{Error, Notice, Place, Position, Result, SourceFile, names, parallel};
use transship_formats::Syntax;
use twox_hash::XxHash3_128;

use super::disk::OnPath;
use super::folder::{self, PRIVATE, Written};
use super::listing::{DataFile, Listing, Portion};
use super::versioned::{self, FORMAT};
use crate::Connection;

const NAME: &str = "the list of taken files";
const RECORD_BYTES: usize = 40;

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    format: u32,
    /// In base64, for each file the hash of its name and then its [`Record`].
    files: String,
    /// The origin of the folder's manifest, and the number and fence of the last commit that was taken.
    commit: Option<(String, u64, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Record {
    /// A hash of the revision. While it stays, the content is not looked at.
    stamp: u64,
    size: u64,
    content: u128,
}

fn hash(bytes: &[u8]) -> u64 {
    XxHash3_128::oneshot(bytes) as u64
}

pub fn name_of(file: &DataFile) -> u64 {
    hash(file.relative.as_os_str().as_encoded_bytes())
}

fn decode(text: &str) -> Result<BTreeMap<u64, Record>> {
    let bytes = BASE64_STANDARD.decode(text).map_err(|_| Error::data(format!("{NAME} is damaged")))?;
    let entry = |bytes: &[u8; RECORD_BYTES]| {
        let [name, stamp, size] = [0, 8, 16].map(|start| u64::from_le_bytes(part(bytes, start)));
        (name, Record { stamp, size, content: u128::from_le_bytes(part(bytes, 24)) })
    };
    Ok(bytes.as_chunks().0.iter().map(entry).collect())
}

fn encode(records: &BTreeMap<u64, Record>) -> String {
    let mut bytes = Vec::with_capacity(records.len() * RECORD_BYTES);
    for (name, Record { stamp, size, content }) in records {
        bytes.extend([name, stamp, size].map(|number| number.to_le_bytes()).as_flattened());
        bytes.extend(content.to_le_bytes());
    }
    BASE64_STANDARD.encode(bytes)
}

fn load(taken: Option<&Position>) -> Result<Stored> {
    taken.map_or(Ok(Stored::default()), |taken| versioned::parse(taken.0.as_bytes(), NAME))
}

fn is_stamped(records: &BTreeMap<u64, Record>, file: &DataFile) -> bool {
    records.get(&name_of(file)).is_some_and(|record| record.stamp == hash(file.revision.as_bytes()))
}

/// The files of other programs.
pub fn files(listing: &Listing, taken: Option<&Position>) -> Result<Vec<SourceFile>> {
    let records = decode(&load(taken)?.files)?;
    let described = |file: &DataFile| SourceFile {
        key: name_of(file),
        name: file.input.name.clone(),
        stored: file.archive.as_ref().map_or_else(|| file.input.name.clone(), ToString::to_string),
        revision: file.revision.clone(),
        size: file.size(),
        is_taken: is_stamped(&records, file),
    };
    Ok(listing.files.iter().filter(|file| file.written.is_none()).map(described).collect())
}

/// Adds to `latest` the files that `own` has taken since `begun`. `None` if both have taken one, under whatever name.
pub fn join_taken(begun: Option<&Position>, own: &Position, latest: &Position) -> Result<Option<Position>> {
    let (begun, own, latest) = (load(begun)?, load(Some(own))?, load(Some(latest))?);
    let (before, mut all) = (decode(&begun.files)?, decode(&latest.files)?);
    let is_new = |(name, record): &(&u64, &Record)| before.get(*name) != Some(*record);
    let theirs: HashSet<_> = all.iter().filter(is_new).map(|(_, record)| (record.stamp, record.content)).collect();
    if latest.commit != begun.commit || before.keys().any(|name| !all.contains_key(name)) {
        return Ok(None);
    }
    for (name, record) in decode(&own.files)?.iter().filter(is_new) {
        if all.insert(*name, *record).as_ref() != before.get(name) || theirs.contains(&(record.stamp, record.content)) {
            return Ok(None);
        }
    }
    versioned::print(&Stored { files: encode(&all), ..own }).map(|text| Some(Position(text)))
}

/// The file's record, and whether it starts with the content of `earlier`.
fn examine(file: &DataFile, earlier: Option<&Record>) -> io::Result<(Record, bool)> {
    let (mut bytes, mut hasher) = (file.input.bytes.read_from(0)?, XxHash3_128::new());
    let mut buffer = vec![0; file.size().clamp(1, 256 << 10) as usize];
    let mut absorb = |length: u64| -> io::Result<u128> {
        let mut bytes = (&mut bytes).take(length);
        while let count @ 1.. = bytes.read(&mut buffer)? {
            hasher.write(&buffer[..count]);
        }
        Ok(hasher.finish_128())
    };
    let head = absorb(earlier.map_or(0, |earlier| earlier.size))?;
    let record = Record { stamp: hash(file.revision.as_bytes()), size: file.size(), content: absorb(u64::MAX)? };
    Ok((record, earlier.is_some_and(|earlier| earlier.content == head)))
}

/// The lines that follow the first `size` bytes.
fn added(file: &DataFile, size: u64, connection: &Connection) -> Result<Portion> {
    let refuse = |why: &str| {
        Error::data(format!("the file has grown since it was taken, and its new rows cannot be told apart: {why}"))
            .at(Place::source(&file.input.name))
            .hint(format!("cut it back to its first {size} bytes or move it away, and put the new rows in a new file"))
    };
    let Connection { csv, fixed, json, .. } = connection;
    let (encoding, setting, footer) = match file.input.format.syntax {
        Syntax::Csv | Syntax::Tsv => (csv.encoding, "from.csv.encoding", csv.skip_footer),
        Syntax::Fixed => (fixed.encoding, "from.fixed.encoding", fixed.skip_footer),
        Syntax::Jsonl => (json.encoding, "from.json.encoding", None),
        _ => return Err(refuse("only CSV, fixed-width text and JSON Lines can be continued")),
    };
    if footer.is_some_and(|lines| lines > 0) {
        return Err(refuse("it ended in a footer"));
    }
    let offset = file.input.lines_after(size, encoding, setting)?;
    offset.map(Portion::From).ok_or_else(|| refuse("its last line was not yet complete then"))
}

/// A file that transship wrote can be followed only through the manifest of its folder.
fn refuse_unfollowed(listing: &Listing, files: &[&DataFile]) -> Result<()> {
    let Some(base) = &listing.base else { return Ok(()) };
    let mut checked = HashSet::new();
    for file in files.iter().filter(|file| folder::is_part_name(&super::file_name(&file.relative))) {
        let path = base.path.join(file.partition_folder());
        let Some(stream) = path.ancestors().find(|folder| !super::file_name(folder).contains('=')) else { continue };
        let (is_followed, stream) = (listing.manifest.number > 0 && stream == base.path, base.with_path(stream));
        if !is_followed && checked.insert(stream.path.clone()) && !stream.join(PRIVATE).names("")?.is_empty() {
            return Err(Error::usage(format!(
                "transship rewrites the files in {stream}, so their names do not say what is new"
            ))
            .hint(format!("with `new_files`, read that folder itself: {stream}/")));
        }
    }
    Ok(())
}

/// The rows that commits after `last` brought, if there are any.
fn rows_after(file: &DataFile, written: &Written, last: u64) -> Option<DataFile> {
    let (mut ranges, mut start) = (Vec::new(), 0);
    for (commit, rows) in &written.runs {
        ranges.extend((*commit > last).then_some(start..start + rows));
        start += rows;
    }
    let portion = (ranges.len() < written.runs.len()).then(|| Portion::Rows(ranges.clone()));
    (!ranges.is_empty()).then(|| DataFile { portion, ..file.clone() })
}

fn warning(files: &[&str], what: &str) -> Option<Notice> {
    (!files.is_empty()).then(|| Notice::warning(format!("{what}: {}", names::listed(files))))
}

/// What is new in `listing`, and what is taken once that is committed.
pub fn sift(
    listing: &Listing,
    taken: Option<&Position>,
    connection: &Connection,
    threads: usize,
) -> Result<(Listing, Position, Vec<Notice>)> {
    let stored = load(taken)?;
    let (mut records, manifest) = (decode(&stored.files)?, &listing.manifest);
    let taken_commit = stored.commit.as_ref().filter(|(origin, ..)| *origin == manifest.origin);
    let last = taken_commit.map_or(0, |(_, last, _)| *last);
    let untraceable = |why: &str| {
        Error::data(why)
            .at(Place { source: listing.base.as_ref().map(ToString::to_string), ..Place::default() })
            .hint("empty the destination and reset the step's state, or read the whole folder with `mode: replace`")
    };
    if taken_commit.is_some_and(|(_, last, fence)| manifest.has_lost(*last, fence)) {
        return Err(untraceable("the source was put back to an earlier state, so it is not known which rows are new"));
    }
    if manifest.adopted > last.max(manifest.replaced) && !records.is_empty() {
        return Err(untraceable("files that were taken have since been written again, together with new rows"));
    }
    let is_doubtful = |file: &DataFile| file.written.is_none() && file.gives_rows() && !is_stamped(&records, file);
    let doubtful: Vec<(usize, &DataFile)> =
        listing.files.iter().enumerate().filter(|(_, file)| is_doubtful(file)).collect();
    refuse_unfollowed(listing, &doubtful.iter().map(|(_, file)| *file).collect::<Vec<_>>())?;
    let examined = parallel::map(&doubtful, threads, |(_, file)| {
        examine(file, records.get(&name_of(file))).on("read", &file.input.name)
    })?;

    let mut stamps: HashMap<u128, Vec<u64>> = HashMap::new();
    if !doubtful.is_empty() {
        records.values().for_each(|record| stamps.entry(record.content).or_default().push(record.stamp));
    }
    let of_commits = |(index, file): (usize, &DataFile)| Some((index, rows_after(file, file.written.as_ref()?, last)?));
    let mut new: BTreeMap<usize, DataFile> = listing.files.iter().enumerate().filter_map(of_commits).collect();
    let (mut rewritten, mut twins) = (Vec::new(), Vec::new());
    for ((index, file), (record, continues)) in doubtful.into_iter().zip(examined) {
        let earlier = records.insert(name_of(file), record).filter(|earlier| earlier.size > 0);
        let same_content = stamps.get(&record.content);
        let was_renamed = same_content.is_some_and(|stamps| stamps.contains(&record.stamp));
        let portion = match earlier {
            _ if was_renamed || (record.size == 0 && !file.input.format.syntax.is_typed()) => continue,
            Some(earlier) if continues && earlier.size == record.size => continue,
            Some(earlier) if continues => Some(added(file, earlier.size, connection)?),
            Some(_) => {
                rewritten.push(file.input.name.as_str());
                None
            }
            None => {
                twins.extend(same_content.map(|_| file.input.name.as_str()));
                None
            }
        };
        new.insert(index, DataFile { portion, ..file.clone() });
    }
    if !new.is_empty() {
        let typed = listing.files.iter().enumerate().filter(|(_, file)| !file.gives_rows());
        new.extend(typed.map(|(index, file)| (index, file.clone())));
    }
    let was_replaced = stored.commit.is_some() && manifest.number > 0 && (last == 0 || manifest.replaced > last);
    let notices = [
        warning(&rewritten, "taken again in full, having other content than when last taken"),
        warning(&twins, "taken for the new name, although the same content was taken before"),
        was_replaced.then(|| Notice::warning("the source was replaced since the last run, so all its rows are new")),
    ];
    let commit = (manifest.number > 0)
        .then(|| (manifest.origin.clone(), manifest.number, manifest.fence().to_owned()))
        .or(stored.commit);
    let taken = Position(versioned::print(&Stored { format: FORMAT, files: encode(&records), commit })?);
    let (manifest, files): (_, Vec<_>) = (manifest.clone(), new.into_values().collect());
    let is_ours = listing.is_ours || files.iter().all(|file| file.written.is_some());
    Ok((Listing { files, is_ours, manifest, ..Listing::default() }, taken, notices.into_iter().flatten().collect()))
}
