//! Rows in vector lanes: the instruction set, and arrays with one entry per row of a block.

use std::ops::{Deref, DerefMut};

pub use fearless_simd::Level;
use fearless_simd::{f64x4, f64x8, prelude::*, u8x64};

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

/// The first `length` items, which are added if they are not there yet.
#[inline(always)]
pub(crate) fn grown<T: Clone + Default>(items: &mut Vec<T>, length: usize) -> &mut [T] {
    if items.len() < length {
        items.resize(length, T::default());
    }
    &mut items[..length]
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

/// Calls `visit` with the position of each mark that is one, and clears them all. They fill whole blocks.
#[inline(always)]
pub(crate) fn take_marks<S: Simd>(simd: S, marks: &mut [u8], mut visit: impl FnMut(usize)) {
    for (block, marks) in marks.as_chunks_mut::<BLOCK>().0.iter_mut().enumerate() {
        for lane in ones(u8x64::from_slice(simd, marks).simd_eq(1).to_bitmask()) {
            visit(block * BLOCK + lane);
        }
        marks.fill(0);
    }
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

/// Gives eight numbers for each row of a block.
pub(crate) trait ByRow<S: Simd> {
    /// Those of `N` rows from `start` on.
    fn vectors<const N: usize>(&self, simd: S, start: usize) -> [f64x8<S>; N];
}

/// Adds the numbers of each of a block's rows to their lanes of up to eight sums, the first number to the first slot.
#[inline(always)]
pub(crate) fn add_turned<S: Simd>(simd: S, slots: &[u32], sums: &mut [Lanes], source: impl ByRow<S>) {
    // With a constant number of slots, their addresses are worked out once and unused shuffles drop out.
    match slots.len() {
        0 => {}
        1 => add_squares(simd, &slots[..1], sums, source),
        2 => add_squares(simd, &slots[..2], sums, source),
        3 => add_squares(simd, &slots[..3], sums, source),
        4 => add_squares(simd, &slots[..4], sums, source),
        5 => add_squares(simd, &slots[..5], sums, source),
        6 => add_squares(simd, &slots[..6], sums, source),
        7 => add_squares(simd, &slots[..7], sums, source),
        _ => add_squares(simd, &slots[..8], sums, source),
    }
}

#[inline(always)]
fn add_squares<S: Simd>(simd: S, slots: &[u32], sums: &mut [Lanes], source: impl ByRow<S>) {
    // A square that is wider than a vector would not stay in registers.
    if S::f64s::LEN >= 8 {
        for start in (0..BLOCK / 8).map(|eight| 8 * eight) {
            add_square(simd, turned(source.vectors::<8>(simd, start)), slots, sums, start);
        }
        return;
    }
    for start in (0..BLOCK / 4).map(|four| 4 * four) {
        let [a, b, c, d] = source.vectors::<4>(simd, start);
        let (a, b, c, d) = (a.split(), b.split(), c.split(), d.split());
        add_square(simd, turned_in_halves([a.0, b.0, c.0, d.0]), slots, sums, start);
        if slots.len() > 4 {
            add_square(simd, turned_in_halves([a.1, b.1, c.1, d.1]), &slots[4..], sums, start);
        }
    }
}

/// The transpose of a small square, without the shuffles across a vector's halves that AVX2 is slow at.
#[inline(always)]
pub(crate) fn turned_in_halves<S: Simd>([a, b, c, d]: [f64x4<S>; 4]) -> [f64x4<S>; 4] {
    let (a, b, c, d) = (a.split(), b.split(), c.split(), d.split());
    let (upper, lower) = ([a.0.interleave(b.0), a.1.interleave(b.1)], [c.0.interleave(d.0), c.1.interleave(d.1)]);
    [
        upper[0].0.combine(lower[0].0),
        upper[0].1.combine(lower[0].1),
        upper[1].0.combine(lower[1].0),
        upper[1].1.combine(lower[1].1),
    ]
}

/// The transpose of a square, by perfect shuffles.
#[inline(always)]
fn turned<S: Simd, V: SimdBase<S>, const N: usize>(mut vectors: [V; N]) -> [V; N] {
    for _ in 0..N.ilog2() {
        let before = vectors;
        for at in 0..N / 2 {
            (vectors[2 * at], vectors[2 * at + 1]) = before[at].interleave(before[at + N / 2]);
        }
    }
    vectors
}

#[inline(always)]
fn add_square<S: Simd, V: SimdFloat<S, Element = f64>, const N: usize>(
    simd: S,
    vectors: [V; N],
    slots: &[u32],
    sums: &mut [Lanes],
    start: usize,
) {
    for (at, vector) in vectors.into_iter().enumerate() {
        if let Some(&slot) = slots.get(at) {
            let sums = &mut sums[slot as usize][start..start + N];
            (V::from_slice(simd, sums) + vector).store_slice(sums);
        }
    }
}
