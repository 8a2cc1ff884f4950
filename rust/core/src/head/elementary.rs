//! `exp` and `ln` as plain arithmetic, which the compiler turns into vector code and libm's are not.

use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

/// Adding this leaves a number's nearest integer in the low bits.
const ROUNDER: f64 = 1.5 * (1_u64 << 52) as f64;
const EXPONENT_BIAS: u64 = 1023;
const MANTISSA_BITS: u32 = 52;
/// `ln 2` in two parts, the first so short that its whole multiples are exact.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() & !0xFFFF_FFFF);
const LN_2_LOW: f64 = 4.749_325_039_031_672_6e-7;
/// Beyond this, `exp` is no normal number.
const LARGEST_POWER: f64 = 708.0;

/// The series' terms that reach double precision on the reduced arguments.
const EXP_TERMS: [f64; 14] = {
    let (mut terms, mut n) = ([1.0; 14], 1);
    while n < terms.len() {
        terms[n] = terms[n - 1] / n as f64;
        n += 1;
    }
    terms
};
const LN_TERMS: usize = 11;

#[inline(always)]
pub fn exp(x: f64) -> f64 {
    let x = x.clamp(-LARGEST_POWER, LARGEST_POWER);
    let rounded = x * LOG2_E + ROUNDER;
    let halvings = rounded - ROUNDER;
    let rest = x - halvings * LN_2_HIGH - halvings * LN_2_LOW;
    let series = EXP_TERMS.iter().rev().fold(0.0, |sum, term| sum * rest + term);
    series * f64::from_bits(rounded.to_bits().wrapping_add(EXPONENT_BIAS) << MANTISSA_BITS)
}

/// For positive normal numbers.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    let exponent = (x * SQRT_2).to_bits() >> MANTISSA_BITS;
    let mantissa = x * f64::from_bits((2 * EXPONENT_BIAS).wrapping_sub(exponent) << MANTISSA_BITS);
    let doublings = f64::from_bits(ROUNDER.to_bits() + exponent) - (ROUNDER + EXPONENT_BIAS as f64);
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let series = (0..LN_TERMS).rev().fold(0.0, |sum, n| sum * (ratio * ratio) + 2.0 / (2 * n + 1) as f64);
    doublings * LN_2 + ratio * series
}

#[cfg(test)]
mod tests {
    use super::{exp, ln};

    #[test]
    fn they_equal_the_standard_librarys() {
        for x in (-7000..7000).map(|step| f64::from(step) * 0.100_37) {
            assert!((exp(x) / x.exp() - 1.0).abs() < 1e-15, "exp({x})");
            assert!((ln(x.exp()) - x.exp().ln()).abs() <= 1e-15 * x.abs().max(1.0), "ln at {x}");
        }
        assert_eq!((exp(0.0), ln(1.0)), (1.0, 0.0));
        assert!(exp(f64::NAN).is_nan());
    }
}
