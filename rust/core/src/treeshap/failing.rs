//! The places that rows fail on their way down a tree.
//!
//! Sets are kept in numbered registers. A fork adds its place to the set of the side that a row does not take.

use fearless_simd::prelude::*;

use super::routing::Band;
use crate::vectors::{BLOCK, Lanes, grown};

/// Places in a word of a set.
pub const WORD: usize = u32::BITS as usize;
/// This register stays empty.
pub const ROOT: u32 = 0;

pub struct Fork {
    pub split: u32,
    pub place: u32,
    /// Three different registers.
    pub from: u32,
    pub to: [u32; 2],
}

/// By register, word and row.
pub struct Sets<'a> {
    sets: &'a mut [u32],
    words: usize,
    /// The rows of a register, which fill whole blocks.
    lanes: usize,
}

impl<'a> Sets<'a> {
    #[inline(always)]
    pub fn new(memory: &'a mut Vec<u32>, registers: usize, words: usize, rows: usize) -> Self {
        let (lanes, line) = (rows.next_multiple_of(BLOCK), align_of::<Lanes>());
        let memory = grown(memory, registers * words * lanes + line);
        let start = memory.as_ptr().align_offset(line).min(line);
        let sets = &mut memory[start..][..registers * words * lanes];
        sets[ROOT as usize * words * lanes..][..words * lanes].fill(0);
        Self { sets, words, lanes }
    }

    /// By word and row.
    #[inline(always)]
    pub fn of(&self, register: u32) -> &[u32] {
        &self.sets[register as usize * self.words * self.lanes..][..self.words * self.lanes]
    }

    #[inline(always)]
    pub fn lanes(&self) -> usize {
        self.lanes
    }

    #[inline(always)]
    pub fn pass<S: Simd>(&mut self, simd: S, forks: &[Fork], band: Band) {
        let Self { words, lanes, .. } = *self;
        for fork in forks {
            let (place, lefts) = (fork.place as usize, band.at(fork.split));
            for word in 0..words {
                let start = |register: u32| (register as usize * words + word) * lanes;
                let range = |register| start(register)..start(register) + lanes;
                let ranges = [range(fork.from), range(fork.to[0]), range(fork.to[1])];
                let [from, left, right] = self.sets.get_disjoint_mut(ranges).expect("three different registers");
                let sides = left.as_chunks_mut().0.iter_mut().zip(right.as_chunks_mut().0);
                for ((from, sides), &lefts) in from.as_chunks().0.iter().zip(sides).zip(lefts) {
                    part(simd, lefts, u32::from(place / WORD == word) << (place % WORD), from, sides);
                }
            }
        }
    }
}

/// Adds `bit` to the left sets of the rows that go right, and to the right sets of the others.
#[inline(always)]
fn part<S: Simd>(simd: S, lefts: u64, bit: u32, from: &[u32; BLOCK], sides: (&mut [u32; BLOCK], &mut [u32; BLOCK])) {
    let (width, bit, none) = (S::u32s::LEN, S::u32s::splat(simd, bit), S::u32s::splat(simd, 0));
    for start in (0..BLOCK / width).map(|vector| vector * width) {
        let own_bits = S::u32s::from_fn(simd, |lane| 1 << ((start + lane) % WORD));
        let half = S::u32s::splat(simd, (lefts >> (start / WORD * WORD)) as u32);
        let fails_left = (half & own_bits).simd_eq(0).select(bit, none);
        let from = S::u32s::from_slice(simd, &from[start..][..width]);
        (from | fails_left).store_slice(&mut sides.0[start..][..width]);
        (from | (fails_left ^ bit)).store_slice(&mut sides.1[start..][..width]);
    }
}

/// The same for one row of a band's first block, whose sets are by register and word.
#[inline(always)]
pub fn pass_one(forks: &[Fork], band: Band, row: usize, words: usize, sets: &mut [u32]) {
    for fork in forks {
        let (place, goes_left) = (fork.place as usize, (band.first_at(fork.split) >> row) as u32 & 1);
        for word in 0..words {
            let shifted = |flag: u32| (flag & u32::from(words == 1 || place / WORD == word)) << (place % WORD);
            let from = sets[fork.from as usize * words + word];
            sets[fork.to[0] as usize * words + word] = from | shifted(!goes_left);
            sets[fork.to[1] as usize * words + word] = from | shifted(goes_left);
        }
    }
}
