//! The order in which streams are sent, and the rows of streams that refer to themselves or each other.

use std::collections::HashMap;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use transship_core::{Blob, Result};
use transship_transform::fingerprint;

use super::request::{column_of, parse};
use super::staging::Spot;
use super::stream::{Row, Stream};

/// The groups of nodes that lead to each other. A group comes after all that it leads to.
fn groups(count: usize, edges: impl Iterator<Item = (usize, usize)>) -> Vec<Vec<usize>> {
    let mut graph = DiGraph::<(), ()>::with_capacity(count, 0);
    (0..count).for_each(|_| _ = graph.add_node(()));
    graph.extend_with_edges(edges.map(|(from, to)| (NodeIndex::new(from), NodeIndex::new(to))));
    kosaraju_scc(&graph).into_iter().map(|group| group.into_iter().map(NodeIndex::index).collect()).collect()
}

fn group_of_each(count: usize, groups: &[Vec<usize>]) -> Vec<usize> {
    let mut numbers = vec![0; count];
    groups.iter().enumerate().for_each(|(number, group)| group.iter().for_each(|node| numbers[*node] = number));
    numbers
}

/// For each node, the length of the longest way from it that leaves its group with each step.
fn levels(count: usize, edges: &[(usize, usize)]) -> (Vec<Vec<usize>>, Vec<usize>) {
    let groups = groups(count, edges.iter().copied());
    let (numbers, mut levels) = (group_of_each(count, &groups), vec![0; groups.len()]);
    let mut steps: Vec<(usize, usize)> = edges.iter().map(|(from, to)| (numbers[*from], numbers[*to])).collect();
    steps.sort_unstable();
    steps
        .into_iter()
        .filter(|(from, to)| from != to)
        .for_each(|(from, to)| levels[from] = levels[from].max(levels[to] + 1));
    (groups, numbers.into_iter().map(|number| levels[number]).collect())
}

/// For each of a stream's links, its parent's place among `streams`.
fn parents<'s>(stream: &'s Stream, streams: &'s [Stream]) -> impl Iterator<Item = Option<usize>> + 's {
    stream.links.iter().map(|link| streams.iter().position(|other| other.outlet.route.name == link.parent))
}

/// Streams that refer to each other, or else one stream.
pub struct Circle {
    pub members: Vec<usize>,
    /// The other streams that they refer to.
    pub needs: Vec<usize>,
}

/// Parents first.
pub fn circles(streams: &[Stream]) -> Vec<Circle> {
    let of = |(at, stream)| parents(stream, streams).flatten().map(move |parent| (at, parent));
    let edges: Vec<(usize, usize)> = streams.iter().enumerate().flat_map(of).collect();
    let (mut groups, levels) = levels(streams.len(), &edges);
    groups.iter_mut().for_each(|members| members.sort_unstable());
    groups.sort_by_key(|members| (levels[members[0]], members[0]));
    let circle = |members: Vec<usize>| {
        let leaving = edges.iter().filter(|(from, to)| members.contains(from) && !members.contains(to));
        Circle { needs: leaving.map(|(_, to)| *to).collect(), members }
    };
    groups.into_iter().map(circle).collect()
}

/// A row that refers to another in its circle. It waits in the spool.
pub struct Node {
    pub stream: usize,
    spot: Spot,
    blob: Blob,
    may_lack: u64,
}

impl Node {
    pub fn new(streams: &[Stream], stream: usize, row: Row) -> Result<Self> {
        let blob = streams[stream].pages.spool.put(row.text.into_bytes())?;
        Ok(Self { stream, spot: row.spot, blob, may_lack: 0 })
    }

    pub fn row(&self, streams: &[Stream]) -> Result<Row> {
        Ok(Row { spot: self.spot, text: streams[self.stream].pages.text(self.blob)?, may_lack: self.may_lack })
    }
}

/// The rows of a circle that must wait for others of it.
#[derive(Default)]
pub struct Web {
    nodes: Vec<Node>,
    /// By the hash of a row's stream and key.
    places: HashMap<u128, u32>,
    /// A node, its link, and the hash of the parent.
    edges: Vec<(u32, u8, u128)>,
}

fn name(stream: usize, key: &str) -> u128 {
    fingerprint::of_text(format!("{stream} {key}").as_bytes())
}

impl Web {
    /// Takes in the rows that must wait, and gives back the others.
    pub fn sift(&mut self, at: usize, streams: &[Stream], circle: &Circle, rows: Vec<Row>) -> Result<Vec<Row>> {
        let (stream, mut free) = (&streams[at], Vec::new());
        let within = parents(stream, streams)
            .enumerate()
            .filter_map(|(link, parent)| Some((link, parent.filter(|parent| circle.members.contains(parent))?)));
        let within: Vec<(usize, usize)> = within.collect();
        if within.is_empty() {
            return Ok(rows);
        }
        for row in rows {
            let (json, node, before) = (parse(&row.text)?, self.nodes.len() as u32, self.edges.len());
            let Some(key) = stream.key(row.spot, &json).filter(|_| !stream.is_repeat(row.spot)) else {
                free.push(row);
                continue;
            };
            for (link, parent) in &within {
                let keys = stream.links[*link].keys(&stream.links[*link].values(&json))?;
                self.edges.extend(keys.into_iter().flatten().map(|key| (node, *link as u8, name(*parent, &key))));
            }
            if self.edges.len() == before {
                free.push(row);
                continue;
            }
            self.places.insert(name(at, &key), node);
            self.nodes.push(Node::new(streams, at, row)?);
        }
        Ok(free)
    }

    /// Gives the rows in waves, each of which needs only those before it. Where rows form a ring, some are sent
    /// without a parent at first. A ring that no `update` can close comes as one wave, marked with `true`.
    pub fn waves(self, streams: &[Stream], circle: &Circle) -> Vec<Vec<(Node, bool)>> {
        let (mut nodes, count) = (self.nodes, self.places.len());
        let edge = |(node, link, parent): (u32, u8, u128)| {
            Some((node as usize, usize::from(link), *self.places.get(&parent)? as usize))
        };
        let mut edges: Vec<(usize, usize, usize)> = self.edges.into_iter().filter_map(edge).collect();
        drop(self.places);
        for (stream, link) in deferrable(streams, circle) {
            let numbers = group_of_each(count, &groups(count, edges.iter().map(|(from, _, to)| (*from, *to))));
            edges.retain(|(from, own, to)| {
                let is_deferred = nodes[*from].stream == stream && *own == link && numbers[*from] == numbers[*to];
                if is_deferred {
                    nodes[*from].may_lack |= 1 << link;
                }
                !is_deferred
            });
        }
        let edges: Vec<(usize, usize)> = edges.into_iter().map(|(from, _, to)| (from, to)).collect();
        let (groups, levels) = levels(count, &edges);
        let (numbers, mut in_ring) = (group_of_each(count, &groups), vec![false; count]);
        edges.iter().filter(|(from, to)| numbers[*from] == numbers[*to]).for_each(|(from, _)| in_ring[*from] = true);
        let mut waves: Vec<Vec<_>> = (0..=levels.iter().copied().max().unwrap_or(0)).map(|_| Vec::new()).collect();
        nodes
            .into_iter()
            .zip(levels)
            .zip(in_ring)
            .for_each(|((node, level), in_ring)| waves[level].push((node, in_ring)));
        waves
    }
}

/// The links that can be filled in later. Those that most rows do without come first, as the API is likely to allow it.
fn deferrable(streams: &[Stream], circle: &Circle) -> Vec<(usize, usize)> {
    let mut found = Vec::new();
    for (at, stream) in circle.members.iter().map(|at| (*at, &streams[*at])).filter(|(_, own)| own.outlet.can_update())
    {
        for (number, (link, parent)) in stream.links.iter().zip(parents(stream, streams)).enumerate() {
            let is_in_address =
                stream.outlet.route.create.address().any(|name| column_of(name, &[&link.columns[0]]).is_some());
            let is_within = parent.is_some_and(|parent| circle.members.contains(&parent));
            let share = stream.unlinked[number].saturating_mul(1 << 20).div_ceil(stream.rows.max(1));
            found.extend((is_within && !is_in_address && link.columns.len() == 1).then_some((
                std::cmp::Reverse(share),
                stream.listed_at,
                at,
                number,
            )));
        }
    }
    found.sort_unstable();
    found.into_iter().map(|(.., at, number)| (at, number)).collect()
}
