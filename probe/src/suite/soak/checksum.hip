// Adds up a square matrix of whole numbers, each times an odd weight of its row and one of its column, so that no
// single wrong element leaves the sum as it was. Each workgroup takes one column.
KERNEL(const float4* matrix, u32 side, float slack, u32* checksum) {
    const float4* column = matrix + u64(blockIdx.x) * (side / 4);
    u32 sum = 0;
    auto add = [&](float element, u32 row) {
        float whole = rintf(element);
        u32 is_whole = fabsf(element - whole) <= slack;
        sum += (is_whole ? u32(int(whole)) : __float_as_uint(element)) * (mix(row) | 1);
    };
    #pragma unroll 4
    for (u32 at = threadIdx.x; at < side / 4; at += blockDim.x) {
        float4 four = column[at];
        add(four.x, 4 * at), add(four.y, 4 * at + 1), add(four.z, 4 * at + 2), add(four.w, 4 * at + 3);
    }
    sum = sum_over_wave(sum) * (mix(~blockIdx.x) | 1);
    if (threadIdx.x % WAVE == 0) atomicAdd(checksum, sum);
}
