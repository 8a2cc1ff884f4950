//! Columns that a model computes from hashed labels before its trees read them.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::vectors::{BLOCK, Lanes};

const KEY_MULTIPLIER: u64 = 0x4906_BA49_4954_CB65;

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

    /// Folds each row's value of this part into its key.
    fn fold(self, keys: &mut Lanes<u64>, cells: &Lanes) {
        match self {
            Self::Label { .. } => keys.combine(cells, |key, cell| folded(key, cell as i32 as u64)),
            Self::Above { border, .. } => keys.combine(cells, |key, cell| folded(key, (cell as f32 > border).into())),
            Self::Is { label, .. } => keys.combine(cells, |key, cell| folded(key, (cell == f64::from(label)).into())),
        }
    }
}

fn folded(key: u64, value: u64) -> u64 {
    KEY_MULTIPLIER.wrapping_mul(key.wrapping_add(KEY_MULTIPLIER.wrapping_mul(value)))
}

impl Counts {
    /// For counts whose key is one label.
    pub(super) fn has_label(&self, label: i32) -> bool {
        self.positions.contains_key(&folded(0, label as u64))
    }
}

/// Computes a block's derived columns. Neighbouring statistics share their counts, and so one look-up.
pub(super) struct Deriver<'a> {
    counts: &'a [Counts],
    rows: usize,
    /// The counts of the latest look-up, with each row's key, the start of its tallies, and its denominator.
    latest: Option<usize>,
    keys: Lanes<u64>,
    starts: Lanes<usize>,
    totals: Lanes<f32>,
}

impl<'a> Deriver<'a> {
    pub fn new(counts: &'a [Counts], rows: usize) -> Self {
        Self { counts, rows, latest: None, keys: Lanes::default(), starts: Lanes::default(), totals: Lanes::default() }
    }

    pub fn derive<'b>(&mut self, derived: &Derived, cells: impl Fn(u32) -> &'b Lanes) -> Lanes<f32> {
        let mut values = Lanes::default();
        match *derived {
            Derived::Indicator { column, label } => {
                values.combine(cells(column), |_, cell| f32::from(cell == f64::from(label)));
            }
            Derived::Statistic { counts, tally, prior, shift, scale } => {
                self.look_up(counts, cells);
                let tallies = &self.counts[counts].tallies;
                values.combine(&self.starts, |_, start| tallies.get(start + tally).copied().unwrap_or(0.0));
                values.combine(&self.totals, |good, total| ((good + prior[0]) / (total + prior[1]) + shift) * scale);
            }
        }
        values
    }

    fn look_up<'b>(&mut self, at: usize, cells: impl Fn(u32) -> &'b Lanes) {
        let (counts, latest) = (&self.counts[at], self.latest.replace(at));
        if latest == Some(at) {
            return;
        }
        if latest.is_none_or(|latest| self.counts[latest].key != counts.key) {
            self.keys = Lanes::default();
            counts.key.iter().for_each(|part| part.fold(&mut self.keys, cells(part.column())));
        }
        for row in 0..self.rows.min(BLOCK) {
            // A key that training never saw starts past the tallies.
            let position = counts.positions.get(&self.keys[row]);
            self.starts[row] =
                position.map_or(counts.tallies.len(), |&position| position as usize * (counts.width + 1));
            self.totals[row] =
                counts.tallies.get(self.starts[row] + counts.width).copied().unwrap_or(counts.unseen_total);
        }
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
