//! Takes rows through a kernel, the head and a tally, on all threads and in bounded memory.

use ndarray::{Array2, ArrayView1};

use super::panel::{Panel, Routed, Row};
use super::{Call, PANEL, Walker};
use crate::error::require;
use crate::head::Head;
use crate::parallel::{Progress, Workers};
use crate::vectors::{BLOCK, Lanes, Level};
use crate::{Error, Result};

/// What a task may hold for its rows, and a foreign head may be given at once.
const TASK_BYTES: usize = 32 << 20;
/// Tasks are cut small enough for each thread to get this many, so that none waits long for the last.
const TASKS_PER_THREAD: usize = 4;
/// Routing a task's rows and the background costs about as much as solving one row.
const LEAST_TASK_ROWS: usize = 8;

/// A head in another language. It takes rows of margins and of targets, and runs on the calling thread.
pub struct Foreign<'a> {
    pub outputs: usize,
    pub call: &'a dyn Fn(Array2<f64>, Array2<f64>) -> Result<Array2<f64>>,
}

#[derive(Clone, Copy)]
pub enum Top<'a> {
    Native(&'a Head),
    Foreign(&'a Foreign<'a>),
}

impl Top<'_> {
    pub fn outputs(self) -> usize {
        match self {
            Self::Native(head) => head.outputs,
            Self::Foreign(head) => head.outputs,
        }
    }
}

/// A way to solve one row, in passes over each panel.
pub trait Solver: Sync {
    /// What one pass needs between its two halves.
    type Work: Default + Send;
    /// What a row gathers over all passes.
    type Tally: Send;
    type Out<'a>: Send;

    fn passes(&self, panel: &Panel) -> usize;
    /// Roughly, for a row against a whole panel.
    fn cycles(&self) -> f64;
    /// Roughly, of one row's work and of its tally.
    fn bytes(&self) -> (usize, usize);
    fn start(&self, row: Row) -> Self::Tally;
    /// Fills `numbers` with blocks of mixes, each a `Lanes` for every margin.
    fn margins(&self, at: Pass, tally: &Self::Tally, work: &mut Self::Work, numbers: &mut Vec<Lanes>);
    /// `numbers` has the same blocks, each now a `Lanes` for every output.
    fn tally(&self, at: Pass, work: &mut Self::Work, numbers: &[Lanes], tally: &mut Self::Tally);
    fn finish(&self, row: Row, tally: Self::Tally, out: Self::Out<'_>) -> Result<()>;
}

#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub row: Row<'a>,
    pub panel: &'a Panel,
    pub number: usize,
}

/// One row's pass.
#[derive(Default)]
struct Desk<W> {
    work: W,
    margins: Vec<Lanes>,
    outputs: Vec<Lanes>,
}

pub fn run<S: Solver>(
    walker: &Walker,
    solver: &S,
    call: &Call,
    top: Top,
    out: Vec<S::Out<'_>>,
    workers: &Workers,
) -> Result<()> {
    let (rows, panels) = (out.len(), walker.weights.len().div_ceil(PANEL));
    let (cycles, progress) = (solver.cycles() * (rows * panels) as f64, Progress::new(rows * panels));
    let (work_bytes, tally_bytes) = solver.bytes();
    let most_rows = |bytes: usize| (TASK_BYTES / bytes.max(1)).clamp(1, BLOCK);
    match top {
        Top::Native(head) => {
            let threads = workers.threads_for(cycles);
            let shared = rows.div_ceil(threads * TASKS_PER_THREAD).max(LEAST_TASK_ROWS).min(rows.div_ceil(threads));
            let size = if threads == 1 { most_rows(tally_bytes) } else { most_rows(tally_bytes).min(shared) };
            workers.map(tasks(out, size), cycles, &progress, |(first, out)| {
                let task = Task {
                    walker,
                    solver,
                    routed: Routed::read(walker, call, first..first + out.len()),
                    progress: &progress,
                };
                task.run(out, |task, panel, tallies, desks| task.native(head, panel, tallies, desks))
            })?;
        }
        Top::Foreign(head) => {
            for (first, out) in tasks(out, most_rows(work_bytes + tally_bytes)) {
                let task = Task {
                    walker,
                    solver,
                    routed: Routed::read(walker, call, first..first + out.len()),
                    progress: &progress,
                };
                task.run(out, |task, panel, tallies, desks| task.foreign(head, panel, tallies, desks, workers))?;
                if workers.watcher.is_some_and(|watch| !watch(progress.share())) {
                    return Err(Error::Cancelled);
                }
            }
        }
    }
    Ok(())
}

/// Runs of rows, each with the position of its first.
fn tasks<T>(rows: Vec<T>, size: usize) -> Vec<(usize, Vec<T>)> {
    let (count, mut rows) = (rows.len(), rows.into_iter());
    (0..count).step_by(size.max(1)).map(|first| (first, rows.by_ref().take(size).collect())).collect()
}

struct Task<'a, S> {
    walker: &'a Walker,
    solver: &'a S,
    routed: Routed,
    progress: &'a Progress,
}

type Desks<S> = Vec<Desk<<S as Solver>::Work>>;

impl<S: Solver> Task<'_, S> {
    fn run(
        &self,
        out: Vec<S::Out<'_>>,
        against: impl Fn(&Self, &Panel, &mut [S::Tally], &mut Desks<S>) -> Result<()>,
    ) -> Result<()> {
        let mut tallies: Vec<_> = (0..out.len()).map(|lane| self.solver.start(self.routed.row(lane))).collect();
        let mut desks = Vec::new();
        for panel in 0..self.walker.weights.len().div_ceil(PANEL) {
            against(self, &Panel::read(self.walker, panel), &mut tallies, &mut desks)?;
            self.progress.advance(out.len());
        }
        for (lane, (tally, out)) in tallies.into_iter().zip(out).enumerate() {
            self.solver.finish(self.routed.row(lane), tally, out)?;
        }
        Ok(())
    }

    fn native(&self, head: &Head, panel: &Panel, tallies: &mut [S::Tally], desks: &mut Desks<S>) -> Result<()> {
        desks.resize_with(1, Desk::default);
        let desk = &mut desks[0];
        for (lane, tally) in tallies.iter_mut().enumerate() {
            for number in 0..self.solver.passes(panel) {
                self.progress.check()?;
                let at = Pass { row: self.routed.row(lane), panel, number };
                self.solver.margins(at, tally, &mut desk.work, &mut desk.margins);
                apply(head, self.walker.level, at.row.targets(), &desk.margins, &mut desk.outputs);
                self.solver.tally(at, &mut desk.work, &desk.outputs, tally);
            }
        }
        Ok(())
    }

    /// All rows take each pass together, so that the head gets one large batch.
    fn foreign(
        &self,
        head: &Foreign,
        panel: &Panel,
        tallies: &mut [S::Tally],
        desks: &mut Desks<S>,
        workers: &Workers,
    ) -> Result<()> {
        desks.resize_with(tallies.len(), Desk::default);
        let Self { solver, routed, progress, .. } = self;
        let cycles = solver.cycles() * tallies.len() as f64 / solver.passes(panel) as f64;
        for number in 0..solver.passes(panel) {
            let at = |lane| Pass { row: routed.row(lane), panel, number };
            let rows = desks.iter_mut().zip(tallies.iter_mut()).enumerate().collect();
            workers.map(rows, cycles, progress, |(lane, (desk, tally))| {
                solver.margins(at(lane), tally, &mut desk.work, &mut desk.margins);
                Ok(())
            })?;
            self.call(head, desks)?;
            for (lane, (desk, tally)) in desks.iter_mut().zip(tallies.iter_mut()).enumerate() {
                solver.tally(at(lane), &mut desk.work, &desk.outputs, tally);
            }
        }
        Ok(())
    }

    fn call(&self, head: &Foreign, desks: &mut Desks<S>) -> Result<()> {
        let width = self.walker.margins.ncols();
        let mixes = desks.iter().map(|desk| desk.margins.len() / width * BLOCK).sum();
        let mut margins = Array2::zeros((mixes, width));
        let mut targets = Array2::zeros((mixes, self.routed.row(0).targets().len()));
        let mut first = 0;
        for (lane, desk) in desks.iter().enumerate() {
            for block in desk.margins.chunks_exact(width) {
                let mixes = ndarray::s![first..first + BLOCK, ..];
                for (mut column, lanes) in margins.slice_mut(mixes).columns_mut().into_iter().zip(block) {
                    column.assign(&ArrayView1::from(&lanes.0));
                }
                targets.slice_mut(mixes).assign(&self.routed.row(lane).targets());
                first += BLOCK;
            }
        }
        let outputs = (head.call)(margins, targets)?;
        require!(outputs.dim() == (mixes, head.outputs), Input, "the head gave the shape {:?}", outputs.dim());
        let mut blocks = outputs.axis_chunks_iter(ndarray::Axis(0), BLOCK);
        for desk in desks {
            desk.outputs.clear();
            for block in blocks.by_ref().take(desk.margins.len() / width) {
                desk.outputs
                    .extend(block.columns().into_iter().map(|cells| Lanes(std::array::from_fn(|at| cells[at]))));
            }
        }
        Ok(())
    }
}

fn apply(head: &Head, level: Level, targets: ArrayView1<f64>, margins: &[Lanes], outputs: &mut Vec<Lanes>) {
    let targets: Vec<Lanes> = targets.iter().map(|&target| Lanes([target; BLOCK])).collect();
    let mut numbers = Vec::new();
    outputs.clear();
    for block in margins.chunks_exact(head.margins) {
        numbers.clear();
        numbers.extend_from_slice(block);
        head.apply(level, &mut numbers, &targets);
        outputs.extend_from_slice(&numbers);
    }
}
