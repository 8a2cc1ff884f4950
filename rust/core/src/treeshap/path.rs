//! Compiles a tree for the path-dependent game.
//!
//! Let each player be present with chance `t`. A player's value is the integral over `t` of the
//! tree's slope in that player's own chance. This is a polynomial, so quadrature is exact.
//!
//! At a fork, let `z` be the product of the cover shares of the same player's edges above it, and
//! `h = 1 / (z + t (1 - z))`. A side with cover share `s` is taken with chance `s + a t h`. Here a
//! row's *lean* `a` is `1 - s` if it takes that side, `-s` if it takes the other, and zero if it has
//! turned away from one of those edges above.
//!
//! Going down gives the chance `P` of reaching each fork, and coming up the mean of the leaves below
//! it. If its sides' means differ by `D`, the fork adds `a z h² P D` to its player's slope. For a
//! pair, that is multiplied by the slope of `log P` in the other player.

use std::ops::Range;

use super::gauss;
use super::layout::Layout;
use super::shape::{self, Child, Edge, Shape, last_edges};

/// More points than this would not stay in registers, so they take another pass.
pub const POINTS_PER_PASS: usize = 4;
/// A node holds its `P`, and later its mean. Two children have an even and the next odd number.
pub const ROOT: usize = 0;

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    /// Shares a fork's `P` out between its children.
    Descend,
    /// Gives a fork of two forks its mean, and credits its player.
    Ascend,
    /// These two do the same for a fork with one leaf.
    DescendPastLeaf,
    AscendPastLeaf,
    /// All that a fork of two leaves needs.
    Leaves,
}

#[derive(Clone, Copy)]
pub struct Fork {
    pub split: u32,
    pub slot: u32,
    pub node: u32,
    /// The child that `s` is about, which is a fork if either is. It is odd for the right side.
    pub first: u32,
    /// The node that the same player's previous edge leads to, or the root.
    pub earlier: u32,
    /// Where each pass keeps the constants for its `z`.
    pub constants: u32,
    /// Of a row that takes the first child, and the other. Between two leaves, they are multiplied by `D`.
    pub leans: [f64; 2],
    /// The value of its one leaf, or the mean of its two by cover.
    pub leaf: f64,
}

/// Another player on the path, for interactions.
pub struct Partner {
    /// The node that its last edge leads to.
    pub node: u32,
    pub slot: u32,
}

pub struct Pass {
    pub points: usize,
    /// For each `z`: `t h` at each point, and then the weighted `z h²`.
    pub constants: Vec<f64>,
    /// Half the slope of `log P`: for a row that has turned away, and then for one that follows each partner.
    pub slopes: Vec<f64>,
}

#[derive(Default)]
pub struct PathProgram {
    pub forks: Vec<Fork>,
    /// Depth first, each with its fork.
    pub steps: Vec<(Action, u32)>,
    /// For each fork, its range of `partners`. Empty without interactions.
    partner_ranges: Vec<Range<u32>>,
    pub partners: Vec<Partner>,
    pub passes: Vec<Pass>,
    pub nodes: usize,
    pub expected: f64,
}

pub fn points_for(distinct_players: usize) -> usize {
    distinct_players.div_ceil(2).max(1)
}

impl Fork {
    /// `left` is its left child's node.
    fn new(fork: &shape::Fork, [node, left, earlier]: [u32; 3], slot: u32, constants: u32) -> Self {
        let side = usize::from(matches!(fork.children, [Child::Leaf(_), Child::Fork(_)]));
        let (share, first) = (fork.share(side), left + side as u32);
        let (difference, leaf) = match fork.children {
            [Child::Leaf(left), Child::Leaf(right)] => (left - right, right + share * (left - right)),
            [Child::Leaf(value), _] | [_, Child::Leaf(value)] => (1.0, value),
            _ => (1.0, 0.0),
        };
        let leans = [(1.0 - share) * difference, -share * difference];
        Self { split: fork.split, slot, node, first, earlier, constants, leans, leaf }
    }

    #[inline(always)]
    pub fn share(&self) -> f64 {
        -self.leans[1]
    }
}

impl PathProgram {
    /// For one row at a time, each fork has nodes of its own, so that like steps can run together.
    pub fn compile(shape: &Shape, layout: &Layout, output: usize, one_by_one: bool) -> Self {
        let count = shape.forks.len();
        let mut program =
            Self { forks: Vec::with_capacity(count), steps: Vec::with_capacity(2 * count), ..Self::default() };
        let (mut reaches, mut partner_reaches, mut distinct) = (Vec::with_capacity(count + 1), Vec::new(), 0);
        reaches.push(1.0);
        // By depth, for the forks above the latest.
        let mut ascents = Vec::with_capacity(32);
        shape.walk(|above, edge| {
            let fork = &shape.forks[edge.fork];
            let (down, up) = match fork.children {
                [Child::Leaf(_), Child::Leaf(_)] => (Action::Leaves, None),
                [Child::Fork(_), Child::Fork(_)] => (Action::Descend, Some(Action::Ascend)),
                _ => (Action::DescendPastLeaf, Some(Action::AscendPastLeaf)),
            };
            program.steps.extend(ascents.drain(above.len()..).rev());
            program.steps.push((down, edge.fork as u32));
            ascents.extend(up.map(|up| (up, edge.fork as u32)));
            let end_of = |edge: &Edge, depth| (2 + 2 * if one_by_one { edge.fork } else { depth } + edge.side) as u32;
            let node_below = |depth: usize| end_of(&above[depth], depth);
            let node = above.len().checked_sub(1).map_or(ROOT as u32, node_below);
            let (left, earlier) = (end_of(edge, above.len()), edge.earlier.map_or(ROOT as u32, node_below));
            let constants = edge.earlier.map_or(0, |at| {
                reaches.push(above[at].reach);
                reaches.len() as u32 - 1
            });
            let slot = layout.key(output, edge.player, edge.player);
            program.forks.push(Fork::new(fork, [node, left, earlier], slot, constants));
            program.nodes = program.nodes.max(left as usize + 2);
            distinct = distinct.max(edge.distinct);
            if layout.wants_pairs() {
                let start = program.partners.len() as u32;
                for at in last_edges(above).filter(|&at| above[at].player != edge.player) {
                    let slot = layout.key(output, above[at].player, edge.player);
                    program.partners.push(Partner { node: node_below(at), slot });
                    partner_reaches.push(above[at].reach);
                }
                program.partner_ranges.push(start..program.partners.len() as u32);
            }
        });
        program.steps.extend(ascents.into_iter().rev());
        program.expected = expected_value(shape);
        let rule = gauss::rule(points_for(distinct).next_multiple_of(if one_by_one { POINTS_PER_PASS } else { 1 }));
        let passes = rule.chunks(rule.len().div_ceil(rule.len().div_ceil(POINTS_PER_PASS)));
        program.passes = passes.map(|points| Pass::new(points, &reaches, &partner_reaches)).collect();
        program
    }

    #[inline(always)]
    pub fn partner_range(&self, fork: usize) -> Range<usize> {
        self.partner_ranges.get(fork).map_or(0..0, |range| range.start as usize..range.end as usize)
    }

    pub fn slots(&mut self) -> impl Iterator<Item = &mut u32> {
        let own = self.forks.iter_mut().map(|fork| &mut fork.slot);
        own.chain(self.partners.iter_mut().map(|partner| &mut partner.slot))
    }
}

impl Pass {
    fn new(rule: &[(f64, f64)], reaches: &[f64], partner_reaches: &[f64]) -> Self {
        let points = rule.len();
        let h = |reach: f64, t: f64| 1.0 / (reach + t * (1.0 - reach));
        let mut constants = vec![0.0; 2 * points * reaches.len()];
        for (constants, &reach) in constants.chunks_exact_mut(2 * points).zip(reaches) {
            for (q, &(t, weight)) in rule.iter().enumerate() {
                let h = h(reach, t);
                (constants[q], constants[points + q]) = (t * h, weight * reach * h * h);
            }
        }
        let mut slopes = Vec::new();
        if !partner_reaches.is_empty() {
            slopes.extend(rule.iter().map(|&(t, _)| 0.5 / (t - 1.0)));
            for &reach in partner_reaches {
                slopes.extend(rule.iter().map(|&(t, _)| 0.5 * (1.0 - reach) * h(reach, t)));
            }
        }
        Self { points, constants, slopes }
    }
}

fn expected_value(shape: &Shape) -> f64 {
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
