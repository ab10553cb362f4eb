//! A file as UTF-8 text, in blocks. Offsets count the bytes of that text.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use encoding_rs_io::DecodeReaderBytesBuilder;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use transship_core::{Error, Place, Result, Split, limits, set_flag};

use crate::{Input, Syntax};

/// Small enough to stay in the processor's cache while each of its columns is converted.
const BLOCK_BYTES: usize = 256 << 10;

/// A text encoding, by any of its usual names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Encoding(&'static encoding_rs::Encoding);

impl Encoding {
    pub fn is_utf8(self) -> bool {
        self.0 == encoding_rs::UTF_8
    }

    /// How many bytes a character takes in it.
    pub fn width(self, character: &str) -> usize {
        match self.0 {
            own if own.is_single_byte() => 1,
            own if own == encoding_rs::UTF_16LE || own == encoding_rs::UTF_16BE => 2 * character.encode_utf16().count(),
            own => own.encode(character).0.len(),
        }
    }
}

impl TryFrom<String> for Encoding {
    type Error = String;

    fn try_from(label: String) -> Result<Self, String> {
        let unknown =
            || format!("{label:?} is not an encoding; some are windows-1252, iso-8859-2, utf-16le, shift_jis");
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).map(Self).ok_or_else(unknown)
    }
}

impl From<Encoding> for String {
    fn from(encoding: Encoding) -> Self {
        encoding.0.name().to_owned()
    }
}

/// What follows a block.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    More,
    /// The next split.
    Cut,
    File,
}

pub struct Block<'a> {
    pub bytes: &'a [u8],
    /// Whether it is UTF-8, but for a character that is cut off before [`End::More`]. Always so unless bad rows are kept.
    pub is_valid: bool,
    pub offset: u64,
    pub end: End,
    /// How many stored bytes have been read for this split.
    pub reached: u64,
}

#[derive(Clone)]
pub struct TextFile {
    pub input: Input,
    pub keeps_bad_rows: bool,
    encoding: Option<Encoding>,
    /// The setting that names the encoding.
    setting: &'static str,
    /// Where the text starts among the stored bytes, if it is stored as it is read.
    stored_at: Option<u64>,
    /// The line at some offsets, and the byte before each, from which counting can go on.
    lines: Arc<Mutex<BTreeMap<u64, (u64, u8)>>>,
}

struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| _ = self.1.fetch_add(*count as u64, Relaxed))
    }
}

impl TextFile {
    pub fn new(input: &Input, encoding: Option<Encoding>, setting: &'static str) -> Result<Self> {
        let encoding = encoding.filter(|encoding| !encoding.is_utf8());
        let (input, lines) = (input.clone(), Arc::default());
        let mut file = Self { input, keeps_bad_rows: false, encoding, setting, stored_at: None, lines };
        if encoding.is_none() && file.input.format.compression.is_none() {
            let mut start = Vec::new();
            let read = file.input.bytes.read_from(0).and_then(|reader| reader.take(3).read_to_end(&mut start));
            read.map_err(|cause| file.unreadable(cause))?;
            let (marked, length) = encoding_rs::Encoding::for_bom(&start).unwrap_or((encoding_rs::UTF_8, 0));
            file.stored_at =
                (marked == encoding_rs::UTF_8 && !file.input.bytes.is_sequential()).then_some(length as u64);
            file.encoding = (marked != encoding_rs::UTF_8).then_some(Encoding(marked));
        }
        Ok(file)
    }

    /// The length of the text, if any part of it can be read without reading what comes before.
    pub fn seekable_length(&self) -> Option<u64> {
        self.stored_at.map(|start| self.input.bytes.size().saturating_sub(start))
    }

    pub fn is_utf8(&self) -> bool {
        self.encoding.is_none()
    }

    /// `None` for UTF-8.
    pub fn encoding(&self) -> Option<Encoding> {
        self.encoding
    }

    fn open(&self, offset: u64, count: Arc<AtomicU64>) -> io::Result<Box<dyn Read + Send>> {
        if let Some(start) = self.stored_at {
            return self.input.bytes.read_from(start + offset);
        }
        let stored = Counted(self.input.bytes.read_from(0)?, count);
        let unpacked = match self.input.format.compression {
            Some(compression) => compression.decoder(stored)?,
            None => Box::new(stored),
        };
        let mut builder = DecodeReaderBytesBuilder::new();
        builder
            .encoding(self.encoding.map(|encoding| encoding.0))
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true);
        let mut text = builder.build(unpacked);
        io::copy(&mut (&mut text).take(offset), &mut io::sink())?;
        Ok(Box::new(text))
    }

    fn unreadable(&self, cause: io::Error) -> Error {
        let is_explained = cause.get_ref().is_some_and(|inner| inner.is::<Error>());
        if self.input.format.compression.is_none() || is_explained || cause.raw_os_error().is_some() {
            return Error::io("read", &self.input.name, cause);
        }
        Error::data(format!("the compressed file is cut short or damaged: {cause}"))
            .at(Place::source(&self.input.name))
            .hint("fetch or export it again, and check that it is compressed as its name says")
    }

    /// Up to `length` bytes from `offset`, unchecked.
    pub fn window(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length.min(BLOCK_BYTES));
        let read = self.open(offset, Arc::default()).and_then(|text| text.take(length as u64).read_to_end(&mut bytes));
        read.map(|_| bytes).map_err(|cause| self.unreadable(cause))
    }

    /// Hands the split to `visit` in blocks. `visit` says how many bytes it used, and gets the rest again with more.
    /// With a `sample` size, stops at the first block of which anything is used.
    pub fn scan(
        &self,
        split: &Split,
        sample: Option<usize>,
        mut visit: impl FnMut(&Block) -> Result<usize>,
    ) -> Result<()> {
        let count = Arc::<AtomicU64>::default();
        let length = split.end.map_or(u64::MAX, |end| end - split.start);
        let mut text = self.open(split.start, count.clone()).map_err(|cause| self.unreadable(cause))?.take(length);
        let (mut buffer, mut offset, mut checked) = (Vec::new(), split.start, 0);
        loop {
            // Doubling keeps the work on one long row in proportion to its length.
            let wanted = sample
                .unwrap_or(BLOCK_BYTES)
                .max(buffer.len().min(limits::ROW_BYTES / 4).min(limits::ROW_BYTES - buffer.len()));
            buffer.reserve_exact(wanted);
            let got =
                (&mut text).take(wanted as u64).read_to_end(&mut buffer).map_err(|cause| self.unreadable(cause))?;
            let end = match split.end {
                _ if got == wanted => End::More,
                Some(_) => End::Cut,
                None => End::File,
            };
            let (valid, is_valid) = self.check_text(&buffer[checked..], end);
            checked += valid;
            // A decoder has already lost the bytes that it did not understand, so their row cannot be kept.
            if !(is_valid || (self.keeps_bad_rows && self.is_utf8())) {
                return Err(self.wrong_encoding(offset + checked as u64));
            }
            let reached = count.load(Relaxed).max(self.stored_at.map_or(0, |_| length - text.limit()));
            let used = visit(&Block { bytes: &buffer, is_valid, offset, end, reached })?;
            match end {
                End::Cut if used < buffer.len() => return Err(Error::surprise()),
                End::More if used == 0 || sample.is_none() => {}
                _ => return Ok(()),
            }
            buffer.drain(..used);
            if used > 16 * BLOCK_BYTES {
                buffer.shrink_to_fit();
            }
            (offset, checked) = (offset + used as u64, checked.saturating_sub(used));
            if buffer.len() > limits::ROW_BYTES {
                let error =
                    Error::data(format!("a row is longer than {} MiB, which is the limit", limits::ROW_BYTES >> 20));
                let inner = |key| format!("if the rows are within it, name their path in `from.{key}.rows`");
                let error = match self.input.format.syntax {
                    Syntax::Json => error.hint(inner("json")),
                    Syntax::Xml => error.hint(inner("xml")),
                    _ => error,
                };
                return Err(error
                    .at(self.place(offset))
                    .hint("look there for a quote or bracket that is never closed"));
            }
        }
    }

    /// How many of the bytes are whole characters, and whether no fault follows them.
    fn check_text(&self, bytes: &[u8], end: End) -> (usize, bool) {
        // The decoder puts U+FFFD in the place of bytes that mean nothing in the encoding.
        if let Some(at) = self.encoding.and_then(|_| memchr::memmem::find(bytes, "\u{fffd}".as_bytes())) {
            return (at, false);
        }
        match simdutf8::compat::from_utf8(bytes) {
            Ok(_) => (bytes.len(), true),
            Err(fault) => (fault.valid_up_to(), fault.error_len().is_none() && end == End::More),
        }
    }

    pub fn invalid_text(&self) -> Error {
        let name = self.encoding.map_or("UTF-8", |encoding| encoding.0.name());
        let example = set_flag(self.setting, "windows-1252");
        Error::data(format!("the text is not {name}"))
            .hint(format!("name the file's encoding, as in {example}, or save it as UTF-8"))
    }

    pub fn wrong_encoding(&self, offset: u64) -> Error {
        self.invalid_text().at(self.place(offset))
    }

    pub fn place(&self, offset: u64) -> Place {
        self.places(&[offset]).next().unwrap_or_else(|| Place::source(&self.input.name))
    }

    /// The lines that hold ascending `offsets`. Lines are counted only here, when there is an error to report.
    pub fn places(&self, offsets: &[u64]) -> impl Iterator<Item = Place> {
        let count_lines = || -> io::Result<Vec<u64>> {
            let Some(first) = offsets.first() else { return Ok(Vec::new()) };
            let known = self.lines.lock().range(..=first).next_back().map(|(offset, known)| (*offset, *known));
            let (mut reached, (mut line, mut previous)) = known.unwrap_or((0, (1, 0)));
            let (mut text, mut lines) =
                (BufReader::with_capacity(BLOCK_BYTES, self.open(reached, Arc::default())?), Vec::new());
            for &offset in offsets {
                while let bytes @ [.., last] = (&mut text).take(offset.saturating_sub(reached)).fill_buf()? {
                    let before = |at: usize| at.checked_sub(1).map_or(previous, |at| bytes[at]);
                    let ends = memchr::memchr2_iter(b'\r', b'\n', bytes);
                    line += ends.filter(|at| (before(*at), bytes[*at]) != (b'\r', b'\n')).count() as u64;
                    let length = bytes.len();
                    (previous, reached) = (*last, reached + length as u64);
                    text.consume(length);
                }
                lines.push(line);
            }
            self.lines.lock().insert(reached, (line, previous));
            Ok(lines)
        };
        count_lines().unwrap_or_default().into_iter().map(|line| Place::line(&self.input.name, line))
    }
}
