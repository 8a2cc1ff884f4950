//! A tree compiled for either game, behind one interface.

use fearless_simd::dispatch;

use super::background::BackgroundProgram;
use super::background_kernel::BandScratch;
use super::background_single::RowScratch;
use super::layout::Layout;
use super::path::PathProgram;
use super::path_kernel::PathScratch;
use super::routing::{Band, Routed};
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
    /// By split, for one block.
    lefts: Vec<u64>,
    path: PathScratch,
    single: Vec<Node>,
    band: BandScratch,
    row: RowScratch,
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
    /// Whether the rows are so few that they go through one at a time.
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

    /// Adds the rows' attributions to `sums`.
    pub fn run(
        &self,
        level: Level,
        rows: Routed,
        scratch: &mut Scratch,
        mut sums: Sums,
        progress: &Progress,
    ) -> Result<()> {
        let blocks = if let Self::Background(program) = self { program.band_blocks() } else { 1 };
        (0..rows.blocks()).step_by(blocks).try_for_each(|first_block| {
            let band = Band { routed: rows, first_block, rows: (blocks * BLOCK).min(rows.rows - first_block * BLOCK) };
            progress.check()?;
            self.run_band(level, band, scratch, sums.skip(first_block), progress)
        })
    }

    fn run_band(&self, level: Level, band: Band, scratch: &mut Scratch, sums: Sums, progress: &Progress) -> Result<()> {
        match self {
            Self::Path(program) => {
                let Scratch { lefts, path, .. } = scratch;
                lefts.clear();
                lefts.extend(band.routed.of_block(band.first_block));
                dispatch!(level, simd => program.run(Span { simd, rows: band.rows }, lefts, path, sums.lanes));
            }
            Self::Single(program) => {
                for row in 0..band.rows {
                    dispatch!(level, simd => program.run(simd, band, row % BLOCK, &mut scratch.single, sums.lanes));
                }
            }
            Self::Background(program) if program.is_one_by_one => {
                let (scratch, sums) = (&mut scratch.row, sums.lanes);
                for row in 0..band.rows {
                    match program.words::<true>() {
                        1 => dispatch!(level, simd => program.run_row::<_, false>(simd, (band, row), scratch, sums)),
                        _ => dispatch!(level, simd => program.run_row::<_, true>(simd, (band, row), scratch, sums)),
                    }
                }
            }
            Self::Background(program) => {
                let scratch = &mut scratch.band;
                match program.words::<true>() {
                    1 => dispatch!(level, simd => program.run_band::<_, false>(simd, band, scratch, sums, progress))?,
                    _ => dispatch!(level, simd => program.run_band::<_, true>(simd, band, scratch, sums, progress))?,
                }
            }
        }
        Ok(())
    }
}

/// Where a program adds up what it gives, by slot and block.
pub struct Sums<'a> {
    pub lanes: &'a mut [Lanes],
    /// From a slot's sum in one block to that in the next.
    stride: usize,
}

impl<'a> Sums<'a> {
    pub fn new(lanes: &'a mut [Lanes], stride: usize) -> Self {
        Self { lanes, stride }
    }

    #[inline(always)]
    pub fn skip(&mut self, blocks: usize) -> Sums<'_> {
        Sums { lanes: &mut self.lanes[blocks * self.stride..], stride: self.stride }
    }
}
