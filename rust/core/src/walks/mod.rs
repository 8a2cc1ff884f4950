//! Shapley values of a head over trees and linear terms, such as a boosted model's probability.
//!
//! The head makes this no sum of trees, so the margins of mixes of a row and a background row are
//! needed one by one. Neither kernel builds such a mix. [`Walker::sample`] gets all the mixes along
//! an order of the players from one pass through each tree, and [`Walker::enumerate`] gets all
//! coalitions from one polynomial.

mod coalitions;
mod control;
mod drive;
mod jumps;
mod orders;
mod panel;
mod sampling;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub use drive::{Foreign, Top};
use ndarray::{Array2, Array3, ArrayView2, ArrayView3, ArrayViewMut2, ArrayViewMut3, Axis};

use self::orders::Orders;
use crate::Result;
use crate::ensemble::{Block, Ensemble, Rows};
use crate::error::require;
use crate::parallel::Workers;
use crate::vectors::{BLOCK, Level};

/// Background rows that go through a tree together.
pub const PANEL: usize = 2 * BLOCK;
pub const MAX_ENUMERATED_PLAYERS: usize = 20;

/// One ensemble of a model.
pub struct Part<'a> {
    pub ensemble: Arc<Ensemble>,
    pub player_of_column: &'a [u32],
    /// Where its margins start among the model's.
    pub first_margin: usize,
    pub background: Rows<'a>,
}

pub struct Background<'a> {
    /// They add up to one.
    pub weights: &'a [f64],
    /// Shaped (rows, margins).
    pub margins: ArrayView2<'a, f64>,
    /// What linear parts add, shaped (rows, players, margins).
    pub terms: Option<ArrayView3<'a, f64>>,
}

/// The rows to explain.
pub struct Call<'a> {
    /// As each part reads them.
    pub rows: Vec<Rows<'a>>,
    pub terms: Option<ArrayView3<'a, f64>>,
    /// What is added to each row's margins, and to those of its mixes.
    pub offsets: ArrayView2<'a, f64>,
    pub targets: ArrayView2<'a, f64>,
}

/// Which walks to take, and what is known of their margins.
pub struct Sample<'a> {
    pub seed: u64,
    /// Each round walks two orders forward and backward from every background row.
    pub rounds: Range<u64>,
    /// The margins' exact values, shaped (rows, players, margins).
    pub exact: ArrayView3<'a, f64>,
}

struct Forest {
    ensemble: Arc<Ensemble>,
    /// By split.
    players: Vec<u32>,
    first_margin: usize,
    /// All trees' leaves, each less its tree's first, which keeps their differences precise in float32.
    leaves: Vec<f32>,
    background: Vec<Block>,
}

pub struct Walker {
    forests: Vec<Forest>,
    players: usize,
    weights: Vec<f64>,
    margins: Array2<f64>,
    terms: Option<Array3<f64>>,
    level: Level,
    orders: OnceLock<Orders>,
}

impl Walker {
    pub fn new(parts: Vec<Part>, players: usize, background: Background, level: Level) -> Result<Self> {
        let (rows, margins) = background.margins.dim();
        require!(players > 0 && rows > 0, Input, "walks need a player and a background row");
        let has_terms = background.terms.is_none_or(|terms| terms.dim() == (rows, players, margins));
        require!(background.weights.len() == rows && has_terms, Input, "the background's arrays differ in shape");
        let forests =
            parts.into_iter().map(|part| Forest::new(part, players, (rows, margins))).collect::<Result<_>>()?;
        Ok(Self {
            forests,
            players,
            weights: background.weights.to_vec(),
            margins: background.margins.to_owned(),
            terms: background.terms.map(|terms| terms.to_owned()),
            level,
            orders: OnceLock::new(),
        })
    }

    pub fn players(&self) -> usize {
        self.players
    }

    /// Estimates values and their variances, both shaped (rows, players, outputs), and gives each row's base.
    pub fn sample(
        &self,
        call: &Call,
        sample: &Sample,
        top: Top,
        out: (ArrayViewMut3<f64>, ArrayViewMut3<f64>, ArrayViewMut2<f64>),
        workers: &Workers,
    ) -> Result<()> {
        let (mut values, mut variances, mut base) = out;
        let (rows, outputs) = (self.check(call, top)?, top.outputs());
        let fits = sample.exact.dim() == (rows, self.players, self.margins.ncols()) && !sample.rounds.is_empty();
        require!(fits, Input, "sampling needs a round, and an exact value for each row, player and margin");
        let shape = (rows, self.players, outputs);
        require!(values.dim() == shape && variances.dim() == shape, Input, "the output has the wrong size");
        require!(base.dim() == (rows, outputs), Input, "the output has the wrong size");
        let orders = self.orders.get_or_init(|| Orders::draw(self.players));
        let solver = sampling::Sampling { walker: self, orders, sample, outputs };
        let by_row =
            values.axis_iter_mut(Axis(0)).zip(variances.axis_iter_mut(Axis(0))).zip(base.axis_iter_mut(Axis(0)));
        drive::run(self, &solver, call, top, by_row.collect(), workers)
    }

    /// Exact values shaped (rows, players, outputs), or interactions with the two player axes in one.
    pub fn enumerate(
        &self,
        call: &Call,
        pairs: bool,
        top: Top,
        (mut values, mut base): (ArrayViewMut3<f64>, ArrayViewMut2<f64>),
        workers: &Workers,
    ) -> Result<()> {
        let (rows, players, outputs) = (self.check(call, top)?, self.players, top.outputs());
        require!(players <= MAX_ENUMERATED_PLAYERS, Limit, "{players} features are too many to enumerate");
        let cells = if pairs { players * players } else { players };
        let fits = values.dim() == (rows, cells, outputs) && base.dim() == (rows, outputs);
        require!(fits, Input, "the output has the wrong size");
        let solver = coalitions::Enumeration { walker: self, pairs, outputs };
        let by_row = values.axis_iter_mut(Axis(0)).zip(base.axis_iter_mut(Axis(0)));
        drive::run(self, &solver, call, top, by_row.collect(), workers)
    }

    /// Gives the number of rows.
    fn check(&self, call: &Call, top: Top) -> Result<usize> {
        let (rows, margins) = call.offsets.dim();
        require!(call.rows.len() == self.forests.len(), Input, "each part needs its rows");
        for (forest, own) in self.forests.iter().zip(&call.rows) {
            own.check(&forest.ensemble)?;
        }
        let terms = self.terms.as_ref().map(|_| (rows, self.players, margins));
        let fits = margins == self.margins.ncols()
            && call.rows.iter().all(|own| own.count() == rows)
            && call.terms.map(|terms| terms.dim()) == terms
            && call.targets.nrows() == rows;
        require!(fits, Input, "the rows' arrays differ in shape");
        if let Top::Native(head) = top {
            let fits = (head.margins, head.targets) == (margins, call.targets.ncols());
            require!(fits, Input, "the head takes {} margins and {} targets", head.margins, head.targets);
        }
        Ok(rows)
    }

    fn forks(&self) -> usize {
        self.forests.iter().flat_map(|forest| forest.ensemble.trees()).map(|tree| tree.branches.len()).sum()
    }
}

impl Forest {
    fn new(part: Part, players: usize, (rows, margins): (usize, usize)) -> Result<Self> {
        let Part { ensemble, player_of_column, first_margin, background } = part;
        background.check(&ensemble)?;
        require!(!ensemble.has_linear_leaves(), Unsupported, "walking trees with linear leaves");
        require!(!ensemble.has_combinations(), Unsupported, "walking splits that read several features");
        let fits = background.count() == rows
            && player_of_column.len() == ensemble.columns()
            && player_of_column.iter().all(|&player| (player as usize) < players)
            && first_margin.saturating_add(ensemble.outputs()) <= margins;
        require!(fits, Input, "a part does not fit the players, the margins or the background");
        let player = |&column: &u32| player_of_column[ensemble.sources(column)[0] as usize];
        let of_lane: Vec<u32> = ensemble.read_columns().iter().map(player).collect();
        let mut leaves = Vec::new();
        for tree in ensemble.trees() {
            let centred = tree.values.iter().zip(tree.leaf_values(0).iter().cycle());
            leaves.extend(centred.map(|(value, first)| (value - first) as f32));
        }
        Ok(Self {
            players: ensemble.splits().iter().map(|split| of_lane[ensemble.lane_of(split.column)]).collect(),
            background: (0..rows).step_by(BLOCK).map(|start| Block::read(&ensemble, &background, start)).collect(),
            ensemble,
            first_margin,
            leaves,
        })
    }
}
