//! The section `mappings`: where the workbook is, its lists, and its flags as variables.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use indexmap::{IndexMap, IndexSet};
use transship_connectors::files;
use transship_core::{ColumnType, Error, Place, Result, Secret, names};
use transship_formats::xlsx::sheet_name;

use super::Project;
use super::file::ProjectFile;
use super::table::Table;
use super::values::{Fetching, Rows, Values};
use crate::mapping::{Allowed, AllowedRows, Definition, ListOptions, Mappings, OWN_SHEETS};
use crate::settings::filled::Warden;
use crate::settings::node::{Map, Node, Value};
use crate::settings::{Lookup, Scope, Variable, cascade, from_node, without_references};
use crate::{Connection, Step};

pub const ALLOWED_FROM: &str = "allowed_from";
const ROW_KEYS: [&str; 4] = ["query", "stream", "label", "id"];

/// The section's parts, as they are written.
#[derive(Clone, Default)]
pub struct Section {
    pub file: Node,
    pub lists: Map,
    pub flags: Map,
}

impl Section {
    pub fn of(section: &Node) -> Result<Self> {
        let [file, lists, mut flags] = section.fields("`mappings`", ["file", "lists", "flags"])?;
        let (lists, mut sheets) = (lists.entries("lists")?, OWN_SHEETS.map(str::to_owned).to_vec());
        for (name, list) in &lists {
            let sheet = sheet_name(name).to_lowercase();
            if sheets.contains(&sheet) {
                let taken = list.error(format!("the workbook has another sheet called {sheet:?}"));
                return Err(taken.hint("give the list another name"));
            }
            sheets.push(sheet);
        }
        if let Value::Map(flags) = &mut flags.value {
            flags.retain(|_, default| !default.is_null());
        }
        Ok(Self { file, lists, flags: flags.entries("flags")? })
    }

    /// Looks no reference up.
    pub fn check_spelling(&self) -> Result<()> {
        self.lists.iter().try_for_each(|(name, list)| split_list(name, &without_references(list)).map(drop))?;
        let mut plain = self.flags.iter().filter(|(_, default)| !without_references(default).is_null());
        plain.try_for_each(|(name, default)| from_node::<bool>(default, &format!("flags.{name}"), &[]).map(drop))
    }
}

/// A list's own options, and its `allowed_from`.
fn split_list(name: &str, list: &Node) -> Result<(ListOptions, Option<Node>)> {
    let (path, mut list) = (format!("lists.{name}"), list.clone());
    if matches!(list.value, Value::List(_)) {
        return Err(list.error(format!("{path} takes settings")).hint("write it like `{allowed: [New, Hired]}`"));
    }
    let from = list.take(ALLOWED_FROM);
    let options: ListOptions = from_node(&list.with(Value::Map(list.entries(&path)?)), &path, &[ALLOWED_FROM])?;
    match (&options.allowed, &from) {
        (Some(_), Some(from)) => Err(from.error(format!("{path} has both `allowed` and `{ALLOWED_FROM}`"))),
        _ => Ok((options, from)),
    }
}

/// Labels that several ids share are told apart by those.
fn allowed_in(table: &Table, AllowedRows { label, id, .. }: &AllowedRows) -> Result<(Allowed, bool)> {
    let columns = table.columns();
    let place = |name: &String| names::require(ALLOWED_FROM, &[name], &columns).map(|found| found[0]);
    let label = match label {
        _ if table.rows.is_empty() => return Ok((Allowed::Texts(Vec::new()), false)),
        Some(label) => place(label)?,
        None if columns.len() == 1 => 0,
        None => {
            return Err(
                Error::usage("`label` must say which column people choose from").hint(names::suggest("", &columns))
            );
        }
    };
    let id = id.as_ref().map_or(Ok(label), place)?;
    let pairs = table.rows.iter().filter_map(|row| row[label].as_ref().zip(row[id].as_ref()));
    let (pairs, mut uses) = (pairs.collect::<IndexSet<_>>(), HashMap::<&String, usize>::new());
    pairs.iter().for_each(|(label, _)| *uses.entry(label).or_default() += 1);
    let told_apart = |(label, id): (&String, &String)| {
        (if uses[label] > 1 { format!("{label} ({id})") } else { label.clone() }, id.clone())
    };
    Ok((Allowed::Ids(pairs.iter().copied().map(told_apart).collect()), table.schema.field(id).data_type().is_integer()))
}

impl ProjectFile {
    /// The workbook's connection. A folder holds a workbook for each environment.
    pub(super) fn workbook(&self, scope: &mut Scope) -> Result<Connection> {
        let mut node = self.mappings.file.clone();
        let path = node.take("path").map(|path| scope.fill_option("path", &path)).transpose()?;
        if node.is_null() {
            node = "mappings/".into();
        }
        let mut file = cascade::connection(&scope.fill(&self.connection(&node, 0)?)?, "mappings.file")?;
        file.url = match (file.url.expose(), path.filter(|path| !path.is_null())) {
            (folder, Some(path)) => format!("{}/{}", folder.trim_end_matches('/'), path.text("path")?),
            (folder, None) if folder.ends_with('/') => format!("{folder}{}.xlsx", self.environment),
            (whole, None) => whole.to_owned(),
        }
        .into();
        if !file.url.expose().to_lowercase().ends_with(".xlsx") {
            return Err(node
                .error("`mappings.file` is neither a workbook nor a folder")
                .hint("end it in .xlsx, or in a slash"));
        }
        files::check(&file).map_err(|error| error.at(node.origin.clone()))?;
        file.resolve_path(&self.folder);
        Ok(file)
    }
}

impl Project {
    /// The workbook, with all its lists.
    pub fn mappings(&self) -> Result<Mappings> {
        self.mappings_with(|_| true, &mut self.scope())
    }

    /// References are filled in only for the lists that are used.
    pub(super) fn mappings_with(&self, is_used: impl Fn(&str) -> bool, scope: &mut Scope) -> Result<Mappings> {
        let (section, mut lists, mut flags) = (&self.file.mappings, IndexMap::new(), IndexMap::new());
        for (name, list) in &section.lists {
            lists.insert(name.clone(), is_used(name).then(|| self.definition(name, list, scope)).transpose()?);
        }
        for (name, default) in &section.flags {
            let default = Some(scope.fill_option("flags", default)?).filter(|default| !default.is_null());
            let default = default.map(|default| from_node(&default, &format!("flags.{name}"), &[])).transpose()?;
            flags.insert(name.clone(), default.unwrap_or_default());
        }
        Ok(Mappings::new((self.file.workbook(scope)?, self.home().context(1)), lists, flags))
    }

    fn definition(&self, name: &str, list: &Node, scope: &mut Scope) -> Result<Definition> {
        let mut own = list.clone();
        own.take(ALLOWED_FROM);
        let (options, _) = split_list(name, &scope.fill(&own)?)?;
        let Some(from) = list.get(ALLOWED_FROM).filter(|from| !from.is_null()) else {
            options.check().map_err(|error| error.at(list.origin.clone()))?;
            return Ok(Arc::new(move || Ok(options.clone())));
        };
        let (connection, mut chosen) = self.file.split_rows::<AllowedRows>(from, ALLOWED_FROM, &ROW_KEYS)?;
        let rows = Rows::new(self, (&connection, ALLOWED_FROM), chosen.query.take(), chosen.stream.take(), scope)?;
        let origin = from.origin.clone();
        Ok(Arc::new(move || {
            let read = rows.read(&Default::default()).and_then(|table| allowed_in(&table, &chosen));
            let (allowed, is_integer) = read.map_err(|error| error.at(origin.clone()))?;
            let usual = if is_integer { ColumnType::Integer } else { ColumnType::Text };
            Ok(ListOptions { allowed: Some(allowed), kind: options.kind.or(Some(usual)) })
        }))
    }

    /// `None` if no stream of the step has `map`.
    pub(super) fn mappings_of(&self, step: &Step, node: &Node, scope: &mut Scope) -> Result<Option<Mappings>> {
        let options = step.streams.iter().map(|(_, own)| own).chain([&step.options]);
        let used: BTreeSet<&str> = options.flat_map(|own| own.map.values()).map(String::as_str).collect();
        let known: Vec<&String> = self.file.mappings.lists.keys().collect();
        if let Some(name) = used.iter().find(|name| !self.file.mappings.lists.contains_key(**name)) {
            let hint = if known.is_empty() {
                "add it under `mappings.lists`".to_owned()
            } else {
                names::suggest(name, &known)
            };
            return Err(
                Error::usage(format!("`map` names the list {name:?}, which `mappings` does not have")).hint(hint)
            );
        }
        if used.is_empty() {
            return Ok(None);
        }
        let mut mappings = self.mappings_with(|name| used.contains(name), scope)?;
        for (pipeline, name, own) in self.file.steps() {
            match format!("{pipeline}.{name}") {
                this if std::ptr::eq(own, node) => mappings.steps.0 = this,
                other => mappings.steps.1.push(other),
            }
        }
        Ok(Some(mappings))
    }

    /// Gives the flags that `scope` has read their rows in the workbook, so that people find them.
    pub(super) fn list_flags(&self, scope: &mut Scope) -> Result<()> {
        let is_flag = |name: &String| self.file.mappings.flags.contains_key(name) && !self.file.pinned.contains(name);
        match scope.variables().keys().any(is_flag) {
            true => self.mappings_with(|_| false, scope)?.complete(),
            false => Ok(()),
        }
    }

    /// Offline, only a workbook on this machine is read, and the flags of another have their defaults.
    fn read_flags(&self, fetching: Fetching) -> Result<Flags> {
        let mut scope = Scope::of_project(Values::new(&self.file, Some(&self.state), fetching));
        let read = self.mappings_with(|_| false, &mut scope).and_then(|mappings| {
            let is_read = files::is_local(&mappings.file) || matches!(fetching, Fetching::Read(_));
            let defaults = || mappings.flags.iter().map(|(name, default)| (name.clone(), Ok(*default))).collect();
            let flags = if is_read { mappings.flags()? } else { defaults() };
            let origin = Place::source(scope.mask(mappings.file()));
            let node = |is_set: bool| Node { origin: origin.clone(), ..is_set.to_string().as_str().into() };
            Ok(flags.into_iter().map(|(name, value)| (name, value.map(node))).collect())
        });
        read.map_err(|error| error.rewritten(|text| scope.mask(text)))
    }
}

type Flags = IndexMap<String, Result<Node>>;

/// Lays the workbook's flags over the other variables. Only `--var` and an environment's `vars` come before them.
pub(super) struct Flagged<'a> {
    project: &'a Project,
    values: Values<'a>,
    /// Read once, so that all the steps of a run see the same.
    flags: OnceLock<Result<Flags>>,
}

impl<'a> Flagged<'a> {
    pub fn new(project: &'a Project, values: Values<'a>) -> Self {
        Self { project, values, flags: Default::default() }
    }
}

impl Lookup for Flagged<'_> {
    fn environment(&self) -> &str {
        self.values.environment()
    }

    fn secret(&self, name: &str) -> Result<Secret> {
        self.values.secret(name)
    }

    fn warden(&self) -> Result<Option<&dyn Warden>> {
        self.values.warden()
    }

    fn variable(&self, name: &str) -> Result<Variable> {
        let Values { file, fetching, .. } = self.values;
        if !file.mappings.flags.contains_key(name) || matches!(fetching, Fetching::Never) {
            return self.values.variable(name);
        }
        if file.pinned.contains(name) {
            // SQL knows no `yes`.
            let said = file.variables.get(name).and_then(|node| Some((node, from_node::<bool>(node, name, &[]).ok()?)));
            let spelt = |(node, is_set): (&Node, bool)| Ok(Variable::Plain(node.with(Value::Text(is_set.to_string()))));
            return said.map_or_else(|| self.values.variable(name), spelt);
        }
        let flags = self.flags.get_or_init(|| self.project.read_flags(fetching)).as_ref().map_err(Error::clone)?;
        flags[name].clone().map(Variable::Plain)
    }
}
