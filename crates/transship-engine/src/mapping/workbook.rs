//! Reads and changes the workbook where it is kept. A console calls the same functions as a run.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use indexmap::IndexMap;
use serde::Serialize;
use transship_connectors::files::{self, Location};
use transship_connectors::{Connection, Context};
use transship_core::{Error, Notice, Place, Result, names};
use transship_formats::xlsx::{Content, Editor, Kind, Typed, cell_name};

use super::choices::Choices;
use super::counts::Remembered;
use super::flags::{self, Flags};
use super::list::List;
use super::sheet::{self, Sheet};
use super::{ListOptions, label};

const FILE_BYTES: u64 = 64 << 20;
/// How often a change starts again because someone has saved meanwhile. Each time, one of them gets through.
const MOST_TRIES: usize = 40;

/// Gives a list's options when they are needed, since a connection may hold its allowed values.
pub type Definition = Arc<dyn Fn() -> Result<ListOptions> + Send + Sync>;

/// A project's workbook, with its lists and flags.
#[derive(Clone)]
pub struct Mappings {
    pub(crate) file: Connection,
    pub(crate) context: Context,
    /// Those that are not in use have no definition.
    pub(crate) lists: IndexMap<String, Option<Definition>>,
    /// With their defaults.
    pub(crate) flags: IndexMap<String, bool>,
    /// Whether a step only applies the choices, and neither counts values nor writes the workbook.
    pub(crate) is_read_only: bool,
    /// The step that uses it, and the project's others, as `PIPELINE.STEP`.
    pub(crate) steps: (String, Vec<String>),
    pub(super) has_met_new_value: Arc<AtomicBool>,
}

impl std::fmt::Debug for Mappings {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_set().entries(self.lists.keys()).finish()
    }
}

/// One list, as its sheet has it.
#[derive(Debug, Serialize)]
pub struct ListSheet {
    /// `None` if any text may be chosen.
    pub allowed: Option<Vec<String>>,
    pub entries: Vec<Entry>,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
#[schema(as = MappingEntry)]
pub struct Entry {
    /// `None` is null.
    pub source_value: Option<String>,
    pub rows: Option<u64>,
    pub suggestion: Option<String>,
    /// As the list spells it, or as the cell has it if it is wrong.
    pub map_to: Option<String>,
    /// Whether it stops a step that meets it.
    pub is_waiting: bool,
    /// What is wrong with the choice, with its sheet and cell.
    pub fault: Option<String>,
}

impl Entry {
    /// Whether it is waiting, and some row may have it.
    pub fn is_unmapped(&self) -> bool {
        self.is_waiting && self.rows != Some(0)
    }
}

/// What a change has given, and whether the workbook could be saved.
pub(super) type Changed<T> = (T, Result<()>);

impl Mappings {
    pub(crate) fn new(
        (file, context): (Connection, Context),
        lists: IndexMap<String, Option<Definition>>,
        flags: IndexMap<String, bool>,
    ) -> Self {
        Self {
            file,
            context,
            lists,
            flags,
            is_read_only: false,
            steps: Default::default(),
            has_met_new_value: Arc::default(),
        }
    }

    /// Whether the step has stopped at a value that was not counted beforehand. Its next try counts all.
    pub(crate) fn has_met_new_value(&self) -> bool {
        self.has_met_new_value.load(Relaxed)
    }

    /// The workbook's path or URL.
    pub fn file(&self) -> &str {
        self.file.url.expose()
    }

    pub(super) fn fetch(&self) -> Result<(Location, Option<files::Stat>, Editor)> {
        let location = files::locate(&self.file, &self.context)?;
        let (stat, bytes) = location.read_revision(FILE_BYTES)?.unzip();
        Ok((location, stat, Editor::open(self.file(), bytes)?))
    }

    /// Whatever `work` changes is not saved.
    pub(super) fn read<T>(&self, work: impl FnOnce(&mut Editor) -> Result<T>) -> Result<T> {
        work(&mut self.fetch()?.2).map_err(|error| error.at(Place::source(self.file())))
    }

    /// Gives every list and flag its place.
    pub(super) fn furnish(&self, editor: &mut Editor) -> Result<()> {
        for name in self.lists.keys() {
            if !editor.has(&transship_formats::xlsx::sheet_name(name)) {
                Sheet::open(editor, name, sheet::LIST)?;
            }
        }
        (!self.flags.is_empty()).then(|| Flags::open(editor, &self.flags)).transpose().map(drop)
    }

    /// Furnishes it too. If a person saves meanwhile, it starts again from what they saved.
    pub(super) fn change<T>(&self, mut work: impl FnMut(&mut Editor) -> Result<T>) -> Result<Changed<T>> {
        for _ in 0..MOST_TRIES {
            let (location, stat, mut editor) = self.fetch()?;
            let done = self.furnish(&mut editor).and_then(|()| work(&mut editor));
            let done = done.map_err(|error| error.at(Place::source(self.file())))?;
            let save = |bytes: Vec<u8>| location.replace(&bytes, stat.as_ref());
            match editor.finish().and_then(|bytes| bytes.map_or(Ok(true), save)) {
                Ok(false) => {}
                saved => return Ok((done, saved.map(drop))),
            }
        }
        Err(Error::system(format!("{} is saved again and again by someone else", self.file()))
            .hint("run the command again once they pause"))
    }

    pub(super) fn definition(&self, name: &str) -> Result<Arc<List>> {
        let definition = self.lists.get(name).and_then(Option::as_ref).ok_or_else(|| {
            let known: Vec<&String> = self.lists.keys().collect();
            Error::usage(format!("`mappings` has no list {name:?}")).hint(names::suggest(name, &known))
        })?;
        let list = definition().and_then(List::new);
        list.map(Arc::new).map_err(|error| error.hint(format!("this is the list {name:?} of `mappings`")))
    }

    pub(super) fn choices(&self, editor: &mut Editor, name: &str, list: &Arc<List>) -> Result<Choices> {
        Choices::read(editor, name, list.clone(), &Remembered::recall(&self.context, name)?.total()?)
    }

    pub fn list(&self, name: &str) -> Result<ListSheet> {
        let list = self.definition(name)?;
        let choices = self.read(|editor| self.choices(editor, name, &list))?;
        let entry = |(value, listed): (&Option<String>, &super::choices::Listed)| {
            let shown = |at: usize| {
                let column = choices.sheet.columns[at]?;
                listed.rows.iter().find_map(|row| choices.sheet.cell((*row, column))).map(|cell| cell.text.clone())
            };
            Entry {
                source_value: value.clone(),
                rows: shown(1).and_then(|count| count.parse().ok()),
                suggestion: shown(2),
                map_to: choices.said(value),
                is_waiting: choices.lacks(value).is_some(),
                fault: choices.lacks(value).flatten().cloned(),
            }
        };
        let allowed = list.allowed.as_ref().map(|_| list.labels().cloned().collect());
        Ok(ListSheet { allowed, entries: choices.values.iter().map(entry).collect() })
    }

    /// Fills in `Map to` for some source values, which are added if they are new. `None` is null, on either side.
    pub fn choose(&self, name: &str, chosen: &[(Option<&str>, Option<&str>)]) -> Result<()> {
        let list = self.definition(name)?;
        let work = |editor: &mut Editor| {
            let mut choices = self.choices(editor, name, &list)?;
            for (value, to) in chosen {
                let to = list.chosen(&Typed { kind: Kind::Text, text: label::of(*to) }).map_err(Error::usage)?;
                let rows = choices.rows_of(editor.page(&choices.sheet.name)?, *value).to_vec();
                answer(editor, &choices.sheet, &rows, Some(&label::of(to.as_deref())))?;
            }
            choices.offer(editor)
        };
        self.change(work)?.1
    }

    /// Each flag's value, or what is wrong with its cell.
    pub fn flags(&self) -> Result<IndexMap<String, Result<bool>>> {
        let answers = self.read(|editor| Flags::open(editor, &self.flags))?.answers;
        let unclear = |fault| Error::waiting(format!("a flag is unclear: open {}", self.file())).hint(fault);
        let value = |(name, default): (&String, &bool)| {
            let answer = answers[name].1.clone().map(|answer| answer.map(|(_, is_set)| is_set).map_err(unclear));
            (name.clone(), answer.unwrap_or(Ok(*default)))
        };
        Ok(self.flags.iter().map(value).collect())
    }

    pub fn set_flag(&self, name: &str, is_set: bool) -> Result<()> {
        if !self.flags.contains_key(name) {
            let known: Vec<&String> = self.flags.keys().collect();
            return Err(Error::usage(format!("`mappings` has no flag {name:?}")).hint(names::suggest(name, &known)));
        }
        let work = |editor: &mut Editor| {
            let Flags { sheet, answers } = Flags::open(editor, &self.flags)?;
            answer(editor, &sheet, &answers[name].0, Some(flags::label(is_set)))
        };
        self.change(work)?.1
    }

    /// Makes the workbook, or adds the sheets and flags that it lacks.
    pub fn complete(&self) -> Result<()> {
        self.change(|_| Ok(()))?.1
    }

    /// Says what the workbook shows to be left for people to do, in the lists that are in use.
    pub fn open_points(&self) -> Result<Vec<Notice>> {
        let mut notices = Vec::new();
        for name in self.lists.iter().filter(|(_, definition)| definition.is_some()).map(|(name, _)| name) {
            let mut entries = match self.list(name) {
                // An earlier step may have yet to write the allowed values.
                Err(error) if error.is_absent() => continue,
                list => list?.entries,
            };
            entries.retain(Entry::is_unmapped);
            let faults = entries.iter().filter_map(|entry| entry.fault.as_ref()).take(super::SHOWN);
            notices.extend(faults.map(|fault| Notice::warning(format!("{}, {fault}", self.file()))));
            if !entries.is_empty() {
                let message = format!("{} in the list {name:?} of {}", super::unmapped(entries.len()), self.file());
                notices.push(Notice::note(message));
            }
        }
        Ok(notices)
    }
}

pub(super) fn answer(editor: &mut Editor, sheet: &Sheet, rows: &[u32], text: Option<&str>) -> Result<()> {
    let page = editor.page(&sheet.name)?;
    rows.iter()
        .map(|row| (*row, sheet.answer))
        .find(|at| !page.set(*at, text.map_or(Content::Nothing, Content::Text)))
        .map_or(Ok(()), |at| {
            Err(Error::usage(format!("the cell {} of the sheet {:?} has a formula", cell_name(at), sheet.name))
                .hint("change it in a spreadsheet program"))
        })
}
