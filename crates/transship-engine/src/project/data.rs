//! The commands that look at a project's rows and positions: `query`, `verify`, and `state show` and `reset`.

use std::time::SystemTime;

use serde::Serialize;
use transship_core::{Error, Result, Sql, names};
use transship_store::{StreamId, StreamRecord};

use super::{Project, Surroundings};
use crate::drift::Outline;
use crate::home::Home;
use crate::settings::{Scope, from_node};
use crate::{Connection, Engine, Progress, Report, SchemaChange, Step};

/// A stream as its step last left it.
#[derive(Debug, Serialize)]
pub struct StreamState {
    #[serde(flatten)]
    pub id: StreamId,
    /// How far an incremental read has come.
    pub position: Option<String>,
    pub columns: Outline,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct LoggedChange {
    /// Its place in the log.
    #[serde(skip)]
    pub number: i64,
    /// In UTC, as ISO 8601.
    pub at: String,
    #[serde(flatten)]
    pub id: StreamId,
    #[serde(flatten)]
    pub change: SchemaChange,
}

/// Which streams a command is about. All of them if nothing is named.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// `PIPELINE`, `STEP` or `PIPELINE.STEP`.
    pub step: Option<String>,
    pub streams: Vec<String>,
}

impl Selection {
    /// Keeps the items that are meant, and refuses a name that none has.
    pub(crate) fn keep<T>(&self, items: &mut Vec<T>, id: impl Fn(&T) -> &StreamId) -> Result<()> {
        let forms = |StreamId { pipeline, step, stream }: &StreamId| {
            [step.clone(), pipeline.clone(), format!("{pipeline}.{step}"), format!("{pipeline}/{step}"), stream.clone()]
        };
        let unknown = |name: &str, known: Vec<String>| {
            let known: Vec<String> = std::collections::BTreeSet::from_iter(known).into_iter().collect();
            Error::usage(format!("there is nothing of {name:?} here")).hint(names::suggest(name, &known))
        };
        if let Some(step) = self.step.as_ref().filter(|_| !items.is_empty()) {
            let known = items.iter().map(|item| id(item).step.clone()).collect();
            items.retain(|item| forms(id(item)).contains(step));
            items.first().ok_or_else(|| unknown(step, known))?;
        }
        let known: Vec<String> = items.iter().map(|item| id(item).stream.clone()).collect();
        if let Some(name) =
            self.streams.iter().find(|name| !known.is_empty() && names::line_up(&[name], &known)[0].is_none())
        {
            return Err(unknown(name, known));
        }
        items.retain(|item| self.streams.is_empty() || names::line_up(&[&id(item).stream], &self.streams)[0].is_some());
        Ok(())
    }
}

impl Surroundings<'_> {
    /// `None` where there is no project file.
    pub fn project(&self) -> Result<Option<Project>> {
        Project::exists(self.folder).then(|| Project::open(self)).transpose()
    }
}

/// A step that writes to `to`, in a format given by its name.
pub(super) fn writing(to: &str, format: Option<&str>) -> Result<Step> {
    let text = |format: &str| crate::settings::node::Value::Text(format.to_owned()).into();
    let format = format.map(|format| from_node(&text(format), "format", &[])).transpose()?;
    Ok(Step { to: Connection::new(to), format, ..Step::default() })
}

impl Engine {
    /// Prints the result of SQL over the connections of a project, or over files.
    pub fn query(&self, sql: &str, format: Option<&str>, around: &Surroundings, progress: &Progress) -> Result<Report> {
        let project = around.project()?;
        let mut scope = project.as_ref().map_or_else(Scope::default, Project::scope);
        let mut run = || {
            let (mut step, mut bound) = (writing("-", format)?, Sql::from(sql.to_owned()));
            scope.bind(&mut bound)?;
            step.options.sql = Some(bound);
            let Some(project) = &project else { return Ok(self.copy_in(&step, &Home::outside_project()?, progress)) };
            step.connections = project.mentioned_connections(sql, &mut scope)?;
            Ok(self.copy_in(&step, &project.home(), progress))
        };
        Ok(run().unwrap_or_else(Report::failed).rewritten(|text| scope.mask(text)))
    }
}

impl Project {
    fn records(&self, selection: &Selection) -> Result<Vec<(StreamId, StreamRecord)>> {
        let mut records = self.state.streams()?;
        selection.keep(&mut records, |(id, _)| id).map(|()| records)
    }

    pub fn stream_states(&self, selection: &Selection) -> Result<Vec<StreamState>> {
        let state = |(id, record): (StreamId, StreamRecord)| StreamState {
            id,
            position: record.position,
            columns: serde_json::from_str(&record.columns).unwrap_or_default(),
        };
        Ok(self.records(selection)?.into_iter().map(state).collect())
    }

    /// Makes the next run read everything again, and gives the streams that had a position.
    pub fn reset(&self, selection: &Selection, may_double: bool) -> Result<Vec<StreamId>> {
        let mut records = self.records(selection)?;
        records.retain(|(_, record)| record.position.is_some());
        if let Some((id, _)) = records.iter().find(|(_, record)| record.appends && !may_double) {
            return Err(Error::usage(format!("{id} has no key, so the next run would append its rows a second time"))
                .hint("empty its destination instead, which also starts it afresh; or add `--yes`"));
        }
        let pipelines: std::collections::BTreeSet<&String> = records.iter().map(|(id, _)| &id.pipeline).collect();
        let _locks = pipelines.into_iter().map(|pipeline| self.state.lock(pipeline)).collect::<Result<Vec<_>>>()?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64;
        let reset = |(id, record): &(StreamId, StreamRecord)| {
            (
                id.clone(),
                StreamRecord { position: None, reset: now.max(record.reset + 1), ..record.clone() },
                Vec::new(),
            )
        };
        self.state.record_streams(&records.iter().map(reset).collect::<Vec<_>>())?;
        Ok(records.into_iter().map(|(id, _)| id).collect())
    }

    /// Up to `most` changes of columns whose [`LoggedChange::number`] is lower than `before`, newest first.
    pub fn latest_schema_changes(&self, before: i64, most: u32) -> Result<Vec<LoggedChange>> {
        let logged = |(number, id, at, (column, before, after))| LoggedChange {
            number,
            at,
            id,
            change: SchemaChange { column, before, after },
        };
        Ok(self.state.schema_changes(before, most)?.into_iter().map(logged).collect())
    }

    /// Every change of a stream's columns, oldest first: in all steps, or in those that read or write one connection.
    pub fn schema_changes(&self, connection: Option<&str>) -> Result<Vec<LoggedChange>> {
        let uses = |step: &crate::settings::node::Node, name: &str| {
            let named = |side| step.get(side).map(|side| side.get("use").unwrap_or(side));
            ["from", "to"].into_iter().filter_map(named).any(|side| side.text("use").is_ok_and(|text| text == name))
        };
        let steps: Vec<_> =
            self.file.steps().filter(|(.., step)| connection.is_none_or(|name| uses(step, name))).collect();
        if let Some(name) = connection.filter(|name| steps.is_empty() && !self.is_tap(name)) {
            let known: Vec<&String> = self.file.connections.keys().collect();
            return Err(
                Error::usage(format!("no step uses the connection {name:?}")).hint(names::suggest(name, &known))
            );
        }
        let is_of_catalog = |id: &StreamId| id.pipeline.is_empty() && Some(id.step.as_str()) == connection;
        let is_meant = |id: &StreamId| {
            connection.is_none()
                || is_of_catalog(id)
                || steps.iter().any(|(pipeline, step, _)| (*pipeline, *step) == (&id.pipeline, &id.step))
        };
        let mut all = self.latest_schema_changes(i64::MAX, u32::MAX)?;
        all.reverse();
        let field = |logged: &LoggedChange| (logged.id.stream.clone(), logged.change.column.clone());
        let discovered: Vec<_> = all.iter().filter(|logged| is_of_catalog(&logged.id)).map(field).collect();
        // Of a tap's steps, only what its records had beyond its catalog is news.
        let is_tap = connection.is_some_and(|name| self.is_tap(name));
        let is_news =
            |logged: &LoggedChange| !is_tap || is_of_catalog(&logged.id) || !discovered.contains(&field(logged));
        all.retain(|logged| is_meant(&logged.id) && is_news(logged));
        Ok(all)
    }
}
