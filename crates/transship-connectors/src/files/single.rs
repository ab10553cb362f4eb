//! One file as a destination. It is written under a hidden name, synced, and renamed.
//!
//! Another hidden file is the fence: opening removes those of earlier writers, along with their drafts.

use std::path::PathBuf;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use parking_lot::Mutex;
use transship_core::{
    Abilities, Commit, Destination, Error, Fence, Load, Mode, Notice, Opened, Result, Stager, Target, id, names,
};
use transship_formats::{Assembler, Output, Syntax, csv};

use super::disk::{self, OnPath};
use super::earlier;
use super::listing::{DataFile, Listing};
use super::marker::Marker;
use super::merge::{self, Merged};
use super::ordered::{self, OrderedFile};
use super::storage::{Location, Sink};
use super::writer::FileWriter;
use crate::Context;
use crate::fault::{self, Point};

/// The extensions of a writer's hidden files.
const FENCE: &str = "fence";
const DRAFT: &str = "draft";
const MERGED: &str = "merged";
const MARKER: &str = "marker";

pub struct SingleFile {
    at: Location,
    shown: String,
    output: Output,
    context: Context,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The file as it was when it was opened.
    earlier: Option<DataFile>,
    created_folders: Vec<PathBuf>,
    writing: Option<(Arc<OrderedFile>, Output)>,
}

impl SingleFile {
    pub fn new(at: Location, shown: &str, output: Output, context: &Context) -> Self {
        Self { at, shown: shown.to_owned(), output, context: context.clone(), state: Mutex::default() }
    }

    fn hidden_prefix(&self) -> String {
        format!(".transship-{}-", id::digest(&self.at.name()))
    }

    fn hidden(&self, fence: &Fence, extension: &str) -> Location {
        self.at.parent().join(format!("{}{}.{extension}", self.hidden_prefix(), fence.0))
    }

    fn remove_hidden(&self, fence: &Fence) -> Result<()> {
        self.at.storage.remove(&[FENCE, DRAFT, MERGED, MARKER].map(|extension| self.hidden(fence, extension).path))
    }

    /// One owner may write several files of a folder.
    fn marker(&self, owner: &str) -> Marker {
        Marker::new(&self.at.parent(), &id::digest(&format!("{owner} {}", self.at.name())))
    }

    /// Fails if a later writer has opened the file.
    fn check(&self, fence: &Fence) -> Result<()> {
        self.hidden(fence, FENCE).stat()?.map(drop).ok_or_else(|| Error::superseded(&self.shown))
    }

    fn file(&self, at: &Location) -> Result<Option<DataFile>> {
        let mut file = at.stat()?.map(|stat| DataFile::new(at, stat, "".as_ref(), self.output.format));
        file.iter_mut().for_each(|file| file.input.name = self.shown.clone());
        Ok(file)
    }

    fn create(&self, fence: &Fence, extension: &str) -> Result<Sink> {
        self.hidden(fence, extension).create(Some(&self.at.path)).on("write", &self.shown)
    }

    /// Starts the draft with the rows that stay.
    fn start(
        &self,
        load: &Load,
        kept: Option<&DataFile>,
        output: &Output,
        schema: &SchemaRef,
    ) -> Result<Assembler<Sink>> {
        let sink = self.create(&load.fence, DRAFT)?;
        let Some(kept) = kept else { return Assembler::new(output, schema, sink).on("write", &self.shown) };
        let takes_more_lines = if earlier::is_delimited(output) {
            let layout = csv::layout(&kept.input, &output.csv)?;
            if !output.csv.header && layout.columns().len() != schema.fields().len() {
                return Err(
                    Error::data(format!("{} has another number of columns", self.shown)).hint("write to a new file")
                );
            }
            layout.takes_plain_rows && (!output.csv.header || layout.columns() == names::of(schema.fields()))
        } else {
            matches!(output.format.syntax, Syntax::Jsonl | Syntax::Singer | Syntax::Plugin(_))
        };
        if takes_more_lines {
            return Assembler::resume(output, &kept.input, sink).on("write", &self.shown);
        }
        let mut writer = FileWriter::new(sink, &self.shown, output, schema)?;
        merge::copy_rows(kept, None, (load, output, schema), &mut writer)?;
        writer.flush()?;
        Ok(writer.assembler)
    }

    /// Ends the draft, which has the earlier rows and then the new. Gives it, or a copy without the rows that a merge replaces.
    fn finish(&self, commit @ Commit { load, .. }: &Commit) -> Result<Location> {
        let (file, output) = self.state.lock().writing.take().ok_or_else(Error::cancelled)?;
        file.finish()?;
        let draft = self.hidden(&load.fence, DRAFT);
        if !load.is(Mode::Merge) || commit.rows() == 0 {
            return Ok(draft);
        }
        let file = self.file(&draft)?.ok_or_else(|| Error::superseded(&self.shown))?;
        let all = [Merged { file, is_earlier: false, ages: None }];
        let survivors = merge::survivors(&all, load, commit.rows(), &output, &(self.context.spools)())?;
        let Some(survives) = survivors.first().filter(|survives| survives.count_set_bits() < survives.len()) else {
            return Ok(draft);
        };
        let schema = earlier::file_schema(load, &output);
        let mut writer = FileWriter::new(self.create(&load.fence, MERGED)?, &self.shown, &output, &schema)?;
        merge::copy_rows(&all[0].file, Some(survives), (load, &output, &schema), &mut writer)?;
        writer.finish().map(|_| self.hidden(&load.fence, MERGED))
    }

    fn commit_one(&self, commit @ Commit { load, position, .. }: &Commit) -> Result<()> {
        let (storage, folder, fence) = (&self.at.storage, self.at.parent().path, &load.fence);
        let superseded = || Error::superseded(&self.shown);
        self.check(fence)?;
        let draft = self.finish(commit).map_err(|error| self.check(fence).err().unwrap_or(error))?;
        storage.sync(std::slice::from_ref(&draft.path))?;
        // From the checks to the rename, no other writer may come between.
        let _lock = self.context.lock(&self.at.parent());
        self.check(fence)?;
        let earlier = self.state.lock().earlier.as_ref().map(|file| file.revision.clone());
        if !load.is(Mode::Replace) && self.at.stat()?.map(|stat| stat.revision) != earlier {
            return Err(superseded());
        }
        if let Some(position) = position.clone() {
            let (next, current) =
                (storage.identity(&draft.path)?.ok_or_else(superseded)?, storage.identity(&self.at.path)?);
            self.marker(&load.target.owner).record(
                (next, position),
                current.as_deref(),
                &self.hidden(fence, MARKER),
            )?;
        }
        fault::pass(Point::BeforeDecision);
        storage.rename(&draft.path, &self.at.path)?.then_some(()).ok_or_else(superseded)?;
        fault::pass(Point::AfterDecision);
        self.remove_hidden(fence)?;
        let created = std::mem::take(&mut self.state.lock().created_folders);
        storage.sync(&created.iter().map(|folder| disk::parent(folder).to_owned()).chain([folder]).collect::<Vec<_>>())
    }
}

impl Destination for SingleFile {
    fn abilities(&self) -> Abilities {
        ordered::abilities(&self.output)
    }

    fn open(&self, target: &Target) -> Result<Opened> {
        let (mut state, storage, folder) = (self.state.lock(), &self.at.storage, self.at.parent());
        state.created_folders.extend(storage.create_folders(&folder.path)?);
        let (_lock, fence) = (self.context.lock(&folder), Fence(id::random()?));
        // First, so that of two writers without a lock at least one sees the other.
        self.create(&fence, FENCE)?.finish().on("write", &self.shown)?;
        let mut inspect = || {
            let stale = folder.names(&self.hidden_prefix())?.into_iter().filter(|name| !name.contains(&fence.0));
            storage.remove(&stale.map(|name| folder.path.join(name)).collect::<Vec<_>>())?;
            state.earlier = self.file(&self.at)?;
            let position = self.marker(&target.owner).position(storage.identity(&self.at.path)?.as_deref())?;
            let listing = state.earlier.clone().map(Listing::of_file).unwrap_or_default();
            Ok(Opened { fence: fence.clone(), position, existing: earlier::describe(&listing, &self.output, target)? })
        };
        inspect().inspect_err(|_| drop(self.remove_hidden(&fence)))
    }

    fn prepare(&self, load: &Load) -> Result<()> {
        let mut state = self.state.lock();
        // Dropping a writer flushes it, which must not happen after the draft is emptied.
        state.writing = None;
        self.check(&load.fence)?;
        let kept = state.earlier.as_ref().filter(|_| earlier::keeps_rows(load.target.mode) && load.existing.is_some());
        if kept.is_some() && earlier::is_workbook(&self.output) {
            return Err(Error::usage(format!(
                "rows cannot be added to {}, which would lose its formulas and formats",
                self.shown
            ))
            .hint("write to a new file, or append to a folder with `--format xlsx`, which adds a workbook each time"));
        }
        let mut output =
            kept.map_or(Ok(self.output.clone()), |kept| earlier::continuing(&self.output, kept))?.for_load(load);
        output.sheet.get_or_insert_with(|| load.target.name.table.clone());
        let schema = earlier::file_schema(load, &output);
        let assembler = self.start(load, kept, &output, &schema)?;
        state.writing = Some((OrderedFile::new(self.shown.clone(), &output, &schema, assembler), output));
        Ok(())
    }

    fn stage<'a>(&'a self, load: &'a Load, part: usize) -> Result<Box<dyn Stager + 'a>> {
        Ok(self.state.lock().writing.as_ref().ok_or_else(Error::cancelled)?.0.stager(&load.schema, part))
    }

    fn commit(&self, commits: &[Commit]) -> Result<Vec<Notice>> {
        commits.iter().try_for_each(|commit| self.commit_one(commit)).map(|()| Vec::new())
    }

    fn abandon(&self, _: &Target, fence: &Fence) {
        let _ = self.remove_hidden(fence);
        self.at.storage.remove_empty(&self.state.lock().created_folders);
    }

    fn release(&self, owner: &str) -> Result<()> {
        self.marker(owner).remove()
    }
}
