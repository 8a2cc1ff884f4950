//! Exact Shapley values of tree ensembles, with or without a background.
//!
//! Trees become [`piece`]s. For the number of rows at hand, [`costs`] picks the crowns to
//! [`table`], and the rest of a piece compiles to a [`program`] for its game. Pieces are compiled
//! a [`wave`] at a time, which bounds memory, and each wave runs over all rows.

mod background;
mod background_kernel;
mod background_single;
mod bundle;
mod costs;
mod failing;
mod gauss;
mod grouping;
mod layout;
mod meeting;
mod path;
mod path_kernel;
mod patterns;
mod piece;
mod plans;
mod program;
mod routing;
mod shape;
mod single;
mod table;
#[cfg(test)]
mod tests;
mod wave;

use std::sync::Arc;

pub use layout::Request;

use self::costs::Demand;
use self::layout::{Layout, Players};
use self::piece::{Background, Piece};
use self::plans::Plans;
use self::wave::Wave;
use crate::Result;
use crate::ensemble::{Block, Ensemble, Rows};
use crate::error::require;
use crate::parallel::{Progress, Workers};
use crate::vectors::{BLOCK, Lanes, Level};

pub const MAX_PATH_PLAYERS: usize = 2048;
const CYCLES_TO_PLAN_A_FORK: f64 = 200.0;

pub struct TreeExplainer {
    ensemble: Arc<Ensemble>,
    players: Players,
    background: Option<Background>,
    level: Level,
    pieces: Vec<Piece>,
    /// The intercepts, with the trees that have no effect.
    constants: Vec<f64>,
    plans: Plans,
}

impl TreeExplainer {
    /// Column `j` belongs to player `player_of[j]`. Without a weighted background, the game is
    /// the path-dependent one.
    pub fn new(
        ensemble: Arc<Ensemble>,
        (player_of, player_count): (&[u32], usize),
        background: Option<(Rows, &[f64])>,
        level: Level,
        workers: &Workers,
    ) -> Result<Self> {
        require!(!ensemble.has_linear_leaves(), Unsupported, "Tree SHAP on linear leaves");
        let players = Players::new(&ensemble, player_of, player_count)?;
        let background = background.map(|(rows, weights)| read_background(&ensemble, &rows, weights)).transpose()?;
        if background.is_some() {
            require!(
                !players.are_combined,
                Unsupported,
                "Tree SHAP with a background on splits that read several features"
            );
        } else {
            require!(
                ensemble.has_covers(),
                Input,
                "the model holds no training weights for its leaves; pass a background"
            );
        }
        let constants = ensemble.base().to_vec();
        let mut explainer =
            Self { ensemble, players, background, level, pieces: Vec::new(), constants, plans: Plans::default() };
        explainer.cut_trees(workers)?;
        Ok(explainer)
    }

    fn cut_trees(&mut self, workers: &Workers) -> Result<()> {
        let (trees, demand) = (self.ensemble.trees(), self.demand(0, false));
        let cycles = CYCLES_TO_PLAN_A_FORK * trees.iter().map(|tree| tree.values.len()).sum::<usize>() as f64;
        let cut = |tree| piece::pieces_of(tree, &self.ensemble, &self.players, demand);
        let cuts = workers.map(trees.iter().collect(), cycles, &Progress::new(0), cut)?;
        for (tree, (pieces, constants)) in trees.iter().zip(cuts) {
            self.pieces.extend(pieces);
            tree.outputs.clone().zip(constants).for_each(|(output, constant)| self.constants[output] += constant);
        }
        Ok(())
    }

    /// Whether some split reads several players, whose value they then share equally.
    pub fn shares_combinations(&self) -> bool {
        self.players.are_combined
    }

    /// The shape of one row's result.
    pub fn row_shape(&self, request: &Request) -> Vec<usize> {
        match request {
            Request::Values => vec![self.players.count, self.ensemble.outputs()],
            Request::Interactions(chosen) => vec![chosen.len(), chosen.len(), self.ensemble.outputs()],
        }
    }

    /// Adds each row's result to `out`, which should hold zeros. Returns each output's base value.
    pub fn explain(&self, rows: &Rows, request: &Request, out: &mut [f64], workers: &Workers) -> Result<Vec<f64>> {
        rows.check(&self.ensemble)?;
        let layout = Layout::new(&self.players, self.ensemble.outputs(), request)?;
        require!(out.len() == rows.count() * layout.width(), Input, "the output has the wrong size");
        let progress = Progress::new(rows.count() * self.pieces.len());
        let planned_rows = costs::planned_rows(rows.count(), self.background.is_some());
        let (key, mut base) = ((request.clone(), planned_rows), self.constants.clone());
        let mut run = |waves: &[Wave]| {
            for wave in waves {
                base.iter_mut().zip(&wave.expected).for_each(|(base, expected)| *base += expected);
            }
            wave::run_all(waves, self, rows, out, workers, &progress)
        };
        if let Some(waves) = self.plans.find(&key) {
            run(&waves)?;
            return Ok(base);
        }
        let demand = self.demand(planned_rows, layout.wants_pairs());
        let cycles = CYCLES_TO_PLAN_A_FORK * self.pieces.iter().map(Piece::forks).sum::<usize>() as f64;
        let choices = workers.map(self.pieces.iter().collect(), cycles, &progress, |piece| Ok(piece.choose(demand)))?;
        let bytes = choices.iter().map(|choice| choice.bytes).sum();
        let (keeps, mut kept) = (self.plans.would_keep(&key, bytes), Vec::new());
        for pieces in wave::partition(&choices, planned_rows) {
            let wave = Wave::compile(self, pieces, (&choices, demand), &layout, workers, &progress)?;
            run(std::slice::from_ref(&wave))?;
            kept.extend(keeps.then_some(wave));
        }
        self.plans.keep(key, kept, bytes);
        Ok(base)
    }

    fn demand(&self, rows: usize, pairs: bool) -> Demand {
        let background_rows = self.background.as_ref().map_or(0.0, |background| background.weights.len() as f64);
        let lanes = self.ensemble.read_columns().len() * (1 + self.ensemble.outputs());
        let task_rows = (rows * 3).div_ceil(4).min(BLOCK * wave::blocks_per_task(lanes * size_of::<Lanes>(), true));
        Demand { rows: rows as f64, task_rows: task_rows as f64, background_rows, pairs }
    }
}

fn read_background(ensemble: &Ensemble, rows: &Rows, weights: &[f64]) -> Result<Background> {
    rows.check(ensemble)?;
    let total: f64 = weights.iter().sum();
    let sound = weights.len() == rows.count() && weights.iter().all(|&weight| weight >= 0.0) && total.is_normal();
    require!(sound, Input, "the background needs one weight per row, none negative and not all zero");
    let blocks = (0..rows.count()).step_by(BLOCK).map(|start| Block::read(ensemble, rows, start)).collect();
    Ok(Background { blocks, weights: weights.iter().map(|weight| weight / total).collect() })
}
