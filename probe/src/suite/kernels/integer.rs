//! Integer arithmetic.

use std::iter::zip;

use super::elementwise::{N, RAGGED, all_pairs, binary, unary, with_edges};
use crate::suite::harness::{Case, Plan};

pub const CASES: &[Case] = &[
    Case::kernel(
        "int.multiply-add",
        "32-bit multiplication and addition wrap",
        "KERNEL(const u32* a, const u32* b, u32* out, int n) {
            int i = thread_index();
            if (i < n) out[i] = a[i] * b[i] + a[i];
        }",
        |setup| {
            let (a, b) = (
                setup.random.bits::<u32>(RAGGED),
                setup.random.bits::<u32>(RAGGED),
            );
            let expected = zip(&a, &b).map(|(a, b)| a.wrapping_mul(*b).wrapping_add(*a));
            Plan::threads(RAGGED)
                .input(&a)
                .input(&b)
                .output(expected)
                .count(RAGGED)
        },
    ),
    Case::kernel(
        "int.divide",
        "Unsigned 32-bit quotients",
        "KERNEL(const u32* a, const u32* b, u32* out, int n) {
            int i = thread_index();
            if (i < n) out[i] = a[i] / b[i];
        }",
        |setup| {
            let (a, b) = (
                setup.random.bits::<u32>(RAGGED),
                setup.random.uniform::<u32>(RAGGED, 1.0..70_000.0),
            );
            Plan::threads(RAGGED)
                .input(&a)
                .input(&b)
                .output(zip(&a, &b).map(|(a, b)| a / b))
                .count(RAGGED)
        },
    ),
    Case::kernel(
        "int.divide-signed",
        "Signed quotients and remainders round towards zero",
        "KERNEL(const int* a, const int* b, int* out) {
            int i = thread_index();
            put(out, i, a[i] / b[i], a[i] % b[i]);
        }",
        |setup| {
            let a = with_edges(&[i32::MIN, i32::MAX, 0, -7], setup.random.bits::<i32>(N));
            let b =
                zip(setup.random.bits::<i32>(N), (0..30).cycle()).map(|(b, shift)| b >> shift | 2);
            binary(&a, &b.collect::<Vec<_>>(), |a, b| [a / b, a % b])
        },
    ),
    Case::kernel(
        "int.divide-64",
        "64-bit quotients and remainders, for divisors of every length",
        "KERNEL(const u64* a, const u64* b, u64* out) {
            int i = thread_index();
            put(out, i, a[i] / b[i], a[i] % b[i]);
        }",
        |setup| {
            let mut shortened = |period| -> Vec<u64> {
                zip(setup.random.bits::<u64>(N), (0..period).cycle())
                    .map(|(value, shift)| value >> shift | 1)
                    .collect()
            };
            binary(&shortened(41), &shortened(64), |a, b| [a / b, a % b])
        },
    ),
    Case::kernel(
        "int.divide-constant",
        "Division by constants, which the compiler turns into multiplication",
        "KERNEL(const int* a, int* out) {
            int i = thread_index();
            put(out, i, a[i] / 7, a[i] % 1000, a[i] / -16, u32(a[i]) / 641);
        }",
        |setup| {
            let a = with_edges(&[i32::MIN, i32::MAX, -1, 0], setup.random.bits(N));
            unary(&a, |a| {
                [
                    a / 7,
                    a % 1000,
                    a / -16,
                    (a.cast_unsigned() / 641).cast_signed(),
                ]
            })
        },
    ),
    Case::kernel(
        "int.multiply-high",
        "The high halves of signed and unsigned products, and 24-bit products",
        "KERNEL(const u32* a, const u32* b, u32* out) {
            int i = thread_index();
            put(out, i, __umulhi(a[i], b[i]), __mulhi(a[i], b[i]), (a[i] >> 8) * (b[i] >> 8));
        }",
        |setup| {
            binary::<u32, _>(&setup.random.bits(N), &setup.random.bits(N), |a, b| {
                let (unsigned, signed) = (
                    u64::from(a) * u64::from(b),
                    i64::from(a.cast_signed()) * i64::from(b.cast_signed()),
                );
                [
                    (unsigned >> 32) as u32,
                    (signed.cast_unsigned() >> 32) as u32,
                    (a >> 8).wrapping_mul(b >> 8),
                ]
            })
        },
    ),
    Case::kernel(
        "int.carry",
        "64-bit sums, differences and products carry between their halves",
        "KERNEL(const u64* a, const u64* b, u64* out) {
            int i = thread_index();
            put(out, i, a[i] + b[i], a[i] - b[i], a[i] * b[i], __umul64hi(a[i], b[i]));
        }",
        |setup| {
            let a = with_edges(&[u64::MAX, 0xffff_ffff, 1 << 32], setup.random.bits(N));
            binary(&a, &with_edges(&[1; 3], setup.random.bits(N)), |a, b| {
                [
                    a.wrapping_add(b),
                    a.wrapping_sub(b),
                    a.wrapping_mul(b),
                    ((u128::from(a) * u128::from(b)) >> 64) as u64,
                ]
            })
        },
    ),
    Case::kernel(
        "int.compare",
        "Signed and unsigned order, minimum and maximum, at the ends of the range",
        "KERNEL(const int* a, const int* b, int* out) {
            int i = thread_index(), x = a[i], y = b[i];
            put(out, i, x < y, u32(x) < u32(y), x == y, x < y ? x : y, u32(x) > u32(y) ? x : y);
        }",
        |_| {
            all_pairs(
                [i32::MIN, -65_536, -1, 0, 1, 255, 65_536, i32::MAX],
                |x, y| {
                    let (left, right) = (x.cast_unsigned(), y.cast_unsigned());
                    [
                        (x < y).into(),
                        (left < right).into(),
                        (x == y).into(),
                        x.min(y),
                        left.max(right).cast_signed(),
                    ]
                },
            )
        },
    ),
    Case::kernel(
        "int.bytes",
        "8-bit values are extended by their sign, and stored without touching their neighbours",
        "KERNEL(const signed char* a, const signed char* b, signed char* out) {
            int i = thread_index();
            put(out, i, a[i] + b[i], a[i] * b[i] >> 8, u8(a[i]) * u8(b[i]) >> 8);
        }",
        |setup| {
            binary::<i8, _>(&setup.random.bits(N), &setup.random.bits(N), |a, b| {
                let (signed, unsigned) = (
                    i32::from(a) * i32::from(b),
                    i32::from(a.cast_unsigned()) * i32::from(b.cast_unsigned()),
                );
                [
                    a.wrapping_add(b),
                    (signed >> 8) as i8,
                    (unsigned >> 8) as i8,
                ]
            })
        },
    ),
    Case::kernel(
        "int.shorts",
        "16-bit arithmetic wraps, shifts and compares in 16 bits",
        "KERNEL(const short* a, const short* b, short* out) {
            int i = thread_index();
            put(out, i, a[i] - b[i], a[i] * b[i], a[i] >> (b[i] & 15), a[i] > b[i] ? a[i] : b[i]);
        }",
        |setup| {
            let (a, b) = (setup.random.bits::<i16>(N), setup.random.bits(N));
            binary(&a, &b, |a, b| {
                [
                    a.wrapping_sub(b),
                    a.wrapping_mul(b),
                    a >> (b & 15),
                    a.max(b),
                ]
            })
        },
    ),
    Case::kernel(
        "int.uniform",
        "Arithmetic that is the same for a whole wavefront, which runs on the scalar unit",
        "KERNEL(u64 seed, u32 divisor, u64* out) {
            u64 mixed = (seed + blockIdx.x) * 0x9e3779b97f4a7c15;
            u32 high = mixed >> 32;
            put(out, thread_index(), mixed, mixed >> blockIdx.x, high / divisor, __popc(high));
        }",
        |setup| {
            let seed = setup.random.next_u64();
            let expected = (0..N as u64).map(|thread| thread / 64).flat_map(|block| {
                let mixed = seed.wrapping_add(block).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                [
                    mixed,
                    mixed >> block,
                    (mixed >> 32) / 1009,
                    (mixed >> 32).count_ones().into(),
                ]
            });
            Plan::threads(N)
                .scalar(seed)
                .scalar(1009_u32)
                .output(expected)
        },
    ),
];
