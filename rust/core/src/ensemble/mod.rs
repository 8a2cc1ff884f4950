//! The neutral model that every library's trees are loaded into.

mod block;
mod derived;
mod descent;
mod predict;
#[cfg(test)]
pub mod random;
mod route;
mod split;
mod tree;

use serde::{Deserialize, Serialize};

use self::split::Test;
pub use block::{Block, Rows, SparseRows};
pub use derived::{Counts, Derived, KeyPart};
pub use split::{Rule, Split};
pub use tree::{Branch, LinearLeaf, Node, Target, Tree};

use crate::Result;
use crate::error::{damaged, require};

pub const MAX_COLUMNS: usize = 1 << 24;
const UNREAD: u32 = u32::MAX;

/// The type that cells are rounded to before a split compares them.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Precision {
    Single,
    Double,
    /// As `Double`, but dense cells within 1e-35 of zero become zero.
    DoubleWithZeroBand,
}

/// An ensemble as a loader collects it. [`Draft::finish`] checks it.
#[derive(Deserialize, Serialize)]
pub struct Draft {
    pub columns: usize,
    pub precision: Precision,
    /// The intercept of each output.
    pub base: Vec<f64>,
    pub splits: Vec<Split>,
    pub trees: Vec<Tree>,
    /// Splits number these after the input columns.
    pub derived: Vec<Derived>,
    pub counts: Vec<Counts>,
}

/// A sum of trees whose indexes are all in range.
pub struct Ensemble {
    parts: Draft,
    /// The columns that the trees read, ascending. A block holds these alone.
    read: Vec<u32>,
    /// Each column's position in `read`.
    lane_of: Vec<u32>,
    /// By split.
    tests: Vec<Test>,
    /// The input columns that derived ones are computed from, ascending.
    ingredients: Vec<u32>,
    /// By counts: the first whose look-up serves them too.
    first_alike: Vec<usize>,
}

impl Draft {
    pub fn new(columns: usize, precision: Precision, base: Vec<f64>) -> Self {
        let (splits, trees, derived, counts) = Default::default();
        Self { columns, precision, base, splits, trees, derived, counts }
    }

    pub fn finish(mut self) -> Result<Ensemble> {
        self.check()?;
        self.splits.iter_mut().for_each(Split::settle_nan_threshold);
        if self.precision == Precision::Single {
            self.splits.iter_mut().for_each(Split::round_to_single);
        }
        let mut read = Vec::new();
        let mut lane_of = vec![UNREAD; self.columns + self.derived.len()];
        for column in self.read_columns() {
            let column = column as usize;
            require!(column < lane_of.len(), Damaged, "a tree reads column {column} of {}", lane_of.len());
            if std::mem::replace(&mut lane_of[column], 0) == UNREAD {
                read.push(column as u32);
            }
        }
        read.sort_unstable();
        for (lane, &column) in read.iter().enumerate() {
            lane_of[column as usize] = lane as u32;
        }
        let tests = self.splits.iter().map(|split| split.test(lane_of[split.column as usize])).collect();
        let mut ingredients: Vec<u32> =
            self.derived.iter().flat_map(|derived| derived.sources(&self.counts, false)).collect();
        ingredients.sort_unstable();
        ingredients.dedup();
        let first_alike = Counts::first_alike(&self.counts);
        Ok(Ensemble { parts: self, read, lane_of, tests, ingredients, first_alike })
    }

    fn read_columns(&self) -> impl Iterator<Item = u32> {
        let leaves = self.trees.iter().flat_map(|tree| &tree.linear);
        let in_leaves = leaves.flat_map(|leaf| leaf.terms.iter().map(|term| term.0));
        self.splits.iter().map(|split| split.column).chain(in_leaves)
    }

    fn check(&self) -> Result<()> {
        let (columns, outputs) = (self.columns, self.base.len());
        require!(columns <= MAX_COLUMNS, Limit, "the model has {columns} columns; the limit is {MAX_COLUMNS}");
        require!(outputs > 0, Damaged, "it has no output");
        require!(self.base.iter().all(|base| base.is_finite()), Damaged, "an intercept is not finite");
        for tree in &self.trees {
            require!(tree.outputs.end <= outputs, Damaged, "a tree serves output {} of {outputs}", tree.outputs.end);
            let known = |branch: &Branch| (branch.split as usize) < self.splits.len();
            require!(tree.branches.iter().all(known), Damaged, "a tree uses a split that does not exist");
        }
        for derived in &self.derived {
            let known = derived.sources(&self.counts, false).iter().all(|&source| (source as usize) < columns);
            require!(known, Damaged, "a category statistic reads a column that does not exist");
        }
        Ok(())
    }
}

impl Ensemble {
    /// A copy for another process that runs the same release. It is no file format.
    pub fn to_state(&self) -> Result<Vec<u8>> {
        postcard::to_vec(&self.parts).map_err(|error| damaged(error.to_string()))
    }

    pub fn from_state(state: &[u8]) -> Result<Self> {
        postcard::from_bytes::<Draft>(state).map_err(|error| damaged(error.to_string()))?.finish()
    }

    pub fn columns(&self) -> usize {
        self.parts.columns
    }

    pub fn outputs(&self) -> usize {
        self.parts.base.len()
    }

    pub fn base(&self) -> &[f64] {
        &self.parts.base
    }

    pub fn trees(&self) -> &[Tree] {
        &self.parts.trees
    }

    pub fn splits(&self) -> &[Split] {
        &self.parts.splits
    }

    /// The input and derived columns that the trees read.
    pub fn read_columns(&self) -> &[u32] {
        &self.read
    }

    /// Where a block keeps a column that the trees read.
    #[inline(always)]
    pub fn lane_of(&self, column: u32) -> usize {
        self.lane_of[column as usize] as usize
    }

    /// Where a block keeps the column that a split reads.
    #[inline(always)]
    pub fn lane_of_split(&self, split: u32) -> usize {
        self.tests[split as usize].lane as usize
    }

    /// Equal only for splits that part all rows alike.
    pub fn question(&self, split: u32) -> (u32, u64) {
        let Test { threshold, lane, missing_left } = self.tests[split as usize];
        if threshold.is_nan() {
            (u32::MAX, split.into())
        } else {
            (2 * lane + u32::from(missing_left), threshold.to_bits())
        }
    }

    /// The input columns that a column is computed from.
    pub fn sources(&self, column: u32) -> Vec<u32> {
        self.derivation(column).map_or(vec![column], |derived| derived.sources(&self.parts.counts, false))
    }

    /// The sources that CatBoost's convention credits: not those that only enter through a split.
    pub fn credited_sources(&self, column: u32) -> Vec<u32> {
        self.derivation(column).map_or(vec![column], |derived| derived.sources(&self.parts.counts, true))
    }

    fn derivation(&self, column: u32) -> Option<&Derived> {
        self.parts.derived.get((column as usize).checked_sub(self.columns())?)
    }

    /// Whether training saw each hashed label in a column. `None` where the model keeps no record of that.
    pub fn has_seen(&self, column: u32, labels: &[i32]) -> Vec<Option<bool>> {
        let is_own = |counts: &&Counts| matches!(counts.key[..], [KeyPart::Label { column: own }] if own == column);
        let counts = self.parts.counts.iter().find(is_own);
        let is_tested = |label: i32| self.parts.derived.contains(&Derived::Indicator { column, label });
        let has_seen = |&label: &i32| match counts {
            Some(counts) => Some(counts.has_label(label)),
            None => is_tested(label).then_some(true),
        };
        labels.iter().map(has_seen).collect()
    }

    /// A bound on any partial sum of the intercept and constant leaves.
    pub fn magnitude(&self) -> f64 {
        let largest = |values: &[f64]| values.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
        largest(self.base()) + self.trees().iter().map(|tree| largest(&tree.values)).sum::<f64>()
    }

    pub fn has_linear_leaves(&self) -> bool {
        self.trees().iter().any(|tree| !tree.linear.is_empty())
    }

    /// Whether one split can read several input columns.
    pub fn has_combinations(&self) -> bool {
        let derived = self.read.iter().filter(|&&column| column as usize >= self.columns());
        derived.into_iter().any(|&column| self.sources(column).len() > 1)
    }

    /// Whether training left the row counts that the path-dependent game needs.
    pub fn has_covers(&self) -> bool {
        let mut branching = self.trees().iter().filter(|tree| !tree.branches.is_empty()).peekable();
        branching.peek().is_none() || branching.any(|tree| tree.cover > 0.0)
    }
}
