//! Which player each column belongs to, and where a kernel's sums go in the result.

use rustc_hash::FxHashMap;

use crate::Result;
use crate::ensemble::Ensemble;
use crate::error::require;
use crate::vectors::{BLOCK, Lanes};

/// What to compute for each row.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// Shaped (players, outputs).
    Values,
    /// Shaped (chosen, chosen, outputs): those rows and columns of the interaction matrix.
    Interactions(Vec<u32>),
}

/// The caller's players, then one for each set of them that a single split reads together.
pub struct Players {
    pub count: usize,
    /// By the ensemble's lane.
    pub of_lane: Vec<u32>,
    combinations: Vec<Vec<u32>>,
    /// Whether some split reads several players, credited or not.
    pub are_combined: bool,
}

impl Players {
    pub fn new(ensemble: &Ensemble, of_column: &[u32], count: usize) -> Result<Self> {
        let sound = of_column.len() == ensemble.columns() && of_column.iter().all(|&player| (player as usize) < count);
        require!(sound, Input, "each of the {} columns needs one of {count} players", ensemble.columns());
        let mut combinations = Vec::new();
        let mut known = FxHashMap::default();
        let mut player_of = |&column: &u32| {
            let mut members: Vec<_> =
                ensemble.credited_sources(column).iter().map(|&at| of_column[at as usize]).collect();
            members.sort_unstable();
            members.dedup();
            match members[..] {
                [player] => player,
                _ => *known.entry(members).or_insert_with_key(|members| {
                    combinations.push(members.clone());
                    (count + combinations.len() - 1) as u32
                }),
            }
        };
        let of_lane = ensemble.read_columns().iter().map(&mut player_of).collect();
        let is_combined = |&column: &u32| {
            ensemble.sources(column).windows(2).any(|pair| of_column[pair[0] as usize] != of_column[pair[1] as usize])
        };
        Ok(Self { count, of_lane, combinations, are_combined: ensemble.read_columns().iter().any(is_combined) })
    }
}

/// Gives every sum that a request needs a key.
pub struct Layout<'a> {
    players: &'a Players,
    outputs: usize,
    /// For interactions: each player's position among the chosen, or their count if not chosen.
    positions: Option<Vec<usize>>,
    /// The length of the result's player axis.
    side: usize,
}

/// Adds a multiple of one of a block's sums to one entry of each row's result.
pub struct Deposit {
    slot: usize,
    offset: usize,
    factor: f64,
}

impl<'a> Layout<'a> {
    pub fn new(players: &'a Players, outputs: usize, request: &Request) -> Result<Self> {
        let mut layout = Self { players, outputs, positions: None, side: players.count };
        let mut keys = players.count + players.combinations.len();
        if let Request::Interactions(chosen) = request {
            require!(!players.are_combined, Unsupported, "interaction values with splits on several features");
            let mut positions = vec![chosen.len(); players.count];
            for (position, &player) in chosen.iter().enumerate() {
                let fresh = positions.get(player as usize) == Some(&chosen.len());
                require!(fresh, Input, "player {player} does not exist or is chosen twice");
                positions[player as usize] = position;
            }
            (layout.positions, layout.side, keys) = (Some(positions), chosen.len(), (chosen.len() + 1).pow(2));
        }
        let fits = keys.saturating_mul(outputs) <= u32::MAX as usize;
        require!(fits, Limit, "one row's result would hold over {} numbers", u32::MAX);
        Ok(layout)
    }

    pub fn wants_pairs(&self) -> bool {
        self.positions.is_some()
    }

    /// The length of one row's result.
    pub fn width(&self) -> usize {
        self.side * self.outputs * if self.wants_pairs() { self.side } else { 1 }
    }

    /// The key of a pair's interaction, or of a player's value if it is named twice.
    pub fn key(&self, output: usize, first: u32, second: u32) -> u32 {
        let cell = self.positions.as_ref().map_or(first as usize, |positions| {
            let (first, second) = (positions[first as usize], positions[second as usize]);
            first.min(second) * (self.side + 1) + first.max(second)
        });
        (cell * self.outputs + output) as u32
    }

    /// How to turn the sums with these keys, whose slots are `stride` apart, into results.
    pub fn deposits(&self, keys: &[u32], stride: usize) -> Vec<Deposit> {
        let mut deposits = Vec::with_capacity(keys.len());
        for (slot, &key) in (0..).step_by(stride).zip(keys) {
            let (cell, output) = (key as usize / self.outputs, key as usize % self.outputs);
            let mut deposit =
                |cell, factor| deposits.push(Deposit { slot, offset: cell * self.outputs + output, factor });
            if self.wants_pairs() {
                let (first, second) = (cell / (self.side + 1), cell % (self.side + 1));
                // A feature's row sums to its value, so the diagonal gives up what the pairs take.
                let pair = [(first, second, 1.0), (second, first, 1.0), (first, first, -1.0), (second, second, -1.0)];
                for &(row, column, factor) in &pair[..if first == second { 1 } else { 4 }] {
                    if row < self.side && column < self.side {
                        deposit(row * self.side + column, factor);
                    }
                }
            } else if let Some(combination) = cell.checked_sub(self.players.count) {
                let members = &self.players.combinations[combination];
                members.iter().for_each(|&member| deposit(member as usize, 1.0 / members.len() as f64));
            } else {
                deposit(cell, 1.0);
            }
        }
        deposits.sort_by_key(|deposit| deposit.offset);
        deposits
    }
}

/// Adds a block's sums to its rows of the result.
pub fn deposit(deposits: &[Deposit], sums: &[Lanes], width: usize, out: &mut [f64]) {
    // Eight rows share a cache line of each sum.
    const TILE: usize = 8;
    for (tile, out) in out.chunks_mut(TILE * width).enumerate() {
        let rows = out.len() / width;
        for deposit in deposits {
            let sums = &sums[deposit.slot][tile * TILE % BLOCK..][..rows];
            sums.iter().enumerate().for_each(|(row, sum)| out[row * width + deposit.offset] += deposit.factor * sum);
        }
    }
}
