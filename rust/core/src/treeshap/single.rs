//! The path-dependent game for a row or two, with quadrature points in the vector lanes.
//!
//! The integral is that of [`super::path`]. With one row, reading constants from memory or branching
//! on the row's state would cost more than computing, so every fork does the same arithmetic.
//!
//! Let `h` be `1 / f` of the player so far if the row still follows it, and otherwise zero. An edge
//! with cover share `s`, which the row takes if `o` is 1, multiplies the product by
//! `s + (o - s) t h`, and its `g - g_earlier` is `(h - h_earlier) / (1 - t)`.

use fearless_simd::{f64x4, prelude::*};

use super::gauss;
use super::layout::Layout;
use super::path::{expected_value, points_for};
use super::shape::{Child, Shape, Visit};
use crate::vectors::Lanes;

const POINTS: usize = 4;

struct Fork {
    split: u32,
    slot: u32,
    /// Nodes are the root, and then the two children of each fork.
    node: u32,
    /// The node that the same player's previous edge leads to, or the root.
    earlier: u32,
    /// The nodes that hold its children's sums on the way up.
    below: [u32; 2],
    left_share: f64,
    /// A leaf's value, and 1 for a fork.
    values: [f64; 2],
}

pub struct SingleProgram {
    forks: Vec<Fork>,
    /// For each pass, its `t` and its weights over `1 - t`.
    passes: Vec<[[f64; POINTS]; 2]>,
    pub expected: f64,
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Node {
    /// The product down to the node, and later the sum over the leaves below it.
    product: [f64; POINTS],
    h: [f64; POINTS],
}

impl SingleProgram {
    pub fn compile(shape: &Shape, layout: &Layout, output: usize) -> Self {
        let (mut forks, mut distinct) = (Vec::with_capacity(shape.forks.len()), 0);
        shape.walk(|visit, path| {
            let (Visit::Enter, [above @ .., edge]) = (visit, path) else { return };
            let (fork, node_below) =
                (&shape.forks[edge.fork], |at: usize| (1 + 2 * path[at].fork + path[at].side) as u32);
            if edge.side == 0 {
                forks.push(Fork {
                    split: fork.split,
                    slot: layout.key(output, edge.player, edge.player),
                    node: above.len().checked_sub(1).map_or(0, node_below),
                    earlier: edge.earlier.map_or(0, node_below),
                    below: [0, 1].map(|side| {
                        if let Child::Fork(at) = fork.children[side] {
                            1 + 2 * at
                        } else {
                            (1 + 2 * edge.fork + side) as u32
                        }
                    }),
                    left_share: fork.left_share,
                    values: fork.children.map(|child| if let Child::Leaf(value) = child { value } else { 1.0 }),
                });
                distinct = distinct.max(edge.distinct);
            }
        });
        let rule = gauss::rule(points_for(distinct).next_multiple_of(POINTS)).as_chunks::<POINTS>().0;
        let passes =
            rule.iter().map(|points| [points.map(|(t, _)| t), points.map(|(t, weight)| weight / (1.0 - t))]).collect();
        Self { forks, passes, expected: expected_value(shape) }
    }

    pub fn slots(&mut self) -> impl Iterator<Item = &mut u32> {
        self.forks.iter_mut().map(|fork| &mut fork.slot)
    }

    #[inline(always)]
    pub fn run<S: Simd>(&self, simd: S, row: usize, lefts: &[u64], nodes: &mut Vec<Node>, sums: &mut [Lanes]) {
        nodes.resize(nodes.len().max(1 + 2 * self.forks.len()), Node::default());
        let nodes = &mut nodes[..=2 * self.forks.len()];
        let load = |numbers: [f64; POINTS]| f64x4::load_array(simd, numbers);
        for &[t, weights] in &self.passes {
            nodes[0] = Node { product: [1.0; POINTS], h: [1.0; POINTS] };
            for (at, fork) in self.forks.iter().enumerate() {
                let goes_left = [0.0, 1.0][(lefts[fork.split as usize] >> row & 1) as usize];
                let (product, h) = (load(nodes[fork.node as usize].product), load(nodes[fork.earlier as usize].h));
                let shift = h * load(t) * (goes_left - fork.left_share);
                let (left, right) = (shift + fork.left_share, -shift + (1.0 - fork.left_share));
                // The ratio taken is zero only where `h` is.
                let taken = h / (left * goes_left + right * (1.0 - goes_left) + f64::MIN_POSITIVE);
                let h_left = taken * goes_left;
                nodes[1 + 2 * at] =
                    Node { product: (product * (left * fork.values[0])).to_array(), h: h_left.to_array() };
                nodes[2 + 2 * at] =
                    Node { product: (product * (right * fork.values[1])).to_array(), h: (taken - h_left).to_array() };
            }
            for (at, fork) in self.forks.iter().enumerate().rev() {
                let (left, right) =
                    (load(nodes[fork.below[0] as usize].product), load(nodes[fork.below[1] as usize].product));
                let h = load(nodes[fork.earlier as usize].h);
                let credit = left.mul_add(load(nodes[1 + 2 * at].h) - h, right * (load(nodes[2 + 2 * at].h) - h));
                // Its children are done with, so the first holds the fork's sum and its credit.
                nodes[1 + 2 * at] = Node { product: (left + right).to_array(), h: (credit * load(weights)).to_array() };
            }
            for (at, fork) in self.forks.iter().enumerate() {
                sums[fork.slot as usize][row] += load(nodes[1 + 2 * at].h).reduce_sum();
            }
        }
    }
}
