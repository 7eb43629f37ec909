//! Scratch, constant and global memory, and kernel arguments.

use super::elementwise::{N, unary};
use crate::suite::harness::{Case, Plan};

/// Each pass checks what another workgroup wrote in the last one, and then writes its complement. A pattern depends
/// on its address, so two addresses that reach one cell are caught. Cells are `stride` apart.
const PATTERN: &str = "KERNEL(u32 pass, ulonglong2* memory, u32 cells, u32 stride, u32* errors) {
    u32 threads = gridDim.x * blockDim.x, wrong = 0;
    u64 flip = pass % 2 ? ~0ull : 0;
    for (u32 cell = (thread_index() + pass * blockDim.x) % threads; cell < cells; cell += threads) {
        ulonglong2 found = memory[cell * stride];
        u64 pattern = (cell * 0x9e3779b97f4a7c15) ^ flip;
        wrong += found.x != ~pattern || found.y != pattern;
        found.x = pattern, found.y = ~pattern;
        memory[cell * stride] = found;
    }
    if (pass) errors[(pass - 1) * threads + thread_index()] = wrong;
}";

fn pattern(bytes: usize, stride: usize) -> Plan {
    let plan = Plan::threads(1024).passes(3).workspace(bytes);
    plan.count(bytes / 16 / stride)
        .count(stride)
        .output([0_u32; 2 * 1024])
}

pub const CASES: &[Case] = &[
    Case::kernel(
        "memory.scratch",
        "Each lane has its own private array, too large for registers",
        "KERNEL(const u32* a, u32* out) {
            u32 x = a[thread_index()], table[331];
            #pragma unroll 1
            for (u32 at = 0; at < 331; at++) table[at] = x * at;
            table[x % 331] = 5;
            put(out, thread_index(), table[x % 331], table[(x >> 9) % 331], table[(x >> 18) % 331]);
        }",
        |setup| {
            unary::<u32, _>(&setup.random.bits(128), |x| {
                [x, x >> 9, x >> 18].map(|index| if index % 331 == x % 331 { 5 } else { x.wrapping_mul(index % 331) })
            })
        },
    ),
    Case::kernel(
        "memory.generic-pointers",
        "One load reaches global memory, LDS or scratch, by its address alone",
        "KERNEL(const u32* a, u32* out) {
            __shared__ u32 shared[64];
            int i = thread_index();
            u32 own = a[i] + 2;
            shared[threadIdx.x] = a[i] + 1;
            const volatile u32* source = a[i] % 3 == 0 ? &a[i] : a[i] % 3 == 1 ? &shared[threadIdx.x] : &own;
            out[i] = *source;
        }",
        |setup| unary::<u32, _>(&setup.random.uniform(N, 0.0..1e9), |x| [x + x % 3]),
    ),
    Case::kernel(
        "memory.constant",
        "A table in the code object is loaded with it",
        "__constant__ u32 primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};
        KERNEL(const u32* a, u32* out) { out[thread_index()] = primes[a[thread_index()] % 8]; }",
        |setup| unary::<u32, _>(&setup.random.bits(N), |x| [[2_u32, 3, 5, 7, 11, 13, 17, 19][x as usize % 8]]),
    ),
    Case::kernel(
        "memory.gather",
        "128-bit loads from scattered addresses keep their words in order",
        "KERNEL(const uint4* rows, const u32* index, u32* out) {
            uint4 row = rows[index[thread_index()]];
            put(out, thread_index(), row.w, row.x, row.z, row.y);
        }",
        |setup| {
            let (rows, index) = (setup.random.bits::<u32>(4 * 999), setup.random.uniform::<u32>(N, 0.0..999.0));
            let expected = index.iter().flat_map(|&row| [3, 0, 2, 1].map(|word| rows[4 * row as usize + word]));
            Plan::threads(N).input(&rows).input(&index).output(expected)
        },
    ),
    Case::kernel(
        "memory.arguments",
        "Arguments of every size arrive at their alignments",
        "KERNEL(signed char a, i64 b, short c, float d, u8 e, int f, i64* out) {
            put(out, thread_index(), a, b, c, d, e, f);
        }",
        |_| {
            let plan = Plan::threads(64).scalar(-3_i8).scalar(-5_i64 << 40).scalar(-700_i16).scalar(9e6_f32);
            plan.scalar(200_u8).scalar(-11_i32).output([-3_i64, -5 << 40, -700, 9_000_000, 200, -11].repeat(64))
        },
    ),
    Case::kernel("memory.pattern", "Every bit of 4 MiB of VRAM holds both values", PATTERN, |_| pattern(4 << 20, 1)),
    Case::kernel("memory.pages", "Cells spread over 256 MiB of VRAM are distinct", PATTERN, |_| {
        pattern(256 << 20, (256 << 10) / 16)
    }),
];
