//! The side that each row of a block takes at a split.

use fearless_simd::prelude::*;

use super::block::{Cell, Cells};
use super::{Block, Ensemble, Rule, Split};
use crate::vectors::{BLOCK, Lanes, rows_where};

/// A set of categories with up to this many words is looked up in vector registers.
const REGISTER_WORDS: usize = 4;
/// This many blocks are put to each split in turn, while their cells stay in cache.
const TILE_BLOCKS: usize = 8;
/// A block of up to this many rows is routed without its other lanes. They fill whole vectors at every level.
const FEW_ROWS: usize = 16;

impl Block {
    /// For each split, the set of rows that go left. Bits past the block's rows mean nothing.
    #[inline(always)]
    pub fn route<S: Simd>(&self, simd: S, ensemble: &Ensemble, splits: impl Iterator<Item = u32>, lefts: &mut [u64]) {
        match &self.cells {
            Cells::Single(cells) => route(simd, ensemble, cells, self.rows(), splits, lefts),
            Cells::Double(cells) => route(simd, ensemble, cells, self.rows(), splits, lefts),
        }
    }

    /// The same by split and block, for blocks of one ensemble.
    #[inline(always)]
    pub fn route_all<S: Simd>(simd: S, ensemble: &Ensemble, blocks: &[Self], splits: &[u32], lefts: &mut [u64]) {
        match blocks {
            [] => {}
            [block] => block.route(simd, ensemble, splits.iter().copied(), lefts),
            [Self { cells: Cells::Single(_), .. }, ..] => route_tiles::<S, f32>(simd, ensemble, blocks, splits, lefts),
            [Self { cells: Cells::Double(_), .. }, ..] => route_tiles::<S, f64>(simd, ensemble, blocks, splits, lefts),
        }
    }
}

#[inline(always)]
fn route_tiles<S: Simd, T: Cell>(simd: S, ensemble: &Ensemble, blocks: &[Block], splits: &[u32], lefts: &mut [u64]) {
    for (first, tile) in (0..).step_by(TILE_BLOCKS).zip(blocks.chunks(TILE_BLOCKS)) {
        let tile: Vec<&[Lanes<T>]> = tile.iter().map(|block| T::among(&block.cells)).collect();
        for (&split, lefts) in splits.iter().zip(lefts.chunks_exact_mut(blocks.len())) {
            let (test, own) = (ensemble.tests[split as usize], lefts[first..].iter_mut().zip(&tile));
            // The choice is made outside the loops, which keeps them tight.
            match (test.threshold.is_nan(), test.missing_left) {
                (true, _) => {
                    for (left, cells) in own {
                        *left = lefts_of(simd, ensemble, split, cells, BLOCK);
                    }
                }
                (false, missing_left) => {
                    for (left, cells) in own {
                        *left = at_most(simd, &cells[test.lane as usize][..], test.threshold, missing_left);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn route<S: Simd, T: Cell>(
    simd: S,
    ensemble: &Ensemble,
    cells: &[Lanes<T>],
    rows: usize,
    splits: impl Iterator<Item = u32>,
    lefts: &mut [u64],
) {
    if rows == 1 {
        for (left, split) in lefts.iter_mut().zip(splits) {
            *left = goes_left(ensemble, split, cells, 0).into();
        }
    } else if rows <= FEW_ROWS {
        for (left, split) in lefts.iter_mut().zip(splits) {
            *left = lefts_of(simd, ensemble, split, cells, FEW_ROWS);
        }
    } else {
        for (left, split) in lefts.iter_mut().zip(splits) {
            *left = lefts_of(simd, ensemble, split, cells, cells[0].len());
        }
    }
}

#[inline(always)]
pub(super) fn goes_left<T: Cell>(ensemble: &Ensemble, split: u32, cells: &[Lanes<T>], row: usize) -> bool {
    let test = ensemble.tests[split as usize];
    let cell: f64 = cells[test.lane as usize][row].into();
    if test.threshold.is_nan() {
        return ensemble.splits()[split as usize].goes_left(cell);
    }
    (cell <= test.threshold) | (cell.is_nan() & test.missing_left)
}

/// Among the first `rows`, which fill whole vectors.
#[inline(always)]
pub(super) fn lefts_of<S: Simd, T: Cell>(
    simd: S,
    ensemble: &Ensemble,
    split: u32,
    cells: &[Lanes<T>],
    rows: usize,
) -> u64 {
    let test = ensemble.tests[split as usize];
    let column = &cells[test.lane as usize];
    if !test.threshold.is_nan() {
        return at_most(simd, &column[..rows], test.threshold, test.missing_left);
    }
    let split = &ensemble.splits()[split as usize];
    match &split.rule {
        Rule::Listed { words, least } if words.len() <= REGISTER_WORDS => {
            let missing = if split.missing_left { !at_most(simd, &column[..rows], f64::INFINITY, false) } else { 0 };
            listed(simd, column, words, *least) | missing
        }
        _ => one_by_one(split, &column[..rows]),
    }
}

#[inline(always)]
fn at_most<S: Simd, T: Cell>(simd: S, column: &[T], threshold: f64, missing_left: bool) -> u64 {
    let width = T::Vector::<S>::LEN;
    let threshold = T::Vector::<S>::splat(simd, T::round(threshold));
    let mut rows = 0;
    // NaN fails every comparison, so test for the side that it does not take.
    if missing_left {
        for (vector, cells) in column.chunks_exact(width).enumerate() {
            rows |= T::Vector::<S>::from_slice(simd, cells).simd_gt(threshold).to_bitmask() << (vector * width);
        }
        return !rows;
    }
    for (vector, cells) in column.chunks_exact(width).enumerate() {
        rows |= T::Vector::<S>::from_slice(simd, cells).simd_le(threshold).to_bitmask() << (vector * width);
    }
    rows
}

/// The rows whose code is in a small set.
#[inline(always)]
fn listed<S: Simd, T: Cell>(simd: S, column: &Lanes<T>, words: &[u32], least: f32) -> u64 {
    // Adding this to a whole number leaves it in the low bits, which is a conversion that every level can vectorise.
    const TO_BITS: f64 = (1_u64 << 52) as f64;
    let (end, mut codes) = ((32 * REGISTER_WORDS) as f64, Lanes::<u32>::default());
    codes.combine(
        column,
        #[inline(always)]
        |_, cell| {
            let cell: f64 = cell.into();
            let code = if (cell >= f64::from(least)) & (cell < end) { cell.trunc().abs() } else { end };
            (code + TO_BITS).to_bits() as u32
        },
    );
    rows_where(
        simd,
        &codes,
        #[inline(always)]
        |codes| {
            let mut word = S::u32s::splat(simd, 0);
            for (at, &own) in (0..).zip(words) {
                word = (codes >> 5_u32).simd_eq(at).select(S::u32s::splat(simd, own), word);
            }
            ((word >> (codes & 31)) & 1).simd_eq(1)
        },
    )
}

#[inline(always)]
fn one_by_one<T: Cell>(split: &Split, cells: &[T]) -> u64 {
    cells.iter().rev().fold(0, |rows, &cell| rows << 1 | u64::from(split.goes_left(cell.into())))
}
