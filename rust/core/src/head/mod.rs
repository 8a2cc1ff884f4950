//! What turns margins into outputs: links, calibrators, votes and losses.
//!
//! A head is a list of layers. Each replaces a range of a row's numbers with its own results, so the
//! heads of several models can stand side by side.

mod elementary;

use std::ops::Range;

use fearless_simd::dispatch;
use ndarray::{Array2, ArrayView2};

use self::elementary::{exp, ln};
use crate::Result;
use crate::error::require;
use crate::vectors::{BLOCK, Lanes, Level};

pub enum Function {
    /// A row of weights for each number that it reads, and then a row of intercepts.
    Affine(Array2<f64>),
    Logistic,
    /// The inverse of `Logistic`, on probabilities that are kept this far from 0 and 1.
    Logit(f64),
    Exp,
    /// Of numbers that are kept at this or more.
    Log(f64),
    Softplus,
    SignedSquare,
    /// Straight lines between ascending knots, and level beyond them.
    Interpolate {
        knots: Vec<f64>,
        heights: Vec<f64>,
    },
    Softmax,
    /// Shares of the sum, which are equal if it is zero.
    Normalise,
    Sort,
    /// Of one probability or a probability per class, against this target. Gives one number.
    LogLoss(usize),
    /// Of one prediction, against this target.
    SquaredError(usize),
}

pub struct Layer {
    pub reads: Range<usize>,
    pub function: Function,
}

pub struct Head {
    layers: Vec<Layer>,
    pub margins: usize,
    pub targets: usize,
    pub outputs: usize,
}

impl Head {
    pub fn new(margins: usize, layers: Vec<Layer>) -> Result<Self> {
        let (mut outputs, mut targets) = (margins, 0);
        for Layer { reads, function } in &layers {
            require!(!reads.is_empty() && reads.end <= outputs, Input, "a layer reads {reads:?} of {outputs} numbers");
            let results = match function {
                Function::Affine(weights) => (weights.nrows() == reads.len() + 1).then_some(weights.ncols()),
                Function::Interpolate { knots, heights } => {
                    (!knots.is_empty() && knots.len() == heights.len() && knots.is_sorted()).then_some(reads.len())
                }
                Function::LogLoss(target) | Function::SquaredError(target) => {
                    targets = targets.max(target.saturating_add(1));
                    Some(1)
                }
                _ => Some(reads.len()),
            };
            require!(results.is_some_and(|count| count > 0), Input, "a layer's numbers do not fit what it reads");
            outputs = outputs - reads.len() + results.unwrap_or(0);
        }
        Ok(Self { layers, margins, targets, outputs })
    }

    /// Turns a block's margins into its outputs.
    pub fn apply(&self, level: Level, numbers: &mut Vec<Lanes>, targets: &[Lanes]) {
        for layer in &self.layers {
            dispatch!(level, _ => layer.apply(numbers, targets));
        }
    }

    /// The outputs of rows of margins.
    pub fn of_rows(&self, level: Level, margins: ArrayView2<f64>, targets: ArrayView2<f64>) -> Result<Array2<f64>> {
        let rows = margins.nrows();
        require!(margins.ncols() == self.margins, Input, "the head takes {} margins", self.margins);
        require!(targets.dim() == (rows, self.targets), Input, "the head takes {} targets for each row", self.targets);
        let mut outputs = Array2::zeros((rows, self.outputs));
        let (mut numbers, mut block_targets) = (Vec::new(), Vec::new());
        for start in (0..rows).step_by(BLOCK) {
            let block = start..rows.min(start + BLOCK);
            read_block(margins, block.clone(), &mut numbers);
            read_block(targets, block.clone(), &mut block_targets);
            self.apply(level, &mut numbers, &block_targets);
            for (output, lanes) in numbers.iter().enumerate() {
                block.clone().zip(lanes.iter()).for_each(|(row, &number)| outputs[[row, output]] = number);
            }
        }
        Ok(outputs)
    }
}

fn read_block(cells: ArrayView2<f64>, rows: Range<usize>, block: &mut Vec<Lanes>) {
    block.resize(cells.ncols(), Lanes::default());
    for (column, lanes) in block.iter_mut().enumerate() {
        rows.clone().zip(lanes.iter_mut()).for_each(|(row, lane)| *lane = cells[[row, column]]);
    }
}

impl Layer {
    #[inline(always)]
    fn apply(&self, numbers: &mut Vec<Lanes>, targets: &[Lanes]) {
        let own = &mut numbers[self.reads.clone()];
        match &self.function {
            Function::Affine(weights) => affine(weights, self.reads.clone(), numbers),
            Function::Logistic => each(
                own,
                #[inline(always)]
                |x| 1.0 / (1.0 + exp(-x)),
            ),
            &Function::Logit(margin) => each(
                own,
                #[inline(always)]
                |p| logit(p.max(margin).min(1.0 - margin)),
            ),
            Function::Exp => each(
                own,
                #[inline(always)]
                #[allow(clippy::redundant_closure, reason = "only a closure can be made to inline")]
                |x| exp(x),
            ),
            &Function::Log(least) => each(
                own,
                #[inline(always)]
                |x| ln(x.max(least)),
            ),
            Function::Softplus => each(
                own,
                #[inline(always)]
                |x| x.max(0.0) + ln(1.0 + exp(-x.abs())),
            ),
            Function::SignedSquare => each(
                own,
                #[inline(always)]
                |x| x * x.abs(),
            ),
            Function::Interpolate { knots, heights } => each(
                own,
                #[inline(always)]
                |x| interpolate(knots, heights, x),
            ),
            Function::Softmax => softmax(own),
            Function::Normalise => normalise(own),
            Function::Sort => sort(own),
            &Function::LogLoss(target) => {
                log_loss(own, &targets[target]);
                numbers.drain(self.reads.start + 1..self.reads.end);
            }
            &Function::SquaredError(target) => {
                own[0].combine(&targets[target], |guess, truth| (guess - truth) * (guess - truth));
                numbers.drain(self.reads.start + 1..self.reads.end);
            }
        }
    }
}

#[inline(always)]
fn each(numbers: &mut [Lanes], function: impl Fn(f64) -> f64) {
    for lanes in numbers {
        for lane in lanes.iter_mut() {
            *lane = function(*lane);
        }
    }
}

#[inline(always)]
fn logit(p: f64) -> f64 {
    ln(p / (1.0 - p))
}

#[inline(always)]
fn affine(weights: &Array2<f64>, reads: Range<usize>, numbers: &mut Vec<Lanes>) {
    let results = weights.ncols();
    for column in weights.columns() {
        let mut sum = Lanes([column[reads.len()]; BLOCK]);
        for (lanes, &weight) in numbers[reads.clone()].iter().zip(column) {
            if weight != 0.0 {
                sum.combine(lanes, |sum, x| sum + weight * x);
            }
        }
        numbers.push(sum);
    }
    numbers[reads.end..].rotate_right(results);
    numbers.drain(reads);
}

#[inline(always)]
fn interpolate(knots: &[f64], heights: &[f64], x: f64) -> f64 {
    let passed = knots.partition_point(|&knot| knot <= x);
    let (low, high) = (passed.saturating_sub(1), passed.min(knots.len() - 1));
    let share = (x - knots[low]) / (knots[high] - knots[low]).max(f64::MIN_POSITIVE);
    heights[low] + share.clamp(0.0, 1.0) * (heights[high] - heights[low])
}

#[inline(always)]
fn softmax(numbers: &mut [Lanes]) {
    let mut largest = numbers[0];
    for lanes in numbers.iter() {
        largest.combine(lanes, f64::max);
    }
    for lanes in numbers.iter_mut() {
        lanes.combine(
            &largest,
            #[inline(always)]
            |x, largest| exp(x - largest),
        );
    }
    normalise(numbers);
}

#[inline(always)]
fn normalise(numbers: &mut [Lanes]) {
    let (mut total, even) = (Lanes::<f64>::default(), 1.0 / numbers.len() as f64);
    for lanes in numbers.iter() {
        total.combine(lanes, |total, x| total + x);
    }
    for lanes in numbers {
        lanes.combine(&total, |x, total| if total == 0.0 { even } else { x / total });
    }
}

/// An insertion sort whose every step is a minimum and a maximum, so that all lanes take the same steps.
#[inline(always)]
fn sort(numbers: &mut [Lanes]) {
    for end in 1..numbers.len() {
        for high in (1..=end).rev() {
            let (below, above) = (numbers[high - 1], numbers[high]);
            numbers[high - 1].combine(&above, f64::min);
            numbers[high].combine(&below, f64::max);
        }
    }
}

/// Leaves the loss in the first place. As in scikit-learn, no probability counts as less than the machine epsilon.
#[inline(always)]
fn log_loss(probabilities: &mut [Lanes], target: &Lanes) {
    let [first, others @ ..] = probabilities else { return };
    if others.is_empty() {
        first.combine(
            target,
            #[inline(always)]
            |p, y| y * surprise(p) + (1.0 - y) * surprise(1.0 - p),
        );
        return;
    }
    for (class, lanes) in (1_u32..).zip(others.iter()) {
        for lane in 0..BLOCK {
            first[lane] = if target[lane] == f64::from(class) { lanes[lane] } else { first[lane] };
        }
    }
    each(std::slice::from_mut(first), surprise);
}

#[inline(always)]
fn surprise(probability: f64) -> f64 {
    -ln(probability.max(f64::EPSILON))
}
