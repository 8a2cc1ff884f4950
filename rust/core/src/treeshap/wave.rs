//! As many compiled pieces as fit in a fixed amount of memory, and their run over all rows.

use std::ops::Range;

use super::TreeExplainer;
use super::costs::Choice;
use super::layout::{self, Deposit, Layout};
use super::piece::Compiled;
use super::program::{Context, Scratch};
use super::shape::compact;
use crate::Result;
use crate::ensemble::{Block, Rows};
use crate::parallel::{Progress, Workers};
use crate::vectors::{BLOCK, Lanes};

const WAVE_BYTES: f64 = 64e6;
/// A task takes each piece through this much of cells and sums, so that both stay in cache.
const TASK_BYTES: usize = 1 << 20;

pub struct Wave {
    pieces: Range<usize>,
    compiled: Vec<Compiled>,
    slots: usize,
    deposits: Vec<Deposit>,
    width: usize,
    cycles_per_row: f64,
    /// By output.
    pub expected: Vec<f64>,
}

/// Splits the pieces into waves.
pub fn partition(choices: &[Choice]) -> Vec<Range<usize>> {
    let mut waves = Vec::new();
    let (mut start, mut bytes) = (0, 0.0);
    for (index, choice) in choices.iter().enumerate() {
        bytes += choice.bytes;
        if bytes > WAVE_BYTES || index + 1 == choices.len() {
            waves.push(start..index + 1);
            (start, bytes) = (index + 1, 0.0);
        }
    }
    waves
}

impl Wave {
    pub fn compile(
        explainer: &TreeExplainer,
        pieces: Range<usize>,
        choices: &[Choice],
        layout: &Layout,
        workers: &Workers,
        progress: &Progress,
    ) -> Result<Self> {
        let (own, choices) = (&explainer.pieces[pieces.clone()], &choices[pieces.clone()]);
        let cycles = choices.iter().map(|choice| choice.compile_cycles).sum();
        let mut compiled = workers.map(own.iter().zip(choices).collect(), cycles, progress, |(piece, choice)| {
            let context = Context { level: explainer.level, layout, output: piece.output, progress };
            piece.compile(choice, &explainer.ensemble, explainer.background.as_ref(), context)
        })?;
        let mut expected = vec![0.0; explainer.ensemble.outputs()];
        own.iter().zip(&compiled).for_each(|(piece, compiled)| expected[piece.output] += compiled.expected());
        let keys = compact(compiled.iter_mut().flat_map(Compiled::slots));
        let cycles_per_row = choices.iter().map(|choice| choice.cycles_per_row).sum();
        let deposits = layout.deposits(&keys);
        Ok(Self { pieces, compiled, slots: keys.len(), deposits, width: layout.width(), cycles_per_row, expected })
    }

    pub fn run(
        &self,
        explainer: &TreeExplainer,
        rows: &Rows,
        out: &mut [f64],
        workers: &Workers,
        progress: &Progress,
    ) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        let lanes = self.slots + explainer.ensemble.read_columns().len();
        let cycles = (self.cycles_per_row + 4.0 * lanes as f64) * rows.count().max(8) as f64;
        let blocks = rows.count().div_ceil(BLOCK);
        let cached_blocks = (TASK_BYTES / (lanes * size_of::<Lanes>())).max(1);
        let tasks =
            blocks.div_ceil(cached_blocks).next_multiple_of(if blocks > 1 { workers.threads_for(cycles) } else { 1 });
        let task_rows = blocks.div_ceil(tasks) * BLOCK;
        let tasks = out.chunks_mut(task_rows * self.width).enumerate().collect();
        workers.map(tasks, cycles, progress, |(task, out)| {
            self.run_task(explainer, rows, task * task_rows, out, progress)
        })?;
        Ok(())
    }

    fn run_task(
        &self,
        explainer: &TreeExplainer,
        rows: &Rows,
        first: usize,
        out: &mut [f64],
        progress: &Progress,
    ) -> Result<()> {
        let TreeExplainer { ensemble, level, .. } = explainer;
        let (pieces, count) = (&explainer.pieces[self.pieces.clone()], out.len() / self.width);
        let blocks: Vec<Block> =
            (first..first + count).step_by(BLOCK).map(|start| Block::read(ensemble, rows, start)).collect();
        let mut sums = vec![Lanes::default(); blocks.len() * self.slots];
        let mut lefts = vec![0; pieces.iter().map(|piece| piece.forks()).max().unwrap_or(0)];
        let mut scratch = Scratch::default();
        for (piece, compiled) in pieces.iter().zip(&self.compiled) {
            for (block, sums) in blocks.iter().zip(sums.chunks_exact_mut(self.slots)) {
                progress.check()?;
                piece.route(*level, ensemble, block, &mut lefts);
                compiled.run(*level, block.rows(), &lefts, &mut scratch, sums);
            }
            progress.advance(count);
        }
        for (sums, out) in sums.chunks_exact(self.slots).zip(out.chunks_mut(BLOCK * self.width)) {
            layout::deposit(&self.deposits, sums, self.width, out);
        }
        Ok(())
    }
}
