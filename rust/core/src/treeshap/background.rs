//! Compiles a tree for the interventional game.
//!
//! At a leaf, a row *fails* the players whose splits it does not all follow. A mix of a row and a
//! background row reaches the leaf exactly when the row supplies the players that the background
//! row fails, and the other way round. So only the two sets matter, they must be disjoint, and
//! background rows that fail the same set merge into one *group*.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::program::{Context, Weighted};
use super::shape::{Child, Shape, Visit, last_edges};
use crate::Result;
use crate::vectors::{BLOCK, Lanes, set_bits};

/// Places in a word of a set.
pub const WORD: usize = u32::BITS as usize;
/// A stretch of a program has about this many leaves, whose sets stay in cache.
const STRETCH_LEAVES: usize = 32;
/// Sets are read this many at a time, so this many more follow the last.
pub const SETS_AT_ONCE: usize = 16;

/// A leaf's cache in the kernel, and the one that groups the background, have at most 2 to these powers of entries.
pub const CACHE_BITS: usize = 10;
const GROUPING_BITS: usize = 12;

/// Numbers the sets of some places, for a cache. If all of them fit, no two share a number.
#[derive(Clone, Copy)]
pub struct Hash {
    multiplier: u32,
    shift: u32,
}

impl Hash {
    const GOLDEN_RATIO: u32 = 0x9E37_79B1;

    #[inline(always)]
    pub fn new(places: usize, most_bits: usize) -> Self {
        let shift = (WORD - places.clamp(1, most_bits)) as u32;
        Self { multiplier: if places <= most_bits { 1 << shift } else { Self::GOLDEN_RATIO }, shift }
    }

    #[inline(always)]
    pub fn of(self, set: u32) -> usize {
        (set.wrapping_mul(self.multiplier) >> self.shift) as usize
    }

    pub fn size(self) -> usize {
        1 << (u32::BITS - self.shift)
    }
}

/// Sets are kept in numbered registers. A fork adds its place to the set of the side that a row does not take.
pub struct Fork {
    pub split: u32,
    place: u32,
    from: u32,
    to: [u32; 2],
}

pub struct Leaf {
    pub register: u32,
    pub places: u32,
    pub groups: Range<u32>,
    /// The first of its slots: one for each place, and then one for each pair if they are wanted.
    pub slots: u32,
    /// Where its cache starts in the kernel's memory.
    pub first_entry: usize,
}

#[derive(Default)]
pub struct BackgroundProgram {
    forks: Vec<Fork>,
    pub leaves: Vec<Leaf>,
    /// Where each stretch's forks and leaves end. Its forks run first, and fill its leaves' registers.
    ends: Vec<(usize, usize)>,
    pub registers: usize,
    /// In each set.
    pub words: usize,
    /// By word and group: the places that it fails.
    pub failed: Vec<Vec<u32>>,
    /// By group: its weight times its leaf's value.
    pub stakes: Vec<f64>,
    pub slots: Vec<u32>,
    pub has_pairs: bool,
    pub most_places: usize,
    /// The size of all its leaves' caches.
    pub entries: usize,
    pub expected: f64,
}

impl BackgroundProgram {
    pub fn compile(shape: &Shape, background: Weighted, context: Context) -> Result<Self> {
        let mut program = Self { has_pairs: context.layout.wants_pairs(), ..Self::default() };
        let values = program.lay_out(shape, context);
        program.failed = vec![Vec::new(); program.words];
        let rows = background.weights.len();
        let (blocks, sets_per_block) = (rows.div_ceil(BLOCK), program.registers * program.words);
        let mut sets = vec![Lanes::default(); blocks * sets_per_block];
        let mut grouper = Grouper::new(rows, program.most_places);
        let lefts: Vec<u64> = (0..blocks).flat_map(|block| background.rows.of_block(block)).collect();
        for (forks, leaves) in program.stretches().collect::<Vec<_>>() {
            context.progress.check()?;
            for (lefts, sets) in
                lefts.chunks_exact(background.rows.positions.len()).zip(sets.chunks_exact_mut(sets_per_block))
            {
                dispatch!(context.level, simd => program.run_forks(simd, forks.clone(), program.words, lefts, BLOCK, sets));
            }
            for leaf in leaves {
                let register = program.leaves[leaf].register as usize * program.words;
                let own = sets.chunks_exact(sets_per_block).map(|sets| &sets[register..]);
                program.add_groups(leaf, values[leaf], own.zip(background.weights.chunks(BLOCK)), &mut grouper);
            }
        }
        program.failed.iter_mut().for_each(|failed| failed.extend([0; SETS_AT_ONCE]));
        Ok(program)
    }

    /// Lists the forks, and the leaves that are worth anything, whose values it gives.
    fn lay_out(&mut self, shape: &Shape, Context { layout, output, .. }: Context) -> Vec<f64> {
        // Register 0 stays empty, for the root, and nothing reads register 1.
        const ROOT: u32 = 0;
        const UNREAD: u32 = 1;
        let (mut values, mut register_of) = (Vec::with_capacity(shape.forks.len() + 1), vec![ROOT; shape.forks.len()]);
        let (mut free, mut registers) = (Vec::new(), 2);
        self.forks.reserve(shape.forks.len());
        self.leaves.reserve(shape.forks.len() + 1);
        shape.walk(|visit, path| {
            let (Visit::Enter, [.., edge]) = (visit, path) else { return };
            if edge.side == 1 {
                return;
            }
            let (fork, from) = (&shape.forks[edge.fork], register_of[edge.fork]);
            let mut slots = None;
            let to = fork.children.map(|child| {
                if child == Child::Leaf(0.0) {
                    return UNREAD;
                }
                let register = free.pop().unwrap_or_else(|| (registers, registers += 1).0);
                match child {
                    Child::Fork(at) => register_of[at as usize] = register,
                    Child::Leaf(value) => {
                        let key = |player, other| layout.key(output, player, other);
                        let slots = *slots
                            .get_or_insert_with(|| self.add_slots(last_edges(path).map(|at| path[at].player), key));
                        self.leaves.push(Leaf {
                            register,
                            places: edge.distinct as u32,
                            groups: 0..0,
                            slots,
                            first_entry: self.entries,
                        });
                        self.entries += Hash::new(edge.distinct, CACHE_BITS).size();
                        values.push(value);
                    }
                }
                register
            });
            self.forks.push(Fork { split: fork.split, place: edge.place as u32, from, to });
            self.most_places = self.most_places.max(edge.distinct);
            free.extend(Some(from).filter(|&from| from != ROOT));
            let first_leaf = self.ends.last().map_or(0, |end| end.1);
            if self.leaves.len() - first_leaf >= STRETCH_LEAVES || self.forks.len() == shape.forks.len() {
                free.extend(self.leaves[first_leaf..].iter().map(|leaf| leaf.register));
                self.ends.push((self.forks.len(), self.leaves.len()));
            }
        });
        (self.registers, self.words) = (registers as usize, self.most_places.div_ceil(WORD));
        values
    }

    fn add_slots(&mut self, players: impl Iterator<Item = u32> + Clone, key: impl Fn(u32, u32) -> u32) -> u32 {
        let first = self.slots.len() as u32;
        self.slots.extend(players.clone().map(|player| key(player, player)));
        if self.has_pairs {
            players.clone().for_each(|player| self.slots.extend(players.clone().map(|other| key(player, other))));
        }
        first
    }

    /// `blocks` gives each block's sets from the leaf's register on, and its rows' weights.
    fn add_groups<'a>(
        &mut self,
        leaf: usize,
        value: f64,
        blocks: impl Iterator<Item = (&'a [Lanes<u32>], &'a [f64])>,
        grouper: &mut Grouper,
    ) {
        let first = self.stakes.len();
        if let [failed] = &mut self.failed[..] {
            let (sets, weights) = grouper.group(blocks);
            failed.extend_from_slice(sets);
            self.stakes.extend(weights.iter().map(|weight| weight * value));
        } else {
            // On paths this long hardly any two rows fail the same set.
            for (sets, weights) in blocks {
                self.failed
                    .iter_mut()
                    .zip(sets)
                    .for_each(|(failed, sets)| failed.extend_from_slice(&sets[..weights.len()]));
                self.stakes.extend(weights.iter().map(|weight| weight * value));
            }
        }
        let reaching = (first..self.stakes.len()).filter(|&group| self.failed.iter().all(|failed| failed[group] == 0));
        self.expected += reaching.map(|group| self.stakes[group]).sum::<f64>();
        self.leaves[leaf].groups = first as u32..self.stakes.len() as u32;
    }

    /// Each stretch's forks and leaves.
    #[inline(always)]
    pub fn stretches(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let starts = [(0, 0)].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, end)| (start.0..end.0, start.1..end.1))
    }

    /// `sets` is by register and word. The first `rows` fill whole vectors.
    #[inline(always)]
    pub fn run_forks<S: Simd>(
        &self,
        simd: S,
        forks: Range<usize>,
        words: usize,
        lefts: &[u64],
        rows: usize,
        sets: &mut [Lanes<u32>],
    ) {
        for fork in &self.forks[forks] {
            let lefts = lefts[fork.split as usize];
            for word in 0..words {
                let place = fork.place as usize;
                let bit = u32::from(words == 1 || place / WORD == word) << (place % WORD);
                for (to, failing) in fork.to.into_iter().zip([!lefts, lefts]) {
                    let mut set = sets[fork.from as usize * words + word];
                    set_bits(simd, &mut set[..rows], failing, bit);
                    sets[to as usize * words + word][..rows].copy_from_slice(&set[..rows]);
                }
            }
        }
    }
}

/// Merges the rows that fail the same set, without a branch that depends on them.
struct Grouper {
    /// A cache from a hash of a set to its latest group. A miss only repeats a group.
    recent: Vec<u32>,
    hash: Hash,
    sets: Vec<u32>,
    weights: Vec<f64>,
    count: usize,
}

impl Grouper {
    fn new(rows: usize, places: usize) -> Self {
        let hash = Hash::new(places, GROUPING_BITS);
        Self { recent: vec![0; hash.size()], hash, sets: vec![0; rows], weights: vec![0.0; rows], count: 0 }
    }

    fn group<'a>(&mut self, blocks: impl Iterator<Item = (&'a [Lanes<u32>], &'a [f64])>) -> (&[u32], &[f64]) {
        let Self { recent, hash, sets, weights, count } = self;
        weights[..*count].fill(0.0);
        let mut found = 0;
        for (own, own_weights) in blocks {
            for (&set, weight) in own[0].iter().zip(own_weights) {
                let recent = &mut recent[hash.of(set)];
                let is_known = (*recent < found) & (sets[*recent as usize] == set);
                *recent = std::hint::select_unpredictable(is_known, *recent, found);
                sets[found as usize] = set;
                weights[*recent as usize] += weight;
                found += u32::from(!is_known);
            }
        }
        *count = found as usize;
        (&sets[..*count], &weights[..*count])
    }
}
