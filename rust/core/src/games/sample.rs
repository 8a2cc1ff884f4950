//! Random orders and coalitions.
//!
//! They use only the raw output of Xoshiro256++, so a seed means the same in every release.

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use rustc_hash::FxHashSet;

use crate::Result;
use crate::error::require;

pub struct Sampler(Xoshiro256PlusPlus);

impl Sampler {
    /// A stream that depends on every word of the key.
    pub fn new(key: &[u64]) -> Self {
        let stir = |state: u64, word: &u64| Xoshiro256PlusPlus::seed_from_u64(state ^ word).next_u64();
        Self(Xoshiro256PlusPlus::seed_from_u64(key.iter().fold(0, stir)))
    }

    pub fn word(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// In `[0, 1)`.
    pub fn uniform(&mut self) -> f64 {
        (self.0.next_u64() >> 11) as f64 / (1_u64 << 53) as f64
    }

    fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.0.next_u64()) * bound as u128) >> 64) as usize
    }

    /// Fills `order` with a random permutation of its indexes.
    pub fn permutation(&mut self, order: &mut [u32]) {
        for next in 0..order.len() {
            let at = self.below(next + 1);
            order[next] = order[at];
            order[at] = next as u32;
        }
    }

    /// Distinct coalitions, `counts[s - 1]` of each size `s`, as rows of flags. No two are each
    /// other's complement, because coalitions of half the players all hold player 0.
    pub fn coalitions(&mut self, players: usize, counts: &[usize]) -> Result<Vec<bool>> {
        require!(counts.len() <= players / 2, Input, "sizes run from 1 to half the players");
        let mut members = Vec::new();
        let mut available = 1.0;
        for (size, &count) in (1..).zip(counts) {
            available *= (players + 1 - size) as f64 / size as f64;
            let fixed = usize::from(2 * size == players);
            require!(
                count as f64 <= available.round() / (1 + fixed) as f64,
                Input,
                "there are not {count} coalitions of size {size}"
            );
            let mut seen = FxHashSet::default();
            let mut order: Vec<usize> = (0..players).collect();
            while seen.len() < count {
                (fixed..size).for_each(|next| order.swap(next, next + self.below(players - next)));
                let mut flags = vec![false; players];
                order[..size].iter().for_each(|&player| flags[player] = true);
                if !seen.contains(&flags) {
                    members.extend_from_slice(&flags);
                    seen.insert(flags);
                }
            }
        }
        Ok(members)
    }
}
