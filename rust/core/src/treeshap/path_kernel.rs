//! Runs a [`PathProgram`] on a block, with rows in the vector lanes.

use fearless_simd::prelude::*;

use super::path::{Action, Fork, POINTS_PER_PASS, Pass, PathProgram, ROOT};
use super::shape::taking;
use crate::vectors::{Lanes, RowMasks, Span};

/// Working memory that is kept from tree to tree.
#[derive(Default)]
pub struct PathScratch {
    /// By node and point.
    nodes: Vec<Lanes>,
    /// By node: the rows that follow every edge of the player that led there.
    follows: Vec<u64>,
    /// By depth: the rows' leans at the fork there.
    leans: Vec<Lanes>,
    /// By point: what the latest fork added to its player's slope.
    terms: [Lanes; POINTS_PER_PASS],
}

impl PathProgram {
    #[inline(always)]
    pub fn run<S: Simd>(&self, span: Span<S>, lefts: &[u64], scratch: &mut PathScratch, sums: &mut [Lanes]) {
        if scratch.follows.len() < self.nodes {
            scratch.follows.resize(self.nodes, u64::MAX);
            scratch.leans.resize(self.nodes / 2, Lanes::default());
            scratch.nodes.resize(self.nodes * POINTS_PER_PASS, Lanes::default());
        }
        for pass in &self.passes {
            match (pass.points, self.partners.is_empty()) {
                (1, true) => self.pass::<S, 1, false>(span, pass, lefts, scratch, sums),
                (2, true) => self.pass::<S, 2, false>(span, pass, lefts, scratch, sums),
                (3, true) => self.pass::<S, 3, false>(span, pass, lefts, scratch, sums),
                (_, true) => self.pass::<S, 4, false>(span, pass, lefts, scratch, sums),
                (1, false) => self.pass::<S, 1, true>(span, pass, lefts, scratch, sums),
                (2, false) => self.pass::<S, 2, true>(span, pass, lefts, scratch, sums),
                (3, false) => self.pass::<S, 3, true>(span, pass, lefts, scratch, sums),
                (_, false) => self.pass::<S, 4, true>(span, pass, lefts, scratch, sums),
            }
        }
    }

    #[inline(always)]
    fn pass<S: Simd, const Q: usize, const PAIRS: bool>(
        &self,
        span: Span<S>,
        pass: &Pass,
        lefts: &[u64],
        scratch: &mut PathScratch,
        sums: &mut [Lanes],
    ) {
        let (nodes, follows) = (scratch.nodes.as_chunks_mut::<Q>().0, &mut scratch.follows[..]);
        let (leans, terms) = (&mut scratch.leans[..], &mut scratch.terms.as_chunks_mut::<Q>().0[0]);
        let (forks, constants) = (&self.forks[..], pass.constants.as_chunks::<Q>().0.as_chunks::<2>().0);
        for start in span.starts() {
            nodes[ROOT].iter_mut().for_each(|chances| span.store(chances, start, span.splat(1.0)));
        }
        for &(action, at) in &self.steps {
            let fork = &forks[at as usize];
            let (node, first, slot) = (fork.node as usize, fork.first as usize, fork.slot as usize);
            let visit = Visit { span, fork, constants: &constants[fork.constants as usize] };
            match action {
                Action::Leaves => {
                    let sides = Sides::at(fork, lefts, follows);
                    visit.leaves::<PAIRS>(sides, &mut nodes[node], terms, &mut sums[slot]);
                }
                Action::Descend | Action::DescendPastLeaf => {
                    let (sides, (own, one, other)) = (Sides::at(fork, lefts, follows), family(nodes, node, first));
                    (follows[first], follows[first ^ 1]) = (sides.first, sides.open ^ sides.first);
                    if action == Action::Descend {
                        visit.descend(sides, own, (one, Some(other)), &mut leans[first / 2]);
                    } else {
                        visit.descend(sides, own, (one, None), &mut leans[first / 2]);
                    }
                    continue;
                }
                Action::Ascend => {
                    let (own, one, other) = family(nodes, node, first);
                    visit.ascend::<PAIRS>(&leans[first / 2], own, (one, Some(other)), terms, &mut sums[slot]);
                }
                Action::AscendPastLeaf => {
                    let (own, one, _) = family(nodes, node, first);
                    visit.ascend::<PAIRS>(&leans[first / 2], own, (one, None), terms, &mut sums[slot]);
                }
            }
            if PAIRS {
                self.credit_pairs(span, at as usize, pass.slopes.as_chunks().0, follows, terms, sums);
            }
        }
    }

    #[inline(always)]
    fn credit_pairs<S: Simd, const Q: usize>(
        &self,
        span: Span<S>,
        fork: usize,
        slopes: &[[f64; Q]],
        follows: &[u64],
        terms: &[Lanes; Q],
        sums: &mut [Lanes],
    ) {
        let mut if_away = Lanes::default();
        for start in span.starts() {
            span.store(&mut if_away, start, dot(span, slopes[0], terms, start));
        }
        for at in self.partner_range(fork) {
            let (partner, slopes) = (&self.partners[at], slopes[1 + at]);
            let (mut follows, sum) = (span.masks(follows[partner.node as usize]), &mut sums[partner.slot as usize]);
            for start in span.starts() {
                let value = follows.advance().select(dot(span, slopes, terms, start), span.load(&if_away, start));
                span.add(sum, start, value);
            }
        }
    }
}

/// A node, its first child and its other child.
#[inline(always)]
fn family<T>(nodes: &mut [T], node: usize, first: usize) -> (&mut T, &mut T, &mut T) {
    let (above, [one, other, ..]) = nodes.split_at_mut(first & !1) else { unreachable!("children come in twos") };
    if first.is_multiple_of(2) { (&mut above[node], one, other) } else { (&mut above[node], other, one) }
}

/// Where a block's rows go at a fork.
#[derive(Clone, Copy)]
struct Sides {
    /// Rows that have not turned away from this player before.
    open: u64,
    /// Those of them that take the first child.
    first: u64,
}

impl Sides {
    #[inline(always)]
    fn at(fork: &Fork, lefts: &[u64], follows: &[u64]) -> Self {
        let open = follows[fork.earlier as usize];
        Self { open, first: open & taking(fork.first as usize % 2, lefts[fork.split as usize]) }
    }
}

/// The leans of a block's rows, a vector at a time.
struct Leans<S: Simd> {
    first: RowMasks<S>,
    open: RowMasks<S>,
    choices: [S::f64s; 3],
}

impl<S: Simd> Leans<S> {
    #[inline(always)]
    fn new(span: Span<S>, fork: &Fork, sides: Sides) -> Self {
        let choices = [span.splat(fork.leans[0]), span.splat(fork.leans[1]), span.splat(0.0)];
        Self { first: span.masks(sides.first), open: span.masks(sides.open), choices }
    }

    #[inline(always)]
    fn advance(&mut self) -> S::f64s {
        let [if_first, if_other, if_away] = self.choices;
        self.first.advance().select(if_first, self.open.advance().select(if_other, if_away))
    }
}

#[derive(Clone, Copy)]
struct Visit<'a, S: Simd, const Q: usize> {
    span: Span<S>,
    fork: &'a Fork,
    constants: &'a [[f64; Q]; 2],
}

impl<S: Simd, const Q: usize> Visit<'_, S, Q> {
    #[inline(always)]
    fn descend(
        self,
        sides: Sides,
        own: &[Lanes; Q],
        (first, mut other): (&mut [Lanes; Q], Option<&mut [Lanes; Q]>),
        kept: &mut Lanes,
    ) {
        let (span, share, [th, _]) = (self.span, self.fork.share(), *self.constants);
        let mut leans = Leans::new(span, self.fork, sides);
        for start in span.starts() {
            let leans = leans.advance();
            span.store(kept, start, leans);
            for q in 0..Q {
                let chance = span.load(&own[q], start);
                let part = chance * leans.mul_add(th[q], share);
                span.store(&mut first[q], start, part);
                if let Some(other) = &mut other {
                    span.store(&mut other[q], start, chance - part);
                }
            }
        }
    }

    #[inline(always)]
    fn ascend<const PAIRS: bool>(
        self,
        leans: &Lanes,
        own: &mut [Lanes; Q],
        (first, other): (&[Lanes; Q], Option<&[Lanes; Q]>),
        terms: &mut [Lanes; Q],
        sum: &mut Lanes,
    ) {
        let (span, share, leaf, [th, weights]) = (self.span, self.fork.share(), self.fork.leaf, *self.constants);
        for start in span.starts() {
            let (leans, mut slope) = (span.load(leans, start), span.splat(0.0));
            for q in 0..Q {
                let other = if let Some(other) = other { span.load(&other[q], start) } else { span.splat(leaf) };
                let difference = span.load(&first[q], start) - other;
                let term = span.load(&own[q], start) * difference;
                slope = term.mul_add(weights[q], slope);
                if PAIRS {
                    span.store(&mut terms[q], start, term * weights[q] * leans);
                }
                span.store(&mut own[q], start, leans.mul_add(th[q], share).mul_add(difference, other));
            }
            span.store(sum, start, slope.mul_add(leans, span.load(sum, start)));
        }
    }

    #[inline(always)]
    fn leaves<const PAIRS: bool>(self, sides: Sides, own: &mut [Lanes; Q], terms: &mut [Lanes; Q], sum: &mut Lanes) {
        let (span, mean, [th, weights]) = (self.span, self.fork.leaf, *self.constants);
        let mut leans = Leans::new(span, self.fork, sides);
        for start in span.starts() {
            let (leans, slope) = (leans.advance(), dot(span, weights, own, start));
            for q in 0..Q {
                if PAIRS {
                    span.store(&mut terms[q], start, span.load(&own[q], start) * weights[q] * leans);
                }
                span.store(&mut own[q], start, leans.mul_add(th[q], mean));
            }
            span.store(sum, start, slope.mul_add(leans, span.load(sum, start)));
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
