//! The caller's rows, and blocks of them turned so that a split reads one contiguous column.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use ndarray::{ArrayView2, s};

use super::derived::{Deriver, Ingredient};
use super::split::ZERO_BAND;
use super::{Ensemble, Precision};
use crate::Result;
use crate::error::require;
use crate::vectors::{BLOCK, Lanes, Level};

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
pub(super) trait Cell: Copy + Default + PartialOrd + Into<f64> {
    type Vector<S: Simd>: SimdBase<S, Element = Self>;

    fn round(value: f64) -> Self;

    /// Empty if the cells are of the other type.
    fn among(cells: &Cells) -> &[Lanes<Self>];
}

impl Cell for f32 {
    type Vector<S: Simd> = S::f32s;

    #[inline(always)]
    fn round(value: f64) -> Self {
        value as f32
    }

    fn among(cells: &Cells) -> &[Lanes<Self>] {
        if let Cells::Single(cells) = cells { cells } else { &[] }
    }
}

impl Cell for f64 {
    type Vector<S: Simd> = S::f64s;

    #[inline(always)]
    fn round(value: f64) -> Self {
        value
    }

    fn among(cells: &Cells) -> &[Lanes<Self>] {
        if let Cells::Double(cells) = cells { cells } else { &[] }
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
}

fn gather<T: Cell>(ensemble: &Ensemble, rows: &Rows, range: Range<usize>) -> Vec<Lanes<T>> {
    let inputs = ensemble.read.partition_point(|&column| (column as usize) < ensemble.columns());
    let (read, derived) = ensemble.read.split_at(inputs);
    let mut cells = vec![Lanes::default(); ensemble.read.len()];
    copy_rows(rows, range.clone(), read, &mut cells);
    if !derived.is_empty() {
        // Hashed labels need more digits than the block's own precision may have.
        let mut sources = vec![Lanes::<f64>::default(); ensemble.ingredients.len()];
        copy_rows(rows, range.clone(), &ensemble.ingredients, &mut sources);
        let ingredients: Vec<Ingredient> = sources.iter().map(Ingredient::of).collect();
        let column = |column: u32| &ingredients[ensemble.ingredients.partition_point(|&other| other < column)];
        let mut deriver = Deriver::new(&ensemble.parts.counts, &ensemble.first_alike, range.len());
        dispatch!(Level::new(), _simd => {
            for (&derived, lanes) in derived.iter().zip(&mut cells[inputs..]) {
                let values = deriver.derive(&ensemble.parts.derived[derived as usize - ensemble.columns()], column);
                lanes.combine(&values, |_, value| T::round(value.into()));
            }
        });
    }
    cells
}

/// `columns` are ascending.
fn copy_rows<T: Cell>(rows: &Rows, range: Range<usize>, columns: &[u32], cells: &mut [Lanes<T>]) {
    match rows {
        Rows::Single(dense) => copy_columns(dense.slice(s![range, ..]), columns, cells),
        Rows::Double(dense) => copy_columns(dense.slice(s![range, ..]), columns, cells),
        Rows::Sparse(sparse) => {
            cells[..columns.len()].fill(Lanes([T::round(sparse.absent); BLOCK]));
            for (at, row) in range.enumerate() {
                for (column, value) in sparse.row(row) {
                    if let Ok(lane) = columns.binary_search(&column) {
                        cells[lane][at] = T::round(value);
                    }
                }
            }
        }
    }
}

fn copy_columns<F: Cell, T: Cell>(dense: ArrayView2<F>, columns: &[u32], cells: &mut [Lanes<T>]) {
    for (&column, lanes) in columns.iter().zip(cells) {
        let source = dense.column(column as usize);
        match source.as_slice() {
            Some(source) => lanes.iter_mut().zip(source).for_each(|(cell, &given)| *cell = T::round(given.into())),
            None => (0..source.len()).for_each(|at| lanes[at % BLOCK] = T::round(source[at].into())),
        }
    }
}
