//! What a Meltano project has on disk: its manifest with the files that it includes, lock files, and `.env`.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use regex::{Captures, Regex};
use transship_core::{Error, Result, Secret};

use super::plugin::{EXTRACTORS, LOADERS};
use super::{Gaps, entries, items, list, text, texts};
use crate::settings::node::{Node, Value};
use crate::settings::yaml;

pub struct Meltano {
    pub root: PathBuf,
    /// Whether the new project has the same folder, so that relative paths hold.
    pub is_in_place: bool,
    pub manifest: Node,
    pub dotenv: IndexMap<String, Secret>,
}

/// Lists grow, unlike in a cascade.
fn include(base: &mut Node, more: Node) {
    match (&mut base.value, more.value) {
        (Value::List(own), Value::List(more)) => own.extend(more),
        (Value::Map(own), Value::Map(more)) => {
            more.into_iter().for_each(|(key, node)| include(own.entry(key).or_default(), node));
        }
        (_, Value::Null) => {}
        (_, value) => *base = Node { value, ..more },
    }
}

/// As python-dotenv reads it. The Rust readers would take `$word` in a password for a variable.
fn dotenv(text: &str) -> Result<IndexMap<String, Secret>> {
    let pattern = |source: &str| Regex::new(source).map_err(Error::system);
    let line =
        pattern(r#"(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*(?:'((?:\\'|[^'])*)'|"((?:\\"|[^"])*)"|(.*))"#)?;
    let (single, double, comment) = (pattern(r"\\([\\'])")?, pattern(r#"\\([\\'"nrt])"#)?, pattern(r"\s+#.*")?);
    let reference = pattern(r"\$\{(\w+)(?::-([^}]*))?\}")?;
    let unescaped = |escape: &Captures| escape[1].replace('n', "\n").replace('r', "\r").replace('t', "\t");
    let mut found = IndexMap::<String, Secret>::new();
    for parts in line.captures_iter(text) {
        let value = match (parts.get(2), parts.get(3)) {
            (Some(quoted), _) => single.replace_all(quoted.as_str(), unescaped).into_owned(),
            (_, Some(quoted)) => double.replace_all(quoted.as_str(), unescaped).into_owned(),
            _ => comment.replace(&parts[4], "").trim_end().to_owned(),
        };
        let filled = reference.replace_all(&value, |own: &Captures| {
            let known = found.get(&own[1]).map(|known| known.expose().to_owned()).or(std::env::var(&own[1]).ok());
            known.or(own.get(2).map(|default| default.as_str().to_owned())).unwrap_or_default()
        });
        found.insert(parts[1].to_owned(), filled.into_owned().into());
    }
    Ok(found)
}

impl Meltano {
    pub fn read(path: &Path, folder: &Path) -> Result<Self> {
        let path = if path.is_dir() { path.join("meltano.yml") } else { path.to_owned() };
        let mut manifest = yaml::read(&path)?;
        let root = transship_connectors::files::parent(&path);
        let root = root.canonicalize().map_err(|cause| Error::io("read", root.display(), cause))?;
        let mut included = Vec::new();
        for pattern in texts(&manifest, "include_paths") {
            included.extend(matching(&root, pattern)?.into_iter().filter_map(|file| file.canonicalize().ok()));
        }
        included.sort();
        included.dedup();
        for file in included.iter().filter(|file| path.canonicalize().is_ok_and(|own| own != **file)) {
            include(&mut manifest, yaml::read(file)?);
        }
        let variables = Some(root.join(".env")).filter(|file| file.is_file()).map(|file| yaml::text(&file));
        let dotenv = dotenv(&variables.transpose()?.unwrap_or_default())?;
        Ok(Self { is_in_place: folder.canonicalize().is_ok_and(|own| own == root), root, manifest, dotenv })
    }

    pub fn plugins(&self, kind: &str) -> &[Node] {
        self.manifest.get("plugins").map_or(&[], |plugins| list(plugins, kind))
    }

    /// The definition that Meltano took from its hub.
    pub fn lock(&self, kind: &str, name: &str, variant: Option<&str>) -> Result<Option<Node>> {
        let [name, variant] = [Some(name), variant].map(|part| part.map_or("*".to_owned(), glob::Pattern::escape));
        let files = matching(&self.root, &format!("plugins/{kind}/{name}--{variant}.lock"))?;
        files.first().map(|file| crate::runner::read_json_tree(file)).transpose()
    }

    pub fn note_gaps(&self, gaps: &mut Gaps) {
        for (kind, plugins) in entries(&self.manifest, "plugins") {
            let names = items(&plugins).iter().filter_map(|plugin| text(plugin, "name"));
            let others = names.filter(|_| ![EXTRACTORS, LOADERS].contains(&kind.as_str()));
            gaps.extend(others.map(|name| format!("the plugin {name}, being one of the {kind}")));
        }
        if !self.is_in_place {
            gaps.insert(format!("any relative path in a config, which no longer starts from {}", self.root.display()));
        }
    }
}

fn matching(root: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let whole = Path::new(&glob::Pattern::escape(&root.to_string_lossy())).join(pattern.trim_start_matches("./"));
    let found = glob::glob(&whole.to_string_lossy());
    Ok(found.map_err(|cause| Error::usage(format!("{pattern:?} is not a pattern: {cause}")))?.flatten().collect())
}
