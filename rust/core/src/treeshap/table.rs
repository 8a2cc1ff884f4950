//! Tables of the attributions of a *crown*: a few connected forks, with their own leaves.
//!
//! What a crown gives a row depends only on a pattern of a few bits: one for each of its splits,
//! and one for each player above it, which the row passes or fails. Real rows show few distinct
//! patterns, so either game's program runs once on each of those, and the rows are looked up.

use super::grouping::{INTERLEAVED_SUMS, add_weights};
use super::patterns::{Distinct, MAX_BITS, Patterning, Test};
use super::program::{Context, Program, Weighted};
use super::shape::{Child, Edge, Fork, NOTHING, Shape, last_edges, renumbered};
use crate::Result;
use crate::vectors::{BLOCK, Lanes};

pub struct Table {
    pub patterning: Patterning,
    /// Its splits are the bits of a pattern.
    pub program: Program,
}

impl Table {
    /// The table of `crown`, the part of the tree that `path` leads to.
    pub fn compile(
        (tree, path, crown): (&Shape, &[Edge], Shape),
        background: Option<Weighted>,
        context: Context,
        distinct: &mut Distinct,
    ) -> Result<Self> {
        let (shape, patterning) = isolate(tree, path, crown);
        let Some(background) = background else {
            return Ok(Self { patterning, program: Program::compile(&shape, None, context)? });
        };
        let mut positions = vec![Lanes::<u32>::default(); background.weights.len().div_ceil(BLOCK)];
        distinct.collect(context.level, &patterning, background.rows, 0, positions.iter_mut());
        let rows = distinct.as_rows(context.level);
        let mut sums = vec![[0.0; INTERLEAVED_SUMS]; rows.rows];
        for (positions, block) in positions.iter().zip(background.weights.chunks(BLOCK)) {
            add_weights(&positions.0, block, &mut sums);
        }
        let weights: Vec<f64> = sums.iter().map(|sums| sums.iter().sum()).collect();
        let merged = Weighted { rows, weights: &weights };
        Ok(Self { patterning, program: Program::compile(&shape, Some(merged), context)? })
    }
}

/// A crown as a tree of its own, whose splits are the bits of a pattern: first a chain with one
/// fork for each player above it, then its own forks.
fn isolate(tree: &Shape, path: &[Edge], mut crown: Shape) -> (Shape, Patterning) {
    let splits = crown.compact_splits();
    let (mut chain, mut tests) =
        (Vec::with_capacity(MAX_BITS + crown.forks.len()), Vec::with_capacity(path.len() + splits.len()));
    for (bit, last) in (0..).zip(last_edges(path)) {
        let Edge { player, reach, .. } = path[last];
        chain.push(Fork { split: bit, player, left_share: reach, children: [Child::Fork(bit + 1), NOTHING] });
        for edge in path.iter().filter(|edge| edge.player == player) {
            tests.push(Test { split: tree.forks[edge.fork].split, side: edge.side as u8, bit: bit as u8 });
        }
    }
    let (above, bits) = (chain.len() as u32, chain.len() + splits.len());
    tests.extend((above as u8..).zip(splits).map(|(bit, split)| Test { split, side: 0, bit }));
    chain.extend(crown.forks.into_iter().map(|fork| Fork {
        split: fork.split + above,
        children: renumbered(fork.children, |at| at + above),
        ..fork
    }));
    (Shape { forks: chain }, Patterning { tests, bits })
}
