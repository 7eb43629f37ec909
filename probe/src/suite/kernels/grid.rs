//! Launch geometry.

use crate::suite::harness::{Case, Plan};

/// Every thread writes where it is, at the place that this gives it.
const COORDINATES: &str = "KERNEL(u32* out) {
    u32 block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    u32 thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    put(out, block * blockDim.x * blockDim.y * blockDim.z + thread,
        blockIdx.x | blockIdx.y << 12 | blockIdx.z << 24, threadIdx.x | threadIdx.y << 12 | threadIdx.z << 24);
}";

fn coordinates(grid: [u32; 3], block: [u32; 3]) -> Plan {
    let packed = |[width, height, depth]: [u32; 3]| {
        (0..width * height * depth)
            .map(move |at| (at % width) | (at / width % height) << 12 | (at / width / height) << 24)
    };
    Plan::new(grid, block).output(
        packed(grid).flat_map(|group| packed(block).flat_map(move |thread| [group, thread])),
    )
}

pub const CASES: &[Case] = &[
    Case::kernel("grid.three-dimensions", "Thread and block indices on all three axes", COORDINATES, |_| {
        coordinates([3, 4, 2], [8, 4, 4])
    }),
    Case::kernel("grid.odd-blocks", "Blocks that end part way through a wavefront", COORDINATES, |_| {
        coordinates([2, 3, 2], [7, 5, 3])
    }),
    Case::kernel("grid.largest-block", "Blocks of 1024 threads", COORDINATES, |_| coordinates([2, 1, 1], [1024, 1, 1])),
    Case::kernel("grid.many-blocks", "Several blocks for each compute unit of any GPU", COORDINATES, |_| {
        coordinates([2048, 1, 1], [3, 1, 1])
    }),
    Case::kernel(
        "grid.ragged",
        "Threads past the edges of an image write nothing",
        "KERNEL(u32* out, int width, int height) {
            int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
            if (x < width && y < height) out[y * width + x] = y * 1000 + x;
        }",
        |_| {
            let expected = (0..19_u32).flat_map(|y| (0..37).map(move |x| y * 1000 + x));
            Plan::new([3, 3, 1], [16, 8, 1]).output(expected).count(37).count(19)
        },
    ),
];
