//! A plain predictor. It checks the loaders, and stands in for a library in sampled methods.

use super::block::{Cell, Cells};
use super::{Block, Ensemble, LinearLeaf, Rows, Target, Tree};
use crate::Result;
use crate::error::require;
use crate::parallel::{Progress, Workers};
use crate::vectors::{BLOCK, Lanes};

const CYCLES_PER_TREE: f64 = 40.0;
const BLOCKS_PER_TASK: usize = 16;

impl Ensemble {
    /// Writes the additive output, shaped (rows, outputs).
    pub fn predict(&self, rows: &Rows, out: &mut [f64], workers: &Workers) -> Result<()> {
        rows.check(self)?;
        require!(out.len() == rows.count() * self.outputs(), Input, "the output has the wrong size");
        let block_size = BLOCK * self.outputs();
        let tasks = out.chunks_mut(BLOCKS_PER_TASK * block_size).enumerate().collect();
        let cycles = CYCLES_PER_TREE * rows.count() as f64 * self.trees().len() as f64;
        let progress = Progress::new(rows.count());
        workers.map(tasks, cycles, &progress, |(task, out): (usize, &mut [f64])| {
            for (index, out) in out.chunks_mut(block_size).enumerate() {
                progress.check()?;
                let block = Block::read(self, rows, (task * BLOCKS_PER_TASK + index) * BLOCK);
                match &block.cells {
                    Cells::Single(cells) => self.predict_block(cells, out),
                    Cells::Double(cells) => self.predict_block(cells, out),
                }
                progress.advance(block.rows());
            }
            Ok(())
        })?;
        Ok(())
    }

    fn predict_block<T: Cell>(&self, cells: &[Lanes<T>], out: &mut [f64]) {
        let rows = out.len() / self.outputs();
        out.chunks_exact_mut(self.outputs()).for_each(|row| row.copy_from_slice(self.base()));
        for tree in self.trees() {
            let reached = self.descend(tree, cells, rows);
            for (row, out) in out.chunks_exact_mut(self.outputs()).enumerate() {
                let leaf = reached[row].leaf();
                let linear = tree.linear.get(leaf).map(|model| self.linear_value(model, cells, row));
                match linear.filter(|value| !value.is_nan()) {
                    Some(value) => out[tree.outputs.start] += value,
                    None => {
                        let sums = out[tree.outputs.start..].iter_mut();
                        sums.zip(tree.leaf_values(leaf)).for_each(|(sum, value)| *sum += value);
                    }
                }
            }
        }
    }

    /// Moves all rows down a level at a time, so that their memory reads overlap.
    fn descend<T: Cell>(&self, tree: &Tree, cells: &[Lanes<T>], rows: usize) -> [Target; BLOCK] {
        let mut reached = [tree.root; BLOCK];
        let mut moving: [u8; BLOCK] = std::array::from_fn(|row| row as u8);
        let mut count = if tree.branches.is_empty() { 0 } else { rows };
        while count > 0 {
            for at in 0..std::mem::take(&mut count) {
                let row = moving[at % BLOCK] as usize % BLOCK;
                let branch = &tree.branches[reached[row].branch().unwrap_or(0)];
                let split = &self.splits()[branch.split as usize];
                let left = split.goes_left(cells[self.lane_of(split.column)][row].into());
                reached[row] = branch.children[usize::from(!left)];
                moving[count % BLOCK] = row as u8;
                count += usize::from(reached[row].branch().is_some());
            }
        }
        reached
    }

    fn linear_value<T: Cell>(&self, model: &LinearLeaf, cells: &[Lanes<T>], row: usize) -> f64 {
        let term = |&(column, slope): &(u32, f64)| slope * cells[self.lane_of(column)][row].into();
        model.intercept + model.terms.iter().map(term).sum::<f64>()
    }
}
