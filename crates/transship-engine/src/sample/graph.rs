//! Which row refers to which, as row numbers alone, and walks along that.

use arrow_buffer::bit_util::{get_bit, set_bit, unset_bit};
use transship_core::{Error, Result};

pub const NO_ROW: u32 = u32::MAX;
/// What the program and its readers take beside a sample.
const OVERHEAD: u64 = 96 << 20;
const LEAST_ROOM: u64 = 16 << 20;

/// The memory that is left for what grows with the input.
pub struct Room(u64);

impl Room {
    pub fn within(memory: u64) -> Self {
        Self(memory.saturating_sub(OVERHEAD).max(LEAST_ROOM))
    }

    pub fn take(&mut self, bytes: usize) -> Result<()> {
        let too_large = || {
            Error::data("the sample does not fit in memory")
                .hint("raise `--memory`: a sample takes 8 bytes for each ref of each row, and 16 for each chosen row")
        };
        self.0.checked_sub(bytes as u64).map(|left| self.0 = left).ok_or_else(too_large)
    }

    /// A row number for each of so many rows.
    pub fn rows(&mut self, count: usize) -> Result<Vec<u32>> {
        self.take(count * size_of::<u32>()).map(|()| vec![NO_ROW; count])
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    ToParents,
    ToChildren,
}

/// Each row of one table points to at most one of another.
pub struct Pointers {
    pub from: usize,
    pub to: usize,
    pub direction: Direction,
    pub targets: Vec<u32>,
}

/// The rows that point to each row, as linked lists.
#[derive(Default)]
struct Inverse {
    first: Vec<u32>,
    next: Vec<u32>,
}

/// The step's streams are its first tables. Later ones stand between two of them, where a ref is many to many.
pub struct Graph {
    /// Each table's number of rows.
    pub sizes: Vec<usize>,
    edges: Vec<(Pointers, Inverse)>,
}

impl Graph {
    pub fn new(sizes: Vec<usize>) -> Self {
        Self { sizes, edges: Vec::new() }
    }

    pub fn add_table(&mut self, rows: usize) -> usize {
        self.sizes.push(rows);
        self.sizes.len() - 1
    }

    /// `is_descended` says whether a walk to children can come this way.
    pub fn connect(&mut self, pointers: Pointers, is_descended: bool, room: &mut Room) -> Result<()> {
        let mut inverse = Inverse::default();
        if is_descended || pointers.direction == Direction::ToChildren {
            inverse = Inverse { first: room.rows(self.sizes[pointers.to])?, next: room.rows(pointers.targets.len())? };
            for (row, target) in (0..).zip(&pointers.targets).filter(|(_, target)| **target != NO_ROW) {
                inverse.next[row as usize] = std::mem::replace(&mut inverse.first[*target as usize], row);
            }
        }
        self.edges.push((pointers, inverse));
        Ok(())
    }

    /// Whether rows of `table` can descend from each other, and no row is reached from one of them by two ways.
    pub fn is_hierarchy(&self, table: usize) -> bool {
        let descended = || self.edges.iter().filter(|(_, inverse)| !inverse.next.is_empty()).map(|(own, _)| own);
        let ways_into = |table: usize| descended().filter(|own| own.from == table).count();
        ways_into(table) == 1
            && descended().all(|own| own.direction == Direction::ToParents && ways_into(own.from) == 1)
    }
}

/// A set of rows that grows along the graph's edges. Its cost is that of the rows which it reaches.
pub struct Walk<'a> {
    graph: &'a Graph,
    seen: Vec<Vec<u8>>,
    /// By table, each after the row that led to it.
    pub reached: Vec<Vec<u32>>,
    /// By edge, how many rows have been followed along it.
    followed: Vec<usize>,
}

impl<'a> Walk<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let seen = graph.sizes.iter().map(|rows| vec![0; rows.div_ceil(8)]).collect();
        Self { graph, seen, reached: vec![Vec::new(); graph.sizes.len()], followed: vec![0; graph.edges.len()] }
    }

    pub fn has(&self, table: usize, row: usize) -> bool {
        get_bit(&self.seen[table], row)
    }

    pub fn visit(&mut self, table: usize, row: u32) {
        if !self.has(table, row as usize) {
            set_bit(&mut self.seen[table], row as usize);
            self.reached[table].push(row);
        }
    }

    pub fn clear(&mut self) {
        for (seen, reached) in self.seen.iter_mut().zip(&mut self.reached) {
            reached.drain(..).for_each(|row| unset_bit(seen, row as usize));
        }
    }

    /// Adds all that lies in this direction, but for the rows that `enters` refuses, given their table and number.
    pub fn spread(&mut self, direction: Direction, mut enters: impl FnMut(usize, u32) -> bool) {
        let (graph, mut has_moved) = (self.graph, true);
        self.followed.fill(0);
        while std::mem::take(&mut has_moved) {
            for (edge, (pointers, inverse)) in graph.edges.iter().enumerate() {
                let (from, to, first, next) = match pointers.direction == direction {
                    true => (pointers.from, pointers.to, &pointers.targets, &[][..]),
                    false => (pointers.to, pointers.from, &inverse.first, &inverse.next[..]),
                };
                let at = |rows: &[u32], row: u32| rows.get(row as usize).copied().filter(|row| *row != NO_ROW);
                while let Some(&row) = self.reached[from].get(self.followed[edge]) {
                    self.followed[edge] += 1;
                    has_moved = true;
                    for row in std::iter::successors(at(first, row), |row| at(next, *row)) {
                        if enters(to, row) {
                            self.visit(to, row);
                        }
                    }
                }
            }
        }
    }
}
