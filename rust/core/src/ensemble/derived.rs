//! Columns that a model computes from hashed labels before its trees read them.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

const KEY_MULTIPLIER: u64 = 0x4906_BA49_4954_CB65;

/// One ingredient of the key under which training counted a row.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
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

    fn value(self, cell: f64) -> u64 {
        match self {
            Self::Label { .. } => cell as i32 as u64,
            Self::Above { border, .. } => u64::from(cell as f32 > border),
            Self::Is { label, .. } => u64::from(cell == f64::from(label)),
        }
    }
}

impl Counts {
    /// The numerators and the denominator for a row, unless training never saw its key.
    pub(super) fn find(&self, cell: impl Fn(u32) -> f64) -> Option<&[f32]> {
        let key = self.key.iter().fold(0_u64, |key, part| {
            let value = part.value(cell(part.column()));
            KEY_MULTIPLIER.wrapping_mul(key.wrapping_add(KEY_MULTIPLIER.wrapping_mul(value)))
        });
        self.tallies.chunks_exact(self.width + 1).nth(*self.positions.get(&key)? as usize)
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

    /// `last` remembers the row's latest look-up, since neighbouring statistics share their counts.
    pub(super) fn value<'a>(
        &self,
        counts: &'a [Counts],
        cell: impl Fn(u32) -> f64,
        last: &mut (usize, Option<&'a [f32]>),
    ) -> f64 {
        match *self {
            Self::Indicator { column, label } => f64::from(cell(column) == f64::from(label)),
            Self::Statistic { counts: at, tally, prior, shift, scale } => {
                let table = &counts[at];
                if last.0 != at {
                    *last = (at, table.find(cell));
                }
                let (good, total) =
                    last.1.map_or((0.0, table.unseen_total), |found| (found[tally], found[table.width]));
                f64::from(((good + prior[0]) / (total + prior[1]) + shift) * scale)
            }
        }
    }
}
