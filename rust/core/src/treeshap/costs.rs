//! Chooses which subtrees to tabulate, from estimated processor cycles.
//!
//! Every choice gives the same values, so the estimates only need to be roughly right. They depend
//! on neither the thread count nor the processor, which keeps results repeatable.

use std::ops::Range;

use super::bundle::STRIP;
use super::path::points_for;
use super::shape::{Child, Shape};
use super::table::MAX_BITS;
use crate::vectors::BLOCK;

/// Up to this many rows go through the trees one at a time.
pub const ONE_BY_ONE_ROWS: usize = 3;

/// The size of the job.
#[derive(Clone, Copy)]
pub struct Demand {
    pub rows: f64,
    /// The rows that share one filling of a table.
    pub task_rows: f64,
    pub background_rows: Option<f64>,
    pub pairs: bool,
}

#[derive(Default)]
pub struct Choice {
    /// Subtrees to tabulate, as ascending ranges of forks.
    pub tables: Vec<Range<usize>>,
    pub bytes: f64,
    pub compile_cycles: f64,
    pub cycles_per_row: f64,
}

/// What one way to handle a subtree takes.
#[derive(Clone, Copy, Default)]
struct Cost {
    once: f64,
    per_row: f64,
    bytes: f64,
}

impl std::ops::Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { once: self.once + other.once, per_row: self.per_row + other.per_row, bytes: self.bytes + other.bytes }
    }
}

/// A subtree, summed up from its forks.
#[derive(Clone, Copy, Default)]
struct Subtree {
    forks: usize,
    /// Its splits and its players, each as a bit modulo 64.
    splits: u64,
    players: u64,
    /// The most distinct players on a path through it.
    distinct: u32,
    /// With no table anywhere in it.
    direct: Cost,
    best: Cost,
    /// Whether the best way leaves any fork to the tree's own program.
    needs_program: bool,
    is_table: bool,
}

/// About how many patterns of this many bits real rows show. Bits are neither even nor independent.
fn patterns(bits: usize, rows: f64) -> f64 {
    const UNLIMITED: [f64; 41] = {
        let (mut counts, mut bits) = ([1.0; 41], 1);
        while bits < counts.len() {
            counts[bits] = 1.57 * counts[bits - 1];
            bits += 1;
        }
        counts
    };
    let unlimited = UNLIMITED[bits.min(40)];
    unlimited * rows / (unlimited + rows)
}

impl Demand {
    pub fn is_one_by_one(&self) -> bool {
        self.rows <= ONE_BY_ONE_ROWS as f64 && !self.pairs
    }

    /// A fork with `distinct` players on its path, in a program with `longest` on some path.
    fn fork(&self, distinct: u32, longest: u32, leaves: f64) -> Cost {
        let (players, points) = (f64::from(distinct), points_for(longest as usize) as f64);
        let partners = if self.pairs { players } else { 0.0 };
        let Some(background_rows) = self.background_rows else {
            let constants = if self.is_one_by_one() { 0.0 } else { points * (9.0 + 2.0 * partners) };
            let per_row = 0.6 + points * (1.3 + 0.5 * partners);
            return Cost { once: 250.0 + 8.0 * constants, per_row, bytes: 100.0 + 8.0 * constants };
        };
        let per_row = 4.0 + leaves * patterns(distinct as usize, background_rows) * (1.0 + partners);
        // Memory must hold whatever the rows are, so it counts on every pattern that there can be.
        let groups = background_rows.min((1_u64 << distinct.min(40)) as f64);
        let bytes =
            100.0 + leaves * (groups * 8.0 * (1.0 + (players / 64.0).ceil()) + 4.0 * players * (1.0 + partners));
        Cost { once: 400.0 + background_rows * (2.0 + 8.0 * leaves), per_row, bytes }
    }

    fn total(&self, cost: Cost) -> f64 {
        cost.once + cost.per_row * self.rows
    }

    fn table(&self, subtree: &Subtree, bits: usize, above: u32, players: u32) -> Cost {
        let players = f64::from(players);
        let slots = if self.pairs { players * (1.0 + f64::from(subtree.distinct)) / 2.0 } else { players };
        let (strips, entries) = ((slots / STRIP as f64).ceil(), patterns(bits, self.task_rows));
        let merged = Self { background_rows: self.background_rows.map(|rows| rows.min((1 << bits) as f64)), ..*self };
        let (link, fork) =
            (merged.fork(above / 2, subtree.distinct, 0.0), merged.fork(subtree.distinct, subtree.distinct, 1.0));
        let (links, forks) = (f64::from(above), subtree.forks as f64 + 0.5);
        let filling = (entries + 30.0) * (links * link.per_row + forks * fork.per_row + 20.0 + 15.0 * strips);
        Cost {
            once: 6000.0 + links * link.once + forks * fork.once + 5.0 * self.background_rows.unwrap_or(0.0),
            per_row: filling / self.task_rows + 2.0 + 0.15 * bits as f64 + 6.0 * strips,
            bytes: 500.0 + links * link.bytes + forks * fork.bytes,
        }
    }
}

/// `distinct` is the shape's [`Shape::distinct_players`].
pub fn choose(shape: &Shape, distinct: &[[u32; 2]], splits: usize, demand: Demand) -> Choice {
    let forks = &shape.forks;
    let longest = distinct.iter().map(|counts| counts[1]).max().unwrap_or(0);
    let mut players_above = vec![0_u64; forks.len()];
    for (index, fork) in forks.iter().enumerate() {
        below(fork.children).for_each(|at| players_above[at] = players_above[index] | 1 << (fork.player % 64));
    }
    let mut subtrees = vec![Subtree::default(); forks.len()];
    for (index, fork) in forks.iter().enumerate().rev() {
        let leaves = fork.children.iter().filter(|child| matches!(child, Child::Leaf(value) if *value != 0.0)).count();
        let own = demand.fork(distinct[index][1], longest, leaves as f64);
        let mut subtree = Subtree {
            forks: 1,
            splits: 1 << (fork.split % 64),
            players: 1 << (fork.player % 64),
            distinct: distinct[index][1],
            direct: own,
            needs_program: leaves > 0,
            ..Subtree::default()
        };
        below(fork.children).for_each(|at| subtree.absorb(&subtrees[at]));
        subtree.best = subtree.best + if subtree.needs_program { own } else { Cost::default() };
        let own_bits = if splits <= 64 { subtree.splits.count_ones() as usize } else { subtree.forks };
        let players = (subtree.players | players_above[index]).count_ones();
        let bits = own_bits + distinct[index][0] as usize;
        if demand.rows > BLOCK as f64 && bits <= MAX_BITS {
            let table = demand.table(&subtree, bits, distinct[index][0], players);
            // Forks above a table may drop out of the tree's program, which its own cost does not show.
            let spared = if subtree.needs_program && index > 0 {
                demand.total(demand.fork(distinct[index][0], longest, 0.0))
            } else {
                0.0
            };
            if demand.total(table) < demand.total(subtree.best) + spared {
                subtree = Subtree { best: table, needs_program: false, is_table: true, ..subtree };
            }
        }
        subtrees[index] = subtree;
    }
    collect(&subtrees, demand)
}

impl Subtree {
    fn absorb(&mut self, child: &Self) {
        self.forks += child.forks;
        self.splits |= child.splits;
        self.players |= child.players;
        self.distinct = self.distinct.max(child.distinct);
        self.direct = self.direct + child.direct;
        self.best = self.best + child.best;
        self.needs_program |= child.needs_program;
    }
}

fn collect(subtrees: &[Subtree], demand: Demand) -> Choice {
    let Subtree { direct, best, .. } = subtrees[0];
    let uses_tables = demand.total(best) < demand.total(direct);
    let (mut tables, mut index) = (Vec::new(), 0);
    while uses_tables && index < subtrees.len() {
        let subtree = &subtrees[index];
        tables.extend(subtree.is_table.then_some(index..index + subtree.forks));
        index += if subtree.is_table { subtree.forks } else { 1 };
    }
    let cost = if uses_tables { best } else { direct };
    Choice { tables, bytes: cost.bytes, compile_cycles: cost.once, cycles_per_row: cost.per_row }
}

fn below(children: [Child; 2]) -> impl Iterator<Item = usize> {
    children.into_iter().filter_map(|child| if let Child::Fork(at) = child { Some(at as usize) } else { None })
}

/// The memory of a tree's program, with no tables.
pub fn program_bytes(distinct: &[[u32; 2]], demand: Demand) -> f64 {
    let longest = distinct.iter().map(|counts| counts[1]).max().unwrap_or(0);
    distinct.iter().map(|counts| demand.fork(counts[1], longest, 1.0).bytes).sum()
}
