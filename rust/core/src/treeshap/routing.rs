//! The sides that rows take at the splits of some pieces. Boosted trees repeat their splits, and each is routed once.

use std::ops::Range;

use fearless_simd::dispatch;
use rustc_hash::FxHashMap;

use super::patterns::TILE;
use super::piece::Piece;
use crate::ensemble::{Block, Ensemble};
use crate::vectors::{BLOCK, Level};

/// About this many sets of rows are held at once.
const BATCH_SETS: usize = 1 << 18;
/// Room for this many distinct splits spares a small model's map from growing.
const RESERVED_SPLITS: usize = 3000;

/// Consecutive pieces that are routed together.
#[derive(Default)]
pub struct Batch {
    pub pieces: Range<usize>,
    /// The ensemble's number for each distinct split.
    splits: Vec<u32>,
    /// For each split of each piece in turn, its position in `splits`.
    positions: Vec<u32>,
}

/// Rows as one piece sees them.
#[derive(Clone, Copy)]
pub struct Routed<'a> {
    /// By position and block, the rows that go left.
    pub lefts: &'a [u64],
    /// By split.
    pub positions: &'a [u32],
    pub rows: usize,
}

/// Some consecutive blocks of routed rows.
#[derive(Clone, Copy)]
pub struct Band<'a> {
    pub routed: Routed<'a>,
    pub first_block: usize,
    pub rows: usize,
}

impl Batch {
    /// For tasks of up to this many blocks.
    pub fn all_of(pieces: &[Piece], ensemble: &Ensemble, blocks: usize) -> Vec<Self> {
        let (mut batches, mut batch, mut known) = (Vec::new(), Self::default(), FxHashMap::default());
        known.reserve(pieces.iter().map(|piece| piece.splits.len()).sum::<usize>().min(RESERVED_SPLITS));
        for (index, piece) in pieces.iter().enumerate() {
            for &split in &piece.splits {
                batch.positions.push(*known.entry(ensemble.question(split)).or_insert_with(|| {
                    batch.splits.push(split);
                    batch.splits.len() as u32 - 1
                }));
            }
            batch.pieces.end += 1;
            if batch.splits.len() * blocks >= BATCH_SETS || index + 1 == pieces.len() {
                batches.push(std::mem::replace(&mut batch, Self { pieces: index + 1..index + 1, ..Self::default() }));
                known.clear();
            }
        }
        batches
    }

    /// The rows as each of its pieces sees them. `pieces` are those that all batches were made of.
    pub fn route<'a>(
        &'a self,
        (level, ensemble): (Level, &Ensemble),
        pieces: &'a [Piece],
        blocks: &[Block],
        lefts: &'a mut Vec<u64>,
    ) -> impl Iterator<Item = Routed<'a>> + use<'a> {
        let (lefts, rows) = (route(level, ensemble, &self.splits, blocks, lefts), blocks.iter().map(Block::rows).sum());
        let mut rest = &self.positions[..];
        pieces[self.pieces.clone()].iter().map(move |piece| {
            let positions = rest.split_off(..piece.splits.len()).expect("a position for each split");
            Routed { lefts, positions, rows }
        })
    }
}

/// By split and block, the rows that go left.
pub fn route<'a>(
    level: Level,
    ensemble: &Ensemble,
    splits: &[u32],
    blocks: &[Block],
    lefts: &'a mut Vec<u64>,
) -> &'a [u64] {
    // Patterns are read a whole tile at a time.
    lefts.resize(lefts.len().max(splits.len() * blocks.len() + TILE), 0);
    dispatch!(level, simd => Block::route_all(simd, ensemble, blocks, splits, lefts));
    lefts
}

impl<'a> Routed<'a> {
    #[inline(always)]
    pub fn blocks(self) -> usize {
        self.rows.div_ceil(BLOCK)
    }

    /// By block, the rows that go left at a split. What follows the last block means nothing.
    #[inline(always)]
    pub fn at(self, split: u32) -> &'a [u64] {
        &self.lefts[self.positions[split as usize] as usize * self.blocks()..]
    }

    /// By split, one block's rows that go left.
    pub fn of_block(self, block: usize) -> impl Iterator<Item = u64> {
        let blocks = self.blocks();
        self.positions.iter().map(move |&position| self.lefts[position as usize * blocks + block])
    }
}

impl<'a> Band<'a> {
    #[inline(always)]
    pub fn blocks(self) -> usize {
        self.rows.div_ceil(BLOCK)
    }

    /// By block, the rows that go left at a split.
    #[inline(always)]
    pub fn at(self, split: u32) -> &'a [u64] {
        &self.routed.at(split)[self.first_block..][..self.blocks()]
    }

    /// The same for its first block alone.
    #[inline(always)]
    pub fn first_at(self, split: u32) -> u64 {
        let Routed { lefts, positions, .. } = self.routed;
        lefts[positions[split as usize] as usize * self.routed.blocks() + self.first_block]
    }
}
