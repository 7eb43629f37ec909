//! A matrix product in any of the types that the vendors' libraries take.

use super::memory::Memory;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataType {
    F16,
    Bf16,
    F32,
    F64,
    I8,
    I32,
}

impl DataType {
    pub fn bytes(self) -> usize {
        match self {
            Self::I8 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 => 8,
        }
    }

    /// Its `rocblas_datatype` and its `cudaDataType`.
    pub(super) fn codes(self) -> [i32; 2] {
        match self {
            Self::F16 => [150, 2],
            Self::Bf16 => [168, 14],
            Self::F32 => [151, 0],
            Self::F64 => [152, 1],
            Self::I8 => [160, 3],
            Self::I32 => [162, 10],
        }
    }

    /// The type in which products of this one are summed, for rocBLAS and as a `cublasComputeType_t`, and 1 in it.
    pub(super) fn summed_in(self) -> ([i32; 2], u64) {
        match self {
            Self::F16 | Self::Bf16 | Self::F32 => ([151, 68], 1_f32.to_bits().into()),
            Self::F64 => ([152, 70], 1_f64.to_bits()),
            Self::I8 | Self::I32 => ([162, 72], 1),
        }
    }
}

/// A column-major matrix with no padding, which starts `offset` bytes into `memory`.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a> {
    pub memory: &'a Memory,
    pub offset: usize,
    /// Whether it is the transpose that is stored.
    pub transposed: bool,
}

impl Operand<'_> {
    /// Its address and leading dimension, given its shape in the product.
    pub(super) fn locate(self, rows: usize, columns: usize, element: DataType) -> (u64, i32) {
        assert!(self.offset + rows * columns * element.bytes() <= self.memory.bytes);
        let leading = if self.transposed { columns } else { rows };
        (self.memory.address + self.offset as u64, leading as i32)
    }
}

/// C = A B, where C has m rows and n columns, and each element is a sum of k terms.
#[derive(Clone, Copy, Debug)]
pub struct Product<'a> {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub input: DataType,
    pub output: DataType,
    pub a: Operand<'a>,
    pub b: Operand<'a>,
    pub c: &'a Memory,
}
