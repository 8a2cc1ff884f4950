//! A tree compiled for either game, behind one interface.

use fearless_simd::dispatch;

use super::background::{BackgroundProgram, Routed};
use super::background_kernel::BackgroundScratch;
use super::layout::Layout;
use super::path::PathProgram;
use super::path_kernel::PathScratch;
use super::shape::Shape;
use crate::Result;
use crate::parallel::Progress;
use crate::vectors::{Lanes, Level, Span};

pub enum Program {
    Path(PathProgram),
    Background(BackgroundProgram),
}

#[derive(Default)]
pub struct Scratch {
    path: PathScratch,
    background: BackgroundScratch,
}

/// What compiling needs besides the tree.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub level: Level,
    pub layout: &'a Layout<'a>,
    pub output: usize,
    pub progress: &'a Progress,
}

impl Program {
    pub fn compile(shape: &Shape, background: Option<&Routed>, context: Context) -> Result<Self> {
        let Context { layout, output, progress, .. } = context;
        Ok(match background {
            None => Self::Path(PathProgram::compile(shape, layout, output)),
            Some(rows) => Self::Background(BackgroundProgram::compile(shape, rows, layout, output, progress)?),
        })
    }

    /// The worth of the empty coalition.
    pub fn expected(&self) -> f64 {
        match self {
            Self::Path(program) => program.expected,
            Self::Background(program) => program.expected,
        }
    }

    /// Every mention of a sum. They hold the layout's keys until the caller renumbers them.
    pub fn slots(&mut self) -> Box<dyn Iterator<Item = &mut u32> + '_> {
        match self {
            Self::Path(program) => Box::new(program.slots()),
            Self::Background(program) => Box::new(program.slots()),
        }
    }

    /// Adds the attributions of a block's rows to `sums`, given the rows that go left at each split.
    pub fn run(&self, level: Level, rows: usize, lefts: &[u64], scratch: &mut Scratch, sums: &mut [Lanes]) {
        match self {
            Self::Path(program) => {
                dispatch!(level, simd => program.run(Span { simd, rows }, lefts, &mut scratch.path, sums))
            }
            Self::Background(program) => {
                dispatch!(level, simd => program.run(Span { simd, rows }, lefts, &mut scratch.background, sums));
            }
        }
    }
}
