//! The rules by which a split sends a row left or right.

use serde::{Deserialize, Serialize};

/// What LightGBM counts as zero.
pub(super) const ZERO_BAND: f64 = 1e-35_f32 as f64;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Split {
    pub column: u32,
    pub missing_left: bool,
    pub rule: Rule,
}

/// When a cell that is not NaN goes left.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Rule {
    AtMost(f64),
    /// As `AtMost`, but zero counts as missing.
    NonzeroAtMost(f64),
    /// The cell, cut toward zero, is in a bitset. Cells under `least` are in no set.
    Listed {
        words: Box<[u32]>,
        least: f32,
    },
    /// A seeded hash of the code is odd.
    Hashed(u32),
}

/// A split as routing reads it, in a quarter of a cache line.
#[derive(Clone, Copy)]
pub struct Test {
    /// NaN for a rule that is no plain threshold.
    pub threshold: f64,
    /// Where a block keeps the split's column.
    pub lane: u32,
    pub missing_left: bool,
}

impl Rule {
    /// `x < cut` among float32 values.
    pub fn below(cut: f32) -> Self {
        Self::AtMost(if cut > f32::NEG_INFINITY { cut.next_down().into() } else { f64::NAN })
    }
}

impl Split {
    #[inline(always)]
    pub fn goes_left(&self, cell: f64) -> bool {
        match &self.rule {
            Rule::AtMost(threshold) => (cell <= *threshold) | (cell.is_nan() & self.missing_left),
            _ if cell.is_nan() => self.missing_left,
            Rule::NonzeroAtMost(_) if cell.abs() <= ZERO_BAND => self.missing_left,
            Rule::NonzeroAtMost(threshold) => cell <= *threshold,
            Rule::Listed { words, least } => {
                let code = cell as u32;
                let word = words.get(code as usize / 32).copied().unwrap_or(0);
                (word >> (code % 32) & 1 == 1) & (cell >= f64::from(*least))
            }
            Rule::Hashed(seed) => mix(seed ^ cell as u32) & 1 == 1,
        }
    }

    pub(super) fn test(&self, lane: u32) -> Test {
        let threshold = if let Rule::AtMost(threshold) = self.rule { threshold } else { f64::NAN };
        Test { threshold, lane, missing_left: self.missing_left }
    }

    /// No cell is at most NaN. An empty set says so in a way that vector comparisons agree with.
    pub(super) fn settle_nan_threshold(&mut self) {
        if matches!(self.rule, Rule::AtMost(threshold) if threshold.is_nan()) {
            self.rule = Rule::Listed { words: Box::default(), least: 0.0 };
        }
    }

    /// Lowers the threshold to a float32, which parts float32 cells in the same way.
    pub(super) fn round_to_single(&mut self) {
        if let Rule::AtMost(threshold) = &mut self.rule {
            let nearest = *threshold as f32;
            *threshold = if f64::from(nearest) > *threshold { nearest.next_down() } else { nearest }.into();
        }
    }
}

/// The `lowbias32` integer hash.
fn mix(mut bits: u32) -> u32 {
    bits = (bits ^ bits >> 16).wrapping_mul(0x7feb_352d);
    bits = (bits ^ bits >> 15).wrapping_mul(0x846c_a68b);
    bits ^ bits >> 16
}
