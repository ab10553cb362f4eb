//! `nested: tables`: finds a stream's lists, each of which becomes a stream of its own.

use std::collections::HashSet;

use transship_connectors::Context;
use transship_core::{Error, Kind, Mode, Result, StreamName, Wishes, names};
use transship_transform::nested::{self, Nesting};

use crate::arrivals::failed_file;
use crate::choose::Chosen;
use crate::feed::{Feed, Shared};
use crate::sources::Delivered;

pub fn with_child_tables<'a>(
    chosen: Vec<Chosen<'a>>,
    to: (&Delivered, &Context),
    shared: &Shared,
) -> Result<Vec<Chosen<'a>>> {
    let mut all = Vec::new();
    for parent in chosen {
        all.push(parent.clone());
        if parent.options.nested != Nesting::Tables {
            continue;
        }
        let Some(feed) = settled(&parent, shared)? else { continue };
        // A dry run has no stages.
        let schema = if parent.additions.guard.is_some() { feed.protected()? } else { feed.checked()? }.schema;
        let mut paths = nested::child_paths(&schema)?;
        // The table of a list that no row has now must still lose the items that it had.
        if parent.mode() != Some(Mode::Append) && !schema.fields().is_empty() {
            let earlier = earlier_paths(&parent.name, &paths, to)?;
            paths.extend(earlier);
        }
        if !paths.is_empty() && parent.options.key.is_empty() && parent.stream.key.is_empty() {
            return Err(Error::usage(format!(
                "child tables need their parent's key, and {} has none",
                parent.stream.name
            ))
            .hint("name the columns that identify a row with `--key`"));
        }
        all.extend(paths.into_iter().map(|path| Chosen {
            name: StreamName { table: nested::child_name(&parent.name.table, &path), ..parent.name.clone() },
            child: Some((parent.name.table.clone(), path)),
            ..parent.clone()
        }));
    }
    Ok(all)
}

/// Reads the whole stream, since a list may first appear in the last row. A malformed file among new ones is passed
/// over here, and fails in the round that takes it. `None` if all are such.
fn settled<'a>(parent: &Chosen<'a>, shared: &'a Shared<'a>) -> Result<Option<Feed<'a>>> {
    let mut sound = parent.clone();
    loop {
        let opened = Feed::open(&sound, None, &Wishes::default(), shared);
        let error = match opened.and_then(|mut feed| feed.settle(0).map(|()| feed)) {
            Ok(feed) => return Ok(Some(feed)),
            Err(error) => error,
        };
        let may_pass = parent.options.new_files && error.kind() == Kind::Data;
        let Some((_, input)) = sound.inputs.first_mut().filter(|_| may_pass) else { return Err(error) };
        let files = input.source.files(&input.stream, None)?;
        let Some(file) = failed_file(&error, &files) else { return Err(error) };
        if files.len() == 1 {
            return Ok(None);
        }
        input.source = input.source.without(&input.stream, &HashSet::from([file.key]), &HashSet::new())?.into();
    }
}

/// The lists that the destination has child tables for, other than the `known` ones.
fn earlier_paths(
    parent: &StreamName,
    known: &[Vec<String>],
    (to, context): (&Delivered, &Context),
) -> Result<Vec<Vec<String>>> {
    let Some(listed) = to.listed(context)? else { return Ok(Vec::new()) };
    let (start, mut paths) = (nested::child_name(&parent.to_string(), &[]), Vec::new());
    for stream in listed.streams.iter().filter(|stream| stream.name.to_string().starts_with(&start)) {
        let name = stream.name.to_string();
        let table = &name[parent.to_string().len() - parent.table.len()..];
        if !known.iter().any(|path| nested::child_name(&parent.table, path) == table) {
            let schema = listed.source.open(stream, &Wishes::default())?.schema();
            paths.extend(nested::path_of(&parent.table, table, &names::of(schema.fields())));
        }
    }
    Ok(paths)
}
