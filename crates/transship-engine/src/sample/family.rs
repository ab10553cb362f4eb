//! How the streams of a step are related to a sample's root, going by their `refs` alone.

use transship_core::{Error, Ref, Result, names};

use super::options::{Score, WEIGHT_PARTS};
use crate::choose::{self, Chosen};

/// A ref between two of the step's streams, which go by their places in it.
pub struct Relation<'a> {
    pub child: usize,
    pub parent: usize,
    pub by: &'a Ref,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kinship {
    /// The root is one too.
    Descendant,
    /// Of the root or of a descendant.
    Ancestor,
    Unrelated,
}

pub struct Family<'a> {
    pub root: usize,
    /// Only those that a sample can follow.
    pub relations: Vec<Relation<'a>>,
    pub kinships: Vec<Kinship>,
}

fn place(setting: &str, name: &str, chosen: &[Chosen]) -> Result<usize> {
    choose::place_of(name, chosen).ok_or_else(|| {
        let known: Vec<String> = chosen.iter().map(|chosen| chosen.name.to_string()).collect();
        Error::usage(format!("the sample's `{setting}` names {name:?}, which is not a stream of this step"))
            .hint(names::suggest(name, &known))
    })
}

impl<'a> Family<'a> {
    pub fn of(root: &str, chosen: &'a [Chosen]) -> Result<Self> {
        let root = place("root", root, chosen)?;
        let relation = |child: usize, by: &'a Ref| {
            Some(Relation { child, parent: choose::place_of(&by.parent.to_string(), chosen)?, by })
        };
        let all = chosen.iter().enumerate().flat_map(|(child, own)| own.refs.iter().map(move |by| (child, by)));
        let mut relations: Vec<Relation> = all.filter_map(|(child, by)| relation(child, by)).collect();
        let mut kinships = vec![Kinship::Unrelated; chosen.len()];
        kinships[root] = Kinship::Descendant;
        for kinship in [Kinship::Descendant, Kinship::Ancestor] {
            let ends = |own: &Relation| match kinship {
                Kinship::Descendant => (own.parent, own.child),
                _ => (own.child, own.parent),
            };
            while let Some((_, next)) = relations
                .iter()
                .map(ends)
                .find(|(from, to)| kinships[*from] != Kinship::Unrelated && kinships[*to] == Kinship::Unrelated)
            {
                kinships[next] = kinship;
            }
        }
        relations.retain(|relation| kinships[relation.child] != Kinship::Unrelated);
        Ok(Self { root, relations, kinships })
    }

    /// What a row of each stream adds to the score of a root that it belongs to.
    pub fn weights(&self, score: Option<&Score>, chosen: &[Chosen]) -> Result<Vec<i64>> {
        let Some(Score::Weights(named)) = score else {
            let weight = |kinship: &Kinship| if *kinship == Kinship::Descendant { WEIGHT_PARTS as i64 } else { 0 };
            return Ok(self.kinships.iter().map(weight).collect());
        };
        let mut weights = vec![0; chosen.len()];
        for (name, weight) in named {
            let (at, root) = (place("score", name, chosen)?, &chosen[self.root].name);
            if self.kinships[at] == Kinship::Unrelated {
                return Err(Error::usage(format!(
                    "the sample's `score` counts {name}, but no `refs` tie it to {root}"
                ))
                .hint(format!("give {name} its refs, like `refs: {{COLUMN: {root}}}`")));
            }
            weights[at] = *weight;
        }
        Ok(weights)
    }
}
