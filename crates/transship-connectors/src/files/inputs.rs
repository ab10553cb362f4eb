//! Sorts a folder's files into the streams that `inputs` names.

use glob::{MatchOptions, Pattern};
use indexmap::IndexMap;
use transship_core::{Error, Notice, Result, StreamName, names};
use transship_formats::archive;

use super::listing::{DataFile, Listing};
use super::source::Found;
use super::storage::Location;
use crate::Connection;
use crate::model::InputOptions;

const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: false, require_literal_separator: true, require_literal_leading_dot: false };

fn patterns(input: &InputOptions) -> Result<Vec<Pattern>> {
    let parse = |glob: &String| {
        Pattern::new(&format!("**/{glob}")).map_err(|cause| Error::usage(format!("{glob:?} is not a glob: {cause}")))
    };
    input.files.iter().map(parse).collect()
}

/// Every file by its path from `at`, and how many are of no known format.
fn pool(found: Vec<Found>, at: &Location) -> (Vec<DataFile>, usize) {
    let (mut files, mut unknown) = (Vec::new(), 0);
    for (_, listing) in found {
        let folder = listing.base.as_ref().and_then(|base| base.path.strip_prefix(&at.path).ok());
        let from_top = |file: DataFile| {
            let relative = folder.map_or_else(|| file.relative.clone(), |folder| folder.join(&file.relative));
            DataFile { relative, written: None, ..file }
        };
        files.extend(listing.files.into_iter().map(from_top));
        unknown += listing.skipped.len();
    }
    (files, unknown)
}

/// Files that are passed over are only counted, since an export may name them after people.
pub fn gather(
    found: Vec<Found>,
    at: &Location,
    Connection { inputs, may_be_empty, .. }: &Connection,
) -> Result<(Vec<Found>, Option<Notice>)> {
    let (files, mut left_out) = pool(found, at);
    let sorting = inputs.iter().map(|(name, input)| Ok((name, (patterns(input)?, Listing::default()))));
    let mut sorted = sorting.collect::<Result<IndexMap<_, _>>>()?;
    for file in files {
        // An archive that is still there cannot be opened, and reading it says why.
        let (is_closed, mut is_taken) = (archive::stem(&super::file_name(&file.relative)).is_some(), false);
        for (patterns, listing) in sorted.values_mut() {
            if is_closed || patterns.iter().any(|pattern| pattern.matches_path_with(&file.relative, MATCHING)) {
                listing.files.push(file.clone());
                is_taken = true;
            }
        }
        left_out += usize::from(!is_taken);
    }
    let globs = names::listed(&inputs.values().flat_map(|input| &input.files).collect::<Vec<_>>());
    if sorted.values().all(|(_, listing)| listing.files.is_empty()) && !may_be_empty {
        return Err(Error::absent(format!("there are no files to read in {at}")).hint(format!("those are: {globs}")));
    }
    let note = (left_out > 0).then(|| Notice::note(format!("{left_out} of the files are not read, only: {globs}")));
    Ok((sorted.into_iter().map(|(name, (_, listing))| (StreamName::plain(name), listing)).collect(), note))
}
