//! The orders in which a panel's walks take the players.
//!
//! A *walk* starts at a background row and takes the explained row's features one by one. Each
//! background row has four: two orders, each forward and backward. The orders are drawn once, for
//! *seats*, and every pass seats the players at random, which makes each order a random one.

use super::PANEL;
use crate::games::sample::Sampler;
use crate::vectors::{BLOCK, Lanes};

pub const WALKS_PER_ROW: usize = 4;
/// Background rows whose walks fill the lanes of a block.
pub const GROUP: usize = BLOCK / WALKS_PER_ROW;
pub const GROUPS: usize = PANEL / GROUP;
const WORDS: usize = WALKS_PER_ROW * GROUPS;

/// A set of a panel's walks. Word `walk * GROUPS + group` has a bit for each of the group's rows.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Walks(pub [u16; WORDS]);

impl Walks {
    /// All walks of a panel's first rows.
    pub fn of_rows(rows: usize) -> Self {
        let word = |at: usize| (1_u32 << rows.saturating_sub(at % GROUPS * GROUP).min(GROUP)) - 1;
        Self(std::array::from_fn(|at| word(at) as u16))
    }

    /// Those of one group, as lanes of its block.
    #[inline(always)]
    pub fn lanes(&self, group: usize) -> u64 {
        (0..WALKS_PER_ROW).fold(0, |lanes, walk| lanes | u64::from(self.word(walk, group)) << (walk * GROUP))
    }

    #[inline(always)]
    pub fn word(&self, walk: usize, group: usize) -> u16 {
        self.0[walk * GROUPS + group % GROUPS]
    }
}

pub struct Orders {
    /// The binary digits in the number of a step. Steps run from 0 to the number of seats, and one past it.
    pub digits: usize,
    /// By seat and digit, lowest first: the walks in which the step that takes this seat has a one there.
    pub steps: Vec<Walks>,
    /// By group and step from 1: the seat that each lane takes.
    pub seats: Vec<Lanes<u32>>,
}

impl Orders {
    pub fn draw(seats: usize) -> Self {
        let digits = (seats + 1).ilog2() as usize + 1;
        let mut orders = Self {
            digits,
            steps: vec![Walks::default(); seats * digits],
            seats: vec![Lanes::default(); GROUPS * seats],
        };
        let (mut sampler, mut order) = (Sampler::new(&[seats as u64]), vec![0; seats]);
        for row in 0..PANEL {
            for walk in 0..WALKS_PER_ROW {
                if walk % 2 == 0 {
                    sampler.permutation(&mut order)
                } else {
                    order.reverse()
                }
                orders.write(row, walk, &order);
            }
        }
        orders
    }

    fn write(&mut self, row: usize, walk: usize, order: &[u32]) {
        let (group, bit) = (row / GROUP, row % GROUP);
        for (before, &seat) in order.iter().enumerate() {
            self.seats[group * order.len() + before][walk * GROUP + bit] = seat;
            for (digit, walks) in self.steps[seat as usize * self.digits..][..self.digits].iter_mut().enumerate() {
                walks.0[walk * GROUPS + group] |= (((before + 1) >> digit & 1) as u16) << bit;
            }
        }
    }
}
