//! Works out which files a commit adds and removes, and writes again those that a merge or a wider type affects.

use std::path::{Path, PathBuf};

use transship_core::{ColumnType, Commit, Error, Load, Mode, Result, tag};
use transship_formats::{Output, Syntax};

use super::Manifest;
use super::stage::{ages_path, staged_name};
use crate::Context;
use crate::files::earlier::{self, FileWriter};
use crate::files::listing::{DataFile, Listing};
use crate::files::marker::FORMAT;
use crate::files::merge;

/// So many commits may pass between a crash and its rerun.
const REMEMBERED_COMMITS: usize = 1000;

struct Change<'a> {
    folder: &'a Path,
    stage: &'a Path,
    load: &'a Load,
    output: &'a Output,
    manifest: Manifest,
}

impl Change<'_> {
    /// Names sort in the order of the rows, and the fence keeps them from ever being used again.
    fn add(&mut self, staged: String, partition: &Path) {
        let (number, index) = (self.manifest.number, self.manifest.added.len());
        let name = format!("part-{number:06}-{index:06}-{}.{}", &self.load.fence.0[..8], self.output.format);
        self.manifest.added.push((staged, partition.join(name)));
    }

    fn write_again(&mut self, file: &DataFile, survives: Option<&arrow_buffer::BooleanBuffer>) -> Result<()> {
        if survives.is_some_and(|survives| survives.count_set_bits() == 0) {
            // Nothing is written, but replaced rows are still checked for values that would be lost.
            let schema = earlier::file_schema(self.load, self.output);
            let mut nowhere = FileWriter::new(std::io::sink(), self.folder, self.output, &schema)?;
            return merge::copy_rows(file, survives, (self.load, self.output, &schema), &mut nowhere);
        }
        let (staged, schema) =
            (format!("again-{}", self.manifest.added.len()), earlier::file_schema(self.load, self.output));
        let mut writer = FileWriter::create(&self.stage.join(&staged), self.folder, self.output, &schema)?;
        merge::copy_rows(file, survives, (self.load, self.output, &schema), &mut writer)?;
        writer.finish()?;
        self.add(staged, file.relative.parent().unwrap_or(Path::new("")));
        Ok(())
    }
}

fn changes_a_type(load: &Load) -> bool {
    let stored = load.schema.fields().iter().filter(|field| !load.partition_by.contains(field.name()));
    stored
        .into_iter()
        .any(|field| load.existing_field(field.name()).is_some_and(|earlier| !tag::same_type(earlier, field)))
}

pub fn plan(folder: &Path, stage: &Path, commit: &Commit, output: &Output, context: &Context) -> Result<Manifest> {
    let (load, last) = (&commit.load, Manifest::latest(folder)?.unwrap_or_default());
    let mut kept = Listing::of_folder(folder, None)?.files;
    if load.target.mode.is_none() && load.existing.is_none() && kept.iter().any(|file| file.input.bytes.size() > 0) {
        return Err(Error::superseded(folder.display()));
    }
    let partition = |name: &String| Ok((name.clone(), ColumnType::of(load.schema.field_with_name(name)?)));
    let mut manifest = Manifest { format: FORMAT, number: last.number + 1, ..Manifest::default() };
    manifest.partitions = load.partition_by.iter().map(partition).collect::<Result<_>>()?;
    if earlier::keeps_rows(load.target.mode) {
        manifest.commits = last.commits[last.commits.len().saturating_sub(REMEMBERED_COMMITS)..].to_vec();
    }
    manifest.commits.push(load.fence.0.clone());
    // A file without rows only stood for the columns, and the new files do that now.
    let is_spent = |file: &mut DataFile| {
        !earlier::keeps_rows(load.target.mode)
            || file.input.bytes.size() == 0
            || !load.existing.as_ref().is_some_and(|existing| existing.has_rows)
    };
    manifest.removed = kept.extract_if(.., is_spent).map(|file| file.relative).collect();

    let parts = commit.parts.iter().enumerate();
    let staged: Vec<(String, PathBuf)> = parts
        .flat_map(|(part, staged)| {
            staged.files.iter().enumerate().map(move |(index, folder)| (staged_name(part, index), folder.into()))
        })
        .collect();
    let mut change = Change { folder, stage, load, output, manifest };
    let mut merged: Vec<_> = kept.iter().map(|file| (file.clone(), None)).collect();
    let mut survivors = Vec::new();
    if load.is(Mode::Merge) {
        for (name, partition) in &staged {
            let ages = (!load.partition_by.is_empty()).then(|| ages_path(&stage.join(name)));
            merged.push((DataFile::new(&stage.join(name), &partition.join(name), output.format)?, ages));
        }
        survivors = merge::survivors(&merged, commit, output, &(context.spools)())?;
    }
    let losing = |index: usize| survivors.get(index).filter(|survives| survives.count_set_bits() < survives.len());
    let widens = output.format.syntax == Syntax::Parquet && changes_a_type(load);
    for (index, file) in kept.iter().enumerate() {
        if widens || losing(index).is_some() {
            change.write_again(file, losing(index))?;
            change.manifest.removed.push(file.relative.clone());
        } else {
            change.manifest.files.push(file.relative.clone());
        }
    }
    for (index, (name, partition)) in (kept.len()..).zip(staged) {
        match losing(index) {
            Some(survives) => change.write_again(&merged[index].0, Some(survives))?,
            None => change.add(name, &partition),
        }
    }
    if change.manifest.files.is_empty() && change.manifest.added.is_empty() && !load.schema.fields().is_empty() {
        let schema = earlier::file_schema(&Load { partition_by: Vec::new(), ..load.clone() }, output);
        FileWriter::create(&stage.join("empty"), folder, output, &schema)?.finish()?;
        change.add("empty".to_owned(), Path::new(""));
    }
    let mut manifest = change.manifest;
    manifest.files.extend(manifest.added.iter().map(|(_, relative)| relative.clone()));
    Ok(manifest)
}
