//! The matrices of one size, and the check of their product in f64.

use std::iter::zip;

use rayon::prelude::*;
use rocm_gpu::{Result, require};

use crate::suite::harness::Random;

/// Up to this size every element has its own reference. Above it, that would take longer than the whole sweep.
pub const FULL_REFERENCE_LIMIT: u32 = 256;

const COLUMNS_A_THREAD: usize = 512;

/// Four float epsilons for each term summed: dozens of times the error of FP32 in any order, and far under TF32's.
pub fn error_limit(n: u32) -> f64 {
    f64::from(n) * 4.0 * f64::from(f32::EPSILON)
}

/// Column-major inputs in -1..1.
#[derive(Debug)]
pub struct Product {
    pub n: usize,
    pub a: Vec<f32>,
    pub b: Vec<f32>,
    pub max_abs_error: f64,
    /// Freivalds' x, for a product too large to compare whole. No weight is small enough to hide an element.
    weights: Option<Vec<f64>>,
    /// A B, or A (B x).
    reference: Vec<f64>,
}

impl Product {
    pub fn new(n: usize) -> Self {
        let (a, b) = (random_matrix("a", n), random_matrix("b", n));
        let weights = (n > FULL_REFERENCE_LIMIT as usize).then(|| {
            let weights = Random::named("weights").uniform::<f64>(n, -1.0..1.0);
            weights
                .iter()
                .map(|weight| weight + 0.5_f64.copysign(*weight))
                .collect::<Vec<_>>()
        });
        let reference = match &weights {
            Some(weights) => apply(&a, &apply(&b, weights)),
            None => b
                .chunks(n)
                .flat_map(|column| apply(&a, &widen(column)))
                .collect(),
        };
        Self {
            n,
            a,
            b,
            max_abs_error: 0.0,
            weights,
            reference,
        }
    }

    pub fn check(&mut self, c: &[f32]) -> Result<()> {
        let n = self.n;
        // A sum of n errors is about √n times one of them.
        let (found, scale) = match &self.weights {
            Some(weights) => (apply(c, weights), (n as f64).sqrt()),
            None => (widen(c), 1.0),
        };
        require!(
            found.iter().all(|value| value.is_finite()),
            "n={n}: elements were never written, or are not finite"
        );
        let errors = zip(&found, &self.reference)
            .map(|(found, reference)| (found - reference).abs() / scale);
        let (error, limit) = (errors.fold(0.0, f64::max), error_limit(n as u32));
        require!(
            error <= limit,
            "n={n}: the product is off by {error:.2e}, and {limit:.2e} is allowed"
        );
        self.max_abs_error = self.max_abs_error.max(error);
        Ok(())
    }
}

fn random_matrix(name: &str, n: usize) -> Vec<f32> {
    let mut matrix = vec![0.0; n * n];
    matrix
        .par_chunks_mut(n)
        .with_min_len(COLUMNS_A_THREAD)
        .enumerate()
        .for_each(|(at, column)| {
            column.copy_from_slice(&Random::named(&format!("{name}{at}")).uniform(n, -1.0..1.0));
        });
    matrix
}

fn apply(matrix: &[f32], vector: &[f64]) -> Vec<f64> {
    let n = vector.len();
    let part = |(columns, weights): (&[f32], &[f64])| {
        let mut sums = vec![0.0; n];
        for (column, weight) in zip(columns.chunks(n), weights) {
            zip(&mut sums, column).for_each(|(sum, element)| *sum += f64::from(*element) * weight);
        }
        sums
    };
    let parts = matrix
        .par_chunks(n * COLUMNS_A_THREAD)
        .zip(vector.par_chunks(COLUMNS_A_THREAD))
        .map(part);
    let parts: Vec<_> = parts.collect();
    (0..n)
        .map(|row| parts.iter().map(|sums| sums[row]).sum())
        .collect()
}

fn widen(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_checks_accept_fp32_and_refuse_what_is_not() {
        for n in [16, 272] {
            let mut product = Product::new(n);
            let multiply = |a: &[f32], b: &[f32]| {
                let mut c = vec![f32::NAN; n * n];
                rocm_gpu::cpu::multiply(n, a, b, &mut c, 1);
                c
            };
            let right = multiply(&product.a, &product.b);
            let with_one = |value| [&right[..7], &[value], &right[8..]].concat();
            let as_tf32: Vec<_> = product
                .a
                .iter()
                .map(|x| f32::from_bits((x.to_bits() + 0x1000) & !0x1fff))
                .collect();
            let wrong = [
                with_one(f32::NAN),
                with_one(right[7] + 0.01),
                multiply(&product.b, &product.a),
                multiply(&as_tf32, &product.b),
            ];
            product.check(&right).unwrap();
            for (number, c) in wrong.iter().enumerate() {
                assert!(product.check(c).is_err(), "n={n}, wrong product {number}");
            }
        }
    }
}
