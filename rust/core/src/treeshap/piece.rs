//! The unit of planning: one output of one tree, or a part of it if the tree is huge.

use super::MAX_PATH_PLAYERS;
use super::bundle::{Bundle, BundleScratch, bundle};
use super::costs::{self, Choice, Demand};
use super::layout::Players;
use super::patterns::Distinct;
use super::program::{Context, Program, Scratch, Sums, Weighted};
use super::routing::{Routed, route};
use super::shape::{Child, Fork, Outline, Shape};
use super::table::Table;
use crate::Result;
use crate::ensemble::{Block, Ensemble, Target, Tree};
use crate::error::require;
use crate::parallel::Progress;
use crate::vectors::{Lanes, Level};

/// A tree whose program would be larger is cut into parts.
const MAX_PIECE_BYTES: f64 = 16e6;

pub struct Piece {
    pub output: usize,
    shape: Shape,
    /// The ensemble's number for each of the shape's splits.
    pub splits: Vec<u32>,
    outlines: Vec<Outline>,
}

/// A piece as tables, and a program for the leaves that are in no table.
pub struct Compiled {
    bundles: Vec<Bundle>,
    rest: Option<Program>,
}

/// The whole background, with weights that add up to one.
pub struct Background {
    pub blocks: Vec<Block>,
    pub weights: Vec<f64>,
}

/// Cuts a tree into pieces. Outputs that it gives a constant come back as that constant.
pub fn pieces_of(
    tree: &Tree,
    ensemble: &Ensemble,
    players: &Players,
    demand: Demand,
) -> Result<(Vec<Piece>, Vec<f64>)> {
    if tree.branches.is_empty() {
        return Ok((Vec::new(), tree.values.clone()));
    }
    let (mut pieces, mut constants) = (Vec::new(), vec![0.0; tree.outputs.len()]);
    for (index, output) in tree.outputs.clone().enumerate() {
        let child = |target: Target| {
            target
                .branch()
                .map_or_else(|| Child::Leaf(tree.leaf_values(target.leaf())[index]), |at| Child::Fork(at as u32))
        };
        let forks = tree.branches.iter().map(|branch| Fork {
            split: branch.split,
            player: players.of_lane[ensemble.lane_of_split(branch.split)],
            left_share: branch.left_share,
            children: branch.children.map(child),
        });
        match Shape::pruned(forks.collect()) {
            Err(constant) => constants[index] = constant,
            Ok(shape) => cut(shape, output, demand, &mut pieces)?,
        }
    }
    Ok((pieces, constants))
}

fn cut(shape: Shape, output: usize, demand: Demand, pieces: &mut Vec<Piece>) -> Result<()> {
    let outlines = shape.outlines();
    let longest = outlines.iter().map(|outline| outline.through as usize).max().unwrap_or(0);
    require!(
        longest <= MAX_PATH_PLAYERS,
        Limit,
        "a path tests {longest} distinct features; the limit is {MAX_PATH_PLAYERS}"
    );
    let mut add =
        |mut shape: Shape, outlines| pieces.push(Piece { output, splits: shape.compact_splits(), shape, outlines });
    let parts = (costs::program_bytes(&outlines, demand) / MAX_PIECE_BYTES).ceil() as usize;
    // Each part repeats a path from the root, so parts shorter than a path would save nothing.
    let length = shape.forks.len().div_ceil(parts).max(2 * longest);
    if length >= shape.forks.len() {
        add(shape, outlines);
        return Ok(());
    }
    for first in (0..shape.forks.len()).step_by(length) {
        if let Ok(part) = shape.slice(first..first + length) {
            let outlines = part.outlines();
            add(part, outlines);
        }
    }
    Ok(())
}

impl Piece {
    pub fn forks(&self) -> usize {
        self.shape.forks.len()
    }

    pub fn choose(&self, demand: Demand) -> Choice {
        costs::choose(&self.shape, &self.outlines, self.splits.len(), demand)
    }

    pub fn compile(
        &self,
        choice: &Choice,
        ensemble: &Ensemble,
        background: Option<&Background>,
        context: Context,
    ) -> Result<Compiled> {
        let (mut lefts, mut positions) = (Vec::new(), Vec::new());
        let background = background.map(|Background { blocks, weights }| {
            positions.extend(0..self.splits.len() as u32);
            let lefts = route(context.level, ensemble, &self.splits, blocks, &mut lefts);
            Weighted { rows: Routed { lefts, positions: &positions, rows: weights.len() }, weights }
        });
        if choice.tables.is_empty() {
            return Ok(Compiled {
                bundles: Vec::new(),
                rest: Some(Program::compile(&self.shape, background, context)?),
            });
        }
        let mut distinct = Distinct::default();
        let mut tables = Vec::new();
        self.shape.walk(|above, edge| {
            if choice.tables[edge.fork] == Some(edge.fork as u32) {
                let crown = self.shape.part(edge.fork, |fork| choice.tables[fork] == choice.tables[edge.fork]);
                tables.push(Table::compile((&self.shape, above, crown), background, context, &mut distinct));
            }
        });
        let rest = self.shape.masked(|fork| choice.tables[fork].is_none()).ok();
        let rest = rest.map(|shape| Program::compile(&shape, background, context)).transpose()?;
        Ok(Compiled { bundles: bundle(tables.into_iter().collect::<Result<_>>()?), rest })
    }
}

impl Compiled {
    pub fn expected(&self) -> f64 {
        self.bundles.iter().map(Bundle::expected).chain(self.rest.as_ref().map(Program::expected)).sum()
    }

    pub fn renumber(&mut self, new: &mut impl FnMut(u32) -> u32) {
        self.bundles.iter_mut().flat_map(|bundle| &mut bundle.slots).for_each(|slot| *slot = new(*slot));
        self.rest.iter_mut().for_each(|program| program.renumber(new));
    }

    /// Block `b` keeps a slot's sum at `sums[slot + b]`.
    pub fn run(
        &self,
        level: Level,
        rows: Routed,
        (bundles, scratch): &mut (BundleScratch, Scratch),
        sums: &mut [Lanes],
        progress: &Progress,
    ) -> Result<()> {
        for bundle in &self.bundles {
            bundle.run(level, rows, (bundles, scratch), sums, progress)?;
        }
        self.rest.iter().try_for_each(|program| program.run(level, rows, scratch, Sums::new(sums, 1), progress))
    }
}
