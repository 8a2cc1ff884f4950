//! Tables of a small subtree's attributions.
//!
//! What a subtree gives a row depends only on a pattern of a few bits: one for each of its splits,
//! and one for each player above it, which the row passes or fails. Real rows show few distinct
//! patterns, so either game's program runs once on each of those, and the rows are looked up.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::program::{Context, Program, Routed, Scratch, Weighted};
use super::shape::{Child, Edge, Fork, NOTHING, Shape, last_edges, renumbered, taking};
use crate::Result;
use crate::vectors::{BLOCK, Lanes, Level, first_rows, ones};

pub const MAX_BITS: usize = 16;

/// One split's part in a pattern. A bit is set for rows that pass all of its tests.
struct Test {
    split: u32,
    side: u8,
    ends_bit: bool,
}

/// How a row's pattern follows from the tree's splits.
struct Patterning {
    tests: Vec<Test>,
    bits: usize,
}

pub struct Table {
    patterning: Patterning,
    /// Its splits are the bits of a pattern.
    pub program: Program,
}

/// The distinct patterns of some rows.
#[derive(Default)]
pub struct Distinct {
    /// By pattern: its number, or zero if no row has it.
    numbers: Vec<u32>,
    patterns: Vec<u16>,
}

impl Table {
    /// The table of `forks`, the subtree that `path` leads to.
    pub fn compile(
        (tree, path, forks): (&Shape, &[Edge], Range<usize>),
        background: Option<Weighted>,
        context: Context,
        distinct: &mut Distinct,
    ) -> Result<Self> {
        let (shape, patterning) = isolate(tree, path, forks);
        let Some(background) = background else {
            return Ok(Self { patterning, program: Program::compile(&shape, None, context)? });
        };
        let mut positions = vec![Lanes::default(); background.weights.len().div_ceil(BLOCK)];
        distinct.collect(context.level, &patterning, background.rows, positions.iter_mut(), 1);
        let mut weights = vec![0.0; distinct.patterns.len()];
        for (positions, block) in positions.iter().zip(background.weights.chunks(BLOCK)) {
            positions.iter().zip(block).for_each(|(&position, weight)| weights[position as usize - 1] += weight);
        }
        let bits = patterning.bits;
        let lefts: Vec<u64> =
            distinct.blocks(context.level).flat_map(|(_, sets)| sets.into_iter().take(bits)).collect();
        let merged = Weighted { rows: Routed { lefts: &lefts, splits: bits, rows: weights.len() }, weights: &weights };
        Ok(Self { patterning, program: Program::compile(&shape, Some(merged), context)? })
    }

    /// Numbers the rows' distinct patterns from `first`, which is not zero, and writes each row's number.
    pub fn number_rows<'a>(
        &self,
        level: Level,
        rows: Routed,
        numbers: impl Iterator<Item = &'a mut Lanes<u32>>,
        first: usize,
        distinct: &mut Distinct,
    ) {
        distinct.collect(level, &self.patterning, rows, numbers, first as u32);
    }

    /// Runs the program on each block of distinct patterns, and hands over their count and sums.
    pub fn evaluate(
        &self,
        level: Level,
        distinct: &Distinct,
        scratch: &mut Scratch,
        sums: &mut [Lanes],
        mut keep: impl FnMut(usize, &[Lanes]),
    ) {
        for (count, sets) in distinct.blocks(level) {
            sums.fill(Lanes::default());
            self.program.run(level, count, &sets, scratch, sums);
            keep(count, sums);
        }
    }
}

impl Patterning {
    #[inline(always)]
    fn patterns(&self, lefts: &[u64]) -> [u64; MAX_BITS] {
        let (mut sets, mut passing, mut bit) = ([0; MAX_BITS], u64::MAX, 0);
        for test in &self.tests {
            passing &= taking(test.side.into(), lefts[test.split as usize]);
            if test.ends_bit {
                sets[bit % MAX_BITS] = passing;
                (passing, bit) = (u64::MAX, bit + 1);
            }
        }
        transposed(sets)
    }
}

impl Distinct {
    fn collect<'a>(
        &mut self,
        level: Level,
        patterning: &Patterning,
        rows: Routed,
        numbers: impl Iterator<Item = &'a mut Lanes<u32>>,
        first: u32,
    ) {
        if self.numbers.is_empty() {
            self.numbers = vec![0; 1 << MAX_BITS];
        }
        let (known, found) =
            (self.numbers.first_chunk_mut::<{ 1 << MAX_BITS }>().expect("a number per pattern"), &mut self.patterns);
        found.drain(..).for_each(|pattern| known[usize::from(pattern)] = 0);
        dispatch!(level, simd => {
            for ((count, lefts), numbers) in rows.blocks().zip(numbers) {
                let patterns = patterning.patterns(lefts);
                look_up_numbers(known, &patterns, numbers);
                for row in ones(zeros(simd, numbers) & first_rows(count)) {
                    let pattern = (patterns[row % MAX_BITS] >> (row / MAX_BITS * MAX_BITS)) as u16;
                    let number = &mut known[usize::from(pattern)];
                    if *number == 0 {
                        *number = first + found.len() as u32;
                        found.push(pattern);
                    }
                    numbers[row] = *number;
                }
            }
        });
    }

    /// The patterns as blocks of rows: their count, and for each bit the rows that have it set.
    fn blocks(&self, level: Level) -> impl Iterator<Item = (usize, [u64; MAX_BITS])> {
        self.patterns.chunks(BLOCK).map(move |patterns| {
            let mut words = [0; MAX_BITS];
            for (row, &pattern) in patterns.iter().enumerate() {
                words[row % MAX_BITS] |= u64::from(pattern) << (row / MAX_BITS * MAX_BITS);
            }
            (patterns.len(), dispatch!(level, _ => transposed(words)))
        })
    }
}

/// Kept out of the vector code around it, where the compiler would use slow gather instructions.
#[inline(never)]
fn look_up_numbers(known: &[u32; 1 << MAX_BITS], patterns: &[u64; MAX_BITS], numbers: &mut Lanes<u32>) {
    for (at, &word) in patterns.iter().enumerate() {
        for quarter in 0..BLOCK / MAX_BITS {
            numbers[at + quarter * MAX_BITS] = known[usize::from((word >> (quarter * MAX_BITS)) as u16)];
        }
    }
}

#[inline(always)]
fn zeros<S: Simd>(simd: S, numbers: &Lanes<u32>) -> u64 {
    let mut rows = 0;
    for (vector, part) in numbers.chunks_exact(S::u32s::LEN).enumerate() {
        rows |=
            S::u32s::from_slice(simd, part).simd_eq(S::u32s::splat(simd, 0)).to_bitmask() << (vector * S::u32s::LEN);
    }
    rows
}

/// Transposes the four 16 by 16 bit matrices that lie side by side in these words. That turns a set
/// of rows per bit into patterns, with row `r` in quarter `r / 16` of word `r % 16`, and back.
#[inline(always)]
fn transposed(mut words: [u64; MAX_BITS]) -> [u64; MAX_BITS] {
    swap_corners::<8>(&mut words);
    swap_corners::<4>(&mut words);
    swap_corners::<2>(&mut words);
    swap_corners::<1>(&mut words);
    words
}

#[inline(always)]
fn swap_corners<const SIDE: usize>(words: &mut [u64; MAX_BITS]) {
    let low_halves = u64::MAX / ((1 << SIDE) + 1);
    for pair in 0..MAX_BITS / 2 {
        let at = pair / SIDE * 2 * SIDE + pair % SIDE;
        let difference = (words[at] >> SIDE ^ words[at + SIDE]) & low_halves;
        words[at] ^= difference << SIDE;
        words[at + SIDE] ^= difference;
    }
}

/// A subtree as a tree of its own, whose splits are the bits of a pattern: first a chain with one
/// fork for each player above it, then its own forks.
fn isolate(tree: &Shape, path: &[Edge], forks: Range<usize>) -> (Shape, Patterning) {
    let mut subtree = Shape { forks: tree.forks[forks.clone()].to_vec() };
    let splits = subtree.compact_splits();
    let (mut chain, mut tests) =
        (Vec::with_capacity(MAX_BITS + forks.len()), Vec::with_capacity(path.len() + splits.len()));
    for (bit, last) in (0..).zip(last_edges(path)) {
        let Edge { player, reach, .. } = path[last];
        chain.push(Fork { split: bit, player, left_share: reach, children: [Child::Fork(bit + 1), NOTHING] });
        for (at, edge) in path.iter().enumerate().filter(|(_, edge)| edge.player == player) {
            tests.push(Test { split: tree.forks[edge.fork].split, side: edge.side as u8, ends_bit: at == last });
        }
    }
    let (above, bits) = (chain.len() as u32, chain.len() + splits.len());
    tests.extend(splits.into_iter().map(|split| Test { split, side: 0, ends_bit: true }));
    chain.extend(subtree.forks.into_iter().map(|fork| Fork {
        split: fork.split + above,
        children: renumbered(fork.children, |at| at - forks.start as u32 + above),
        ..fork
    }));
    (Shape { forks: chain }, Patterning { tests, bits })
}
