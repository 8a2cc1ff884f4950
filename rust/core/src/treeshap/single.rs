//! Runs a [`PathProgram`] on one row, with quadrature points in the vector lanes.
//!
//! With one row, a wrongly guessed branch costs more than a fork does. So all descents run first,
//! then all forks of two leaves, and then all ascents.

use fearless_simd::{f64x4, prelude::*};

use super::layout::Layout;
use super::path::{Action, Fork, POINTS_PER_PASS, PathProgram, ROOT};
use super::routing::Band;
use super::shape::Shape;
use crate::vectors::Lanes;

pub struct SingleProgram {
    /// Its forks of two leaves come last, and it has no steps.
    pub path: PathProgram,
    /// For each of the other forks: one if its second child is a fork too, else zero.
    second_is_fork: Vec<f64>,
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Node {
    values: [f64; POINTS_PER_PASS],
    /// One if the row follows every edge of the player that led here, and otherwise zero.
    follows: u64,
    /// The row's lean at the fork that is here.
    lean: f64,
}

impl SingleProgram {
    pub fn compile(shape: &Shape, layout: &Layout, output: usize) -> Self {
        let mut path = PathProgram::compile(shape, layout, output, true);
        let (mut inner, mut last, mut depth) = (Vec::new(), Vec::new(), 0);
        for (action, at) in std::mem::take(&mut path.steps) {
            let fork = path.forks[at as usize];
            match action {
                Action::Descend | Action::DescendPastLeaf => {
                    inner.push((depth, fork, f64::from(action == Action::Descend)));
                    depth += 1;
                }
                Action::Ascend | Action::AscendPastLeaf => depth -= 1,
                Action::Leaves => last.push(fork),
            }
        }
        // Level by level, so that a fork seldom waits for the one just before it.
        inner.sort_by_key(|&(depth, ..)| depth);
        path.forks = inner.iter().map(|&(_, fork, _)| fork).chain(last).collect();
        let second_is_fork = inner.iter().map(|&(.., is_fork)| is_fork).collect();
        Self { path, second_is_fork }
    }

    #[inline(always)]
    pub fn run<S: Simd>(&self, simd: S, band: Band, row: usize, nodes: &mut Vec<Node>, sums: &mut [Lanes]) {
        nodes.resize(nodes.len().max(self.path.nodes), Node::default());
        let nodes = &mut nodes[..];
        let (inner, last) = self.path.forks.split_at(self.second_is_fork.len());
        let load = |numbers: [f64; POINTS_PER_PASS]| f64x4::load_array(simd, numbers);
        // Whether the row turns away from the first child, whether it is still open, and its lean.
        let state = |fork: &Fork, nodes: &[Node]| {
            let turns = !(band.first_at(fork.split) >> row ^ u64::from(fork.first)) & 1;
            let open = nodes[fork.earlier as usize].follows;
            (turns, open, f64::from_bits(fork.leans[turns as usize].to_bits() & open.wrapping_neg()))
        };
        for pass in &self.path.passes {
            let constants = pass.constants.as_chunks::<POINTS_PER_PASS>().0.as_chunks::<2>().0;
            nodes[ROOT] = Node { values: [1.0; POINTS_PER_PASS], follows: 1, lean: 0.0 };
            for fork in inner {
                let ((turns, open, lean), [th, _]) = (state(fork, nodes), constants[fork.constants as usize]);
                let own = &mut nodes[fork.node as usize];
                own.lean = lean;
                let chance = load(own.values);
                let part = chance * load(th).mul_add(lean, fork.share());
                let first = &mut nodes[fork.first as usize];
                (first.values, first.follows) = (part.to_array(), open & !turns);
                let second = &mut nodes[fork.first as usize ^ 1];
                (second.values, second.follows) = ((chance - part).to_array(), open & turns);
            }
            for fork in last {
                let ((.., lean), [th, weights]) = (state(fork, nodes), constants[fork.constants as usize]);
                let own = &mut nodes[fork.node as usize];
                sums[fork.slot as usize][row] += lean * (load(own.values) * load(weights)).reduce_sum();
                own.values = load(th).mul_add(lean, fork.leaf).to_array();
            }
            for (fork, &second_is_fork) in inner.iter().zip(&self.second_is_fork).rev() {
                let [th, weights] = constants[fork.constants as usize];
                let second = load(nodes[fork.first as usize ^ 1].values).mul_add(second_is_fork, fork.leaf);
                let difference = load(nodes[fork.first as usize].values) - second;
                let own = &mut nodes[fork.node as usize];
                sums[fork.slot as usize][row] +=
                    own.lean * (load(own.values) * load(weights) * difference).reduce_sum();
                own.values = load(th).mul_add(own.lean, fork.share()).mul_add(difference, second).to_array();
            }
        }
    }
}
