//! The predictor. It checks the loaders, and stands in for a library in sampled methods.

use fearless_simd::{dispatch, mask8x64, prelude::*, u8x64};

use super::block::{Cell, Cells};
use super::descent::Descent;
use super::route::lefts_of;
use super::{Block, Ensemble, LinearLeaf, Rows, Tree};
use crate::Result;
use crate::error::require;
use crate::parallel::{Progress, Workers};
use crate::vectors::{BLOCK, Lanes, Level};

const CYCLES_PER_TREE: f64 = 10.0;
/// A task takes each tree through this many blocks, while the tree is in cache.
const BLOCKS_PER_TASK: usize = 8;
/// Putting a whole block to one split costs as much as this many single rows' steps down a tree.
const STEPS_PER_SPLIT: usize = 2;
/// A leaf's number fits a byte in a tree of up to this many branches.
const MOST_BRANCHES_AT_ONCE: usize = u8::MAX as usize;

impl Ensemble {
    /// Writes the additive output, shaped (rows, outputs).
    pub fn predict(&self, rows: &Rows, out: &mut [f64], workers: &Workers) -> Result<()> {
        rows.check(self)?;
        require!(out.len() == rows.count() * self.outputs(), Input, "the output has the wrong size");
        let block_size = BLOCK * self.outputs();
        let tasks = out.chunks_mut(BLOCKS_PER_TASK * block_size).enumerate().collect();
        let cycles = CYCLES_PER_TREE * rows.count() as f64 * self.trees().len() as f64;
        let (progress, level) = (Progress::new(rows.count()), Level::new());
        workers.map(tasks, cycles, &progress, |(task, out): (usize, &mut [f64])| {
            let starts = (task * BLOCKS_PER_TASK * BLOCK..).step_by(BLOCK).take(out.len().div_ceil(block_size));
            let blocks: Vec<Block> = starts.map(|start| Block::read(self, rows, start)).collect();
            let mut sums: Vec<Lanes> =
                blocks.iter().flat_map(|_| self.base()).map(|&base| Lanes([base; BLOCK])).collect();
            match blocks[0].cells {
                Cells::Single(_) => self.add_trees::<f32>(level, &blocks, &mut sums, &progress)?,
                Cells::Double(_) => self.add_trees::<f64>(level, &blocks, &mut sums, &progress)?,
            }
            for (row, out) in out.chunks_exact_mut(self.outputs()).enumerate() {
                let sums = &sums[row / BLOCK * self.outputs()..];
                out.iter_mut().zip(sums).for_each(|(out, sums)| *out = sums[row % BLOCK]);
            }
            progress.advance(out.len() / self.outputs());
            Ok(())
        })?;
        Ok(())
    }

    /// `sums` is by block and output.
    fn add_trees<T: Cell>(
        &self,
        level: Level,
        blocks: &[Block],
        sums: &mut [Lanes],
        progress: &Progress,
    ) -> Result<()> {
        let (mut reaching, mut descent) = ([0; MOST_BRANCHES_AT_ONCE + 1], Descent::<T>::new(self, blocks));
        for tree in self.trees() {
            progress.check()?;
            let branches = tree.branches.len();
            descent.prepare(tree, branches > MOST_BRANCHES_AT_ONCE);
            for (at, (block, sums)) in blocks.iter().zip(sums.chunks_exact_mut(self.outputs())).enumerate() {
                let (cells, rows, sums) = (T::among(&block.cells), block.rows(), &mut sums[tree.outputs.clone()]);
                if branches <= MOST_BRANCHES_AT_ONCE && STEPS_PER_SPLIT * branches <= rows * tree.depth {
                    let leaves = dispatch!(level, simd => self.leaves_at_once(simd, tree, cells, &mut reaching));
                    self.add_leaves(tree, cells, leaves[..rows].iter().map(|&leaf| leaf.into()), sums);
                } else {
                    let reached = descent.leaves(tree, at);
                    self.add_leaves(tree, cells, reached[..rows].iter().map(|target| target.leaf()), sums);
                }
            }
        }
        Ok(())
    }

    /// Puts the whole block to every split of a small tree.
    #[inline(always)]
    fn leaves_at_once<S: Simd, T: Cell>(
        &self,
        simd: S,
        tree: &Tree,
        cells: &[Lanes<T>],
        reaching: &mut [u64; MOST_BRANCHES_AT_ONCE + 1],
    ) -> [u8; BLOCK] {
        // Each branch marks its rows with their child's leaf number. A branch below overwrites a mark that is none.
        let mut leaves = u8x64::splat(simd, 0);
        reaching[0] = u64::MAX;
        for (at, branch) in tree.branches.iter().enumerate() {
            let (rows, lefts) = (reaching[at % reaching.len()], lefts_of(simd, self, branch.split, cells, BLOCK));
            for (child, rows) in branch.children.into_iter().zip([rows & lefts, rows & !lefts]) {
                reaching[child.branch().unwrap_or(MOST_BRANCHES_AT_ONCE) % reaching.len()] = rows;
                leaves = mask8x64::from_bitmask(simd, rows).select(u8x64::splat(simd, child.leaf() as u8), leaves);
            }
        }
        leaves.to_array()
    }

    fn add_leaves<T: Cell>(
        &self,
        tree: &Tree,
        cells: &[Lanes<T>],
        leaves: impl Iterator<Item = usize> + Clone,
        sums: &mut [Lanes],
    ) {
        if !tree.linear.is_empty() {
            for (row, leaf) in leaves.enumerate() {
                let value = self.linear_value(&tree.linear[leaf], cells, row);
                sums[0][row] += if value.is_nan() { tree.values[leaf] } else { value };
            }
            return;
        }
        let width = sums.len();
        for (output, sums) in sums.iter_mut().enumerate() {
            let values = &tree.values[output..];
            sums.iter_mut().zip(leaves.clone()).for_each(|(sum, leaf)| *sum += values[leaf * width]);
        }
    }

    fn linear_value<T: Cell>(&self, model: &LinearLeaf, cells: &[Lanes<T>], row: usize) -> f64 {
        let term = |&(column, slope): &(u32, f64)| slope * cells[self.lane_of(column)][row].into();
        model.intercept + model.terms.iter().map(term).sum::<f64>()
    }
}
