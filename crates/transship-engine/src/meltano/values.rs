//! Meltano's values as ours: `$NAME` is filled in or becomes a reference, and secrets are taken out.

use std::collections::HashSet;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use transship_connectors::singer::program::is_credential;
use transship_core::Secret;

use super::files::Meltano;
use super::plugin::Plugin;
use super::{Gaps, entries, list, map, named, string, text};
use crate::settings::node::{Map, Node, Value, join};
use crate::settings::yaml;

/// Variables may refer to variables so deep.
const MOST_DEPTH: usize = 4;
/// Beside a reference, a text as short as `Bearer ` is no secret.
const SHORTEST_SECRET_PART: usize = 8;

static REFERENCE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(\\)?\$(?:\{(\w+)\}|([A-Z][A-Z0-9_]*))").ok());
/// A login or a token within a URL or a connection string, the start of a header's value, or a key file.
static HOLDS_SECRET: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let login = r"://[^/@\s:]*:[^@\s\x00][^@\s]*@|https?://[^/@\s:\x00]+@|hooks\.slack\.com/";
    let labelled = r"(?:password|pwd|token|secret|key|sig|signature)\x22?\s*[=:]\s*[^\s\x00]|^(?:bearer|basic) [^\x00]";
    Regex::new(&format!("(?i){login}|{labelled}|PRIVATE KEY")).ok()
});

enum Piece {
    Written(String),
    /// A variable whose value is to be kept as a secret.
    Private(String, Secret),
    /// A variable of the environment in which the project is run.
    Outer(String),
    /// It is known only beside an extractor.
    Unknown,
}

/// Where a value stands.
#[derive(Clone, Copy)]
struct Setting<'a> {
    plugin: &'a Plugin,
    extractor: Option<&'a Plugin>,
    is_sensitive: bool,
    /// The type that the plugin declares for it.
    kind: Option<&'a str>,
}

/// One environment's values.
pub struct Values<'a> {
    pub meltano: &'a Meltano,
    pub environment: Option<&'a Node>,
    pub gaps: &'a mut Gaps,
    pub secrets: IndexMap<String, Secret>,
    /// The variables that a secret setting takes its value from.
    sensitive: HashSet<String>,
    pub used: HashSet<String>,
}

fn is_secret_name(name: &str) -> bool {
    let last = name.rsplit(['_', '-']).next().unwrap_or_default().to_lowercase();
    let only_names_one = ["param", "field", "column", "name", "size", "location"].contains(&last.as_str())
        || (last == "keys" && !name.to_lowercase().contains("api"));
    (is_credential(name) && !only_names_one)
        || ["pat", "pass", "pwd", "auth", "jwt", "bearer", "pin"].contains(&last.as_str())
}

impl<'a> Values<'a> {
    pub fn new(meltano: &'a Meltano, environment: Option<&str>, gaps: &'a mut Gaps) -> Self {
        let environment = environment.and_then(|name| named(list(&meltano.manifest, "environments"), name));
        Self { meltano, environment, gaps, secrets: IndexMap::new(), sensitive: HashSet::new(), used: HashSet::new() }
    }

    /// Those of the manifest that apply to a plugin.
    fn variables(&self, plugin: &Node) -> Map {
        let layers = [Some(&self.meltano.manifest), self.environment, Some(plugin)];
        layers.into_iter().flatten().flat_map(|layer| entries(layer, "env")).collect()
    }

    pub fn is_set(&self, variable: &str, plugin: &Node) -> bool {
        self.variables(plugin).contains_key(variable)
            || self.meltano.dotenv.contains_key(variable)
            || std::env::var_os(variable).is_some()
    }

    fn pieces(&mut self, written: &str, at: Setting, within: &[&str]) -> Vec<Piece> {
        let (mut pieces, mut end) = (Vec::new(), 0);
        for found in REFERENCE.iter().flat_map(|pattern| pattern.captures_iter(written)) {
            let (whole, name) = (found.get_match(), found.get(2).or(found.get(3)).map_or("", |name| name.as_str()));
            pieces.push(Piece::Written(written[end..whole.start()].to_owned()));
            end = whole.end();
            match found.get(1) {
                Some(_) => pieces.push(Piece::Written(whole.as_str()[1..].to_owned())),
                None => pieces.extend(self.variable(name, at, within)),
            }
        }
        pieces.push(Piece::Written(written[end..].to_owned()));
        pieces.dedup_by(|next, last| match (last, next) {
            (Piece::Written(last), Piece::Written(next)) => {
                last.push_str(next);
                true
            }
            _ => false,
        });
        pieces.retain(|piece| !matches!(piece, Piece::Written(text) if text.is_empty()));
        pieces
    }

    fn variable(&mut self, name: &str, at: Setting, within: &[&str]) -> Vec<Piece> {
        let root = &self.meltano.root;
        let of_extractor =
            |value: fn(&Plugin) -> String| at.extractor.map_or(Piece::Unknown, |own| Piece::Written(value(own)));
        let defined = self.variables(&at.plugin.node).shift_remove(name);
        let defined = defined.filter(|_| within.len() < MOST_DEPTH && !within.contains(&name));
        self.used.insert(name.to_owned());
        self.sensitive.extend(at.is_sensitive.then(|| name.to_owned()));
        vec![match (name, defined.as_ref().and_then(|node| node.text(name).ok()), self.meltano.dotenv.get(name)) {
            ("MELTANO_PROJECT_ROOT", ..) => Piece::Written(root.display().to_string()),
            ("MELTANO_SYS_DIR_ROOT", ..) => Piece::Written(root.join(".meltano").display().to_string()),
            ("MELTANO_ENVIRONMENT", ..) => {
                Piece::Written(self.environment.and_then(|own| text(own, "name")).unwrap_or_default().to_owned())
            }
            ("MELTANO_EXTRACTOR_NAME", ..) => of_extractor(|own| own.name.clone()),
            ("MELTANO_EXTRACTOR_NAMESPACE", ..) => of_extractor(Plugin::namespace),
            ("MELTANO_EXTRACT__LOAD_SCHEMA", ..) => {
                let Some(extractor) = at.extractor else { return vec![Piece::Unknown] };
                let schema = text(&extractor.node, "load_schema").unwrap_or("$MELTANO_EXTRACTOR_NAMESPACE");
                let deeper = [within, &[name]].concat();
                return if within.contains(&name) { Vec::new() } else { self.pieces(schema, at, &deeper) };
            }
            (_, Some(value), _) if is_secret_name(name) && !value.contains('$') => {
                Piece::Private(name.to_owned(), value.to_owned().into())
            }
            (_, Some(value), _) => return self.pieces(value, at, &[within, &[name]].concat()),
            (_, _, Some(value)) => Piece::Private(name.to_owned(), value.clone()),
            _ => {
                if name.starts_with("MELTANO_") {
                    self.gaps.insert(format!("${name} in {}, which you must now set yourself", at.plugin.name));
                }
                Piece::Outer(name.to_owned())
            }
        }]
    }

    /// For a text that is used only now, and is written nowhere.
    pub fn expanded(&mut self, written: &str) -> String {
        let plugin = Plugin::default();
        let value = |piece| match piece {
            Piece::Written(text) => text,
            Piece::Private(_, value) => value.expose().to_owned(),
            Piece::Outer(name) => std::env::var(name).unwrap_or_default(),
            Piece::Unknown => String::new(),
        };
        self.pieces(written, Setting::of(&plugin), &[]).into_iter().map(value).collect()
    }

    fn keep(&mut self, name: &str, value: Secret) -> String {
        let name = name.replace(|c: char| !c.is_alphanumeric() && !"_-.".contains(c), "_");
        let mut names = (1..).map(|number| if number == 1 { name.clone() } else { format!("{name}.{number}") });
        let is_free = |name: &String| self.secrets.get(name).is_none_or(|kept| kept.expose() == value.expose());
        let name = names.find(is_free).unwrap_or_default();
        let reference = format!("${{secret:{name}}}");
        self.secrets.insert(name, value);
        reference
    }

    pub fn text(&mut self, written: &str, name: &str, plugin: &Plugin) -> Node {
        self.scalar(&string(written), name, Setting::of(plugin))
    }

    /// `name` is what a secret in it is called.
    fn scalar(&mut self, node: &Node, name: &str, at: Setting) -> Node {
        let written = node.text(name).unwrap_or_default();
        let (pieces, is_typed) =
            (self.pieces(written, at, &[]), matches!(at.kind, Some("integer" | "decimal" | "boolean")));
        let alone = match &pieces[..] {
            [Piece::Written(text)] => Some(text.as_str()),
            [Piece::Private(_, value)] => Some(value.expose()),
            _ => None,
        };
        let spelt = alone.and_then(|text| serde_json::from_str::<serde_json::Value>(&text.to_lowercase()).ok());
        match (spelt, alone) {
            (Some(flag @ serde_json::Value::Bool(_)), _) if is_typed || !node.is_string => {
                return flag.to_string().as_str().into();
            }
            (Some(number), Some(text)) if number.is_number() && is_typed && !at.is_sensitive => return text.into(),
            (Some(tree), Some(json))
                if matches!(at.kind, Some("array" | "object")) && (tree.is_array() || tree.is_object()) =>
            {
                let is_sensitive = at.is_sensitive || matches!(pieces[..], [Piece::Private(..)]);
                if let Ok(tree) = yaml::parse(json, name.as_ref()) {
                    return self.tree(&tree, ("", name), Setting { is_sensitive, kind: None, ..at });
                }
            }
            _ => {}
        }
        let outline: String =
            pieces.iter().map(|own| if let Piece::Written(text) = own { text } else { "\0" }).collect();
        let holds_secret = HOLDS_SECRET.iter().any(|pattern| pattern.is_match(&outline));
        let (is_whole, mut converted) = (pieces.len() == 1, String::new());
        for piece in pieces {
            converted += &match piece {
                Piece::Unknown => return Node::default(),
                Piece::Outer(variable) => format!("${{env:{variable}}}"),
                Piece::Private(variable, value) => self.keep(&variable, value),
                // Only a secret's value is never searched for references.
                Piece::Written(text) if holds_secret || text.contains("${") => self.keep(name, text.into()),
                Piece::Written(text) if at.is_sensitive && (is_whole || text.len() >= SHORTEST_SECRET_PART) => {
                    self.keep(name, text.into())
                }
                Piece::Written(text) => text,
            };
        }
        let is_string = match at.kind {
            Some("string" | "password") => true,
            Some("integer" | "decimal" | "boolean" | "array" | "object") => converted.contains("${secret:"),
            _ => node.is_string || converted != written,
        };
        Node { is_string, ..converted.as_str().into() }
    }

    /// `path` is the setting's dotted name, and `name` that of its secrets.
    fn tree(&mut self, node: &Node, (path, name): (&str, &str), at: Setting) -> Node {
        let mut member = |(key, own): (&String, &Node)| {
            let (path, name) = (join(path, key), join(name, key));
            let declared = at.plugin.settings.get(&path);
            let (kind, mark) =
                (declared.and_then(|own| text(own, "kind")), declared.and_then(|own| text(own, "sensitive")));
            // A group called `auth` also has settings that say how.
            let is_named_so = is_secret_name(key) && !(key == "auth" && own.text(key).is_err());
            let is_sensitive = at.is_sensitive
                || is_named_so
                || kind == Some("password")
                || mark.is_some_and(|mark| mark.eq_ignore_ascii_case("true"));
            let converted = self.tree(own, (&path, &name), Setting { is_sensitive, kind, ..at });
            (!converted.is_null()).then(|| (key.clone(), converted))
        };
        match &node.value {
            Value::Null => Node::default(),
            Value::Text(_) => self.scalar(node, name, at),
            Value::Map(members) => map(members.iter().filter_map(&mut member).collect()),
            Value::List(items) => {
                let item = |item| self.tree(item, (path, name), Setting { kind: None, ..at });
                Value::List(items.iter().map(item).collect()).into()
            }
        }
    }

    /// Null if there is none.
    pub fn config(&mut self, plugin: &Plugin, extractor: Option<&Plugin>) -> Node {
        let config = self.tree(&plugin.config, ("", &plugin.name), Setting { extractor, ..Setting::of(plugin) });
        let is_set = |name: &str| super::dotted(name).iter().try_fold(&config, |own, key| own.get(key)).is_some();
        let groups = list(&plugin.node, "settings_group_validation").iter().map(super::items);
        let lacks =
            groups.map(|group| group.iter().filter_map(|own| own.text("").ok()).filter(|name| !is_set(name)).collect());
        if let Some(names) = lacks.min_by_key(Vec::<&str>::len).filter(|names| !names.is_empty()) {
            self.gaps.insert(format!("{} of {}, for which no value was found", names.join(", "), plugin.name));
        }
        if matches!(&config.value, Value::Map(all) if all.is_empty()) { Node::default() } else { config }
    }

    /// The variables that Meltano gives the plugin's process, apart from those that hold its settings' secrets.
    pub fn env(&mut self, plugin: &Plugin) -> Option<Node> {
        let mut variables = self.variables(&plugin.node);
        variables.retain(|name, _| !name.starts_with("MELTANO_") && !self.sensitive.contains(name));
        let convert = |(name, node): (&String, &Node)| {
            let at = Setting { is_sensitive: is_secret_name(name), kind: Some("string"), ..Setting::of(plugin) };
            (name.clone(), self.scalar(&string(node.text(name).unwrap_or_default()), name, at))
        };
        (!variables.is_empty()).then(|| map(variables.iter().map(convert).collect()))
    }
}

impl<'a> Setting<'a> {
    fn of(plugin: &'a Plugin) -> Self {
        Self { plugin, extractor: None, is_sensitive: false, kind: None }
    }
}
