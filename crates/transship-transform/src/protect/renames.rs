//! Notices a column that some files have under another name, which `"*": keep` would let out.

use std::collections::{HashMap, HashSet};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, Fields, SchemaRef};
use transship_core::names;

use super::Rule;
use super::tree::{Node, Tree};

/// A column or a member that is required and protected, or that leaves only because it is not listed.
struct Watched {
    path: String,
    is_protected: bool,
}

/// Which of the watched have a value in each file.
#[derive(Default)]
pub struct Sightings {
    watched: Vec<Watched>,
    files: HashMap<usize, Vec<bool>>,
}

fn walk(
    tree: &Tree,
    (node, above): (&Node, &str),
    (fields, arrays): (&Fields, &[ArrayRef]),
    visit: &mut impl FnMut(Watched, &ArrayRef),
) {
    let all = names::of(fields);
    for (field, mut array) in fields.iter().zip(arrays) {
        let (own, path) = (node.column(field.name(), &all), format!("{above}{}", field.name()));
        while let Some(list) = array.as_list_opt::<i32>().filter(|_| own.has_listed()) {
            array = list.values();
        }
        let listed = tree.entry_of(own);
        if let (DataType::Struct(members), true) = (array.data_type(), own.has_listed()) {
            walk(tree, (own, &format!("{path}.")), (members, &array.as_struct().flatten().1), visit);
        } else if listed.map_or(own.rule == Rule::Keep, |listed| listed.rule != Rule::Keep && !listed.is_optional) {
            visit(Watched { path, is_protected: listed.is_some() }, array);
        }
    }
}

impl Sightings {
    pub fn new(tree: &Tree, schema: &SchemaRef) -> Self {
        let (none, mut watched) = (RecordBatch::new_empty(schema.clone()), Vec::new());
        walk(tree, (&tree.root, ""), (schema.fields(), none.columns()), &mut |own, _| watched.push(own));
        let has_both = [true, false].iter().all(|kind| watched.iter().any(|own| own.is_protected == *kind));
        Self { watched: if has_both { watched } else { Vec::new() }, ..Self::default() }
    }

    pub fn is_watching(&self) -> bool {
        !self.watched.is_empty()
    }

    pub fn observe(&mut self, tree: &Tree, file: usize, rows: &RecordBatch) {
        if !self.is_watching() {
            return;
        }
        let mut seen = self.files.entry(file).or_insert_with(|| vec![false; self.watched.len()]).iter_mut();
        walk(tree, (&tree.root, ""), (rows.schema_ref().fields(), rows.columns()), &mut |_, array| {
            seen.next().into_iter().for_each(|seen| *seen |= array.logical_null_count() < array.len());
        });
    }

    /// What was seen in some files, for the same sightings in another process.
    pub fn of_files(&self, files: impl Iterator<Item = usize>) -> HashMap<usize, Vec<bool>> {
        files.filter_map(|file| Some((file, self.files.get(&file)?.clone()))).collect()
    }

    pub fn absorb(&mut self, files: HashMap<usize, Vec<bool>>) {
        for (file, more) in files {
            let seen = self.files.entry(file).or_insert_with(|| vec![false; self.watched.len()]);
            seen.iter_mut().zip(more).for_each(|(seen, more)| *seen |= more);
        }
    }

    /// A protected column that has values, none of them in the files where some unlisted one has its own.
    pub fn displaced(&self) -> Option<&str> {
        let files: HashSet<&Vec<bool>> = self.files.values().collect();
        let those = |is_protected: bool| {
            let is_meant =
                |at: &usize| self.watched[*at].is_protected == is_protected && files.iter().any(|own| own[*at]);
            Vec::from_iter((0..self.watched.len()).filter(is_meant))
        };
        let unlisted = those(false);
        let is_displaced = |at: &usize| unlisted.iter().any(|other| !files.iter().any(|own| own[*at] && own[*other]));
        those(true).into_iter().find(is_displaced).map(|at| self.watched[at].path.as_str())
    }
}
