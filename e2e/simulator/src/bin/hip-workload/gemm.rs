//! A single-precision matrix product in rocBLAS, checked against the CPU's.

use std::ptr::null_mut;

use crate::Work;
use crate::hip::{self, Handle, Hip, Result, call};

/// C is M by N, and A is M by K. No side is a multiple of a tile, so the kernel's edges run too.
const M: u16 = 100;
const N: u16 = 72;
const K: u16 = 83;
const NO_TRANSPOSE: i32 = 111;

/// Small whole numbers, so that every sum is exact in any order.
fn matrix(elements: u16, period: u16) -> Vec<f32> {
    (0..elements)
        .map(|index| f32::from(index % period) - 5.0)
        .collect()
}

/// Matrices are stored column by column.
fn product(left: &[f32], right: &[f32]) -> Vec<f32> {
    let (rows, depth) = (usize::from(M), usize::from(K));
    let element = |row: usize, column: &[f32]| -> f32 {
        (0..depth).map(|k| left[k * rows + row] * column[k]).sum()
    };
    right
        .chunks(depth)
        .flat_map(|column| (0..rows).map(move |row| element(row, column)))
        .collect()
}

pub fn prepare(hip: Hip) -> Result<Work> {
    let rocblas = hip::load("librocblas")?;
    let mut handle = null_mut();
    call!(rocblas, "rocblas_create_handle"(&mut handle => &mut Handle));
    let (left, right) = (matrix(M * K, 13), matrix(K * N, 11));
    let expected = product(&left, &right);
    let [rows, columns, depth] = [M, N, K].map(i32::from);
    Ok(Box::new(move || {
        let computed = hip.compute([&left, &right], expected.len(), |&[a, b, c]| {
            call!(rocblas, "rocblas_sgemm"(handle => Handle, NO_TRANSPOSE => i32, NO_TRANSPOSE => i32,
                rows => i32, columns => i32, depth => i32, &1.0 => &f32, a => Handle, rows => i32,
                b => Handle, depth => i32, &0.0 => &f32, c => Handle, rows => i32));
            Ok(())
        })?;
        Ok(computed == expected)
    }))
}
