// Every wave does the same work, and adds its answer to the tally of the SIMD that it ran on.

// A place is a die, an engine, an array, a CU or WGP, and a SIMD, in 4, 3, 1, 4 and 2 bits. On CUDA it is an SM.
constexpr u32 PLACES = 1 << 14;

#ifdef __CUDACC_RTC__
DEVICE u32 place() {
    u32 sm;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
    return sm % PLACES;
}
DEVICE void keep_in_register(u32& value) { asm volatile("" : "+r"(value)); }
#else
DEVICE u32 place() {
    constexpr int whole = 0xf800, hw_id = 4, xcc_id = 20, hw_id1 = 23;
#if WAVE == 32
    u32 id = __builtin_amdgcn_s_getreg(whole | hw_id1);
#ifdef __GFX10__
    u32 engine = id >> 18 & 3;
#else
    u32 engine = id >> 18 & 7;
#endif
    return engine << 7 | (id >> 16 & 1) << 6 | (id >> 8 & 63);
#else
    u32 id = __builtin_amdgcn_s_getreg(whole | hw_id), die = 0, engine = id >> 13 & 3;
#if defined(__gfx908__) || defined(__gfx90a__)
    engine = id >> 13 & 7;
#elif defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__)
    die = __builtin_amdgcn_s_getreg(whole | xcc_id) & 15;
#endif
    return die << 10 | engine << 7 | (id >> 8 & 31) << 2 | (id >> 4 & 3);
#endif
}
DEVICE void keep_in_register(u32& value) { asm volatile("" : "+v"(value)); }
#endif

// One word is both the source of operands and the digest of results, so an error spoils all that follows it.
struct Chain {
    u32 state;
    __device__ u32 next() { return state = mix(state); }
    __device__ void fold(u32 result) { state = mix(state ^ result); }
    __device__ void fold(float result) { fold(__float_as_uint(result)); }
    __device__ void fold(double result) {
        fold(u32(__double2loint(result)));
        fold(u32(__double2hiint(result)));
    }
};

// A lane's answer, given its own chain and one that is the same for the whole wave.
DEVICE u32 work(Chain lane, Chain wave, u32 rounds, const u32* input);

#ifndef __CUDACC_RTC__
// Small workgroups leave each wave the most registers.
KERNEL(u32, u32, const u32*, u64*) __attribute__((amdgpu_flat_work_group_size(1, 4 * WAVE)));
#endif

KERNEL(u32 seed, u32 rounds, const u32* input, u64* tallies) {
    u32 before = place(), own_seed = seed + threadIdx.x % WAVE;
    keep_in_register(own_seed);
    u32 answer = sum_over_wave(work(Chain{own_seed}, Chain{~seed}, rounds, input));
    keep_in_register(answer);
    // The place is in the address, which a wrong vector unit has no part in. A wave that was moved has a tally apart.
    u64* tally = tallies + 2 * (place() == before ? before : PLACES);
    if (threadIdx.x % WAVE == 0) {
        atomicAdd(tally, 1ull);
        atomicAdd(tally + 1, u64(answer));
    }
}
