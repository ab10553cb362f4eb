//! A stream's folder as a catalog must describe it.

use std::collections::{BTreeSet, HashSet};

use arrow_schema::{Field, FieldRef};
use transship_core::{Result, names};

use super::{Folder, Manifest, StreamFolder};
use crate::files::earlier;
use crate::files::listing::Listing;

pub struct Contents {
    /// Those in the files.
    pub columns: Vec<FieldRef>,
    pub partition_by: Vec<Field>,
    /// The folders that have files, within the stream's.
    pub partitions: Vec<String>,
}

impl Folder {
    /// `manifest` must be the latest. `None` if no file has a column.
    pub fn contents(&self, folder: &StreamFolder, manifest: Manifest) -> Result<Option<Contents>> {
        let partition_by: Vec<Field> = manifest.partitions.iter().map(|(name, kind)| kind.field(name)).collect();
        let mut listing = Listing::of_commit(folder, manifest, super::stated(&self.output))?;
        let partitioned = listing.files.iter().filter(|file| file.partitions.len() == partition_by.len().max(1));
        let partitions: BTreeSet<String> =
            partitioned.map(|file| file.partition_folder().to_string_lossy().into_owned()).collect();
        // One file can stand for all with the same columns.
        let mut known = HashSet::new();
        listing.files.retain(|file| {
            file.size() > 0 && file.written.as_ref().is_none_or(|own| known.insert(own.columns.clone()))
        });
        let schema = earlier::schema(&listing, &self.output)?;
        let keys =
            names::line_up(&partition_by.iter().map(Field::name).collect::<Vec<_>>(), &names::of(schema.fields()));
        let columns = schema.fields().iter().enumerate().filter(|(at, _)| !keys.contains(&Some(*at)));
        let columns: Vec<FieldRef> = columns.map(|(_, field)| field.clone()).collect();
        Ok((!columns.is_empty()).then(|| Contents {
            columns,
            partition_by,
            partitions: partitions.into_iter().collect(),
        }))
    }
}
