extern "C" __global__ void support_empty() {}

// Two of these give different results in the two orders.
extern "C" __global__ void support_affine(u32* values, u32 factor, u32 offset, int n) {
    int i = thread_index();
    if (i < n) values[i] = values[i] * factor + offset;
}

// Column-major C = A B, for n a multiple of 16, in blocks of 16 x 16 threads.
extern "C" __global__ void support_gemm(const float* a, const float* b, float* c, int n) {
    __shared__ float tile_a[16][16], tile_b[16][16];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.x * 16 + x, column = blockIdx.y * 16 + y;
    float sum = 0;
    for (int start = 0; start < n; start += 16) {
        tile_a[y][x] = a[(start + y) * n + row];
        tile_b[y][x] = b[column * n + start + x];
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += tile_a[k][x] * tile_b[y][k];
        __syncthreads();
    }
    c[column * n + row] = sum;
}

struct alignas(16) LinkWords { u32 words[4]; };

// One of the two is at the far end of a link.
extern "C" __global__ void link_copy(const LinkWords* from, LinkWords* to) {
    to[thread_index()] = from[thread_index()];
}
