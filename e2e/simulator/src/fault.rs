//! Faults that a test sets on one GPU, through a file that is read at each dispatch.

use std::fs;
use std::num::NonZero;
use std::str::FromStr;
use std::sync::atomic::Ordering;

use crate::kfd::Gpu;
use crate::memory::View;
use crate::{Error, link, symbols};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Wrong,
    /// As `Wrong`, in the waves of the SIMD with this number.
    WrongSimd(u32),
    /// Bit 0 of the byte at this offset in VRAM keeps its value.
    StuckBit(u64),
    Hang,
    Crash,
    Slow,
}

/// `EFFECT [KERNEL] [hip=VERSION] [every=N]`.
#[derive(Debug)]
struct Fault {
    effect: Effect,
    /// Part of a kernel's name.
    kernel: String,
    /// The start of the HIP runtime's version.
    hip: String,
    /// It strikes one in this many of the launches that it names.
    every: NonZero<u64>,
}

impl FromStr for Fault {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let unreadable = || Error::Fault(text.trim().into());
        let (mut settings, words): (Vec<_>, Vec<_>) =
            text.split_whitespace().partition(|word| word.contains('='));
        let mut take = |prefix: &str| {
            let at = settings.iter().position(|word| word.starts_with(prefix))?;
            settings.remove(at).strip_prefix(prefix)
        };
        let number = |text: &str| {
            let parsed = match text.strip_prefix("0x") {
                Some(digits) => u64::from_str_radix(digits, 16),
                None => text.parse(),
            };
            parsed.map_err(|_| unreadable())
        };
        let (effect, kernel) = match words[..] {
            [effect] => (effect, ""),
            [effect, kernel] => (effect, kernel),
            _ => return Err(unreadable()),
        };
        let effect = match effect {
            "wrong" => match take("simd=") {
                Some(simd) => Effect::WrongSimd(simd.parse().map_err(|_| unreadable())?),
                None => Effect::Wrong,
            },
            "stuck-bit" => Effect::StuckBit(number(take("byte=").ok_or_else(unreadable)?)?),
            "hang" => Effect::Hang,
            "crash" => Effect::Crash,
            "slow" => Effect::Slow,
            _ => return Err(unreadable()),
        };
        let every = take("every=").unwrap_or("1");
        let fault = Self {
            effect,
            kernel: kernel.into(),
            hip: take("hip=").unwrap_or_default().into(),
            every: every.parse().map_err(|_| unreadable())?,
        };
        if settings.is_empty() {
            Ok(fault)
        } else {
            Err(unreadable())
        }
    }
}

impl Fault {
    /// The runtime's own copy and fill kernels are spared, so that a fault shows in the kernel under test.
    fn strikes(&self, kernel: &str, hip_version: &str) -> bool {
        !kernel.starts_with("__amd_rocclr_")
            && kernel.contains(&self.kernel)
            && hip_version.starts_with(&self.hip)
    }
}

fn current(gpu: &Gpu) -> Result<Option<Fault>, Error> {
    let file = format!("/sys/simulator/faults/renderD{}", gpu.render_minor);
    let text = fs::read_to_string(file).unwrap_or_default();
    if text.trim().is_empty() || text.trim_start().starts_with(link::NAME) {
        return Ok(None);
    }
    let fault: Fault = text.parse()?;
    match fault.effect {
        Effect::WrongSimd(simd) if simd >= gpu.simds => Err(Error::NoSuchPlace(text.trim().into())),
        Effect::StuckBit(byte) if byte >= gpu.vram_bytes => {
            Err(Error::NoSuchPlace(text.trim().into()))
        }
        _ => Ok(Some(fault)),
    }
}

/// What the GPU's fault, if it has one, does to this launch of the kernel with this descriptor.
pub fn effect(gpu: &Gpu, memory: &mut View, descriptor: u64) -> Result<Option<Effect>, Error> {
    let Some(fault) = current(gpu)? else {
        return Ok(None);
    };
    // ROCr's copy kernels have no name.
    let is_named = symbols::kernel_name(memory, descriptor)
        .is_some_and(|name| fault.strikes(&name, &hip_version()));
    if !is_named {
        return Ok(None);
    }
    let launch = gpu.faulty_launches.fetch_add(1, Ordering::Relaxed) + 1;
    Ok((launch % fault.every == 0).then_some(fault.effect))
}

/// A hang lasts until the fault is taken away.
pub fn still_hangs(gpu: &Gpu) -> bool {
    current(gpu).is_ok_and(|fault| fault.is_some_and(|fault| fault.effect == Effect::Hang))
}

/// The version in the loaded runtime's file name. Asking HIP, from a thread that it waits for, could deadlock.
fn hip_version() -> String {
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    maps.lines()
        .find_map(|line| Some(line.split_once("/libamdhip64.so.")?.1.into()))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_strikes_only_what_it_names() {
        for (text, kernel, hip, struck) in [
            ("wrong\n", "vector_add", "6.3.42134", true),
            ("wrong", "__amd_rocclr_copyBuffer", "6.3.42134", false),
            ("hang gemm", "gemm_tiled", "6.3.42134", true),
            ("hang gemm", "vector_add", "6.3.42134", false),
            ("crash hip=6.0", "vector_add", "6.0.32831", true),
            ("slow add hip=6.0", "vector_add", "6.3.42134", false),
        ] {
            assert_eq!(
                text.parse::<Fault>().unwrap().strikes(kernel, hip),
                struck,
                "{text} on {kernel} under {hip}"
            );
        }
    }

    #[test]
    fn a_mistyped_fault_is_an_error() {
        for text in [
            "wrnog",
            "wrong one two",
            "wrong simd=one",
            "wrong every=0",
            "wrong byte=1",
            "stuck-bit",
            "crash simd=1",
            "wrong simd=1 simd=2",
        ] {
            assert_eq!(
                text.parse::<Fault>().unwrap_err(),
                Error::Fault(text.into())
            );
        }
    }
}
