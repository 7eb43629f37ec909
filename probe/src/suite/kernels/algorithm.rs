//! Small versions of the kernels that training jobs are made of.

use crate::suite::harness::{Case, Plan, Tolerance};

pub const CASES: &[Case] = &[
    Case::kernel(
        "algorithm.reduce",
        "A tree reduction in static LDS",
        "KERNEL(const u32* in, u32* out) {
            __shared__ u32 sums[256];
            sums[threadIdx.x] = in[thread_index()];
            for (int half = 128; half; half /= 2) {
                __syncthreads();
                if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
            }
            if (threadIdx.x == 0) out[blockIdx.x] = sums[0];
        }",
        |setup| {
            let values = setup.random.uniform::<u32>(512, 0.0..1e6);
            let expected = values.chunks(256).map(|block| block.iter().sum::<u32>());
            Plan::new([2, 1, 1], [256, 1, 1]).input(&values).output(expected)
        },
    ),
    Case::kernel(
        "algorithm.scan",
        "A prefix sum by shuffles within wavefronts and LDS between them",
        "KERNEL(const u32* in, u32* out) {
            __shared__ u32 totals[256 / WAVE];
            int lane = threadIdx.x % WAVE, wave = threadIdx.x / WAVE;
            u32 sum = in[thread_index()];
            for (int step = 1; step < WAVE; step *= 2) {
                u32 below = shuffle_up(sum, step);
                if (lane >= step) sum += below;
            }
            if (lane == WAVE - 1) totals[wave] = sum;
            __syncthreads();
            for (int earlier = 0; earlier < wave; earlier++) sum += totals[earlier];
            out[thread_index()] = sum;
        }",
        |setup| {
            let values = setup.random.uniform::<u32>(512, 0.0..1e6);
            let expected = values.chunks(256).flat_map(|block| (0..256).map(|last| block[..=last].iter().sum::<u32>()));
            Plan::new([2, 1, 1], [256, 1, 1]).input(&values).output(expected)
        },
    ),
    Case::kernel(
        "algorithm.sort",
        "A bitonic sort in LDS",
        "KERNEL(const int* in, int* out) {
            __shared__ int keys[256];
            int i = threadIdx.x, key = in[i];
            for (int run = 2; run <= blockDim.x; run *= 2) {
                for (int gap = run / 2; gap; gap /= 2) {
                    keys[i] = key;
                    __syncthreads();
                    int other = keys[i ^ gap];
                    if ((other < key) == (!(i & run) == !(i & gap))) key = other;
                    __syncthreads();
                }
            }
            out[i] = key;
        }",
        |setup| {
            let mut keys = setup.random.bits::<i32>(256);
            let plan = Plan::new([1, 1, 1], [256, 1, 1]).input(&keys);
            keys.sort_unstable();
            plan.output(keys)
        },
    ),
    Case::kernel(
        "algorithm.softmax",
        "Softmax across a wavefront, on inputs that overflow unless the largest is subtracted",
        "KERNEL(const float* in, float* out) {
            float x = in[thread_index()], largest = x;
            for (int mask = WAVE / 2; mask; mask /= 2) largest = fmaxf(largest, shuffle_xor(largest, mask));
            float weight = expf(x - largest), total = weight;
            for (int mask = WAVE / 2; mask; mask /= 2) total += shuffle_xor(total, mask);
            out[thread_index()] = weight / total;
        }",
        |setup| {
            // Within a factor of two, so that the subtraction is exact.
            let values = setup.random.uniform::<f32>(256, 100.0..108.0);
            let weights: Vec<f64> = values.iter().map(|&x| f64::from(x).exp()).collect();
            let expected =
                weights.chunks(setup.wave).flat_map(|row| row.iter().map(|weight| weight / row.iter().sum::<f64>()));
            Plan::threads(256).input(&values).output_near::<f32>(expected)
        },
    )
    .within(Tolerance::Ulps(20.0), "Twice 3 ULP from expf and 7 roundings, doubled where a ULP changes size"),
    Case::kernel(
        "algorithm.gemm",
        "A tiled matrix product whose sides are no multiple of a tile",
        "KERNEL(const float* a, const float* b, float* c, int n) {
            __shared__ float tile_a[16][16], tile_b[16][16];
            int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * 16 + x, row = blockIdx.y * 16 + y;
            float sum = 0;
            for (int start = 0; start < n; start += 16) {
                tile_a[y][x] = row < n && start + x < n ? a[row * n + start + x] : 0;
                tile_b[y][x] = column < n && start + y < n ? b[(start + y) * n + column] : 0;
                __syncthreads();
                for (int k = 0; k < 16; k++) sum += tile_a[y][k] * tile_b[k][x];
                __syncthreads();
            }
            if (row < n && column < n) c[row * n + column] = sum;
        }",
        |setup| {
            let n = 40;
            let (a, b) = (setup.random.uniform::<f32>(n * n, -1.0..1.0), setup.random.uniform::<f32>(n * n, -1.0..1.0));
            let element = |at: usize| (0..n).map(|k| f64::from(a[at / n * n + k]) * f64::from(b[k * n + at % n])).sum();
            Plan::new([3, 3, 1], [16, 16, 1]).input(&a).input(&b).output_near::<f32>((0..n * n).map(element)).count(n)
        },
    )
    .within(Tolerance::Absolute(1e-4), "A sum of n products below 1 is within n² × 2⁻²⁴ in any order, fused or not"),
];
