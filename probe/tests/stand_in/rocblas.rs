//! Stands in for rocBLAS: `rocblas_sgemm` and `rocblas_gemm_ex` by their documented rules, computed on the host through the real HIP.
//!
//! `STAND_IN_FAULT` makes it misbehave as real releases have.

use std::{
    env,
    ffi::c_void,
    sync::atomic::{AtomicU32, Ordering},
};

const SUCCESS: i32 = 0;
const INVALID_HANDLE: i32 = 1;
const NOT_IMPLEMENTED: i32 = 2;
const INVALID_POINTER: i32 = 3;
const INVALID_SIZE: i32 = 4;
const MEMORY_ERROR: i32 = 5;
const INVALID_VALUE: i32 = 11;
const OPERATION_NONE: i32 = 111;
const OPERATION_CONJUGATE_TRANSPOSE: i32 = 113;

const F16: i32 = 150;
const F32: i32 = 151;
const F64: i32 = 152;
const I8: i32 = 160;
const I32: i32 = 162;
const BF16: i32 = 168;

static HANDLE: u8 = 0;
static CALLS: AtomicU32 = AtomicU32::new(0);

#[link(name = "amdhip64")]
unsafe extern "C" {
    fn hipMemcpyDtoH(to: *mut f32, from: *const f32, bytes: usize) -> i32;
    fn hipMemcpyHtoD(to: *mut f32, from: *const f32, bytes: usize) -> i32;
    fn hipMemGetAddressRange(base: *mut *mut c_void, bytes: *mut usize, pointer: *const f32) -> i32;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocblas_create_handle(handle: *mut *const u8) -> i32 {
    match unsafe { handle.as_mut() } {
        Some(handle) => *handle = &HANDLE,
        None => return INVALID_HANDLE,
    }
    SUCCESS
}

/// The first `length` floats at `pointer`, if they all lie in one device allocation.
fn fetch(pointer: *const f32, length: i32) -> Option<Vec<f32>> {
    let mut values = vec![0.0; length as usize];
    let (mut base, mut bytes) = (std::ptr::null_mut(), 0);
    let on_device = unsafe { hipMemGetAddressRange(&mut base, &mut bytes, pointer) } == 0;
    let fits = on_device && pointer.addr() + values.len() * 4 <= base.addr() + bytes;
    (fits && unsafe { hipMemcpyDtoH(values.as_mut_ptr(), pointer, values.len() * 4) } == 0).then_some(values)
}

fn at(plain: bool, row: i32, column: i32, leading: i32) -> usize {
    (if plain { row + column * leading } else { column + row * leading }) as usize
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocblas_sgemm(
    handle: *const u8,
    trans_a: i32,
    trans_b: i32,
    m: i32,
    n: i32,
    k: i32,
    alpha: *const f32,
    a: *const f32,
    lda: i32,
    b: *const f32,
    ldb: i32,
    beta: *const f32,
    c: *mut f32,
    ldc: i32,
) -> i32 {
    if handle != &HANDLE {
        return INVALID_HANDLE;
    }
    if ![trans_a, trans_b].iter().all(|op| (OPERATION_NONE..=OPERATION_CONJUGATE_TRANSPOSE).contains(op)) {
        return INVALID_VALUE;
    }
    let (plain_a, plain_b) = (trans_a == OPERATION_NONE, trans_b == OPERATION_NONE);
    let (rows_a, columns_a) = if plain_a { (m, k) } else { (k, m) };
    let (rows_b, columns_b) = if plain_b { (k, n) } else { (n, k) };
    if m < 0 || n < 0 || k < 0 || lda < rows_a || ldb < rows_b || ldc < m {
        return INVALID_SIZE;
    }
    let scalars = unsafe { alpha.as_ref().zip(beta.as_ref()) };
    let matrices = (fetch(a, lda * columns_a), fetch(b, ldb * columns_b), fetch(c, ldc * n));
    let (Some((alpha, beta)), (Some(a), Some(b), Some(mut result))) = (scalars, matrices) else {
        return INVALID_POINTER;
    };
    let fault = env::var("STAND_IN_FAULT").unwrap_or_default();
    match (fault.as_str(), CALLS.fetch_add(1, Ordering::Relaxed)) {
        ("idle", _) | ("idle-after-warm-up", 1..) => return SUCCESS,
        ("out-of-memory", _) => return MEMORY_ERROR,
        ("abort", _) => {
            eprint!("{}", include_str!("../inputs/rocblas-abort.txt"));
            std::process::abort();
        }
        ("complain", _) => {
            eprintln!("rocBLAS error: No Tensile solution found");
            return INVALID_VALUE;
        }
        _ => {}
    }
    for (row, column) in (0..m).flat_map(|row| (0..n).map(move |column| (row, column))) {
        let sum: f32 = (0..k).map(|i| a[at(plain_a, row, i, lda)] * b[at(plain_b, i, column, ldb)]).sum();
        let element = &mut result[at(fault != "row-major", row, column, ldc)];
        // With a beta of zero, C is not read.
        *element = alpha * sum + if *beta == 0.0 { 0.0 } else { beta * *element };
    }
    unsafe { hipMemcpyHtoD(c, result.as_ptr(), result.len() * 4) }
}

fn width(data_type: i32) -> i32 {
    match data_type {
        I8 => 1,
        F16 | BF16 => 2,
        F64 => 8,
        _ => 4,
    }
}

/// A half's bits are a float's, moved down and 2¹¹² times smaller.
const HALF_SCALE: f32 = (1_u128 << 112) as f32;

fn decode(data_type: i32, bytes: &[u8]) -> f64 {
    let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
    match data_type {
        F16 => (f32::from_bits(((bits & 0x8000) << 16 | (bits & 0x7fff) << 13) as u32) * HALF_SCALE).into(),
        BF16 => f32::from_bits((bits as u32) << 16).into(),
        F32 => f32::from_bits(bits as u32).into(),
        F64 => f64::from_bits(bits),
        I8 => (bits as i8).into(),
        _ => (bits as i32).into(),
    }
}

/// It cuts where rocBLAS rounds, which makes no difference to a value that the type holds exactly.
fn encode(data_type: i32, value: f64) -> Vec<u8> {
    let (single, scaled) = ((value as f32).to_bits(), (value as f32 / HALF_SCALE).to_bits());
    let bits = match data_type {
        F16 => (scaled >> 16 & 0x8000 | scaled >> 13 & 0x7fff).into(),
        BF16 => (single >> 16).into(),
        F32 => single.into(),
        F64 => value.to_bits(),
        _ => value as i64 as u64,
    };
    bits.to_le_bytes()[..width(data_type) as usize].to_vec()
}

fn fetch_as(data_type: i32, pointer: *const f32, length: i32) -> Option<Vec<f64>> {
    let words = fetch(pointer, length * width(data_type) / 4)?;
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    Some(bytes.chunks(width(data_type) as usize).map(|one| decode(data_type, one)).collect())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocblas_gemm_ex(
    handle: *const u8, trans_a: i32, trans_b: i32, m: i32, n: i32, k: i32, alpha: *const u8,
    a: *const f32, a_type: i32, lda: i32, b: *const f32, b_type: i32, ldb: i32, beta: *const u8,
    c: *const f32, c_type: i32, ldc: i32, d: *mut f32, d_type: i32, ldd: i32,
    compute_type: i32, algorithm: i32, _solution: i32, _flags: u32,
) -> i32 {
    let fault = env::var("STAND_IN_FAULT").unwrap_or_default();
    let types = [a_type, c_type, compute_type];
    let known = [[F16, F16, F32], [BF16, BF16, F32], [BF16, F32, F32], [F32; 3], [F64; 3], [I8, I32, I32]];
    let (plain_a, plain_b) = (trans_a == OPERATION_NONE, trans_b == OPERATION_NONE);
    let (rows_a, columns_a) = if plain_a { (m, k) } else { (k, m) };
    let (rows_b, columns_b) = if plain_b { (k, n) } else { (n, k) };
    if handle != &HANDLE {
        return INVALID_HANDLE;
    } else if algorithm != 0 || ![trans_a, trans_b].iter().all(|op| (OPERATION_NONE..=OPERATION_CONJUGATE_TRANSPOSE).contains(op)) {
        return INVALID_VALUE;
    } else if lda < rows_a || ldb < rows_b || ldc < m || ldd != ldc {
        return INVALID_SIZE;
    } else if !known.contains(&types) || [b_type, d_type] != [a_type, c_type] || (fault == "uneven-types" && a_type == F64) {
        return NOT_IMPLEMENTED;
    }
    let scalar = |at| decode(compute_type, unsafe { std::slice::from_raw_parts(at, width(compute_type) as usize) });
    let matrices = (fetch_as(a_type, a, lda * columns_a), fetch_as(b_type, b, ldb * columns_b), fetch_as(c_type, c, ldc * n));
    let (Some(a), Some(b), Some(mut result)) = matrices else {
        return INVALID_POINTER;
    };
    let (alpha, beta) = (scalar(alpha), scalar(beta));
    for (row, column) in (0..m).flat_map(|row| (0..n).map(move |column| (row, column))) {
        let sum: f64 = (0..k).map(|i| a[at(plain_a, row, i, lda)] * b[at(plain_b, i, column, ldb)]).sum();
        let element = &mut result[at(true, row, column, ldc)];
        *element = alpha * sum + if beta == 0.0 { 0.0 } else { beta * *element };
    }
    match (fault.as_str(), CALLS.fetch_add(1, Ordering::Relaxed)) {
        ("uneven-types", _) if a_type == BF16 && !plain_b => result[77] += 1.0,
        ("one-wrong-product", 20) => result[77] += 1.0,
        ("one-product-left-out", 20) => return SUCCESS,
        _ => {}
    }
    let bytes: Vec<u8> = result.iter().flat_map(|&value| encode(d_type, value)).collect();
    unsafe { hipMemcpyHtoD(d, bytes.as_ptr().cast(), bytes.len()) }
}
