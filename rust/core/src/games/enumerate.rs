//! Exact values from the worth of every coalition. Player `j` is bit `j` of a coalition's index.

use crate::Result;
use crate::error::require;
use crate::parallel::{Progress, Workers};

/// The Shapley value of each player.
pub fn shapley_values(worth: &[f64], workers: &Workers) -> Result<Vec<f64>> {
    let players = players_of(worth)?;
    let weights = weights(players);
    let value = |player: usize| {
        let bit = 1 << player;
        let gain = |without: usize| weights[without.count_ones() as usize] * (worth[without | bit] - worth[without]);
        Ok((0..worth.len() / 2).map(|others| gain(insert_zero(others, bit))).sum())
    };
    workers.map((0..players).collect(), (2 * players * worth.len()) as f64, &Progress::new(0), value)
}

/// The interaction matrix: each pair's index is split over its two cells, and rows sum to values.
pub fn interaction_values(worth: &[f64], workers: &Workers) -> Result<Vec<f64>> {
    let values = shapley_values(worth, workers)?;
    let players = values.len();
    let weights = weights(players.saturating_sub(1));
    let pairs: Vec<(usize, usize)> = (0..players).flat_map(|high| (0..high).map(move |low| (low, high))).collect();
    let index = |(low, high): (usize, usize)| {
        let (a, b) = (1 << low, 1 << high);
        let synergy = |s: usize| {
            weights[s.count_ones() as usize] * ((worth[s | a | b] - worth[s | a]) - (worth[s | b] - worth[s]))
        };
        Ok((0..worth.len() / 4).map(|others| synergy(insert_zero(insert_zero(others, a), b))).sum::<f64>())
    };
    let indexes = workers.map(pairs.clone(), (2 * pairs.len() * worth.len()) as f64, &Progress::new(0), index)?;
    let mut matrix = vec![0.0; players * players];
    values.iter().enumerate().for_each(|(player, &value)| matrix[player * players + player] = value);
    for ((low, high), index) in pairs.into_iter().zip(indexes) {
        for (row, column) in [(low, high), (high, low)] {
            matrix[row * players + column] = index / 2.0;
            matrix[row * players + row] -= index / 2.0;
        }
    }
    Ok(matrix)
}

fn players_of(worth: &[f64]) -> Result<usize> {
    require!(
        worth.len().is_power_of_two(),
        Input,
        "a game needs a worth for 2^players coalitions, not {}",
        worth.len()
    );
    Ok(worth.len().ilog2() as usize)
}

/// `s! (p - s - 1)! / p!` for each size `s`.
fn weights(players: usize) -> Vec<f64> {
    let mut weights = vec![1.0 / players as f64; players];
    for size in 1..players {
        weights[size] = weights[size - 1] * size as f64 / (players - size) as f64;
    }
    weights
}

/// Moves the bits from `bit` upward one place up.
fn insert_zero(bits: usize, bit: usize) -> usize {
    bits + (bits & !(bit - 1))
}
