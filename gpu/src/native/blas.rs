//! rocBLAS and cuBLAS.

use super::{
    memory::Memory,
    product::Product,
    table::{Handle, output, table},
};
use crate::{
    error::{Error, Result},
    libraries::{Libraries, Library},
};

/// `rocblas_operation_none` and `CUBLAS_OP_N`.
const NO_TRANSPOSE: [i32; 2] = [111, 0];
const TRANSPOSE: [i32; 2] = [112, 1];
/// Not implemented, left out of the build, or not for this architecture.
const UNSUPPORTED: [&[i32]; 2] = [&[2, 14, 15], &[8, 15]];
const CUBLAS_DEFAULT_ALGORITHM: i32 = -1;

table! {
    Functions, out_of_memory = [5, 3];
    create(handle: *mut Handle) = ["rocblas_create_handle", "cublasCreate_v2"];
    sgemm(
        handle: Handle, transpose_a: i32, transpose_b: i32, m: i32, n: i32, k: i32,
        alpha: *const f32, a: u64, lda: i32, b: u64, ldb: i32, beta: *const f32, c: u64, ldc: i32
    ) = ["rocblas_sgemm", "cublasSgemm_v2"];
    amd_gemm(
        handle: Handle, transpose_a: i32, transpose_b: i32, m: i32, n: i32, k: i32, alpha: *const u64,
        a: u64, a_type: i32, lda: i32, b: u64, b_type: i32, ldb: i32, beta: *const u64,
        c: u64, c_type: i32, ldc: i32, d: u64, d_type: i32, ldd: i32,
        sum_type: i32, algorithm: i32, solution: i32, flags: u32
    ) = ["rocblas_gemm_ex", ""];
    nvidia_gemm(
        handle: Handle, transpose_a: i32, transpose_b: i32, m: i32, n: i32, k: i32, alpha: *const u64,
        a: u64, a_type: i32, lda: i32, b: u64, b_type: i32, ldb: i32, beta: *const u64,
        c: u64, c_type: i32, ldc: i32, sum_type: i32, algorithm: i32
    ) = ["", "cublasGemmEx"];
}

/// A handle that lasts as long as the worker. By default it uses the default stream and reads scalars on the host.
#[derive(Debug)]
pub struct Blas {
    functions: &'static Functions,
    handle: Handle,
}

impl Blas {
    pub fn load(libraries: &Libraries) -> Result<Self> {
        // One that is installed and does not load is a fault of the toolchain, which no fallback may hide.
        let library = libraries.load(Library::Blas).map_err(|error| match error {
            Error::Unloadable(why) => Error::Reported(why),
            other => other,
        })?;
        let functions = Functions::bind(library, libraries.is_hip());
        // SAFETY: it stores one handle.
        Ok(Self {
            functions,
            handle: output(|out| unsafe { functions.create(out) })?,
        })
    }

    /// Queues the product. It is [`Error::Absent`] if the library says that it has none in these types.
    pub fn queue(&self, product: &Product) -> Result<()> {
        let Product {
            m,
            n,
            k,
            input,
            output,
            a,
            b,
            c,
        } = *product;
        let (functions, vendor) = (self.functions, self.functions.vendor);
        assert!(m * n * output.bytes() <= c.bytes);
        let [op_a, op_b] = [a, b].map(|one| if one.transposed { TRANSPOSE } else { NO_TRANSPOSE }[vendor]);
        let ((a, lda), (b, ldb), c) = (a.locate(m, k, input), b.locate(k, n, input), c.address);
        let (sum_types, one) = input.summed_in();
        let [from, to, sum] = [input.codes(), output.codes(), sum_types].map(|codes| codes[vendor]);
        let [m, n, k] = [m, n, k].map(|size| size as i32);
        let (handle, alpha, beta) = (self.handle, &raw const one, &0_u64);
        // SAFETY: each matrix lies within its memory, and the scalars are as wide as any type.
        #[rustfmt::skip]
        let queued = unsafe {
            if vendor == 0 {
                functions.amd_gemm(
                    handle, op_a, op_b, m, n, k, alpha, a, from, lda, b, from, ldb, beta,
                    c, to, m, c, to, m, sum, 0, 0, 0,
                )
            } else {
                functions.nvidia_gemm(
                    handle, op_a, op_b, m, n, k, alpha, a, from, lda, b, from, ldb, beta,
                    c, to, m, sum, CUBLAS_DEFAULT_ALGORITHM,
                )
            }
        };
        queued.map_err(|error| match error {
            Error::Call { code, .. } if UNSUPPORTED[vendor].contains(&code) => {
                Error::Absent(format!("the library has no such product here: {error}"))
            }
            other => other,
        })
    }

    /// Queues C = A B for column-major square matrices.
    pub fn multiply(&self, size: usize, matrices: &[Memory; 3]) -> Result<()> {
        assert!(
            matrices
                .iter()
                .all(|matrix| matrix.bytes == size * size * 4)
        );
        let [a, b, c] = matrices.each_ref().map(|matrix| matrix.address);
        let (n, plain) = (size as i32, NO_TRANSPOSE[self.functions.vendor]);
        // SAFETY: each matrix has n x n floats.
        unsafe {
            self.functions.sgemm(
                self.handle,
                plain,
                plain,
                n,
                n,
                n,
                &1.0,
                a,
                n,
                b,
                n,
                &0.0,
                c,
                n,
            )
        }
    }
}
