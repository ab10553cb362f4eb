//! A cluster's effective properties: its files merged, the connection's overrides applied, and `${}` expanded.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::{Captures, Regex};
use transship_core::{Error, Place, Result};

use super::Override;
use super::xml::{self, Written};
use crate::Connection;

/// The later wins.
const FILES: [&str; 8] = [
    "core-default.xml",
    "hdfs-default.xml",
    "core-site.xml",
    "hdfs-site.xml",
    "hive-site.xml",
    "metastore-site.xml",
    "mapred-site.xml",
    "yarn-site.xml",
];

/// Other names of a property, each with the name by which it is looked up.
const ALIASES: [(&str, &str); 17] = [
    ("fs.default.name", "fs.defaultFS"),
    ("dfs.block.size", "dfs.blocksize"),
    ("dfs.umaskmode", "fs.permissions.umask-mode"),
    ("dfs.federation.nameservices", "dfs.nameservices"),
    ("dfs.socket.timeout", "dfs.client.socket-timeout"),
    ("dfs.encryption.key.provider.uri", "hadoop.security.key.provider.path"),
    ("metastore.thrift.uris", "hive.metastore.uris"),
    ("metastore.default.partition.name", "hive.exec.default.partition.name"),
    ("metastore.use.SSL", "hive.metastore.use.SSL"),
    ("metastore.sasl.enabled", "hive.metastore.sasl.enabled"),
    ("metastore.kerberos.principal", "hive.metastore.kerberos.principal"),
    ("metastore.thrift.framed.transport.enabled", "hive.metastore.thrift.framed.transport.enabled"),
    ("metastore.thrift.compact.protocol.enabled", "hive.metastore.thrift.compact.protocol.enabled"),
    ("metastore.client.transport.mode", "hive.metastore.client.transport.mode"),
    ("metastore.client.auth.mode", "hive.metastore.client.auth.mode"),
    ("metastore.client.socket.timeout", "hive.metastore.client.socket.timeout"),
    ("metastore.service.discovery.mode", "hive.metastore.service.discovery.mode"),
];

/// As in Hadoop.
const MOST_EXPANSIONS: usize = 20;
const LONGEST_VALUE: usize = 1 << 20;
const OVERRIDDEN: &str = "the connection's `hadoop`";

static REFERENCE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\$\{([^}$\s]+)\}").ok());
static SECRET: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?i)(pwd|[._]pass|secret|credentials?|token|[._]key)$|passw(or)?d|(secret|access|private)key|account\.key|\.sas\.")
        .ok()
});

/// Whether a property's or a variable's name says that its value must not be shown.
pub fn is_secret(name: &str) -> bool {
    SECRET.as_ref().is_none_or(|secret| secret.is_match(name))
}

/// How well a wire is protected.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Authentication,
    Integrity,
    Privacy,
}

#[derive(Clone)]
pub struct Property {
    pub value: String,
    pub origin: Place,
    /// Whether its value is a secret, or was made from one.
    pub is_secret: bool,
}

#[derive(Clone, Default)]
pub struct Properties {
    pub all: BTreeMap<String, Property>,
    /// Where each was made final.
    finals: HashMap<String, Place>,
}

/// Those that the connection names, or else those of Hadoop's and Hive's own variables.
pub fn folders(connection: &Connection) -> Vec<PathBuf> {
    let named = |variable| std::env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from);
    match &connection.hadoop_conf[..] {
        [] => ["HADOOP_CONF_DIR", "HIVE_CONF_DIR"].into_iter().filter_map(named).collect(),
        own => own.to_vec(),
    }
}

/// Who runs the program, as a cluster without Kerberos is told.
pub fn user_name() -> String {
    let named = |variable| std::env::var(variable).ok().filter(|name| !name.is_empty());
    ["HADOOP_USER_NAME", "USER"].into_iter().find_map(named).or_else(|| whoami::username().ok()).unwrap_or_default()
}

fn usual_name(name: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, usual)| usual)
}

fn flatten(prefix: &str, overrides: &IndexMap<String, Override>) -> Vec<(String, String)> {
    let entry = |(name, value): (&String, &Override)| match value {
        Override::Value(value) => vec![(format!("{prefix}{name}"), value.trim().to_owned())],
        Override::Below(below) => flatten(&format!("{prefix}{name}."), below),
    };
    overrides.iter().flat_map(entry).collect()
}

impl Properties {
    pub fn of(connection: &Connection) -> Result<Self> {
        let mut properties = Self::default();
        for folder in folders(connection) {
            let files: Vec<PathBuf> = FILES.iter().map(|name| folder.join(name)).filter(|path| path.exists()).collect();
            if files.is_empty() {
                let lack = if folder.exists() {
                    "has no core-site.xml, hdfs-site.xml or hive-site.xml"
                } else {
                    "does not exist"
                };
                return Err(Error::usage(format!(
                    "the folder of Hadoop's configuration, {}, {lack}",
                    folder.display()
                ))
                .hint("name the cluster's folder, such as /etc/hadoop/conf, in `hadoop_conf` or HADOOP_CONF_DIR"));
            }
            for file in files {
                xml::read(&file)?.into_iter().for_each(|written| properties.merge(written));
            }
        }
        for (name, value) in flatten("", &connection.hadoop) {
            let is_same = properties.get(usual_name(&name)).unwrap_or_default() == value;
            if let Some(place) = properties.finals.get(usual_name(&name)).filter(|_| !is_same) {
                return Err(Error::usage(format!("{name} is final, so the connection's `hadoop` cannot override it"))
                    .at(place.clone())
                    .hint("remove the override, or ask the cluster's administrator"));
            }
            properties.set(&name, value, Place::source(OVERRIDDEN));
        }
        let user = user_name();
        let expanded = |(name, own): (&String, &Property)| Ok((name.clone(), properties.expand(name, own, &user)?));
        Ok(Self { all: properties.all.iter().map(expanded).collect::<Result<_>>()?, ..Self::default() })
    }

    fn merge(&mut self, Written { name, value, is_final, origin }: Written) {
        if self.finals.contains_key(usual_name(&name)) {
            return;
        }
        if is_final {
            self.finals.insert(usual_name(&name).to_owned(), origin.clone());
        }
        if !value.is_empty() {
            self.set(&name, value, origin);
        }
    }

    /// Under all the names by which it has been set. An empty value unsets it.
    fn set(&mut self, name: &str, value: String, origin: Place) {
        let usual = usual_name(name);
        let aliases = ALIASES.iter().filter(|(alias, of)| *of == usual && self.all.contains_key(*alias));
        let names: Vec<&str> = aliases.map(|(alias, _)| *alias).chain([name, usual]).collect();
        // A JDBC URL may hold a password.
        let is_secret = is_secret(name) || ["password=", "pwd="].iter().any(|key| value.to_lowercase().contains(key));
        for name in names {
            let property = Property { value: value.clone(), origin: origin.clone(), is_secret };
            match value.is_empty() {
                true => self.all.remove(name),
                false => self.all.insert(name.to_owned(), property),
            };
        }
    }

    /// What `${name}` stands for, and whether that is a secret.
    fn referred(&self, name: &str, user: &str) -> Option<(String, bool)> {
        let Some(variable) = name.strip_prefix("env.") else {
            let property = self.all.get(name).map(|own| (own.value.clone(), own.is_secret));
            return property.or_else(|| (name == "user.name").then(|| (user.to_owned(), false)));
        };
        let (variable, default) = variable.split_once('-').map_or((variable, None), |(name, rest)| (name, Some(rest)));
        let (variable, takes_empty) = variable.strip_suffix(':').map_or((variable, true), |name| (name, false));
        let value = std::env::var(variable).ok().filter(|value| takes_empty || !value.is_empty());
        Some((value.or(default.map(str::to_owned))?, is_secret(variable)))
    }

    /// A name that nothing defines stays as it is written, and so does the property's own.
    fn expand(&self, name: &str, property: &Property, user: &str) -> Result<Property> {
        let mut property = property.clone();
        for reference in std::iter::repeat_n(&*REFERENCE, MOST_EXPANSIONS + 1).flatten() {
            let mut added = 0;
            let fill = |found: &Captures| match self.referred(&found[1], user).filter(|_| found[1] != *name) {
                Some((value, is_secret)) if added <= LONGEST_VALUE => {
                    (added, property.is_secret) = (added + value.len(), property.is_secret || is_secret);
                    value
                }
                _ => found[0].to_owned(),
            };
            let value = reference.replace_all(&property.value, fill).into_owned();
            if value == property.value {
                return Ok(property);
            }
            if value.len() > LONGEST_VALUE {
                break;
            }
            property.value = value;
        }
        Err(Error::usage(format!("the `${{}}` in {name} go more than {MOST_EXPANSIONS} deep, or make more than 1 MiB"))
            .at(property.origin)
            .hint("look for properties that refer to each other"))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.all.get(name).map(|property| property.value.as_str())
    }

    /// The items of a value with commas.
    pub fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The weakest protection that a list of them accepts.
    pub(crate) fn least(&self, name: &str) -> Level {
        let level = |item: &str| match item.to_lowercase().as_str() {
            "privacy" => Level::Privacy,
            "integrity" => Level::Integrity,
            _ => Level::Authentication,
        };
        self.list(name).into_iter().map(level).min().unwrap_or(Level::Authentication)
    }

    /// For a setting that cannot be honoured.
    pub fn refusal(&self, name: &str, why: &str) -> Error {
        let property = self.all.get(name);
        let value = property.filter(|own| !own.is_secret).map_or(String::new(), |own| format!(" = {}", own.value));
        Error::usage(format!("the Hadoop setting {name}{value} cannot be honoured: {why}"))
            .at(property.map(|own| own.origin.clone()).unwrap_or_default())
            .hint(format!("correct it, or override it in the connection; `hadoop: {{{name}: \"\"}}` unsets it"))
    }

    /// Refuses a value, or an item of it, that is not among those `known`.
    pub fn allow_only(&self, name: &str, known: &[&str]) -> Result<()> {
        if self.list(name).iter().all(|item| known.iter().any(|known| known.eq_ignore_ascii_case(item))) {
            return Ok(());
        }
        Err(match known {
            [] => self.refusal(name, "transship has no such feature"),
            _ => self.refusal(name, &format!("it can only be {}", known.join(" or "))),
        })
    }
}
