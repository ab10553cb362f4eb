//! What a project's references stand for. Variables come from `--var`, the console, the environment, `vars_from`
//! and `vars`.

use std::sync::OnceLock;

use arrow_schema::Schema;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use transship_connectors::Context;
use transship_core::{Error, Place, Result, Secret, Sql, Wishes, names};
use transship_store::State;

use super::Project;
use super::console::Console;
use super::file::ProjectFile;
use super::mappings::Flagged;
use super::table::{self, Table};
use crate::Connection;
use crate::settings::filled::Warden;
use crate::settings::node::{Map, Node, Value};
use crate::settings::{Lookup, Scope, Variable, cascade, from_node, variables_in};

const COLUMNS: [&str; 2] = ["name", "value"];

/// Which rows of a connection are variables. They have the columns `name` and `value`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct VariableRows {
    /// SQL for the connection's own database.
    query: Option<Sql>,
    /// The stream to read, if the connection has several.
    stream: Option<String>,
}

/// What becomes of a variable that `vars_from` may hold.
#[derive(Clone, Copy)]
pub(super) enum Fetching<'a> {
    Read(&'a Project),
    /// It is left unknown, unless `vars` has it.
    Offline,
    /// As if there were no `vars_from`.
    Never,
}

pub(super) struct Values<'a> {
    pub file: &'a ProjectFile,
    pub state: Option<&'a State>,
    pub fetching: Fetching<'a>,
    /// Read once, so that addresses and secrets belong together.
    console: OnceLock<Result<Console>>,
}

impl<'a> Values<'a> {
    /// Without a state it has no secrets, and nothing from the console.
    pub fn new(file: &'a ProjectFile, state: Option<&'a State>, fetching: Fetching<'a>) -> Self {
        Self { file, state, fetching, console: OnceLock::new() }
    }

    /// With this in the place of what the state has.
    pub fn with(self, console: Console) -> Self {
        Self { console: OnceLock::from(Ok(console)), ..self }
    }

    fn console(&self) -> Result<Option<&Console>> {
        let read = |state| self.console.get_or_init(|| Console::read(self.file, state)).as_ref().map_err(Error::clone);
        self.state.map(read).transpose()
    }
}

impl Lookup for Values<'_> {
    fn environment(&self) -> &str {
        &self.file.environment
    }

    fn secret(&self, name: &str) -> Result<Secret> {
        let too_early = || Error::usage("a secret cannot say where secrets and keys are kept").hint("use ${env:NAME}");
        let state = self.state.ok_or_else(too_early)?;
        let kept = self.console()?.and_then(|console| console.secret(name));
        kept.unwrap_or_else(|| state.secret(name))?.ok_or_else(|| {
            Error::usage(format!("${{secret:{name}}} is not set in {}", state.secrets_place()))
                .hint(format!("give its value on stdin to `transship secret set {name} --env {}`", self.environment()))
        })
    }

    fn warden(&self) -> Result<Option<&dyn Warden>> {
        Ok(self.console()?.map(|console| console as &dyn Warden))
    }

    fn variable(&self, name: &str) -> Result<Variable> {
        if let Some(entered) = self.console()?.and_then(|console| console.variable(name)) {
            return Ok(Variable::Plain(entered));
        }
        let mut known: Vec<&String> = self.file.variables.keys().chain(self.file.mappings.flags.keys()).collect();
        let written = self.file.variables.get(name).filter(|node| !node.is_null());
        let is_pinned = written.is_some() && self.file.pinned.contains(name);
        match (self.file.vars_from.as_ref().filter(|_| !is_pinned), self.fetching) {
            (Some(node), Fetching::Read(project)) => {
                let fetched =
                    project.fetched.get_or_init(|| project.fetch_variables(node)).as_ref().map_err(Error::clone)?;
                if let Some(value) = fetched.get(name) {
                    return Ok(Variable::Plain(value.clone()));
                }
                known.extend(fetched.keys());
            }
            (Some(_), Fetching::Offline) if written.is_none() => return Ok(Variable::Unread),
            _ => {}
        }
        let kind = if self.file.given.contains(name) { Variable::Plain } else { Variable::Written };
        written.cloned().map(kind).ok_or_else(|| {
            Error::usage(format!("${{var:{name}}} is not set"))
                .hint(format!("set it under `vars`, or with `--var {name}=...`"))
                .hint(names::suggest(name, &known))
        })
    }
}

impl ProjectFile {
    /// With a misspelt `--var`, a run would take the default of the one that was meant.
    pub(super) fn refuse_stray_variables(&self) -> Result<()> {
        if self.given.is_empty() {
            return Ok(());
        }
        let files = self.with_all_files();
        let mut known: Vec<&str> = files.iter().flat_map(variables_in).collect();
        if let Some(Value::Map(declared)) = self.written.get("vars").map(|node| &node.value) {
            known.extend(declared.keys().map(String::as_str));
        }
        known.extend(self.mappings.flags.keys().map(String::as_str));
        known.sort_unstable();
        known.dedup();
        self.given.iter().filter(|name| !known.contains(&name.as_str())).min().map_or(Ok(()), |name| {
            Err(Error::usage(format!("`--var` sets {name:?}, but the project has no such variable"))
                .hint(names::suggest(name, &known)))
        })
    }

    /// The connection of `vars_from`, and which of its rows to read.
    pub(super) fn split_vars_from(&self, node: &Node) -> Result<(Node, VariableRows)> {
        self.split_rows(node, "vars_from", &["query", "stream"])
    }

    /// The connection of a setting that names some rows, and the options under `keys` that say which.
    pub(super) fn split_rows<T: DeserializeOwned>(&self, node: &Node, path: &str, keys: &[&str]) -> Result<(Node, T)> {
        let mut connection = node.clone();
        let own = keys.iter().filter_map(|key| Some(((*key).to_owned(), connection.take(key)?)));
        let rows = from_node(&node.with(Value::Map(own.collect())), path, &[])?;
        Ok((self.connection(&connection, 0)?, rows))
    }
}

impl Project {
    pub(super) fn scope(&self) -> Scope<'_> {
        self.scope_that(Fetching::Read(self))
    }

    pub(super) fn scope_that<'a>(&'a self, fetching: Fetching<'a>) -> Scope<'a> {
        Scope::of_project(Flagged::new(self, Values::new(&self.file, Some(&self.state), fetching)))
    }

    pub(super) fn fetch_variables(&self, node: &Node) -> Result<Map> {
        let mut scope = self.scope_that(Fetching::Never);
        let variables = self.variable_table(node, &mut scope).and_then(|table| variables(&table, node));
        let explain = |error: Error| error.at(node.origin.clone()).hint("this is `vars_from`");
        variables.map_err(|error| explain(error).rewritten(|text| scope.mask(text)))
    }

    fn variable_table(&self, node: &Node, scope: &mut Scope) -> Result<Table> {
        let (connection, VariableRows { query, stream }) = self.file.split_vars_from(node)?;
        // Its variables are trusted, so nobody in the console chooses its rows, not even by a bound value.
        for option in ["query", "stream"].into_iter().filter_map(|key| node.get(key)) {
            if scope.survey("vars_from", option).iter().any(|own| own.entered().next().is_some()) {
                scope.fill_option("vars_from", option)?;
            }
        }
        Rows::new(self, (&connection, "vars_from"), query, stream, scope)?.read(&table::as_written(&COLUMNS))
    }
}

/// A small table that a setting names, ready to be read.
pub(super) struct Rows {
    connection: Connection,
    context: Context,
    query: Option<Sql>,
    stream: Option<String>,
}

impl Rows {
    pub fn new(
        project: &Project,
        (connection, path): (&Node, &str),
        mut query: Option<Sql>,
        stream: Option<String>,
        scope: &mut Scope,
    ) -> Result<Self> {
        let mut connection = cascade::connection(&scope.fill_option(path, connection)?, path)?;
        connection.resolve_path(&project.file.folder);
        query.iter_mut().try_for_each(|query| scope.bind(query))?;
        let stream = stream.map(|name| scope.fill_name(&name, &Node::default())).transpose()?;
        Ok(Self { connection, context: project.home().context(1), query, stream })
    }

    pub fn read(&self, wishes: &Wishes) -> Result<Table> {
        let source = transship_connectors::find(&self.connection)?.source(&self.connection, &self.context)?;
        if let Some(query) = &self.query {
            return Table::read(source.query(query, wishes)?, &Schema::empty());
        }
        let streams = source.streams()?;
        let known: Vec<String> = streams.iter().map(|stream| stream.name.to_string()).collect();
        let position = match &self.stream {
            Some(name) => names::line_up(&[name], &known)[0],
            None => (known.len() == 1).then_some(0),
        };
        let unclear = || {
            Error::usage("`stream` or `query` must say which rows are meant")
                .hint(names::suggest(self.stream.as_deref().unwrap_or_default(), &known))
        };
        Table::read(source.open(&streams[position.ok_or_else(unclear)?], wishes)?, &Schema::empty())
    }
}

/// A row without a name or a value sets nothing.
fn variables(table: &Table, node: &Node) -> Result<Map> {
    let (columns, mut variables) = (table.columns(), Map::new());
    if table.rows.is_empty() {
        return Ok(variables);
    }
    let is_pair = columns.len() == 2 && names::line_up(&COLUMNS, &columns) == [None, None];
    let at = if is_pair { vec![0, 1] } else { names::require("it", &COLUMNS, &columns)? };
    let origin = Place { source: Some(format!("vars_from in {}", node.origin)), ..Place::default() };
    for (name, value) in table.rows.iter().filter_map(|row| row[at[0]].as_ref().zip(row[at[1]].as_ref())) {
        let earlier =
            variables.insert(name.clone(), Node { origin: origin.clone(), ..Value::Text(value.clone()).into() });
        if earlier.is_some_and(|earlier| earlier.text(name).ok() != Some(value)) {
            return Err(
                Error::usage(format!("the variable {name:?} has two different values")).hint("keep one row for it")
            );
        }
    }
    Ok(variables)
}
