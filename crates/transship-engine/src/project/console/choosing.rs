//! The mapping workbook as pages show and change it.

use serde::{Deserialize, Serialize};
use transship_core::{Error, Result, id, names};
use utoipa::{IntoParams, ToSchema};

use crate::mapping::{Edit, Entry, ListSheet, Mappings};
use crate::project::Project;
use crate::settings::from_node;

const USUAL_ENTRIES: usize = 100;
const MOST_ENTRIES: usize = 1000;

#[derive(Debug, Serialize, ToSchema)]
pub struct MappingOverview {
    pub lists: Vec<ListedMapping>,
    pub flags: Vec<ListedFlag>,
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct ListedMapping {
    pub name: String,
    pub values: usize,
    /// How many of them would stop a run.
    pub unmapped: usize,
    /// Why it cannot be read.
    pub error: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ListedFlag {
    pub name: String,
    /// Null if its cell says neither yes nor no.
    pub value: Option<bool>,
    /// False if the project file sets it for this environment.
    pub is_editable: bool,
}

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EntryFilter {
    /// Only those with this in their value, choice or suggestion, in any letter case.
    pub search: Option<String>,
    /// Only those that would stop a run.
    pub unmapped: Option<bool>,
    /// The `next` of the page before.
    pub after: Option<u32>,
    /// 100 unless it is given, and 1000 at most.
    pub limit: Option<u32>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct MappingPage {
    pub name: String,
    /// Null if any text may be chosen. `(no value)` always may.
    pub allowed: Option<Vec<String>>,
    pub values: usize,
    pub unmapped: usize,
    /// How many pass the filter.
    pub matches: usize,
    /// In the order of the sheet.
    pub entries: Vec<Entry>,
    pub next: Option<usize>,
}

impl Project {
    /// With the list of this name, or with all.
    fn with_mappings<T>(&self, list: Option<&str>, work: impl FnOnce(Mappings) -> Result<T>) -> Result<T> {
        let section = &self.file.mappings;
        if let Some(name) = list.filter(|name| !section.lists.contains_key(*name)) {
            let known: Vec<&String> = section.lists.keys().collect();
            return Err(Error::absent(format!("there is no list {name:?}")).hint(names::suggest(name, &known)));
        }
        if section.lists.is_empty() && section.flags.is_empty() {
            return Err(Error::absent("the project has no mappings"));
        }
        self.with_workbook(|name| list.is_none_or(|list| list == name), work)
    }

    fn with_workbook<T>(&self, is_used: impl Fn(&str) -> bool, work: impl FnOnce(Mappings) -> Result<T>) -> Result<T> {
        let mut scope = self.scope();
        let outcome = self.mappings_with(is_used, &mut scope).and_then(work);
        outcome.map_err(|error| error.rewritten(|text| self.as_shown(text, &scope)))
    }

    pub fn flags(&self) -> Result<Vec<ListedFlag>> {
        if self.file.mappings.flags.is_empty() {
            return Ok(Vec::new());
        }
        let listed = |(name, said): (String, Result<bool>)| {
            let pinned = self.file.variables.get(&name).filter(|_| self.file.pinned.contains(&name));
            let value = pinned.map_or(said, |node| from_node(node, &name, &[])).ok();
            ListedFlag { value, is_editable: pinned.is_none(), name }
        };
        Ok(self.with_workbook(|_| false, |mappings| mappings.flags())?.into_iter().map(listed).collect())
    }

    pub fn set_flag(&self, name: &str, is_set: bool) -> Result<()> {
        match (self.file.mappings.flags.contains_key(name), self.file.pinned.contains(name)) {
            (false, _) => Err(Error::absent(format!("there is no flag {name:?}"))),
            (_, true) => Err(Error::usage(format!("the project file sets {name} for this environment"))),
            _ => self.with_workbook(|_| false, |mappings| mappings.set_flag(name, is_set)),
        }
    }

    pub fn mapping_overview(&self) -> Result<MappingOverview> {
        let listed = |name: &String| {
            let counted =
                self.with_mappings(Some(name), |mappings| mappings.list(name)).map(|ListSheet { entries, .. }| {
                    (entries.len(), entries.iter().filter(|entry| entry.is_unmapped()).count())
                });
            let (values, unmapped) = counted.clone().unwrap_or_default();
            ListedMapping {
                name: name.clone(),
                values,
                unmapped,
                error: counted.err().map(|own| own.message().to_owned()),
            }
        };
        Ok(MappingOverview { lists: self.file.mappings.lists.keys().map(listed).collect(), flags: self.flags()? })
    }

    pub fn mapping_page(&self, name: &str, filter: &EntryFilter) -> Result<MappingPage> {
        let ListSheet { allowed, entries } = self.with_mappings(Some(name), |mappings| mappings.list(name))?;
        let (values, unmapped) = (entries.len(), entries.iter().filter(|entry| entry.is_unmapped()).count());
        let search = filter.search.as_deref().unwrap_or_default().trim().to_lowercase();
        let is_wanted = |entry: &Entry| {
            let mut texts = [&entry.source_value, &entry.map_to, &entry.suggestion].into_iter().flatten();
            (filter.unmapped != Some(true) || entry.is_unmapped())
                && (search.is_empty() || texts.any(|text| text.to_lowercase().contains(&search)))
        };
        let mut found: Vec<(usize, Entry)> = (1..).zip(entries).filter(|(_, entry)| is_wanted(entry)).collect();
        let (matches, limit) =
            (found.len(), filter.limit.map_or(USUAL_ENTRIES, |own| own as usize).clamp(1, MOST_ENTRIES));
        found.retain(|(place, _)| *place > filter.after.unwrap_or(0) as usize);
        let next = (found.len() > limit).then(|| found[limit - 1].0);
        let entries = found.into_iter().take(limit).map(|(_, entry)| entry).collect();
        Ok(MappingPage { name: name.to_owned(), allowed, values, unmapped, matches, entries, next })
    }

    /// See [`Mappings::edit`].
    pub fn edit_mapping(&self, name: &str, edits: Vec<Edit>) -> Result<usize> {
        self.with_mappings(Some(name), |mappings| mappings.edit(name, edits))
    }

    fn stamp(&self) -> Result<String> {
        Ok(format!("w{}", id::digest(&format!("{} {}", self.state.project_id()?, self.file.environment))))
    }

    pub fn download_workbook(&self) -> Result<Vec<u8>> {
        self.with_mappings(None, |mappings| mappings.download(&self.stamp()?))
    }

    /// See [`Mappings::upload`].
    pub fn upload_workbook(&self, bytes: Vec<u8>) -> Result<usize> {
        self.with_mappings(None, |mappings| mappings.upload(bytes, &self.stamp()?))
    }
}
