//! Finds the pack that `use` names, built in or in a folder, and reads it as a connection's options.

use std::path::{Path, PathBuf};

use transship_core::{Error, Place, Result, names};

use crate::settings::node::{Node, Value};
use crate::settings::yaml;

pub const FILE: &str = "pack.yaml";

/// A longer chain of packs that use packs is a cycle.
const MOST_DEPTH: usize = 8;

/// Each by its path in the pack's folder.
pub type Files = &'static [(&'static str, &'static str)];

macro_rules! pack {
    ($name:literal $(, $file:literal)*) => {
        pack!(@ $name, "pack.yaml" $(, $file)*)
    };
    (@ $name:literal $(, $file:literal)*) => {
        ($name, &[$(($file, include_str!(concat!("../../../packs/", $name, "/", $file)))),*])
    };
}

const BUILT_IN: [(&str, Files); 6] = [
    pack!(
        "ccda",
        "patients.sql",
        "encounters.sql",
        "tests/documents/in/summary.xml",
        "tests/documents/in/note.xml",
        "tests/documents/in/sparse.xml",
        "tests/documents/want/patients.csv",
        "tests/documents/want/encounters.csv"
    ),
    pack!(
        "fhir",
        "patients.sql",
        "encounters.sql",
        "tests/export/in/bundles.json",
        "tests/export/in/Patient.ndjson",
        "tests/export/in/Encounter.ndjson",
        "tests/export/want/patients.csv",
        "tests/export/want/encounters.csv"
    ),
    pack!("gitea"),
    pack!("greenhouse"),
    pack!("lever"),
    pack!(
        "synthea",
        "patients.sql",
        "encounters.sql",
        "tests/tables/in/patients.csv",
        "tests/tables/in/encounters.csv",
        "tests/tables/want/patients.csv",
        "tests/tables/want/encounters.csv"
    ),
];

#[derive(PartialEq)]
pub enum Pack {
    BuiltIn(&'static str, Files),
    Folder(PathBuf),
}

pub fn built_in_names() -> [&'static str; BUILT_IN.len()] {
    BUILT_IN.map(|(name, _)| name)
}

pub fn missing(mention: &Node, name: &str) -> Error {
    mention
        .error(format!("there is no pack {name:?}"))
        .hint(names::suggest(name, &built_in_names()))
        .hint(format!("one of your own is a folder with a {FILE}"))
}

impl Pack {
    /// A path starts from `folder`.
    pub fn find(name: &str, folder: &Path) -> Option<Self> {
        let built_in = BUILT_IN.into_iter().find(|(known, _)| *known == name);
        let own = || {
            let path = folder.join(name);
            let path = if path.ends_with(FILE) { path.parent()?.to_owned() } else { path };
            path.join(FILE).is_file().then_some(Self::Folder(path))
        };
        built_in.map(|(name, files)| Self::BuiltIn(name, files)).or_else(own)
    }

    /// The name and the text of `pack.yaml` and of each SQL file, and how messages show the file.
    fn files(&self) -> Result<Vec<(String, String, PathBuf)>> {
        let is_wanted = |name: &str| name == FILE || (name.ends_with(".sql") && !name.starts_with(['.', '_']));
        match self {
            Self::BuiltIn(pack, files) => {
                let wanted = files.iter().filter(|(name, _)| is_wanted(name));
                Ok(wanted.map(|&(name, text)| (name.into(), text.into(), format!("the pack {pack}").into())).collect())
            }
            Self::Folder(folder) => {
                let wanted =
                    crate::project::entries(&folder.join("."))?.into_iter().filter(|(name, _)| is_wanted(name));
                let placed = wanted.map(|(name, _)| (folder.join(&name), name));
                placed.map(|(path, name)| Ok((name, yaml::text(&path)?, path))).collect()
            }
        }
    }

    pub fn options(&self) -> Result<Node> {
        self.options_at(0)
    }

    fn options_at(&self, depth: usize) -> Result<Node> {
        let (mut options, mut queries) = (Node::default(), Vec::new());
        for (name, text, path) in self.files()? {
            match name.strip_suffix(".sql") {
                None => options = yaml::parse(&text, &path)?,
                Some(view) => {
                    let sql = Node::from(text.trim_start_matches('\u{feff}'));
                    queries.push(
                        Node { origin: Place::source(path.display()), ..sql }.under("sql").under(view).under("views"),
                    );
                }
            }
        }
        let mut options = queries.into_iter().fold(options.with(Value::Map(options.entries(FILE)?)), Node::merge);
        let Some(base) = options.take("use") else { return Ok(options) };
        let (name, folder) =
            (base.text("use")?, if let Self::Folder(folder) = self { folder.as_path() } else { "".as_ref() });
        if depth >= MOST_DEPTH {
            return Err(base.error(format!("{name:?} uses itself, through others or directly")));
        }
        Ok(Self::find(name, folder).ok_or_else(|| missing(&base, name))?.options_at(depth + 1)?.merge(options))
    }
}

/// A step with the packs beneath its two sides that flags such as `--set from.use=fhir` name.
pub fn beneath(step: &Node) -> Result<Node> {
    let mut entries = step.entries("a step")?;
    for (_, side) in entries.iter_mut().filter(|(key, _)| ["from", "to"].contains(&key.as_str())) {
        if let Some(base) = side.take("use") {
            let name = base.text("use")?;
            *side = Pack::find(name, "".as_ref()).ok_or_else(|| missing(&base, name))?.options()?.merge(side.clone());
        }
    }
    Ok(step.with(Value::Map(entries)))
}
