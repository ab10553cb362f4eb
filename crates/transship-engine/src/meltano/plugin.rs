//! An extractor or a loader with all that it inherits, and the connection that it becomes.

use indexmap::IndexMap;
use transship_core::Result;

use super::values::Values;
use super::{difference, dotted, entries, list, map, named, string, text, texts, without_nulls};
use crate::settings::node::{Map, Node, Value};

pub const EXTRACTORS: &str = "extractors";
pub const LOADERS: &str = "loaders";

/// A longer chain of `inherit_from` is a cycle.
const MOST_DEPTH: usize = 32;
/// These change what a plugin does.
const UNSUPPORTED: [&str; 3] = ["schema", "commands", "requires"];

#[derive(Default)]
pub struct Plugin {
    pub name: String,
    is_loader: bool,
    pub node: Node,
    pub config: Node,
    /// The definition of each setting, by its dotted name.
    pub settings: IndexMap<String, Node>,
}

impl Plugin {
    pub fn namespace(&self) -> String {
        text(&self.node, "namespace").map_or_else(|| self.name.replace('-', "_"), str::to_owned)
    }
}

fn at(key: &str, node: Node) -> Node {
    dotted(key).iter().rev().fold(node, |inner, part| inner.under(part))
}

/// Meltano takes `a.b: 1` for `a: {b: 1}`.
fn nested(config: Map) -> Node {
    config.into_iter().fold(map(Map::new()), |all, (key, node)| all.merge(at(&key, node)))
}

fn variable_name(prefix: &str, setting: &str) -> String {
    format!("{prefix}_{setting}").replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_uppercase()
}

impl Values<'_> {
    pub fn plugins(&mut self, kind: &str) -> Result<IndexMap<String, Plugin>> {
        let all = self.meltano.plugins(kind).iter();
        all.map(|own| self.plugin(kind, own, 0).map(|plugin| (plugin.name.clone(), plugin))).collect()
    }

    fn plugin(&mut self, kind: &str, own: &Node, depth: usize) -> Result<Plugin> {
        let name = text(own, "name").ok_or_else(|| own.error("the plugin has no name"))?;
        if depth > MOST_DEPTH {
            return Err(own.error(format!("{name} inherits from itself, through other plugins")));
        }
        let parent = text(own, "inherit_from").filter(|parent| *parent != name);
        let mut plugin = match parent.and_then(|parent| named(self.meltano.plugins(kind), parent)) {
            Some(parent) => self.plugin(kind, parent, depth + 1)?,
            None => self.definition(kind, parent.unwrap_or(name), own)?,
        };
        (plugin.name, plugin.is_loader) = (name.to_owned(), kind == LOADERS);
        if parent.is_some() {
            plugin.node.take("namespace");
        }
        let staged = self.environment.and_then(|own| named(list(own.get("config")?.get("plugins")?, kind), name));
        [Some(own), staged].into_iter().flatten().for_each(|layer| plugin.lay(layer));
        self.take_variables(&mut plugin);
        Ok(plugin)
    }

    fn definition(&mut self, kind: &str, name: &str, own: &Node) -> Result<Plugin> {
        let mut plugin = Plugin { node: string(name).under("executable"), ..Plugin::default() };
        let is_custom = own.get("namespace").is_some() && own.get("inherit_from").is_none();
        match if is_custom { None } else { self.meltano.lock(kind, name, text(own, "variant"))? } {
            Some(mut lock) => {
                UNSUPPORTED.iter().for_each(|key| drop(lock.take(key)));
                plugin.lay(&lock);
            }
            None if is_custom => {}
            None => {
                let fix = "run `meltano lock` and convert again, or check its connection";
                self.gaps.insert(format!("the hub's defaults for {name}, which has no lock file; {fix}"));
            }
        }
        Ok(plugin)
    }

    /// A variable that is named after a setting comes before the files.
    fn take_variables(&self, plugin: &mut Plugin) {
        let written: Vec<String> = plugin.config.leaves("").into_iter().map(|(path, ..)| path).collect();
        let prefixes = [plugin.name.clone(), plugin.namespace()];
        for name in plugin.settings.keys().chain(written.iter().filter(|path| !path.contains('['))) {
            let setting = plugin.settings.get(name);
            let names = [name.as_str()].into_iter().chain(setting.map(|own| texts(own, "aliases")).unwrap_or_default());
            let prefixed = names.flat_map(|name| prefixes.iter().map(move |prefix| variable_name(prefix, name)));
            let mut variables = setting.and_then(|own| text(own, "env")).map(str::to_owned).into_iter().chain(prefixed);
            if let Some(variable) = variables.find(|variable| self.is_set(variable, &plugin.node)) {
                plugin.config = std::mem::take(&mut plugin.config).merge(at(name, string(&format!("${{{variable}}}"))));
            }
        }
    }

    pub fn connection(&mut self, plugin: &Plugin, config: Node) -> Node {
        let Plugin { name, node, .. } = plugin;
        let unsupported = UNSUPPORTED.iter().filter(|key| node.get(key).is_some());
        self.gaps.extend(unsupported.map(|key| format!("`{key}` of {name}")));
        let pip = text(node, "pip_url").map(|words| self.rebased(words));
        let pip = pip.map(|words| self.text(&words, &format!("{name}.pip"), plugin));
        let python = text(node, "python").or(text(&self.meltano.manifest, "python")).filter(|_| pip.is_some());
        let python =
            python.map(|own| string(own.strip_prefix("python").filter(|rest| rest.contains('.')).unwrap_or(own)));
        let command = match text(node, "executable").unwrap_or(name) {
            path if path.contains('/') && !path.starts_with('$') && !self.meltano.is_in_place => {
                self.meltano.root.join(path.trim_start_matches("./")).display().to_string()
            }
            command => command.to_owned(),
        };
        let command = Value::List(vec![self.text(&command, &format!("{name}.command"), plugin)]).into();
        let abilities = if plugin.is_loader { Vec::new() } else { texts(node, "capabilities") };
        let [catalog, properties, discover] = ["catalog", "properties", "discover"].map(|own| abilities.contains(&own));
        let program = [
            ("pip", pip),
            ("python", python),
            ("command", Some(command)),
            ("env", self.env(plugin)),
            ("properties", (properties && !catalog).then(|| "true".into())),
            ("discover", (!(abilities.is_empty() || catalog || properties || discover)).then(|| "false".into())),
        ];
        let program = program.into_iter().filter_map(|(key, node)| Some((key.to_owned(), node?)));
        let connection = map(program.collect()).under(if plugin.is_loader { "target" } else { "tap" });
        without_nulls(connection.merge(config.under("config")))
    }

    /// What follows `pip install`, with its paths starting from the Meltano project.
    fn rebased(&self, words: &str) -> String {
        let rebase = |word: &str| {
            let path = self.meltano.root.join(word.trim_start_matches("./"));
            let is_path = word.starts_with('.') || (word.contains('/') && path.exists());
            if is_path && !self.meltano.is_in_place { format!("\"{}\"", path.display()) } else { word.to_owned() }
        };
        words.split(' ').map(rebase).collect::<Vec<_>>().join(" ")
    }

    /// A loader's config may refer to the extractor that it is run with.
    pub fn destination(&mut self, loader: &Plugin, extractor: Option<&Plugin>) -> Node {
        let [alone, paired] = [None, extractor].map(|extractor| self.config(loader, extractor));
        let with_config = |config: Node| string(&loader.name).under("use").merge(config.under("config"));
        difference(&alone, &paired).map_or_else(|| string(&loader.name), with_config)
    }
}

impl Plugin {
    fn lay(&mut self, layer: &Node) {
        let settings =
            list(layer, "settings").iter().filter_map(|own| Some((text(own, "name")?.to_owned(), own.clone())));
        let settings: Map = settings.collect();
        let defaults = settings.iter().filter_map(|(name, own)| Some((name.clone(), own.get("value")?.clone())));
        let inherited = Some(std::mem::take(&mut self.config)).filter(|config| !config.is_null());
        let config = inherited.into_iter().fold(nested(defaults.collect()), Node::merge);
        // Extras may be written as settings whose names start with `_`.
        let (extras, own): (Map, Map) = entries(layer, "config").into_iter().partition(|(key, _)| key.starts_with('_'));
        let extras = extras.into_iter().map(|(key, node)| (key[1..].to_owned(), node));
        self.config = config.merge(nested(own));
        self.node = std::mem::take(&mut self.node).merge(without_nulls(layer.clone())).merge(map(extras.collect()));
        self.settings.extend(settings);
    }
}
