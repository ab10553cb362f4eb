//! Mending without a shell: one reject's values, or a file that is handed out and taken back. It lasts until the retry.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use serde::Deserialize;
use transship_connectors::files;
use transship_core::{Error, Kind, Nested, Result, Source, Spooled, UNREAD, Wishes};
use transship_formats::csv::CsvOptions;
use transship_formats::{Assembler, Encoder, Output, Piece, Syntax, TEXT_SYSTEM};
use transship_store::StreamId;
use utoipa::ToSchema;

use super::{Rejects, ShownReject, as_source};
use crate::records::kept::{COMMANDS, SCRAPES};
use crate::rejects::Reject;
use crate::rejects::mend::{self, Row, TakenBack};
use crate::sources::Listed;

#[derive(Debug, Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum RejectsFormat {
    /// A spreadsheet program changes none of its values, and takes none for a formula.
    #[default]
    Xlsx,
    Csv,
    Jsonl,
}

impl RejectsFormat {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Xlsx => "xlsx",
            Self::Csv => "csv",
            Self::Jsonl => "jsonl",
        }
    }

    fn of_content(file: &[u8]) -> Self {
        match file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file).trim_ascii_start() {
            [b'P', b'K', 3, 4, ..] => Self::Xlsx,
            [b'{', ..] => Self::Jsonl,
            _ => Self::Csv,
        }
    }
}

struct Spooling(Spooled);

impl Write for Spooling {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.push(bytes).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Rejects<'_> {
    /// What `export` writes, as one file in the encrypted spool.
    pub fn download(&self, format: RejectsFormat) -> Result<Arc<Spooled>> {
        let lines = self.exported("a download")?;
        let syntax = match format {
            RejectsFormat::Xlsx => Syntax::Xlsx,
            RejectsFormat::Csv => Syntax::Csv,
            RejectsFormat::Jsonl => return Ok(lines.into()),
        };
        let source = as_source(lines);
        let wishes = Wishes { system: TEXT_SYSTEM, nested: Nested::Text, ..Wishes::default() };
        let mut reading = source.open(&source.streams()?[0], &wishes)?;
        reading.settle(0)?;
        let output =
            Output::new(syntax.into(), &CsvOptions { bom: true, ..CsvOptions::default() }, Default::default())?;
        let (schema, failed) = (reading.schema(), |cause| Error::io("write", "the file", cause));
        let spooling = Spooling(Spooled::new((self.home.context(1).spools)()));
        let mut file = Assembler::new(&output, &schema, spooling).map_err(failed)?;
        let mut append = |piece: Option<Piece>| piece.map_or(Ok(()), |piece| file.append(piece)).map_err(failed);
        let mut encoder = Encoder::new(&output, &schema);
        for split in reading.splits() {
            reading.read(&split, &mut |chunk| append(encoder.push(&chunk.rows)?))?;
        }
        append(encoder.flush()?)?;
        file.finish().map(|Spooling(file)| file.into()).map_err(failed)
    }

    /// Refuses a reject that the asker may not mend, or whose retry would not look at its values.
    fn admission(&self) -> impl FnMut(&StreamId, &Reject) -> Result<()> {
        let mut mendable = BTreeSet::<StreamId>::new();
        move |id: &StreamId, reject: &Reject| {
            if reject.shape.is_protected {
                self.clearance.require()?;
            }
            if mendable.contains(id) || [SCRAPES, COMMANDS].iter().any(|end| id.stream.ends_with(end)) {
                return Ok(());
            }
            if self.project.is_some_and(|project| self.are_of_records(id, &mut project.scope())) {
                return Err(Error::usage(format!("the rejects of {} are the results of kept records", id.stream))
                    .hint("correct each record with a fix, and its reject goes by itself"));
            }
            mendable.insert(id.clone());
            Ok(())
        }
    }

    /// Takes the values of a mended download, all or none. Its format is found from its content.
    pub fn upload(&self, file: Bytes, by: &str) -> Result<TakenBack> {
        let (context, name) =
            (self.home.context(1), format!("upload.{}", RejectsFormat::of_content(&file).extension()));
        let listed = Listed::new(files::in_memory(&name, file, &context)?)?;
        let taken = mend::take_back(&*self.home.state_or_new()?, &listed, Some(by), self.admission())?;
        if taken.ids.is_empty() {
            return Err(Error::usage("the file has no rejects").hint("start from a download of them"));
        }
        Ok(taken)
    }

    /// Sets some values of a reject that is still as it was at `version`. A text counts as it would in a CSV file.
    pub fn mend(&self, id: i64, version: u32, mut values: Row, by: &str) -> Result<ShownReject> {
        let mut kept = self.kept(id)?;
        let mut reject = Reject::of(&kept)?;
        self.admission()(&kept.stream, &reject)?;
        if version != reject.version() {
            let who = reject.mended.as_ref().map_or("somebody", |mended| &mended.by);
            return Err(Error::new(Kind::Superseded, format!("{who} has mended the reject {id} meanwhile"))
                .hint("look at it again"));
        }
        // Columns that are filled in take the place of the text that could not be read.
        if !values.is_empty() && Reject::values(&reject.row)?.contains_key(UNREAD) {
            values.entry(UNREAD.to_owned()).or_default();
        }
        if let Some(row) = reject.with_values(values, true)? {
            reject.mend(row, Some(by));
            kept.content = reject.content()?;
            self.home.state_or_new()?.mend_rejects(&[kept])?;
        }
        self.show(id)
    }
}
