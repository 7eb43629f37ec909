#ifdef __CUDACC_RTC__
struct bf16 {
    u16 bits;
    __device__ explicit bf16(float value) { asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
    __device__ explicit operator float() const { return __uint_as_float(u32(bits) << 16); }
};
DEVICE bf16 operator+(bf16 a, bf16 b) { return bf16(float(a) + float(b)); }
DEVICE bf16 operator*(bf16 a, bf16 b) { return bf16(float(a) * float(b)); }
#else
typedef hip_bfloat16 bf16;
#endif
