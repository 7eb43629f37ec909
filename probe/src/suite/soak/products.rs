//! Large bf16 products, each of which is checked against a figure that the CPU worked out.
//!
//! One wide matrix of whole numbers stays on the device. A product is one window of its columns times the transpose of
//! another. Its weighted sum, uᵀ A Bᵀ v, is also the dot product of uᵀ A and vᵀ B, which costs the CPU next to nothing.

use std::{
    iter::zip,
    time::{Duration, Instant},
};

use half::bf16;
use rocm_gpu::{
    Launch, Result,
    native::{Blas, DataType, Memory, Operand, Product},
    require,
};

use crate::suite::harness::{Context, Feature, Random, mix};

const SMALLEST_SIDE: usize = 64;
const LARGEST_SIDE: usize = 8192;
/// A product that takes this long keeps its GPU busy, so the matrices grow no further.
const LONG_ENOUGH: Duration = Duration::from_millis(5);
/// How many places a window can start at.
const STARTS: usize = 64;
const COLUMNS_AN_UPLOAD: usize = 64;
/// Products are queued for about this long at a time.
const BATCH: Duration = Duration::from_millis(100);
const LARGEST_BATCH: usize = 64;

#[derive(Debug)]
pub struct Products {
    side: usize,
    wide: Memory,
    result: Memory,
    checksums: Memory,
    /// Each column's weighted sums: with the weights of the result's rows, and with those of its columns.
    column_sums: [Vec<u32>; 2],
    /// How far an element may be from a whole number.
    slack: f32,
    pub batch: usize,
}

/// Each element of a product is the sum of this many terms. The more there are, the less its check costs.
fn depth(side: usize) -> usize {
    2 * side
}

fn bytes_for(side: usize) -> u64 {
    (2 * side * (depth(side) + STARTS) + 4 * side * side) as u64
}

impl Products {
    /// The size that loads this GPU, within `most_bytes`.
    pub fn sized(context: &Context, library: &Blas, most_bytes: u64) -> Result<Self> {
        let (mut side, mut random) = (SMALLEST_SIDE, context.random());
        loop {
            let mut products = Self::new(context, side, &mut random)?;
            let mut fastest = Duration::MAX;
            for _ in 0..3 {
                let start = Instant::now();
                products.multiply(context, library, &mut random, || ())?;
                fastest = fastest.min(start.elapsed());
            }
            if fastest > LONG_ENOUGH || side == LARGEST_SIDE || bytes_for(2 * side) > most_bytes {
                products.batch = (BATCH.div_duration_f64(fastest) as usize).clamp(1, LARGEST_BATCH);
                return Ok(products);
            }
            side *= 2;
        }
    }

    fn new(context: &Context, side: usize, random: &mut Random) -> Result<Self> {
        // Every sum stays below 2²⁴, and so is exact. WMMA is not quite, and its errors must not add up to a half.
        let (most, slack) = if Feature::Wmma.exists_on(context.target) {
            (2, 0.5)
        } else {
            (15, 0.0)
        };
        let columns = depth(side) + STARTS;
        let wide = Memory::new(context.device, 2 * side * columns)?;
        let weights: [Vec<u32>; 2] =
            [0, u32::MAX].map(|flip| (0..side as u32).map(|at| mix(at ^ flip) | 1).collect());
        let mut column_sums = [Vec::new(), Vec::new()];
        for first in (0..columns).step_by(COLUMNS_AN_UPLOAD) {
            let numbers = random.whole(side * COLUMNS_AN_UPLOAD, most);
            for (sums, weights) in zip(&mut column_sums, &weights) {
                let weighted = |column: &[i8]| {
                    dot(
                        column.iter().map(|&number| i32::from(number) as u32),
                        weights,
                    )
                };
                sums.extend(numbers.chunks(side).map(weighted));
            }
            let values: Vec<bf16> = numbers.into_iter().map(bf16::from).collect();
            wide.write_at(2 * side * first, &values)?;
        }
        Ok(Self {
            side,
            wide,
            result: Memory::new(context.device, 4 * side * side)?,
            checksums: Memory::new(context.device, 4 * LARGEST_BATCH)?,
            column_sums,
            slack,
            batch: 1,
        })
    }

    pub fn bytes(&self) -> u64 {
        bytes_for(self.side)
    }

    pub fn operations_in_each(&self) -> u64 {
        (2 * self.side * self.side * depth(self.side)) as u64
    }

    pub fn shape(&self) -> String {
        format!("{0} x {0} x {1}", self.side, depth(self.side))
    }

    /// Computes and checks a batch of products, and calls `meanwhile` while the GPU is at it.
    pub fn multiply(
        &self,
        context: &Context,
        library: &Blas,
        random: &mut Random,
        meanwhile: impl FnOnce(),
    ) -> Result<()> {
        let (side, k, kernel) = (self.side, depth(self.side), context.kernel()?);
        let window = |start: usize, transposed| Operand {
            memory: &self.wide,
            offset: 2 * side * start,
            transposed,
        };
        self.checksums.write(&[0_u32; LARGEST_BATCH])?;
        let mut expected = Vec::new();
        for slot in 0..self.batch as u64 {
            let [left, right] = [(); 2].map(|()| random.next_u64() as usize % STARTS);
            library.queue(&Product {
                m: side,
                n: side,
                k,
                input: DataType::Bf16,
                output: DataType::F32,
                a: window(left, false),
                b: window(right, true),
                c: &self.result,
            })?;
            let arguments = [
                self.result.address(),
                side as u64,
                self.slack.to_bits().into(),
                self.checksums.address() + 4 * slot,
            ];
            kernel.launch(
                Launch::new([side as u32, 1, 1], [256, 1, 1]),
                None,
                &arguments,
            )?;
            let [by_rows, by_columns] = &self.column_sums;
            expected.push(dot(
                by_rows[left..][..k].iter().copied(),
                &by_columns[right..],
            ));
        }
        meanwhile();
        context.device.synchronize()?;
        for (found, expected) in zip(self.checksums.read::<u32>()?, expected) {
            require!(
                found == expected,
                "a product of {} is wrong: its checksum is {found:#010x}, expected {expected:#010x}",
                self.shape()
            );
        }
        Ok(())
    }
}

fn dot(values: impl Iterator<Item = u32>, weights: &[u32]) -> u32 {
    zip(values, weights).fold(0, |sum, (value, weight)| {
        sum.wrapping_add(value.wrapping_mul(*weight))
    })
}
