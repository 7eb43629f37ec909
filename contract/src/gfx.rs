//! What is known of each gfx target. A new target needs a row in [`TARGETS`], and nothing else.

use std::{collections::BTreeMap, fmt};

/// The matrix instructions that the suite has cases for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixCores {
    None,
    Mfma,
    /// MFMA, in double precision too.
    MfmaFp64,
    Wmma,
}

/// The two families of 8-bit floats. The same bits are twice as much in OCP's as in the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fp8 {
    /// Finite, with one NaN and an unsigned zero.
    Fnuz,
    Ocp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Facts {
    /// The driver's name for the family. AMD's labeller asks libdrm; sysfs does not give it.
    pub family: Option<&'static str>,
    /// The wavefront size that the compiler uses by default.
    pub wave_size: u32,
    /// Whether every chip of the target shares the CPU's memory. See also [`is_integrated`].
    pub apu: bool,
    pub has_sramecc: bool,
    pub matrix_cores: MatrixCores,
    pub fp8: Option<Fp8>,
}

const GCN: Facts = Facts {
    family: None,
    wave_size: 64,
    apu: false,
    has_sramecc: false,
    matrix_cores: MatrixCores::None,
    fp8: None,
};
const VEGA_20: Facts = Facts {
    has_sramecc: true,
    ..GCN
};
const CDNA_1: Facts = Facts {
    matrix_cores: MatrixCores::Mfma,
    ..VEGA_20
};
const CDNA_2: Facts = Facts {
    matrix_cores: MatrixCores::MfmaFp64,
    ..VEGA_20
};
const RDNA_1: Facts = Facts {
    wave_size: 32,
    ..GCN
};
const RDNA_3: Facts = Facts {
    matrix_cores: MatrixCores::Wmma,
    ..RDNA_1
};

impl Facts {
    const fn family(mut self, name: &'static str) -> Self {
        self.family = Some(name);
        self
    }

    const fn fp8(mut self, family: Fp8) -> Self {
        self.fp8 = Some(family);
        self
    }

    const fn apu(mut self) -> Self {
        self.apu = true;
        self
    }
}

/// The first row with a prefix of the target's number applies, so a new stepping takes after its family.
const TARGETS: &[(&[&str], Facts)] = &[
    (&["700", "703", "705"], GCN.family("KV").apu()),
    (&["701", "702", "704"], GCN.family("CI")),
    (&["801", "810"], GCN.family("CZ").apu()),
    (&["802", "803", "805"], GCN.family("VI")),
    (&["900", "904"], GCN.family("AI")),
    (&["902", "909", "90c"], GCN.family("RV").apu()),
    (&["906"], VEGA_20.family("AI")),
    (&["908"], CDNA_1.family("AI")),
    (&["90a"], CDNA_2.family("AI")),
    (&["94"], CDNA_2.family("AI").fp8(Fp8::Fnuz)),
    (&["95"], CDNA_2.family("AI").fp8(Fp8::Ocp)),
    (&["7", "8", "9"], GCN),
    (&["1013"], RDNA_1.family("NV").apu()),
    (&["1033"], RDNA_1.family("VGH").apu()),
    (&["1035"], RDNA_1.family("YC").apu()),
    // Its family is either GC_10_3_6 or GC_10_3_7.
    (&["1036"], RDNA_1.apu()),
    (&["101", "103"], RDNA_1.family("NV")),
    (&["1100", "1101", "1102"], RDNA_3.family("GC_11_0_0")),
    (&["1103"], RDNA_3.family("GC_11_0_1").apu()),
    (&["115"], RDNA_3.family("GC_11_5_0").apu()),
    (&["11"], RDNA_3),
    (&["120"], RDNA_3.family("GC_12_0_0").fp8(Fp8::Ocp)),
];

/// A target newer than the table has 32-lane wavefronts, and nothing else is assumed of it.
pub fn facts(gfx: &str) -> Facts {
    known(gfx).unwrap_or(RDNA_1)
}

/// Absent for a target newer than the table.
pub fn known(gfx: &str) -> Option<Facts> {
    let number = gfx.strip_prefix("gfx").unwrap_or_default();
    TARGETS
        .iter()
        .find(|(prefixes, _)| prefixes.iter().any(|prefix| number.starts_with(prefix)))
        .map(|(_, facts)| *facts)
}

/// Whether the GPU shares the CPU's memory. Sysfs has no flag for it, and gfx942 comes both ways.
pub fn is_integrated(gfx: &str, device_id: Option<u16>) -> bool {
    const MI300A: u16 = 0x74a0;
    facts(gfx).apu || device_id == Some(MI300A)
}

/// The name for KFD's `gfx_target_version`. It is arithmetic, so it holds for targets newer than this code.
pub fn from_version(version: u32) -> String {
    format!(
        "gfx{}{:x}{:x}",
        version / 10_000 % 100,
        version / 100 % 100,
        version % 100
    )
}

/// A device's target, given what the kernel says of it.
pub fn of_device(version: Option<u32>, device_id: u16) -> Option<String> {
    match (version, from_device_id(device_id)) {
        // Some kernels number Renoir as Raven, and Mendocino as a target that no compiler knows.
        (None | Some(0), known) | (Some(90_002), known @ Some("gfx90c")) => {
            known.map(str::to_owned)
        }
        (Some(100_307), _) => Some("gfx1036".to_owned()),
        (Some(version), _) => Some(from_version(version)),
    }
}

/// The target of chips that predate `gfx_target_version`, by PCI device ID.
pub fn from_device_id(device_id: u16) -> Option<&'static str> {
    Some(match device_id {
        0x1304..=0x131d => "gfx700",
        0x67a0..=0x67be => "gfx701",
        0x9870..=0x9877 => "gfx801",
        0x6920..=0x6939 => "gfx802",
        0x67c0..=0x67ff | 0x694c..=0x694f | 0x6980..=0x699f | 0x6fdf | 0x7300 | 0x730f => "gfx803",
        0x6860..=0x687f => "gfx900",
        0x15d8 | 0x15dd => "gfx902",
        0x69a0..=0x69af => "gfx904",
        0x66a0..=0x66af => "gfx906",
        0x7388..=0x7390 => "gfx908",
        0x7408..=0x7410 => "gfx90a",
        0x15e7 | 0x1636 | 0x1638 | 0x164c => "gfx90c",
        0x7310..=0x731f => "gfx1010",
        0x7360..=0x7362 => "gfx1011",
        0x7340..=0x734f => "gfx1012",
        0x13f9..=0x13fe | 0x143f => "gfx1013",
        0x73a0..=0x73bf => "gfx1030",
        0x73c0..=0x73df => "gfx1031",
        0x73e0..=0x73ff => "gfx1032",
        0x163f => "gfx1033",
        0x7420..=0x743f => "gfx1034",
        0x164d | 0x1681 => "gfx1035",
        _ => return None,
    })
}

/// An Instinct part, whose node often has no database of names or one older than the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instinct {
    /// What follows "AMD Instinct" in the name that AMD's labeller gives it.
    pub model: &'static str,
    /// Inside a virtual machine nothing but the ID marks a virtual function.
    pub virtual_function: bool,
}

pub fn instinct(device_id: u16) -> Option<Instinct> {
    let model = match device_id {
        0x738c | 0x738e => "MI100",
        0x7408 => "MI250X",
        0x740c => "MI250X / MI250",
        0x740f => "MI210",
        0x7410 => "MI210 VF",
        0x74a0 => "MI300A",
        0x74a1 => "MI300X",
        0x74a2 | 0x74b6 => "MI308X",
        0x74a5 => "MI325X",
        0x74a8 => "MI308X HF",
        0x74a9 | 0x74bd => "MI300X HF",
        0x74b5 => "MI300X VF",
        0x74b9 => "MI325X VF",
        0x74bc => "MI308X HF VF",
        0x75a0 => "MI350X",
        0x75a3 => "MI355X",
        0x75b0 => "MI350X VF",
        0x75b3 => "MI355X VF",
        _ => return None,
    };
    Some(Instinct {
        model,
        // Two virtual functions go by the name of their physical one.
        virtual_function: model.ends_with(" VF") || matches!(device_id, 0x74b6 | 0x74bd),
    })
}

/// A processor and the features that are set on or off, as in `gfx90a:sramecc+:xnack-`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TargetId<'a> {
    pub processor: &'a str,
    pub features: BTreeMap<&'a str, bool>,
}

impl<'a> TargetId<'a> {
    /// Reads a target ID alone or after a triple, whose spelling changes from one LLVM to the next.
    pub fn parse(text: &'a str) -> Option<Self> {
        let start = match text.find("-amdhsa-") {
            Some(system) => system + text[system..].find("-gfx")? + 1,
            None => text.starts_with("gfx").then_some(0)?,
        };
        let mut parts = text[start..].split(':');
        let processor = parts.next()?;
        let setting = |part: &'a str| {
            let on = part.strip_suffix('+').map(|name| (name, true));
            on.or_else(|| part.strip_suffix('-').map(|name| (name, false)))
        };
        Some(Self {
            processor,
            features: parts.map(setting).collect::<Option<_>>()?,
        })
    }

    /// Whether the processor is the same and no feature is set both ways. A feature left out means "any".
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.processor == other.processor
            && self
                .features
                .iter()
                .all(|(name, on)| other.features.get(name).is_none_or(|theirs| theirs == on))
    }
}

impl fmt::Display for TargetId<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.processor)?;
        for (name, on) in &self.features {
            write!(out, ":{name}{}", if *on { '+' } else { '-' })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_generation_has_its_own_facts() {
        use MatrixCores::{Mfma, MfmaFp64, Wmma};
        for (gfx, family, wave_size, apu, has_sramecc, matrix_cores) in [
            ("gfx90c", Some("RV"), 64, true, false, MatrixCores::None),
            ("gfx908", Some("AI"), 64, false, true, Mfma),
            ("gfx942", Some("AI"), 64, false, true, MfmaFp64),
            ("gfx950", Some("AI"), 64, false, true, MfmaFp64),
            ("gfx1030", Some("NV"), 32, false, false, MatrixCores::None),
            ("gfx1036", None, 32, true, false, MatrixCores::None),
            ("gfx1151", Some("GC_11_5_0"), 32, true, false, Wmma),
            ("gfx1201", Some("GC_12_0_0"), 32, false, false, Wmma),
            ("gfx1250", None, 32, false, false, MatrixCores::None),
        ] {
            let expected = Facts {
                family,
                wave_size,
                apu,
                has_sramecc,
                matrix_cores,
                fp8: match gfx {
                    "gfx942" => Some(Fp8::Fnuz),
                    "gfx950" | "gfx1201" => Some(Fp8::Ocp),
                    _ => None,
                },
            };
            assert_eq!(facts(gfx), expected, "{gfx}");
        }
    }

    #[test]
    fn targets_are_compared_by_meaning() {
        let wanted = TargetId::parse("gfx942:sramecc+:xnack-").unwrap();
        for (text, agrees) in [
            ("amdgcn-amd-amdhsa--gfx942", true),
            ("amdgcn-amd-amdhsa-gfx942", true),
            ("amdgcn-amd-amdhsa-unknown-gfx942:xnack-:sramecc+", true),
            ("amdgpu9.42-amd-amdhsa-unknown-gfx942:xnack-", true),
            ("amdgcn-amd-amdhsa--gfx942:xnack+", false),
            ("amdgpu9.4-amd-amdhsa--gfx9-4-generic", false),
            ("gfx9420", false),
        ] {
            let found = TargetId::parse(text).unwrap();
            assert_eq!(found.agrees_with(&wanted), agrees, "{text}");
        }
        for text in ["", "sm_90", "amdgcn-amd-amdhsa--", "gfx942:xnack"] {
            assert_eq!(TargetId::parse(text), None, "{text}");
        }
    }
}
