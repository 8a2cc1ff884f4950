//! Compiles a tree for the interventional game.
//!
//! At a leaf, a row fails the players whose splits it does not all follow. A mix of a row and a
//! background row reaches the leaf exactly when the row supplies the players that the background
//! row fails, and the other way round. So only the two sets matter, they must be disjoint, and
//! background rows that fail the same set merge into one group.

use std::ops::Range;

use super::layout::Layout;
use super::program::Weighted;
use super::shape::{Child, Edge, Shape, Visit, last_edges, taking};
use crate::Result;
use crate::parallel::Progress;
use crate::vectors::{BLOCK, first_rows, ones};

pub enum Step {
    Enter {
        split: u32,
        side: u8,
        place: u32,
        is_new: bool,
    },
    /// `slots` holds each place's slot, and then each pair's if they are wanted.
    Leaf {
        places: u32,
        groups: Range<u32>,
        slots: Range<u32>,
    },
    Leave {
        place: u32,
        slot: u32,
    },
}

#[derive(Default)]
pub struct BackgroundProgram {
    pub steps: Vec<Step>,
    /// For each group, `words` words with a bit for each place that it fails.
    pub failed: Vec<u64>,
    pub words: usize,
    /// For each group, its weight times its leaf's value.
    pub stakes: Vec<f64>,
    pub leaf_slots: Vec<u32>,
    pub depth: usize,
    pub distinct: usize,
    pub expected: f64,
}

/// The background rows on their way down the tree.
struct Trail<'a> {
    background: Weighted<'a>,
    blocks: usize,
    words: usize,
    /// By depth and block: the rows that follow every edge of the player that led there.
    follows: Vec<u64>,
    /// By row and word: the places that it fails.
    failed: Vec<u64>,
    /// A cache from a hash of a failed set to its latest group. A miss only repeats a group.
    recent: Vec<u32>,
}

impl BackgroundProgram {
    pub fn compile(
        shape: &Shape,
        background: Weighted,
        layout: &Layout,
        output: usize,
        progress: &Progress,
    ) -> Result<Self> {
        // A small tree needs one word whatever its paths are, which spares a walk.
        let longest = || shape.distinct_players().iter().map(|counts| counts[1] as usize).max().unwrap_or(1);
        let words = if shape.forks.len() <= 64 { 1 } else { longest().div_ceil(64) };
        let mut program = Self { words, steps: Vec::with_capacity(5 * shape.forks.len()), ..Self::default() };
        let mut trail = Trail::new(background, program.words);
        shape.walk(|visit, path| {
            let [.., edge] = path else { return };
            let (fork, child, place) = (&shape.forks[edge.fork], shape.child(edge), edge.place as u32);
            if child == Child::Leaf(0.0) || progress.check().is_err() {
                return;
            }
            trail.toggle(path, fork.split as usize);
            if visit == Visit::Leave {
                return program.steps.push(Step::Leave { place, slot: layout.key(output, edge.player, edge.player) });
            }
            program.steps.push(Step::Enter {
                split: fork.split,
                side: edge.side as u8,
                place,
                is_new: edge.earlier.is_none(),
            });
            program.depth = program.depth.max(path.len());
            program.distinct = program.distinct.max(edge.distinct);
            if let Child::Leaf(value) = child {
                let (groups, slots) = (program.add_groups(&mut trail, value), program.add_slots(path, layout, output));
                program.steps.push(Step::Leaf { places: edge.distinct as u32, groups, slots });
            }
        });
        progress.check().map(|()| program)
    }

    fn add_groups(&mut self, trail: &mut Trail, value: f64) -> Range<u32> {
        let first = self.stakes.len();
        let shift = 64 - trail.recent.len().ilog2();
        for (failed, weight) in trail.failed.chunks_exact(self.words).zip(trail.background.weights) {
            let hash = failed.iter().fold(0_u64, |hash, word| (hash ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15));
            let recent = &mut trail.recent[(hash >> shift) as usize];
            let group = *recent as usize;
            if (first..self.stakes.len()).contains(&group)
                && failed.iter().zip(&self.failed[group * self.words..]).all(|(a, b)| a == b)
            {
                self.stakes[group] += weight * value;
            } else {
                *recent = self.stakes.len() as u32;
                self.stakes.push(weight * value);
                self.failed.extend(failed.iter().copied());
            }
        }
        let groups = self.failed[first * self.words..].chunks_exact(self.words).zip(&self.stakes[first..]);
        let reaching = groups.filter(|(failed, _)| failed.iter().all(|&word| word == 0));
        self.expected += reaching.map(|(_, stake)| stake).sum::<f64>();
        first as u32..self.stakes.len() as u32
    }

    fn add_slots(&mut self, path: &[Edge], layout: &Layout, output: usize) -> Range<u32> {
        let first = self.leaf_slots.len() as u32;
        let players: Vec<u32> = last_edges(path).into_iter().map(|at| path[at].player).collect();
        self.leaf_slots.extend(players.iter().map(|&player| layout.key(output, player, player)));
        for &player in players.iter().filter(|_| layout.wants_pairs()) {
            self.leaf_slots.extend(players.iter().map(|&other| layout.key(output, player, other)));
        }
        first..self.leaf_slots.len() as u32
    }

    pub fn slots(&mut self) -> impl Iterator<Item = &mut u32> {
        let of_steps = self.steps.iter_mut().filter_map(|step| match step {
            Step::Leave { slot, .. } => Some(slot),
            _ => None,
        });
        of_steps.chain(&mut self.leaf_slots)
    }
}

impl<'a> Trail<'a> {
    fn new(background: Weighted<'a>, words: usize) -> Self {
        let rows = background.weights.len();
        let follows: Vec<u64> = background.weights.chunks(BLOCK).map(|block| first_rows(block.len())).collect();
        let recent = vec![u32::MAX; (4 * rows).next_power_of_two().min(1 << 16)];
        Self { background, blocks: follows.len(), words, follows, failed: vec![0; rows * words], recent }
    }

    /// Flips the last edge's place for the rows that first fail it there. A second call undoes it.
    fn toggle(&mut self, path: &[Edge], split: usize) {
        let [.., edge] = path else { return };
        let (earlier, here) = (edge.earlier.map_or(0, |at| at + 1) * self.blocks, path.len() * self.blocks);
        self.follows.resize(self.follows.len().max(here + self.blocks), 0);
        for (block, (_, lefts)) in self.background.rows.blocks().enumerate() {
            let (open, takes) = (self.follows[earlier + block], taking(edge.side, lefts[split]));
            self.follows[here + block] = open & takes;
            for row in ones(open & !takes) {
                self.failed[(block * BLOCK + row) * self.words + edge.place / 64] ^= 1 << (edge.place % 64);
            }
        }
    }
}
