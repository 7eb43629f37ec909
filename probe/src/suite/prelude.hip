// One spelling for what HIP and CUDA spell differently. It includes nothing, since a node may have no headers.
// WAVE, the target's wavefront size, is defined before this file.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define DEVICE static __device__ inline

DEVICE int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Writes the values, converted to T, as one row of a table.
template <class T, class... Values> DEVICE void put(T* table, int row, Values... values) {
    T* cell = table + row * int(sizeof...(values));
    ((*cell++ = T(values)), ...);
}

#ifdef __CUDACC_RTC__
template <class T> DEVICE T shuffle_xor(T value, int mask) { return __shfl_xor_sync(~0u, value, mask); }
template <class T> DEVICE T shuffle(T value, int lane) { return __shfl_sync(~0u, value, lane); }
template <class T> DEVICE T shuffle_up(T value, int lanes) { return __shfl_up_sync(~0u, value, lanes); }
template <class T> DEVICE T shuffle_down(T value, int lanes) { return __shfl_down_sync(~0u, value, lanes); }
DEVICE u64 lanes_voting(bool vote) { return __ballot_sync(~0u, vote); }
DEVICE bool any_lane(bool vote) { return __any_sync(~0u, vote); }
DEVICE bool all_lanes(bool vote) { return __all_sync(~0u, vote); }
#else
template <class T> DEVICE T shuffle_xor(T value, int mask) { return __shfl_xor(value, mask); }
template <class T> DEVICE T shuffle(T value, int lane) { return __shfl(value, lane); }
template <class T> DEVICE T shuffle_up(T value, int lanes) { return __shfl_up(value, lanes); }
template <class T> DEVICE T shuffle_down(T value, int lanes) { return __shfl_down(value, lanes); }
DEVICE u64 lanes_voting(bool vote) { return __ballot(vote); }
DEVICE bool any_lane(bool vote) { return __any(vote); }
DEVICE bool all_lanes(bool vote) { return __all(vote); }
#endif
