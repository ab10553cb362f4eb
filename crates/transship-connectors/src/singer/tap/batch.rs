//! The rows of a BATCH message, which are in the files that it lists.

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use transship_core::{Error, Kind, Nested, Result, Wishes};
use transship_formats::{Assembler, Encoder, Format, Output, Syntax, TEXT_SYSTEM};

use crate::{Connection, Context};

#[derive(Deserialize)]
pub struct Batch {
    encoding: Encoding,
    manifest: Vec<String>,
}

#[derive(Deserialize)]
struct Encoding {
    format: String,
    compression: Option<String>,
}

impl Encoding {
    /// Parquet compresses within the file.
    fn format(&self) -> Result<Format> {
        let name = match (self.format.as_str(), self.compression.as_deref()) {
            ("parquet", _) => "parquet",
            ("jsonl", Some("gzip")) => "jsonl.gz",
            ("jsonl", None | Some("none")) => "jsonl",
            (format, compression) => {
                let error = Error::data(format!(
                    "a BATCH in {format:?} with {:?} compression cannot be read",
                    compression.unwrap_or("no")
                ));
                return Err(error.hint("set the tap's `batch_config` to jsonl, with or without gzip, or to parquet"));
            }
        };
        serde_json::from_value(name.into()).map_err(Error::system)
    }
}

fn read_file(file: &Connection, context: &Context, take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let source = crate::find(file)?.source(file, context)?;
    let output = Output::new(Syntax::Jsonl.into(), &file.csv, file.parquet)?;
    for stream in source.streams()? {
        let mut reading = source.open(
            &stream,
            &Wishes { verbatim: true, system: TEXT_SYSTEM, nested: Nested::Json, ..Wishes::default() },
        )?;
        if !reading.is_settled() {
            reading.settle(0)?;
        }
        let (schema, mut encoder) = (reading.schema(), Encoder::new(&output, &reading.schema()));
        for split in reading.splits() {
            reading.read(&split, &mut |chunk| {
                let mut lines = Assembler::new(&output, &schema, Vec::new()).map_err(Error::system)?;
                for piece in [encoder.push(&chunk.rows)?, encoder.flush()?].into_iter().flatten() {
                    lines.append(piece).map_err(Error::system)?;
                }
                let lines = lines.finish().map_err(Error::system)?;
                lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).try_for_each(&mut *take)
            })?;
        }
    }
    Ok(())
}

/// Hands on each row as a JSON object.
pub fn read(batch: &Batch, context: &Context, take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let (format, folder) = (Some(batch.encoding.format()?), context.programs.folder()?);
    for url in &batch.manifest {
        let local =
            url.strip_prefix("file://").or(url.strip_prefix("local://")).or((!url.contains("://")).then_some(url));
        let place = match local {
            // Not every tap escapes its paths.
            Some(path) if folder.join(path).exists() => folder.join(path).display().to_string(),
            Some(path) => folder.join(&*percent_decode_str(path).decode_utf8_lossy()).display().to_string(),
            None if ["s3://", "gs://", "az://"].iter().any(|scheme| url.starts_with(scheme)) => url.clone(),
            None => return Err(Error::data("a BATCH lists a file that is neither local nor in a bucket")),
        };
        read_file(&Connection { format, ..Connection::new(place) }, context, take).map_err(|error| {
            let kind = if error.kind() == Kind::Usage { Kind::Data } else { error.kind() };
            error.with_kind(kind).hint("a BATCH message lists that file")
        })?;
    }
    Ok(())
}
