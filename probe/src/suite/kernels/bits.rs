//! Bit operations.

use super::elementwise::{N, binary, unary, with_edges};
use crate::suite::harness::Case;

pub const CASES: &[Case] = &[
    Case::kernel(
        "bits.logic",
        "And, or, exclusive or, not, and selection by a mask",
        "KERNEL(const u32* a, const u32* b, u32* out) {
            int i = thread_index();
            u32 x = a[i], y = b[i];
            put(out, i, x & y, x | ~y, ~(x ^ y), (x & (y >> 3)) | (y & ~(y >> 3)));
        }",
        |setup| {
            let (a, b) = (setup.random.bits::<u32>(N), setup.random.bits(N));
            binary(&a, &b, |x, y| [x & y, x | !y, !(x ^ y), (x & (y >> 3)) | (y & !(y >> 3))])
        },
    ),
    Case::kernel(
        "bits.shift",
        "32-bit shifts and rotations by every count",
        "KERNEL(const u32* a, const u32* count, u32* out) {
            int i = thread_index();
            u32 x = a[i], n = count[i];
            put(out, i, x << n, x >> n, int(x) >> n, x >> n | x << (-n & 31));
        }",
        |setup| {
            binary(&setup.random.bits(N), &(0..32).cycle().take(N).collect::<Vec<u32>>(), |x, n| {
                [x << n, x >> n, (x.cast_signed() >> n).cast_unsigned(), x.rotate_right(n)]
            })
        },
    ),
    Case::kernel(
        "bits.shift-64",
        "64-bit shifts by every count",
        "KERNEL(const u64* a, const u64* count, u64* out) {
            int i = thread_index();
            put(out, i, a[i] << count[i], a[i] >> count[i], i64(a[i]) >> count[i]);
        }",
        |setup| {
            binary(&setup.random.bits(N), &(0..64).cycle().take(N).collect::<Vec<u64>>(), |x, n| {
                [x << n, x >> n, (x.cast_signed() >> n).cast_unsigned()]
            })
        },
    ),
    Case::kernel(
        "bits.count",
        "Population count, leading zeros, first set bit and reversal, zero included",
        "KERNEL(const u32* a, u32* out) {
            int i = thread_index();
            put(out, i, __popc(a[i]), __clz(int(a[i])), __ffs(int(a[i])), __brev(a[i]));
        }",
        |setup| {
            let edges: Vec<u32> = (0..32).map(|bit| 1 << bit).chain([0, u32::MAX]).collect();
            unary(&with_edges(&edges, setup.random.bits(N)), |x| {
                [x.count_ones(), x.leading_zeros(), (x.trailing_zeros() + 1) % 33, x.reverse_bits()]
            })
        },
    ),
    Case::kernel(
        "bits.count-64",
        "The same counts across both halves of a 64-bit value",
        "KERNEL(const u64* a, u32* out) {
            int i = thread_index();
            put(out, i, __popcll(a[i]), __clzll(i64(a[i])), __ffsll(i64(a[i])), __brevll(a[i]) >> 16);
        }",
        |setup| {
            let edges: Vec<u64> = (0..64).map(|bit| 1 << bit).chain([0, u64::MAX]).collect();
            unary(&with_edges(&edges, setup.random.bits(N)), |x| {
                [x.count_ones(), x.leading_zeros(), (x.trailing_zeros() + 1) % 65, (x.reverse_bits() >> 16) as u32]
            })
        },
    ),
    Case::kernel(
        "bits.fields",
        "Bit fields and bytes are extracted and rearranged",
        "KERNEL(const u32* a, const u32* b, u32* out) {
            int i = thread_index();
            u32 x = a[i], y = b[i];
            u32 swapped = x << 24 | (x & 0xff00) << 8 | (x >> 8 & 0xff00) | x >> 24;
            put(out, i, x >> 5 & 0x7ff, int(x << 7) >> 19, swapped, x >> 16 | y << 16, (x >> 8 & 255) + (y >> 24));
        }",
        |setup| {
            binary::<u32, _>(&setup.random.bits(N), &setup.random.bits(N), |x, y| {
                let signed = ((x << 7).cast_signed() >> 19).cast_unsigned();
                [x >> 5 & 0x7ff, signed, x.swap_bytes(), x >> 16 | y << 16, (x >> 8 & 255) + (y >> 24)]
            })
        },
    ),
];
