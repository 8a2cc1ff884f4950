//! As many compiled pieces as fit in a fixed amount of memory, and their run over all rows.

use std::ops::Range;

use super::TreeExplainer;
use super::costs::{Choice, Demand};
use super::layout::{self, Deposit, Layout};
use super::piece::{Compiled, Piece};
use super::program::Context;
use super::routing::Batch;
use super::shape::Numbering;
use crate::Result;
use crate::ensemble::{Block, Rows};
use crate::parallel::{Progress, Workers};
use crate::vectors::{BLOCK, Lanes};

/// The compiled trees that are held at once.
const WAVE_BYTES: f64 = 32e6;
/// One block of rows is shared out among threads by the wave, so its waves are small.
const FEW_ROWS_WAVE_BYTES: f64 = 6e6;
/// To read one column of a row, or to write one of its values.
const CYCLES_PER_CELL: f64 = 4.0;
/// A block costs about as much as this many rows, however few it has.
const LEAST_ROWS_PER_BLOCK: usize = 8;

/// A task takes each piece through all of its rows, so they should stay in cache. Tables are filled
/// once per task, which makes larger tasks worth a slower cache.
pub fn blocks_per_task(block_bytes: usize, has_tables: bool) -> usize {
    (if has_tables { 12 << 20 } else { 1 << 20 } / block_bytes.max(1)).clamp(1, 256)
}

pub struct Wave {
    pieces: Range<usize>,
    compiled: Vec<Compiled>,
    batches: Vec<Batch>,
    slots: usize,
    deposits: Vec<Deposit>,
    width: usize,
    /// The most blocks in a task, and the distance between its slots.
    stride: usize,
    cycles_per_row: f64,
    /// By output.
    pub expected: Vec<f64>,
}

/// Splits the pieces into waves.
pub fn partition(choices: &[Choice], rows: usize) -> Vec<Range<usize>> {
    let most_bytes = if rows <= BLOCK { FEW_ROWS_WAVE_BYTES } else { WAVE_BYTES };
    let mut waves = Vec::new();
    let (mut start, mut bytes) = (0, 0.0);
    for (index, choice) in choices.iter().enumerate() {
        bytes += choice.bytes;
        if bytes > most_bytes || index + 1 == choices.len() {
            waves.push(start..index + 1);
            (start, bytes) = (index + 1, 0.0);
        }
    }
    waves
}

/// Adds the waves' results to `out`, in their order whatever the threads.
pub fn run_all(
    waves: &[Wave],
    explainer: &TreeExplainer,
    rows: &Rows,
    out: &mut [f64],
    workers: &Workers,
    progress: &Progress,
) -> Result<()> {
    if waves.len() == 1 || !(1..=BLOCK).contains(&rows.count()) {
        return waves.iter().try_for_each(|wave| wave.run(explainer, rows, out, workers, progress));
    }
    let cycles =
        waves.iter().map(|wave| wave.cycles_per_row).sum::<f64>() * rows.count().max(LEAST_ROWS_PER_BLOCK) as f64;
    let sums = workers
        .map(waves.iter().collect(), cycles, progress, |wave| wave.sums(explainer, rows, 0..rows.count(), progress))?;
    waves.iter().zip(sums).for_each(|(wave, sums)| wave.deposit(&sums, out));
    Ok(())
}

impl Wave {
    pub fn compile(
        explainer: &TreeExplainer,
        pieces: Range<usize>,
        (choices, demand): (&[Choice], Demand),
        layout: &Layout,
        workers: &Workers,
        progress: &Progress,
    ) -> Result<Self> {
        let (own, choices) = (&explainer.pieces[pieces.clone()], &choices[pieces.clone()]);
        let cycles = choices.iter().map(|choice| choice.compile_cycles).sum();
        let mut compiled = workers.map(own.iter().zip(choices).collect(), cycles, progress, |(piece, choice)| {
            let context = Context {
                level: explainer.level,
                layout,
                output: piece.output,
                one_by_one: demand.is_one_by_one(),
                progress,
            };
            piece.compile(choice, &explainer.ensemble, explainer.background.as_ref(), context)
        })?;
        let mut expected = vec![0.0; explainer.ensemble.outputs()];
        own.iter().zip(&compiled).for_each(|(piece, compiled)| expected[piece.output] += compiled.expected());
        let mut numbering = Numbering::default();
        compiled.iter_mut().for_each(|compiled| compiled.renumber(&mut |key| numbering.number(key)));
        let (keys, splits) = (numbering.old, own.iter().map(Piece::forks).max().unwrap_or(0));
        let block_bytes = (keys.len() + explainer.ensemble.read_columns().len()) * size_of::<Lanes>() + 8 * splits;
        let task_blocks = blocks_per_task(block_bytes, choices.iter().any(|choice| !choice.tables.is_empty()));
        // A slot's blocks lie side by side, so that a table streams through them. An odd stride spreads the slots over the cache.
        let stride = task_blocks.min((demand.rows as usize).div_ceil(BLOCK)) | 1;
        compiled.iter_mut().for_each(|compiled| compiled.renumber(&mut |slot| slot * stride as u32));
        let cycles_per_row = choices.iter().map(|choice| choice.cycles_per_row).sum();
        let deposits = layout.deposits(&keys, stride);
        Ok(Self {
            pieces,
            compiled,
            batches: Batch::all_of(own, &explainer.ensemble, stride),
            slots: keys.len(),
            deposits,
            width: layout.width(),
            stride,
            cycles_per_row,
            expected,
        })
    }

    fn run(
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
        let cycles = (self.cycles_per_row + CYCLES_PER_CELL * lanes as f64) * rows.count() as f64;
        let blocks = rows.count().div_ceil(BLOCK);
        let threads = if blocks > 1 { workers.threads_for(cycles) } else { 1 };
        let tasks = blocks.div_ceil(self.stride).next_multiple_of(threads);
        let task_rows = blocks.div_ceil(tasks) * BLOCK;
        let tasks = out.chunks_mut(task_rows * self.width).enumerate().collect();
        workers.map(tasks, cycles, progress, |(task, out)| {
            let first = task * task_rows;
            let sums = self.sums(explainer, rows, first..first + out.len() / self.width, progress)?;
            self.deposit(&sums, out);
            Ok(())
        })?;
        Ok(())
    }

    /// What this wave gives some rows, by slot and block.
    fn sums(
        &self,
        explainer: &TreeExplainer,
        rows: &Rows,
        own: Range<usize>,
        progress: &Progress,
    ) -> Result<Vec<Lanes>> {
        let TreeExplainer { ensemble, level, .. } = explainer;
        let (pieces, count) = (&explainer.pieces[self.pieces.clone()], own.len());
        let blocks: Vec<Block> = own.step_by(BLOCK).map(|start| Block::read(ensemble, rows, start)).collect();
        let mut sums = vec![Lanes::default(); self.stride * self.slots];
        let (mut lefts, mut scratch) = Default::default();
        for batch in &self.batches {
            let routed = batch.route((*level, ensemble), pieces, &blocks, &mut lefts);
            for (compiled, rows) in self.compiled[batch.pieces.clone()].iter().zip(routed) {
                compiled.run(*level, rows, &mut scratch, &mut sums, progress)?;
                progress.advance(count);
            }
        }
        Ok(sums)
    }

    fn deposit(&self, sums: &[Lanes], out: &mut [f64]) {
        for (block, out) in out.chunks_mut(BLOCK * self.width).enumerate() {
            layout::deposit(&self.deposits, &sums[block..], self.width, out);
        }
    }
}
