//! The path-dependent game for a row or two, with quadrature points in the vector lanes.
//!
//! The integral is that of [`super::path`]. With one row, branching on its state would cost more
//! than computing, so every fork does the same arithmetic.
//!
//! Let `h` be `1 / f` of the player so far if the row still follows it, and otherwise zero. An edge
//! with cover share `s`, which the row takes if `o` is 1, multiplies the product by
//! `s + (o - s) t h`, and its `g - g_earlier` is `(h - h_earlier) / (1 - t)`.

use fearless_simd::{f64x4, prelude::*};

use super::gauss;
use super::layout::Layout;
use super::path::{expected_value, points_for};
use super::shape::{Child, Edge, Shape, Visit};
use crate::vectors::Lanes;

const POINTS: usize = 4;

struct Fork {
    split: u32,
    slot: u32,
    /// Nodes are the root, and then the two children of each fork.
    node: u32,
    /// The node that the same player's previous edge leads to, or the root.
    earlier: u32,
    left_share: f64,
    /// A leaf's value, and 1 for a fork.
    values: [f64; 2],
}

struct Pass {
    t: [f64; POINTS],
    /// Over `1 - t`.
    weights: [f64; POINTS],
    /// By fork and side: `1 / f` of a row that follows.
    inverses: Vec<[[f64; POINTS]; 2]>,
}

pub struct SingleProgram {
    forks: Vec<Fork>,
    passes: Vec<Pass>,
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
        let mut visited = Vec::with_capacity(shape.forks.len());
        shape.walk(|visit, path| {
            if let (Visit::Enter, [above @ .., edge @ Edge { side: 0, .. }]) = (visit, path) {
                visited.push((above.len(), *edge, above.last().copied(), edge.earlier.map(|at| path[at])));
            }
        });
        // Level by level, so that a fork seldom waits for the one just before it.
        visited.sort_by_key(|&(depth, ..)| depth);
        let mut position = vec![0; visited.len()];
        visited.iter().enumerate().for_each(|(at, (_, edge, ..))| position[edge.fork] = at);
        let node_below = |edge: Option<Edge>| edge.map_or(0, |edge| 1 + 2 * position[edge.fork] + edge.side) as u32;
        let (mut forks, mut reaches, mut distinct) = (Vec::with_capacity(visited.len()), Vec::new(), 0);
        for (_, edge, parent, earlier) in visited {
            let fork = &shape.forks[edge.fork];
            forks.push(Fork {
                split: fork.split,
                slot: layout.key(output, edge.player, edge.player),
                node: node_below(parent),
                earlier: node_below(earlier),
                left_share: fork.left_share,
                values: fork.children.map(|child| if let Child::Leaf(value) = child { value } else { 1.0 }),
            });
            reaches.push([0, 1].map(|side| earlier.map_or(1.0, |earlier| earlier.reach) * fork.share(side)));
            distinct = distinct.max(edge.distinct);
        }
        let rule = gauss::rule(points_for(distinct).next_multiple_of(POINTS)).as_chunks::<POINTS>().0;
        let pass = |points: &[(f64, f64); POINTS]| Pass {
            t: points.map(|(t, _)| t),
            weights: points.map(|(t, weight)| weight / (1.0 - t)),
            inverses: reaches
                .iter()
                .map(|sides| sides.map(|reach| points.map(|(t, _)| 1.0 / (reach + t * (1.0 - reach)))))
                .collect(),
        };
        let passes = rule.iter().map(pass).collect();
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
        for pass in &self.passes {
            let (t, weights) = (load(pass.t), load(pass.weights));
            nodes[0] = Node { product: [1.0; POINTS], h: [1.0; POINTS] };
            for (at, (fork, inverses)) in self.forks.iter().zip(&pass.inverses).enumerate() {
                let goes_left = f64x4::splat(simd, [0.0, 1.0][(lefts[fork.split as usize] >> row & 1) as usize]);
                let (product, h) = (load(nodes[fork.node as usize].product), load(nodes[fork.earlier as usize].h));
                let share = f64x4::splat(simd, fork.left_share);
                let left = product * h.mul_add(t * (goes_left - share), share);
                // `f` is at most 1, so `h` is zero or at least 1.
                let open = h.min(1.0);
                let follows_left = open * goes_left;
                nodes[1 + 2 * at] = Node {
                    product: (left * fork.values[0]).to_array(),
                    h: (follows_left * load(inverses[0])).to_array(),
                };
                nodes[2 + 2 * at] = Node {
                    product: ((product - left) * fork.values[1]).to_array(),
                    h: ((open - follows_left) * load(inverses[1])).to_array(),
                };
            }
            for (at, fork) in self.forks.iter().enumerate().rev() {
                let (left, right, h) = (nodes[1 + 2 * at], nodes[2 + 2 * at], load(nodes[fork.earlier as usize].h));
                nodes[fork.node as usize].product = (load(left.product) + load(right.product)).to_array();
                let credit = load(left.product).mul_add(load(left.h) - h, load(right.product) * (load(right.h) - h));
                sums[fork.slot as usize][row] += (credit * weights).reduce_sum();
            }
        }
    }
}
