//! The outer levels of a document's start, from which its rows are guessed or suggested.

use std::borrow::Cow;

use indexmap::IndexMap;
use transship_core::{Error, Kind, Place, Result, Split, set_flag};

use super::path::local;
use super::row::Row;
use super::walk::{Met, Walk};
use super::{ElementPath, ROWS_SETTING, XmlOptions};
use crate::text::TextFile;

const HEAD_BYTES: u64 = 256 << 10;
const LEVELS: usize = 5;
const MOST_PATHS: usize = 2000;

#[derive(Default, Clone, Copy)]
struct Seen {
    count: usize,
    /// How many elements were within.
    weight: usize,
    has_attributes: bool,
}

pub struct Outline<'a> {
    file: &'a TextFile,
    paths: IndexMap<Vec<String>, Seen>,
}

impl<'a> Outline<'a> {
    /// That of the first file whose root has children, or else of the last.
    pub fn of_first(files: &'a [TextFile], options: &XmlOptions) -> Result<Option<Self>> {
        let mut last = None;
        for file in files {
            if last.insert(Self::of(file, options)?).paths.len() > 1 {
                break;
            }
        }
        Ok(last)
    }

    fn of(file: &'a TextFile, options: &XmlOptions) -> Result<Self> {
        let (mut paths, mut path) = (IndexMap::<Vec<String>, Seen>::new(), Vec::new());
        let row = Row::new(Cow::Owned(Default::default()), options);
        let outcome =
            Walk { file, choice: None, between: None, row }.run(&Split::whole(0, 0), None, |met, scope, offset, _| {
                path.clear();
                path.extend(scope.names.iter().take(LEVELS).map(|name| local(name).to_owned()));
                for length in 1..scope.names.len().min(LEVELS + 1) {
                    paths.get_mut(&path[..length]).into_iter().for_each(|parent| parent.weight += 1);
                }
                if scope.names.len() <= LEVELS {
                    let seen = paths.entry(path.clone()).or_default();
                    seen.count += 1;
                    seen.has_attributes |= matches!(met, Met::Other(true));
                }
                if offset < HEAD_BYTES && paths.len() < MOST_PATHS { Ok(()) } else { Err(Error::cancelled()) }
            });
        outcome.or_else(|error| if error.kind() == Kind::Cancelled { Ok(()) } else { Err(error) })?;
        Ok(Self { file, paths })
    }

    fn children(&self, parent: &[String]) -> Vec<(&[String], Seen)> {
        let is_child = |(path, _): &(&Vec<String>, &Seen)| path.len() == parent.len() + 1 && path.starts_with(parent);
        self.paths.iter().filter(is_child).map(|(path, seen)| (&path[..], *seen)).collect()
    }

    /// Goes down through elements that only wrap a list of others.
    fn unwrapped<'b>(&'b self, (path, seen): (&'b [String], Seen)) -> &'b [String] {
        match self.children(path)[..] {
            [only @ (_, inner)]
                if seen.count == 1 && !seen.has_attributes && (inner.weight > 0 || inner.has_attributes) =>
            {
                self.unwrapped(only)
            }
            _ => path,
        }
    }

    /// The rows, where the root holds elements of one name and nothing else.
    pub fn guess(&self) -> Result<ElementPath> {
        let path = match self.paths.first().map(|(root, _)| (root, self.children(root))) {
            None => "/*/*".to_owned(),
            Some((root, children)) => match children[..] {
                [] => format!("/{}/*", root.join("/")),
                [only @ (_, seen)] if seen.count > 1 || seen.weight > 0 || seen.has_attributes => {
                    format!("/{}", self.unwrapped(only).join("/"))
                }
                _ => return Err(self.suggest(Error::usage("it is not clear which elements are the rows"))),
            },
        };
        path.try_into().map_err(Error::usage)
    }

    /// Whether the rows' parent is there and empty, as in an export of nothing.
    pub fn is_empty_of(&self, rows: &ElementPath) -> bool {
        self.paths.len() <= 1 || self.paths.iter().any(|(path, seen)| seen.weight == 0 && rows.names_parent(path))
    }

    pub fn suggest(&self, mut error: Error) -> Error {
        let Some((root, _)) = self.paths.first() else { return error };
        let largest = self.children(root).into_iter().filter(|(_, seen)| seen.weight > 0 || seen.count > 1);
        if let Some(path) = largest.max_by_key(|(_, seen)| seen.weight + seen.count).map(|own| self.unwrapped(own)) {
            let (name, setting) = (path.last().map_or("", String::as_str), set_flag(ROWS_SETTING, path.join("/")));
            error = error.hint(format!("for a row from each <{name}>, use {setting}"));
        }
        error
            .hint(format!("for a row from each document, use {}", set_flag(ROWS_SETTING, root.join("/"))))
            .at(Place::source(&self.file.input.name))
    }
}
