//! A case's declaration.

use std::time::Duration;

use rocm_contract::identity::short_digest;
use rocm_gpu::{Backend, Target};

use super::{
    context::{Check, Drive},
    feature::Feature,
    plan::Plan,
    random::Random,
    shaders::shader,
    tolerance::Tolerance,
};
use crate::suite::link::Way;

/// One named check.
#[derive(Clone, Copy, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "independent properties")]
pub struct Case {
    /// `category.what`. Reviews waive cases by this name, so it never changes.
    pub name: &'static str,
    pub about: &'static str,
    /// The suite version that introduced the case.
    pub since: u32,
    pub body: Body,
    pub tolerance: Tolerance,
    /// Why that tolerance is right.
    pub justification: &'static str,
    pub features: &'static [Feature],
    pub wave_size: Option<u32>,
    /// Whether every run gives the same bits, so that a changed checksum is drift.
    pub deterministic: bool,
    /// Whether it runs only where the run has a second GPU.
    pub needs_peer: bool,
    /// Whether a run may leave it out on a target that supports it, for want of a peer, a library or memory.
    pub is_optional: bool,
    /// What a target lacks for it, if anything.
    lacking: fn(&Target) -> Option<&'static str>,
    invalid: bool,
    hip_only: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Body {
    /// Device code, and the launch and CPU reference that go with it.
    Kernel {
        source: &'static str,
        plan: fn(&mut Setup) -> Plan,
    },
    /// Calls to the runtime.
    Runtime(Check),
    /// Host code that makes its own launches: of the kernel in `source`, or else of the support kernels.
    Driven {
        source: Option<&'static str>,
        drive: Drive,
    },
    /// The check of every GEMM that the crossover times.
    Crossover,
    /// Transfers to and from the other GPUs of the run, once each has been through the rest.
    PeerLink(Way),
    /// A user's program and its arguments.
    Command {
        command: &'static [String],
        limit: Duration,
    },
}

/// What should happen when a case is compiled for a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expectation {
    /// It builds, runs and gives right answers.
    Verified,
    /// The target lacks a feature, so the compiler refuses it.
    Unsupported,
    /// The program is wrong, so every compiler refuses it.
    Invalid,
}

/// What a plan is made from.
#[derive(Debug)]
pub struct Setup {
    /// Seeded by the case's name, so inputs are the same on every run.
    pub random: Random,
    pub target: Target,
    /// The wavefront size, which kernels see as `WAVE`.
    pub wave: usize,
}

impl Case {
    /// A kernel case. `source` defines `KERNEL(parameters) { ... }`, and any helpers before it.
    pub const fn kernel(
        name: &'static str,
        about: &'static str,
        source: &'static str,
        plan: fn(&mut Setup) -> Plan,
    ) -> Self {
        Self::new(name, about, Body::Kernel { source, plan })
    }

    /// A program that the compiler must refuse.
    pub const fn invalid(name: &'static str, about: &'static str, source: &'static str) -> Self {
        Self {
            invalid: true,
            ..Self::kernel(name, about, source, |_| Plan::threads(1))
        }
    }

    pub const fn api(name: &'static str, about: &'static str, check: Check) -> Self {
        Self::new(name, about, Body::Runtime(check))
    }

    pub const fn driven(
        name: &'static str,
        about: &'static str,
        source: Option<&'static str>,
        drive: Drive,
    ) -> Self {
        Self::new(name, about, Body::Driven { source, drive })
    }

    pub const fn new(name: &'static str, about: &'static str, body: Body) -> Self {
        Self {
            name,
            about,
            since: 1,
            body,
            tolerance: Tolerance::Exact,
            justification: "",
            features: &[],
            wave_size: None,
            deterministic: true,
            needs_peer: false,
            is_optional: false,
            lacking: |_| None,
            invalid: false,
            hip_only: false,
        }
    }

    /// Lets floating-point outputs differ from the reference. Integer outputs are always exact.
    #[must_use]
    pub const fn within(self, tolerance: Tolerance, justification: &'static str) -> Self {
        Self {
            tolerance,
            justification,
            ..self
        }
    }

    /// The features that the case needs, and proves by passing.
    #[must_use]
    pub const fn needs(self, features: &'static [Feature]) -> Self {
        Self { features, ..self }
    }

    #[must_use]
    pub const fn needs_wave_size(self, lanes: u32) -> Self {
        Self {
            wave_size: Some(lanes),
            ..self
        }
    }

    #[must_use]
    pub const fn needs_peer(self) -> Self {
        Self {
            needs_peer: true,
            ..self.optional()
        }
    }

    #[must_use]
    pub const fn optional(self) -> Self {
        Self {
            is_optional: true,
            ..self
        }
    }

    /// Leaves the case out, uncompiled, on each target for which `lacking` gives a reason.
    #[must_use]
    pub const fn unless(self, lacking: fn(&Target) -> Option<&'static str>) -> Self {
        Self { lacking, ..self }
    }

    /// Marks output whose bits may depend on the order in which threads run.
    #[must_use]
    pub const fn order_dependent(self) -> Self {
        Self {
            deterministic: false,
            ..self
        }
    }

    /// Marks a check of something that only ROCm has.
    #[must_use]
    pub const fn hip_only(self) -> Self {
        Self {
            hip_only: true,
            ..self
        }
    }

    #[must_use]
    pub const fn since(self, suite_version: u32) -> Self {
        Self {
            since: suite_version,
            ..self
        }
    }

    pub fn category(&self) -> &'static str {
        self.name.split('.').next().unwrap_or_default()
    }

    pub fn is_peer_link(&self) -> bool {
        matches!(self.body, Body::PeerLink(_))
    }

    /// The kernel's name in the code object.
    pub fn symbol(&self) -> String {
        format!("case_{}", self.name.replace(['.', '-'], "_"))
    }

    pub fn source(&self) -> Option<&'static str> {
        match self.body {
            Body::Kernel { source, .. } => Some(source),
            Body::Driven { source, .. } => source,
            Body::Runtime(_) | Body::Crossover | Body::PeerLink(_) | Body::Command { .. } => None,
        }
    }

    pub fn plan(&self, target: &Target) -> Option<Plan> {
        let Body::Kernel { plan, .. } = self.body else {
            return None;
        };
        let wave = target.wave_size() as usize;
        Some(plan(&mut Setup {
            random: Random::named(self.name),
            target: target.clone(),
            wave,
        }))
    }

    /// Why the case is not even compiled for `target`, if it is not.
    pub fn why_unsupported(&self, target: &Target) -> Option<String> {
        let backend = target.backend();
        if backend.is_portable() {
            let runs = shader(self.name).is_some();
            return (!runs).then(|| "not in the portable subset".into());
        }
        if self.hip_only && backend != Backend::Hip {
            return Some("needs ROCm".into());
        }
        if let Some(reason) = (self.lacking)(target) {
            return Some(reason.into());
        }
        self.wave_size
            .filter(|&lanes| lanes != target.wave_size())
            .map(|lanes| format!("needs {lanes}-lane wavefronts"))
    }

    pub fn expectation(&self, target: &Target) -> Expectation {
        if self.why_unsupported(target).is_some() {
            Expectation::Unsupported
        } else if self.invalid {
            Expectation::Invalid
        } else if self
            .features
            .iter()
            .all(|feature| feature.exists_on(target))
        {
            Expectation::Verified
        } else {
            Expectation::Unsupported
        }
    }

    /// Names this version of the declaration. The harness hash covers references and API checks.
    pub fn hash(&self) -> String {
        let tolerance = self.tolerance.to_string();
        let parts = [self.name, self.source().unwrap_or(self.about), &tolerance];
        short_digest(
            "case/v1",
            parts
                .into_iter()
                .chain(self.features.iter().map(|feature| feature.name())),
        )
    }
}
