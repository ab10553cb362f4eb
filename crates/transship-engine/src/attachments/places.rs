//! The list of folders that an environment has put files in, which `erase` goes through.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use transship_connectors::files::{is_local, locate};
use transship_connectors::{Connection, Context};
use transship_core::{Error, Memory, Result, Secret};
use transship_store::State;

use super::depot::Depot;

const PLACES: &str = "attachment places 1";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// The connection as the option names it.
    to: String,
    prefix: String,
    /// A path within the project starts from its folder, so that the two can be moved or copied together.
    url: String,
    endpoint: Option<String>,
    region: Option<String>,
}

fn project_folder(state: &State) -> PathBuf {
    std::path::absolute(state.folder()).unwrap_or_default().ancestors().nth(3).map(Into::into).unwrap_or_default()
}

fn change(state: &State, change: impl FnOnce(&mut Vec<Place>) -> bool) -> Result<Vec<Place>> {
    let (mut places, mut change) = (Vec::new(), Some(change));
    state.change(PLACES, &mut |kept: Option<Secret>| {
        places = serde_json::from_str(kept.as_ref().map_or("[]", Secret::expose)).map_err(Error::system)?;
        let is_changed = change.take().is_some_and(|change| change(&mut places));
        is_changed.then(|| serde_json::to_string(&places).map(Into::into).map_err(Error::system)).transpose()
    })?;
    Ok(places)
}

impl Place {
    pub fn new(state: &State, (to, connection): (&str, &Connection), prefix: &str) -> Self {
        let path = connection.url.expose().trim_start_matches("file://");
        let whole = std::path::absolute(path).ok().filter(|_| is_local(connection));
        let shown = |whole: PathBuf| whole.strip_prefix(project_folder(state)).unwrap_or(&whole).display().to_string();
        Self {
            to: to.to_owned(),
            prefix: prefix.to_owned(),
            url: whole.map_or_else(|| connection.url.expose().to_owned(), shown),
            endpoint: connection.endpoint.clone(),
            region: connection.region.clone(),
        }
    }

    pub fn depot(&self, state: &State, connection: &Connection, context: &Context) -> Result<Depot> {
        Depot::open(state, (&self.to, &locate(connection, context)?, is_local(connection)), &self.prefix)
    }

    pub fn remember(&self, state: &State) -> Result<()> {
        let sign = sign(state);
        std::fs::write(&sign, "").map_err(|cause| Error::io("write", sign.display(), cause))?;
        let add = |places: &mut Vec<Self>| {
            let is_new = !places.contains(self);
            places.extend(is_new.then(|| self.clone()));
            is_new
        };
        change(state, add).map(drop)
    }
}

/// An empty file, which says without the data key that there is such a list.
pub fn sign(state: &State) -> PathBuf {
    state.folder().join("has-attachments")
}

/// Gives how many files there were. `named` gives a connection as the project has it now, with its credentials.
pub fn erase(state: &State, context: &Context, named: impl Fn(&str) -> Option<Connection>) -> Result<u64> {
    let erase = |place: &Place| {
        let now = named(&place.to).filter(|now| !is_local(now) && now.endpoint == place.endpoint);
        let (url, region) = (place.url.clone().into(), place.region.clone());
        let mut connection = Connection { url, region, endpoint: place.endpoint.clone(), ..now.unwrap_or_default() };
        connection.resolve_path(&project_folder(state));
        place.depot(state, &connection, context)?.erase()
    };
    change(state, |_| false)?.iter().map(erase).sum()
}
