//! What measurements say.

use super::measurement::Measurement;

/// A smaller product is too brief to show a GPU's peak.
const PEAK_SIZE: u32 = 1024;

/// `n<size>` for the first size from which the GPU wins with its copies counted, else `not-observed-through-n<last>`.
///
/// A win that the CPU takes back at a larger size was a stall of the CPU, and does not count.
pub fn label(measurements: &[Measurement]) -> String {
    let compared = || {
        measurements
            .iter()
            .rev()
            .filter(|measured| measured.cpu.is_some())
    };
    match compared()
        .take_while(|measured| wins_by(measured, 1))
        .last()
    {
        Some(first) => format!("n{}", first.n),
        None => format!(
            "not-observed-through-n{}",
            compared().next().map_or(0, |last| last.n)
        ),
    }
}

/// Whether the GPU has won twice running, the second time at twice the CPU's speed.
pub fn answer_is_clear(measurements: &[Measurement]) -> bool {
    match measurements {
        [.., last] if last.cpu.is_none() => true,
        [.., previous, last] => wins_by(previous, 1) && wins_by(last, 2),
        _ => false,
    }
}

pub fn peak_mflops(measurements: &[Measurement]) -> Option<u64> {
    let rate = |measured: &Measurement| {
        u64::from(measured.n)
            .checked_pow(3)?
            .checked_mul(2000)?
            .checked_div(measured.gpu_resident.median_ns)
    };
    measurements
        .iter()
        .filter(|measured| measured.n >= PEAK_SIZE)
        .filter_map(rate)
        .max()
}

fn wins_by(measured: &Measurement, factor: u64) -> bool {
    measured.cpu.is_some_and(|cpu| {
        measured.gpu_with_copies.median_ns.saturating_mul(factor) < cpu.median_ns
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::crossover::{SIZES, Timing};

    /// Pairs of CPU and GPU times, where 0 stands for a CPU that was not timed.
    fn curve(times: &[(u64, u64)]) -> Vec<Measurement> {
        let timing = |median_ns| Timing {
            median_ns,
            spread_ns: 0,
            samples: 5,
        };
        let measurement = |(&(cpu, gpu), n): (&(u64, u64), u32)| Measurement {
            n,
            cpu: (cpu > 0).then(|| timing(cpu)),
            gpu_with_copies: timing(gpu),
            gpu_resident: timing(1),
            max_abs_error: 0.0,
        };
        times.iter().zip(SIZES).map(measurement).collect()
    }

    #[test]
    fn the_label_is_the_first_lasting_win_with_copies_counted() {
        assert_eq!(
            label(&curve(&[(1, 9), (8, 9), (64, 10), (512, 20), (0, 40)])),
            "n64"
        );
        assert_eq!(label(&curve(&[(99, 9), (8, 9), (64, 10)])), "n64");
        assert_eq!(label(&curve(&[(1, 9), (9, 9)])), "not-observed-through-n32");
    }

    #[test]
    fn the_cpu_is_timed_until_the_gpu_has_won_twice() {
        assert!(!answer_is_clear(&curve(&[(1, 9), (99, 9)])));
        assert!(!answer_is_clear(&curve(&[(10, 9), (11, 9)])));
        assert!(answer_is_clear(&curve(&[(10, 9), (80, 9)])));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..<_>::default() })]

        /// The agent keeps a published label through a move to the next size.
        #[test]
        fn noise_of_a_quarter_moves_the_label_by_one_size_at_most(
            latency in 5_000..500_000_u64,
            noise in prop::array::uniform2(prop::array::uniform9((75..125_u64, 75..125_u64))),
        ) {
            let size = |noise: [(u64, u64); 9]| {
                let times = SIZES.map(u64::from).into_iter().zip(noise);
                let times = times.map(|(n, (cpu, gpu))| (n.pow(3) / 50 * cpu, (latency + n * n / 8) * gpu));
                label(&curve(&times.collect::<Vec<_>>()))[1..].parse::<u32>().unwrap()
            };
            let [first, second] = noise.map(size);
            prop_assert!(first.max(second) <= 2 * first.min(second));
        }
    }
}
