//! Compiles a tree for the interventional game.
//!
//! At a leaf, a row *fails* the players whose splits it does not all follow. A mix of a row and a
//! background row reaches the leaf exactly when the row supplies the players that the background
//! row fails, and the other way round. So only the two sets matter, they must be disjoint, and
//! background rows that fail the same set merge into one *group*.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::failing::{Fork, ROOT, Sets, WORD};
use super::grouping::Grouper;
use super::meeting::OCTET;
use super::program::{Context, Weighted};
use super::routing::Band;
use super::shape::{Child, NOTHING, Shape};
use crate::Result;

/// For one row at a time, a stretch of a program has about this many leaves. A band's sets would not stay in cache.
const STRETCH_LEAVES: usize = 32;
/// Room for this many groups for each leaf spares most programs a copy as they grow.
const RESERVED_GROUPS: usize = 32;
/// Sets are read this many at a time, so this many more follow the last.
pub const SETS_AT_ONCE: usize = 16;

pub struct Leaf {
    pub register: u32,
    pub places: u32,
    pub groups: Range<u32>,
    /// Its range of the program's `sieves`.
    pub sieves: Range<u32>,
    /// The first of its slots: one for each place, and then one for each pair if they are wanted.
    pub slots: u32,
}

#[derive(Default)]
pub struct BackgroundProgram {
    pub forks: Vec<Fork>,
    pub leaves: Vec<Leaf>,
    /// Where each stretch's forks and leaves end. Its forks run first, and fill its leaves' registers.
    ends: Vec<(usize, usize)>,
    pub registers: usize,
    /// By word and group: the places that it fails.
    pub failed: Vec<Vec<u32>>,
    /// By group: its weight times its leaf's value.
    pub stakes: Vec<f64>,
    /// First words of sets. A row that meets some group of a leaf shares no place with one of the leaf's sieves.
    pub sieves: Vec<u32>,
    pub slots: Vec<u32>,
    pub has_pairs: bool,
    pub most_places: usize,
    pub is_one_by_one: bool,
    pub expected: f64,
}

impl BackgroundProgram {
    pub fn compile(shape: &Shape, background: Weighted, context: Context) -> Result<Self> {
        let (has_pairs, is_one_by_one) = (context.layout.wants_pairs(), context.one_by_one);
        let mut program = Self { has_pairs, is_one_by_one, ..Self::default() };
        let values = program.lay_out(shape, context);
        let words = program.most_places.div_ceil(WORD);
        let groups = program.leaves.len() * background.weights.len().min(RESERVED_GROUPS);
        program.failed = (0..words).map(|_| Vec::with_capacity(groups + SETS_AT_ONCE)).collect();
        program.stakes.reserve(groups);
        let band = Band { routed: background.rows, first_block: 0, rows: background.weights.len() };
        let (mut memory, mut grouper) = (Vec::new(), Grouper::default());
        let mut sets = Sets::new(&mut memory, program.registers, words, band.rows);
        for (forks, leaves) in program.stretches().collect::<Vec<_>>() {
            context.progress.check()?;
            dispatch!(context.level, simd => {
                sets.pass(simd, &program.forks[forks], band);
                for leaf in leaves {
                    program.add_groups(simd, leaf, values[leaf], (&sets, background.weights), &mut grouper);
                }
            });
        }
        // Both are read in whole vectors.
        program.failed.iter_mut().for_each(|failed| failed.extend([0; SETS_AT_ONCE]));
        program.slots.extend(program.slots.last().map(|&slot| [slot; 2 * OCTET]).into_iter().flatten());
        Ok(program)
    }

    /// Lists the forks, and the leaves that are worth anything, whose values it gives.
    fn lay_out(&mut self, shape: &Shape, Context { layout, output, .. }: Context) -> Vec<f64> {
        // For the leaves that are worth nothing.
        const UNREAD: [u32; 2] = [1, 2];
        let (mut values, mut register_of) = (Vec::with_capacity(shape.forks.len() + 1), vec![ROOT; shape.forks.len()]);
        let (mut free, mut registers) = (Vec::new(), 3);
        // By place.
        let mut players = Vec::new();
        let stretch_leaves = if self.is_one_by_one { STRETCH_LEAVES } else { 1 };
        self.forks.reserve(shape.forks.len());
        self.leaves.reserve(shape.forks.len() + 1);
        shape.walk(|_, edge| {
            let (fork, from) = (&shape.forks[edge.fork], register_of[edge.fork]);
            players.resize(players.len().max(edge.distinct), 0);
            players[edge.place] = edge.player;
            let (mut to, slots, earlier_leaves) = (UNREAD, self.slots.len() as u32, self.leaves.len());
            for (register, child) in to.iter_mut().zip(fork.children).filter(|&(_, child)| child != NOTHING) {
                *register = free.pop().unwrap_or_else(|| (registers, registers += 1).0);
                match child {
                    Child::Fork(at) => register_of[at as usize] = *register,
                    Child::Leaf(value) => {
                        let (register, places) = (*register, edge.distinct as u32);
                        self.leaves.push(Leaf { register, places, groups: 0..0, sieves: 0..0, slots });
                        values.push(value);
                    }
                }
            }
            if self.leaves.len() > earlier_leaves {
                self.add_slots(&players[..edge.distinct], |player, other| layout.key(output, player, other));
            }
            self.forks.push(Fork { split: fork.split, place: edge.place as u32, from, to });
            self.most_places = self.most_places.max(edge.distinct);
            free.extend(Some(from).filter(|&from| from != ROOT));
            let first_leaf = self.ends.last().map_or(0, |end| end.1);
            if self.leaves.len() - first_leaf >= stretch_leaves || self.forks.len() == shape.forks.len() {
                free.extend(self.leaves[first_leaf..].iter().map(|leaf| leaf.register));
                self.ends.push((self.forks.len(), self.leaves.len()));
            }
        });
        self.registers = registers as usize;
        values
    }

    fn add_slots(&mut self, players: &[u32], key: impl Fn(u32, u32) -> u32) {
        self.slots.extend(players.iter().map(|&player| key(player, player)));
        for &player in if self.has_pairs { players } else { &[] } {
            self.slots.extend(players.iter().map(|&other| key(player, other)));
        }
    }

    #[inline(always)]
    fn add_groups<S: Simd>(
        &mut self,
        simd: S,
        leaf: usize,
        value: f64,
        (sets, weights): (&Sets, &[f64]),
        grouper: &mut Grouper,
    ) {
        let (leaf, first, first_sieve) = (&mut self.leaves[leaf], self.stakes.len(), self.sieves.len());
        let own = |word: usize| &sets.of(leaf.register)[word * sets.lanes()..][..weights.len()];
        if let [failed] = &mut self.failed[..] {
            grouper.group(simd, (own(0), weights), leaf.places, (failed, &mut self.stakes));
        } else {
            // On paths this long hardly any two rows fail the same set.
            self.failed.iter_mut().enumerate().for_each(|(word, failed)| failed.extend_from_slice(own(word)));
            self.stakes.extend_from_slice(weights);
        }
        self.stakes[first..].iter_mut().for_each(|stake| *stake *= value);
        for (group, _) in (first..).zip(&self.failed[0][first..]).filter(|&(_, &set)| set == 0) {
            if self.failed.iter().all(|failed| failed[group] == 0) {
                self.expected += self.stakes[group];
            }
        }
        if !self.is_one_by_one {
            grouper.add_sieves(simd, &self.failed[0][first..], &mut self.sieves);
        }
        (leaf.groups, leaf.sieves) =
            (first as u32..self.stakes.len() as u32, first_sieve as u32..self.sieves.len() as u32);
    }

    /// Each stretch's forks and leaves.
    #[inline(always)]
    pub fn stretches(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let starts = [(0, 0)].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, end)| (start.0..end.0, start.1..end.1))
    }

    /// In each set. That is one unless some path may be `LONG`.
    #[inline(always)]
    pub fn words<const LONG: bool>(&self) -> usize {
        if LONG { self.failed.len() } else { 1 }
    }
}
