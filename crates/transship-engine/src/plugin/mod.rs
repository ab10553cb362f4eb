//! Adds a program's own sources, destinations, formats and transforms to the engine.
//!
//! Each is registered under a name, with a function that takes its options. Those are any type that serde can fill,
//! and users write them under that name. All that a plugin needs is exported here.

mod connect;
pub(crate) mod transform;

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
pub use transship_core::{
    Abilities, Commit, Destination, Error, Existing, Fence, Load, Mode, Nested, Notice, Opened, Place, Position,
    Reading, Result, Secret, Source, Staged, Stager, Stream, StreamName, Target, Wishes, id,
};
pub use transship_formats::Batches;
pub use transship_formats::plugin::Codec;
pub use transship_formats::value::{Renderer, Style};
use transship_formats::{Format, Syntax};
pub use {arrow_array, arrow_schema};

pub(crate) use self::connect::take_options;
pub use self::transform::{Transform, Transforms};
use crate::settings::from_node;
use crate::settings::node::{Node, Value};
use crate::{Connection, StreamOptions};

static INSTALLED: OnceLock<Plugins> = OnceLock::new();

/// Takes an address, the options, and the path of keys to those.
type Make<T> = Box<dyn Fn(&str, &Node, &str) -> Result<T> + Send + Sync>;

struct Maker<T> {
    check: fn(&Node, &str) -> Result<()>,
    make: Make<T>,
}

impl<T> Maker<T> {
    fn new<O: DeserializeOwned>(make: impl Fn(&str, O) -> Result<T> + Send + Sync + 'static) -> Self {
        Self {
            check: |options, path| from_node::<O>(options, path, &[]).map(drop),
            make: Box::new(move |address, options, path| make(address, from_node(options, path, &[])?)),
        }
    }
}

/// Options as they are kept until they are used. None at all are an empty map.
fn tree(options: Option<&serde_json::Value>) -> Result<Node> {
    options
        .map_or(Ok(Value::Map(IndexMap::new()).into()), |own| serde_json::from_value(own.clone()).map_err(Error::usage))
}

#[derive(Default)]
pub struct Plugins {
    sources: IndexMap<&'static str, Maker<Box<dyn Source>>>,
    destinations: IndexMap<&'static str, Maker<Box<dyn Destination>>>,
    formats: IndexMap<&'static str, Maker<Arc<dyn Codec>>>,
    transforms: IndexMap<&'static str, Maker<Arc<dyn Transform>>>,
}

impl Plugins {
    /// Reads `scheme://address`.
    pub fn source<O: DeserializeOwned, S: Source>(
        mut self,
        scheme: &'static str,
        open: impl Fn(&str, O) -> Result<S> + Send + Sync + 'static,
    ) -> Self {
        let boxed = move |address: &str, options: O| Ok(Box::new(open(address, options)?) as Box<dyn Source>);
        self.sources.insert(scheme, Maker::new(boxed));
        self
    }

    /// Writes to `scheme://address`.
    pub fn destination<O: DeserializeOwned, D: Destination + 'static>(
        mut self,
        scheme: &'static str,
        open: impl Fn(&str, O) -> Result<D> + Send + Sync + 'static,
    ) -> Self {
        let boxed = move |address: &str, options: O| Ok(Box::new(open(address, options)?) as Box<dyn Destination>);
        self.destinations.insert(scheme, Maker::new(boxed));
        self
    }

    /// Reads and writes files that end in `.extension`, wherever they are kept.
    pub fn format<O: DeserializeOwned, C: Codec + 'static>(
        mut self,
        extension: &'static str,
        make: impl Fn(O) -> Result<C> + Send + Sync + 'static,
    ) -> Self {
        let shared = move |_: &str, options: O| Ok(Arc::new(make(options)?) as Arc<dyn Codec>);
        self.formats.insert(extension, Maker::new(shared));
        self
    }

    /// For `transform: {name: {...}}`.
    pub fn transform<O: DeserializeOwned, T: Transform + 'static>(
        mut self,
        name: &'static str,
        make: impl Fn(O) -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        let shared = move |_: &str, options: O| Ok(Arc::new(make(options)?) as Arc<dyn Transform>);
        self.transforms.insert(name, Maker::new(shared));
        self
    }

    /// Those under which a connection has their options.
    fn connection_keys(&self) -> Vec<&'static str> {
        self.sources.keys().chain(self.destinations.keys()).chain(self.formats.keys()).copied().collect()
    }

    /// Makes them part of every engine in this process. It can be done once.
    pub fn install(self) -> Result<()> {
        let options = [schemars::schema_for!(Connection), schemars::schema_for!(StreamOptions)];
        let is_taken = |name: &&str| {
            options.iter().any(|schema| schema.as_value()["properties"].get(*name).is_some())
                || name.parse::<Format>().is_ok()
                || transship_connectors::find(&Connection::new(format!("{name}://"))).is_ok()
        };
        if INSTALLED.get().is_none()
            && let Some(name) = self.connection_keys().into_iter().find(is_taken)
        {
            return Err(Error::usage(format!("a plugin cannot be called {name:?}, which transship uses itself")));
        }
        INSTALLED.set(self).map_err(|_| Error::usage("plugins have been installed already"))?;
        let installed = installed();
        let syntaxes = installed.formats.keys().map(|name| (*name, Syntax::Plugin(name)));
        transship_formats::plugin::SYNTAXES.get_or_init(|| syntaxes.collect());
        transship_connectors::plugin::ADDED.get_or_init(|| installed);
        Ok(())
    }
}

fn installed() -> &'static Plugins {
    static NONE: OnceLock<Plugins> = OnceLock::new();
    INSTALLED.get().unwrap_or_else(|| NONE.get_or_init(Plugins::default))
}

pub(crate) fn connection_keys() -> Vec<&'static str> {
    installed().connection_keys()
}
