//! Compiles a tree for the path-dependent game.
//!
//! For a leaf worth `v`, let `z` be the product of the cover shares of a player's splits on the
//! path, and `o` be 1 if the row follows them all, else 0. With `f = z + t (o - z)` and
//! `g = (o - z) / f`, the leaf gives player `i` the value `v ∫ g_i Π f dt` over the unit interval,
//! and a pair `v/2 ∫ g_i g_j Π f dt`. These are polynomials, so quadrature is exact.
//!
//! Going down an edge multiplies the product by `f / f_earlier`. Coming up credits the player with
//! `g - g_earlier` times the sum of the leaves' products below. A row is in one of three states at
//! an edge: it follows, it turns away here, or it turned away from this player earlier. So every
//! factor is one of three constants, and [`super::path_kernel`] only blends and multiplies.

use std::array::from_fn;
use std::ops::Range;

use super::gauss;
use super::layout::Layout;
use super::shape::{Child, Edge, Fork, NOTHING, Shape, Visit, last_edges};

/// More points than this would not stay in registers, so they take another pass.
pub const POINTS_PER_PASS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    /// Multiplies the product down an edge. Reads three constants.
    Descend,
    /// Credits an edge's player. Reads two constants.
    Ascend,
    /// Does both for the edges to a fork's leaves, folded into one. Reads two and then three.
    Leaves,
}

#[derive(Clone)]
pub struct Step {
    pub action: Action,
    /// Which side of the split counts as following.
    pub side: u8,
    /// Whether the step adds to a subtotal that its fork has already begun.
    pub merges: bool,
    pub split: u32,
    /// The depth of the step's fork.
    pub depth: u32,
    /// The depth reached by the same player's previous edge, or zero.
    pub earlier: u32,
    /// Which subtotal the step's fork uses.
    pub subtotal: u32,
    pub slot: u32,
}

/// Another player on the path, for interactions. Reads one constant.
pub struct Partner {
    /// The depth reached by its last edge.
    pub depth: u32,
    pub slot: u32,
}

pub struct Pass {
    pub points: usize,
    /// `g` of a row that has turned away, and then what the steps read, a number per point.
    pub constants: Vec<f64>,
}

#[derive(Default)]
pub struct PathProgram {
    pub steps: Vec<Step>,
    /// For each step, its range of `partners`. Empty without interactions.
    pub partner_ranges: Vec<Range<u32>>,
    pub partners: Vec<Partner>,
    pub passes: Vec<Pass>,
    /// The greatest number of edges on a path.
    pub depth: usize,
    pub expected: f64,
}

/// What a step's constants are computed from.
struct Source<'a> {
    fork: &'a Fork,
    /// The player's reach above the fork.
    reach: f64,
}

pub fn points_for(distinct_players: usize) -> usize {
    distinct_players.div_ceil(2).max(1)
}

impl PathProgram {
    pub fn compile(shape: &Shape, layout: &Layout, output: usize) -> Self {
        let mut program = Self { steps: Vec::with_capacity(3 * shape.forks.len()), ..Self::default() };
        let mut sources = Vec::with_capacity(3 * shape.forks.len());
        let mut partner_reaches = Vec::new();
        let (mut distinct, mut subtotal) = (0, 0);
        shape.walk(|visit, path| {
            let [above @ .., edge] = path else { return };
            let fork = &shape.forks[edge.fork];
            let is_fork = fork.children.map(|child| matches!(child, Child::Fork(_)));
            let second = edge.side == 1 && is_fork[0];
            let mut emit = |action, side: usize, merges, subtotal| {
                let earlier = edge.earlier.map_or(0, |at| at as u32 + 1);
                let (split, depth, slot) =
                    (fork.split, above.len() as u32, layout.key(output, fork.player, fork.player));
                program.steps.push(Step { action, side: side as u8, merges, split, depth, earlier, subtotal, slot });
                sources.push(Source { fork, reach: edge.earlier.map_or(1.0, |at| path[at].reach) });
                if layout.wants_pairs() {
                    let others = if action == Action::Descend { &[] } else { above };
                    program.add_partners(
                        others,
                        edge,
                        |other| layout.key(output, other, fork.player),
                        &mut partner_reaches,
                    );
                }
            };
            match (visit, is_fork[edge.side]) {
                (Visit::Enter, true) => {
                    emit(Action::Descend, edge.side, false, subtotal);
                    subtotal += u32::from(second);
                }
                (Visit::Leave, true) => {
                    subtotal -= u32::from(second);
                    emit(Action::Ascend, edge.side, second, subtotal);
                }
                (_, false) => {}
            }
            let has_worth = fork.children.iter().any(|&child| matches!(child, Child::Leaf(_)) && child != NOTHING);
            if visit == Visit::Leave && edge.side == 1 && has_worth {
                emit(Action::Leaves, 0, is_fork != [false; 2], subtotal);
            }
            distinct = distinct.max(edge.distinct);
            program.depth = program.depth.max(path.len());
        });
        program.expected = expected_value(shape);
        let rule = gauss::rule(points_for(distinct));
        for points in rule.chunks(rule.len().div_ceil(rule.len().div_ceil(POINTS_PER_PASS))) {
            let constants = match points.len() {
                1 => program.constants::<1>(points, &sources, &partner_reaches),
                2 => program.constants::<2>(points, &sources, &partner_reaches),
                3 => program.constants::<3>(points, &sources, &partner_reaches),
                _ => program.constants::<4>(points, &sources, &partner_reaches),
            };
            program.passes.push(Pass { points: points.len(), constants });
        }
        program
    }

    fn add_partners(&mut self, above: &[Edge], edge: &Edge, key: impl Fn(u32) -> u32, reaches: &mut Vec<f64>) {
        let start = self.partners.len() as u32;
        for at in last_edges(above).filter(|&at| above[at].player != edge.player) {
            self.partners.push(Partner { depth: at as u32 + 1, slot: key(above[at].player) });
            reaches.push(above[at].reach);
        }
        self.partner_ranges.push(start..self.partners.len() as u32);
    }

    #[inline(always)]
    pub fn partner_range(&self, step: usize) -> Range<usize> {
        self.partner_ranges.get(step).map_or(0..0, |range| range.start as usize..range.end as usize)
    }

    fn constants<const Q: usize>(&self, rule: &[(f64, f64)], sources: &[Source], partner_reaches: &[f64]) -> Vec<f64> {
        let points = Points::<Q>::new(rule);
        let mut constants = Vec::with_capacity(1 + 3 * self.steps.len() + sources.len() / 2 + self.partners.len());
        constants.push(points.away);
        for (index, (step, source)) in self.steps.iter().zip(sources).enumerate() {
            let share = source.fork.share(step.side.into());
            let halved_gains = partner_reaches[self.partner_range(index)]
                .iter()
                .map(|&reach| points.gain(reach).map(|gain| gain / 2.0));
            match step.action {
                Action::Descend => constants.extend(points.ratios(source.reach, share)),
                Action::Ascend => {
                    constants.extend(points.credits(source.reach, share));
                    constants.extend(halved_gains);
                }
                Action::Leaves => {
                    let (credits, worths) = points.leaves(source);
                    constants.extend(credits);
                    constants.extend(halved_gains);
                    constants.extend(worths);
                }
            }
        }
        constants.into_flattened()
    }

    pub fn slots(&mut self) -> impl Iterator<Item = &mut u32> {
        let crediting = self.steps.iter_mut().filter(|step| step.action != Action::Descend);
        crediting.map(|step| &mut step.slot).chain(self.partners.iter_mut().map(|partner| &mut partner.slot))
    }
}

struct Points<const Q: usize> {
    t: [f64; Q],
    weight: [f64; Q],
    /// `g` of a row that has turned away, which no cover changes.
    away: [f64; Q],
}

impl<const Q: usize> Points<Q> {
    fn new(rule: &[(f64, f64)]) -> Self {
        let t = from_fn(|q| rule[q].0);
        Self { t, weight: from_fn(|q| rule[q].1), away: t.map(|t| 1.0 / (t - 1.0)) }
    }

    /// `f` of a row that follows.
    fn factor(&self, reach: f64) -> [f64; Q] {
        self.t.map(|t| reach + t * (1.0 - reach))
    }

    /// `g` of a row that follows.
    fn gain(&self, reach: f64) -> [f64; Q] {
        self.factor(reach).map(|factor| (1.0 - reach) / factor)
    }

    /// `f / f_earlier` for a row that follows, turns away here, or turned away earlier.
    fn ratios(&self, reach: f64, share: f64) -> [[f64; Q]; 3] {
        let (inverse, after) = (self.factor(reach).map(f64::recip), self.factor(reach * share));
        [from_fn(|q| after[q] * inverse[q]), from_fn(|q| reach * share * (1.0 - self.t[q]) * inverse[q]), [share; Q]]
    }

    /// The weighted `g - g_earlier` for a row that follows or turns away here.
    fn credits(&self, reach: f64, share: f64) -> [[f64; Q]; 2] {
        let before = self.gain(reach);
        [self.gain(reach * share), self.away].map(|after| from_fn(|q| self.weight[q] * (after[q] - before[q])))
    }

    /// The credits and the worth of a fork's leaves, for a row that goes left, goes right, or
    /// turned away earlier.
    fn leaves(&self, source: &Source) -> ([[f64; Q]; 2], [[f64; Q]; 3]) {
        let (mut credits, mut worths) = ([[0.0; Q]; 2], [[0.0; Q]; 3]);
        for (side, child) in source.fork.children.into_iter().enumerate() {
            let Child::Leaf(value) = child else { continue };
            let share = source.fork.share(side);
            let (ratio, credit) = (self.ratios(source.reach, share), self.credits(source.reach, share));
            for q in 0..Q {
                for goes in 0..2 {
                    worths[goes][q] += value * ratio[goes ^ side][q];
                    credits[goes][q] += value * ratio[goes ^ side][q] * credit[goes ^ side][q];
                }
                worths[2][q] += value * share;
            }
        }
        (credits, worths)
    }
}

pub fn expected_value(shape: &Shape) -> f64 {
    let mut means = vec![0.0; shape.forks.len()];
    for (index, fork) in shape.forks.iter().enumerate().rev() {
        let [left, right] = fork.children.map(|child| match child {
            Child::Leaf(value) => value,
            Child::Fork(at) => means[at as usize],
        });
        means[index] = fork.share(0) * left + fork.share(1) * right;
    }
    means[0]
}
