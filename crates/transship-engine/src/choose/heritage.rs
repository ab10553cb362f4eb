//! How keys and refs follow a stream through its new name, its columns' new names and its SQL.

use transship_core::{Ref, Result, Stream};
use transship_sql::Lineage;

use super::{Chosen, place_of};
use crate::StreamOptions;
use crate::sources::Located;

type Input = (Vec<String>, Located);

/// What SQL calls some columns of an input, if it passes them all on.
fn passed(lineage: &Lineage, options: &StreamOptions, (table, _): &Input, columns: &[String]) -> Option<Vec<String>> {
    columns.iter().map(|name| lineage.column(table, &options.renamed(name))).collect()
}

/// Gives the result of SQL the key and the refs whose columns it passes on.
pub fn inherit(result: &mut Stream, lineage: &Lineage, options: &StreamOptions, inputs: &[Input]) {
    if let ([only], true) = (inputs, lineage.repeats_no_row)
        && let Some(key) = passed(lineage, options, only, &only.1.stream.key)
    {
        result.key = key;
    }
    for input in inputs {
        let follow = |own: &Ref| Some(Ref { columns: passed(lineage, options, input, &own.columns)?, ..own.clone() });
        result.refs.extend(input.1.stream.refs.iter().filter_map(follow));
    }
}

impl Chosen<'_> {
    /// Its input of this name.
    fn made_of(&self, name: &str) -> Option<&Input> {
        self.inputs.iter().find(|(_, input)| input.stream.name.to_string().eq_ignore_ascii_case(name))
    }

    /// The columns that a ref of the source means, by their names in the destination. Empty for the key.
    fn columns_meant_by(&self, by: &Ref) -> Result<Vec<String>> {
        let Some(input) = self.made_of(&by.parent.to_string()) else { return Ok(by.parent_columns.clone()) };
        let (named, key) = (&by.parent_columns, &input.1.stream.key);
        let meant = if named.is_empty() { key } else { named };
        let now = match &self.options.sql {
            Some(sql) => passed(&Lineage::of(sql)?, self.options, input, meant),
            None => Some(meant.iter().map(|name| self.options.renamed(name)).collect()),
        };
        Ok(match now {
            Some(now) if !named.is_empty() || now != self.options.key_of(&self.stream, |_| false) => now,
            None if meant != key => named.clone(),
            _ => Vec::new(),
        })
    }
}

/// A stream's refs, with the names that the step gives their parents.
pub fn refs(child: &Chosen, all: &[Chosen]) -> Result<Vec<Ref>> {
    let follow = |by: Ref| {
        let name = by.parent.to_string();
        let is_inherited = child.stream.refs.iter().any(|own| {
            own.parent == by.parent
                && own.columns.iter().map(|name| child.options.renamed(name)).eq(by.columns.iter().cloned())
        });
        let made_of_it = || all.iter().filter(|other| other.inputs.len() == 1 && other.made_of(&name).is_some());
        let only_heir = || made_of_it().next().filter(|_| is_inherited && made_of_it().count() == 1);
        let Some(parent) = place_of(&name, all).map(|at| &all[at]).or_else(only_heir) else { return Ok(by) };
        let parent_columns = match is_inherited && !child.options.refs.contains_key(&by.columns.join(",")) {
            true => parent.columns_meant_by(&by)?,
            false => by.parent_columns.iter().map(|name| parent.options.renamed(name)).collect(),
        };
        Ok(Ref { parent: parent.name.clone(), parent_columns, ..by })
    };
    child.options.refs_of(&child.stream).into_iter().map(follow).collect()
}
