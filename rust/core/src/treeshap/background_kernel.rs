//! Runs a [`BackgroundProgram`] on a block.
//!
//! Where a group fails `a` players and a row fails `c` others, each of the `a` gains
//! `B(a - 1, c)` of the stake and each of the `c` loses `B(a, c - 1)`, with
//! `B(a, c) = a! c! / (a + c + 1)!`. Pairs get half of the same with both players taken out.

use fearless_simd::prelude::*;

use super::background::{BackgroundProgram, Step};
use super::shape::taking;
use crate::vectors::{BLOCK, Lanes, Span, add_to_rows, first_rows, ones};

/// Places are looked up this many at a time, in a table of their subsets.
const NIBBLE: usize = 4;
/// From this many rows on, adding whole vectors beats adding row by row.
const DENSE_ROWS: u32 = 12;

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
    /// A leaf's groups, with the rows that they meet.
    meetings: Vec<(usize, u64)>,
    gains: Lanes,
    involved: Vec<usize>,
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
                    self.credit(span.simd, (met, own), &failures, depth, scratch, sums);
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

    /// Lists each group with the rows that pass all of its failed players, and returns their count.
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
        let meetings = &mut scratch.meetings[..groups.len()];
        meetings.iter_mut().zip(groups.clone()).for_each(|(meeting, group)| *meeting = (group, u64::MAX));
        for (nibble, table) in subsets.iter().enumerate() {
            let failed = self.failed[groups.start * self.words + nibble * NIBBLE / 64..].iter().step_by(self.words);
            for (meeting, failed) in meetings.iter_mut().zip(failed) {
                meeting.1 &= table[(failed >> (nibble * NIBBLE % 64)) as usize % (1 << NIBBLE)];
            }
        }
        groups.len()
    }

    #[inline(always)]
    fn credit<S: Simd>(
        &self,
        simd: S,
        (met, slots): (usize, &[u32]),
        failures: &Lanes<u16>,
        depth: usize,
        scratch: &mut BackgroundScratch,
        sums: &mut [Lanes],
    ) {
        let (losses, gains) = (&mut scratch.losses[depth], &mut scratch.gains);
        for (group, rows) in nonempty(&scratch.meetings[..met]) {
            let failed = &self.failed[group * self.words..][..self.words];
            let gaining = failed.iter().map(|word| word.count_ones() as usize).sum();
            let (gain, loss) = (scratch.betas.row(gaining, (1, 0)), scratch.betas.row(gaining, (0, 1)));
            let (stake, is_dense) = (self.stakes[group], rows.count_ones() >= DENSE_ROWS);
            if is_dense {
                gains.fill(0.0);
            }
            for row in ones(rows) {
                let count = usize::from(failures[row]);
                losses[row] += stake * loss[count];
                gains[row] = stake * gain[count];
            }
            for (word, &failed) in failed.iter().enumerate() {
                for bit in ones(failed) {
                    let sum = &mut sums[slots[64 * word + bit] as usize];
                    if is_dense {
                        Span { simd, rows: BLOCK }.add_all(sum, gains);
                    } else {
                        ones(rows).for_each(|row| sum[row] += gains[row]);
                    }
                }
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
        let involved = &mut scratch.involved;
        for (group, rows) in nonempty(&scratch.meetings[..met]) {
            involved.clear();
            for (word, &failed) in self.failed[group * self.words..][..self.words].iter().enumerate() {
                involved.extend(ones(failed).map(|bit| 64 * word + bit));
            }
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

/// The groups that meet some row. Finding them a word at a time spares a branch for each group.
#[inline(always)]
fn nonempty(meetings: &[(usize, u64)]) -> impl Iterator<Item = (usize, u64)> {
    meetings.chunks(64).flat_map(|chunk| {
        let found = chunk.iter().rev().fold(0, |found, meeting| found << 1 | u64::from(meeting.1 != 0));
        ones(found).map(|at| chunk[at])
    })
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
