//! `nested: tables`: finds a stream's lists, each of which becomes a stream of its own.

use transship_connectors::Context;
use transship_core::{Error, Mode, Result, StreamName, Wishes, names};
use transship_transform::nested::{self, Nesting};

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
        // A list may first appear in the last row.
        let mut feed = Feed::open(&parent, None, &Wishes::default(), shared)?;
        feed.settle(0)?;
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
