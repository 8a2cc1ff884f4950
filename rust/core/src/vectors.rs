//! Rows in vector lanes: the instruction set, and arrays with one entry per row of a block.

use std::ops::{Deref, DerefMut};

pub use fearless_simd::Level;
use fearless_simd::{f64x8, prelude::*};

/// Rows in a block. One bit per row makes a set of rows a `u64`.
pub const BLOCK: usize = 64;

/// The instruction sets that this processor runs, by name, best first.
pub fn levels() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    let mut found = Vec::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    {
        found.extend(best.as_avx512().map(|simd| ("avx512", simd.level())));
        found.extend(best.as_avx2().map(|simd| ("avx2", simd.level())));
        found.extend(best.as_sse4_2().map(|simd| ("sse4.2", simd.level())));
    }
    #[cfg(target_arch = "aarch64")]
    found.extend(best.as_neon().map(|simd| ("neon", simd.level())));
    found.push(("plain", Level::fallback()));
    found
}

/// One number for each row of a block.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Lanes<T = f64>(pub [T; BLOCK]);

impl<T: Copy + Default> Default for Lanes<T> {
    #[inline(always)]
    fn default() -> Self {
        Self([T::default(); BLOCK])
    }
}

impl<T: Copy> Lanes<T> {
    /// Replaces each lane with a function of it and the same lane of `other`.
    #[inline(always)]
    pub fn combine<U: Copy>(&mut self, other: &Lanes<U>, function: impl Fn(T, U) -> T) {
        for lane in 0..BLOCK {
            self.0[lane] = function(self.0[lane], other.0[lane]);
        }
    }
}

impl<T> Deref for Lanes<T> {
    type Target = [T; BLOCK];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> DerefMut for Lanes<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// The vectors that cover the first rows of a block.
#[derive(Clone, Copy)]
pub(crate) struct Span<S: Simd> {
    pub simd: S,
    pub rows: usize,
}

impl<S: Simd> Span<S> {
    pub const WIDTH: usize = S::f64s::LEN;

    #[inline(always)]
    fn vectors(self) -> usize {
        self.rows.clamp(1, BLOCK).div_ceil(Self::WIDTH)
    }

    /// The first row of each vector, last vector first, as [`RowMasks`] yields them.
    #[inline(always)]
    pub fn starts(self) -> impl Iterator<Item = usize> {
        (0..self.vectors()).rev().map(|vector| vector * Self::WIDTH % BLOCK)
    }

    #[inline(always)]
    pub fn splat(self, value: f64) -> S::f64s {
        S::f64s::splat(self.simd, value)
    }

    #[inline(always)]
    pub fn load(self, lanes: &Lanes, start: usize) -> S::f64s {
        S::f64s::from_slice(self.simd, &lanes[start..start + Self::WIDTH])
    }

    #[inline(always)]
    pub fn store(self, lanes: &mut Lanes, start: usize, value: S::f64s) {
        value.store_slice(&mut lanes[start..start + Self::WIDTH]);
    }

    #[inline(always)]
    pub fn add(self, lanes: &mut Lanes, start: usize, value: S::f64s) {
        self.store(lanes, start, self.load(lanes, start) + value);
    }

    #[inline(always)]
    pub fn masks(self, rows: u64) -> RowMasks<S> {
        let top_aligned = rows << (BLOCK - self.vectors() * Self::WIDTH);
        let shifts = S::i64s::from_fn(self.simd, |lane| (Self::WIDTH - 1 - lane) as i64);
        RowMasks { simd: self.simd, signs: S::i64s::splat(self.simd, top_aligned as i64) << shifts }
    }
}

/// A set of rows as one mask per vector. Each row's bit is shifted into its lane's sign, which is
/// all that a blend reads, so a mask costs one instruction.
pub(crate) struct RowMasks<S: Simd> {
    simd: S,
    signs: S::i64s,
}

impl<S: Simd> RowMasks<S> {
    #[inline(always)]
    pub fn advance(&mut self) -> S::mask64s {
        let mask = self.signs.simd_lt(S::i64s::splat(self.simd, 0));
        self.signs <<= S::f64s::LEN as u32;
        mask
    }
}

/// The set of a block's first `rows` rows.
#[inline(always)]
pub(crate) fn first_rows(rows: usize) -> u64 {
    if rows >= BLOCK { u64::MAX } else { (1 << rows) - 1 }
}

/// The positions of the set bits, lowest first.
#[inline(always)]
pub(crate) fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then_some(bits.trailing_zeros() as usize % BLOCK);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

/// The rows whose number passes a test.
#[inline(always)]
pub(crate) fn rows_where<S: Simd>(simd: S, numbers: &Lanes<u32>, test: impl Fn(S::u32s) -> S::mask32s) -> u64 {
    let mut rows = 0;
    for (vector, part) in numbers.chunks_exact(S::u32s::LEN).enumerate() {
        rows |= test(S::u32s::from_slice(simd, part)).to_bitmask() << (vector * S::u32s::LEN);
    }
    rows
}

/// Sets `bits` in the numbers of a set of rows. The numbers fill whole vectors.
#[inline(always)]
pub(crate) fn set_bits<S: Simd>(simd: S, numbers: &mut [u32], rows: u64, bits: u32) {
    for (vector, part) in numbers.chunks_exact_mut(S::u32s::LEN).enumerate() {
        let (mask, before) =
            (S::mask32s::from_bitmask(simd, rows >> (vector * S::u32s::LEN)), S::u32s::from_slice(simd, part));
        mask.select(before | bits, before).store_slice(part);
    }
}

/// Adds a vector for each of the first rows to their lanes of up to eight sums, the first element to the first slot.
/// `of_rows` gives the vectors of the eight rows from a given one on.
#[inline(always)]
pub(crate) fn add_turned<S: Simd>(
    simd: S,
    rows: usize,
    slots: &[u32],
    sums: &mut [Lanes],
    of_rows: impl Fn(usize) -> [f64x8<S>; 8],
) {
    for start in (0..rows.min(BLOCK).div_ceil(8)).map(|eight| 8 * eight % BLOCK) {
        let mut vectors = of_rows(start);
        // Three perfect shuffles turn an eight by eight matrix.
        for _ in 0..3 {
            let before = vectors;
            for at in 0..4 {
                (vectors[2 * at], vectors[2 * at + 1]) = before[at].interleave(before[at + 4]);
            }
        }
        for (at, vector) in vectors.into_iter().enumerate() {
            if let Some(&slot) = slots.get(at) {
                let sums = &mut sums[slot as usize][start..start + 8];
                (f64x8::from_slice(simd, sums) + vector).store_slice(sums);
            }
        }
    }
}
