//! Atomics. Each result is the same in whatever order the threads arrive.

use std::ops::{BitOr, BitXor};

use super::elementwise::{N, RAGGED};
use crate::suite::harness::{Case, Element, Feature, Plan, Setup};

const BINS: usize = 16;

/// What `BINS` cells hold, after thread `i` has combined value `i` into cell `i % BINS`.
fn combined<T: Copy>(values: &[T], start: T, combine: fn(T, T) -> T) -> impl Iterator<Item = T> {
    (0..BINS).map(move |bin| {
        values
            .iter()
            .skip(bin)
            .step_by(BINS)
            .copied()
            .fold(start, combine)
    })
}

/// Whole numbers, so that no sum is rounded.
fn float_sums<T: Element + Into<f64>>(setup: &mut Setup) -> Plan {
    let whole: Vec<f64> = setup
        .random
        .uniform::<i32>(N, 1.0..9999.0)
        .into_iter()
        .map(f64::from)
        .collect();
    let values: Vec<T> = whole.iter().copied().map(T::nearest).collect();
    let expected = combined(&whole, 0.5, |sum, value| sum + value).map(T::nearest);
    Plan::threads(N)
        .input(&values)
        .in_out(&[T::nearest(0.5); BINS], expected)
}

pub const CASES: &[Case] = &[
    Case::kernel(
        "atomic.add",
        "No update to a shared counter is lost",
        "KERNEL(const u32* values, u32* total, int n) {
            int i = thread_index();
            if (i < n) atomicAdd(total, values[i]);
        }",
        |setup| {
            let values = setup.random.uniform::<u32>(RAGGED, 1.0..1e6);
            Plan::threads(RAGGED).input(&values).in_out(&[7], [7 + values.iter().sum::<u32>()]).count(RAGGED)
        },
    ),
    Case::kernel(
        "atomic.add-64",
        "64-bit additions carry between their halves",
        "KERNEL(const u64* values, u64* sums) { atomicAdd(&sums[thread_index() % 16], values[thread_index()]); }",
        |setup| {
            let values = setup.random.bits::<u64>(N);
            Plan::threads(N).input(&values).in_out(&[1; BINS], combined(&values, 1, u64::wrapping_add))
        },
    ),
    Case::kernel(
        "atomic.add-f32",
        "No single-precision addition is lost",
        "KERNEL(const float* values, float* sums) { atomicAdd(&sums[thread_index() % 16], values[thread_index()]); }",
        float_sums::<f32>,
    ),
    Case::kernel(
        "atomic.add-f64",
        "No double-precision addition is lost",
        "KERNEL(const double* values, double* sums) { atomicAdd(&sums[thread_index() % 16], values[thread_index()]); }",
        float_sums::<f64>,
    )
    .needs(&[Feature::Fp64]),
    Case::kernel(
        "atomic.min-max",
        "Signed minimum and unsigned maximum",
        "KERNEL(const int* values, int* least, u32* most) {
            int i = thread_index();
            atomicMin(&least[i % 16], values[i]);
            atomicMax(&most[i % 16], u32(values[i]));
        }",
        |setup| {
            let values = setup.random.bits::<i32>(N);
            let least = combined(&values, i32::MAX, i32::min);
            let most = combined::<u32>(bytemuck::cast_slice(&values), 0, u32::max);
            Plan::threads(N).input(&values).in_out(&[i32::MAX; BINS], least).in_out(&[0; BINS], most)
        },
    ),
    Case::kernel(
        "atomic.bitwise",
        "And, or and exclusive or",
        "KERNEL(const u32* bits, u32* cleared, u32* set, u32* flipped) {
            int i = thread_index();
            atomicAnd(&cleared[i % 16], ~bits[i]);
            atomicOr(&set[i % 16], bits[i]);
            atomicXor(&flipped[i % 16], bits[i]);
        }",
        |setup| {
            let bits: Vec<u32> = setup.random.bits::<u32>(N).iter().map(|bit| 1 << (bit % 32)).collect();
            let plan = Plan::threads(N).input(&bits);
            plan.in_out(&[!0; BINS], combined(&bits, !0, |cell, bit| cell & !bit))
                .in_out(&[0; BINS], combined(&bits, 0, u32::bitor))
                .in_out(&[0; BINS], combined(&bits, 0, u32::bitxor))
        },
    ),
    Case::kernel(
        "atomic.compare-swap",
        "A compare-and-swap loop multiplies a shared value",
        "KERNEL(const u32* factors, u32* products) {
            int i = thread_index();
            u32 assumed, seen = 1;
            do {
                assumed = seen;
                seen = atomicCAS(&products[i % 16], assumed, assumed * factors[i]);
            } while (seen != assumed);
        }",
        |setup| {
            let factors: Vec<u32> = setup.random.bits::<u32>(N).iter().map(|factor| factor | 1).collect();
            Plan::threads(N).input(&factors).in_out(&[1; BINS], combined(&factors, 1, u32::wrapping_mul))
        },
    ),
    Case::kernel(
        "atomic.tickets",
        "Each thread gets a different old value from a counter, and an exchange returns what it replaced",
        "KERNEL(u32* next, u32* slots, u32* replaced) {
            u32 ticket = atomicAdd(next, 1u) % 256;
            replaced[ticket] = atomicExch(&slots[ticket], ticket);
        }",
        |setup| {
            let (slots, count) = (setup.random.bits::<u32>(N), N as u32);
            Plan::threads(N).in_out(&[0], [count]).in_out(&slots, 0..count).output(slots.clone())
        },
    ),
    Case::kernel(
        "atomic.lds",
        "A histogram and its largest members, gathered in LDS",
        "KERNEL(const u32* values, u32* out) {
            __shared__ u32 counts[16], largest[16];
            int i = threadIdx.x;
            if (i < 16) counts[i] = largest[i] = 0;
            __syncthreads();
            atomicAdd(&counts[values[i] % 16], 1u);
            atomicMax(&largest[values[i] % 16], values[i]);
            __syncthreads();
            if (i < 16) put(out, i, counts[i], largest[i]);
        }",
        |setup| {
            let values = setup.random.bits::<u32>(256);
            let expected = (0..16).flat_map(|bin| {
                let members = values.iter().filter(|&value| value % 16 == bin);
                members.fold([0, 0], |[count, largest], &value| [count + 1, value.max(largest)])
            });
            Plan::new([1, 1, 1], [256, 1, 1]).input(&values).output(expected)
        },
    ),
];
