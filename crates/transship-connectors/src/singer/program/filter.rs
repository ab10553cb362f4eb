//! The program of a `command`, which takes rows on its standard input and prints rows.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::{Deserialize, Deserializer, de};
use transship_core::{Error, Result, Secret};

use super::{Host, Launch, Mask, PrivateFolder, Program, Rotation, Runner, Running, Watch, Words};
use crate::http::Span;

const PATIENCE: Duration = Duration::from_secs(300);

/// All that it inherits of the environment.
const INHERITED: [&str; 9] =
    ["PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR", "LD_LIBRARY_PATH", "PYTHONPATH", "JAVA_HOME"];

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FilterOptions {
    /// The program and its arguments. No shell reads them.
    pub run: Option<Words>,
    /// How rows go in and come out, if not as `jsonl`: `arrow`, for an Arrow IPC stream.
    pub format: Option<Framing>,
    /// How long it may be silent, if not `5m`.
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Span>,
    /// Environment variables for it.
    #[schemars(with = "IndexMap<String, String>")]
    pub env: IndexMap<String, Secret>,
    /// Where it runs, if not in the project's folder.
    pub folder: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Framing {
    #[serde(alias = "json", alias = "ndjson")]
    Jsonl,
    #[serde(alias = "ipc")]
    Arrow,
}

/// Written as its options, or as their `run` alone.
#[derive(Debug, Clone)]
pub struct Filter(pub FilterOptions);

impl JsonSchema for Filter {
    fn schema_name() -> Cow<'static, str> {
        "Filter".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let mut schema = FilterOptions::json_schema(generator);
        schema.insert("type".to_owned(), serde_json::json!(["object", "array", "string"]));
        schema
    }
}

struct WordsOrOptions;

impl<'de> de::Visitor<'de> for WordsOrOptions {
    type Value = FilterOptions;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a program and its arguments, or settings like {run: [python3, tidy.py], format: arrow}")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<FilterOptions, E> {
        Ok(FilterOptions { run: Some(Words::Text(text.to_owned())), ..FilterOptions::default() })
    }

    fn visit_seq<S: de::SeqAccess<'de>>(self, words: S) -> Result<FilterOptions, S::Error> {
        let words = Vec::deserialize(SeqAccessDeserializer::new(words))?;
        Ok(FilterOptions { run: Some(Words::List(words)), ..FilterOptions::default() })
    }

    fn visit_map<M: de::MapAccess<'de>>(self, map: M) -> Result<FilterOptions, M::Error> {
        FilterOptions::deserialize(MapAccessDeserializer::new(map))
    }
}

impl<'de> Deserialize<'de> for Filter {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(WordsOrOptions).map(Self)
    }
}

impl Filter {
    fn program(&self) -> Program {
        // A flag has a list as a text.
        let listed = |text: &str| {
            let inner = text.trim().strip_prefix('[')?.strip_suffix(']')?;
            let bare = || inner.split(',').map(|word| word.trim().to_owned()).collect();
            Some(Words::List(serde_json::from_str(text).unwrap_or_else(|_| bare())))
        };
        let list = if let Some(Words::Text(text)) = &self.0.run { listed(text) } else { None };
        Program { command: list.or_else(|| self.0.run.clone()), ..Program::default() }
    }

    /// There is at least one.
    pub fn words(&self) -> Result<Vec<String>> {
        let none = || {
            Error::usage("`command` names no program")
                .hint("write it like `command: [python3, tidy.py]`, or as `command.run` beside other settings")
        };
        Some(self.program().words()?).filter(|words| !words.is_empty()).ok_or_else(none)
    }

    /// As messages show it.
    pub fn label(&self) -> String {
        format!("the command {}", self.program().name())
    }

    /// With `hides_log`, what it writes to standard error is shown nowhere.
    pub fn start(&self, host: &Host, hides_log: bool) -> Result<Running> {
        let (FilterOptions { env, folder, timeout, .. }, name, mask) =
            (&self.0, self.program().name(), Mask::default());
        let host = Host { project: Some(host.folder()?.join(folder.clone().unwrap_or_default())), ..host.clone() };
        env.iter().for_each(|(name, value)| mask.add_named(name, &value.expose().into()));
        let inherited = INHERITED.into_iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
        let own = env.iter().map(|(name, value)| (OsString::from(name), OsString::from(value.expose())));
        let runner = Runner {
            label: self.label(),
            words: Vec::new(),
            variables: Vec::new(),
            mask: Arc::new(mask),
            patience: timeout.map_or(PATIENCE, |span| span.0),
            rotation: Rotation::new(&host, &name, &serde_json::Map::new()),
            program: name,
            host,
        };
        let mut words = self.words()?.into_iter();
        let first = words.next().unwrap_or_default();
        let found = runner.find(&first, None).ok_or_else(|| {
            Error::usage(format!("the command {first:?} was not found, or is not executable"))
                .hint("name a program on the PATH, or an executable file by its path from the project's folder")
        })?;
        runner.launch(Launch {
            words: [found.into()].into_iter().chain(words.map(OsString::from)).collect(),
            private: PrivateFolder::new()?,
            variables: inherited.chain(own).collect(),
            is_fed: true,
            watch: Watch { hides_log, ..runner.watch() },
        })
    }
}
