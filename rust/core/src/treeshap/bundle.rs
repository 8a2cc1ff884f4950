//! Tables that credit much the same players, looked up together.
//!
//! An entry has players in the vector lanes, while sums have rows in them. Adding a bundle's entries
//! up first means that they are turned from one layout to the other only once.

use fearless_simd::{dispatch, f64x4, f64x8, prelude::*};

use super::patterns::Distinct;
use super::program::{Scratch, Sums};
use super::routing::Routed;
use super::table::Table;
use crate::Result;
use crate::parallel::Progress;
use crate::vectors::{BLOCK, ByRow, Lanes, Level, add_turned, grown, turned_in_halves};

/// Slots in a strip, which is one cache line of an entry.
pub const STRIP: usize = 8;
const MAX_TABLES: usize = 8;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Strip([f64; STRIP]);

pub struct Bundle {
    /// Their programs' slots are positions in `slots`.
    tables: Vec<Table>,
    pub slots: Vec<u32>,
}

#[derive(Default)]
pub struct BundleScratch {
    distinct: Distinct,
    /// By block and table: each row's entry.
    numbers: Vec<Lanes<u32>>,
    /// By strip and entry.
    entries: Vec<Vec<Strip>>,
    sums: Vec<Lanes>,
}

/// Puts each table with its predecessors, unless that would make their entries longer.
pub fn bundle(tables: Vec<Table>) -> Vec<Bundle> {
    let mut bundles: Vec<Bundle> = Vec::new();
    for mut table in tables {
        let mut own = Vec::with_capacity(2 * STRIP);
        table.program.renumber(&mut |slot| position_in(&mut own, slot));
        let strips = |slots: usize| slots.div_ceil(STRIP);
        let joined = bundles.last_mut().filter(|last| {
            let union = last.slots.len() + own.iter().filter(|slot| !last.slots.contains(slot)).count();
            last.tables.len() < MAX_TABLES && strips(union) <= strips(last.slots.len()).max(strips(own.len()))
        });
        match joined {
            Some(last) => {
                table.program.renumber(&mut |at| position_in(&mut last.slots, own[at as usize]));
                last.tables.push(table);
            }
            None => bundles.push(Bundle { tables: vec![table], slots: own }),
        }
    }
    bundles
}

fn position_in(slots: &mut Vec<u32>, slot: u32) -> u32 {
    slots.iter().position(|&known| known == slot).unwrap_or_else(|| {
        slots.push(slot);
        slots.len() - 1
    }) as u32
}

impl Bundle {
    pub fn expected(&self) -> f64 {
        self.tables.iter().map(|table| table.program.expected()).sum()
    }

    /// Block `b` keeps a slot's sum at `sums[slot + b]`.
    pub fn run(
        &self,
        level: Level,
        rows: Routed,
        (own, scratch): (&mut BundleScratch, &mut Scratch),
        sums: &mut [Lanes],
        progress: &Progress,
    ) -> Result<()> {
        let (blocks, tables, strips) = (rows.rows.div_ceil(BLOCK), self.tables.len(), self.slots.len().div_ceil(STRIP));
        let BundleScratch { distinct, numbers, entries, sums: own_sums } = own;
        let (numbers, entries) = (grown(numbers, blocks * tables), grown(entries, strips));
        entries.iter_mut().for_each(Vec::clear);
        for (index, table) in self.tables.iter().enumerate() {
            let own_numbers = numbers[index..].iter_mut().step_by(tables);
            distinct.collect(level, &table.patterning, rows, entries[0].len() as u32, own_numbers);
            let patterns = distinct.as_rows(level);
            let own_sums = grown(own_sums, patterns.blocks() * strips * STRIP);
            own_sums.fill(Lanes::default());
            table.program.run(level, patterns, scratch, Sums::new(own_sums, strips * STRIP), progress)?;
            for (strip, entries) in entries.iter_mut().enumerate() {
                let blocks = own_sums.as_chunks::<STRIP>().0[strip..].iter().step_by(strips);
                dispatch!(level, simd => add_entries(simd, blocks, patterns.rows, entries));
            }
        }
        for (entries, slots) in entries.iter().zip(self.slots.chunks(STRIP)) {
            dispatch!(level, simd => {
                for (block, numbers) in numbers.chunks_exact(tables).enumerate() {
                    let totals = Totals { entries, first: &numbers[0], others: &numbers[1..] };
                    add_turned(simd, slots, &mut sums[block..], totals);
                }
            });
        }
        Ok(())
    }
}

/// Adds an entry for each of the first rows of some blocks.
#[inline(always)]
fn add_entries<'a, S: Simd>(
    simd: S,
    blocks: impl Iterator<Item = &'a [Lanes; STRIP]>,
    rows: usize,
    entries: &mut Vec<Strip>,
) {
    let end = entries.len() + rows;
    for sums in blocks {
        for start in (0..BLOCK.min(end - entries.len())).step_by(4) {
            let four = |slot: usize| f64x4::from_slice(simd, &sums[slot][start..][..4]);
            let low = turned_in_halves([four(0), four(1), four(2), four(3)]);
            let high = turned_in_halves([four(4), four(5), four(6), four(7)]);
            let entry = |row: usize| Strip(low[row].combine(high[row]).to_array());
            entries.extend_from_slice(&[entry(0), entry(1), entry(2), entry(3)]);
        }
    }
    entries.truncate(end);
}

/// One strip of the entries of a block's rows, added up over a bundle's tables.
struct Totals<'a> {
    entries: &'a [Strip],
    first: &'a Lanes<u32>,
    others: &'a [Lanes<u32>],
}

impl<S: Simd> ByRow<S> for Totals<'_> {
    #[inline(always)]
    fn vectors<const N: usize>(&self, simd: S, start: usize) -> [f64x8<S>; N] {
        let entry =
            |numbers: &Lanes<u32>, row| f64x8::load_array_ref(simd, &self.entries[numbers[start + row] as usize].0);
        let mut totals = [f64x8::splat(simd, 0.0); N];
        for (row, total) in totals.iter_mut().enumerate() {
            *total = entry(self.first, row);
        }
        for numbers in self.others {
            for (row, total) in totals.iter_mut().enumerate() {
                *total += entry(numbers, row);
            }
        }
        totals
    }
}
