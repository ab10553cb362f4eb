//! `nested: tables`: finds a stream's lists, each of which becomes a stream of its own.

use transship_core::{Error, Result, StreamName, Wishes};
use transship_transform::nested::{self, Nesting};

use crate::choose::Chosen;
use crate::feed::{Feed, Shared};

pub fn with_child_tables<'a>(chosen: Vec<Chosen<'a>>, shared: &Shared) -> Result<Vec<Chosen<'a>>> {
    let mut all = Vec::new();
    for parent in chosen {
        all.push(parent.clone());
        if parent.options.nested != Nesting::Tables {
            continue;
        }
        // A list may first appear in the last row.
        let mut feed = Feed::open(&parent, None, &Wishes::default(), shared)?;
        feed.settle(0)?;
        let paths = nested::child_paths(&feed.checked()?.schema)?;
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
