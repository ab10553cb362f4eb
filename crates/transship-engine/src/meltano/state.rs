//! Meltano's states, from its system database or its state files.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use rusqlite::{Connection, OpenFlags};
use serde_json::value::{RawValue, to_raw_value};
use transship_core::{Error, Place, Result};

use super::files::Meltano;
use super::pipelines::Route;
use super::values::Values;
use super::{Gaps, Stage, text};
use crate::settings::yaml;

const BY_HAND: &str = "save the output of `meltano state get ID` as .meltano/state/ID/state.json, and convert again";

/// Values stay as they are spelt, so that no number is rounded.
type Object = IndexMap<String, Box<RawValue>>;

pub struct States {
    root: PathBuf,
    /// What a tap is to be handed, by state id.
    by_id: IndexMap<String, String>,
}

fn object(json: &str) -> Option<Object> {
    serde_json::from_str(json).ok()
}

fn merged(mut base: Object, over: Object) -> Object {
    for (key, value) in over {
        let both = base.get(&key).and_then(|own| object(own.get())).zip(object(value.get()));
        base.insert(key, both.and_then(|(base, over)| to_raw_value(&merged(base, over)).ok()).unwrap_or(value));
    }
    base
}

/// What an unfinished run has reached lies over the last finished one's state.
fn singer_state(completed: Option<&str>, partial: Option<&str>) -> Option<String> {
    let [completed, partial] = [completed, partial].map(|json| json.and_then(object).unwrap_or_default());
    merged(completed, partial).get("singer_state").map(|state| state.get().to_owned())
}

fn of_file(path: &Path) -> Result<Option<String>> {
    let json = yaml::text(path)?;
    let whole = object(&json)
        .ok_or_else(|| Error::usage("the state is not a JSON object").at(Place::source(path.display())))?;
    let [completed, partial] = ["completed", "partial"].map(|key| whole.get(key).map(|own| own.get()));
    Ok(match completed.or(partial) {
        Some(_) => singer_state(completed, partial),
        None => singer_state(Some(&json), None).or(Some(json.clone())),
    })
}

fn of_database(path: &Path, gaps: &mut Gaps) -> rusqlite::Result<Vec<(String, Option<String>)>> {
    let database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    if database.query_row("select count(*) > 0 from plugin_settings", [], |row| row.get(0)).unwrap_or(false) {
        gaps.insert("the settings in the system database; `meltano config` lists them".to_owned());
    }
    let mut query = database.prepare("select state_id, completed_state, partial_state from state")?;
    let state = |row: &rusqlite::Row| {
        let (completed, partial): (Option<String>, Option<String>) = (row.get(1)?, row.get(2)?);
        Ok((row.get(0)?, singer_state(completed.as_deref(), partial.as_deref())))
    };
    query.query_map([], state)?.collect()
}

impl States {
    pub fn read(meltano: &Meltano, gaps: &mut Gaps) -> Result<Self> {
        let (root, manifest) = (&meltano.root, &meltano.manifest);
        // A variable that is not set is no gap here.
        let mut unset = Gaps::new();
        let mut values = Values::new(meltano, text(manifest, "default_environment"), &mut unset);
        let mut setting = |variable: &str, written: Option<&str>| {
            let given = Some(values.expanded(&format!("${variable}"))).filter(|own| !own.is_empty());
            given.or_else(|| written.map(|own| values.expanded(own)))
        };
        let written =
            manifest.get("state_backend").and_then(|own| text(own, "uri")).or(text(manifest, "state_backend.uri"));
        let backend = setting("MELTANO_STATE_BACKEND_URI", written).filter(|uri| uri != "systemdb");
        let database = setting("MELTANO_DATABASE_URI", text(manifest, "database_uri"));
        let (mut found, mut folder) = (Vec::new(), root.join(".meltano/state"));
        let uri = backend.or(database).unwrap_or_else(|| "sqlite:///.meltano/meltano.db".to_owned());
        match uri.split_once("://").unwrap_or(("file", &uri)) {
            ("file", path) => folder = root.join(path),
            ("sqlite", path) => {
                let path = root.join(path.strip_prefix('/').unwrap_or(path));
                match path.exists().then(|| of_database(&path, gaps)) {
                    Some(Err(cause)) => {
                        _ = gaps.insert(format!("the states in {} ({cause}); {BY_HAND}", path.display()))
                    }
                    states => found.extend(states.into_iter().flatten().flatten()),
                }
            }
            // The rest may hold a password.
            (scheme, _) => _ = gaps.insert(format!("the states in {scheme}://; {BY_HAND}")),
        }
        let mut files: Vec<_> = std::fs::read_dir(folder).into_iter().flatten().flatten().collect();
        files.sort_by_key(std::fs::DirEntry::file_name);
        for entry in files.iter().filter(|entry| entry.path().join("state.json").is_file()) {
            found.push((entry.file_name().to_string_lossy().into_owned(), of_file(&entry.path().join("state.json"))?));
        }
        // What the database has wins over files that an earlier backend has left.
        let by_id = found.into_iter().rev().filter_map(|(id, state)| Some((id, state?))).collect();
        Ok(Self { root: root.clone(), by_id })
    }

    pub fn ids(&self) -> impl Iterator<Item = &String> {
        self.by_id.keys()
    }

    /// A step's state, and where it is from.
    pub fn of(&self, route: &Route, stage: &Stage, gaps: &mut Gaps) -> Option<(String, String)> {
        if let Some(file) = stage.state_files.get(&route.extractor) {
            let state = of_file(&self.root.join(file));
            let state = state.inspect_err(|error| _ = gaps.insert(format!("the state {file}: {}", error.message())));
            return Some((file.clone(), state.ok()??));
        }
        let parts = [stage.origin.clone(), Some(route.step()), stage.suffix.clone()];
        let of_run = parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(":");
        route
            .state_id
            .clone()
            .into_iter()
            .chain([of_run])
            .find_map(|id| self.by_id.get(&id).map(|state| (id, state.clone())))
    }
}
