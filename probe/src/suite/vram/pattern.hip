// One step of a march through memory. Each 16-byte cell has a pattern that follows from its number, so two addresses
// that reach one cell are caught. A step may check that the cells hold their pattern, and may then write its inverse.

constexpr u32 THREADS = 256, IN_FLIGHT = 4, TURNS = 4;
constexpr u64 LISTED = 8, MOST_COUNTED = 4096;

struct Findings {
    u64 tiles_done, wrong_words;
    struct { u64 word, bits; } listed[LISTED];
};

DEVICE ulonglong2 pattern(u64 cell, u64 seed, u64 flip) {
    u64 word = (cell + seed) * 0x9e3779b97f4a7c15;
    word ^= word >> 32;
    return make_ulonglong2(word ^ flip, (word << 32 | word >> 32) ^ ~flip);
}

DEVICE void report(Findings* findings, u64 word, u64 bits) {
    // Past the limit, a memory that is all wrong would spend minutes on one counter.
    if (bits == 0 || *(volatile u64*)&findings->wrong_words >= MOST_COUNTED) return;
    u64 slot = atomicAdd(&findings->wrong_words, 1ull);
    if (slot < LISTED) findings->listed[slot].word = word, findings->listed[slot].bits = bits;
}

KERNEL(ulonglong2* cells, u64 first, u64 seed, u64 flip, u32 checks, u32 writes, Findings* findings) {
    #pragma unroll 1
    for (u32 turn = 0; turn < TURNS; turn++) {
        u32 start = (blockIdx.x * TURNS + turn) * IN_FLIGHT * THREADS + threadIdx.x;
        ulonglong2 found[IN_FLIGHT];
        #pragma unroll
        for (u32 at = 0; at < IN_FLIGHT; at++) {
            if (checks) found[at] = cells[start + at * THREADS];
        }
        #pragma unroll
        for (u32 at = 0; at < IN_FLIGHT; at++) {
            u64 cell = first + start + at * THREADS;
            ulonglong2 expected = pattern(cell, seed, flip);
            if (writes) cells[start + at * THREADS] = make_ulonglong2(~expected.x, ~expected.y);
            if (checks && (found[at].x != expected.x || found[at].y != expected.y)) {
                report(findings, 2 * cell, found[at].x ^ expected.x);
                report(findings, 2 * cell + 1, found[at].y ^ expected.y);
            }
        }
    }
    if (threadIdx.x == 0) atomicAdd(&findings->tiles_done, 1ull);
}
