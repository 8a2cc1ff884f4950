//! What a leaf of a [`BackgroundProgram`] gives one row, with the leaf's places in the vector lanes.
//!
//! Where a group fails `a` players and a row fails `c` others, each of the `a` gains
//! `B(a - 1, c)` of the stake and each of the `c` loses `B(a, c - 1)`, with
//! `B(a, c) = a! c! / (a + c + 1)!`. Pairs get half of the same with both players taken out.

use fearless_simd::{f64x8, prelude::*, u32x16};

use super::background::{BackgroundProgram, Leaf, SETS_AT_ONCE};
use super::failing::WORD;
use crate::vectors::{BLOCK, Lanes, first_rows, ones};

/// Places in a vector.
pub const OCTET: usize = 8;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Octet(pub [f64; OCTET]);

/// For each set of eight places, a one for each of its members.
static MEMBERS: [Octet; 1 << OCTET] = {
    let (mut members, mut at) = ([Octet([0.0; OCTET]); 1 << OCTET], 0);
    while at < OCTET << OCTET {
        members[at / OCTET].0[at % OCTET] = ((at / OCTET) >> (at % OCTET) & 1) as f64;
        at += 1;
    }
    members
};

/// `B(a, c)`, with zeros for arguments of -1 and -2.
#[derive(Default)]
pub struct Betas {
    side: usize,
    /// By `c + 2` and `a + 2`.
    values: Vec<f64>,
}

impl Betas {
    /// Makes sure that there are enough for this many places.
    pub fn cover(&mut self, places: usize) {
        let side = places + 3;
        if self.side >= side {
            return;
        }
        let mut values = vec![0.0; side * side];
        for (c, row) in values.chunks_exact_mut(side).skip(2).enumerate() {
            let mut beta = 1.0 / (c + 1) as f64;
            for (a, value) in row[2..].iter_mut().enumerate() {
                *value = beta;
                beta *= (a + 1) as f64 / (a + c + 2) as f64;
            }
        }
        *self = Self { side, values };
    }

    /// `B(a - less.0, c - less.1)` by `a`.
    #[inline(always)]
    fn row(&self, c: usize, less: (usize, usize)) -> &[f64] {
        &self.values[(c + 2 - less.1) * self.side + 2 - less.0..][..self.side - 2]
    }
}

/// One row at one leaf. Unless it is `LONG`, a set is one word, and the compiler drops the loops over words.
#[derive(Clone, Copy)]
pub struct Meeting<'a, const LONG: bool> {
    pub program: &'a BackgroundProgram,
    pub leaf: &'a Leaf,
    /// The row's set, whose words are `stride` apart.
    pub set: &'a [u32],
    pub stride: usize,
}

impl<const LONG: bool> Meeting<'_, LONG> {
    #[inline(always)]
    fn words(self) -> usize {
        self.program.words::<LONG>()
    }

    #[inline(always)]
    fn failed(self, word: usize) -> u32 {
        self.set[word * self.stride]
    }

    #[inline(always)]
    fn failures(self) -> usize {
        (0..self.words()).map(|word| self.failed(word).count_ones() as usize).sum()
    }

    /// Among the leaf's first 64 groups, those that fail no place that the row fails.
    ///
    /// Callers find these for many meetings before they use any, so that no branch waits for them.
    #[inline(always)]
    pub fn first_met<S: Simd>(self, simd: S) -> u64 {
        self.met(simd, self.leaf.groups.start as usize)
    }

    #[inline(always)]
    fn met<S: Simd>(self, simd: S, first: usize) -> u64 {
        let (count, mut met, mut done) = (BLOCK.min(self.leaf.groups.end as usize - first), 0, 0);
        loop {
            let mut shared = u32x16::splat(simd, 0);
            for (word, failed) in self.program.failed[..self.words()].iter().enumerate() {
                shared |= u32x16::from_slice(simd, &failed[first + done..][..SETS_AT_ONCE]) & self.failed(word);
            }
            met |= shared.simd_eq(0).to_bitmask() << done;
            done += SETS_AT_ONCE;
            if done >= count {
                return met & first_rows(count);
            }
        }
    }

    /// Calls `visit` with each group that the row meets, and the number of places that this group fails.
    #[inline(always)]
    fn each_met<S: Simd>(self, simd: S, mut met: u64, mut visit: impl FnMut(usize, usize)) {
        let (mut first, failed) = (self.leaf.groups.start as usize, &self.program.failed[..self.words()]);
        loop {
            for group in ones(met).map(|at| first + at) {
                visit(group, failed.iter().map(|failed| failed[group].count_ones() as usize).sum());
            }
            first += BLOCK;
            if first >= self.leaf.groups.end as usize {
                return;
            }
            met = self.met(simd, first);
        }
    }

    /// Hands over what the leaf gives the row, eight places at a time. The last may be past the leaf's places.
    #[inline(always)]
    pub fn each_octet<S: Simd>(self, simd: S, first_met: u64, betas: &Betas, mut take: impl FnMut(usize, Octet)) {
        let places = self.leaf.places as usize;
        if places <= OCTET {
            return take(0, self.values::<S, 1>(simd, first_met, 0, betas)[0]);
        }
        for first in (0..places).step_by(2 * OCTET) {
            let [low, high] = self.values::<S, 2>(simd, first_met, first, betas);
            take(first / OCTET, low);
            take(first / OCTET + 1, high);
        }
    }

    /// What the leaf gives the row's places from `first` on.
    #[inline(always)]
    fn values<S: Simd, const N: usize>(self, simd: S, first_met: u64, first: usize, betas: &Betas) -> [Octet; N] {
        let (gain, loss) = (betas.row(self.failures(), (1, 0)), betas.row(self.failures(), (0, 1)));
        let (word, stakes) = (if LONG { first / WORD } else { 0 }, &self.program.stakes[..]);
        let failed = &self.program.failed[word][..stakes.len()];
        let members = |set: u32, octet: usize| {
            f64x8::load_array_ref(simd, &MEMBERS[usize::from((set >> (first % WORD + octet * OCTET)) as u8)].0)
        };
        let (mut gains, mut lost) = ([f64x8::splat(simd, 0.0); N], 0.0);
        self.each_met(
            simd,
            first_met,
            #[inline(always)]
            |group, gaining| {
                let stake = stakes[group];
                lost -= stake * loss[gaining];
                for (octet, gains) in gains.iter_mut().enumerate() {
                    *gains = members(failed[group], octet).mul_add(stake * gain[gaining], *gains);
                }
            },
        );
        let mut values = [Octet([0.0; OCTET]); N];
        for (octet, values) in values.iter_mut().enumerate() {
            values.0 = members(self.failed(word), octet).mul_add(lost, gains[octet]).to_array();
        }
        values
    }

    /// Adds what the leaf gives the row's pairs to one lane of their sums.
    #[inline(always)]
    pub fn credit_pairs<S: Simd>(
        self,
        simd: S,
        betas: &Betas,
        involved: &mut Vec<usize>,
        lane: usize,
        sums: &mut [Lanes],
    ) {
        let (program, places, losing) = (self.program, self.leaf.places as usize, self.failures());
        let slots = &program.slots[self.leaf.slots as usize + places..][..places * places];
        let places_in = |word: usize, set: u32| ones(set.into()).map(move |bit| word * WORD + bit);
        involved.clear();
        involved.extend((0..self.words()).flat_map(|word| places_in(word, self.failed(word))));
        self.each_met(
            simd,
            self.first_met(simd),
            #[inline(always)]
            |group, gaining| {
                involved.truncate(losing);
                involved.extend((0..self.words()).flat_map(|word| places_in(word, program.failed[word][group])));
                let half = |less| program.stakes[group] / 2.0 * betas.row(losing, less)[gaining];
                let by_losers = [half((2, 0)), -half((1, 1)), half((0, 2))];
                for (first, &place) in involved.iter().enumerate() {
                    for (second, &other) in involved[..first].iter().enumerate() {
                        let losers = usize::from(first < losing) + usize::from(second < losing);
                        sums[slots[place * places + other] as usize][lane] += by_losers[losers];
                    }
                }
            },
        );
    }
}
