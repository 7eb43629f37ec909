//! Compiles many kernels in one call, and finds the ones to blame when that fails.

use std::{fmt::Write, path::PathBuf};

use rocm_gpu::{Error, Result, Target};

use crate::suite::{PRELUDE, SUPPORT_KERNELS, harness::Case};

/// Source that builds, or fails to, by itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    /// Serves as the kernel's name and as its file name, so that a compiler's message shows who caused it.
    pub symbol: String,
    source: &'static str,
}

pub const SUPPORT: &str = "support_kernels";

impl Unit {
    pub fn of(case: &Case) -> Option<Self> {
        Some(Self {
            symbol: case.symbol(),
            source: case.source()?,
        })
    }

    pub fn support() -> Self {
        Self {
            symbol: SUPPORT.into(),
            source: SUPPORT_KERNELS,
        }
    }

    fn empty() -> Self {
        Self {
            symbol: "empty".into(),
            source: "KERNEL() {}",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Built {
    Code(PathBuf),
    /// The compiler refused this unit, with this message.
    Refused(String),
    /// The compiler died on this unit, though it works for the target.
    Fatal(Error),
    /// The compiler cannot build even an empty kernel for the target, or cannot be run.
    Impossible(Error),
}

/// One call of the compiler: the file of code, or the log of its refusal.
pub type Attempt = Result<std::result::Result<PathBuf, String>>;

pub fn source(units: &[Unit], target: &Target) -> String {
    let mut text = format!("#define WAVE {}\n{PRELUDE}", target.wave_size());
    for Unit { symbol, source } in units {
        let _ = write!(
            text,
            "\n#define KERNEL extern \"C\" __global__ void {symbol}\nnamespace in_{symbol} {{\n\
             #line 1 \"{symbol}\"\n{source}\n}}\n#undef KERNEL\n"
        );
    }
    text
}

/// Builds every unit with as few calls of `compile` as it can.
pub fn build(units: Vec<Unit>, compile: &mut dyn FnMut(&[Unit]) -> Attempt) -> Vec<(Unit, Built)> {
    let mut results = Vec::new();
    let mut pending = vec![units];
    let mut target_is_sound = false;
    while let Some(mut units) = pending.pop() {
        if units.is_empty() {
            continue;
        }
        let mut attempt = compile(&units);
        if let Ok(Err(log)) = &attempt {
            let blamed = take_blamed(&mut units, log);
            if !blamed.is_empty() {
                results.extend(blamed);
                pending.push(units);
                continue;
            }
        }
        let mut impossible = attempt
            .as_ref()
            .err()
            .filter(|error| error.is_inconclusive())
            .cloned();
        if !target_is_sound && impossible.is_none() && !matches!(attempt, Ok(Ok(_))) {
            impossible = match compile(&[Unit::empty()]) {
                Ok(result) => result.err().map(|log| Error::Wrong(first_error(&log))),
                Err(error) => Some(error),
            };
            target_is_sound = impossible.is_none();
        }
        let built = match (impossible, &mut attempt) {
            (Some(error), _) => Built::Impossible(error),
            (_, Ok(Ok(path))) => Built::Code(path.clone()),
            _ if units.len() > 1 => {
                let second_half = units.split_off(units.len() / 2);
                pending.extend([second_half, units]);
                continue;
            }
            (_, Ok(Err(log))) => Built::Refused(first_error(log)),
            (_, Err(error)) => Built::Fatal(error.clone()),
        };
        results.extend(units.into_iter().map(|unit| (unit, built.clone())));
    }
    results
}

fn take_blamed(units: &mut Vec<Unit>, log: &str) -> Vec<(Unit, Built)> {
    let complaint = |unit: &Unit| {
        let names_unit = |line: &str| {
            line.split(|c: char| c != '_' && !c.is_alphanumeric())
                .any(|w| w == unit.symbol)
        };
        errors(log).find(|line| names_unit(line)).map(shorten)
    };
    let blamed = units.extract_if(.., |unit| complaint(unit).is_some());
    blamed
        .map(|unit| {
            (
                unit.clone(),
                Built::Refused(complaint(&unit).unwrap_or_default()),
            )
        })
        .collect()
}

fn errors(log: &str) -> impl Iterator<Item = &str> {
    log.lines().filter(|line| line.contains("error:"))
}

fn first_error(log: &str) -> String {
    shorten(
        errors(log)
            .next()
            .unwrap_or(log.trim().lines().last().unwrap_or_default()),
    )
}

fn shorten(line: &str) -> String {
    line.trim().chars().take(240).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn units(sources: &[&'static str]) -> Vec<Unit> {
        sources
            .iter()
            .enumerate()
            .map(|(i, source)| Unit {
                symbol: format!("case_{i}"),
                source,
            })
            .collect()
    }

    /// Reports only its first complaint, as a compiler does with errors of different stages.
    fn compiler(batch: &[Unit]) -> Attempt {
        match batch
            .iter()
            .find(|unit| ["named", "silent", "fatal"].contains(&unit.source))
        {
            None => Ok(Ok("code".into())),
            Some(unit) if unit.source == "named" => {
                Ok(Err(format!("{}:1:2: error: no", unit.symbol)))
            }
            Some(unit) if unit.source == "silent" => Ok(Err("linking failed".into())),
            Some(_) => Err(Error::Crashed("signal 6".into())),
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..<_>::default() })]

        #[test]
        fn each_unit_gets_what_it_would_get_alone(
            sources in prop::collection::vec(prop::sample::select(vec!["ok", "ok", "named", "silent", "fatal"]), 0..24)
        ) {
            let results = build(units(&sources), &mut compiler);
            prop_assert_eq!(results.len(), sources.len());
            for (unit, built) in results {
                prop_assert!(matches!(
                    (unit.source, built),
                    ("ok", Built::Code(_)) | ("named" | "silent", Built::Refused(_)) | ("fatal", Built::Fatal(_))
                ));
            }
        }
    }

    #[test]
    fn a_sound_batch_takes_one_call_and_a_deadly_target_two() {
        for (answer, expected_calls) in [
            (Ok(Ok("code".into())), 1),
            (Err(Error::Crashed("signal 11".into())), 2),
        ] {
            let mut calls = 0;
            let results = build(units(&["ok"; 80]), &mut |_| {
                calls += 1;
                answer.clone()
            });
            assert_eq!(calls, expected_calls);
            assert!(
                results
                    .iter()
                    .all(|(_, built)| matches!(built, Built::Impossible(_)) == answer.is_err())
            );
        }
    }
}
