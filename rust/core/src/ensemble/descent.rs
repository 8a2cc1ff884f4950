//! Takes rows down a tree one branch at a time, where the tree is too large to put them to every split.

use super::block::Cell;
use super::route::goes_left;
use super::split::Test;
use super::{Block, Ensemble, Target, Tree};
use crate::vectors::BLOCK;

/// Packing a branch pays once it can expect this many steps.
const STEPS_TO_PACK: usize = 2;

/// A branch with its threshold beside it.
struct Packed<T> {
    threshold: T,
    /// Where its column starts among a block's settled cells.
    start: u32,
    children: [Target; 2],
}

pub struct Descent<'a, T> {
    ensemble: &'a Ensemble,
    blocks: &'a [Block],
    /// The prepared tree's branches. Empty if it is not packed.
    packed: Vec<Packed<T>>,
    /// By block: each column twice, with missing cells that fail every threshold and then ones that pass.
    settled: Vec<Vec<T>>,
}

impl<'a, T: Cell> Descent<'a, T> {
    pub fn new(ensemble: &'a Ensemble, blocks: &'a [Block]) -> Self {
        Self { ensemble, blocks, packed: Vec::new(), settled: Vec::new() }
    }

    /// To be called before a tree's first block. Only a tree of plain thresholds can be packed.
    pub fn prepare(&mut self, tree: &Tree, may_pack: bool) {
        self.packed.clear();
        if !may_pack || STEPS_TO_PACK * tree.branches.len() > BLOCK * self.blocks.len() * tree.depth {
            return;
        }
        for branch in &tree.branches {
            let Test { threshold, lane, missing_left } = self.ensemble.tests[branch.split as usize];
            if threshold.is_nan() {
                return self.packed.clear();
            }
            let start = (2 * lane + u32::from(missing_left)) * BLOCK as u32;
            self.packed.push(Packed { threshold: T::round(threshold), start, children: branch.children });
        }
        if self.settled.is_empty() {
            self.settled = self.blocks.iter().map(settle).collect();
        }
    }

    /// Where each row of a block ends up in the prepared tree.
    pub fn leaves(&self, tree: &Tree, block: usize) -> [Target; BLOCK] {
        let rows = self.blocks[block].rows();
        if self.packed.is_empty() {
            let cells = T::among(&self.blocks[block].cells);
            return descend(tree.root, rows, |at, row| {
                let branch = &tree.branches[at];
                branch.children[usize::from(!goes_left(self.ensemble, branch.split, cells, row))]
            });
        }
        let (packed, cells) = (&self.packed[..], &self.settled[block][..]);
        descend(tree.root, rows, move |at, row| {
            let branch = &packed[at];
            let is_left = cells[branch.start as usize + row] <= branch.threshold;
            branch.children[usize::from(!is_left)]
        })
    }
}

fn settle<T: Cell>(block: &Block) -> Vec<T> {
    let passing = |cell: T| if cell.into().is_nan() { T::round(f64::NEG_INFINITY) } else { cell };
    T::among(&block.cells).iter().flat_map(|column| [column.0, column.map(passing)]).flatten().collect()
}

/// Moves all rows down a level at a time, so that their memory reads overlap. `step` takes a branch and a row.
#[inline(never)]
fn descend(root: Target, rows: usize, step: impl Fn(usize, usize) -> Target) -> [Target; BLOCK] {
    let mut reached = [root; BLOCK];
    let mut moving: [(Target, u8); BLOCK] = std::array::from_fn(|row| (root, row as u8));
    let mut count = if root.branch().is_some() { rows } else { 0 };
    while count > 0 {
        let mut has_arrivals = false;
        for (target, row) in &mut moving[..count] {
            *target = step(target.known_branch(), usize::from(*row));
            has_arrivals |= target.branch().is_none();
        }
        if has_arrivals {
            for at in 0..std::mem::take(&mut count) {
                let (target, row) = moving[at];
                reached[usize::from(row) % BLOCK] = target;
                moving[count % BLOCK] = (target, row);
                count += usize::from(target.branch().is_some());
            }
        }
    }
    reached
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ensemble::random::{pick, random_rows};
    use crate::ensemble::{Draft, Node, Precision, Rows, Rule, Split};
    use crate::games::sample::Sampler;
    use crate::parallel::Workers;

    #[test]
    fn deep_trees_predict_what_their_splits_say() {
        const DEPTH: u32 = 11;
        for seed in 0..24 {
            let random = &mut Sampler::new(&[seed]);
            let mut draft = Draft::new(12, [Precision::Single, Precision::Double][pick(random, 2)], vec![0.0]);
            let tree = Tree::build(2 << DEPTH, 0..1, |node, values| {
                if node + 1 >= 1 << DEPTH || (node > 30 && random.uniform() < 0.1) {
                    values.push(node as f64);
                    return Ok(Node::Leaf { cover: 1.0 });
                }
                let cut = [0.0, 1.0, 2.0, f64::INFINITY, f64::NEG_INFINITY][pick(random, 5)];
                let rule = if seed % 4 == 0 && node % 9 == 0 { Rule::NonzeroAtMost(cut) } else { Rule::AtMost(cut) };
                draft.splits.push(Split { column: pick(random, 12) as u32, missing_left: pick(random, 2) == 0, rule });
                Ok(Node::Branch { split: draft.splits.len() - 1, children: [2 * node + 1, 2 * node + 2] })
            });
            draft.trees.push(tree.unwrap());
            let (ensemble, count) = (draft.finish().unwrap(), [1, 70, 700][seed as usize % 3]);
            let rows = random_rows(random, count, 12).mapv(|cell| if cell == 4.0 { f64::INFINITY } else { cell });
            let mut found = vec![0.0; count];
            ensemble.predict(&Rows::Double(rows.view()), &mut found, &Workers::default()).unwrap();
            let tree = &ensemble.trees()[0];
            for (row, found) in rows.rows().into_iter().zip(found) {
                let mut target = tree.root;
                while let Some(at) = target.branch() {
                    let split = &ensemble.splits()[tree.branches[at].split as usize];
                    target = tree.branches[at].children[usize::from(!split.goes_left(row[split.column as usize]))];
                }
                assert_eq!(found, tree.values[target.leaf()], "seed {seed}");
            }
        }
    }
}
