//! One file as a destination. It is written under a hidden name, synced, and renamed.
//!
//! The hidden file is the fence: opening removes those of earlier writers, whose rename then fails.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_schema::SchemaRef;
use parking_lot::Mutex;
use transship_core::{
    Abilities, Commit, Destination, Error, Fence, Load, Mode, Notice, Opened, Result, Stager, Target, id, names,
};
use transship_formats::{Assembler, Output, Syntax, csv};

use super::disk::{self, OnPath};
use super::earlier::{self, FileWriter};
use super::listing::{DataFile, Listing};
use super::marker::{Entry, Marker};
use super::ordered::{self, OrderedFile, Sink};
use super::{file_name, merge};
use crate::Context;
use crate::fault::{self, Point};

pub struct SingleFile {
    shown: PathBuf,
    /// With links followed, so that a link stays one.
    path: PathBuf,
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
    pub fn new(path: &Path, output: Output, context: &Context) -> Self {
        let real = path.canonicalize().unwrap_or(path.to_owned());
        Self { shown: path.to_owned(), path: real, output, context: context.clone(), state: Mutex::default() }
    }

    fn folder(&self) -> &Path {
        disk::parent(&self.path)
    }

    fn draft_prefix(&self) -> String {
        format!(".transship-{}-", id::digest(&file_name(&self.path)))
    }

    fn draft(&self, fence: &Fence) -> PathBuf {
        self.folder().join(self.draft_prefix() + &fence.0)
    }

    fn merged_draft(&self, fence: &Fence) -> PathBuf {
        self.draft(fence).with_extension("merged")
    }

    fn marker(&self, owner: &str) -> Marker {
        Marker::new(self.folder(), owner)
    }

    fn superseded(&self) -> Error {
        Error::superseded(self.shown.display())
    }

    fn current(&self) -> Result<Option<DataFile>> {
        self.path.exists().then(|| DataFile::new(&self.shown, "".as_ref(), self.output.format)).transpose()
    }

    /// Creates a draft that no more people can read than can read the file it will replace.
    fn create(&self, draft: &Path) -> Result<()> {
        let file = File::create_new(draft).on("write", &self.shown)?;
        let earlier = disk::optional(fs::metadata(&self.path)).on("read", &self.shown)?;
        if earlier.as_ref().is_some_and(|earlier| earlier.permissions().readonly()) {
            let _ = fs::remove_file(draft);
            return Err(std::io::ErrorKind::PermissionDenied.into()).on("write", &self.shown);
        }
        earlier.map_or(Ok(()), |earlier| file.set_permissions(earlier.permissions())).on("write", &self.shown)
    }

    fn sink(&self, draft: &Path) -> Result<Sink> {
        let file = disk::optional(File::options().write(true).truncate(true).open(draft)).on("write", &self.shown)?;
        Ok(Box::new(disk::writer(file.ok_or_else(|| self.superseded())?)))
    }

    /// Starts the draft with the rows that stay.
    fn start(
        &self,
        load: &Load,
        kept: Option<&DataFile>,
        output: &Output,
        schema: &SchemaRef,
    ) -> Result<Assembler<Sink>> {
        let sink = self.sink(&self.draft(&load.fence))?;
        let Some(kept) = kept else { return Assembler::new(output, schema, sink).on("write", &self.shown) };
        let takes_more_lines = if earlier::is_delimited(output) {
            let layout = csv::layout(&kept.input, &output.csv)?;
            if !output.csv.header && layout.columns().len() != schema.fields().len() {
                return Err(Error::data(format!("{} has another number of columns", self.shown.display()))
                    .hint("write to a new file"));
            }
            layout.takes_plain_rows && (!output.csv.header || layout.columns() == names::of(schema.fields()))
        } else {
            output.format.syntax == Syntax::Jsonl
        };
        if takes_more_lines {
            return Assembler::resume(output, &kept.input, sink).on("write", &self.shown);
        }
        let mut writer = FileWriter::new(sink, &self.shown, output, schema)?;
        merge::copy_rows(kept, None, (load, output, schema), &mut writer)?;
        writer.flush()?;
        Ok(writer.assembler)
    }

    /// Drops the replaced rows from the draft, which has the earlier rows and then the new.
    fn merge(&self, commit: &Commit, output: &Output) -> Result<()> {
        let load = &commit.load;
        let (draft, merged) = (self.draft(&load.fence), self.merged_draft(&load.fence));
        let mut all = [(DataFile::new(&draft, "".as_ref(), output.format)?, None)];
        all[0].0.input.name = self.shown.display().to_string();
        let survivors = merge::survivors(&all, commit, output, &(self.context.spools)())?;
        let Some(survives) = survivors.first().filter(|survives| survives.count_set_bits() < survives.len()) else {
            return Ok(());
        };
        let schema = earlier::file_schema(load, output);
        self.create(&merged)?;
        let mut writer = FileWriter::new(self.sink(&merged)?, &self.shown, output, &schema)?;
        merge::copy_rows(&all[0].0, Some(survives), (load, output, &schema), &mut writer)?;
        writer.finish()?;
        fs::rename(&merged, &draft).map_err(|_| self.superseded())
    }

    fn commit_one(&self, commit @ Commit { load, position, .. }: &Commit) -> Result<()> {
        let draft = self.draft(&load.fence);
        let (file, output) =
            self.state.lock().writing.take().filter(|_| draft.exists()).ok_or_else(|| self.superseded())?;
        file.finish()?;
        if load.is(Mode::Merge) {
            self.merge(commit, &output)?;
        }
        let synced = disk::sync([&draft]);
        // From the checks to the rename, no other writer may come between.
        let _lock = disk::lock(self.folder());
        let proof = disk::revision(&fs::metadata(&draft).map_err(|_| self.superseded())?);
        synced?;
        let entry = position.clone().map(|position| (String::new(), Entry { proof, position }));
        let revision = |file: Option<&DataFile>| file.map(|file| file.revision.clone());
        if !load.is(Mode::Replace) && revision(self.current()?.as_ref()) != revision(self.state.lock().earlier.as_ref())
        {
            return Err(self.superseded());
        }
        self.marker(&load.target.owner).record(entry)?;
        fault::pass(Point::BeforeDecision);
        disk::optional(fs::rename(&draft, &self.path)).on("write", &self.shown)?.ok_or_else(|| self.superseded())?;
        fault::pass(Point::AfterDecision);
        let created = std::mem::take(&mut self.state.lock().created_folders);
        disk::sync(created.iter().map(|folder| disk::parent(folder)).chain([self.folder()]))
    }
}

impl Destination for SingleFile {
    fn abilities(&self) -> Abilities {
        ordered::abilities(&self.output)
    }

    fn open(&self, target: &Target) -> Result<Opened> {
        let mut state = self.state.lock();
        state.created_folders.extend(disk::create_folders(self.folder())?);
        let _lock = disk::lock(self.folder());
        for stale in disk::names_in(self.folder(), &self.draft_prefix())? {
            disk::optional(fs::remove_file(self.folder().join(stale))).on("write", &self.shown)?;
        }
        state.earlier = self.current()?;
        let is_current = |proof: &str| state.earlier.as_ref().is_some_and(|file| file.revision == proof);
        let position = self.marker(&target.owner).position("", is_current)?;
        let listing = Listing { files: Vec::from_iter(state.earlier.clone()), ..Listing::default() };
        let existing = earlier::describe(&listing, &self.output, target)?;
        let fence = Fence(id::random()?);
        self.create(&self.draft(&fence))?;
        Ok(Opened { fence, position, existing })
    }

    fn prepare(&self, load: &Load) -> Result<()> {
        let mut state = self.state.lock();
        // Dropping a writer flushes it, which must not happen after the draft is emptied.
        state.writing = None;
        let kept = state.earlier.as_ref().filter(|_| earlier::keeps_rows(load.target.mode) && load.existing.is_some());
        let output = kept.map_or(Ok(self.output.clone()), |kept| earlier::continuing(&self.output, kept))?;
        let schema = earlier::file_schema(load, &output);
        let assembler = self.start(load, kept, &output, &schema)?;
        state.writing = Some((OrderedFile::new(self.shown.display().to_string(), &output, &schema, assembler), output));
        Ok(())
    }

    fn stage<'a>(&'a self, load: &'a Load, part: usize) -> Result<Box<dyn Stager + 'a>> {
        Ok(self.state.lock().writing.as_ref().ok_or_else(Error::cancelled)?.0.stager(&load.schema, part))
    }

    fn commit(&self, commits: &[Commit]) -> Result<Vec<Notice>> {
        commits.iter().try_for_each(|commit| self.commit_one(commit)).map(|()| Vec::new())
    }

    fn abandon(&self, _: &Target, fence: &Fence) {
        let _ = [self.draft(fence), self.merged_draft(fence)].map(fs::remove_file);
        disk::remove_empty(&self.state.lock().created_folders);
    }

    fn release(&self, owner: &str) -> Result<()> {
        self.marker(owner).remove()
    }
}
