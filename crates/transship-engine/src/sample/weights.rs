//! Scores a root by the rows that it would bring into the sample, each counted once.

use transship_core::Result;

use super::family::{Family, Kinship};
use super::graph::{Direction, Graph, Room, Walk};

const UNKNOWN: i64 = i64::MIN;

pub struct Weigher<'a> {
    family: &'a Family<'a>,
    /// By stream.
    weights: &'a [i64],
    counts_ancestors: bool,
    walk: Walk<'a>,
    /// In a hierarchy of roots, the scores so far. They save walking through a root again for each one above it.
    known: Vec<i64>,
}

impl<'a> Weigher<'a> {
    pub fn new(graph: &'a Graph, family: &'a Family, weights: &'a [i64], room: &mut Room) -> Result<Self> {
        let counts_ancestors =
            family.kinships.iter().zip(weights).any(|(kinship, weight)| *kinship == Kinship::Ancestor && *weight != 0);
        let roots = if graph.is_hierarchy(family.root) && !counts_ancestors { graph.sizes[family.root] } else { 0 };
        room.take(roots * size_of::<i64>())?;
        Ok(Self { family, weights, counts_ancestors, walk: Walk::new(graph), known: vec![UNKNOWN; roots] })
    }

    pub fn score(&mut self, root: u32) -> i64 {
        match self.known.get(root as usize).copied() {
            None => self.weigh(root).0,
            Some(UNKNOWN) => self.weigh_hierarchy(root),
            Some(known) => known,
        }
    }

    /// Also learns the scores of the roots below this one.
    fn weigh_hierarchy(&mut self, root: u32) -> i64 {
        let (score, _) = self.weigh(root);
        // The lowest come first, so that each walk stops at the next root.
        for below in self.walk.reached[self.family.root].clone().into_iter().rev() {
            match self.weigh(below) {
                (own, false) => self.known[below as usize] = own,
                // Such a score has the roots above in it, and cannot be added to theirs.
                (_, true) => break,
            }
        }
        score
    }

    /// Also says whether the root descends from itself.
    fn weigh(&mut self, root: u32) -> (i64, bool) {
        let Self { family, weights, walk, known, .. } = self;
        let (mut passed_over, mut is_on_cycle) = (0i64, false);
        walk.clear();
        walk.visit(family.root, root);
        walk.spread(Direction::ToChildren, |table, row| {
            is_on_cycle |= (table, row) == (family.root, root);
            let score = known.get(row as usize).filter(|score| table == family.root && **score != UNKNOWN);
            score
                .inspect(|score| passed_over = passed_over.saturating_add(**score).saturating_add(weights[table]))
                .is_none()
        });
        let sum = |walk: &Walk, of: Kinship| {
            let streams = walk.reached.iter().zip(*weights).zip(&family.kinships).filter(|(_, own)| **own == of);
            streams.map(|((rows, weight), _)| weight.saturating_mul(rows.len() as i64)).fold(0, i64::saturating_add)
        };
        let score = sum(walk, Kinship::Descendant).saturating_add(passed_over).saturating_sub(weights[family.root]);
        if self.counts_ancestors {
            walk.spread(Direction::ToParents, |_, _| true);
        }
        (score.saturating_add(sum(walk, Kinship::Ancestor)), is_on_cycle)
    }
}
