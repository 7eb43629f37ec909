//! The vector and scalar units. Operands have random signs and mantissas, and exponents near zero.

use half::{bf16, f16};

use super::{case, survey, trial::Chain};
use crate::suite::harness::Case;

/// The source of work that does the same in each round.
macro_rules! each_round {
    ($types:expr, $round:literal) => {
        on_every_simd!(
            $types,
            "DEVICE u32 work(Chain lane, Chain wave, u32 rounds, const u32*) {
                #pragma unroll 1
                for (u32 round = 0; round < rounds; round++) {",
            $round,
            "}
                return lane.state;
            }"
        )
    };
}

pub const CASES: &[Case] = &[
    case(
        "chip.int",
        "Integer products, quotients, shifts and bit counts, and the scalar unit",
        each_round!(
            "",
            "u32 a = lane.next(), b = lane.next();
            lane.fold(a * b + __umulhi(a, b));
            lane.fold(a / (b >> 16 | 1));
            lane.fold(a << (b & 31) ^ u32(int(b) >> (a & 31)));
            lane.fold(__popc(a) + (a < b ? a : b));
            lane.fold(wave.next());"
        ),
        |context| survey::run(context, |trial| trial.each_round(integers)),
    ),
    case(
        "chip.f16",
        "Sums, products and fused multiply-adds of halves",
        each_round!(
            include_str!("../kernels/f16.hip"),
            "auto next = [&] { return f16(__uint_as_float(lane.next() & 0x80ffe000 | 0x3f000000)); };
            f16 a = next(), b = next(), c = next();
            lane.fold(float(a + b));
            lane.fold(float(a * c));
            lane.fold(float(fused(a, b, c)));"
        ),
        |context| survey::run(context, |trial| trial.each_round(halves)),
    ),
    case(
        "chip.bf16",
        "Conversions, sums and products in bf16",
        each_round!(
            include_str!("../kernels/bf16.hip"),
            "auto next = [&] { return bf16(__uint_as_float(lane.next() & 0x83ffffff | 0x3c000000)); };
            bf16 a = next(), b = next();
            lane.fold(float(a + b));
            lane.fold(float(a * b));"
        ),
        |context| survey::run(context, |trial| trial.each_round(brain_floats)),
    ),
    case(
        "chip.f32",
        "Sums, products and fused multiply-adds in single precision",
        each_round!(
            "",
            "auto next = [&] { return __uint_as_float(lane.next() & 0x83ffffff | 0x3c000000); };
            float a = next(), b = next(), c = next();
            lane.fold(a + b);
            lane.fold(a * c);
            lane.fold(fmaf(a, b, c));"
        ),
        |context| survey::run(context, |trial| trial.each_round(singles)),
    ),
    case(
        "chip.f64",
        "Sums, products and fused multiply-adds in double precision",
        each_round!(
            "",
            "auto next = [&] {
                u32 high = lane.next() & 0x807fffff | 0x3f800000;
                return __hiloint2double(high, lane.next());
            };
            double a = next(), b = next(), c = next();
            lane.fold(a + b);
            lane.fold(a * c);
            lane.fold(fma(a, b, c));"
        ),
        |context| survey::run(context, |trial| trial.each_round(doubles)),
    ),
];

fn integers(lane: &mut Chain, wave: &mut Chain) {
    let (a, b) = (lane.next(), lane.next());
    let product = u64::from(a) * u64::from(b);
    lane.fold([
        (product as u32).wrapping_add((product >> 32) as u32),
        a / (b >> 16 | 1),
        a << (b & 31) ^ (b as i32 >> (a & 31)) as u32,
        a.count_ones().wrapping_add(a.min(b)),
        wave.next(),
    ]);
}

fn halves(lane: &mut Chain, _: &mut Chain) {
    // From a half to 2 in size, so that each unrounded result fits in `f32`.
    let [a, b, c] = [(); 3].map(|()| f32::from_bits(lane.next() & 0x80ff_e000 | 0x3f00_0000));
    lane.fold([a + b, a * c, a * b + c].map(|exact| f16::from_f32(exact).to_f32().to_bits()));
}

fn next_single(lane: &mut Chain) -> f32 {
    f32::from_bits(lane.next() & 0x83ff_ffff | 0x3c00_0000)
}

fn brain_floats(lane: &mut Chain, _: &mut Chain) {
    let [a, b] = [(); 2].map(|()| bf16::from_f32(next_single(lane)));
    lane.fold([a + b, a * b].map(|result| result.to_f32().to_bits()));
}

fn singles(lane: &mut Chain, _: &mut Chain) {
    let [a, b, c] = [(); 3].map(|()| next_single(lane));
    lane.fold([a + b, a * c, a.mul_add(b, c)].map(f32::to_bits));
}

fn doubles(lane: &mut Chain, _: &mut Chain) {
    let [a, b, c] = [(); 3].map(|()| {
        let high = lane.next() & 0x807f_ffff | 0x3f80_0000;
        f64::from_bits(u64::from(high) << 32 | u64::from(lane.next()))
    });
    for bits in [a + b, a * c, a.mul_add(b, c)].map(f64::to_bits) {
        lane.fold([bits as u32, (bits >> 32) as u32]);
    }
}
