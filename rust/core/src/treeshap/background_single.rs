//! Runs a [`BackgroundProgram`] on one row.

use fearless_simd::prelude::*;

use super::background::{BackgroundProgram, Leaf};
use super::failing;
use super::meeting::{Betas, Meeting, OCTET};
use super::routing::Band;
use crate::vectors::{BLOCK, Lanes, grown};

#[derive(Default)]
pub struct RowScratch {
    /// By register and word.
    sets: Vec<u32>,
    /// A stretch's leaves at which the row may meet a group, each with the first groups that it meets.
    visits: Vec<(u32, u64)>,
    involved: Vec<usize>,
    betas: Betas,
}

impl BackgroundProgram {
    /// The row is one of the band's first block.
    #[inline(always)]
    pub fn run_row<S: Simd, const LONG: bool>(
        &self,
        simd: S,
        (band, row): (Band, usize),
        scratch: &mut RowScratch,
        sums: &mut [Lanes],
    ) {
        let (RowScratch { sets, visits, involved, betas }, words) = (scratch, self.words::<LONG>());
        let sets = grown(sets, self.registers * words);
        sets[failing::ROOT as usize * words..][..words].fill(0);
        betas.cover(self.most_places);
        for (forks, leaves) in self.stretches() {
            failing::pass_one(&self.forks[forks], band, row, words, sets);
            let set_at = |leaf: &Leaf| &sets[leaf.register as usize * words..];
            let meeting = |leaf| Meeting::<LONG> { program: self, leaf, set: set_at(leaf), stride: 1 };
            let (visits, leaves, mut count) = (grown(visits, leaves.len()), &self.leaves[leaves], 0);
            for (at, leaf) in (0..).zip(leaves) {
                let met = meeting(leaf).first_met(simd);
                visits[count] = (at, met);
                count += usize::from((met != 0) | (leaf.groups.len() > BLOCK));
            }
            for &(at, met) in &visits[..count] {
                let leaf = &leaves[at as usize];
                meeting(leaf).each_octet(
                    simd,
                    met,
                    betas,
                    #[inline(always)]
                    |octet, values| {
                        // Slots past the leaf's own get zeros, which spares a loop of unknown length.
                        let slots = &self.slots[leaf.slots as usize + octet * OCTET..][..OCTET];
                        slots.iter().zip(values.0).for_each(|(&slot, value)| sums[slot as usize][row % BLOCK] += value);
                    },
                );
                if self.has_pairs {
                    meeting(leaf).credit_pairs(simd, betas, involved, row, sums);
                }
            }
        }
    }
}
