//! Sorts files into streams.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use transship_core::{
    Error, NewFiles, Notice, Position, Reading, Result, Source, SourceFile, Stream, StreamName, Wishes, id, names,
    parallel, set_flag,
};
use transship_formats::singer::Recording;
use transship_formats::{FileName, Format, Input, Syntax};

use super::dataset::{Dataset, Member};
use super::folder::{PRIVATE, StreamFolder};
use super::listing::{self, DataFile, Listing, Portion, archives};
use super::seal::Seal;
use super::storage::{Entry, Location};
use super::{PIPE, file_name, hive, pipe, sheets, taken};
use crate::{Connection, Context};

pub struct FileSource {
    connection: Connection,
    threads: usize,
    streams: IndexMap<StreamName, Listing>,
    /// All the Singer files. Their messages name their streams.
    singer: Listing,
    recording: Recording,
    recorded: Vec<Stream>,
    notices: Vec<Notice>,
}

pub type Found = (StreamName, Listing);

fn unknown_format(name: &str) -> Error {
    if [".xls", ".xlsb", ".ods"].iter().any(|end| name.to_lowercase().ends_with(end)) {
        return Error::usage(format!("{name} is a kind of spreadsheet that cannot be read"))
            .hint("open it, and save it as an Excel workbook (.xlsx)");
    }
    Error::usage(format!("the name {name:?} does not tell its format")).hint(format!(
        "name it, as in {}; the formats are csv, tsv, jsonl, json, xml, fixed, parquet, avro, xlsx and singer",
        set_flag("from.format", "csv")
    ))
}

fn folder_stream(folder: &Location) -> StreamName {
    StreamName::dotted(&hive::unescape(&folder.storage.folder_name(&folder.path)))
}

fn one_file(file: DataFile) -> Found {
    (StreamName::plain(FileName::parse(&file_name(&file.relative)).stem), Listing::of_file(file))
}

/// A stream for each file and each sub-folder, unless the folder is itself one stream's.
pub fn in_folder(
    folder: &Location,
    mut children: Vec<Entry>,
    seal: Option<&Seal>,
    stated: Option<Format>,
) -> Result<Vec<Found>> {
    let is_part = |(name, stat): &Entry| stat.is_none() && (name == PRIVATE || file_name(name).contains('='));
    if seal.is_none() && children.iter().any(is_part) {
        return Ok(vec![(folder_stream(folder), Listing::of_folder(&StreamFolder::plain(folder.clone()), stated)?)]);
    }
    children.retain(|(name, stat)| !hive::is_hidden(&file_name(name)) && (seal.is_none() || stat.is_none()));
    children.sort_by(|a, b| a.0.cmp(&b.0));
    let stream = |(path, stat): &Entry| {
        let (name, mut listing) = (file_name(path), Listing::default());
        let Some(stat) = stat else {
            let listing = Listing::of_folder(&StreamFolder::within(folder, seal, path), stated)?;
            return Ok((StreamName::dotted(&hive::unescape(&name)), listing));
        };
        listing.add(&folder.join(path), stat.clone(), path, stated);
        Ok((StreamName::plain(FileName::parse(&name).stem), listing))
    };
    parallel::map(&children, folder.storage.width(), stream)
}

/// Named after what comes before the first wildcard: `logs/*.csv` is `logs`, and `orders-*.csv` is `orders`.
pub fn glob_name(glob: &Location) -> StreamName {
    let (base, pattern) = listing::cut_glob(&glob.path);
    let pattern = pattern.to_string_lossy();
    let start = pattern.split(['*', '?', '[']).next().unwrap_or_default();
    match FileName::parse(start.trim_end_matches(['-', '_', '.', ' '])).stem {
        start if start.is_empty() || start.contains('=') => folder_stream(&glob.with_path(base)),
        start => StreamName::plain(start),
    }
}

/// Places for columns say that the files are of fixed width.
fn stated_format(connection: &Connection) -> Option<Format> {
    connection.format.or(connection.fixed.has_columns().then(|| Syntax::Fixed.into()))
}

pub fn missing(at: &Location) -> Error {
    let neighbours = at.parent().names("").unwrap_or_default();
    let suggestion = Some(names::suggest(&at.name(), &neighbours)).filter(|hint| hint.ends_with('?'));
    Error::absent(format!("{at} does not exist"))
        .hint(suggestion.unwrap_or_else(|| "check the path and the working folder".to_owned()))
}

impl FileSource {
    pub fn piped(text: &str, connection: &Connection, context: &Context) -> Result<Self> {
        let relative = PathBuf::from(if text == PIPE { "stdin".to_owned() } else { file_name(text.as_ref()) });
        let spooled = pipe::spool((text != PIPE).then_some(text.as_ref()), context)?;
        Self::of_bytes((if text == PIPE { "stdin" } else { text }, &relative), spooled, connection, context)
    }

    /// One file that is in no folder.
    pub fn of_bytes(
        (shown, relative): (&str, &Path),
        (bytes, revision): (std::sync::Arc<dyn transship_formats::Stored>, String),
        connection: &Connection,
        context: &Context,
    ) -> Result<Self> {
        let (stated, usual) =
            (stated_format(connection), if connection.xml.rows.is_some() { Syntax::Xml } else { Syntax::Jsonl });
        let format = FileName::parse(&file_name(relative)).format(stated).unwrap_or(usual.into());
        let input = Input { name: shown.to_owned(), format, bytes };
        let is_archive = format.syntax != Syntax::Xlsx && archives::starts_like_one(&input);
        let (name, mut listing) = one_file(DataFile::of(input, revision, relative));
        if is_archive {
            listing.archives = std::mem::take(&mut listing.files);
        }
        let (found, _) = archives::unpack(vec![(name, listing)], stated, false, context.threads)?;
        Self::with_sheets(found, !is_archive, connection, context.threads)
    }

    /// A file, a folder or a glob.
    pub fn at(at: &Location, is_folder: bool, connection: &Connection, context: &Context) -> Result<Self> {
        let (stated, name) = (stated_format(connection), at.name());
        let archived = archives::within(at, stated, context.threads)?;
        let stat = if is_folder || archived.is_some() { None } else { at.stat()? };
        let is_alone = stat.is_some();
        let found = match stat {
            Some(stat) => {
                let format = FileName::parse(&name).format(stated).ok_or_else(|| unknown_format(&at.to_string()))?;
                vec![one_file(DataFile::new(at, stat, Path::new(&name), format))]
            }
            None if archived.is_some() => Vec::from_iter(archived),
            None => match at.children()? {
                children if !children.is_empty() => in_folder(at, children, None, stated)?,
                _ if listing::is_glob(&at.path.to_string_lossy()) => {
                    vec![(glob_name(at), Listing::of_glob(at, stated)?)]
                }
                _ if is_folder => Vec::new(),
                _ => return Err(missing(at)),
            },
        };
        let (found, notices) = archives::unpack(found, stated, connection.may_be_empty, context.threads)?;
        let (found, left_out) =
            if connection.inputs.is_empty() { (found, None) } else { super::inputs::gather(found, at, connection)? };
        if found.iter().all(|(_, listing)| listing.files.is_empty()) && !connection.may_be_empty {
            let unknown = found.iter().flat_map(|(_, listing)| &listing.skipped).find(|name| !Path::new(name).is_dir());
            return Err(unknown.map_or_else(
                || {
                    Error::absent(format!("there are no files to read in {at}"))
                        .hint("check the path; names that start with . or _ are ignored")
                },
                |name| unknown_format(name),
            ));
        }
        let names: Vec<StreamName> = found.iter().map(|(name, _)| name.clone()).collect();
        let mut source = Self::with_sheets(found, is_alone, connection, context.threads)?;
        source.notices.extend(notices);
        source.notices.extend(left_out);
        if source.streams.is_empty() && source.singer.files.is_empty() && !is_folder {
            source.streams.extend(names.into_iter().map(|name| (name, Listing::default())));
        }
        Ok(source)
    }

    fn with_sheets(found: Vec<Found>, is_alone: bool, connection: &Connection, threads: usize) -> Result<Self> {
        let (found, notices) = sheets::sort(found, is_alone, connection, threads)?;
        let mut source = Self::new(found, connection, threads)?;
        source.notices.extend(notices);
        Ok(source)
    }

    fn listing(&self, stream: &Stream) -> &Listing {
        self.streams.get(&stream.name).unwrap_or(&self.singer)
    }

    /// A source of one stream, with these files.
    fn of_stream(&self, stream: &Stream, listing: Listing) -> Result<Self> {
        let mut source = Self::new(vec![(stream.name.clone(), listing)], &self.connection, self.threads)?;
        source.recorded.retain(|recorded| recorded.name == stream.name);
        Ok(source)
    }

    pub fn new(found: Vec<Found>, connection: &Connection, threads: usize) -> Result<Self> {
        let (mut streams, mut singer, mut skipped) = (IndexMap::<_, Listing>::new(), Listing::default(), Vec::new());
        for (name, mut listing) in found {
            skipped.append(&mut listing.skipped);
            singer.files.extend(listing.files.extract_if(.., |file| file.input.format.syntax == Syntax::Singer));
            match streams.get_mut(&name) {
                _ if listing.files.is_empty() && super::store_name(connection.url.expose()).is_none() => {}
                Some(stream) => {
                    stream.is_ours = false;
                    stream.files.append(&mut listing.files);
                }
                None => drop(streams.insert(name, listing)),
            }
        }
        let inputs: Vec<Input> = singer.files.iter().map(|file| file.input.clone()).collect();
        let recording = Recording::index(&inputs, &connection.json, threads)?;
        let recorded = recording.streams();
        let warning = || Notice::warning(format!("skipped, being of no known format: {}", names::listed(&skipped)));
        let notices = Vec::from_iter((!skipped.is_empty()).then(warning));
        Ok(Self { connection: connection.clone(), threads, streams, singer, recording, recorded, notices })
    }
}

fn revision(listing: &Listing) -> String {
    id::digest(&listing.files.iter().map(|file| file.revision.as_str()).collect::<Vec<_>>().join(" "))
}

impl Source for FileSource {
    fn streams(&self) -> Result<Vec<Stream>> {
        let of_files = self.streams.iter().map(|(name, listing)| Stream {
            revision: revision(listing),
            key: listing.manifest.key.clone(),
            key_is_enforced: listing.manifest.key_is_unique && listing.files.iter().all(|file| file.written.is_some()),
            refs: listing.manifest.refs.clone(),
            ..Stream::new(name.clone(), listing.files.iter().filter(|file| file.gives_rows()).map(DataFile::size).sum())
        });
        let recorded = self.recorded.iter().map(|stream| Stream { revision: revision(&self.singer), ..stream.clone() });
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

    fn new_files(&self, stream: &Stream, taken: Option<&Position>) -> Result<NewFiles> {
        let (new, taken, notices) = taken::sift(self.listing(stream), taken, &self.connection, self.threads)?;
        let source = self.of_stream(stream, new)?;
        let is_empty = source.streams.is_empty() && source.recorded.is_empty();
        Ok(NewFiles { source: (!is_empty).then(|| Box::new(source) as Box<dyn Source>), taken, notices })
    }

    fn files(&self, stream: &Stream, taken: Option<&Position>) -> Result<Vec<SourceFile>> {
        taken::files(self.listing(stream), taken)
    }

    fn without(&self, stream: &Stream, keys: &HashSet<u64>, typed: &HashSet<u64>) -> Result<Box<dyn Source>> {
        let mut listing = self.listing(stream).clone();
        listing.files.retain_mut(|file| {
            let key = taken::name_of(file);
            file.portion = typed.contains(&key).then_some(Portion::Types);
            typed.contains(&key) || !keys.contains(&key)
        });
        Ok(Box::new(self.of_stream(stream, listing)?))
    }

    fn notices(&self) -> Vec<Notice> {
        self.notices.clone()
    }
}
