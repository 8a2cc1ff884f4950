//! With few players: the margins of all coalitions, for a row against each background row.
//!
//! A mix reaches a leaf when some players are present and some are absent. That is a product of
//! `z` and `1 - z` over those players, so a margin is a polynomial in the members. Leaves add to its
//! coefficients, and sums over subsets then evaluate it at every coalition.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use ndarray::{ArrayViewMut1, ArrayViewMut2};

use super::drive::{Pass, Solver};
use super::panel::{Panel, Row};
use super::{PANEL, Walker};
use crate::Result;
use crate::ensemble::{Target, Tree};
use crate::games::enumerate::{interaction_values, shapley_values};
use crate::parallel::Workers;
use crate::vectors::{BLOCK, Lanes, first_rows, ones, rows_where, set_bits};

/// A pass takes as many background rows as have about this many mixes, which stay in cache.
const PASS_MIXES: usize = 1 << 14;
const CYCLES_PER_FORK: f64 = 150.0;
const CYCLES_PER_MIX: f64 = 10.0;

pub struct Enumeration<'a> {
    pub walker: &'a Walker,
    pub pairs: bool,
    pub outputs: usize,
}

#[derive(Default)]
pub struct Work {
    /// By margin, background row and coalition.
    coefficients: Vec<Lanes>,
    waiting: Vec<Visit>,
    places: Lanes<u32>,
}

/// The mixes that reach a node.
#[derive(Clone, Copy)]
struct Visit {
    /// For each background row, the position of its coefficient for the players that must be present.
    present: Lanes<u32>,
    /// The players that must be absent, which are the same for all.
    absent: u32,
    rows: u64,
    node: Target,
}

impl Solver for Enumeration<'_> {
    type Work = Work;
    /// By output and coalition: the mean over the background.
    type Tally = Vec<f64>;
    type Out<'a> = (ArrayViewMut2<'a, f64>, ArrayViewMut1<'a, f64>);

    fn passes(&self, panel: &Panel) -> usize {
        panel.rows.len().div_ceil(self.pass_rows())
    }

    fn cycles(&self) -> f64 {
        let mixes = self.walker.weights.len().min(PANEL) * self.coalitions() * self.walker.margins.ncols();
        CYCLES_PER_FORK * self.walker.forks() as f64 + CYCLES_PER_MIX * mixes as f64
    }

    fn bytes(&self) -> (usize, usize) {
        let (per_output, margins) = (self.coalitions() * size_of::<f64>(), self.walker.margins.ncols());
        (self.pass_rows() * per_output * (3 * margins + 2 * self.outputs), per_output * self.outputs)
    }

    fn start(&self, _: Row) -> Vec<f64> {
        vec![0.0; self.outputs * self.coalitions()]
    }

    fn margins(&self, at: Pass, _: &Vec<f64>, work: &mut Work, numbers: &mut Vec<Lanes>) {
        let (walker, rows) = (self.walker, self.rows(at));
        let (margins, blocks) = (walker.margins.ncols(), (rows.len() * self.coalitions()).div_ceil(BLOCK));
        work.coefficients.clear();
        work.coefficients.resize(margins * blocks, Lanes::default());
        let mut coefficients: Vec<Polynomials> = work.coefficients.chunks_exact_mut(blocks).map(Polynomials).collect();
        let present = Lanes(std::array::from_fn(|row| (row * self.coalitions()) as u32));
        let first = rows.start - at.panel.rows.start;
        for (index, (forest, lefts)) in walker.forests.iter().zip(&at.panel.lefts).enumerate() {
            let (side, own) = (at.row.sides(index), &mut coefficients[forest.first_margin..]);
            let fork = |split: u32| {
                let lefts = lefts[split as usize][first / BLOCK] >> (first % BLOCK);
                (1 << forest.players[split as usize], side(split), lefts)
            };
            dispatch!(walker.level, simd => {
                for tree in forest.ensemble.trees() {
                    work.waiting.push(Visit { present, absent: 0, rows: first_rows(rows.len()), node: tree.root });
                    expand(simd, tree, fork, (&mut work.waiting, &mut work.places), &mut own[tree.outputs.clone()]);
                }
            });
        }
        for (margin, polynomials) in coefficients.iter_mut().enumerate() {
            self.add_constants(at, margin, polynomials);
            dispatch!(walker.level, _ => polynomials.evaluate(walker.players));
        }
        numbers.clear();
        numbers.extend((0..blocks * margins).map(|at| work.coefficients[at % margins * blocks + at / margins]));
    }

    fn tally(&self, at: Pass, _: &mut Work, numbers: &[Lanes], worth: &mut Vec<f64>) {
        let (coalitions, run) = (self.coalitions(), self.coalitions().min(BLOCK));
        dispatch!(self.walker.level, _ => {
            for (output, worth) in worth.chunks_exact_mut(coalitions).enumerate() {
                let mut runs = numbers[output..].iter().step_by(self.outputs).flat_map(|lanes| lanes.chunks_exact(run));
                for weight in &self.walker.weights[self.rows(at)] {
                    for (worth, found) in worth.chunks_exact_mut(run).zip(runs.by_ref()) {
                        worth.iter_mut().zip(found).for_each(|(worth, found)| *worth += weight * found);
                    }
                }
            }
        });
    }

    fn finish(&self, _: Row, worth: Vec<f64>, (mut values, mut base): Self::Out<'_>) -> Result<()> {
        let solve = if self.pairs { interaction_values } else { shapley_values };
        for (output, worth) in worth.chunks_exact(self.coalitions()).enumerate() {
            let found = solve(worth, &Workers { threads: Some(1), watcher: None })?;
            values.column_mut(output).iter_mut().zip(found).for_each(|(value, found)| *value = found);
            base[output] = worth[0];
        }
        Ok(())
    }
}

impl Enumeration<'_> {
    fn coalitions(&self) -> usize {
        1 << self.walker.players
    }

    /// A power of two, so that a pass lies within one block of the background.
    fn pass_rows(&self) -> usize {
        (PASS_MIXES / self.coalitions()).clamp(1, BLOCK)
    }

    fn rows(&self, at: Pass) -> Range<usize> {
        let first = at.panel.rows.start + at.number * self.pass_rows();
        first..at.panel.rows.end.min(first + self.pass_rows())
    }

    /// The empty coalition is the background row itself, and linear parts have a coefficient for each player.
    fn add_constants(&self, at: Pass, margin: usize, polynomials: &mut Polynomials) {
        let rows = self.rows(at);
        for (place, first) in (0..polynomials.0.len() * BLOCK).step_by(self.coalitions()).enumerate() {
            // Spare lanes repeat the last row, so that the head sees only real margins.
            let row = (rows.start + place).min(rows.end - 1);
            *polynomials.at(first) = self.walker.margins[[row, margin]] + at.row.offsets()[margin];
            if let (Some(ours), Some(theirs)) = (at.row.terms(), &self.walker.terms) {
                for player in 0..self.walker.players {
                    *polynomials.at(first | 1 << player) += ours[[player, margin]] - theirs[[row, player, margin]];
                }
            }
        }
    }
}

/// One margin's polynomials, end to end. Player `j` is bit `j` of a position.
struct Polynomials<'a>(&'a mut [Lanes]);

impl Polynomials<'_> {
    #[inline(always)]
    fn at(&mut self, position: usize) -> &mut f64 {
        &mut self.0[position / BLOCK][position % BLOCK]
    }

    /// Replaces each coefficient with the sum over its subsets.
    #[inline(always)]
    fn evaluate(&mut self, players: usize) {
        let within_block = BLOCK.ilog2() as usize;
        for lanes in self.0.iter_mut() {
            add_without::<1>(lanes, players);
            add_without::<2>(lanes, players);
            add_without::<4>(lanes, players);
            add_without::<8>(lanes, players);
            add_without::<16>(lanes, players);
            add_without::<32>(lanes, players);
        }
        for blocks in (within_block..players).map(|player| 1 << (player - within_block)) {
            for both in self.0.chunks_exact_mut(2 * blocks) {
                let (without, with) = both.split_at_mut(blocks);
                with.iter_mut().zip(without).for_each(|(with, without)| with.combine(without, |a, b| a + b));
            }
        }
    }
}

#[inline(always)]
fn add_without<const BIT: usize>(lanes: &mut Lanes, players: usize) {
    if BIT < 1 << players {
        let before = *lanes;
        *lanes = Lanes(std::array::from_fn(|at| before[at] + if at & BIT == 0 { -0.0 } else { before[at ^ BIT] }));
    }
}

/// `fork` gives a split's player as a bit, the explained row's side, and the background rows that go left.
#[inline(always)]
fn expand<S: Simd>(
    simd: S,
    tree: &Tree,
    fork: impl Fn(u32) -> (u32, usize, u64),
    (waiting, places): (&mut Vec<Visit>, &mut Lanes<u32>),
    outputs: &mut [Polynomials],
) {
    while let Some(mut visit) = waiting.pop() {
        while let Some(branch) = visit.node.branch().filter(|_| visit.rows != 0).map(|index| &tree.branches[index]) {
            let (player, own, lefts) = fork(branch.split);
            let differing = visit.rows & (lefts ^ (own as u64).wrapping_sub(1));
            let rows = differing
                & rows_where(
                    simd,
                    &visit.present,
                    #[inline(always)]
                    |sets| (sets & player).simd_eq(0),
                );
            if rows != 0 {
                waiting.push(Visit { absent: visit.absent | player, rows, node: branch.children[1 - own], ..visit });
            }
            if visit.absent & player == 0 {
                set_bits(simd, &mut visit.present.0, differing, player);
            } else {
                visit.rows &= !differing;
            }
            visit.node = branch.children[own];
        }
        if visit.rows != 0 {
            let count = visit.rows.count_ones() as usize;
            places.iter_mut().zip(ones(visit.rows)).for_each(|(place, row)| *place = visit.present[row]);
            for (polynomials, &value) in outputs.iter_mut().zip(tree.leaf_values(visit.node.leaf())) {
                add_leaf(polynomials, &places[..count], visit.absent, value);
            }
        }
    }
}

/// Multiplies out the absent players' `1 - z`. Kept out of vector code, whose scatters are slower.
#[inline(never)]
fn add_leaf(polynomials: &mut Polynomials, places: &[u32], absent: u32, value: f64) {
    let mut subset = absent;
    loop {
        let signed = if subset.count_ones().is_multiple_of(2) { value } else { -value };
        places.iter().for_each(|&place| *polynomials.at((place | subset) as usize) += signed);
        if subset == 0 {
            return;
        }
        subset = (subset - 1) & absent;
    }
}
