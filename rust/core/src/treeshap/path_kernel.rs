//! Runs a [`PathProgram`] on a block, with rows in the vector lanes.

use fearless_simd::prelude::*;

use super::path::{Action, POINTS_PER_PASS, PathProgram};
use super::shape::taking;
use crate::vectors::{Lanes, Span};

/// Working memory that is kept from tree to tree.
#[derive(Default)]
pub struct PathScratch {
    /// By depth and point: the product of `f` down to a fork.
    products: Vec<Lanes>,
    /// By subtotal and point: the sum over the leaves below of value times product.
    subtotals: Vec<Lanes>,
    /// By depth: the rows that follow every edge of the player that led there.
    follows: Vec<u64>,
}

/// The three states of a block's rows at an edge.
#[derive(Clone, Copy)]
struct States {
    follows: u64,
    /// Rows that have not turned away from this player before.
    open: u64,
}

impl PathProgram {
    #[inline(always)]
    pub fn run<S: Simd>(&self, span: Span<S>, lefts: &[u64], scratch: &mut PathScratch, sums: &mut [Lanes]) {
        if scratch.follows.len() <= self.depth {
            scratch.follows.resize(self.depth + 1, u64::MAX);
            scratch.products.resize((self.depth + 1) * POINTS_PER_PASS, Lanes::default());
            scratch.subtotals.resize((self.depth + 1) * POINTS_PER_PASS, Lanes::default());
        }
        for pass in &self.passes {
            match pass.points {
                1 => self.pass::<S, 1>(span, &pass.constants, lefts, scratch, sums),
                2 => self.pass::<S, 2>(span, &pass.constants, lefts, scratch, sums),
                3 => self.pass::<S, 3>(span, &pass.constants, lefts, scratch, sums),
                _ => self.pass::<S, 4>(span, &pass.constants, lefts, scratch, sums),
            }
        }
    }

    #[inline(always)]
    fn pass<S: Simd, const Q: usize>(
        &self,
        span: Span<S>,
        constants: &[f64],
        lefts: &[u64],
        scratch: &mut PathScratch,
        sums: &mut [Lanes],
    ) {
        let products = scratch.products.as_chunks_mut::<Q>().0;
        let subtotals = scratch.subtotals.as_chunks_mut::<Q>().0;
        let follows = &mut scratch.follows[..];
        let mut constants = Constants(constants.as_chunks::<Q>().0);
        let [away] = constants.take();
        products[0].iter_mut().for_each(|product| product.fill(1.0));
        for (index, step) in self.steps.iter().enumerate() {
            let (depth, subtotal) = (step.depth as usize, step.subtotal as usize);
            let open = follows[step.earlier as usize];
            let states = States { follows: open & taking(step.side.into(), lefts[step.split as usize]), open };
            if step.action == Action::Descend {
                follows[depth + 1] = states.follows;
                let (above, below) = products.split_at_mut(depth + 1);
                scale::<S, Q, false>(span, states, constants.take(), &above[depth], &mut below[0]);
                continue;
            }
            let source = match step.action {
                Action::Leaves => &products[depth],
                _ => &subtotals[subtotal + usize::from(step.merges)],
            };
            let credits = constants.take();
            credit(span, states, credits, source, &mut sums[step.slot as usize]);
            let partners = &self.partners[self.partner_range(index)];
            if !partners.is_empty() {
                let (terms, if_away) = weigh(span, states, credits, away, source);
                for partner in partners {
                    let rows = follows[partner.depth as usize];
                    credit_pair(span, rows, constants.take(), &terms, &if_away, &mut sums[partner.slot as usize]);
                }
            }
            match (step.action, step.merges) {
                (Action::Leaves, true) => {
                    scale::<S, Q, true>(span, states, constants.take(), &products[depth], &mut subtotals[subtotal])
                }
                (Action::Leaves, false) => {
                    scale::<S, Q, false>(span, states, constants.take(), &products[depth], &mut subtotals[subtotal])
                }
                (_, true) => {
                    let (first, second) = subtotals.split_at_mut(subtotal + 1);
                    merge(span, &second[0], &mut first[subtotal]);
                }
                (_, false) => {}
            }
        }
    }
}

struct Constants<'a, const Q: usize>(&'a [[f64; Q]]);

impl<'a, const Q: usize> Constants<'a, Q> {
    #[inline(always)]
    fn take<const N: usize>(&mut self) -> &'a [[f64; Q]; N] {
        let (taken, rest) = self.0.split_first_chunk().expect("each step has its constants");
        self.0 = rest;
        taken
    }
}

/// `to = from * factor`, or `to += from * factor`, with the factor of each row's state.
#[inline(always)]
fn scale<S: Simd, const Q: usize, const ADD: bool>(
    span: Span<S>,
    states: States,
    factors: &[[f64; Q]; 3],
    from: &[Lanes; Q],
    to: &mut [Lanes; Q],
) {
    if states.open == u64::MAX {
        scale_states::<S, Q, ADD, false>(span, states, *factors, from, to);
    } else {
        scale_states::<S, Q, ADD, true>(span, states, *factors, from, to);
    }
}

#[inline(always)]
fn scale_states<S: Simd, const Q: usize, const ADD: bool, const ANY_CLOSED: bool>(
    span: Span<S>,
    states: States,
    [if_follows, if_turns, if_closed]: [[f64; Q]; 3],
    from: &[Lanes; Q],
    to: &mut [Lanes; Q],
) {
    let (mut follows, mut open) = (span.masks(states.follows), span.masks(states.open));
    for start in span.starts() {
        let (follows, open) = (follows.advance(), open.advance());
        for q in 0..Q {
            let mut factor = follows.select(span.splat(if_follows[q]), span.splat(if_turns[q]));
            if ANY_CLOSED {
                factor = open.select(factor, span.splat(if_closed[q]));
            }
            let product = span.load(&from[q], start);
            let result = if ADD { product.mul_add(factor, span.load(&to[q], start)) } else { product * factor };
            span.store(&mut to[q], start, result);
        }
    }
}

#[inline(always)]
fn dot<S: Simd, const Q: usize>(span: Span<S>, weights: [f64; Q], terms: &[Lanes; Q], start: usize) -> S::f64s {
    let mut total = span.load(&terms[0], start) * span.splat(weights[0]);
    for q in 1..Q {
        total = span.load(&terms[q], start).mul_add(span.splat(weights[q]), total);
    }
    total
}

/// Integrates `source` against the credit of each row's state.
#[inline(always)]
fn credit<S: Simd, const Q: usize>(
    span: Span<S>,
    states: States,
    credits: &[[f64; Q]; 2],
    source: &[Lanes; Q],
    sum: &mut Lanes,
) {
    let [if_follows, if_turns] = *credits;
    let (mut follows, mut open) = (span.masks(states.follows), span.masks(states.open));
    for start in span.starts() {
        let value = follows.advance().select(dot(span, if_follows, source, start), dot(span, if_turns, source, start));
        span.add(sum, start, open.advance().select(value, span.splat(0.0)));
    }
}

#[inline(always)]
fn merge<S: Simd, const Q: usize>(span: Span<S>, from: &[Lanes; Q], to: &mut [Lanes; Q]) {
    for start in span.starts() {
        for q in 0..Q {
            span.add(&mut to[q], start, span.load(&from[q], start));
        }
    }
}

/// The terms of [`credit`] before they are summed, and their interaction with any player from
/// which the row has turned away.
#[inline(always)]
fn weigh<S: Simd, const Q: usize>(
    span: Span<S>,
    states: States,
    credits: &[[f64; Q]; 2],
    away: &[f64; Q],
    source: &[Lanes; Q],
) -> ([Lanes; Q], Lanes) {
    let (mut terms, mut if_away) = ([Lanes::default(); Q], Lanes::default());
    scale::<S, Q, false>(span, states, &[credits[0], credits[1], [0.0; Q]], source, &mut terms);
    let halved = away.map(|gain| gain / 2.0);
    for start in span.starts() {
        span.store(&mut if_away, start, dot(span, halved, &terms, start));
    }
    (terms, if_away)
}

#[inline(always)]
fn credit_pair<S: Simd, const Q: usize>(
    span: Span<S>,
    partner_follows: u64,
    &[gains]: &[[f64; Q]; 1],
    terms: &[Lanes; Q],
    if_away: &Lanes,
    sum: &mut Lanes,
) {
    let mut follows = span.masks(partner_follows);
    for start in span.starts() {
        span.add(sum, start, follows.advance().select(dot(span, gains, terms, start), span.load(if_away, start)));
    }
}
