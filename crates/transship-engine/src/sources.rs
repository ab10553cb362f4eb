//! The sources that a step reads, each connected on first need, and the streams that a name stands for.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use transship_connectors::{Connection, Context};
use transship_core::{Abilities, Error, Reading, Result, Source, Sql, Stream, Wishes, names};

use crate::Step;
use crate::padded::Known;

/// A stream, and where to read it.
#[derive(Clone)]
pub struct Located {
    pub source: Arc<dyn Source>,
    pub stream: Stream,
    /// Whether it is in the step's own source.
    pub is_own: bool,
    /// What the source's database runs to give its rows.
    pub query: Option<Sql>,
    /// For an incremental read.
    pub known: Option<Known>,
}

impl Located {
    pub fn open(&self, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        let reading = match &self.query {
            Some(query) => self.source.query_for(&self.stream.name, query, wishes)?,
            None => self.source.open(&self.stream, wishes)?,
        };
        if let Some(known) = &self.known {
            known.refuse_renamed(&*reading, wishes)?;
        }
        Ok(self.known.iter().fold(reading, |reading, known| known.pad(reading)))
    }
}

pub struct Listed {
    pub source: Arc<dyn Source>,
    pub streams: Vec<Stream>,
}

impl Listed {
    pub fn new(source: Box<dyn Source>) -> Result<Self> {
        Ok(Self { streams: source.streams()?, source: source.into() })
    }

    pub fn connect(connection: &Connection, context: &Context) -> Result<Self> {
        Self::new(crate::views::source(connection, context)?)
    }

    pub fn located(&self, stream: &Stream, is_own: bool) -> Located {
        Located { source: self.source.clone(), stream: stream.clone(), is_own, query: None, known: None }
    }

    /// The stream with this name or alias, in any letter case.
    pub fn find(&self, name: &str, is_own: bool) -> Option<Located> {
        let own = self.streams.iter().map(|stream| (stream.name.to_string(), stream));
        let aliases = self.streams.iter().filter_map(|stream| Some((stream.alias.clone()?, stream)));
        let (spellings, streams): (Vec<String>, Vec<&Stream>) = own.chain(aliases).unzip();
        names::line_up(&[name], &spellings)[0].map(|at| self.located(streams[at], is_own))
    }

    pub fn names(&self) -> Vec<String> {
        self.streams.iter().map(|stream| stream.name.to_string()).collect()
    }
}

/// A step's destination, as a place to read.
pub struct Delivered {
    pub connection: Connection,
    pub abilities: Abilities,
}

impl Delivered {
    /// `None` if there is nothing to read yet.
    pub fn listed(&self, context: &Context) -> Result<Option<Listed>> {
        let is_readable = self.abilities.stages_unseen && !self.abilities.keeps_ledger;
        match is_readable.then(|| Listed::connect(&self.connection, context)) {
            Some(Err(error)) if error.is_absent() => Ok(None),
            listed => listed.transpose(),
        }
    }

    /// The stream that was written under this name, if it is there.
    pub fn stream(&self, name: &str, context: &Context) -> Result<Option<Located>> {
        Ok(self.listed(context)?.and_then(|listed| match self.abilities.many_streams {
            true => listed.find(name, false),
            false => listed.streams.first().map(|only| listed.located(only, false)),
        }))
    }
}

/// By connection's name. The step's own source has the empty one.
#[derive(Default)]
pub struct Connected {
    listed: Mutex<HashMap<String, Arc<Listed>>>,
    /// On an executor, those of the coordinator.
    snapshots: HashMap<String, String>,
}

impl Connected {
    pub fn to(snapshots: HashMap<String, String>) -> Self {
        Self { snapshots, ..Self::default() }
    }
}

pub struct Sources<'a> {
    step: &'a Step,
    pub context: &'a Context,
    connected: Arc<Connected>,
    /// Whether other rows have taken the place of the step's own source.
    pub is_replaced: bool,
}

impl<'a> Sources<'a> {
    /// `rows` take the place of the step's own source.
    pub fn new(step: &'a Step, context: &'a Context, rows: Option<Box<dyn Source>>) -> Result<Self> {
        let own = rows.map(Listed::new).transpose()?.map(|own| (String::new(), Arc::new(own)));
        let is_replaced = own.is_some();
        let connected = Connected { listed: Mutex::new(own.into_iter().collect()), ..Connected::default() };
        Ok(Self { step, context, is_replaced, connected: connected.into() })
    }

    /// With connections that outlast it.
    pub fn over(step: &'a Step, context: &'a Context, connected: Arc<Connected>) -> Self {
        Self { step, context, connected, is_replaced: false }
    }

    /// Those of the connections that it has made.
    pub fn names(&self) -> Vec<String> {
        self.connected.listed.lock().keys().cloned().collect()
    }

    pub fn snapshots(&self) -> HashMap<String, String> {
        let listed = self.connected.listed.lock();
        listed.iter().filter_map(|(name, own)| Some((name.clone(), own.source.snapshot()?))).collect()
    }

    pub fn connected_own(&self) -> Option<Arc<Listed>> {
        self.connected.listed.lock().get("").cloned()
    }

    fn listed(&self, name: &str, connection: &Connection) -> Result<Arc<Listed>> {
        let mut connected = self.connected.listed.lock();
        if let Some(listed) = connected.get(name) {
            return Ok(listed.clone());
        }
        let listed = Arc::new(match self.connected.snapshots.get(name) {
            Some(snapshot) => {
                Listed::new(transship_connectors::find(connection)?.source_at(connection, self.context, snapshot)?)?
            }
            None => Listed::connect(connection, self.context)?,
        });
        Ok(connected.entry(name.to_owned()).or_insert(listed).clone())
    }

    /// `None` for a query on its own, which has no `from`.
    pub fn own(&self) -> Result<Option<Arc<Listed>>> {
        let (from, takes_new_files) = (&self.step.from, self.step.takes_new_files());
        // A drop folder may be empty, but a folder that is not there is more likely misspelt.
        let is_missing =
            |path: &str| !path.contains("://") && !path.contains(['*', '?', '[']) && !Path::new(path).exists();
        let from = Connection { may_be_empty: takes_new_files && !is_missing(from.url.expose()), ..from.clone() };
        (!from.url.expose().is_empty() || self.connected_own().is_some()).then(|| self.listed("", &from)).transpose()
    }

    /// The connection that a dotted name starts with, and the rest of the name.
    fn connection<'n>(&self, parts: &'n [String]) -> Option<(String, Connection, &'n [String])> {
        let known: Vec<&String> = self.step.connections.keys().collect();
        match (parts, names::line_up(parts.get(..1)?, &known)[0]) {
            ([_, rest @ ..], Some(at)) => Some((known[at].clone(), self.step.connections[at].clone(), rest)),
            ([store, name, rest @ ..], _) if store.eq_ignore_ascii_case("store") => {
                Some((format!("store.{name}"), Connection::new(format!("store.{name}")), rest))
            }
            // With no source of its own, a query may name a file.
            ([path], _) if self.step.from.url.expose().is_empty() && path.contains(['/', '.']) => {
                Some((path.clone(), Connection::new(path), &[]))
            }
            _ => None,
        }
    }

    /// The stream that SQL or `refs` name: one of the step's source, or else `connection.stream`.
    pub fn find(&self, parts: &[String]) -> Result<Located> {
        let (name, own) = (parts.join("."), self.own()?);
        if let Some(found) = own.as_ref().and_then(|own| own.find(&name, true)) {
            return Ok(found);
        }
        let missing = Error::absent(format!("there is no stream {name:?}"));
        let Some((connection_name, connection, rest)) = self.connection(parts) else {
            return Err(match own {
                Some(own) => missing.hint(names::suggest(&name, &own.names())),
                None => {
                    missing.hint("name it as connection.stream or store.NAME.stream, or a file as \"in/orders.csv\"")
                }
            });
        };
        let listed = self.listed(&connection_name, &connection)?;
        match (rest, &listed.streams[..]) {
            ([], [only]) => Ok(listed.located(only, false)),
            _ => listed
                .find(&rest.join("."), false)
                .ok_or_else(|| missing.hint(names::suggest(&rest.join("."), &listed.names()))),
        }
    }
}
