//! Works out which files a commit adds and removes, and writes again those that a merge, a wider type or a fold affects.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use arrow_schema::{Schema, SchemaRef};
use transship_core::{ColumnType, Error, Load, Mode, Result, Staged, id, tag};
use transship_formats::{Format, Output};

use super::manifest::{REMEMBERED_COMMITS, part_name};
use super::stage::{self, Receipt};
use super::{Manifest, StreamFolder, Written, compact};
use crate::Context;
use crate::files::earlier;
use crate::files::keys::KeyKind;
use crate::files::listing::{DataFile, Listing};
use crate::files::merge::{self, Merged};
use crate::files::storage::Sink;
use crate::files::versioned::FORMAT;
use crate::files::writer::FileWriter;

/// A file, and which of its rows stay if not all do.
type Rows<'a> = (&'a DataFile, Option<&'a BooleanBuffer>);

struct Change<'a> {
    folder: &'a StreamFolder,
    load: &'a Load,
    output: &'a Output,
    schema: SchemaRef,
    manifest: Manifest,
    added: Vec<Written>,
}

fn columns_digest(schema: &Schema) -> String {
    let fields = schema
        .fields()
        .iter()
        .map(|field| (field.name(), field.data_type(), field.is_nullable(), BTreeMap::from_iter(field.metadata())));
    id::digest(&format!("{:?}", fields.collect::<Vec<_>>()))
}

/// What is left of a file's runs.
fn surviving_runs(written: &Written, survives: Option<&BooleanBuffer>) -> Option<Vec<(u64, u64)>> {
    let Some(survives) = survives else { return Some(written.runs.clone()) };
    let mut start = 0;
    let run = |&(commit, rows): &(u64, u64)| {
        start += rows as usize;
        (commit, survives.slice(start - rows as usize, rows as usize).count_set_bits() as u64)
    };
    (written.rows() == survives.len() as u64).then(|| written.runs.iter().map(run).collect())
}

impl Change<'_> {
    fn written(&self, staged: String, bytes: u64, runs: Vec<(u64, u64)>) -> Written {
        let (fence, columns) = (self.load.fence.0.clone(), columns_digest(&self.schema));
        Written { path: Default::default(), fence, staged, bytes, columns, runs }
    }

    fn add(&mut self, written: Written, partition: &Path) {
        let name = part_name(self.manifest.number, self.added.len(), &self.load.fence.0, self.output.format);
        self.added.push(Written { path: partition.join(name), ..written });
    }

    /// Writes files of one partition again, as one.
    fn write_again(&mut self, files: &[Rows]) -> Result<()> {
        let (staged, how) = (format!("again-{}", self.added.len()), (self.load, self.output, &self.schema));
        // Even where nothing is left to write, replaced rows are checked for values that would be lost.
        let is_emptied =
            files.iter().all(|(_, survives)| survives.is_some_and(|survives| survives.count_set_bits() == 0));
        let mut writer = match is_emptied {
            true => FileWriter::new(Sink::of(std::io::sink()), &self.folder.at, self.output, &self.schema)?,
            false => self.folder.create(&self.load.fence.0, &staged, self.output, &self.schema)?,
        };
        let mut runs = Vec::new();
        for (file, survives) in files {
            let before = writer.rows;
            merge::copy_rows(file, *survives, how, &mut writer)?;
            let Some(written) = &file.written else {
                runs.push((self.manifest.number, writer.rows - before));
                self.manifest.adopted = self.manifest.number;
                continue;
            };
            let is_whole =
                |own: &Vec<(u64, u64)>| own.iter().map(|(_, rows)| rows).sum::<u64>() == writer.rows - before;
            runs.extend(surviving_runs(written, *survives).filter(is_whole).ok_or_else(|| file.misread())?);
        }
        runs.retain(|(_, rows)| *rows > 0);
        if let Some((first, _)) = files.first().filter(|_| !is_emptied) {
            self.add(self.written(staged, writer.finish()?, runs), first.partition_folder());
        }
        Ok(())
    }
}

/// Visits the staged files that have rows, each with its rows' places in the source. `blank` is what they all share.
fn each_staged(
    (folder, format): (&StreamFolder, Format),
    (blank, commit): (&Written, u64),
    parts: &[Staged],
    mut visit: impl FnMut(Merged),
) -> Result<()> {
    let stage = folder.stage(&blank.fence);
    let mut found: HashMap<_, _> =
        stage.children()?.into_iter().filter_map(|(name, stat)| Some((name, stat?))).collect();
    let lost = || Error::system(format!("a staged file in {stage} has gone")).hint("run the command again");
    for staged in parts {
        let Some(first) = staged.files.first() else { continue };
        let (ages, mut before) = (stage::ages_name(&first.parse::<Receipt>()?.name), 0);
        let ages = found.get(Path::new(&ages)).map(|stat| stage.storage.open(&stage.path.join(&ages), stat));
        for receipt in &staged.files {
            let Receipt { rows, name, folder: partition } = receipt.parse()?;
            if rows > 0 {
                let stat = found.remove(Path::new(&name)).ok_or_else(lost)?;
                let mut file = DataFile::new(&stage.join(&name), stat, &Path::new(&partition).join(&name), format);
                file.key = folder.key(&blank.fence, &name)?;
                file.written =
                    Some(Written { staged: name, bytes: file.size(), runs: vec![(commit, rows)], ..blank.clone() });
                visit(Merged { file, is_earlier: false, ages: ages.clone().map(|ages| (ages, before)) });
            }
            before += rows;
        }
    }
    Ok(())
}

fn changes_a_type(load: &Load) -> bool {
    let stored = load.schema.fields().iter().filter(|field| !load.partition_by.contains(field.name()));
    stored
        .into_iter()
        .any(|field| load.existing_field(field.name()).is_some_and(|earlier| !tag::same_type(earlier, field)))
}

/// The manifest that follows `last`, as yet without files. `kept` are the files whose rows stay.
fn successor(last: &Manifest, load: &Load, kept: &[DataFile], output: &Output) -> Result<Manifest> {
    let (number, keeps_rows) = (last.number + 1, earlier::keeps_rows(load.target.mode));
    let mut next = if keeps_rows { last.clone() } else { Manifest { replaced: number, ..Manifest::default() } };
    (next.format, next.number, next.is_pending) = (FORMAT, number, true);
    next.is_for_hive = output.parquet.is_for_hive;
    (next.files, next.removed) = Default::default();
    next.origin = if last.origin.is_empty() { load.fence.0.clone() } else { last.origin.clone() };
    next.commits = last.commits[last.commits.len().saturating_sub(REMEMBERED_COMMITS)..].to_vec();
    next.commits.push(load.fence.0.clone());
    if !load.refs.is_empty() {
        next.refs = load.refs.clone();
    }
    // A load without columns says nothing of them.
    if load.schema.fields().is_empty() {
        return Ok(next);
    }
    let is_ours = kept.iter().all(|file| file.written.is_some());
    let was_unique = is_ours && last.key_is_unique && last.key == load.key;
    // Text files are typed anew by each reader, who may then take two keys for one.
    next.key_is_unique = load.is(Mode::Merge) && output.format.syntax.is_typed() && (kept.is_empty() || was_unique);
    if !load.key.is_empty() {
        next.key = load.key.clone();
    }
    let kind = |name: &String| {
        let kind = KeyKind::of(load.schema.field_with_name(name).ok()?.data_type())?;
        (kept.is_empty() || (is_ours && last.key_kinds.get(name) == Some(&kind))).then(|| (name.clone(), kind))
    };
    next.key_kinds = next.key.iter().filter_map(kind).collect();
    let partition = |name: &String| Ok((name.clone(), ColumnType::of(load.schema.field_with_name(name)?)));
    Ok(Manifest { partitions: load.partition_by.iter().map(partition).collect::<Result<_>>()?, ..next })
}

pub fn plan(
    folder: &StreamFolder,
    load: &Load,
    parts: &[Staged],
    (output, file_bytes): (&Output, u64),
    context: &Context,
) -> Result<Manifest> {
    let Listing { files: mut kept, manifest: last, .. } =
        Listing::of_commit(folder, folder.latest()?, super::stated(output))?;
    if load.target.mode.is_none() && load.existing.is_none() && kept.iter().any(|file| file.size() > 0) {
        return Err(Error::superseded(&folder.at));
    }
    let new_rows: u64 = parts.iter().map(|part| part.rows).sum();
    // A file without rows only stood for the columns, and the new files do that now.
    let is_spent = |file: &mut DataFile| {
        !earlier::keeps_rows(load.target.mode)
            || (!load.schema.fields().is_empty()
                && (file.size() == 0 || !load.existing.as_ref().is_some_and(|existing| existing.has_rows)))
    };
    let removed = kept.extract_if(.., is_spent).map(|file| file.relative).collect();
    kept.shrink_to_fit();
    // There may be 100,000 files, so what is known of them is moved and never copied.
    let mut last = Manifest { removed: Vec::new(), ..Arc::unwrap_or_clone(last) };
    let mut files = Vec::from_iter(std::mem::take(&mut last.files).into_iter().filter(|_| !kept.is_empty()));
    files.shrink_to_fit();
    let manifest = Manifest { removed, ..successor(&last, load, &kept, output)? };
    let schema = earlier::file_schema(load, output);
    let mut change = Change { folder, load, output, schema, manifest, added: Vec::new() };

    // Without a header, nothing lines up the columns of two files.
    let may_fold = new_rows > 0 && earlier::names_columns(output);
    let mut groups = if may_fold { compact::groups(&kept, file_bytes) } else { Vec::new() };
    let (count, merges) = (kept.len(), load.is(Mode::Merge) && new_rows > 0);
    let mut all: Vec<Merged> = kept.into_iter().map(|file| Merged { file, is_earlier: true, ages: None }).collect();
    let (blank, number) = (change.written(String::new(), 0, Vec::new()), change.manifest.number);
    let mut survivors = Vec::new();
    if merges {
        all.reserve_exact(parts.iter().map(|part| part.files.len()).sum());
        each_staged((folder, output.format), (&blank, number), parts, |file| all.push(file))?;
        survivors = merge::survivors(&all, load, new_rows, output, &(context.spools)())?;
    }
    let rows = |index: usize| {
        (&all[index].file, survivors.get(index).filter(|survives| survives.count_set_bits() < survives.len()))
    };
    let (folded, widens): (HashSet<usize>, _) =
        (groups.iter().flatten().copied().collect(), output.format.syntax.is_typed() && changes_a_type(load));
    let is_affected = |index: &usize| !folded.contains(index) && (widens || rows(*index).1.is_some());
    groups.extend((0..count).filter(is_affected).map(|index| vec![index]));
    groups.sort();
    for group in groups {
        change.write_again(&group.iter().map(|index| rows(*index)).collect::<Vec<_>>())?;
        change.manifest.removed.extend(group.iter().map(|index| all[*index].file.relative.clone()));
    }
    for (file, survives) in (count..all.len()).map(rows) {
        match file.written.clone().filter(|_| survives.is_none()) {
            Some(written) => change.add(written, file.partition_folder()),
            None => change.write_again(&[(file, survives)])?,
        }
    }
    all.truncate(count);
    let mut staying: HashSet<_> = all.into_iter().map(|own| own.file.relative).collect();
    change.manifest.removed.iter().for_each(|path| _ = staying.remove(path));
    if !merges {
        each_staged((folder, output.format), (&blank, number), parts, |Merged { mut file, .. }| {
            file.written.take().into_iter().for_each(|written| change.add(written, file.partition_folder()));
        })?;
    }
    if staying.is_empty() && change.added.is_empty() && !load.schema.fields().is_empty() {
        change.schema = earlier::file_schema(&Load { partition_by: Vec::new(), ..load.clone() }, output);
        let bytes = folder.create(&load.fence.0, "empty.part", output, &change.schema)?.finish()?;
        change.add(change.written("empty.part".to_owned(), bytes, Vec::new()), Path::new(""));
    }
    let Change { manifest, added, .. } = change;
    files.retain(|file| staying.contains(&file.path));
    files.extend(added);
    Ok(Manifest { files, ..manifest })
}
