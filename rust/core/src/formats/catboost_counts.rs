//! The tables behind CatBoost's target statistics, which follow the trees in its files.

use rustc_hash::FxHashMap;

use super::catboost::Columns;
use super::flatbuffer::{Buffer, Scalar, Table, decode_all, take_size};
use crate::ensemble::{Counts, Derived, KeyPart};
use crate::error::{damaged, require};
use crate::{Error, Result};

const BORDERS: u8 = 0;
const BUCKETS: u8 = 1;
const MEANS: [u8; 2] = [2, 3];
const COUNTERS: [u8; 2] = [4, 5];
/// A 64-bit key and a 32-bit position.
const BUCKET_BYTES: usize = 12;

/// What a table counts: categorical features, float splits, one-hot splits, kind and target.
type Subject = (Vec<i32>, Vec<u64>, Vec<u64>, u8, i32);

#[derive(Default)]
pub struct Statistics {
    pub counts: Vec<Counts>,
    by_subject: FxHashMap<Subject, usize>,
}

impl Statistics {
    pub fn read(mut bytes: &[u8], columns: &Columns) -> Result<Self> {
        let mut statistics = Self::default();
        for index in 0..take_size(&mut bytes)? {
            let buffer = Buffer::take(&mut bytes)?;
            let table = buffer.root()?;
            let subject = subject(table.table(0)?)?;
            statistics.counts.push(Counts { key: key(&subject, columns)?, ..tallies(table, subject.3)? });
            statistics.by_subject.insert(subject, index);
        }
        Ok(statistics)
    }

    pub fn derived(&self, statistic: Table) -> Result<Derived> {
        let subject = subject(statistic.table(0)?)?;
        let counts = *self.by_subject.get(&subject).ok_or_else(|| damaged("a target statistic has no counts"))?;
        let tally = if [BORDERS, BUCKETS].contains(&subject.3) { statistic.scalar(1, 0_u32)? as usize } else { 0 };
        require!(tally < self.counts[counts].width, Damaged, "a target statistic reads class {tally}");
        let prior = [statistic.scalar(2, 0.0)?, statistic.scalar(3, 1.0)?];
        Ok(Derived::Statistic {
            counts,
            tally,
            prior,
            shift: statistic.scalar(4, 0.0)?,
            scale: statistic.scalar(5, 1.0)?,
        })
    }
}

fn subject(base: Table) -> Result<Subject> {
    let features = base.table(0)?;
    Ok((features.list(0)?, features.list(1)?, features.list(2)?, base.scalar(1, BORDERS)?, base.scalar(2, 0)?))
}

/// A split is stored as a feature's index in the low half, and its border or label in the high.
fn key((labels, above, equal, ..): &Subject, columns: &Columns) -> Result<Vec<KeyPart>> {
    require!(!labels.is_empty(), Damaged, "a target statistic reads no category");
    let labels = labels.iter().map(|&index| Ok(KeyPart::Label { column: columns.categorical(index)? }));
    let above = above.iter().map(|&split| {
        Ok(KeyPart::Above { column: columns.float(split as i32)?, border: f32::from_bits((split >> 32) as u32) })
    });
    let equal = equal
        .iter()
        .map(|&split| Ok(KeyPart::Is { column: columns.categorical(split as i32)?, label: (split >> 32) as i32 }));
    let key: Vec<KeyPart> = labels.chain(above).chain(equal).collect::<Result<_>>()?;
    require!(key.len() <= 64, Damaged, "a target statistic reads {} features", key.len());
    Ok(key)
}

fn tallies(table: Table, kind: u8) -> Result<Counts> {
    let (buckets, _) = table.bytes(1, 1)?.as_chunks::<BUCKET_BYTES>();
    let buckets = buckets.iter().map(|bucket| (u64::decode(bucket), u32::decode(&bucket[8..])));
    let mut counts =
        Counts { positions: buckets.filter(|bucket| bucket.0 != u64::MAX).collect(), width: 1, ..Counts::default() };
    let stored: Vec<u32> = decode_all(table.bytes(2, 1)?);
    if MEANS.contains(&kind) {
        counts.tallies =
            stored.as_chunks().0.iter().flat_map(|&[sum, count]| [f32::from_bits(sum), count as f32]).collect();
    } else if COUNTERS.contains(&kind) {
        counts.unseen_total = table.scalar(3, 0_i32)? as f32;
        counts.tallies = stored.iter().flat_map(|&count| [count as f32, counts.unseen_total]).collect();
    } else if [BORDERS, BUCKETS].contains(&kind) {
        counts.width = table.scalar(4, 0_u32)? as usize;
        require!(counts.width > 0, Damaged, "a target statistic has no classes");
        for classes in stored.chunks_exact(counts.width) {
            let total: u64 = classes.iter().map(|&count| u64::from(count)).sum();
            let mut higher = total;
            for &count in classes {
                higher -= u64::from(count);
                counts.tallies.push(if kind == BUCKETS { count as f32 } else { higher as f32 });
            }
            counts.tallies.push(total as f32);
        }
    } else {
        return Err(Error::Unsupported(format!("the CatBoost statistic of kind {kind}")));
    }
    Ok(counts)
}
