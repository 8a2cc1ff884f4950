//! Chooses which subtrees to tabulate, from estimated processor cycles.
//!
//! Every choice gives the same values, so the estimates only need to be roughly right. They depend
//! on neither the thread count nor the processor, which keeps results repeatable.

use super::background_kernel::BAND_BLOCKS;
use super::bundle::STRIP;
use super::failing::WORD;
use super::grouping::HASH_BITS;
use super::path::points_for;
use super::patterns::MAX_BITS;
use super::shape::{Child, Fork, Outline, Shape};
use crate::vectors::BLOCK;

/// Up to this many rows go through the trees one at a time, without a background and with one.
const ONE_BY_ONE_ROWS: usize = 3;
const ONE_BY_ONE_ROWS_WITH_BACKGROUND: usize = 10;

/// Up to this many rows do not repay the search for tables, unless these would merge a larger background.
const ROWS_WITHOUT_TABLES: f64 = 256.0;
const BACKGROUND_WITHOUT_TABLES: f64 = 1024.0;
/// By how much one more bit multiplies the patterns that real rows show. Bits are neither even nor independent.
const PATTERNS_PER_BIT: f64 = 1.57;
/// The share of a leaf's groups of background rows that one row can meet.
const MET_SHARE: f64 = 0.2;

/// The fitted cycles and bytes of a fork of the path-dependent kernel.
mod path {
    pub const COMPILE: f64 = 200.0;
    pub const VISIT: f64 = 0.6;
    pub const PER_POINT: f64 = 1.1;
    pub const PER_POINT_AND_PARTNER: f64 = 0.5;
    pub const CONSTANTS_PER_POINT: f64 = 2.0;
    pub const CONSTANTS_PER_POINT_AND_PARTNER: f64 = 1.0;
    /// Both the cycles that make a constant and the bytes that hold it.
    pub const PER_CONSTANT: f64 = 8.0;
    pub const BYTES: f64 = 100.0;
}

/// The same for a fork of the background kernel, and for its leaves.
mod background {
    pub const COMPILE: f64 = 400.0;
    pub const ROUTE_ROW: f64 = 0.3;
    pub const GROUP_ROW: f64 = 5.0;
    pub const VISIT: f64 = 0.5;
    pub const SIFT: f64 = 1.0;
    pub const TEST_GROUP: f64 = 0.4;
    pub const MET_SET: f64 = 50.0;
    pub const MET_GROUP: f64 = 8.0;
    pub const TALLY_STRIP: f64 = 9.0;
    pub const SETTLE: f64 = 2.0;
    pub const BYTES: f64 = 100.0;
}

/// The same for a table.
mod table {
    pub const COMPILE: f64 = 6000.0;
    pub const COMPILE_WITH_BACKGROUND: f64 = 40_000.0;
    pub const MERGE_BACKGROUND_ROW: f64 = 3.0;
    /// Starting to fill a table costs as much as this many entries.
    pub const START_ENTRIES: f64 = 30.0;
    pub const FILL_ENTRY: f64 = 20.0;
    pub const FILL_STRIP: f64 = 15.0;
    pub const LOOK_UP: f64 = 2.0;
    pub const LOOK_UP_BIT: f64 = 0.15;
    pub const LOOK_UP_STRIP: f64 = 4.0;
    pub const BYTES: f64 = 500.0;
}

/// The size of the job.
#[derive(Clone, Copy)]
pub struct Demand {
    pub rows: f64,
    /// The rows that share one filling of a table.
    pub task_rows: f64,
    /// Zero for the path-dependent game. The unset half of a `None` would be a slow, subnormal number in vector code.
    pub background_rows: f64,
    pub pairs: bool,
}

#[derive(Default)]
pub struct Choice {
    /// By fork: the top fork of the table that holds it, if any. Empty if there is no table.
    pub tables: Vec<Option<u32>>,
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

/// Connected forks that could be one table, summed up.
#[derive(Clone, Copy)]
struct Crown {
    forks: u32,
    leaves: u32,
    /// Its splits and its players, each as a bit modulo 64.
    splits: u64,
    players: u64,
    /// The most distinct players on a path through it.
    distinct: u32,
    /// The sum over its leaves of the chance that a mix reaches them.
    meeting: f64,
    /// All that hangs below it.
    below: Way,
}

/// One way to handle some subtrees.
#[derive(Clone, Copy, Default)]
struct Way {
    cost: Cost,
    /// Whether it leaves any leaf to the tree's own program, which then needs every fork above that leaf.
    needs_program: bool,
}

/// The best found for the subtree of a fork.
#[derive(Clone, Copy, Default)]
struct Subtree {
    best: Way,
    is_table: bool,
    /// The best crown that starts at the fork, and whether it takes in those of the fork's children.
    crown: Option<Crown>,
    takes_children: bool,
}

/// Calls of about one size share a plan. That for one row serves all that go one by one.
pub fn planned_rows(rows: usize, has_background: bool) -> usize {
    let one_by_one = if has_background { ONE_BY_ONE_ROWS_WITH_BACKGROUND } else { ONE_BY_ONE_ROWS };
    if rows <= one_by_one { 1 } else { rows.max(BLOCK).next_power_of_two() }
}

/// About how many patterns of this many bits real rows show.
fn patterns(bits: usize, rows: f64) -> f64 {
    const UNLIMITED: [f64; 41] = {
        let (mut counts, mut bits) = ([1.0; 41], 1);
        while bits < counts.len() {
            counts[bits] = PATTERNS_PER_BIT * counts[bits - 1];
            bits += 1;
        }
        counts
    };
    capped(UNLIMITED[bits.min(40)], rows)
}

/// A smooth minimum.
fn capped(count: f64, most: f64) -> f64 {
    count * most / (count + most)
}

impl Demand {
    pub fn is_one_by_one(&self) -> bool {
        self.rows <= 1.0 && (self.has_background() || !self.pairs)
    }

    fn may_repay_tables(&self) -> bool {
        self.rows > ROWS_WITHOUT_TABLES || (self.background_rows > BACKGROUND_WITHOUT_TABLES && !self.is_one_by_one())
    }

    fn has_background(&self) -> bool {
        self.background_rows > 0.0
    }

    /// A fork in a program with `longest` players on some path.
    #[inline(always)]
    fn fork(&self, outline: Outline, longest: u32, leaves: f64) -> Cost {
        if self.has_background() { self.background_fork(outline, leaves) } else { self.path_fork(outline, longest) }
    }

    fn partners(&self, outline: Outline) -> f64 {
        if self.pairs { outline.through.into() } else { 0.0 }
    }

    fn path_fork(&self, outline: Outline, longest: u32) -> Cost {
        let (partners, points) = (self.partners(outline), points_for(longest as usize) as f64);
        let per_point = path::CONSTANTS_PER_POINT + path::CONSTANTS_PER_POINT_AND_PARTNER * partners;
        let constants = path::PER_CONSTANT * points * per_point;
        let per_row = path::VISIT + points * (path::PER_POINT + path::PER_POINT_AND_PARTNER * partners);
        Cost { once: path::COMPILE + constants, per_row, bytes: path::BYTES + constants }
    }

    fn background_fork(&self, outline: Outline, leaves: f64) -> Cost {
        let (players, partners) = (f64::from(outline.through), self.partners(outline));
        let (strips, words) = (outline.through.div_ceil(STRIP as u32), outline.through.div_ceil(WORD as u32));
        let background_rows = self.background_rows;
        let groups = patterns(outline.through as usize, background_rows);
        let met_rows = f64::from(outline.meeting) * background_rows;
        let met_groups = capped(met_rows, MET_SHARE * groups);
        let met_share = capped(met_rows, 1.0);
        let worked_out = background::TEST_GROUP * groups * met_share
            + met_share * background::MET_SET
            + met_groups * background::MET_GROUP;
        let band_rows = self.task_rows.min((BAND_BLOCKS * BLOCK) as f64);
        let per_leaf = background::SIFT
            + background::TALLY_STRIP * met_share * f64::from(strips)
            + worked_out * patterns(outline.through as usize, band_rows) / band_rows
            + met_groups * partners * partners;
        let settling = background::SETTLE * f64::from(outline.through > outline.above) * leaves.min(1.0);
        // Memory must hold whatever the rows are, so it counts on every pattern that there can be.
        let most_groups = if outline.through > HASH_BITS {
            background_rows
        } else {
            background_rows.min(f64::from(1 << outline.through))
        };
        let bytes = background::BYTES
            + leaves * (most_groups * (8.0 + 4.0 * f64::from(words)) + 4.0 * players * (1.0 + partners));
        let once = background::COMPILE + background_rows * (background::ROUTE_ROW + background::GROUP_ROW * leaves);
        Cost { once, per_row: background::VISIT + settling + leaves * per_leaf, bytes }
    }

    fn total(&self, cost: Cost) -> f64 {
        cost.once + cost.per_row * self.rows
    }

    fn table(&self, crown: &Crown, bits: usize, above: u32, players: u32) -> Cost {
        let slots = if self.pairs { (players * (1 + crown.distinct)).div_ceil(2) } else { players };
        let (strips, entries) = (f64::from(slots.div_ceil(STRIP as u32)), patterns(bits, self.task_rows));
        let (links, forks, leaves) = (f64::from(above), f64::from(crown.forks), f64::from(crown.leaves));
        let merged = Self { background_rows: patterns(bits, self.background_rows), task_rows: entries, ..*self };
        let outline = |through| Outline { above, through, meeting: (crown.meeting / leaves) as f32 };
        let link = merged.fork(outline(above / 2), crown.distinct, 0.0);
        let fork = merged.fork(outline(crown.distinct), crown.distinct, leaves / forks);
        let per_entry = links * link.per_row + forks * fork.per_row + table::FILL_ENTRY + table::FILL_STRIP * strips;
        let filling = (entries + table::START_ENTRIES) * per_entry;
        let looking_up = table::LOOK_UP + table::LOOK_UP_BIT * bits as f64 + table::LOOK_UP_STRIP * strips;
        let merging = table::COMPILE_WITH_BACKGROUND + table::MERGE_BACKGROUND_ROW * self.background_rows;
        let compiling = if self.has_background() { merging } else { table::COMPILE };
        Cost {
            once: compiling + links * link.once + forks * fork.once,
            per_row: filling / self.task_rows + looking_up,
            bytes: table::BYTES + links * link.bytes + forks * fork.bytes,
        }
    }
}

pub fn choose(shape: &Shape, outlines: &[Outline], splits: usize, demand: Demand) -> Choice {
    let forks = &shape.forks;
    let longest = outlines.iter().map(|outline| outline.through).max().unwrap_or(0);
    let own_cost = |at: usize| demand.fork(outlines[at], longest, worthy_leaves(&forks[at]).into());
    let direct = (0..forks.len()).map(own_cost).fold(Cost::default(), |total, cost| total + cost);
    if !demand.may_repay_tables() {
        return Choice::of(direct, Vec::new());
    }
    let mut players_above = vec![0_u64; forks.len()];
    for (index, fork) in forks.iter().enumerate() {
        below(fork.children).for_each(|at| players_above[at] = players_above[index] | 1 << (fork.player % 64));
    }
    let mut subtrees = vec![Subtree::default(); forks.len()];
    for (index, fork) in forks.iter().enumerate().rev() {
        let (outline, children) = (outlines[index], || below(fork.children).map(|at| &subtrees[at]));
        let link = demand.fork(outline, longest, 0.0);
        let hanging = children().fold(Way::default(), |way, child| way + child.best);
        let alone = Crown::of(fork, outline, hanging.after(link));
        let leafless = Crown { below: Way::default(), ..alone };
        let joined = children().try_fold(leafless, |crown, child| Some(crown.joined(child.crown?)));
        let joined =
            joined.filter(|crown| crown.forks > 1).map(|crown| Crown { below: crown.below.after(link), ..crown });
        let by_program = Way { cost: hanging.cost + own_cost(index), needs_program: true };
        let mut subtree =
            Subtree { best: if alone.leaves > 0 { by_program } else { alone.below }, ..Subtree::default() };
        // A way that needs no program may spare the fork above too, which its own cost does not show.
        let total =
            |way: Way| demand.total(way.cost) + if way.needs_program && index > 0 { demand.total(link) } else { 0.0 };
        let mut least = f64::INFINITY;
        for crown in [Some(alone), joined].into_iter().flatten().filter(|crown| crown.leaves > 0) {
            let bits = (outline.above + if splits <= 64 { crown.splits.count_ones() } else { crown.forks }) as usize;
            let players = (crown.players | players_above[index]).count_ones();
            let Some(table) = (bits <= MAX_BITS).then(|| demand.table(&crown, bits, outline.above, players)) else {
                continue;
            };
            let way = Way { cost: crown.below.cost + table, ..crown.below };
            if total(way) < least {
                (least, subtree.crown, subtree.takes_children) = (total(way), Some(crown), crown.forks > 1);
                if least < total(subtree.best) || subtree.is_table {
                    (subtree.best, subtree.is_table) = (way, true);
                }
            }
        }
        subtrees[index] = subtree;
    }
    let best = subtrees[0].best.cost;
    if demand.total(best) < demand.total(direct) {
        Choice::of(best, tops(forks, &subtrees))
    } else {
        Choice::of(direct, Vec::new())
    }
}

/// By fork: the top of its table.
fn tops(forks: &[Fork], subtrees: &[Subtree]) -> Vec<Option<u32>> {
    let mut tops = vec![None; forks.len()];
    for (index, (fork, subtree)) in forks.iter().zip(subtrees).enumerate() {
        tops[index] = tops[index].or(subtree.is_table.then_some(index as u32));
        if subtree.takes_children {
            below(fork.children).for_each(|at| tops[at] = tops[index]);
        }
    }
    tops
}

impl Choice {
    fn of(cost: Cost, tables: Vec<Option<u32>>) -> Self {
        Self { tables, bytes: cost.bytes, compile_cycles: cost.once, cycles_per_row: cost.per_row }
    }
}

impl Crown {
    fn of(fork: &Fork, outline: Outline, below: Way) -> Self {
        let (splits, players, leaves) = (1 << (fork.split % 64), 1 << (fork.player % 64), worthy_leaves(fork));
        let meeting = f64::from(outline.meeting) * f64::from(leaves);
        Self { forks: 1, leaves, splits, players, distinct: outline.through, meeting, below }
    }

    fn joined(self, other: Self) -> Self {
        Self {
            forks: self.forks + other.forks,
            leaves: self.leaves + other.leaves,
            splits: self.splits | other.splits,
            players: self.players | other.players,
            distinct: self.distinct.max(other.distinct),
            meeting: self.meeting + other.meeting,
            below: self.below + other.below,
        }
    }
}

impl Way {
    /// With a fork above it, which costs this if the program has to pass it.
    fn after(self, link: Cost) -> Self {
        if self.needs_program { Self { cost: self.cost + link, ..self } } else { self }
    }
}

impl std::ops::Add for Way {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { cost: self.cost + other.cost, needs_program: self.needs_program || other.needs_program }
    }
}

fn worthy_leaves(fork: &Fork) -> u32 {
    fork.children.iter().map(|child| u32::from(matches!(child, Child::Leaf(value) if *value != 0.0))).sum()
}

fn below(children: [Child; 2]) -> impl Iterator<Item = usize> {
    children.into_iter().filter_map(|child| if let Child::Fork(at) = child { Some(at as usize) } else { None })
}

/// The memory of a tree's program, with no tables.
pub fn program_bytes(outlines: &[Outline], demand: Demand) -> f64 {
    let longest = outlines.iter().map(|outline| outline.through).max().unwrap_or(0);
    outlines.iter().map(|&outline| demand.fork(outline, longest, 1.0).bytes).sum()
}
