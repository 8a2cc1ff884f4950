//! A tree compiled for either game, behind one interface.

use fearless_simd::dispatch;

use super::background::BackgroundProgram;
use super::background_kernel::BackgroundScratch;
use super::layout::Layout;
use super::path::PathProgram;
use super::path_kernel::PathScratch;
use super::routing::Routed;
use super::shape::Shape;
use super::single::{Node, SingleProgram};
use crate::Result;
use crate::parallel::Progress;
use crate::vectors::{BLOCK, Lanes, Level, Span};

pub enum Program {
    Path(PathProgram),
    Single(SingleProgram),
    Background(BackgroundProgram),
}

#[derive(Default)]
pub struct Scratch {
    path: PathScratch,
    single: Vec<Node>,
    background: BackgroundScratch,
}

/// Background rows, with weights that add up to one.
#[derive(Clone, Copy)]
pub struct Weighted<'a> {
    pub rows: Routed<'a>,
    pub weights: &'a [f64],
}

/// What compiling needs besides the tree.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub level: Level,
    pub layout: &'a Layout<'a>,
    pub output: usize,
    /// Whether the rows are too few to fill a vector.
    pub one_by_one: bool,
    pub progress: &'a Progress,
}

impl Program {
    pub fn compile(shape: &Shape, background: Option<Weighted>, context: Context) -> Result<Self> {
        let Context { layout, output, .. } = context;
        Ok(match background {
            Some(rows) => Self::Background(BackgroundProgram::compile(shape, rows, context)?),
            None if context.one_by_one => Self::Single(SingleProgram::compile(shape, layout, output)),
            None => Self::Path(PathProgram::compile(shape, layout, output, false)),
        })
    }

    /// The worth of the empty coalition.
    pub fn expected(&self) -> f64 {
        match self {
            Self::Path(program) => program.expected,
            Self::Single(program) => program.path.expected,
            Self::Background(program) => program.expected,
        }
    }

    /// Changes every mention of a sum. They start out as the layout's keys.
    pub fn renumber(&mut self, new: &mut impl FnMut(u32) -> u32) {
        match self {
            Self::Path(program) => program.slots().for_each(|slot| *slot = new(*slot)),
            Self::Single(program) => program.path.slots().for_each(|slot| *slot = new(*slot)),
            Self::Background(program) => program.slots.iter_mut().for_each(|slot| *slot = new(*slot)),
        }
    }

    /// To be called before the first block of some rows.
    pub fn start(&self, rows: usize, scratch: &mut Scratch) {
        if let Self::Background(program) = self {
            scratch.background.start(program, rows);
        }
    }

    /// Adds the attributions of a block's rows to `sums`, given the rows that go left at each split.
    pub fn run(&self, level: Level, rows: usize, lefts: &[u64], scratch: &mut Scratch, sums: &mut [Lanes]) {
        match self {
            Self::Path(program) => {
                dispatch!(level, simd => program.run(Span { simd, rows }, lefts, &mut scratch.path, sums))
            }
            Self::Single(program) => {
                (0..rows).for_each(
                    |row| dispatch!(level, simd => program.run(simd, row % BLOCK, lefts, &mut scratch.single, sums)),
                );
            }
            Self::Background(program) => {
                dispatch!(level, simd => program.run(simd, rows, lefts, &mut scratch.background, sums));
            }
        }
    }
}
