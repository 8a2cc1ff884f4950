//! Random trees and rows for the tests.

use ndarray::Array2;

use super::{Draft, Node, Rule, Split, Tree};
use crate::games::sample::Sampler;

pub fn pick(random: &mut Sampler, count: usize) -> usize {
    (random.uniform() * count as f64) as usize
}

/// Few distinct values, so that cells often sit on thresholds.
pub fn random_rows(random: &mut Sampler, rows: usize, columns: usize) -> Array2<f64> {
    Array2::from_shape_simple_fn((rows, columns), || [0.0, 1.0, 2.0, 3.0, 4.0, -1.0, f64::NAN][pick(random, 7)])
}

pub fn random_tree(random: &mut Sampler, draft: &mut Draft, depth: u32) -> Tree {
    let outputs = [0..1, 1..2, 0..2][pick(random, 3)].clone();
    Tree::build(2 << depth, outputs.clone(), |node, values| {
        if node + 1 >= 1 << depth || random.uniform() < 0.15 {
            values.extend(
                outputs.clone().map(|_| [0.0, 1.0, random.uniform(), -3.0 * random.uniform()][pick(random, 4)]),
            );
            return Ok(Node::Leaf { cover: pick(random, 5) as f64 });
        }
        let rule = match pick(random, 6) {
            0 => Rule::Listed { words: [pick(random, 32) as u32].into(), least: 0.0 },
            1 => Rule::NonzeroAtMost(pick(random, 4) as f64),
            _ => Rule::AtMost(pick(random, 4) as f64),
        };
        draft.splits.push(Split {
            column: pick(random, draft.columns) as u32,
            missing_left: random.uniform() < 0.5,
            rule,
        });
        Ok(Node::Branch { split: draft.splits.len() - 1, children: [2 * node + 1, 2 * node + 2] })
    })
    .unwrap()
}
