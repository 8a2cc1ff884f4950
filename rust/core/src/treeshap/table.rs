//! Tables of a small subtree's attributions.
//!
//! What a subtree gives a row depends only on a few bits: one for each of its splits, and one for
//! each player above it, which the row passes or fails. With many rows it is cheaper to run either
//! game's program once on every pattern of those bits, and then to look rows up.

use fearless_simd::{dispatch, prelude::*};

use super::background::Routed;
use super::program::{Context, Program, Scratch};
use super::shape::{Child, Edge, Fork, NOTHING, Shape, compact, last_edges, renumbered, taking};
use crate::Result;
use crate::vectors::{BLOCK, Lanes, Level, Span, add_to_rows, ones};

pub const MAX_BITS: usize = 16;

/// One split's part in a pattern. A bit is set for rows that pass all of its tests.
struct Test {
    split: u32,
    side: u8,
    ends_bit: bool,
}

pub struct Table {
    tests: Vec<Test>,
    /// In pairs, because two numbers are the least that every vector unit loads at once.
    slots: Vec<[u32; 2]>,
    /// For each pattern, what it adds to each slot.
    entries: Vec<[f64; 2]>,
    pub expected: f64,
}

impl Table {
    /// Tabulates `forks`, the subtree that `path` leads to.
    pub fn build(
        tree: &Shape,
        path: &[Edge],
        forks: std::ops::Range<usize>,
        background: Option<&Routed>,
        context: Context,
        scratch: &mut Scratch,
    ) -> Result<Self> {
        let (shape, tests) = isolate(tree, path, forks);
        let bits = tests.iter().filter(|test| test.ends_bit).count();
        let mut table = Self { tests, slots: Vec::new(), entries: Vec::new(), expected: 0.0 };
        let (patterns, weights) = background.map(|rows| table.histogram(context.level, rows, bits)).unwrap_or_default();
        let merged = background.map(|_| Routed { lefts: as_row_sets(&patterns, bits), weights: &weights });
        let mut program = Program::compile(&shape, merged.as_ref(), context)?;
        let mut slots = compact(program.slots());
        if slots.len() % 2 == 1 {
            slots.push(slots[0]);
        }
        table.slots = slots.as_chunks().0.to_vec();
        table.expected = program.expected();
        table.entries.reserve_exact(table.slots.len() << bits);
        let rows = BLOCK.min(1 << bits);
        let mut sums = vec![Lanes::default(); slots.len()];
        for block in 0..(1 << bits) / rows {
            context.progress.check()?;
            program.run(context.level, rows, &every_pattern(block), scratch, &mut sums);
            for row in 0..rows {
                table.entries.extend(sums.as_chunks().0.iter().map(|[first, second]| [first[row], second[row]]));
            }
            sums.fill(Lanes::default());
        }
        Ok(table)
    }

    pub fn slots(&mut self) -> impl Iterator<Item = &mut u32> {
        self.slots.as_flattened_mut().iter_mut()
    }

    /// The patterns that background rows have, and their total weights.
    fn histogram(&self, level: Level, background: &Routed, bits: usize) -> (Vec<u16>, Vec<f64>) {
        let mut totals = vec![0.0; 1 << bits];
        for (lefts, weights) in background.blocks() {
            let patterns = dispatch!(level, simd => self.patterns(simd, lefts));
            patterns.iter().zip(weights).for_each(|(&pattern, weight)| totals[usize::from(pattern)] += weight);
        }
        (0..=u16::MAX).zip(totals).filter(|(_, total)| *total > 0.0).unzip()
    }

    #[inline(always)]
    fn patterns<S: Simd>(&self, simd: S, lefts: &[u64]) -> Lanes<u16> {
        let mut patterns = Lanes::default();
        let (mut passing, mut bit) = (u64::MAX, 1_u16);
        for test in &self.tests {
            passing &= taking(test.side.into(), lefts[test.split as usize]);
            if test.ends_bit {
                add_to_rows(simd, &mut patterns, passing, bit);
                (passing, bit) = (u64::MAX, bit << 1);
            }
        }
        patterns
    }

    #[inline(always)]
    pub fn look_up<S: Simd>(&self, span: Span<S>, lefts: &[u64], sums: &mut [Lanes]) {
        let patterns = self.patterns(span.simd, lefts);
        let (pairs, half) = (self.slots.len(), Span::<S>::WIDTH / 2);
        for start in span.starts() {
            let mut entries: [&[[f64; 2]]; 8] = [&[]; 8];
            for (entry, &pattern) in entries.iter_mut().zip(&patterns[start..start + 2 * half]) {
                *entry = &self.entries[usize::from(pattern) * pairs..][..pairs];
            }
            for (pair, slots) in self.slots.iter().enumerate() {
                let low = S::f64s::from_fn(span.simd, |lane| entries[lane / 2][pair][lane % 2]);
                let high = S::f64s::from_fn(span.simd, |lane| entries[half + lane / 2][pair][lane % 2]);
                let (first, second) = low.deinterleave(high);
                span.add(&mut sums[slots[0] as usize], start, first);
                span.add(&mut sums[slots[1] as usize], start, second);
            }
        }
    }
}

/// A subtree as a tree of its own, whose splits are the bits of a pattern: first a chain with one
/// fork for each player above it, then its own forks.
fn isolate(tree: &Shape, path: &[Edge], forks: std::ops::Range<usize>) -> (Shape, Vec<Test>) {
    let mut subtree = Shape { forks: tree.forks[forks.clone()].to_vec() };
    let splits = subtree.compact_splits();
    let (mut chain, mut tests) = (Vec::new(), Vec::new());
    for (bit, last) in (0..).zip(last_edges(path)) {
        let Edge { player, reach, .. } = path[last];
        chain.push(Fork { split: bit, player, left_share: reach, children: [Child::Fork(bit + 1), NOTHING] });
        for (at, edge) in path.iter().enumerate().filter(|(_, edge)| edge.player == player) {
            tests.push(Test { split: tree.forks[edge.fork].split, side: edge.side as u8, ends_bit: at == last });
        }
    }
    tests.extend(splits.into_iter().map(|split| Test { split, side: 0, ends_bit: true }));
    let above = chain.len() as u32;
    chain.extend(subtree.forks.into_iter().map(|fork| Fork {
        split: fork.split + above,
        children: renumbered(fork.children, |at| at - forks.start as u32 + above),
        ..fork
    }));
    (Shape { forks: chain }, tests)
}

/// For each bit, the rows that have it set, where a block's rows count up through the patterns.
fn every_pattern(block: usize) -> [u64; MAX_BITS] {
    std::array::from_fn(|bit| match bit.checked_sub(BLOCK.ilog2() as usize) {
        None => !(u64::MAX / ((1 << (1 << bit)) + 1)),
        Some(high) => (block as u64 >> high & 1).wrapping_neg(),
    })
}

/// For each block of patterns and each bit, the rows that have it set.
fn as_row_sets(patterns: &[u16], bits: usize) -> Vec<u64> {
    let mut sets = vec![0; patterns.len().div_ceil(BLOCK) * bits];
    for (row, &pattern) in patterns.iter().enumerate() {
        ones(pattern.into()).for_each(|bit| sets[row / BLOCK * bits + bit] |= 1 << (row % BLOCK));
    }
    sets
}
