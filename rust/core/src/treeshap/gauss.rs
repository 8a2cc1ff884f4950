//! Gauss-Legendre quadrature on the unit interval.

use std::f64::consts::PI;
use std::sync::OnceLock;

use super::MAX_PATH_PLAYERS;

const MAX_POINTS: usize = MAX_PATH_PLAYERS / 2;

/// The nodes and weights that integrate polynomials of degree `2 * points - 1` exactly.
pub fn rule(points: usize) -> &'static [(f64, f64)] {
    static RULES: [OnceLock<Vec<(f64, f64)>>; MAX_POINTS] = [const { OnceLock::new() }; MAX_POINTS];
    let known = &RULES[points - 1];
    // Computed outside the lock, which a fork could otherwise leave held for good.
    known.get().unwrap_or_else(|| {
        let nodes = (0..points).map(|index| node(points, index)).collect();
        known.get_or_init(|| nodes)
    })
}

fn node(points: usize, index: usize) -> (f64, f64) {
    let mut x = (PI * (index as f64 + 0.75) / (points as f64 + 0.5)).cos();
    for _ in 0..6 {
        let (value, slope) = legendre(points, x);
        x -= value / slope;
    }
    let slope = legendre(points, x).1;
    ((1.0 + x) / 2.0, 1.0 / ((1.0 - x * x) * slope * slope))
}

/// The Legendre polynomial and its derivative.
fn legendre(degree: usize, x: f64) -> (f64, f64) {
    let (mut lower, mut value) = (1.0, x);
    for n in (2..=degree).map(|n| n as f64) {
        (lower, value) = (value, ((2.0 * n - 1.0) * x * value - (n - 1.0) * lower) / n);
    }
    (value, degree as f64 * (x * value - lower) / (x * x - 1.0))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_highest_promised_power_integrates_exactly() {
        for points in [1, 2, 3, 8, 30, 500] {
            let power = 2 * points as i32 - 1;
            let integral: f64 = super::rule(points).iter().map(|(t, weight)| weight * t.powi(power)).sum();
            assert!((integral * f64::from(power + 1) - 1.0).abs() < 1e-11, "{points} points");
        }
    }
}
