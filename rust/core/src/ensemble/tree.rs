//! One tree, built by a walk that no damaged file can derail.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::require;

/// A branch's child: another branch or a leaf, by index.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Target(i32);

impl Target {
    #[inline(always)]
    pub fn branch(self) -> Option<usize> {
        usize::try_from(self.0).ok()
    }

    /// Meaningful where `branch` is not `None`.
    #[inline(always)]
    pub fn known_branch(self) -> usize {
        self.0 as usize
    }

    /// Meaningful where `branch` is `None`.
    #[inline(always)]
    pub fn leaf(self) -> usize {
        !self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Branch {
    pub split: u32,
    pub children: [Target; 2],
    /// The share of the branch's cover that goes left: a half where it has none.
    pub left_share: f64,
}

/// A leaf that is a linear model of the row. Where a term's cell is missing, the leaf's constant
/// value counts instead.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct LinearLeaf {
    pub intercept: f64,
    pub terms: Vec<(u32, f64)>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Tree {
    pub root: Target,
    /// In preorder, left before right, which the kernels rely on.
    pub branches: Vec<Branch>,
    /// For each leaf, a value per output.
    pub values: Vec<f64>,
    pub outputs: Range<usize>,
    pub cover: f64,
    /// The most branches on a path.
    pub depth: usize,
    /// Empty, or one per leaf.
    pub linear: Vec<LinearLeaf>,
}

/// A node as a loader reads it, with children in the loader's own numbering.
pub enum Node {
    Branch { split: usize, children: [usize; 2] },
    Leaf { cover: f64 },
}

impl Tree {
    /// Walks from node 0, so dead nodes are never read. At a leaf, `read` appends its values.
    pub fn build(
        nodes: usize,
        outputs: Range<usize>,
        mut read: impl FnMut(usize, &mut Vec<f64>) -> Result<Node>,
    ) -> Result<Self> {
        require!(nodes <= i32::MAX as usize, Limit, "a tree has {nodes} nodes; the limit is {}", i32::MAX);
        let mut branches: Vec<Branch> = Vec::with_capacity(nodes / 2);
        let (mut values, mut leaf_covers) = (Vec::with_capacity(nodes / 2 + 1), Vec::with_capacity(nodes / 2 + 1));
        let mut root = Target(0);
        let mut seen = vec![false; nodes];
        let mut pending = Vec::with_capacity(32);
        pending.push((0, 0, None::<(usize, usize)>));
        let mut deepest = 0;
        while let Some((node, depth, parent)) = pending.pop() {
            require!(node < nodes, Damaged, "a tree of {nodes} nodes points outside itself");
            require!(!std::mem::replace(&mut seen[node], true), Damaged, "a tree reaches node {node} twice");
            let target = match read(node, &mut values)? {
                Node::Leaf { cover } => {
                    require!(cover.is_finite(), Damaged, "a leaf's cover is {cover}");
                    leaf_covers.push(cover.max(0.0));
                    deepest = deepest.max(depth);
                    Target(!(leaf_covers.len() as i32 - 1))
                }
                Node::Branch { split, children } => {
                    let index = branches.len();
                    branches.push(Branch { split: split as u32, children: [root; 2], left_share: 0.5 });
                    pending.extend([1, 0].map(|side| (children[side], depth + 1, Some((index, side)))));
                    Target(index as i32)
                }
            };
            match parent {
                Some((index, side)) => branches[index].children[side] = target,
                None => root = target,
            }
        }
        let whole = !outputs.is_empty() && values.len() == leaf_covers.len() * outputs.len();
        require!(whole, Damaged, "a leaf lacks a value for one of {} outputs", outputs.len());
        require!(values.iter().all(|value| value.is_finite()), Damaged, "a leaf's value is not finite");
        let cover = share_covers(&mut branches, &leaf_covers);
        require!(cover.is_finite(), Damaged, "a tree's cover is {cover}");
        Ok(Self { root, branches, values, outputs, cover, depth: deepest, linear: Vec::new() })
    }

    #[inline(always)]
    pub fn leaf_values(&self, leaf: usize) -> &[f64] {
        &self.values[leaf * self.outputs.len()..][..self.outputs.len()]
    }
}

/// Sums covers up from the leaves, so that a branch's two shares add to one exactly, which a
/// library's rounded totals would not.
fn share_covers(branches: &mut [Branch], leaf_covers: &[f64]) -> f64 {
    let mut covers = vec![0.0; branches.len()];
    for (index, branch) in branches.iter_mut().enumerate().rev() {
        let cover = |child: Target| child.branch().map_or_else(|| leaf_covers[child.leaf()], |at| covers[at]);
        let [left, right] = branch.children.map(cover);
        covers[index] = left + right;
        if left + right > 0.0 {
            branch.left_share = left / (left + right);
        }
    }
    covers.first().copied().unwrap_or(leaf_covers[0])
}
