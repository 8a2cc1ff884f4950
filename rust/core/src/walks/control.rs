//! One row's estimates, their variances, and their correction by the margins' exact values.
//!
//! A background row's two orders give two independent estimates. Their mean goes into the value,
//! and *half* their difference has the same variance as that mean. The walks estimate the margins'
//! values too, whose errors are known. So each output's error is predicted from those, by the
//! regression of its halves on theirs, and taken off.

use std::array::from_fn;

use ndarray::{ArrayView2, ArrayViewMut2};

use super::orders::{GROUP, GROUPS, WALKS_PER_ROW};
use crate::vectors::Lanes;

/// Halves under this share of the jumps themselves are float32 rounding, which predicts nothing.
const ROUNDING: f64 = 1e-4;
/// Any slopes leave the values unbiased, so the regression need not converge.
const SWEEPS: usize = 8;

type Group = [f64; GROUP];

/// One pass's halves: by player and group, one for each margin and then each output.
#[derive(Default)]
pub struct Halves {
    numbers: Vec<Group>,
    width: usize,
    /// The players and groups that have any.
    filled: Vec<(usize, usize)>,
}

impl Halves {
    pub fn reset(&mut self, players: usize, width: usize) {
        self.width = width;
        self.numbers.resize(players * GROUPS * width, [0.0; GROUP]);
        self.filled.clear();
    }

    #[inline(always)]
    pub fn of(&mut self, player: usize, group: usize) -> &mut [Group] {
        self.filled.push((player, group));
        &mut self.numbers[(player * GROUPS + group) * self.width..][..self.width]
    }

    #[inline(always)]
    fn iter(&self) -> impl Iterator<Item = (usize, &[Group])> {
        let own = |&(player, group): &(usize, usize)| {
            (player, &self.numbers[(player * GROUPS + group) * self.width..][..self.width])
        };
        self.filled.iter().map(own)
    }
}

pub struct Estimates {
    margins: usize,
    outputs: usize,
    /// By player, for each margin and then each output: the sum of the means, and the largest move in any walk.
    sums: Vec<f64>,
    largest: Vec<f64>,
    /// By player and output: the sum of the squared halves, after the correction.
    squares: Vec<f64>,
    /// By output and margin. They come from the first pass, and are empty before it.
    slopes: Vec<f64>,
}

impl Estimates {
    pub fn new(players: usize, margins: usize, outputs: usize) -> Self {
        let (sums, squares) = (vec![0.0; players * (margins + outputs)], vec![0.0; players * outputs]);
        Self { margins, outputs, largest: sums.clone(), sums, squares, slopes: Vec::new() }
    }

    /// Takes what one player did in one group's walks.
    #[inline(always)]
    pub fn add(&mut self, player: usize, jumps: &[Lanes<f32>], gains: &[Lanes], weights: &Group, halves: &mut [Group]) {
        let first = player * (self.margins + self.outputs);
        for (at, moves) in jumps.iter().enumerate() {
            halves[at] = self.add_moves(first + at, &Lanes(from_fn(|lane| moves[lane].into())), weights);
        }
        for (at, moves) in (self.margins..).zip(gains) {
            halves[at] = self.add_moves(first + at, moves, weights);
        }
    }

    #[inline(always)]
    fn add_moves(&mut self, at: usize, moves: &Lanes, weights: &Group) -> Group {
        let (mut means, mut halves, mut largest) = ([0.0; GROUP], [0.0; GROUP], [0.0; GROUP]);
        for row in 0..GROUP {
            let [a, b, c, d]: [f64; WALKS_PER_ROW] = from_fn(|walk| moves[walk * GROUP + row]);
            let share = weights[row] / WALKS_PER_ROW as f64;
            (means[row], halves[row]) = (share * ((a + b) + (c + d)), share * ((a + b) - (c + d)));
            largest[row] = larger(larger(a.abs(), b.abs()), larger(c.abs(), d.abs()));
        }
        self.sums[at] += reduce(means, |a, b| a + b);
        self.largest[at] = larger(self.largest[at], reduce(largest, larger));
        halves
    }

    #[inline(always)]
    pub fn add_spread(&mut self, halves: &Halves) {
        if self.slopes.is_empty() {
            self.fit(halves);
        }
        for (player, halves) in halves.iter() {
            let (of_margins, of_outputs) = halves.split_at(self.margins);
            for (output, (own, slopes)) in of_outputs.iter().zip(self.slopes.chunks_exact(self.margins)).enumerate() {
                let mut rest = *own;
                for (theirs, slope) in of_margins.iter().zip(slopes) {
                    rest = from_fn(|row| rest[row] - slope * theirs[row]);
                }
                self.squares[player * self.outputs + output] += reduce(rest.map(|half| half * half), |a, b| a + b);
            }
        }
    }

    /// All players share the slopes, so the corrections add up to nothing.
    #[inline(always)]
    fn fit(&mut self, halves: &Halves) {
        let (margins, width) = (self.margins, self.margins + self.outputs);
        let mut products = vec![[0.0; GROUP]; width * margins];
        for (_, halves) in halves.iter() {
            for (own, products) in halves.iter().zip(products.chunks_exact_mut(margins)) {
                for (theirs, product) in halves.iter().zip(products) {
                    *product = from_fn(|row| product[row] + own[row] * theirs[row]);
                }
            }
        }
        let mut products: Vec<f64> = products.into_iter().map(|product| reduce(product, |a, b| a + b)).collect();
        for margin in 0..margins {
            let size: f64 = self.sums.iter().skip(margin).step_by(width).map(|sum| sum * sum).sum();
            products[margin * margins + margin] += ROUNDING * ROUNDING * size + f64::MIN_POSITIVE;
        }
        let (among_margins, with_outputs) = products.split_at(margins * margins);
        self.slopes = with_outputs.chunks_exact(margins).flat_map(|wanted| solve(among_margins, wanted)).collect();
    }

    /// `walk_weight` is what a typical walk counts for in one round.
    pub fn finish(
        &self,
        exact: ArrayView2<f64>,
        rounds: f64,
        walk_weight: f64,
        mut values: ArrayViewMut2<f64>,
        mut variances: ArrayViewMut2<f64>,
    ) {
        let (margins, width) = (self.margins, self.margins + self.outputs);
        let largest_of_all = |at: usize| self.largest.iter().skip(at).step_by(width).copied().fold(0.0, larger);
        let largest_jump = (0..margins).map(largest_of_all).fold(0.0, larger);
        for (output, slopes) in self.slopes.chunks_exact(margins).enumerate() {
            let steepness = Some(largest_of_all(margins + output) / largest_jump).filter(|ratio| ratio.is_normal());
            for (player, (sums, largest)) in
                self.sums.chunks_exact(width).zip(self.largest.chunks_exact(width)).enumerate()
            {
                let misses = (0..margins).map(|margin| exact[[player, margin]] - sums[margin] / rounds);
                let correction: f64 = misses.clone().zip(slopes).map(|(miss, slope)| miss * slope).sum();
                values[[player, output]] = sums[margins + output] / rounds + correction;
                // What the walks did not see is a floor: one more walk like the player's largest, or all of its
                // margins' values if it never moved the output.
                let unseen = match largest[margins + output] {
                    0.0 => steepness.unwrap_or(1.0) * misses.map(f64::abs).sum::<f64>(),
                    largest => largest * walk_weight / rounds,
                };
                let spread = self.squares[player * self.outputs + output] / (rounds * rounds);
                variances[[player, output]] = spread.max(unseen * unseen);
            }
        }
    }
}

/// Gauss-Seidel steps toward the solution of a positive definite system.
fn solve(matrix: &[f64], wanted: &[f64]) -> Vec<f64> {
    let mut solution = vec![0.0; wanted.len()];
    for _ in 0..SWEEPS {
        for (at, row) in matrix.chunks_exact(wanted.len()).enumerate() {
            let reached: f64 = row.iter().zip(&solution).map(|(entry, part)| entry * part).sum();
            solution[at] += (wanted[at] - reached) / row[at];
        }
    }
    solution
}

/// Unlike `f64::max`, this is one vector instruction.
#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// Combines the halves of a group until one number is left, which vectors can do and a running total cannot.
#[inline(always)]
fn reduce(mut numbers: Group, combine: impl Fn(f64, f64) -> f64) -> f64 {
    for half in [8, 4, 2, 1] {
        for at in 0..half {
            numbers[at] = combine(numbers[at], numbers[at + half]);
        }
    }
    numbers[0]
}
