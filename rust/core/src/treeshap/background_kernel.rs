//! Runs a [`BackgroundProgram`] on a band of rows.
//!
//! In a deep tree, few rows meet any group at a leaf, and those fail few distinct sets. So the rows
//! are sifted first, and each set that is left is worked out once.

use fearless_simd::{f64x8, prelude::*};

use super::background::{BackgroundProgram, Leaf};
use super::failing::Sets;
use super::grouping::Cells;
use super::meeting::{Betas, Meeting, OCTET, Octet};
use super::program::Sums;
use super::routing::Band;
use crate::Result;
use crate::parallel::Progress;
use crate::vectors::{BLOCK, Lanes, first_rows, grown, rows_where};

/// The most blocks that go through a program together.
pub const BAND_BLOCKS: usize = 32;
/// This many rows of a block are listed before looking whether there are more.
const LISTED_AT_ONCE: usize = 8;

#[derive(Default)]
pub struct BandScratch {
    sets: Vec<u32>,
    leaf: LeafScratch,
    tallies: Tallies,
}

#[derive(Default)]
struct LeafScratch {
    /// The rows that may meet the leaf's groups, and their sets.
    rows: Vec<u32>,
    sets: Vec<u32>,
    cells: Cells,
    /// For each cell in use: the first groups that its rows meet.
    met: Vec<u64>,
    /// By octet and cell: what the leaf gives the cell's rows.
    values: Vec<Octet>,
    involved: Vec<usize>,
    betas: Betas,
}

impl BackgroundProgram {
    /// Long sets get a shorter band, so that they take no more memory.
    pub fn band_blocks(&self) -> usize {
        BAND_BLOCKS.div_ceil(self.words::<true>())
    }

    #[inline(always)]
    pub fn run_band<S: Simd, const LONG: bool>(
        &self,
        simd: S,
        band: Band,
        scratch: &mut BandScratch,
        mut sums: Sums,
        progress: &Progress,
    ) -> Result<()> {
        let mut sets = Sets::new(&mut scratch.sets, self.registers, self.words::<LONG>(), band.rows);
        scratch.leaf.betas.cover(self.most_places);
        scratch.tallies.start(band.rows, self.most_places);
        for (forks, leaves) in self.stretches() {
            progress.check()?;
            sets.pass(simd, &self.forks[forks], band);
            for leaf in &self.leaves[leaves] {
                scratch.tallies.assign(&self.slots[leaf.slots as usize..][..leaf.places as usize], &mut sums);
                self.credit::<S, LONG>(simd, leaf, &sets, (&mut scratch.leaf, &mut scratch.tallies), &mut sums);
            }
        }
        scratch.tallies.finish(&mut sums);
        Ok(())
    }

    /// Values go to the tallies, and pairs straight to the sums.
    #[inline(always)]
    fn credit<S: Simd, const LONG: bool>(
        &self,
        simd: S,
        leaf: &Leaf,
        sets: &Sets,
        (scratch, tallies): (&mut LeafScratch, &mut Tallies),
        sums: &mut Sums,
    ) {
        let (own, stride, betas) = (sets.of(leaf.register), sets.lanes(), &scratch.betas);
        let sieves = &self.sieves[leaf.sieves.start as usize..leaf.sieves.end as usize];
        let rows = sift(simd, sieves, &own[..stride], tallies.rows, &mut scratch.rows);
        // On long paths hardly any two rows fail the same set, so a row's number stands for its set.
        let (keys, bits) =
            if LONG { (rows, stride.ilog2() + 1) } else { (gather(own, rows, &mut scratch.sets), leaf.places) };
        let meeting = |key| {
            let set = std::slice::from_ref(key);
            Meeting::<LONG> { program: self, leaf, set: if LONG { &own[set[0] as usize..] } else { set }, stride }
        };
        let (cell_of, used) = scratch.cells.fill(simd, keys, bits);
        let (octets, cells) = ((leaf.places as usize).div_ceil(OCTET), Cells::bound(keys.len(), bits));
        let (met, values) = (grown(&mut scratch.met, used.len()), grown(&mut scratch.values, (octets + 1) * cells));
        for (met, (_, key)) in met.iter_mut().zip(used) {
            *met = meeting(key).first_met(simd);
        }
        for (&met, (cell, key)) in met.iter().zip(used) {
            meeting(key).each_octet(
                simd,
                met,
                betas,
                #[inline(always)]
                |octet, found| values[octet * cells + *cell as usize] = found,
            );
        }
        for octet in 0..octets {
            let (tallies, values) = (&mut tallies.octets[octet * tallies.rows..], &values[octet * cells..]);
            for (&row, &cell) in rows.iter().zip(cell_of) {
                let (tally, values) = (&mut tallies[row as usize].0, &values[cell as usize].0);
                *tally = (f64x8::load_array_ref(simd, tally) + f64x8::load_array_ref(simd, values)).to_array();
            }
        }
        for (&row, key) in rows.iter().zip(if self.has_pairs { keys } else { &[] }) {
            let (block, lane) = (row as usize / BLOCK, row as usize % BLOCK);
            meeting(key).credit_pairs(simd, betas, &mut scratch.involved, lane, sums.skip(block).lanes);
        }
    }
}

/// Lists those of the first rows whose set shares no place with one of the sieves.
#[inline(always)]
fn sift<'a, S: Simd>(simd: S, sieves: &[u32], sets: &[u32], rows: usize, list: &'a mut Vec<u32>) -> &'a [u32] {
    let (list, mut count) = (grown(list, rows + LISTED_AT_ONCE), 0);
    let mut masks = [0; BAND_BLOCKS];
    for (mask, sets) in masks.iter_mut().zip(sets.as_chunks::<BLOCK>().0) {
        let mut shared = Lanes([u32::MAX; BLOCK]);
        for &sieve in sieves {
            shared.combine(
                &Lanes(*sets),
                #[inline(always)]
                |least, own| least.min(own & sieve),
            );
        }
        *mask = rows_where(
            simd,
            &shared,
            #[inline(always)]
            |shared| shared.simd_eq(0),
        );
    }
    for (first, mask) in (0..rows).step_by(BLOCK).zip(masks) {
        let (mut left, mut listed) = (mask & first_rows(rows - first), count);
        count += left.count_ones() as usize;
        loop {
            for row in &mut list[listed..][..LISTED_AT_ONCE] {
                *row = first as u32 + left.trailing_zeros();
                left &= left.wrapping_sub(1);
            }
            listed += LISTED_AT_ONCE;
            if listed >= count {
                break;
            }
        }
    }
    &list[..count]
}

/// Kept out of vector code, whose gathers are slower.
#[inline(never)]
fn gather<'a>(sets: &[u32], rows: &[u32], found: &'a mut Vec<u32>) -> &'a [u32] {
    let found = grown(found, rows.len());
    found.iter_mut().zip(rows).for_each(|(set, &row)| *set = sets[row as usize]);
    found
}

/// What each row's places have been given since they last changed their players.
#[derive(Default)]
struct Tallies {
    /// By octet and row. All zero between runs.
    octets: Vec<Octet>,
    /// By place.
    slots: Vec<u32>,
    rows: usize,
}

impl Tallies {
    fn start(&mut self, rows: usize, places: usize) {
        grown(&mut self.octets, places.div_ceil(OCTET) * rows);
        self.rows = rows;
    }

    /// Moves a place's tallies to its slot.
    #[inline(never)]
    fn settle(&mut self, place: usize, sums: &mut Sums) {
        for (block, octets) in self.octets[place / OCTET * self.rows..][..self.rows].chunks_mut(BLOCK).enumerate() {
            for (sum, octet) in sums.skip(block).lanes[self.slots[place] as usize].iter_mut().zip(octets) {
                *sum += std::mem::take(&mut octet.0[place % OCTET]);
            }
        }
    }

    fn finish(&mut self, sums: &mut Sums) {
        (0..self.slots.len()).for_each(|place| self.settle(place, sums));
        self.slots.clear();
    }

    /// Gives the first places these slots.
    #[inline(always)]
    fn assign(&mut self, slots: &[u32], sums: &mut Sums) {
        for (place, &slot) in slots.iter().enumerate() {
            if place == self.slots.len() {
                self.slots.push(slot);
            } else if self.slots[place] != slot {
                self.settle(place, sums);
                self.slots[place] = slot;
            }
        }
    }
}
