//! The same matrix product on the CPU, to compare a GPU with.

use std::sync::atomic::{AtomicPtr, Ordering};

use gemm::{Parallelism, gemm};
use rayon::prelude::*;

pub const LIBRARY: &str = "gemm 0.19";

/// Column-major C = A B, as one tile of C for each thread.
///
/// The crate's own threading joins its threads after every panel, which costs more than a mid-sized product does.
pub fn multiply(n: usize, a: &[f32], b: &[f32], c: &mut [f32], threads: usize) {
    assert!([a.len(), b.len(), c.len()] == [n * n; 3]);
    let down = (1..=threads.isqrt())
        .rfind(|&rows| threads.is_multiple_of(rows))
        .unwrap_or(1);
    let (height, width) = (
        n.div_ceil(down).next_multiple_of(16),
        n.div_ceil(threads / down),
    );
    let c = AtomicPtr::new(c.as_mut_ptr());
    let corners: Vec<_> = (0..n)
        .step_by(width)
        .flat_map(|left| (0..n).step_by(height).map(move |top| (top, left)))
        .collect();
    corners.into_par_iter().for_each(|(top, left)| {
        let (rows, columns, step) = (height.min(n - top), width.min(n - left), n.cast_signed());
        let (a, b) = (a[top..].as_ptr(), b[left * n..].as_ptr());
        // SAFETY: the tile lies within the matrices, and no two tiles overlap.
        #[allow(unsafe_code)]
        unsafe {
            let c = c.load(Ordering::Relaxed).add(left * n + top);
            gemm(
                rows,
                columns,
                n,
                c,
                step,
                1,
                false,
                a,
                step,
                1,
                b,
                step,
                1,
                0.0,
                1.0,
                false,
                false,
                false,
                Parallelism::None,
            );
        }
    });
}
