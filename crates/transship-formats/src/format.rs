//! The formats and compressions, and the file names that stand for them.

use std::fmt::{self, Display};
use std::io::{self, BufReader, Read, Write};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use transship_core::{Nested, names};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Csv,
    Tsv,
    Jsonl,
    Json,
    Parquet,
    Avro,
    Singer,
    Xlsx,
    /// With its extension. See [`crate::plugin`].
    Plugin(&'static str),
    Xml,
    Fixed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
}

/// The first extension of each is the one that is written.
const SYNTAXES: [(&str, Syntax); 17] = [
    ("csv", Syntax::Csv),
    ("tsv", Syntax::Tsv),
    ("jsonl", Syntax::Jsonl),
    ("json", Syntax::Json),
    ("parquet", Syntax::Parquet),
    ("avro", Syntax::Avro),
    ("xlsx", Syntax::Xlsx),
    ("singer", Syntax::Singer),
    ("xml", Syntax::Xml),
    ("fixed", Syntax::Fixed),
    ("fixed-width", Syntax::Fixed),
    ("fixed_width", Syntax::Fixed),
    ("fwf", Syntax::Fixed),
    ("tab", Syntax::Tsv),
    ("ndjson", Syntax::Jsonl),
    ("pq", Syntax::Parquet),
    ("xlsm", Syntax::Xlsx),
];
/// Extensions that name no format, and are no part of a stream's name either.
const UNTELLING: [(&str, ()); 4] = [("txt", ()), ("dat", ()), ("prn", ()), ("psv", ())];
const COMPRESSIONS: [(&str, Compression); 4] =
    [("gz", Compression::Gzip), ("zst", Compression::Zstd), ("gzip", Compression::Gzip), ("zstd", Compression::Zstd)];

/// Written like a file's extensions: `csv`, `jsonl.gz`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Format {
    pub syntax: Syntax,
    pub compression: Option<Compression>,
}

/// A file name, cut before the extensions that are known.
pub struct FileName<'a> {
    pub stem: &'a str,
    pub syntax: Option<Syntax>,
    pub compression: Option<Compression>,
}

impl<'a> FileName<'a> {
    pub fn parse(name: &'a str) -> Self {
        fn cut<'a, T: Copy>(name: &'a str, known: &[(&str, T)]) -> (&'a str, Option<T>) {
            let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
            let found = known.iter().find(|(known, _)| known.eq_ignore_ascii_case(extension));
            found.map_or((name, None), |(_, found)| (stem, Some(*found)))
        }
        let (name, compression) = cut(name, &COMPRESSIONS);
        let (stem, syntax) = match (cut(name, &SYNTAXES), crate::plugin::SYNTAXES.get()) {
            ((_, None), Some(added)) => cut(name, added),
            (found, _) => found,
        };
        let stem = if syntax.is_none() { cut(stem, &UNTELLING).0 } else { stem };
        Self { stem, syntax, compression }
    }

    /// The file's format. What the user `stated` wins over the extensions.
    pub fn format(&self, stated: Option<Format>) -> Option<Format> {
        let syntax = stated.map(|format| format.syntax).or(self.syntax)?;
        Some(Format { syntax, compression: stated.and_then(|format| format.compression).or(self.compression) })
    }
}

impl Syntax {
    /// Whether a file has a type for each column.
    pub fn is_typed(self) -> bool {
        self.nested() == Nested::Typed
    }

    pub fn nested(self) -> Nested {
        match self {
            Self::Parquet | Self::Avro => Nested::Typed,
            Self::Csv | Self::Tsv | Self::Plugin(_) | Self::Xlsx | Self::Xml | Self::Fixed => Nested::Text,
            Self::Jsonl | Self::Json | Self::Singer => Nested::Json,
        }
    }
}

impl From<Syntax> for Format {
    fn from(syntax: Syntax) -> Self {
        Self { syntax, compression: None }
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = format!(".{text}");
        if crate::archive::stem(&name).is_some() {
            return Err(
                "a zip archive is known by its name, and never written; name the format of the files in it".into()
            );
        }
        Some(FileName::parse(&name)).filter(|name| name.stem.is_empty()).and_then(|name| name.format(None)).ok_or_else(
            || format!("{text:?} is not a format; {}", names::suggest(text, &SYNTAXES.map(|(name, _)| name)[..10])),
        )
    }
}

impl Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut known = SYNTAXES.iter().chain(crate::plugin::SYNTAXES.get().into_iter().flatten());
        let syntax = known.find(|(_, syntax)| *syntax == self.syntax).map(|(name, _)| *name);
        let packing = COMPRESSIONS.iter().find(|(_, kind)| Some(*kind) == self.compression).map(|(name, _)| *name);
        f.write_str(&syntax.into_iter().chain(packing).collect::<Vec<_>>().join("."))
    }
}

impl TryFrom<String> for Format {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Format> for String {
    fn from(format: Format) -> Self {
        format.to_string()
    }
}

impl Compression {
    pub(crate) fn decoder<'a>(self, packed: impl Read + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
        let packed = BufReader::with_capacity(64 << 10, packed);
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?),
        })
    }

    /// One whole member or frame. Both formats let these follow one another, so threads can pack side by side.
    pub(crate) fn pack(self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(3));
                encoder.write_all(bytes)?;
                encoder.finish()
            }
            Self::Zstd => {
                let mut compressor = zstd::bulk::Compressor::new(1)?;
                compressor.include_checksum(true)?;
                compressor.compress(bytes)
            }
        }
    }
}
