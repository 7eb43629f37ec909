//! Exchanges between the lanes of a wavefront, at the device's own width.

use super::elementwise::N;
use crate::suite::harness::{Case, Plan};

pub const CASES: &[Case] = &[
    Case::kernel(
        "wave.size",
        "The compiler's wavefront size and the number of lanes that vote are the device's",
        "KERNEL(const u32* yes, u32* out) {
            int i = thread_index();
            put(out, i, int(warpSize), __popcll(lanes_voting(yes[i])));
        }",
        |setup| {
            Plan::threads(64)
                .input(&[1_u32; 64])
                .output([setup.wave as u32; 128])
        },
    ),
    Case::kernel(
        "wave.shuffle-xor",
        "A butterfly of shuffles sums a wavefront",
        "KERNEL(const u32* in, u32* out) {
            u32 sum = in[thread_index()];
            for (int mask = WAVE / 2; mask; mask /= 2) sum += shuffle_xor(sum, mask);
            out[thread_index()] = sum;
        }",
        |setup| {
            let values = setup.random.uniform::<u32>(128, 0.0..1e6);
            let expected = values
                .chunks(setup.wave)
                .flat_map(|wave| vec![wave.iter().sum::<u32>(); wave.len()]);
            Plan::threads(128).input(&values).output(expected)
        },
    ),
    Case::kernel(
        "wave.shuffle",
        "Each lane reads a 64-bit value from any other, and all read from the last",
        "KERNEL(const u64* in, u64* out) {
            int i = thread_index();
            put(out, i, shuffle(in[i], in[i] % WAVE), shuffle(in[i], WAVE - 1));
        }",
        |setup| {
            let (values, lanes) = (setup.random.bits::<u64>(N), setup.wave);
            let expected = values.chunks(lanes).flat_map(|wave| {
                wave.iter()
                    .flat_map(|&value| [wave[value as usize % lanes], wave[lanes - 1]])
            });
            Plan::threads(N).input(&values).output(expected)
        },
    ),
    Case::kernel(
        "wave.shuffle-shift",
        "Values move up and down, and a lane with no source keeps its own",
        "KERNEL(const float* in, float* out) {
            int i = thread_index();
            put(out, i, shuffle_up(in[i], 3), shuffle_down(in[i], 17));
        }",
        |setup| {
            let values = setup.random.uniform::<f32>(N, -9.0..9.0);
            let expected = values.chunks(setup.wave).flat_map(|wave| {
                (0..wave.len()).flat_map(|lane| {
                    [lane.wrapping_sub(3), lane + 17]
                        .map(|from| *wave.get(from).unwrap_or(&wave[lane]))
                })
            });
            Plan::threads(N).input(&values).output(expected)
        },
    ),
    Case::kernel(
        "wave.ballot",
        "A ballot has each lane's vote in its place",
        "KERNEL(const u32* in, u64* out) { out[thread_index()] = lanes_voting(in[thread_index()] & 1); }",
        |setup| {
            let values = setup.random.bits::<u32>(N);
            let votes = |wave: &[u32]| {
                wave.iter()
                    .rfold(0, |votes, value| votes << 1 | u64::from(value & 1))
            };
            Plan::threads(N).input(&values).output(
                values
                    .chunks(setup.wave)
                    .flat_map(|wave| vec![votes(wave); wave.len()]),
            )
        },
    ),
    Case::kernel(
        "wave.vote",
        "Any and all notice a single lane",
        "KERNEL(const u32* in, u32* out) {
            int i = thread_index();
            put(out, i, any_lane(in[i] != 0), all_lanes(in[i] != 1));
        }",
        |setup| {
            let mut values = [0_u32; N];
            (values[63], values[64], values[160]) = (1, 2, 1);
            let verdicts = |wave: &[u32]| {
                [wave.iter().any(|&value| value != 0), !wave.contains(&1)].map(u32::from)
            };
            Plan::threads(N).input(&values).output(
                values
                    .chunks(setup.wave)
                    .flat_map(|wave| verdicts(wave).repeat(wave.len())),
            )
        },
    ),
];
