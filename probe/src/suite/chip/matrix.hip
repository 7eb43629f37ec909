// In each round a wave multiplies A (16 x 32, by rows) and B (32 x 16, by columns), which follow each other in the
// input. Its answer is the sum of a hash of each element, so it does not matter which lane is left with which.

DEVICE u32 hash(int element) { return mix(element); }
// Adding zero takes the sign from a zero.
DEVICE u32 hash(double element) { return mix(__double2hiint(element + 0.0) ^ mix(__double2loint(element))); }
DEVICE u32 hash(float element) {
#if WAVE == 32 && !defined(__CUDACC_RTC__)
    // WMMA can be off in the last place even where the sum is a whole number.
    element = rintf(element);
#endif
    return mix(__float_as_uint(element + 0.0f));
}

#ifdef __CUDACC_RTC__
#define MMA(shape, Sum, sum) [](Sum* d, u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) { \
    asm volatile("mma.sync.aligned." shape " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : sum(d[0]), sum(d[1]), sum(d[2]), sum(d[3]) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1)); }

// An instruction takes eight words of each of 16 rows and 8 columns.
template <int ELEMENT_BYTES, class Sum, class Instruction>
DEVICE u32 products(u32 rounds, const u32* input, Instruction multiply_add) {
    constexpr int ROW = 8 * ELEMENT_BYTES;
    u32 lane = threadIdx.x % WAVE, answer = 0;
    for (u32 tile = 0; tile < 2 * rounds; tile++) {
        const u32* a = input + (tile / 2 * 32 + lane / 4) * ROW + lane % 4;
        const u32* b = a + (16 + tile % 2 * 8) * ROW;
        Sum sums[4] = {};
        for (int k = 0; k < ROW; k += 8) {
            multiply_add(sums, a[k], a[8 * ROW + k], a[k + 4], a[8 * ROW + k + 4], b[k], b[k + 4]);
        }
        for (Sum sum : sums) answer += hash(sum);
    }
    return answer;
}
#else
template <class T, int COUNT> using Vector = T __attribute__((ext_vector_type(COUNT)));
#define MFMA(name) [](auto a, auto b, auto c) { return __builtin_amdgcn_mfma_##name(a, b, c, 0, 0, 0); }
#define WMMA(call) [](auto a, auto b, auto c) { return __builtin_amdgcn_wmma_##call; }

// A lane gives each instruction a `Part` of one row and of one column.
template <int ELEMENT_BYTES, class Sum, class Part, class Instruction>
DEVICE u32 products(u32 rounds, const u32* input, Instruction multiply_add) {
    constexpr int ROW = 32 * ELEMENT_BYTES / sizeof(Part), RESULTS = 256 / WAVE;
    // On gfx11 the upper lanes repeat the lower.
    constexpr int STEP = sizeof(Part) == 16 * ELEMENT_BYTES ? 1 : WAVE / 16;
    u32 lane = threadIdx.x % WAVE, answer = 0;
    #pragma unroll 1
    for (u32 round = 0; round < rounds; round++) {
        const Part* a = reinterpret_cast<const Part*>(input) + (round * 32 + lane % 16) * ROW + lane / 16 % STEP;
        Vector<Sum, RESULTS> sums = 0;
        for (int k = 0; k < ROW; k += STEP) sums = multiply_add(a[k], a[16 * ROW + k], sums);
        for (int at = 0; at < RESULTS; at++) answer += hash(sums[at]);
    }
    return answer;
}
#endif
