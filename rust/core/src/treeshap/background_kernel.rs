//! Runs a [`BackgroundProgram`] on a block.
//!
//! Where a group fails `a` players and a row fails `c` others, each of the `a` gains
//! `B(a - 1, c)` of the stake and each of the `c` loses `B(a, c - 1)`, with
//! `B(a, c) = a! c! / (a + c + 1)!`. Pairs get half of the same with both players taken out.

use fearless_simd::prelude::*;

use super::background::{BackgroundProgram, Step};
use super::shape::taking;
use crate::vectors::{Lanes, Span, add_to_rows, first_rows, ones};

/// Places are looked up this many at a time, in a table of their subsets.
const NIBBLE: usize = 4;

#[derive(Default)]
pub struct BackgroundScratch {
    /// By place: the rows that pass it.
    passing: Vec<u64>,
    /// By depth: the rows that first failed a player at that edge.
    turned: Vec<u64>,
    /// By depth: what the leaves below take from each player that a row fails.
    losses: Vec<Lanes>,
    /// For each four places and each subset of them, the rows that pass the subset.
    subsets: Vec<[u64; 1 << NIBBLE]>,
    /// A leaf's groups that meet some row, with those rows.
    meetings: Vec<(usize, u64)>,
    gaining: Vec<usize>,
    betas: Betas,
}

/// `B(a, c)`, with zeros for arguments of -1 and -2.
#[derive(Default)]
struct Betas {
    side: usize,
    values: Vec<f64>,
}

impl Betas {
    fn new(distinct: usize) -> Self {
        let side = distinct + 3;
        let mut values = vec![0.0; side * side];
        for (a, row) in values.chunks_exact_mut(side).skip(2).enumerate() {
            let mut beta = 1.0 / (a + 1) as f64;
            for (c, value) in row[2..].iter_mut().enumerate() {
                *value = beta;
                beta *= (c + 1) as f64 / (a + c + 2) as f64;
            }
        }
        Self { side, values }
    }

    /// `B(a - less.0, c - less.1)` by `c`.
    #[inline(always)]
    fn row(&self, a: usize, less: (usize, usize)) -> &[f64] {
        &self.values[(a + 2 - less.0) * self.side + 2 - less.1..][..self.side - 2]
    }
}

impl BackgroundProgram {
    #[inline(always)]
    pub fn run<S: Simd>(&self, span: Span<S>, lefts: &[u64], scratch: &mut BackgroundScratch, sums: &mut [Lanes]) {
        scratch.reserve(self);
        let mut failures = Lanes::<u16>::default();
        let mut depth = 0;
        for step in &self.steps {
            match step {
                &Step::Enter { split, side, place, is_new } => {
                    let open = if is_new { u64::MAX } else { scratch.passing[place as usize] };
                    let takes = taking(side.into(), lefts[split as usize]);
                    depth += 1;
                    scratch.passing[place as usize] = open & takes;
                    scratch.turned[depth] = open & !takes;
                    add_to_rows(span.simd, &mut failures, open & !takes, 1);
                }
                Step::Leaf { places, groups, slots } => {
                    let slots = &self.leaf_slots[slots.start as usize..slots.end as usize];
                    let (own, pairs) = slots.split_at(*places as usize);
                    let met = self.meet(groups.start as usize..groups.end as usize, own.len(), span.rows, scratch);
                    self.credit(met, own, &failures, depth, scratch, sums);
                    if !pairs.is_empty() {
                        self.credit_pairs(met, own.len(), pairs, scratch, sums);
                    }
                }
                &Step::Leave { place, slot } => {
                    let turned = scratch.turned[depth];
                    scratch.passing[place as usize] |= turned;
                    add_to_rows(span.simd, &mut failures, turned, u16::MAX);
                    let (above, below) = scratch.losses.split_at_mut(depth);
                    depth -= 1;
                    settle(span, turned, &mut below[0], &mut above[depth], &mut sums[slot as usize]);
                }
            }
        }
    }

    /// Lists the groups whose failed players some row passes, and returns their count.
    #[inline(always)]
    fn meet(
        &self,
        groups: std::ops::Range<usize>,
        places: usize,
        rows: usize,
        scratch: &mut BackgroundScratch,
    ) -> usize {
        let subsets = &mut scratch.subsets[..places.div_ceil(NIBBLE)];
        for (table, passing) in subsets.iter_mut().zip(scratch.passing.as_chunks::<NIBBLE>().0) {
            table[0] = first_rows(rows);
            for (bit, &passes) in passing.iter().enumerate() {
                (0..1 << bit).for_each(|subset| table[subset | 1 << bit] = table[subset] & passes);
            }
        }
        if scratch.meetings.len() < groups.len() {
            scratch.meetings.resize(groups.len(), (0, 0));
        }
        let mut met = 0;
        for group in groups {
            let mut rows = u64::MAX;
            for (word, tables) in subsets.chunks(64 / NIBBLE).enumerate() {
                let mut failed = self.failed[group * self.words + word];
                for table in tables {
                    rows &= table[failed as usize % (1 << NIBBLE)];
                    failed >>= NIBBLE;
                }
            }
            scratch.meetings[met] = (group, rows);
            met += usize::from(rows != 0);
        }
        met
    }

    #[inline(always)]
    fn failed_places(&self, group: usize, mut each: impl FnMut(usize)) {
        for (word, &failed) in self.failed[group * self.words..][..self.words].iter().enumerate() {
            ones(failed).for_each(|bit| each(64 * word + bit));
        }
    }

    #[inline(always)]
    fn credit(
        &self,
        met: usize,
        slots: &[u32],
        failures: &Lanes<u16>,
        depth: usize,
        scratch: &mut BackgroundScratch,
        sums: &mut [Lanes],
    ) {
        let (losses, gaining) = (&mut scratch.losses[depth], &mut scratch.gaining);
        for &(group, rows) in &scratch.meetings[..met] {
            gaining.clear();
            self.failed_places(group, |place| gaining.push(slots[place] as usize));
            let (gain, loss) = (scratch.betas.row(gaining.len(), (1, 0)), scratch.betas.row(gaining.len(), (0, 1)));
            let stake = self.stakes[group];
            for row in ones(rows) {
                let count = usize::from(failures[row]);
                losses[row] += stake * loss[count];
                let gain = stake * gain[count];
                gaining.iter().for_each(|&slot| sums[slot][row] += gain);
            }
        }
    }

    fn credit_pairs(
        &self,
        met: usize,
        places: usize,
        slots: &[u32],
        scratch: &mut BackgroundScratch,
        sums: &mut [Lanes],
    ) {
        let involved = &mut scratch.gaining;
        for &(group, rows) in &scratch.meetings[..met] {
            involved.clear();
            self.failed_places(group, |place| involved.push(place));
            let gaining = involved.len();
            for row in ones(rows) {
                involved.truncate(gaining);
                involved.extend((0..places).filter(|&place| scratch.passing[place] >> row & 1 == 0));
                let half = |less| self.stakes[group] / 2.0 * scratch.betas.row(gaining, less)[involved.len() - gaining];
                let by_losers = [half((2, 0)), -half((1, 1)), half((0, 2))];
                for (first, &place) in involved.iter().enumerate() {
                    for (second, &other) in involved[..first].iter().enumerate() {
                        let losers = usize::from(first >= gaining) + usize::from(second >= gaining);
                        sums[slots[place * places + other] as usize][row] += by_losers[losers];
                    }
                }
            }
        }
    }
}

/// Charges the rows that turned away at an edge with the losses below it, and moves those up.
#[inline(always)]
fn settle<S: Simd>(span: Span<S>, turned: u64, below: &mut Lanes, above: &mut Lanes, sum: &mut Lanes) {
    let mut turned = span.masks(turned);
    for start in span.starts() {
        let loss = span.load(below, start);
        span.store(below, start, span.splat(0.0));
        span.add(above, start, loss);
        span.store(sum, start, span.load(sum, start) - turned.advance().select(loss, span.splat(0.0)));
    }
}

impl BackgroundScratch {
    fn reserve(&mut self, program: &BackgroundProgram) {
        if self.turned.len() <= program.depth {
            self.turned.resize(program.depth + 1, 0);
            self.losses.resize(program.depth + 1, Lanes::default());
        }
        if self.betas.side < program.distinct + 3 {
            self.betas = Betas::new(program.distinct);
            self.passing.resize(program.distinct.next_multiple_of(NIBBLE), 0);
            self.subsets.resize(program.distinct.div_ceil(NIBBLE), [0; 1 << NIBBLE]);
        }
    }
}
