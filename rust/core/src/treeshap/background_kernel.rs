//! Runs a [`BackgroundProgram`] on a block, with a leaf's places in the vector lanes.
//!
//! Where a group fails `a` players and a row fails `c` others, each of the `a` gains
//! `B(a - 1, c)` of the stake and each of the `c` loses `B(a, c - 1)`, with
//! `B(a, c) = a! c! / (a + c + 1)!`. Pairs get half of the same with both players taken out.

use std::ops::Range;

use fearless_simd::{f64x8, prelude::*, u32x16};

use super::background::{BackgroundProgram, CACHE_BITS, Hash, Leaf, SETS_AT_ONCE, WORD};
use crate::vectors::{BLOCK, ByRow, Lanes, add_turned, first_rows, ones, rows_where};

/// Places in a vector.
const OCTET: usize = 8;
/// In a block of more rows than this, it pays to find the rows that meet any group before taking them one by one.
const SIFTED_ROWS: usize = 16;

/// Beyond this many entries, or vectors of values, a program's memory would not stay in cache.
pub const MOST_REMEMBERED: usize = 1 << 16;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Octet([f64; OCTET]);

/// For each set of eight places, a one for each of its members.
static MEMBERS: [Octet; 1 << OCTET] = {
    let (mut members, mut at) = ([Octet([0.0; OCTET]); 1 << OCTET], 0);
    while at < OCTET << OCTET {
        members[at / OCTET].0[at % OCTET] = ((at / OCTET) >> (at % OCTET) & 1) as f64;
        at += 1;
    }
    members
};

#[derive(Default)]
pub struct BackgroundScratch {
    /// By register and word: the places that each row fails.
    sets: Vec<Lanes<u32>>,
    /// A stretch's leaves, each with the rows that may meet one of its groups.
    visits: Vec<(u32, u64)>,
    involved: Vec<usize>,
    betas: Betas,
    memory: Memory,
}

/// What a leaf gives a row depends only on the set that the row fails, so a small program works each out once.
#[derive(Default)]
struct Memory {
    /// Each leaf's cache, by a hash of the set: the latest set with that hash, and where its values start.
    entries: Vec<(u32, u32)>,
    /// The first few are zeros, and an entry that starts there is empty.
    values: Vec<Octet>,
}

impl Memory {
    const BLANKS: usize = WORD / OCTET;

    fn forget(&mut self) {
        self.entries.fill((0, 0));
        self.values.resize(Self::BLANKS, Octet([0.0; OCTET]));
    }
}

/// One octet of what a leaf gives each row.
struct Recalled<'a> {
    values: &'a [Octet],
    starts: &'a Lanes<u32>,
}

impl<S: Simd> ByRow<S> for Recalled<'_> {
    #[inline(always)]
    fn vectors<const N: usize>(&self, simd: S, start: usize) -> [f64x8<S>; N] {
        let mut vectors = [f64x8::splat(simd, 0.0); N];
        for (vector, &at) in vectors.iter_mut().zip(&self.starts[start..start + N]) {
            *vector = f64x8::load_array_ref(simd, &self.values[at as usize].0);
        }
        vectors
    }
}

/// `B(a, c)`, with zeros for arguments of -1 and -2.
#[derive(Default)]
struct Betas {
    side: usize,
    /// By `c + 2` and `a + 2`.
    values: Vec<f64>,
}

impl Betas {
    fn new(places: usize) -> Self {
        let side = places + 3;
        let mut values = vec![0.0; side * side];
        for (c, row) in values.chunks_exact_mut(side).skip(2).enumerate() {
            let mut beta = 1.0 / (c + 1) as f64;
            for (a, value) in row[2..].iter_mut().enumerate() {
                *value = beta;
                beta *= (a + 1) as f64 / (a + c + 2) as f64;
            }
        }
        Self { side, values }
    }

    /// `B(a - less.0, c - less.1)` by `a`.
    #[inline(always)]
    fn row(&self, c: usize, less: (usize, usize)) -> &[f64] {
        &self.values[(c + 2 - less.1) * self.side + 2 - less.0..][..self.side - 2]
    }
}

/// One row at one leaf.
#[derive(Clone, Copy)]
struct Meeting<'a> {
    /// By word.
    sets: &'a [Lanes<u32>],
    row: usize,
    leaf: &'a Leaf,
}

impl Meeting<'_> {
    #[inline(always)]
    fn failed(self, word: usize) -> u32 {
        self.sets[word][self.row % BLOCK]
    }

    #[inline(always)]
    fn failures(self) -> usize {
        (0..self.sets.len()).map(|word| self.failed(word).count_ones() as usize).sum()
    }
}

impl BackgroundProgram {
    #[inline(always)]
    pub fn run<S: Simd>(
        &self,
        simd: S,
        rows: usize,
        lefts: &[u64],
        scratch: &mut BackgroundScratch,
        sums: &mut [Lanes],
    ) {
        scratch.reserve(self);
        // Constant arguments let the compiler drop the loops over words and vectors from the common cases.
        match (self.words, rows) {
            (1, 1) => self.run_stretches(simd, 1, 1, lefts, scratch, sums),
            (1, _) => self.run_stretches(simd, 1, rows, lefts, scratch, sums),
            (words, _) => self.run_stretches(simd, words, rows, lefts, scratch, sums),
        }
    }

    #[inline(always)]
    fn run_stretches<S: Simd>(
        &self,
        simd: S,
        words: usize,
        rows: usize,
        lefts: &[u64],
        scratch: &mut BackgroundScratch,
        sums: &mut [Lanes],
    ) {
        let BackgroundScratch { sets, visits, involved, betas, memory } = scratch;
        let remembers = !memory.entries.is_empty();
        if memory.values.len() > MOST_REMEMBERED {
            memory.forget();
        }
        sets[..words].fill(Lanes::default());
        for (forks, leaves) in self.stretches() {
            if rows <= S::u32s::LEN {
                self.run_forks(simd, forks, words, lefts, S::u32s::LEN, sets);
            } else {
                self.run_forks(simd, forks, words, lefts, BLOCK, sets);
            }
            let meeting = |leaf: usize, row| {
                let leaf = &self.leaves[leaf];
                Meeting { sets: &sets[leaf.register as usize * words..][..words], row, leaf }
            };
            visits.resize(visits.len().max(leaves.len()), (0, 0));
            let mut count = 0;
            for leaf in leaves {
                let met = if remembers { first_rows(rows) } else { self.sift(simd, meeting(leaf, 0), rows) };
                visits[count] = (leaf as u32, met);
                count += usize::from(met != 0);
            }
            for (leaf, met) in visits[..count].iter().map(|&(leaf, met)| (leaf as usize, met)) {
                if remembers {
                    self.recall(simd, meeting(leaf, 0), rows, betas, memory, sums);
                } else {
                    self.credit(simd, meeting(leaf, 0), met, betas, sums);
                }
                for row in ones(if self.has_pairs { met } else { 0 }) {
                    self.credit_pairs(simd, meeting(leaf, row), betas, involved, sums);
                }
            }
        }
    }

    /// Of the first rows, at least those that meet some group of a leaf.
    #[inline(always)]
    fn sift<S: Simd>(&self, simd: S, first: Meeting, rows: usize) -> u64 {
        let groups = first.leaf.groups.start as usize..first.leaf.groups.end as usize;
        if rows == 1 && groups.len() <= SETS_AT_ONCE {
            return (self.met(simd, first, groups) != 0).into();
        }
        if rows <= SIFTED_ROWS {
            return first_rows(rows);
        }
        let mut shared = Lanes([u32::MAX; BLOCK]);
        for &failed in &self.failed[0][groups] {
            shared.combine(
                &first.sets[0],
                #[inline(always)]
                |least, own| least.min(own & failed),
            );
        }
        rows_where(
            simd,
            &shared,
            #[inline(always)]
            |shared| shared.simd_eq(0),
        ) & first_rows(rows)
    }

    /// Among up to 64 groups, those that fail no place that the row fails.
    #[inline(always)]
    fn met<S: Simd>(&self, simd: S, meeting: Meeting, groups: Range<usize>) -> u64 {
        let (mut met, mut done) = (0, 0);
        loop {
            let mut shared = u32x16::splat(simd, 0);
            for (word, failed) in self.failed[..meeting.sets.len()].iter().enumerate() {
                shared |=
                    u32x16::from_slice(simd, &failed[groups.start + done..][..SETS_AT_ONCE]) & meeting.failed(word);
            }
            met |= shared.simd_eq(0).to_bitmask() << done;
            done += SETS_AT_ONCE;
            if done >= groups.len() {
                return met & first_rows(groups.len());
            }
        }
    }

    /// Calls `visit` with each group that the row meets, and the number of places that this group fails.
    #[inline(always)]
    fn each_met<S: Simd>(&self, simd: S, meeting: Meeting, mut visit: impl FnMut(usize, usize)) {
        let (mut first, end) = (meeting.leaf.groups.start as usize, meeting.leaf.groups.end as usize);
        while first < end {
            for group in ones(self.met(simd, meeting, first..end.min(first + BLOCK))).map(|at| first + at) {
                visit(group, (0..meeting.sets.len()).map(|word| self.failed[word][group].count_ones() as usize).sum());
            }
            first += BLOCK;
        }
    }

    /// Credits some rows at the leaf of `first`.
    #[inline(always)]
    fn credit<S: Simd>(&self, simd: S, first: Meeting, rows: u64, betas: &Betas, sums: &mut [Lanes]) {
        let slots = self.slots_of(first.leaf);
        for row in ones(rows) {
            self.each_octet(
                simd,
                Meeting { row, ..first },
                betas,
                #[inline(always)]
                |octet, values| {
                    for (&slot, value) in slots.iter().skip(octet * OCTET).zip(values.0) {
                        sums[slot as usize][row] += value;
                    }
                },
            );
        }
    }

    /// The same for a block's first rows, with each set worked out only once.
    #[inline(always)]
    fn recall<S: Simd>(
        &self,
        simd: S,
        first: Meeting,
        rows: usize,
        betas: &Betas,
        memory: &mut Memory,
        sums: &mut [Lanes],
    ) {
        let (hash, sets) = (Hash::new(first.leaf.places as usize, CACHE_BITS), &first.sets[0]);
        let (entries, mut starts) = (&mut memory.entries[first.leaf.first_entry..], Lanes::<u32>::default());
        look_up(entries, hash, &sets[..rows], &mut starts);
        for row in ones(
            first_rows(rows)
                & rows_where(
                    simd,
                    &starts,
                    #[inline(always)]
                    |starts| starts.simd_eq(0),
                ),
        ) {
            let entry = &mut entries[hash.of(sets[row])];
            if entry.0 != sets[row] || entry.1 == 0 {
                *entry = (sets[row], memory.values.len() as u32);
                self.each_octet(
                    simd,
                    Meeting { row, ..first },
                    betas,
                    #[inline(always)]
                    |_, values| memory.values.push(values),
                );
            }
            starts[row] = entry.1;
        }
        for (octet, slots) in self.slots_of(first.leaf).chunks(OCTET).enumerate() {
            add_turned(simd, rows, slots, sums, Recalled { values: &memory.values[octet..], starts: &starts });
        }
    }

    #[inline(always)]
    fn slots_of(&self, leaf: &Leaf) -> &[u32] {
        &self.slots[leaf.slots as usize..][..leaf.places as usize]
    }

    /// Hands over what a leaf gives a row, eight places at a time.
    #[inline(always)]
    fn each_octet<S: Simd>(&self, simd: S, meeting: Meeting, betas: &Betas, mut take: impl FnMut(usize, Octet)) {
        let places = meeting.leaf.places as usize;
        if places <= OCTET {
            return take(0, self.values::<S, 1>(simd, meeting, 0, betas)[0]);
        }
        for first in (0..places).step_by(2 * OCTET) {
            let [low, high] = self.values::<S, 2>(simd, meeting, first, betas);
            take(first / OCTET, low);
            take(first / OCTET + 1, high);
        }
    }

    /// What a leaf gives a row's places from `first` on.
    #[inline(always)]
    fn values<S: Simd, const N: usize>(&self, simd: S, meeting: Meeting, first: usize, betas: &Betas) -> [Octet; N] {
        let (gain, loss) = (betas.row(meeting.failures(), (1, 0)), betas.row(meeting.failures(), (0, 1)));
        let (word, failed) = (first / WORD, &self.failed[first / WORD][..self.stakes.len()]);
        let members = |set: u32, octet: usize| {
            f64x8::load_array_ref(simd, &MEMBERS[usize::from((set >> (first % WORD + octet * OCTET)) as u8)].0)
        };
        let (mut gains, mut lost) = ([f64x8::splat(simd, 0.0); N], 0.0);
        self.each_met(
            simd,
            meeting,
            #[inline(always)]
            |group, gaining| {
                let stake = self.stakes[group];
                lost -= stake * loss[gaining];
                for (octet, gains) in gains.iter_mut().enumerate() {
                    *gains = members(failed[group], octet).mul_add(stake * gain[gaining], *gains);
                }
            },
        );
        let mut values = [Octet([0.0; OCTET]); N];
        for (octet, values) in values.iter_mut().enumerate() {
            values.0 = members(meeting.failed(word), octet).mul_add(lost, gains[octet]).to_array();
        }
        values
    }

    #[inline(always)]
    fn credit_pairs<S: Simd>(
        &self,
        simd: S,
        meeting: Meeting,
        betas: &Betas,
        involved: &mut Vec<usize>,
        sums: &mut [Lanes],
    ) {
        let (places, losing) = (meeting.leaf.places as usize, meeting.failures());
        let slots = &self.slots[meeting.leaf.slots as usize + places..][..places * places];
        let places_in = |word: usize, set: u32| ones(set.into()).map(move |bit| word * WORD + bit);
        involved.clear();
        involved.extend((0..self.words).flat_map(|word| places_in(word, meeting.failed(word))));
        self.each_met(
            simd,
            meeting,
            #[inline(always)]
            |group, gaining| {
                involved.truncate(losing);
                involved.extend((0..self.words).flat_map(|word| places_in(word, self.failed[word][group])));
                let half = |less| self.stakes[group] / 2.0 * betas.row(losing, less)[gaining];
                let by_losers = [half((2, 0)), -half((1, 1)), half((0, 2))];
                for (first, &place) in involved.iter().enumerate() {
                    for (second, &other) in involved[..first].iter().enumerate() {
                        let losers = usize::from(first < losing) + usize::from(second < losing);
                        sums[slots[place * places + other] as usize][meeting.row] += by_losers[losers];
                    }
                }
            },
        );
    }
}

/// Where each set's values start, or zero. Kept out of vector code, whose gathers are slower.
#[inline(never)]
fn look_up(entries: &[(u32, u32)], hash: Hash, sets: &[u32], starts: &mut Lanes<u32>) {
    for (start, &set) in starts.iter_mut().zip(sets) {
        let entry = entries[hash.of(set)];
        *start = std::hint::select_unpredictable(entry.0 == set, entry.1, 0);
    }
}

impl BackgroundScratch {
    /// To be called before a program's first block.
    pub fn start(&mut self, program: &BackgroundProgram, rows: usize) {
        let remembers = program.words == 1 && rows > SIFTED_ROWS && program.entries <= MOST_REMEMBERED;
        self.memory.entries.resize(if remembers { program.entries } else { 0 }, (0, 0));
        self.memory.forget();
    }

    fn reserve(&mut self, program: &BackgroundProgram) {
        self.sets.resize(self.sets.len().max(program.registers * program.words), Lanes::default());
        if self.betas.side < program.most_places + 3 {
            self.betas = Betas::new(program.most_places);
        }
    }
}
