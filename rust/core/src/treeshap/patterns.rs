//! Each row's pattern of a few bits, and the distinct ones among some rows.

use fearless_simd::{dispatch, prelude::*, u16x32, u64x4};

use super::routing::Routed;
use crate::vectors::{BLOCK, Lanes, Level, first_rows, grown, take_marks};

pub const MAX_BITS: usize = 16;
const PATTERNS: usize = 1 << MAX_BITS;
/// The blocks whose patterns are made at once, one in each vector lane.
pub const TILE: usize = 4;
const QUARTERS: usize = BLOCK / MAX_BITS;

/// One split's part in a pattern. A bit is set for rows that pass all of its tests.
pub struct Test {
    pub split: u32,
    pub side: u8,
    pub bit: u8,
}

/// How a row's pattern follows from the tree's splits.
pub struct Patterning {
    pub tests: Vec<Test>,
    pub bits: usize,
}

/// By a row's place in its quarter of a block, and by block: the patterns of those four rows.
type Tile = [[u64; TILE]; MAX_BITS];

#[inline(always)]
fn unpacked(patterns: u64) -> [usize; QUARTERS] {
    [0, 1, 2, 3].map(|quarter| usize::from((patterns >> (quarter * MAX_BITS)) as u16))
}

/// The distinct patterns of some rows.
#[derive(Default)]
pub struct Distinct {
    /// Ascending.
    patterns: Vec<u16>,
    tiles: Vec<Tile>,
    /// By pattern: one while it is being collected, else zero.
    marks: Vec<u8>,
    /// By pattern, for those in `patterns`.
    numbers: Vec<u32>,
    lefts: Vec<u64>,
}

impl Patterning {
    /// Lanes past the last row get pattern zero.
    #[inline(always)]
    fn fill<S: Simd>(&self, simd: S, rows: Routed, first_block: usize, tile: &mut Tile) {
        let present = u64x4::from_fn(simd, |block| first_rows(rows.rows.saturating_sub((first_block + block) * BLOCK)));
        let mut passing = [present; MAX_BITS];
        for (bit, passing) in passing.iter_mut().enumerate() {
            *passing &= u64::from(bit < self.bits).wrapping_neg();
        }
        for test in &self.tests {
            let lefts = u64x4::from_slice(simd, &rows.at(test.split)[first_block..][..TILE]);
            passing[usize::from(test.bit) % MAX_BITS] &= lefts ^ u64::from(test.side).wrapping_neg();
        }
        // Each lane of 16 bits is one square of a bit matrix, which four exchanges transpose.
        exchange(&mut passing, 8, 0x00FF_00FF_00FF_00FF);
        exchange(&mut passing, 4, 0x0F0F_0F0F_0F0F_0F0F);
        exchange(&mut passing, 2, 0x3333_3333_3333_3333);
        exchange(&mut passing, 1, 0x5555_5555_5555_5555);
        for (patterns, passing) in tile.iter_mut().zip(&passing) {
            passing.store_slice(patterns);
        }
    }
}

/// Swaps the upper bits of each vector with the `lower` bits of the one that is `distance` further on.
#[inline(always)]
fn exchange<S: Simd>(vectors: &mut [u64x4<S>; MAX_BITS], distance: usize, lower: u64) {
    for pair in 0..MAX_BITS / 2 {
        let at = pair / distance * 2 * distance + pair % distance;
        let differing = (vectors[at] >> distance as u32 ^ vectors[at + distance]) & lower;
        vectors[at] ^= differing << distance as u32;
        vectors[at + distance] ^= differing;
    }
}

impl Distinct {
    /// Numbers the rows' distinct patterns from `first`, and writes each block's numbers.
    pub fn collect<'a>(
        &mut self,
        level: Level,
        patterning: &Patterning,
        rows: Routed,
        first: u32,
        blocks: impl Iterator<Item = &'a mut Lanes<u32>>,
    ) {
        if self.marks.is_empty() {
            (self.marks, self.numbers) = (vec![0; PATTERNS], vec![0; PATTERNS]);
        }
        let marks = self.marks.first_chunk_mut::<PATTERNS>().expect("a mark for each pattern");
        let numbers = self.numbers.first_chunk_mut::<PATTERNS>().expect("a number for each pattern");
        let (tiles, found) = (&mut self.tiles, &mut self.patterns);
        tiles.resize(rows.blocks().div_ceil(TILE), Tile::default());
        found.clear();
        // Marking first and numbering afterwards leaves no branch that depends on a row.
        dispatch!(level, simd => {
            for (at, tile) in tiles.iter_mut().enumerate() {
                patterning.fill(simd, rows, at * TILE, tile);
            }
            for patterns in tiles.as_flattened() {
                patterns.iter().flat_map(|&four| unpacked(four)).for_each(|pattern| marks[pattern] = 1);
            }
            take_marks(simd, &mut marks[..BLOCK.max(1 << patterning.bits)], |pattern| {
                numbers[pattern] = first + found.len() as u32;
                found.push(pattern as u16);
            });
        });
        for (at, block) in blocks.take(rows.blocks()).enumerate() {
            for (place, patterns) in tiles[at / TILE].iter().enumerate() {
                for (quarter, pattern) in unpacked(patterns[at % TILE]).into_iter().enumerate() {
                    block[quarter * MAX_BITS + place] = numbers[pattern];
                }
            }
        }
    }

    /// The patterns as rows, which go left at the split of each bit that they have set.
    pub fn as_rows(&mut self, level: Level) -> Routed<'_> {
        const BITS: [u32; MAX_BITS] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
        let blocks = self.patterns.len().div_ceil(BLOCK);
        let lefts = grown(&mut self.lefts, MAX_BITS * blocks);
        for (block, patterns) in self.patterns.chunks(BLOCK).enumerate() {
            let mut lanes = Lanes::default();
            lanes[..patterns.len()].copy_from_slice(patterns);
            for (bit, set) in dispatch!(level, simd => sets_of_bits(simd, &lanes)).into_iter().enumerate() {
                lefts[bit * blocks + block] = set;
            }
        }
        Routed { lefts, positions: &BITS, rows: self.patterns.len() }
    }
}

#[inline(always)]
fn sets_of_bits<S: Simd>(simd: S, patterns: &Lanes<u16>) -> [u64; MAX_BITS] {
    let mut sets = [0; MAX_BITS];
    for (half, patterns) in patterns.as_chunks::<{ BLOCK / 2 }>().0.iter().enumerate() {
        for (bit, set) in sets.iter_mut().enumerate() {
            *set |= (u16x32::from_slice(simd, patterns) & (1 << bit)).simd_ne(0).to_bitmask() << (half * BLOCK / 2);
        }
    }
    sets
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ensemble::random::pick;
    use crate::games::sample::Sampler;
    use crate::treeshap::shape::taking;
    use crate::vectors::levels;

    #[test]
    fn each_row_gets_the_number_of_its_own_pattern() {
        const FIRST: u32 = 7;
        let (random, mut distinct) = (&mut Sampler::new(&[0]), Distinct::default());
        for bits in 1..=MAX_BITS {
            let (rows, splits) = (1 + pick(random, 700), bits + 3);
            let lefts: Vec<u64> = (0..splits * rows.div_ceil(BLOCK) + TILE)
                .map(|_| (0..BLOCK).fold(0, |set, _| set << 1 | pick(random, 2) as u64))
                .collect();
            let positions: Vec<u32> = (0..splits as u32).rev().collect();
            let routed = Routed { lefts: &lefts, positions: &positions, rows };
            let test = |split| Test { split: split as u32, side: pick(random, 2) as u8, bit: (split % bits) as u8 };
            let patterning = Patterning { tests: (0..splits).map(test).collect(), bits };
            for (name, level) in levels() {
                let mut numbers = vec![Lanes::default(); routed.blocks()];
                distinct.collect(level, &patterning, routed, FIRST, numbers.iter_mut());
                assert!(distinct.patterns.is_sorted_by(|a, b| a < b), "{name}");
                for (block, lane) in (0..rows).map(|row| (row / BLOCK, row % BLOCK)) {
                    let fails = |test: &&Test| taking(test.side.into(), routed.at(test.split)[block]) >> lane & 1 == 0;
                    let failed = patterning.tests.iter().filter(fails).fold(0, |set, test| set | 1 << test.bit);
                    let found = distinct.patterns[(numbers[block][lane] - FIRST) as usize];
                    assert_eq!(u64::from(found), first_rows(bits) ^ failed, "{name}");
                }
            }
        }
    }
}
