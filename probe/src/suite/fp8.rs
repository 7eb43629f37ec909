//! 8-bit floats, in the target's own formats: FNUZ on gfx942, and OCP's elsewhere.

use super::{
    chip::matrix::{self, hash_single, on_every_matrix_core},
    harness::{
        Body, Case, Feature, Plan,
        fp8::{self, Format},
    },
};

pub const CASES: &[Case] = &[
    case(
        "fp8.widen",
        "Each of the 256 codes of E4M3 and E5M2 has its value in single precision",
        Body::Kernel {
            source: concat!(
                include_str!("fp8.hip"),
                "KERNEL(const u8* codes, float* out) {
                    int i = thread_index();
                    put(out, i, from_e4m3(codes[i]), from_e5m2(codes[i]));
                }"
            ),
            plan: |setup| {
                let formats = [Format::e4m3(&setup.target), Format::e5m2(&setup.target)];
                let codes: Vec<u8> = (0..=255).collect();
                let values = codes
                    .iter()
                    .flat_map(|&code| formats.map(|format| format.value(code)));
                Plan::threads(256).input(&codes).output(values)
            },
        },
    ),
    case(
        "fp8.narrow",
        "Conversion rounds to nearest even, at and beside every tie of E4M3 and E5M2",
        Body::Kernel {
            source: concat!(
                include_str!("fp8.hip"),
                "KERNEL(const float* x, const float* y, u16* from_x, u16* from_y) {
                    int i = thread_index();
                    from_x[i] = to_e4m3(x[i], -x[i]);
                    from_y[i] = to_e5m2(y[i], -y[i]);
                }"
            ),
            plan: |setup| {
                let (x, from_x) = around_ties(Format::e4m3(&setup.target));
                let (y, from_y) = around_ties(Format::e5m2(&setup.target));
                Plan::threads(x.len())
                    .input(&x)
                    .input(&y)
                    .output(from_x)
                    .output(from_y)
            },
        },
    ),
    case(
        "fp8.matrix-e4m3",
        "Products in E4M3 on the matrix cores of every SIMD",
        Body::Driven {
            source: on_every_matrix_core!(
                r#"#if defined(__CUDACC_RTC__)
                return products<1, float>(rounds, input, MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32", float, "+f"));
                #elif WAVE == 64
                return products<1, float, long>(rounds, input, MFMA(f32_16x16x32_fp8_fp8));
                #else
                return products<1, float, Vector<int, 2>>(rounds, input, WMMA(f32_16x16x16_fp8_fp8_w32_gfx12(a, b, c)));
                #endif"#
            ),
            drive: |context| {
                let format = Format::e4m3(context.target);
                matrix::run(context, [15, 7], |x| format.whole(x), hash_single)
            },
        },
    ),
    case(
        "fp8.matrix-e5m2",
        "Products in E5M2 on the matrix cores of every SIMD",
        Body::Driven {
            source: on_every_matrix_core!(
                r#"#if defined(__CUDACC_RTC__)
                return products<1, float>(rounds, input, MMA("m16n8k32.row.col.f32.e5m2.e5m2.f32", float, "+f"));
                #elif WAVE == 64
                return products<1, float, long>(rounds, input, MFMA(f32_16x16x32_bf8_bf8));
                #else
                return products<1, float, Vector<int, 2>>(rounds, input, WMMA(f32_16x16x16_bf8_bf8_w32_gfx12(a, b, c)));
                #endif"#
            ),
            drive: |context| {
                let format = Format::e5m2(context.target);
                matrix::run(context, [8, 8], |x| format.whole(x), hash_single)
            },
        },
    ),
];

const fn case(name: &'static str, about: &'static str, body: Body) -> Case {
    Case::new(name, about, body)
        .since(2)
        .needs(&[Feature::Fp8])
        .unless(fp8::lacking)
}

/// 512 values, each with the codes that it and its negative round to.
fn around_ties(format: Format) -> (Vec<f32>, Vec<u16>) {
    let between = |below: u8| {
        let above = below + 1;
        let tie = format.value(below).midpoint(format.value(above));
        [
            (tie.next_down(), below),
            (tie, above & !1),
            (tie.next_up(), above),
            (format.value(above), above),
        ]
    };
    (0..128)
        .flat_map(|code| between(code % format.largest()))
        .map(|(value, code)| (value, u16::from_le_bytes([code, format.negated(code)])))
        .unzip()
}
