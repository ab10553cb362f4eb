//! The notes in a staging folder by which a killed writer's finished parts pass to the next.

use std::collections::HashMap;
use std::path::{Component, Path};

use serde::{Deserialize, Serialize};
use transship_core::{Finished, Load, Mode, Result, Resumable, parallel};

use super::Folder;
use super::stage::{Receipt, ages_name};
use crate::files::disk::OnPath;
use crate::files::storage::Location;
use crate::files::versioned::{self, FORMAT};

const OUTLINE: &str = "outline";
/// Starts the name of a part's note.
const FINISHED: &str = "finished-";

#[derive(Serialize, Deserialize)]
struct Note<T> {
    format: u32,
    content: T,
}

fn write<T: Serialize>(file: &Location, content: T) -> Result<()> {
    file.write(versioned::print(&Note { format: FORMAT, content })?.as_bytes()).on("write", file)
}

/// A note that is cut short or of a later release is none, and its work is done again.
fn read<T: serde::de::DeserializeOwned>(file: &Location) -> Result<Option<T>> {
    Ok(file.read()?.and_then(|bytes| versioned::parse::<Note<T>>(&bytes, file).ok()).map(|note| note.content))
}

/// The names of a part's files, unless one would lead out of its folder.
fn files(Finished { part, staged, .. }: &Finished) -> Option<Vec<String>> {
    let is_inside = |path: &str| Path::new(path).components().all(|own| matches!(own, Component::Normal(_)));
    let name = |receipt: &String| {
        let Receipt { name, folder, .. } = receipt.parse::<Receipt>().ok()?;
        (is_inside(&folder) && name.starts_with(&format!("{part}-")) && !name.contains(['/', '\\'])).then_some(name)
    };
    staged.files.iter().map(name).collect()
}

/// Moves the finished parts of the rival that has most into `stage`. No rival may be able to commit any more.
pub fn inherit(stage: &Location, rivals: &[Location]) -> Result<()> {
    let notes = rivals.iter().map(|rival| Ok((rival.names("")?, rival))).collect::<Result<Vec<_>>>()?;
    let count = |names: &[String]| names.iter().filter(|name| name.starts_with(FINISHED)).count();
    let best = notes.iter().max_by_key(|(names, _)| count(names)).filter(|(names, _)| count(names) > 0);
    let Some((names, rival)) = best else { return Ok(()) };
    let Some(outline) = read::<String>(&rival.join(OUTLINE))? else { return Ok(()) };
    write(&stage.join(OUTLINE), outline)?;
    let present: HashMap<&str, &String> = names.iter().map(|name| (name.as_str(), name)).collect();
    let move_over = |name: &&String| stage.storage.rename(&rival.path.join(name), &stage.path.join(name));
    for name in names.iter().filter(|name| name.starts_with(FINISHED)) {
        let Some(finished) = read::<Finished>(&rival.join(name))? else { continue };
        let found = |names: Vec<String>| names.iter().map(|name| present.get(name.as_str()).copied()).collect();
        let Some(mut own): Option<Vec<&String>> = files(&finished).and_then(found) else { continue };
        let ages = own.first().and_then(|first| present.get(ages_name(first).as_str()));
        own.extend(ages);
        // A note never stands beside only some of its files.
        rival.join(name).remove()?;
        if !parallel::map(&own, stage.storage.width(), move_over)?.contains(&false) {
            write(&stage.join(name), finished)?;
        }
    }
    Ok(())
}

impl Folder {
    fn stage_of(&self, load: &Load) -> Location {
        self.folder(&load.target.name).stage(&load.fence.0)
    }
}

impl Resumable for Folder {
    fn keep_outline(&self, load: &Load, outline: &str) -> Result<()> {
        write(&self.stage_of(load).join(OUTLINE), outline)
    }

    fn keep_part(&self, load: &Load, finished: &Finished) -> Result<()> {
        let (stage, mut names) = (self.stage_of(load), files(finished).unwrap_or_default());
        let ages = names.first().map(|first| ages_name(first));
        names.extend(ages.filter(|_| !load.partition_by.is_empty() && load.is(Mode::Merge)));
        stage.storage.sync(&names.iter().map(|name| stage.path.join(name)).collect::<Vec<_>>())?;
        write(&stage.join(format!("{FINISHED}{}", finished.part)), finished)
    }

    fn kept(&self, load: &Load) -> Result<Option<(String, Vec<Finished>)>> {
        let stage = self.stage_of(load);
        let Some(outline) = read::<String>(&stage.join(OUTLINE))? else { return Ok(None) };
        let parts =
            parallel::map(&stage.names(FINISHED)?, stage.storage.width(), |name| read::<Finished>(&stage.join(name)))?;
        Ok(parts.into_iter().collect::<Option<_>>().map(|parts| (outline, parts)))
    }

    fn spare(&self, load: &Load) {
        self.spared.lock().insert(load.fence.0.clone());
    }
}
