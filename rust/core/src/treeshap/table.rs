//! Tables of the attributions of a *crown*: a few connected forks, with their own leaves.
//!
//! What a crown gives a row depends only on a pattern of a few bits: one for each of its splits,
//! and one for each player above it, which the row passes or fails. Real rows show few distinct
//! patterns, so either game's program runs once on each of those, and the rows are looked up.

use fearless_simd::{dispatch, mask16x32, prelude::*, u16x32};

use super::program::{Context, Program, Routed, Scratch, Weighted};
use super::shape::{Child, Edge, Fork, NOTHING, Shape, last_edges, renumbered, taking};
use crate::Result;
use crate::vectors::{BLOCK, Lanes, Level, first_rows, ones, rows_where};

pub const MAX_BITS: usize = 16;
const INTERLEAVED_SUMS: usize = 4;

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
    /// The table of `crown`, the part of the tree that `path` leads to.
    pub fn compile(
        (tree, path, crown): (&Shape, &[Edge], Shape),
        background: Option<Weighted>,
        context: Context,
        distinct: &mut Distinct,
    ) -> Result<Self> {
        let (shape, patterning) = isolate(tree, path, crown);
        let Some(background) = background else {
            return Ok(Self { patterning, program: Program::compile(&shape, None, context)? });
        };
        let mut positions = vec![Lanes::default(); background.weights.len().div_ceil(BLOCK)];
        distinct.collect(context.level, &patterning, background.rows, positions.iter_mut(), 1);
        // Neighbouring rows often share a pattern, and each sum would wait for the one before.
        let mut sums = vec![[0.0; INTERLEAVED_SUMS]; distinct.patterns.len() + 1];
        for (positions, block) in positions.iter().zip(background.weights.chunks(BLOCK)) {
            for (row, (&position, weight)) in positions.iter().zip(block).enumerate() {
                sums[position as usize][row % INTERLEAVED_SUMS] += weight;
            }
        }
        let weights: Vec<f64> = sums[1..].iter().map(|sums| sums.iter().sum()).collect();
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
        self.program.start(distinct.patterns.len(), scratch);
        for (count, sets) in distinct.blocks(level) {
            sums.fill(Lanes::default());
            self.program.run(level, count, &sets, scratch, sums);
            keep(count, sums);
        }
    }
}

impl Patterning {
    #[inline(always)]
    fn patterns<S: Simd>(&self, simd: S, lefts: &[u64]) -> Lanes<u16> {
        let zero = u16x32::splat(simd, 0);
        let (mut halves, mut passing, mut bit) = ([zero; 2], u64::MAX, u16x32::splat(simd, 1));
        for test in &self.tests {
            passing &= taking(test.side.into(), lefts[test.split as usize]);
            if test.ends_bit {
                for (at, half) in halves.iter_mut().enumerate() {
                    *half = mask16x32::from_bitmask(simd, passing >> (at * BLOCK / 2)).select(*half + bit, *half);
                }
                (passing, bit) = (u64::MAX, bit + bit);
            }
        }
        let mut patterns = Lanes::default();
        halves.iter().zip(patterns.chunks_exact_mut(BLOCK / 2)).for_each(|(half, lanes)| half.store_slice(lanes));
        patterns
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
                let patterns = patterning.patterns(simd, lefts);
                look_up_numbers(known, &patterns, numbers);
                for row in ones(rows_where(simd, numbers, #[inline(always)] |numbers| numbers.simd_eq(0)) & first_rows(count)) {
                    let pattern = patterns[row];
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
            let mut lanes = Lanes::default();
            lanes[..patterns.len()].copy_from_slice(patterns);
            (patterns.len(), dispatch!(level, simd => sets_of_bits(simd, &lanes)))
        })
    }
}

#[inline(always)]
fn sets_of_bits<S: Simd>(simd: S, patterns: &Lanes<u16>) -> [u64; MAX_BITS] {
    let mut sets = [0; MAX_BITS];
    for (half, patterns) in patterns.chunks_exact(BLOCK / 2).enumerate() {
        for (bit, set) in sets.iter_mut().enumerate() {
            *set |= (u16x32::from_slice(simd, patterns) & (1 << bit)).simd_ne(0).to_bitmask() << (half * BLOCK / 2);
        }
    }
    sets
}

/// Kept out of the vector code around it, where the compiler would use slow gather instructions.
#[inline(never)]
fn look_up_numbers(known: &[u32; 1 << MAX_BITS], patterns: &Lanes<u16>, numbers: &mut Lanes<u32>) {
    numbers.combine(patterns, |_, pattern| known[usize::from(pattern)]);
}

/// A crown as a tree of its own, whose splits are the bits of a pattern: first a chain with one
/// fork for each player above it, then its own forks.
fn isolate(tree: &Shape, path: &[Edge], mut crown: Shape) -> (Shape, Patterning) {
    let splits = crown.compact_splits();
    let (mut chain, mut tests) =
        (Vec::with_capacity(MAX_BITS + crown.forks.len()), Vec::with_capacity(path.len() + splits.len()));
    for (bit, last) in (0..).zip(last_edges(path)) {
        let Edge { player, reach, .. } = path[last];
        chain.push(Fork { split: bit, player, left_share: reach, children: [Child::Fork(bit + 1), NOTHING] });
        for (at, edge) in path.iter().enumerate().filter(|(_, edge)| edge.player == player) {
            tests.push(Test { split: tree.forks[edge.fork].split, side: edge.side as u8, ends_bit: at == last });
        }
    }
    let (above, bits) = (chain.len() as u32, chain.len() + splits.len());
    tests.extend(splits.into_iter().map(|split| Test { split, side: 0, ends_bit: true }));
    chain.extend(crown.forks.into_iter().map(|fork| Fork {
        split: fork.split + above,
        children: renumbered(fork.children, |at| at + above),
        ..fork
    }));
    (Shape { forks: chain }, Patterning { tests, bits })
}
