//! Sorts files into streams.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use transship_core::{Error, Notice, Reading, Result, Source, Stream, StreamName, Wishes, id, names, set_flag};
use transship_formats::singer::Recording;
use transship_formats::{FileName, Input, Syntax};

use super::dataset::{Dataset, Member};
use super::disk::{self, OnPath};
use super::folder::PRIVATE;
use super::listing::{self, DataFile, Listing};
use super::{PIPE, file_name, hive, pipe};
use crate::{Connection, Context};

pub struct FileSource {
    connection: Connection,
    streams: IndexMap<StreamName, Listing>,
    /// All the Singer files. Their messages name their streams.
    singer: Listing,
    recording: Recording,
    skipped: Vec<PathBuf>,
}

fn unknown_format(name: &str) -> Error {
    Error::usage(format!("the name {name:?} does not tell its format")).hint(format!(
        "name it, as in {}; the formats are csv, tsv, jsonl, json, parquet and singer",
        set_flag("from.format", "csv")
    ))
}

fn folder_stream(folder: &Path) -> StreamName {
    StreamName::dotted(&hive::unescape(&file_name(&folder.canonicalize().unwrap_or(folder.to_owned()))))
}

fn one_file(file: DataFile) -> (StreamName, Listing) {
    let name = StreamName::plain(FileName::parse(&file_name(&file.relative)).stem);
    (name, Listing { files: vec![file], ..Listing::default() })
}

fn piped(text: &str, connection: &Connection, context: &Context) -> Result<(StreamName, Listing)> {
    let relative = PathBuf::from(if text == PIPE { "stdin".to_owned() } else { file_name(text.as_ref()) });
    let format = FileName::parse(&file_name(&relative)).format(connection.format).unwrap_or(Syntax::Jsonl.into());
    let (bytes, revision) = pipe::spool((text != PIPE).then_some(text.as_ref()), context)?;
    let input = Input { name: if text == PIPE { "stdin" } else { text }.to_owned(), format, bytes };
    Ok(one_file(DataFile { input, revision, relative, partitions: Vec::new() }))
}

/// A stream for each file and each sub-folder, unless the folder is itself one stream's.
fn in_folder(folder: &Path, connection: &Connection) -> Result<Vec<(StreamName, Listing)>> {
    let mut names = disk::names_in(folder, "")?;
    names.sort();
    if names.iter().any(|name| (name == PRIVATE || name.contains('=')) && folder.join(name).is_dir()) {
        return Ok(vec![(folder_stream(folder), Listing::of_folder(folder, connection.format)?)]);
    }
    let stream = |name: &String| {
        let (path, mut listing) = (folder.join(name), Listing::default());
        if path.is_dir() {
            return Ok((StreamName::dotted(&hive::unescape(name)), Listing::of_folder(&path, connection.format)?));
        }
        listing.add(&path, name.as_ref(), connection.format)?;
        Ok((StreamName::plain(FileName::parse(name).stem), listing))
    };
    names.iter().filter(|name| !hive::is_hidden(name)).map(stream).collect()
}

/// Named after what comes before the first wildcard: `logs/*.csv` is `logs`, and `orders-*.csv` is `orders`.
fn globbed(pattern: &str, connection: &Connection) -> Result<(StreamName, Listing)> {
    let fixed = pattern.split(['*', '?', '[']).next().unwrap_or_default();
    let (folder, start) = fixed.rsplit_once(std::path::is_separator).unwrap_or((".", fixed));
    let name = match FileName::parse(start.trim_end_matches(['-', '_', '.', ' '])).stem {
        start if start.is_empty() || start.contains('=') => folder_stream(folder.as_ref()),
        start => StreamName::plain(start),
    };
    Ok((name, Listing::of_glob(pattern, connection.format)?))
}

pub fn missing(path: &Path) -> Error {
    let neighbours = disk::names_in(disk::parent(path), "").unwrap_or_default();
    let suggestion = Some(names::suggest(&file_name(path), &neighbours)).filter(|hint| hint.ends_with('?'));
    Error::usage(format!("{} does not exist", path.display()))
        .hint(suggestion.unwrap_or_else(|| "check the path and the working folder".to_owned()))
}

impl FileSource {
    pub fn new(text: &str, connection: &Connection, context: &Context) -> Result<Self> {
        let path = Path::new(text);
        let found = match disk::optional(std::fs::metadata(path)).on("read", path)? {
            _ if text == PIPE || disk::is_stream(path) => vec![piped(text, connection, context)?],
            Some(metadata) if metadata.is_dir() => in_folder(path, connection)?,
            Some(_) => {
                let name = file_name(path);
                let format = FileName::parse(&name).format(connection.format).ok_or_else(|| unknown_format(text))?;
                vec![one_file(DataFile::new(path, name.as_ref(), format)?)]
            }
            None if listing::is_glob(text) => vec![globbed(text, connection)?],
            None => return Err(missing(path)),
        };
        let (mut streams, mut singer, mut skipped) = (IndexMap::<_, Listing>::new(), Listing::default(), Vec::new());
        for (name, listing) in found {
            skipped.extend(listing.skipped);
            let (messages, tables): (Vec<_>, _) =
                listing.files.into_iter().partition(|file| file.input.format.syntax == Syntax::Singer);
            singer.files.extend(messages);
            if !tables.is_empty() {
                let stream = streams.entry(name).or_default();
                stream.is_ours = listing.is_ours && stream.files.is_empty();
                stream.files.extend(tables);
                stream.partition_types.extend(listing.partition_types);
            }
        }
        if streams.is_empty() && singer.files.is_empty() {
            return Err(match skipped.iter().find(|path| path.is_file()) {
                Some(first) => unknown_format(&first.display().to_string()),
                None => Error::usage(format!("there are no files to read in {text}"))
                    .hint("check the path; names that start with . or _ are ignored"),
            });
        }
        let inputs: Vec<Input> = singer.files.iter().map(|file| file.input.clone()).collect();
        let recording = Recording::index(&inputs, &connection.json, context.threads)?;
        Ok(Self { connection: connection.clone(), streams, singer, recording, skipped })
    }
}

fn revision(listing: &Listing) -> String {
    id::digest(&listing.files.iter().map(|file| file.revision.as_str()).collect::<Vec<_>>().join(" "))
}

impl Source for FileSource {
    fn streams(&self) -> Result<Vec<Stream>> {
        let of_files = self.streams.iter().map(|(name, listing)| Stream {
            revision: revision(listing),
            ..Stream::new(name.clone(), listing.files.iter().map(|file| file.input.bytes.size()).sum())
        });
        let recorded =
            self.recording.streams().into_iter().map(|stream| Stream { revision: revision(&self.singer), ..stream });
        Ok(of_files.chain(recorded).collect())
    }

    fn open(&self, stream: &Stream, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        if let Some(listing) = self.streams.get(&stream.name) {
            return Ok(Box::new(Dataset::open(listing, None, &self.connection, wishes)?));
        }
        let member = Member {
            reading: self.recording.open(&stream.name.table, wishes)?,
            files: (0..self.singer.files.len()).collect(),
        };
        Ok(Box::new(Dataset::open(&self.singer, Some(member), &self.connection, wishes)?))
    }

    fn notices(&self) -> Vec<Notice> {
        let skipped: Vec<String> = self.skipped.iter().map(|path| path.display().to_string()).collect();
        let warning = || Notice::warning(format!("skipped, being of no known format: {}", names::listed(&skipped)));
        Vec::from_iter((!skipped.is_empty()).then(warning))
    }
}
