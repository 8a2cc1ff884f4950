//! Columns that a model computes from hashed labels before its trees read them.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::vectors::{BLOCK, Lanes};

/// CatBoost folds a value into a key as `m (key + m value)`, so a key is a sum of its values times powers of `m`.
const KEY_MULTIPLIER: u64 = 0x4906_BA49_4954_CB65;
const LAST_FACTOR: u64 = KEY_MULTIPLIER.wrapping_mul(KEY_MULTIPLIER);

/// One ingredient of the key under which training counted a row.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum KeyPart {
    Label { column: u32 },
    Above { column: u32, border: f32 },
    Is { column: u32, label: i32 },
}

/// What training counted for each key.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Counts {
    pub key: Vec<KeyPart>,
    /// A key's position in `tallies`, in steps of `width`.
    pub positions: FxHashMap<u64, u32>,
    /// For each position, `width` numerators and then their common denominator.
    pub tallies: Vec<f32>,
    pub width: usize,
    pub unseen_total: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Derived {
    /// One where the column holds the label, else zero.
    Indicator { column: u32, label: i32 },
    /// A smoothed target statistic, from numerator `tally` of `counts`.
    Statistic { counts: usize, tally: usize, prior: [f32; 2], shift: f32, scale: f32 },
}

impl KeyPart {
    fn column(self) -> u32 {
        let (Self::Label { column } | Self::Above { column, .. } | Self::Is { column, .. }) = self;
        column
    }

    /// Adds each row's value of this part, times `factor`, to its key.
    #[inline(always)]
    fn add_to(self, keys: &mut Lanes<u64>, ingredient: &Ingredient, factor: u64) {
        let if_true = |flag: bool| factor & u64::from(flag).wrapping_neg();
        match self {
            Self::Label { .. } => {
                keys.combine(&ingredient.labels, |key, label| key.wrapping_add(factor.wrapping_mul(label as u64)))
            }
            Self::Above { border, .. } => {
                keys.combine(&ingredient.numbers, |key, number| key.wrapping_add(if_true(number > border)))
            }
            Self::Is { label, .. } => {
                keys.combine(&ingredient.labels, |key, own| key.wrapping_add(if_true(own == label)))
            }
        }
    }
}

/// A block's cells of one input column, in both forms that a key may read.
pub(super) struct Ingredient {
    labels: Lanes<i32>,
    numbers: Lanes<f32>,
}

impl Ingredient {
    pub fn of(cells: &Lanes) -> Self {
        Self { labels: Lanes(cells.map(|cell| cell as i32)), numbers: Lanes(cells.map(|cell| cell as f32)) }
    }
}

impl Counts {
    /// Each key's position. One that training never saw is past the tallies.
    #[inline(never)]
    fn find(&self, keys: &[u64], positions: &mut Lanes<u32>) {
        for (key, position) in keys.iter().zip(positions.iter_mut()) {
            *position = self.positions.get(key).copied().unwrap_or(u32::MAX);
        }
    }

    /// One of each position's tallies. Kept out of vector code, whose gathers are slower.
    #[inline(never)]
    fn read(&self, tally: usize, if_unseen: f32, positions: &Lanes<u32>, found: &mut Lanes<f32>) {
        found.combine(positions, |_, at| {
            *self.tallies.get(at as usize * (self.width + 1) + tally).unwrap_or(&if_unseen)
        });
    }

    /// For each of `all`, the first of its neighbours that puts every row at the same position.
    pub(super) fn first_alike(all: &[Self]) -> Vec<usize> {
        let mut firsts = Vec::with_capacity(all.len());
        for alike in all.chunk_by(|one, next| one.key == next.key && one.positions == next.positions) {
            firsts.extend(std::iter::repeat_n(firsts.len(), alike.len()));
        }
        firsts
    }

    /// For counts whose key is one label.
    pub(super) fn has_label(&self, label: i32) -> bool {
        self.positions.contains_key(&LAST_FACTOR.wrapping_mul(label as u64))
    }
}

/// Computes a block's derived columns. Neighbouring statistics share their counts, and so one look-up.
pub(super) struct Deriver<'a> {
    counts: &'a [Counts],
    first_alike: &'a [usize],
    rows: usize,
    /// The counts of the latest look-up, with each row's key, position and denominator.
    latest: Option<usize>,
    keys: Lanes<u64>,
    positions: Lanes<u32>,
    totals: Lanes<f32>,
}

impl<'a> Deriver<'a> {
    pub fn new(counts: &'a [Counts], first_alike: &'a [usize], rows: usize) -> Self {
        let (keys, positions, totals) = Default::default();
        Self { counts, first_alike, rows, latest: None, keys, positions, totals }
    }

    #[inline(always)]
    pub fn derive<'b>(&mut self, derived: &Derived, ingredient: impl Fn(u32) -> &'b Ingredient) -> Lanes<f32> {
        let mut values = Lanes::default();
        match *derived {
            Derived::Indicator { column, label } => {
                values.combine(&ingredient(column).labels, |_, own| f32::from(own == label));
            }
            Derived::Statistic { counts, tally, prior, shift, scale } => {
                self.look_up(counts, ingredient);
                self.counts[counts].read(tally, 0.0, &self.positions, &mut values);
                values.combine(&self.totals, |good, total| ((good + prior[0]) / (total + prior[1]) + shift) * scale);
            }
        }
        values
    }

    #[inline(always)]
    fn look_up<'b>(&mut self, at: usize, ingredient: impl Fn(u32) -> &'b Ingredient) {
        let (counts, latest) = (&self.counts[at], self.latest.replace(at));
        if latest == Some(at) {
            return;
        }
        if latest.is_none_or(|latest| self.counts[latest].key != counts.key) {
            self.keys = Lanes::default();
            let mut factor = LAST_FACTOR;
            for part in counts.key.iter().rev() {
                part.add_to(&mut self.keys, ingredient(part.column()), factor);
                factor = factor.wrapping_mul(KEY_MULTIPLIER);
            }
        }
        if latest.is_none_or(|latest| self.first_alike[latest] != self.first_alike[at]) {
            counts.find(&self.keys[..self.rows.min(BLOCK)], &mut self.positions);
        }
        counts.read(counts.width, counts.unseen_total, &self.positions, &mut self.totals);
    }
}

impl Derived {
    /// The distinct input columns that it reads, ascending, or only those whose whole label it reads.
    pub(super) fn sources(&self, counts: &[Counts], labels_only: bool) -> Vec<u32> {
        let counted = |part: &&KeyPart| !labels_only || matches!(part, KeyPart::Label { .. });
        let mut sources = match *self {
            Self::Indicator { column, .. } => vec![column],
            Self::Statistic { counts: at, .. } => {
                counts[at].key.iter().filter(counted).map(|part| part.column()).collect()
            }
        };
        sources.sort_unstable();
        sources.dedup();
        sources
    }
}
