//! The vendor library's GEMM, in each type and layout that training uses.

use std::{iter::zip, rc::Rc};

use half::{bf16, f16};
use rocm_gpu::{
    Error, Result,
    native::{Blas, DataType, Memory, Operand, Product},
    require,
};

use super::{
    chip::matrix::dot,
    harness::{Case, Context, Drive, Element, Feature, Outcome, Status},
};

/// No two sides are equal, so that no mix-up of them goes unseen.
const M: usize = 80;
const N: usize = 48;
/// With elements of at most 1 and 2, no sum is above 256, so even bf16 holds each exactly.
const K: usize = 128;
/// WMMA can be off in the last place, and a wrong term is off by a whole number.
const ALLOWED: f64 = 0.25;

/// Whether A and B are transposed: in a layer's forward pass, and in the two products of its backward pass.
const LAYOUTS: [(&str, [bool; 2]); 3] = [
    ("TN", [true, false]),
    ("NN", [false, false]),
    ("NT", [false, true]),
];

pub const CASES: &[Case] = &[
    case(
        "blas.f16",
        "The library's GEMM of halves, summed in single precision, in the layouts TN, NN and NT",
        |context| check::<f16, f16>(context, DataType::F16, DataType::F16),
    )
    .needs(&[Feature::BlasFp16]),
    case("blas.bf16", "The same in bf16", |context| {
        check::<bf16, bf16>(context, DataType::Bf16, DataType::Bf16)
    })
    .needs(&[Feature::BlasBf16]),
    case("blas.f32", "The same in single precision", |context| {
        check::<f32, f32>(context, DataType::F32, DataType::F32)
    })
    .needs(&[Feature::BlasFp32]),
    case("blas.f64", "The same in double precision", |context| {
        check::<f64, f64>(context, DataType::F64, DataType::F64)
    })
    .needs(&[Feature::BlasFp64]),
    case(
        "blas.i8",
        "The same of signed bytes, summed in 32 bits",
        |context| check::<i8, i32>(context, DataType::I8, DataType::I32),
    )
    .needs(&[Feature::BlasInt8]),
];

const fn case(name: &'static str, about: &'static str, drive: Drive) -> Case {
    Case::driven(name, about, None, drive).since(2).optional()
}

/// Calls `work`, unless there is no library. That, and a type that the library says it lacks, is unsupported.
pub fn with_library(
    context: &Context,
    work: impl FnOnce(Rc<Blas>) -> Result<Outcome>,
) -> Result<Outcome> {
    let library = context.kept.get_or_make(|| Blas::load(context.libraries));
    match library.and_then(work) {
        Err(Error::Absent(why)) => Ok(Outcome::new(Status::Unsupported, why)),
        outcome => outcome,
    }
}

fn check<In: Element, Out: Element>(
    context: &Context,
    input: DataType,
    output: DataType,
) -> Result<Outcome> {
    with_library(context, |library| {
        let (device, mut random) = (context.device, context.random());
        let (rows, columns) = (random.whole(M * K, 1), random.whole(N * K, 2));
        let expected: Vec<i32> = columns
            .chunks(K)
            .flat_map(|column| rows.chunks(K).map(|row| dot(row, column)))
            .collect();
        for (layout, [a_transposed, b_transposed]) in LAYOUTS {
            let a = Memory::holding(device, &stored::<In>(&rows, a_transposed))?;
            let b = Memory::holding(device, &stored::<In>(&columns, !b_transposed))?;
            let c = Memory::holding(device, &[Out::nearest(999.0); M * N])?;
            let operand = |memory, transposed| Operand {
                memory,
                offset: 0,
                transposed,
            };
            let (a, b) = (operand(&a, a_transposed), operand(&b, b_transposed));
            library.queue(&Product {
                m: M,
                n: N,
                k: K,
                input,
                output,
                a,
                b,
                c: &c,
            })?;
            device.synchronize()?;
            let found = c.read::<u8>()?;
            let found = found.chunks(Out::KIND.size).map(Out::KIND.value);
            for (at, (found, &expected)) in zip(found, &expected).enumerate() {
                require!(
                    (found - f64::from(expected)).abs() <= ALLOWED,
                    "{layout}: row {}, column {} is {found:?}, expected {expected}",
                    at % M,
                    at / M
                );
            }
        }
        Ok(Outcome::new(Status::Pass, ""))
    })
}

/// Vectors of `K` elements, either each in one piece, or with all their first elements first.
fn stored<T: Element>(vectors: &[i8], in_one_piece: bool) -> Vec<T> {
    let count = vectors.len() / K;
    (0..vectors.len())
        .map(|at| {
            if in_one_piece {
                at
            } else {
                at % count * K + at / count
            }
        })
        .map(|at| T::nearest(vectors[at].into()))
        .collect()
}
