//! Rows as the kernels see them: the sides that they take at every split.

use std::ops::Range;

use fearless_simd::dispatch;
use ndarray::{Array2, Array3, ArrayView1, ArrayView2, Axis, Slice};

use super::{Call, Forest, PANEL, Walker};
use crate::ensemble::Block;
use crate::vectors::{BLOCK, Level};

/// Up to [`PANEL`] background rows.
pub struct Panel {
    pub number: usize,
    pub rows: Range<usize>,
    /// By forest and split: the rows that go left.
    pub lefts: Vec<Vec<[u64; PANEL / BLOCK]>>,
}

/// Up to a block of the rows to explain.
pub struct Routed {
    first: usize,
    offsets: Array2<f64>,
    targets: Array2<f64>,
    terms: Option<Array3<f64>>,
    blocks: Vec<Block>,
    /// By forest and split: the rows that go left.
    lefts: Vec<Vec<u64>>,
}

/// One row to explain.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    routed: &'a Routed,
    lane: usize,
}

impl Panel {
    pub fn read(walker: &Walker, number: usize) -> Self {
        let lefts = |forest: &Forest| {
            let mut lefts = vec![[0; PANEL / BLOCK]; forest.players.len()];
            for (half, block) in forest.background.iter().skip(number * PANEL / BLOCK).take(PANEL / BLOCK).enumerate() {
                lefts.iter_mut().zip(route(walker.level, forest, block)).for_each(|(both, own)| both[half] = own);
            }
            lefts
        };
        let rows = number * PANEL..walker.weights.len().min((number + 1) * PANEL);
        Self { number, rows, lefts: walker.forests.iter().map(lefts).collect() }
    }
}

impl Routed {
    pub fn read(walker: &Walker, call: &Call, own: Range<usize>) -> Self {
        let (first, own) = (own.start, Slice::from(own));
        let forests = walker.forests.iter();
        let blocks: Vec<Block> =
            forests.clone().zip(&call.rows).map(|(forest, rows)| Block::read(&forest.ensemble, rows, first)).collect();
        let lefts = forests.zip(&blocks).map(|(forest, block)| route(walker.level, forest, block)).collect();
        let [offsets, targets] =
            [call.offsets.view(), call.targets.view()].map(|all| all.slice_axis(Axis(0), own).to_owned());
        let terms = call.terms.map(|all| all.slice_axis(Axis(0), own).to_owned());
        Self { first, offsets, targets, terms, blocks, lefts }
    }

    pub fn row(&self, lane: usize) -> Row<'_> {
        Row { routed: self, lane }
    }
}

impl<'a> Row<'a> {
    /// Its position in the call.
    pub fn number(self) -> usize {
        self.routed.first + self.lane
    }

    /// Gives the side that the row takes at each of a forest's splits: 0 for left.
    #[inline(always)]
    pub fn sides(self, forest: usize) -> impl Fn(u32) -> usize + Copy {
        let (lefts, lane) = (&self.routed.lefts[forest][..], self.lane % BLOCK);
        #[inline(always)]
        move |split| (!lefts[split as usize] >> lane & 1) as usize
    }

    pub fn offsets(self) -> ArrayView1<'a, f64> {
        self.routed.offsets.row(self.lane)
    }

    pub fn targets(self) -> ArrayView1<'a, f64> {
        self.routed.targets.row(self.lane)
    }

    /// Shaped (players, margins).
    pub fn terms(self) -> Option<ArrayView2<'a, f64>> {
        self.routed.terms.as_ref().map(|terms| terms.index_axis(Axis(0), self.lane))
    }

    /// Words that depend on the row's cells alone, and not on their last bits.
    pub fn key(self) -> Vec<u64> {
        let cells = self.routed.blocks.iter().flat_map(|block| block.cells_of(self.lane));
        let word = |cell: f64| if cell.is_nan() { 0 } else { u64::from((cell as f32).to_bits()) };
        cells.chain(self.terms().into_iter().flatten().copied()).map(word).collect()
    }
}

fn route(level: Level, forest: &Forest, block: &Block) -> Vec<u64> {
    let mut lefts = vec![0; forest.players.len()];
    dispatch!(level, simd => block.route(simd, &forest.ensemble, 0.., &mut lefts));
    lefts
}
