//! What code is compiled for.

use std::{fmt, str::FromStr};

use rocm_contract::gfx;
use serde::{Deserialize, Serialize};

/// The software stack through which a GPU is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    Hip,
    Cuda,
    Vulkan,
    Metal,
}

impl Backend {
    pub const ALL: [Self; 4] = [Self::Hip, Self::Cuda, Self::Vulkan, Self::Metal];

    pub fn name(self) -> &'static str {
        match self {
            Self::Hip => "hip",
            Self::Cuda => "cuda",
            Self::Vulkan => "vulkan",
            Self::Metal => "metal",
        }
    }

    pub fn is_portable(self) -> bool {
        matches!(self, Self::Vulkan | Self::Metal)
    }
}

/// A compiler's target: `gfx942`, `gfx90a:sramecc+:xnack-`, `sm_90`, `vulkan` or `metal`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Target(String);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a target such as gfx942, gfx90a:xnack- or sm_90")]
pub struct BadTarget(String);

impl Target {
    /// The name with its feature flags, as the compiler takes it.
    pub fn full_name(&self) -> &str {
        &self.0
    }

    /// The name without feature flags.
    pub fn processor(&self) -> &str {
        self.0.split(':').next().unwrap_or_default()
    }

    pub fn backend(&self) -> Backend {
        match self.processor() {
            "vulkan" => Backend::Vulkan,
            "metal" => Backend::Metal,
            name if name.starts_with("sm_") => Backend::Cuda,
            _ => Backend::Hip,
        }
    }

    /// 90 for `sm_90`. Only CUDA's targets have one.
    pub fn compute_capability(&self) -> Option<u32> {
        let number = self.processor().strip_prefix("sm_")?;
        number.trim_end_matches(char::is_alphabetic).parse().ok()
    }

    /// The wavefront size that the compiler uses by default: 64 before gfx10, and 32 elsewhere.
    pub fn wave_size(&self) -> u32 {
        gfx::facts(self.processor()).wave_size
    }
}

impl FromStr for Target {
    type Err = BadTarget;

    fn from_str(text: &str) -> Result<Self, BadTarget> {
        let name = text.trim().to_ascii_lowercase();
        let number = name
            .strip_prefix("gfx")
            .or_else(|| name.strip_prefix("sm_"));
        let well_formed = number.is_some_and(|rest| {
            rest.len() <= 48
                && rest.starts_with(|c: char| c.is_ascii_digit())
                && rest
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || ":+-".contains(c))
        });
        if well_formed || name == "vulkan" || name == "metal" {
            // The order of features means nothing, so equal targets get one spelling.
            let mut parts: Vec<&str> = name.split(':').collect();
            parts[1..].sort_unstable();
            Ok(Self(parts.join(":")))
        } else {
            Err(BadTarget(text.into()))
        }
    }
}

impl TryFrom<String> for Target {
    type Error = BadTarget;

    fn try_from(text: String) -> Result<Self, BadTarget> {
        text.parse()
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.processor())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_gives_its_back_end_and_wave_size() {
        for (text, processor, backend, wave) in [
            ("gfx90a:sramecc+:xnack-", "gfx90a", Backend::Hip, 64),
            (" GFX1100\n", "gfx1100", Backend::Hip, 32),
            ("sm_90", "sm_90", Backend::Cuda, 32),
        ] {
            let target: Target = text.parse().unwrap();
            assert_eq!(
                (target.processor(), target.backend(), target.wave_size()),
                (processor, backend, wave)
            );
        }
    }

    #[test]
    fn the_order_of_features_means_nothing() {
        let [one, other] = ["gfx90a:xnack-:sramecc+", "gfx90a:sramecc+:xnack-"]
            .map(|text| text.parse::<Target>().unwrap());
        assert_eq!(one, other);
    }

    #[test]
    fn text_that_could_carry_a_compiler_option_is_no_target() {
        for text in [
            "",
            "gfx",
            "mi300x",
            "gfx942 -O0",
            "gfx942,gfx90a",
            "gfx9/../x",
        ] {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }
}
