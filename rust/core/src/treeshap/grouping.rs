//! The distinct sets that rows fail at a leaf, and the smallest among them.

use fearless_simd::{prelude::*, u32x8};

use crate::vectors::{BLOCK, grown, take_marks};

/// Sets of up to this many places are told apart without fail. Those of more are hashed to as many bits.
pub const HASH_BITS: u32 = 12;
const GOLDEN_RATIO: u32 = 0x9E37_79B1;
/// Neighbouring rows often fail the same set, and each sum would wait for the one before.
pub const INTERLEAVED_SUMS: usize = 4;
/// Each sieve takes a pass over the sets, so those that are left after this many all become sieves.
const SEARCHED_SIEVES: usize = 24;

/// Gives equal sets one cell, without a branch that depends on them. A clash of hashes only adds cells.
#[derive(Default)]
pub struct Cells {
    /// By hash: one while some set has it, and else zero.
    marks: Vec<u8>,
    /// By hash: the last set that had it.
    owners: Vec<u32>,
    /// By position.
    cells: Vec<u32>,
    /// Each cell that is in use, with its set.
    used: Vec<(u32, u32)>,
}

impl Cells {
    /// The cells of this many sets are all below this number.
    pub fn bound(sets: usize, places: u32) -> usize {
        if places <= HASH_BITS { 1 << places } else { (1 << HASH_BITS) + sets }
    }

    /// Each set's cell, and the cells that are in use with their sets. No set has more bits than `places`.
    #[inline(always)]
    pub fn fill<'a, S: Simd>(&'a mut self, simd: S, sets: &'a [u32], places: u32) -> (&'a [u32], &'a [(u32, u32)]) {
        let Self { marks, owners, cells, used } = self;
        let marks = grown(marks, 1 << HASH_BITS);
        used.clear();
        if places <= HASH_BITS {
            for &set in sets {
                marks[set as usize % (1 << HASH_BITS)] = 1;
            }
            take_marks(simd, &mut marks[..BLOCK.max(1 << places)], |cell| used.push((cell as u32, cell as u32)));
            return (sets, used);
        }
        let hash = |set: u32| (set.wrapping_mul(GOLDEN_RATIO) >> (u32::BITS - HASH_BITS)) as usize;
        let (owners, cells) = (grown(owners, 1 << HASH_BITS), grown(cells, sets.len()));
        for &set in sets {
            (marks[hash(set)], owners[hash(set)]) = (1, set);
        }
        take_marks(simd, marks, |cell| used.push((cell as u32, owners[cell])));
        for (at, &set) in sets.iter().enumerate() {
            cells[at] = hash(set) as u32;
            if owners[hash(set)] != set {
                cells[at] = Self::bound(at, places) as u32;
                used.push((cells[at], set));
            }
        }
        (cells, used)
    }
}

/// Adds each row's weight to one of the sums of its cell.
#[inline(always)]
pub fn add_weights(cells: &[u32], weights: &[f64], sums: &mut [[f64; INTERLEAVED_SUMS]]) {
    for row in 0..cells.len().min(weights.len()) {
        sums[cells[row] as usize][row % INTERLEAVED_SUMS] += weights[row];
    }
}

#[derive(Default)]
pub struct Grouper {
    cells: Cells,
    /// By cell, and zero between calls.
    sums: Vec<[f64; INTERLEAVED_SUMS]>,
    /// The sets that no sieve stands for yet. The others are full.
    unsifted: Vec<u32>,
}

impl Grouper {
    /// Adds each group's set and weight to the lists.
    #[inline(always)]
    pub fn group<S: Simd>(
        &mut self,
        simd: S,
        (sets, weights): (&[u32], &[f64]),
        places: u32,
        groups: (&mut Vec<u32>, &mut Vec<f64>),
    ) {
        let (cells, used) = self.cells.fill(simd, sets, places);
        let sums = grown(&mut self.sums, Cells::bound(sets.len(), places));
        add_weights(cells, weights, sums);
        groups.0.extend(used.iter().map(|&(_, set)| set));
        groups.1.extend(used.iter().map(|&(cell, _)| std::mem::take(&mut sums[cell as usize]).iter().sum::<f64>()));
    }

    /// Adds some of the sets, among which each of the others has a subset.
    #[inline(always)]
    pub fn add_sieves<S: Simd>(&mut self, simd: S, sets: &[u32], sieves: &mut Vec<u32>) {
        const FULL: u32 = u32::MAX;
        self.unsifted.clear();
        self.unsifted.extend_from_slice(sets);
        self.unsifted.extend([FULL; 7]);
        let unsifted = self.unsifted.as_chunks_mut::<8>().0;
        // The least as a number has no other as its subset.
        let mut least = sets.iter().copied().fold(FULL, u32::min);
        for _ in 0..SEARCHED_SIEVES {
            sieves.push(least);
            let mut next = u32x8::splat(simd, FULL);
            for sets in &mut *unsifted {
                let own = u32x8::load_array_ref(simd, sets);
                let kept = (own & least).simd_eq(least).select(u32x8::splat(simd, FULL), own);
                (*sets, next) = (kept.to_array(), next.min(kept));
            }
            least = next.reduce_min();
            if least == FULL {
                return;
            }
        }
        sieves.extend(self.unsifted.iter().filter(|&&set| set != FULL));
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;
    use crate::ensemble::random::pick;
    use crate::games::sample::Sampler;
    use crate::vectors::levels;

    fn random_sets(places: u32, count: usize) -> Vec<u32> {
        let random = &mut Sampler::new(&[places.into()]);
        (0..count).map(|_| (0..places).fold(0, |set, _| set << 1 | pick(random, 2) as u32)).collect()
    }

    #[test]
    fn each_set_gets_a_cell_that_holds_it() {
        let mut cells = Cells::default();
        for (places, (name, level)) in [1, 7, 12, 13, 32, 3].into_iter().zip(levels().into_iter().cycle()) {
            let sets = random_sets(places, 3000);
            let (cell_of, used) = dispatch!(level, simd => { let (of, used) = cells.fill(simd, &sets, places); (of.to_vec(), used.to_vec()) });
            for (&set, &cell) in sets.iter().zip(&cell_of) {
                let held: Vec<_> = used.iter().filter(|own| own.0 == cell).collect();
                assert_eq!(held, [&(cell, set)], "{name}");
            }
            assert!(
                used.iter()
                    .all(|&(cell, _)| cell_of.contains(&cell) && (cell as usize) < Cells::bound(sets.len(), places))
            );
        }
    }

    #[test]
    fn each_set_has_a_sieve_as_its_subset() {
        for sets in [random_sets(3, 5), random_sets(8, 100), random_sets(32, 300), vec![u32::MAX]] {
            for (name, level) in levels() {
                let mut sieves = Vec::new();
                dispatch!(level, simd => Grouper::default().add_sieves(simd, &sets, &mut sieves));
                assert!(sieves.iter().all(|sieve| sets.contains(sieve)), "{name}");
                assert!(sets.iter().all(|set| sieves.iter().any(|sieve| sieve & !set == 0)), "{name}");
            }
        }
    }
}
