//! Reads a sample's streams once, to number their rows and join them into a graph. The join is a sort that spills.

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::Arc;

use parking_lot::Mutex;
use transship_core::sorter::{Sorter, part};
use transship_core::{Error, Result, Spooled, Spools};

use super::family::{Family, Kinship};
use super::filter::{Filter, Identity};
use super::graph::{Direction, Graph, NO_ROW, Pointers, Room, Walk};
use super::links::{Link, Member};
use super::roots::Roots;

/// The hash of a ref's values, its link's number, its side, and its row's number.
const RECORD_BYTES: usize = 16 + 4 + 1 + 4;
const SIDE: usize = 20;
const PARENT: u8 = 0;
const CHILD: u8 = 1;

/// Each row's identity, in the order of the rows' numbers.
pub struct Register {
    identity: Identity,
    hashes: Arc<Spooled>,
}

impl Register {
    /// For the rows that a walk has reached in this register's table.
    pub fn filter(self, walk: &Walk, table: usize, room: &mut Room) -> Result<Filter> {
        let count = walk.reached[table].len();
        room.take(count * size_of::<u128>())?;
        let (mut hashes, mut kept, mut hash) = (self.hashes.reader(0), Vec::with_capacity(count), [0; 16]);
        for row in 0.. {
            if kept.len() == count {
                break;
            }
            hashes.read_exact(&mut hash).map_err(Error::system)?;
            kept.extend(walk.has(table, row).then(|| u128::from_le_bytes(hash)));
        }
        kept.sort_unstable();
        kept.dedup();
        kept.shrink_to_fit();
        Ok(Filter { identity: self.identity, kept })
    }
}

pub struct Census<'a> {
    links: &'a [Link],
    records: Sorter<RECORD_BYTES>,
    /// By link whose child has lists: the row of each item.
    owners: Vec<Vec<u32>>,
    sizes: Vec<usize>,
    spools: &'a Spools,
    room: &'a mut Room,
}

fn number(count: usize) -> Result<u32> {
    let too_many = || Error::data(format!("a sample takes streams of at most {NO_ROW} rows"));
    u32::try_from(count).map_err(|_| too_many())
}

impl<'a> Census<'a> {
    pub fn new(streams: usize, links: &'a [Link], spools: &'a Spools, room: &'a mut Room) -> Self {
        let (records, owners) = (Sorter::new(spools()), vec![Vec::new(); links.len()]);
        Self { links, records, owners, sizes: vec![0; streams], spools, room }
    }

    /// `roots` are given for the root.
    pub fn count(&mut self, stream: usize, member: &Member, roots: Option<&mut Roots>) -> Result<Register> {
        let sides = |(at, link): (u32, &'a Link)| [(at, link, PARENT, &link.parent), (at, link, CHILD, &link.child)];
        let ends: Vec<_> = (0..).zip(self.links).flat_map(sides).filter(|(.., end)| end.stream == stream).collect();
        let of_ends = ends.iter().flat_map(|(.., end)| &end.columns);
        let columns: BTreeSet<usize> = of_ends.chain(roots.iter().flat_map(|roots| &roots.key)).copied().collect();
        let (identity, mut hashes) = (Identity::new(&member.shaper.schema, columns), Spooled::new((self.spools)()));
        let taken = Mutex::new((self, &mut hashes, roots));
        member.feed.scan(&member.shaper, |rows, _| {
            let identities: Vec<u8> = identity.of(&rows.batch)?.into_iter().flat_map(u128::to_le_bytes).collect();
            let keys = ends
                .iter()
                .map(|(_, link, side, _)| link.hashes(*side == CHILD, &rows.batch))
                .collect::<Result<Vec<_>>>()?;
            let (census, hashes, roots) = &mut *taken.lock();
            let first = census.sizes[stream] as u32;
            census.sizes[stream] = number(census.sizes[stream] + rows.len())? as usize;
            for (&(at, link, side, _), keys) in ends.iter().zip(keys) {
                for (row, key) in keys {
                    let row = if link.is_list && side == CHILD { census.item(at, first + row)? } else { first + row };
                    census.records.push(&[&key.to_be_bytes(), &at.to_be_bytes(), &[side], &row.to_be_bytes()])?;
                }
            }
            roots.iter_mut().try_for_each(|roots| roots.add(&rows.batch))?;
            hashes.push(&identities)
        })?;
        Ok(Register { identity, hashes: Arc::new(hashes) })
    }

    /// Numbers an item of a row's list.
    fn item(&mut self, link: u32, row: u32) -> Result<u32> {
        let owners = &mut self.owners[link as usize];
        self.room.take(size_of::<u32>())?;
        owners.push(row);
        number(owners.len()).map(|count| count - 1)
    }

    pub fn join(self, family: &Family) -> Result<Graph> {
        let Self { links, records, owners, sizes, room, .. } = self;
        let children = |(link, owners): (&Link, &Vec<u32>)| {
            room.rows(if link.is_list { owners.len() } else { sizes[link.child.stream] })
        };
        let mut targets = links.iter().zip(&owners).map(children).collect::<Result<Vec<_>>>()?;
        // By link whose parents repeat a value: for each of them, the first with that value.
        let mut firsts: Vec<Vec<u32>> = vec![Vec::new(); links.len()];
        records.groups(SIDE, |group| {
            let (parents, children) = group.split_at(group.partition_point(|record| record[SIDE] == PARENT));
            let row = |record: &[u8; RECORD_BYTES]| u32::from_be_bytes(part(record, SIDE + 1));
            let ([first, twins @ ..], [_, ..]) = (parents, children) else { return Ok(()) };
            let at = u32::from_be_bytes(part(first, 16)) as usize;
            children.iter().for_each(|child| targets[at][row(child) as usize] = row(first));
            if !twins.is_empty() && firsts[at].is_empty() {
                firsts[at] = room.rows(sizes[links[at].parent.stream])?;
                firsts[at].iter_mut().zip(0..).for_each(|(first, own)| *first = own);
            }
            twins.iter().for_each(|twin| firsts[at][row(twin) as usize] = row(first));
            Ok(())
        })?;
        let mut graph = Graph::new(sizes);
        for (((link, targets), owners), firsts) in links.iter().zip(targets).zip(owners).zip(firsts) {
            let (mut from, mut to, direction) = (link.child.stream, link.parent.stream, Direction::ToChildren);
            let is_descended = family.kinships[to] == Kinship::Descendant;
            if link.is_list {
                let items = graph.add_table(owners.len());
                graph.connect(Pointers { from: items, to: from, direction, targets: owners }, is_descended, room)?;
                from = items;
            }
            if !firsts.is_empty() {
                let values = graph.add_table(firsts.len());
                graph.connect(Pointers { from: to, to: values, direction, targets: firsts }, is_descended, room)?;
                to = values;
            }
            graph.connect(Pointers { from, to, direction: Direction::ToParents, targets }, is_descended, room)?;
        }
        Ok(graph)
    }
}
