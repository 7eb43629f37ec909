//! The memory that a workgroup shares, and its barriers.

use crate::suite::harness::{Case, Plan};

pub const CASES: &[Case] = &[
    Case::kernel(
        "lds.dynamic",
        "Dynamic LDS passes values between wavefronts at a barrier",
        "KERNEL(const u32* in, u32* out) {
            extern __shared__ u32 tile[];
            tile[threadIdx.x] = in[thread_index()];
            __syncthreads();
            out[thread_index()] = tile[255 - threadIdx.x];
        }",
        |setup| {
            let values = setup.random.bits::<u32>(512);
            let expected = values.chunks(256).flat_map(|block| block.iter().rev().copied());
            Plan::new([2, 1, 1], [256, 1, 1]).shared_bytes(1024).input(&values).output(expected)
        },
    ),
    Case::kernel(
        "lds.transpose",
        "A padded static tile is written by rows and read by columns",
        "KERNEL(const u32* in, u32* out) {
            __shared__ u32 tile[16][17];
            int x = threadIdx.x, y = threadIdx.y, at = blockIdx.x * 256 + y * 16 + x;
            tile[y][x] = in[at];
            __syncthreads();
            out[at] = tile[x][y];
        }",
        |setup| {
            let values = setup.random.bits::<u32>(512);
            let expected = values.chunks(256).flat_map(|tile| (0..256).map(|at| tile[at % 16 * 16 + at / 16]));
            Plan::new([2, 1, 1], [16, 16, 1]).input(&values).output(expected)
        },
    ),
    Case::kernel(
        "lds.widths",
        "Static arrays of 8, 16 and 64 bits do not overlap each other or dynamic LDS",
        "KERNEL(const u64* in, u64* out) {
            __shared__ signed char bytes[128];
            __shared__ u16 shorts[128];
            __shared__ u64 longs[128];
            extern __shared__ u32 words[];
            int i = threadIdx.x, other = 127 - i;
            bytes[i] = in[i], shorts[i] = in[i] >> 8, words[i] = in[i] >> 24, longs[i] = in[i];
            __syncthreads();
            put(out, i, bytes[other], shorts[other], words[other], longs[other]);
        }",
        |setup| {
            let values = setup.random.bits::<i64>(128);
            let expected =
                values.iter().rev().flat_map(|&x| [(x as i8).into(), x >> 8 & 0xffff, x >> 24 & 0xffff_ffff, x]);
            Plan::new([1, 1, 1], [128, 1, 1]).shared_bytes(512).input(&values).output(expected)
        },
    ),
    Case::kernel(
        "lds.large",
        "Every word of 48 KiB holds its own value, in each of two workgroups",
        "KERNEL(u32 seed, u32* out) {
            __shared__ u32 words[12288];
            for (u32 at = threadIdx.x; at < 12288; at += 256) words[at] = (at + 12288 * blockIdx.x) * seed;
            __syncthreads();
            u32 hash = 0;
            for (u32 at = 255 - threadIdx.x; at < 12288; at += 256) hash = hash * 31 + words[at];
            out[thread_index()] = hash;
        }",
        |setup| {
            let seed = setup.random.next_u64() as u32 | 1;
            let expected = (0..512_u32).map(|thread| {
                let words =
                    (255 - thread % 256..12288).step_by(256).map(|at| seed.wrapping_mul(at + thread / 256 * 12288));
                words.fold(0_u32, |hash, word| hash.wrapping_mul(31).wrapping_add(word))
            });
            Plan::new([2, 1, 1], [256, 1, 1]).scalar(seed).output(expected)
        },
    ),
    Case::kernel(
        "lds.barrier-loop",
        "Barriers keep wavefronts in step over many rounds",
        "KERNEL(const u32* in, u32* out, int rounds) {
            __shared__ u32 ring[256];
            u32 value = in[threadIdx.x];
            for (int round = 0; round < rounds; round++) {
                ring[threadIdx.x] = value;
                __syncthreads();
                value = value * 3 + ring[(threadIdx.x + 67) % 256];
                __syncthreads();
            }
            out[threadIdx.x] = value;
        }",
        |setup| {
            let values = setup.random.bits::<u32>(256);
            let expected = (0..20).fold(values.clone(), |ring, _| {
                (0..256).map(|at| ring[at].wrapping_mul(3).wrapping_add(ring[(at + 67) % 256])).collect()
            });
            Plan::new([1, 1, 1], [256, 1, 1]).input(&values).output(expected).count(20)
        },
    ),
];
