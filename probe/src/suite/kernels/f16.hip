#ifdef __CUDACC_RTC__
struct f16 {
    u16 bits;
    __device__ explicit f16(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
    __device__ explicit operator float() const {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
};
struct f16x2 { u32 bits; };
DEVICE f16 operator+(f16 a, f16 b) { asm("add.rn.f16 %0, %0, %1;" : "+h"(a.bits) : "h"(b.bits)); return a; }
DEVICE f16 operator*(f16 a, f16 b) { asm("mul.rn.f16 %0, %0, %1;" : "+h"(a.bits) : "h"(b.bits)); return a; }
DEVICE f16x2 operator+(f16x2 a, f16x2 b) { asm("add.rn.f16x2 %0, %0, %1;" : "+r"(a.bits) : "r"(b.bits)); return a; }
DEVICE f16x2 operator*(f16x2 a, f16x2 b) { asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a.bits) : "r"(b.bits)); return a; }
DEVICE f16 fused(f16 a, f16 b, f16 c) {
    asm("fma.rn.f16 %0, %0, %1, %2;" : "+h"(a.bits) : "h"(b.bits), "h"(c.bits));
    return a;
}
#else
typedef _Float16 f16;
typedef _Float16 f16x2 __attribute__((ext_vector_type(2)));
DEVICE f16 fused(f16 a, f16 b, f16 c) { return __builtin_fmaf16(a, b, c); }
#endif
