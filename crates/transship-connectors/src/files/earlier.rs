//! The rows that a file destination already has: what their columns are, and how to write them again unchanged.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use transship_core::widen::unite;
use transship_core::{Error, Existing, Kind, Load, Mode, Nested, Reading, Result, Target, Wishes, tag};
use transship_formats::csv::{self, CsvOptions};
use transship_formats::{Output, Syntax};
use transship_transform::Aligner;

use super::dataset::Dataset;
use super::keys::{KeyColumn, KeyKind};
use super::listing::{DataFile, Listing};
use crate::Connection;

pub fn is_delimited(output: &Output) -> bool {
    matches!(output.format.syntax, Syntax::Csv | Syntax::Tsv)
}

pub fn is_workbook(output: &Output) -> bool {
    output.format.syntax == Syntax::Xlsx
}

/// Whether earlier files are lined up with new rows, and so may be written again. A workbook never is, since it may
/// hold more than its rows.
pub fn names_columns(output: &Output) -> bool {
    (output.csv.header || !is_delimited(output))
        && !is_workbook(output)
        && !matches!(output.format.syntax, Syntax::Singer | Syntax::Plugin(_))
}

/// Columns other than `only` may be delivered as nulls.
fn open(listing: &Listing, output: &Output, only: Option<&[String]>) -> Result<Dataset> {
    let csv = CsvOptions { keep_blank_rows: true, skip_footer: Some(0), ..output.csv.clone() };
    let only: Option<Vec<String>> = only.map(|names| names.iter().map(|name| name.to_lowercase()).collect());
    let selects = Arc::new(move |name: &str| only.as_ref().is_none_or(|only| only.contains(&name.to_lowercase())));
    let wishes =
        Wishes { verbatim: !output.format.syntax.is_typed(), nested: Nested::Json, selects, ..Wishes::default() };
    Dataset::open(listing, None, &Connection { csv, ..Connection::default() }, &wishes)
}

/// The files' columns, and then those of their folders.
pub fn schema(listing: &Listing, output: &Output) -> Result<SchemaRef> {
    open(listing, output, None).map(|reading| reading.schema())
}

/// Reads one file with every value as it is stored.
pub fn scan(
    file: &DataFile,
    output: &Output,
    only: Option<&[String]>,
    mut visit: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let mut reading = open(&Listing::of_file(file.clone()), output, only)?;
    if !reading.is_settled() {
        reading.settle(0)?;
    }
    reading.splits().iter().try_for_each(|split| reading.read(split, &mut |chunk| visit(chunk.rows)))
}

/// A file that cannot be read counts as having rows. So does a workbook, and a line of text that might not be a header.
fn has_rows(file: &DataFile, output: &Output, mode: Option<Mode>) -> bool {
    if let Some(written) = &file.written {
        return written.rows() > 0;
    }
    let is_empty = || {
        let reading = open(&Listing::of_file(file.clone()), output, None)?;
        reading.splits().iter().try_for_each(|split| reading.read(split, &mut |_| Err(Error::cancelled())))
    };
    let is_vouched_for = match file.input.format.syntax {
        Syntax::Xlsx | Syntax::Singer | Syntax::Plugin(_) => false,
        Syntax::Csv | Syntax::Tsv => mode.is_some(),
        _ => true,
    };
    file.input.bytes.size() > 0 && !(is_vouched_for && is_empty().is_ok())
}

/// The key columns, in lower case, whose values are not all of one kind as transship spells it.
/// New keys match theirs only if they arrive as they were written.
fn text_keys(listing: &Listing, output: &Output, key: &[String]) -> Result<Vec<String>> {
    let filled = || listing.files.iter().filter(|file| file.input.bytes.size() > 0);
    let is_ours = filled().all(|file| file.written.is_some());
    let is_known =
        |name: &&String| is_ours && listing.manifest.key_kinds.keys().any(|known| known.eq_ignore_ascii_case(name));
    let key: Vec<String> = key.iter().filter(|name| !is_known(name)).cloned().collect();
    let keys = Schema::new(key.iter().map(|name| Field::new(name, DataType::Null, true)).collect::<Vec<_>>());
    let (mut kinds, mut unused) =
        (vec![vec![KeyKind::Numbers, KeyKind::Moments, KeyKind::Booleans]; key.len()], Vec::new());
    let mut narrow = |rows: RecordBatch| {
        for (column, kinds) in
            KeyColumn::all(&Aligner::new(rows.schema_ref(), &keys).apply(&rows)?)?.iter_mut().zip(&mut kinds)
        {
            unused.clear();
            kinds.retain(|kind| {
                (0..rows.num_rows())
                    .all(|row| column.is_null(row) || column.identify(row, *kind, &mut unused).is_some())
            });
        }
        // Further rows can change nothing.
        if kinds.iter().all(Vec::is_empty) { Err(Error::cancelled()) } else { Ok(()) }
    };
    let mut files = filled().filter(|_| !key.is_empty());
    match files.try_for_each(|file| scan(file, output, Some(&key), &mut narrow)) {
        Err(error) if error.kind() != Kind::Cancelled => return Err(error),
        _ => {}
    }
    Ok(key.iter().zip(kinds).filter(|(_, kinds)| kinds.is_empty()).map(|(name, _)| name.to_lowercase()).collect())
}

pub fn keeps_rows(mode: Option<Mode>) -> bool {
    matches!(mode, Some(Mode::Append | Mode::Merge))
}

/// Only Parquet and Avro have types. The text formats have only names to line up with.
pub fn describe(listing: &Listing, output: &Output, target: &Target) -> Result<Option<Existing>> {
    let mode = target.mode;
    if is_workbook(output) && mode == Some(Mode::Merge) {
        return Err(Error::usage("rows cannot be merged into a workbook")
            .hint("merge into a database or a Parquet file, and copy that to the workbook with `--mode replace`"));
    }
    if output.format.syntax == Syntax::Singer && mode == Some(Mode::Merge) {
        return Err(Error::usage("rows cannot be merged into Singer messages")
            .hint("use `--mode append`; whoever reads the messages merges them by their key"));
    }
    if matches!(output.format.syntax, Syntax::Plugin(_)) && mode == Some(Mode::Merge) {
        return Err(
            Error::usage(format!("rows cannot be merged into {} files", output.format)).hint("use `--mode append`")
        );
    }
    let filled = || listing.files.iter().filter(|file| file.input.bytes.size() > 0);
    let Some(first) = filled().next() else { return Ok(None) };
    let mut existing = Existing {
        schema: None,
        has_rows: filled().any(|file| has_rows(file, output, mode)),
        key: listing.manifest.key.clone(),
        partition_by: Vec::new(),
    };
    if !keeps_rows(mode) {
        return Ok(Some(existing));
    }
    if let Some(other) = filled().find(|file| file.input.format.syntax != output.format.syntax) {
        let error =
            Error::usage(format!("{} is not in the format that is to be added, {}", other.input.name, output.format));
        return Err(error.hint(format!("use `--format {}`, or `--mode replace`", other.input.format)));
    }
    existing.partition_by = first.partitions.iter().map(|(name, _)| name.clone()).collect();
    if names_columns(output) {
        let is_text_merge = mode == Some(Mode::Merge) && !output.format.syntax.is_typed();
        let key = if target.key.is_empty() { &existing.key } else { &target.key };
        let text_keys = if is_text_merge { text_keys(listing, output, key)? } else { Vec::new() };
        // One file can stand for all with the same columns. A JSON row has keys of its own.
        let mut known = HashSet::new();
        let typical = filled().filter(|file| {
            let written = file.written.as_ref().filter(|_| output.format.syntax.nested() != Nested::Json);
            written.is_none_or(|written| known.insert((written.columns.clone(), file.partitions.len())))
        });
        let (is_ours, manifest, base) = (listing.is_ours, listing.manifest.clone(), listing.base.clone());
        let filled = Listing { files: typical.cloned().collect(), is_ours, manifest, base, ..Listing::default() };
        let field = |field: &Arc<Field>| match output.format.syntax {
            Syntax::Parquet | Syntax::Avro => field.as_ref().clone().with_nullable(true),
            _ if text_keys.contains(&field.name().to_lowercase()) => tag::text(field.name()),
            _ => Field::new(field.name(), DataType::Null, true),
        };
        existing.schema =
            Some(Arc::new(Schema::new(schema(&filled, output)?.fields().iter().map(field).collect::<Vec<_>>())));
    }
    Ok(Some(existing))
}

/// The columns of the files that a load writes: the earlier ones, then the new, without the partition columns.
pub fn file_schema(load: &Load, output: &Output) -> SchemaRef {
    // A JSON row has keys of its own.
    let earlier = load
        .existing_schema()
        .filter(|_| output.format.syntax.nested() != Nested::Json)
        .map(|schema| schema.fields().clone())
        .unwrap_or_default();
    let fields =
        if earlier.is_empty() { None } else { unite(&earlier, load.schema.fields(), |_, new| Some(new.clone())) };
    let fields = fields.unwrap_or_else(|| load.schema.fields().clone());
    let stored = fields.iter().filter(|field| !load.partition_by.contains(field.name()));
    let untyped = |field: &Arc<Field>| match output.format.syntax {
        Syntax::Parquet | Syntax::Avro => {
            field.as_ref().clone().with_nullable(field.is_nullable() || !earlier.is_empty())
        }
        _ => Field::new(field.name(), DataType::Null, true),
    };
    Arc::new(Schema::new(stored.map(untyped).collect::<Vec<_>>()))
}

/// Writes in the delimiter that `file` has, unless one is set.
pub fn continuing(output: &Output, file: &DataFile) -> Result<Output> {
    let mut output = output.clone();
    if is_delimited(&output) && file.input.bytes.size() > 0 {
        output.csv.delimiter = Some(csv::layout(&file.input, &output.csv)?.delimiter());
    }
    Ok(output)
}
