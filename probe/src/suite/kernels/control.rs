//! Control flow in which the lanes of a wavefront part ways.

use super::elementwise::{N, binary, unary};
use crate::suite::harness::Case;

fn collatz_steps(start: u32) -> u32 {
    let next = |&x: &u32| (x != 1).then(|| if x % 2 == 0 { x / 2 } else { 3 * x + 1 });
    std::iter::successors(Some(start), next).count() as u32 - 1
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}

pub const CASES: &[Case] = &[
    Case::kernel(
        "control.branches",
        "A switch with nested branches, a fall-through and an early return",
        "KERNEL(const u32* a, const u32* b, u32* out) {
            int i = thread_index();
            u32 x = a[i], y = b[i];
            switch (x % 5) {
            case 0: out[i] = y; return;
            case 1: if (y & 1) x /= y; else if (y & 2) x = ~y; break;
            case 2: x += y;
            case 3: x *= y; break;
            }
            out[i] = x + 1;
        }",
        |setup| {
            binary::<u32, _>(
                &setup.random.bits(N),
                &setup.random.uniform(N, 1.0..1e5),
                |x, y| {
                    let result = match (x % 5, y % 4) {
                        (0, _) => return [y],
                        (1, 1 | 3) => x / y,
                        (1, 2) => !y,
                        (2, _) => x.wrapping_add(y).wrapping_mul(y),
                        (3, _) => x.wrapping_mul(y),
                        _ => x,
                    };
                    [result.wrapping_add(1)]
                },
            )
        },
    ),
    Case::kernel(
        "control.loop",
        "Each lane leaves a loop at its own time, and keeps its values",
        "KERNEL(const u32* a, u32* out) {
            u32 steps = 0;
            for (u32 x = a[thread_index()]; x != 1; steps++) x = x % 2 ? 3 * x + 1 : x / 2;
            out[thread_index()] = steps;
        }",
        |setup| {
            unary(&setup.random.uniform(N, 1.0..1000.0), |start| {
                [collatz_steps(start)]
            })
        },
    ),
    Case::kernel(
        "control.nested-loops",
        "Break and continue in nested loops",
        "KERNEL(const u32* a, const u32* b, u32* out) {
            int i = thread_index();
            u32 sum = 0;
            for (u32 row = 0; row < a[i] % 16; row++) {
                if (a[i] >> (row + 4) & 1) continue;
                for (u32 bit = row; bit < 32; bit++) {
                    if (b[i] >> bit & 1) break;
                    sum += row * 32 + bit;
                }
            }
            out[i] = sum;
        }",
        |setup| {
            binary::<u32, _>(&setup.random.bits(N), &setup.random.bits(N), |a, b| {
                let rows = (0..a % 16).filter(|row| a >> (row + 4) & 1 == 0);
                let terms = |row| {
                    (row..32)
                        .take_while(|bit| b >> bit & 1 == 0)
                        .map(move |bit| row * 32 + bit)
                };
                [rows.flat_map(terms).sum::<u32>()]
            })
        },
    ),
    Case::kernel(
        "control.call",
        "Some lanes call a function that is not inlined, while the others keep their registers",
        "static __device__ __noinline__ u32 gcd(u32 a, u32 b) {
            while (b) {
                u32 rest = a % b;
                a = b, b = rest;
            }
            return a;
        }
        KERNEL(const u32* a, const u32* b, u32* out) {
            int i = thread_index();
            u32 x = a[i], y = b[i];
            out[i] = x % 3 ? gcd(x, y) + x : y;
        }",
        |setup| {
            let (a, b) = (
                setup.random.uniform::<u32>(N, 1.0..1e6),
                setup.random.uniform(N, 1.0..1e6),
            );
            binary(&a, &b, |x, y| [if x % 3 == 0 { y } else { gcd(x, y) + x }])
        },
    ),
];
