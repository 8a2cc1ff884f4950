//! The caller's rows, and blocks of them turned so that a split reads one contiguous column.

use std::ops::Range;

use fearless_simd::prelude::*;
use ndarray::{ArrayView2, s};

use super::split::ZERO_BAND;
use super::{Ensemble, Precision, Rule, Split, UNREAD};
use crate::Result;
use crate::error::require;
use crate::vectors::{BLOCK, Lanes};

/// Rows to explain or predict, in any memory order. NaN is a missing cell.
#[derive(Clone, Copy)]
pub enum Rows<'a> {
    Single(ArrayView2<'a, f32>),
    Double(ArrayView2<'a, f64>),
    Sparse(SparseRows<'a>),
}

/// Compressed sparse rows. Cells that are not stored hold `absent`.
#[derive(Clone, Copy)]
pub struct SparseRows<'a> {
    pub starts: &'a [i64],
    pub columns: &'a [i32],
    pub values: &'a [f64],
    pub width: usize,
    pub absent: f64,
}

impl Rows<'_> {
    pub fn count(&self) -> usize {
        self.shape().0
    }

    fn shape(&self) -> (usize, usize) {
        match self {
            Self::Single(cells) => cells.dim(),
            Self::Double(cells) => cells.dim(),
            Self::Sparse(sparse) => (sparse.starts.len().saturating_sub(1), sparse.width),
        }
    }

    pub(crate) fn check(&self, ensemble: &Ensemble) -> Result<()> {
        let (width, columns) = (self.shape().1, ensemble.columns());
        require!(width == columns, Input, "the rows have {width} columns, but the model takes {columns}");
        if let Self::Sparse(sparse) = self {
            let stored = 0..=sparse.values.len().min(sparse.columns.len()) as i64;
            let sound = sparse.starts.is_sorted()
                && sparse.starts.iter().all(|start| stored.contains(start))
                && sparse.columns.iter().all(|&column| (column as usize) < width);
            require!(sound, Input, "the sparse matrix has an index out of range");
        }
        Ok(())
    }

    fn cell(&self, row: usize, column: u32) -> f64 {
        match self {
            Self::Single(cells) => cells[[row, column as usize]].into(),
            Self::Double(cells) => cells[[row, column as usize]],
            Self::Sparse(sparse) => sparse.row(row).find(|cell| cell.0 == column).map_or(sparse.absent, |cell| cell.1),
        }
    }
}

impl SparseRows<'_> {
    fn row(&self, row: usize) -> impl Iterator<Item = (u32, f64)> {
        let stored = self.starts[row] as usize..self.starts[row + 1] as usize;
        stored.map(|at| (self.columns[at] as u32, self.values[at]))
    }
}

/// Up to 64 rows of the columns that an ensemble reads, in its precision.
pub struct Block {
    rows: usize,
    pub(super) cells: Cells,
}

pub(super) enum Cells {
    Single(Vec<Lanes<f32>>),
    Double(Vec<Lanes<f64>>),
}

/// A type that a block stores.
pub(super) trait Cell: Copy + Default + Into<f64> {
    type Vector<S: Simd>: SimdBase<S, Element = Self>;

    fn round(value: f64) -> Self;
}

impl Cell for f32 {
    type Vector<S: Simd> = S::f32s;

    #[inline(always)]
    fn round(value: f64) -> Self {
        value as f32
    }
}

impl Cell for f64 {
    type Vector<S: Simd> = S::f64s;

    #[inline(always)]
    fn round(value: f64) -> Self {
        value
    }
}

impl Block {
    /// Reads the block that begins at row `start`.
    pub fn read(ensemble: &Ensemble, rows: &Rows, start: usize) -> Self {
        let range = start..rows.count().min(start + BLOCK);
        let cells = match ensemble.parts.precision {
            Precision::Single => Cells::Single(gather(ensemble, rows, range.clone())),
            Precision::DoubleWithZeroBand if !matches!(rows, Rows::Sparse(_)) => {
                let mut cells: Vec<Lanes> = gather(ensemble, rows, range.clone());
                for lanes in &mut cells {
                    lanes.0 = lanes.map(|cell| if cell.abs() <= ZERO_BAND { 0.0 } else { cell });
                }
                Cells::Double(cells)
            }
            _ => Cells::Double(gather(ensemble, rows, range.clone())),
        };
        Self { rows: range.len(), cells }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// One row's cells.
    pub fn cells_of(&self, row: usize) -> Vec<f64> {
        match &self.cells {
            Cells::Single(cells) => cells.iter().map(|lanes| lanes[row].into()).collect(),
            Cells::Double(cells) => cells.iter().map(|lanes| lanes[row]).collect(),
        }
    }

    /// For each split, the set of rows that go left. Bits past the block's rows mean nothing.
    #[inline(always)]
    pub fn route<S: Simd>(&self, simd: S, ensemble: &Ensemble, splits: impl Iterator<Item = u32>, lefts: &mut [u64]) {
        match &self.cells {
            Cells::Single(cells) => route(simd, ensemble, cells, self.rows, splits, lefts),
            Cells::Double(cells) => route(simd, ensemble, cells, self.rows, splits, lefts),
        }
    }
}

#[inline(always)]
fn route<S: Simd, T: Cell>(
    simd: S,
    ensemble: &Ensemble,
    cells: &[Lanes<T>],
    rows: usize,
    splits: impl Iterator<Item = u32>,
    lefts: &mut [u64],
) {
    if rows == 1 {
        for (left, split) in lefts.iter_mut().zip(splits) {
            let split = &ensemble.splits()[split as usize];
            *left = split.goes_left(cells[ensemble.lane_of(split.column)][0].into()).into();
        }
        return;
    }
    for (left, split) in lefts.iter_mut().zip(splits) {
        let split = &ensemble.splits()[split as usize];
        let column = &cells[ensemble.lane_of(split.column)];
        *left = match split.rule {
            Rule::AtMost(threshold) => at_most(simd, column, threshold, split.missing_left),
            _ => one_by_one(split, &column[..rows]),
        };
    }
}

#[inline(always)]
fn at_most<S: Simd, T: Cell>(simd: S, column: &Lanes<T>, threshold: f64, missing_left: bool) -> u64 {
    let width = T::Vector::<S>::LEN;
    let threshold = T::Vector::<S>::splat(simd, T::round(threshold));
    let mut rows = 0;
    // NaN fails every comparison, so test for the side that it does not take.
    if missing_left {
        for (vector, cells) in column.chunks_exact(width).enumerate() {
            rows |= T::Vector::<S>::from_slice(simd, cells).simd_gt(threshold).to_bitmask() << (vector * width);
        }
        return !rows;
    }
    for (vector, cells) in column.chunks_exact(width).enumerate() {
        rows |= T::Vector::<S>::from_slice(simd, cells).simd_le(threshold).to_bitmask() << (vector * width);
    }
    rows
}

#[inline(always)]
fn one_by_one<T: Cell>(split: &Split, cells: &[T]) -> u64 {
    cells.iter().rev().fold(0, |rows, &cell| rows << 1 | u64::from(split.goes_left(cell.into())))
}

fn gather<T: Cell>(ensemble: &Ensemble, rows: &Rows, range: Range<usize>) -> Vec<Lanes<T>> {
    let inputs = ensemble.read.partition_point(|&column| (column as usize) < ensemble.columns());
    let (read, derived) = ensemble.read.split_at(inputs);
    let mut cells = vec![Lanes::default(); ensemble.read.len()];
    match rows {
        Rows::Single(dense) => copy_columns(dense.slice(s![range.clone(), ..]), read, &mut cells),
        Rows::Double(dense) => copy_columns(dense.slice(s![range.clone(), ..]), read, &mut cells),
        Rows::Sparse(sparse) => {
            cells.fill(Lanes([T::round(sparse.absent); BLOCK]));
            for (at, row) in range.clone().enumerate() {
                for (column, value) in sparse.row(row).filter(|cell| ensemble.lane_of[cell.0 as usize] != UNREAD) {
                    cells[ensemble.lane_of(column)][at] = T::round(value);
                }
            }
        }
    }
    let mut last = [(usize::MAX, None); BLOCK];
    for (&column, lanes) in derived.iter().zip(&mut cells[inputs..]) {
        let derived = &ensemble.parts.derived[column as usize - ensemble.columns()];
        for (at, row) in range.clone().enumerate() {
            lanes[at] = T::round(derived.value(&ensemble.parts.counts, |source| rows.cell(row, source), &mut last[at]));
        }
    }
    cells
}

fn copy_columns<F: Cell, T: Cell>(dense: ArrayView2<F>, columns: &[u32], cells: &mut [Lanes<T>]) {
    for (&column, lanes) in columns.iter().zip(cells) {
        let source = dense.column(column as usize);
        for (at, cell) in lanes[..source.len()].iter_mut().enumerate() {
            *cell = T::round(source[at].into());
        }
    }
}
