//! A compute unit's own memories.

use super::{case, survey, trial::Chain};
use crate::suite::harness::Case;

/// As in the kernel.
const REGISTERS: usize = 224;

pub const CASES: &[Case] = &[
    case(
        "chip.lds",
        "The most LDS that a workgroup may have holds a pattern that another wave wrote",
        on_every_simd!(
            "#if defined(__CUDACC_RTC__)
            constexpr u32 CELLS = 48 * 64;
            #elif defined(__gfx950__)
            constexpr u32 CELLS = 160 * 64;
            #else
            constexpr u32 CELLS = 64 * 64;
            #endif
            DEVICE u32 work(Chain lane, Chain wave, u32 rounds, const u32*) {
                __shared__ uint4 cells[CELLS];
                u32 wrong = 0, salt = wave.next();
                #pragma unroll 1
                for (u32 round = 0; round < rounds; round++, salt = ~salt) {
                    #pragma unroll 1
                    for (u32 at = threadIdx.x; at < CELLS; at += 4 * WAVE) {
                        u32 word = at * 0x9e3779b9u ^ salt;
                        cells[at] = make_uint4(word, ~word, ~word, word);
                    }
                    __syncthreads();
                    #pragma unroll 1
                    for (u32 at = 4 * WAVE - 1 - threadIdx.x; at < CELLS; at += 4 * WAVE) {
                        u32 word = at * 0x9e3779b9u ^ salt;
                        uint4 cell = cells[at];
                        wrong |= (cell.x ^ word) | (cell.y ^ ~word) | (cell.z ^ ~word) | (cell.w ^ word);
                    }
                    __syncthreads();
                }
                lane.fold(wrong);
                return lane.state;
            }"
        ),
        |context| survey::run(context, |trial| trial.each_lane(|lane, _| lane.fold([0]))),
    ),
    case(
        "chip.registers",
        "Each lane keeps 224 values in its registers while they change",
        on_every_simd!(
            "constexpr int REGISTERS = 224;
            DEVICE u32 work(Chain lane, Chain wave, u32 rounds, const u32*) {
                u32 held[REGISTERS], step = lane.next();
                #pragma unroll
                for (int at = 0; at < REGISTERS; at++) {
                    held[at] = at == 0 ? lane.next() : held[at - 1] + step;
                    keep_in_register(held[at]);
                }
                #pragma unroll 1
                for (u32 round = 0; round < rounds; round++) {
                    u32 salt = wave.next();
                    #pragma unroll
                    for (int at = 0; at < REGISTERS; at++) held[at] += held[(at + 1) % REGISTERS] ^ salt;
                }
                u32 answer = 0;
                #pragma unroll
                for (int at = 0; at < REGISTERS; at++) answer = (answer << 1 | answer >> 31) ^ held[at];
                return answer;
            }"
        ),
        |context| {
            survey::run(context, |trial| {
                trial.each_lane(|lane, wave| registers(lane, wave, trial.rounds))
            })
        },
    ),
];

fn registers(lane: &mut Chain, wave: &mut Chain, rounds: u32) {
    let (step, first) = (lane.next(), lane.next());
    let mut held: [u32; REGISTERS] =
        std::array::from_fn(|at| first.wrapping_add(step.wrapping_mul(at as u32)));
    for _ in 0..rounds {
        let salt = wave.next();
        for at in 0..REGISTERS {
            held[at] = held[at].wrapping_add(held[(at + 1) % REGISTERS] ^ salt);
        }
    }
    lane.0 = held
        .iter()
        .fold(0, |answer, value| answer.rotate_left(1) ^ value);
}
