//! Trees as arrays with one entry per node, which is how scikit-learn holds them.

use ndarray::{ArrayView1, ArrayView2};

use crate::ensemble::{Draft, Node, Rule, Split, Tree};
use crate::error::require;
use crate::{Error, Result};

/// The nodes of several trees, end to end. Children are numbered within their tree.
pub struct Nodes<'a> {
    /// For each tree, its number of nodes and its first output.
    pub trees: Vec<(usize, usize)>,
    /// Negative at a leaf.
    pub left: ArrayView1<'a, i64>,
    pub right: ArrayView1<'a, i64>,
    pub column: ArrayView1<'a, i64>,
    pub threshold: ArrayView1<'a, f64>,
    pub missing_left: ArrayView1<'a, u8>,
    pub cover: ArrayView1<'a, f64>,
    pub values: ArrayView2<'a, f64>,
    /// Each split's kind and words: 0 for a threshold, 1 for a bitset, 2 for a hash with its seed.
    pub categories: Option<(ArrayView1<'a, u8>, ArrayView2<'a, u32>)>,
}

impl Nodes<'_> {
    pub fn add_to(&self, draft: &mut Draft) -> Result<()> {
        let total = self.trees.iter().fold(0_usize, |total, tree| total.saturating_add(tree.0));
        let mut lengths = vec![self.left.len(), self.right.len(), self.column.len(), self.threshold.len()];
        lengths.extend([self.missing_left.len(), self.cover.len(), self.values.nrows()]);
        lengths.extend(self.categories.iter().flat_map(|(kinds, words)| [kinds.len(), words.nrows()]));
        require!(lengths.iter().all(|&length| length == total), Damaged, "its arrays do not all have {total} nodes");
        let mut first = 0;
        for &(nodes, output) in &self.trees {
            let tree = Tree::build(nodes, output..output.saturating_add(self.values.ncols()), |node, values| {
                let at = first + node;
                if self.left[at] < 0 {
                    values.extend((0..self.values.ncols()).map(|output| self.values[[at, output]]));
                    return Ok(Node::Leaf { cover: self.cover[at] });
                }
                let column = u32::try_from(self.column[at]).unwrap_or(u32::MAX);
                draft.splits.push(Split { column, missing_left: self.missing_left[at] != 0, rule: self.rule(at)? });
                Ok(Node::Branch {
                    split: draft.splits.len() - 1,
                    children: [self.left[at] as usize, self.right[at] as usize],
                })
            })?;
            draft.trees.push(tree);
            first += nodes;
        }
        Ok(())
    }

    fn rule(&self, at: usize) -> Result<Rule> {
        let Some((kinds, words)) = self.categories.as_ref().filter(|(kinds, _)| kinds[at] != 0) else {
            return Ok(Rule::AtMost(self.threshold[at]));
        };
        match (kinds[at], words.get([at, 0])) {
            (1, _) => Ok(Rule::Listed { words: words.row(at).to_vec().into(), least: 0.0 }),
            (2, Some(&seed)) => Ok(Rule::Hashed(seed)),
            (other, _) => Err(Error::Unsupported(format!("the split kind {other}"))),
        }
    }
}
