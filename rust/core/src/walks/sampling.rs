//! From a panel's jumps to the margins along each walk, and from the head's outputs to estimates.

use std::array::from_fn;

use fearless_simd::dispatch;
use ndarray::{ArrayViewMut1, ArrayViewMut2, Axis};

use super::control::{Estimates, Halves};
use super::drive::{Pass, Solver};
use super::jumps::{Jumps, Scene};
use super::orders::{GROUP, GROUPS, Orders, WALKS_PER_ROW, Walks};
use super::panel::{Panel, Row};
use super::{PANEL, Sample, Walker};
use crate::Result;
use crate::games::sample::Sampler;
use crate::vectors::{BLOCK, Lanes};

const CYCLES_PER_FORK: f64 = 60.0;
/// For one margin at one step of one walk.
const CYCLES_PER_NUMBER: f64 = 6.0;

pub struct Sampling<'a, 'b> {
    pub walker: &'a Walker,
    pub orders: &'a Orders,
    pub sample: &'a Sample<'b>,
    pub outputs: usize,
}

#[derive(Default)]
pub struct Work {
    seat_of: Vec<u32>,
    jumps: Jumps,
    /// By group: the number of its steps. Each lane takes only the seats that move it, and then rests.
    lengths: Vec<usize>,
    /// By group and step: the seat that each lane takes.
    seats: Vec<Lanes<u32>>,
    /// For one group, by seat: the lanes that it moves.
    moving: Vec<u64>,
    /// For one group, by seat and output: how far it moved each lane's output.
    gains: Vec<Lanes>,
    halves: Halves,
}

pub struct Tally {
    key: u64,
    base: Vec<f64>,
    estimates: Estimates,
}

impl Solver for Sampling<'_, '_> {
    type Work = Work;
    type Tally = Tally;
    type Out<'a> = ((ArrayViewMut2<'a, f64>, ArrayViewMut2<'a, f64>), ArrayViewMut1<'a, f64>);

    fn passes(&self, _: &Panel) -> usize {
        self.sample.rounds.clone().count()
    }

    fn cycles(&self) -> f64 {
        let numbers = self.walker.players * self.walker.margins.ncols() * PANEL * WALKS_PER_ROW;
        let rounds = (self.sample.rounds.end - self.sample.rounds.start) as f64;
        rounds * (CYCLES_PER_FORK * self.walker.forks() as f64 + CYCLES_PER_NUMBER * numbers as f64)
    }

    fn bytes(&self) -> (usize, usize) {
        let numbers = (self.walker.players + 1) * (self.walker.margins.ncols() + self.outputs);
        (2 * GROUPS * numbers * size_of::<Lanes>(), 3 * numbers * size_of::<f64>())
    }

    fn start(&self, row: Row) -> Tally {
        let estimates = Estimates::new(self.walker.players, self.walker.margins.ncols(), self.outputs);
        Tally { key: Sampler::new(&row.key()).word(), base: vec![0.0; self.outputs], estimates }
    }

    fn margins(&self, at: Pass, tally: &Tally, work: &mut Work, numbers: &mut Vec<Lanes>) {
        let (walker, groups) = (self.walker, at.panel.rows.len().div_ceil(GROUP));
        let round = self.sample.rounds.start + at.number as u64;
        work.seat_of.resize(walker.players, 0);
        Sampler::new(&[self.sample.seed, tally.key, at.panel.number as u64, round]).permutation(&mut work.seat_of);
        work.jumps.reset(walker.players, walker.margins.ncols(), groups);
        self.add_terms(at, work);
        let everyone = Walks::of_rows(at.panel.rows.len());
        for (index, (forest, lefts)) in walker.forests.iter().zip(&at.panel.lefts).enumerate() {
            let (orders, seat_of, side) = (self.orders, &work.seat_of[..], at.row.sides(index));
            let scene = Scene { forest, orders, seat_of, everyone, lefts, side };
            dispatch!(walker.level, simd => work.jumps.add_forest(simd, scene));
        }
        numbers.clear();
        work.seats.clear();
        work.lengths.clear();
        for group in 0..groups {
            let first = work.seats.len();
            self.list_steps(group, work);
            work.lengths.push(work.seats.len() - first);
            numbers.extend((0..walker.margins.ncols()).map(|margin| self.starts(at, group, margin)));
            follow(&work.seats[first..], work.jumps.of_group(group), walker.margins.ncols(), numbers);
        }
    }

    fn tally(&self, at: Pass, work: &mut Work, numbers: &[Lanes], tally: &mut Tally) {
        let (players, margins, outputs) = (self.walker.players, self.walker.margins.ncols(), self.outputs);
        let Work { seat_of, jumps, lengths, seats, gains, halves, .. } = work;
        let (mut seats, mut numbers) = (&seats[..], numbers);
        gains.resize((players + 1) * outputs, Lanes::default());
        halves.reset(players, margins + outputs);
        for (group, &length) in lengths.iter().enumerate() {
            let (own_seats, own_numbers);
            (own_seats, seats) = seats.split_at(length);
            (own_numbers, numbers) = numbers.split_at((length + 1) * outputs);
            let weights = self.weights(at, group);
            for (base, starts) in tally.base.iter_mut().zip(own_numbers) {
                *base += weights.iter().zip(starts.iter()).map(|(weight, start)| weight * start).sum::<f64>();
            }
            credit(own_seats, own_numbers, outputs, gains);
            dispatch!(self.walker.level, _ => {
                for (player, seat) in seat_of.iter().map(|&seat| seat as usize).enumerate() {
                    if jumps.moved[seat].lanes(group) != 0 {
                        let own = (&jumps.of_group(group)[seat * margins..][..margins], &mut gains[seat * outputs..][..outputs]);
                        tally.estimates.add(player, own.0, own.1, &weights, halves.of(player, group));
                        own.1.fill(Lanes::default());
                    }
                }
            });
        }
        dispatch!(self.walker.level, _ => tally.estimates.add_spread(halves));
    }

    fn finish(&self, row: Row, tally: Tally, ((values, variances), mut base): Self::Out<'_>) -> Result<()> {
        let rounds = (self.sample.rounds.end - self.sample.rounds.start) as f64;
        base.iter_mut().zip(tally.base).for_each(|(base, total)| *base = total / rounds);
        let walk_weight = self.walker.weights.iter().map(|weight| weight * weight).sum::<f64>() / WALKS_PER_ROW as f64;
        let exact = self.sample.exact.index_axis(Axis(0), row.number());
        tally.estimates.finish(exact, rounds, walk_weight, values, variances);
        Ok(())
    }
}

impl Sampling<'_, '_> {
    /// A linear part jumps by the same amount at whatever step.
    fn add_terms(&self, at: Pass, work: &mut Work) {
        let (Some(ours), Some(theirs)) = (at.row.terms(), &self.walker.terms) else { return };
        let (slots, margins) = (work.jumps.moved.len() * ours.ncols(), ours.ncols());
        for (place, row) in at.panel.rows.clone().enumerate() {
            let (group, bit) = (place / GROUP, place % GROUP);
            for ((player, margin), own) in ours.indexed_iter() {
                let (jump, seat) = ((own - theirs[[row, player, margin]]) as f32, work.seat_of[player] as usize);
                for walk in 0..WALKS_PER_ROW {
                    work.jumps.sizes[group * slots + seat * margins + margin][walk * GROUP + bit] = jump;
                    work.jumps.moved[seat].0[walk * GROUPS + group] |= u16::from(jump != 0.0) << bit;
                }
            }
        }
    }

    /// Appends a group's steps. A lane that has run out of seats takes the one that never jumps.
    fn list_steps(&self, group: usize, work: &mut Work) {
        let (players, first) = (self.walker.players, work.seats.len());
        work.moving.clear();
        work.moving.extend(work.jumps.moved.iter().map(|walks| walks.lanes(group)));
        work.seats.resize(first + players + 1, Lanes([players as u32; BLOCK]));
        let (listed, mut counts) = (&mut work.seats[first..], [0; BLOCK]);
        for seats in &self.orders.seats[group * players..][..players] {
            for lane in 0..BLOCK {
                listed[counts[lane]][lane] = seats[lane];
                counts[lane] += (work.moving[seats[lane] as usize] >> lane & 1) as usize;
            }
        }
        (0..BLOCK).for_each(|lane| listed[counts[lane]][lane] = players as u32);
        work.seats.truncate(first + counts.into_iter().max().unwrap_or(0));
    }

    /// The margin at which a group's walks start. Lanes past the panel's last row repeat that row.
    fn starts(&self, at: Pass, group: usize, margin: usize) -> Lanes {
        let (rows, offset) = (&at.panel.rows, at.row.offsets()[margin]);
        let start =
            |bit: usize| self.walker.margins[[(rows.start + group * GROUP + bit).min(rows.end - 1), margin]] + offset;
        let starts: [f64; GROUP] = from_fn(start);
        Lanes(from_fn(|lane| starts[lane % GROUP]))
    }

    fn weights(&self, at: Pass, group: usize) -> [f64; GROUP] {
        let weights = &self.walker.weights[at.panel.rows.clone()];
        from_fn(|bit| weights.get(group * GROUP + bit).copied().unwrap_or(0.0))
    }
}

/// Appends the margins after each step to those at the start. Kept out of vector code, whose gathers are slower.
#[inline(never)]
fn follow(steps: &[Lanes<u32>], jumps: &[Lanes<f32>], margins: usize, numbers: &mut Vec<Lanes>) {
    for seats in steps {
        for margin in 0..margins {
            let (before, jumps) = (&numbers[numbers.len() - margins], &jumps[margin..]);
            let after = from_fn(|lane| before[lane] + f64::from(jumps[seats[lane] as usize * margins][lane]));
            numbers.push(Lanes(after));
        }
    }
}

/// Gives each step's change of the outputs to the seat that it took.
#[inline(never)]
fn credit(steps: &[Lanes<u32>], numbers: &[Lanes], outputs: usize, gains: &mut [Lanes]) {
    for (step, seats) in steps.iter().enumerate() {
        for output in 0..outputs {
            let (before, after) = (&numbers[step * outputs + output], &numbers[(step + 1) * outputs + output]);
            let gains = &mut gains[output..];
            for lane in 0..BLOCK {
                gains[seats[lane] as usize * outputs][lane] = after[lane] - before[lane];
            }
        }
    }
}
