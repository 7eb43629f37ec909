// Conversions of the first byte of a word, and to the first two. The target decides which formats these are.
#ifdef __CUDACC_RTC__
#define CONVERSIONS(format) \
    DEVICE float from_##format(u32 code) { \
        float value; \
        asm("{ .reg .b32 pair; .reg .b16 low, high; cvt.rn.f16x2." #format "x2 pair, %1;" \
            "mov.b32 {low, high}, pair; cvt.f32.f16 %0, low; }" : "=f"(value) : "h"(u16(code))); \
        return value; \
    } \
    DEVICE u16 to_##format(float first, float second) { \
        u16 codes; \
        asm("cvt.rn.satfinite." #format "x2.f32 %0, %2, %1;" : "=h"(codes) : "f"(first), "f"(second)); \
        return codes; \
    }
CONVERSIONS(e4m3)
CONVERSIONS(e5m2)
#else
DEVICE float from_e4m3(u32 code) { return __builtin_amdgcn_cvt_f32_fp8(code, 0); }
DEVICE float from_e5m2(u32 code) { return __builtin_amdgcn_cvt_f32_bf8(code, 0); }
DEVICE u16 to_e4m3(float first, float second) { return __builtin_amdgcn_cvt_pk_fp8_f32(first, second, 0, false); }
DEVICE u16 to_e5m2(float first, float second) { return __builtin_amdgcn_cvt_pk_bf8_f32(first, second, 0, false); }
#endif
