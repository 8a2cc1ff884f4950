//! Mixes a row with background rows, one model row for each coalition.

use std::hint::select_unpredictable;

use fearless_simd::dispatch;
use ndarray::{ArrayView2, ArrayViewMut2};

use crate::error::require;
use crate::vectors::Level;
use crate::{Error, Result};

/// Several draws of one design. In draw `p`, model row `k` takes a column from the explained row
/// where `design[k, places[p, player]]` is set, and from background row `backgrounds[p]` elsewhere.
pub struct Draws<'a> {
    pub design: ArrayView2<'a, bool>,
    pub places: ArrayView2<'a, u32>,
    pub backgrounds: &'a [u32],
}

/// Columns whose cells have one size. Masking only copies them, so their type does not matter.
pub struct Source<'a, T> {
    pub row: &'a [T],
    pub background: ArrayView2<'a, T>,
    pub player_of: &'a [u32],
}

impl Draws<'_> {
    /// Writes the model rows, draw after draw, in whichever memory order `out` has.
    pub fn fill<T: Copy>(&self, source: &Source<T>, mut out: ArrayViewMut2<T>) -> Result<()> {
        self.check(source, out.dim())?;
        match out.as_slice_mut() {
            Some([]) => {}
            Some(cells) => self.fill_rows(source, cells),
            None => dispatch!(Level::new(), _ => self.fill_columns(source, out))?,
        }
        Ok(())
    }

    fn check<T>(&self, source: &Source<T>, (rows, columns): (usize, usize)) -> Result<()> {
        let fits = rows == self.design.nrows() * self.backgrounds.len()
            && self.places.nrows() == self.backgrounds.len()
            && [source.row.len(), source.background.ncols(), source.player_of.len()] == [columns; 3];
        require!(fits, Input, "the arrays to mask do not fit together");
        let in_range = self.places.iter().all(|&place| (place as usize) < self.design.ncols())
            && self.backgrounds.iter().all(|&row| (row as usize) < source.background.nrows())
            && source.player_of.iter().all(|&player| (player as usize) < self.places.ncols());
        require!(in_range, Input, "a place, player or background row is out of range");
        Ok(())
    }

    fn fill_rows<T: Copy>(&self, source: &Source<T>, out: &mut [T]) {
        let (columns, design) = (source.row.len(), self.design.as_standard_layout());
        let design = design.as_slice().unwrap_or_default();
        // For each column, its place and its cell when absent and present.
        let mut choices: Vec<(usize, [T; 2])> = Vec::with_capacity(columns);
        for (draw, out) in out.chunks_exact_mut(self.design.nrows() * columns).enumerate() {
            let (places, background) = (self.places.row(draw), source.background.row(self.backgrounds[draw] as usize));
            choices.clear();
            choices.extend(
                (0..columns)
                    .map(|at| (places[source.player_of[at] as usize] as usize, [background[at], source.row[at]])),
            );
            for (out, coalition) in out.chunks_exact_mut(columns).zip(design.chunks_exact(self.design.ncols())) {
                out.iter_mut()
                    .zip(&choices)
                    .for_each(|(cell, (place, choice))| *cell = choice[usize::from(coalition[*place])]);
            }
        }
    }

    #[inline(always)]
    fn fill_columns<T: Copy>(&self, source: &Source<T>, mut out: ArrayViewMut2<T>) -> Result<()> {
        let (coalitions, by_place) = (self.design.nrows(), self.design.reversed_axes());
        let by_place = by_place.as_standard_layout();
        let by_place = by_place.as_slice().unwrap_or_default();
        for (column, out) in out.columns_mut().into_iter().enumerate() {
            let out = out
                .into_slice()
                .ok_or_else(|| Error::Input("the output's rows or columns must be contiguous".into()))?;
            let (own, player) = (source.row[column], source.player_of[column] as usize);
            for (draw, out) in out.chunks_exact_mut(coalitions).enumerate() {
                let other = source.background[[self.backgrounds[draw] as usize, column]];
                let flags = &by_place[self.places[[draw, player]] as usize * coalitions..];
                out.iter_mut().zip(flags).for_each(|(cell, &flag)| *cell = select_unpredictable(flag, own, other));
            }
        }
        Ok(())
    }
}
