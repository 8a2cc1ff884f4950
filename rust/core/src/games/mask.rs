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
            Some(cells) => dispatch!(Level::new(), _ => self.fill_rows(source, cells)),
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

    #[inline(always)]
    fn fill_rows<T: Copy>(&self, source: &Source<T>, out: &mut [T]) {
        let (columns, (coalitions, width)) = (source.row.len(), self.design.dim());
        // For each 64 coalitions and each place, those that hold it.
        let mut holders = vec![0_u64; coalitions.div_ceil(64) * width];
        for (at, coalition) in self.design.outer_iter().enumerate() {
            let words = holders[at / 64 * width..].iter_mut();
            words.zip(coalition).for_each(|(word, &holds)| *word |= u64::from(holds) << (at % 64));
        }
        let (mut words, mut background) = (vec![0; columns], source.row.to_vec());
        for (draw, out) in out.chunks_exact_mut(coalitions * columns).enumerate() {
            let (places, other) = (self.places.row(draw), source.background.row(self.backgrounds[draw] as usize));
            background.iter_mut().zip(other).for_each(|(cell, &other)| *cell = other);
            for (out, holders) in out.chunks_mut(64 * columns).zip(holders.chunks_exact(width)) {
                words
                    .iter_mut()
                    .zip(source.player_of)
                    .for_each(|(word, &player)| *word = holders[places[player as usize] as usize]);
                for (bit, out) in out.chunks_exact_mut(columns).enumerate() {
                    for (((cell, word), &own), &other) in out.iter_mut().zip(&words).zip(source.row).zip(&background) {
                        *cell = select_unpredictable(word >> bit & 1 == 1, own, other);
                    }
                }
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
