//! How platforms, toolchains and results are put into words, the same in every format.

use rocm_contract::{
    identity::{Platform, Toolchain},
    matrix::{COMBINATIONS_FOR_CLAIM, Matrix, Row},
};

use crate::output::{count, joined};

/// Everything but the gfx target.
pub fn platform_details(platform: &Platform) -> String {
    let revision = platform
        .revision
        .as_ref()
        .map(|revision| format!(" rev {revision}"))
        .unwrap_or_default();
    let parts = [
        Some(format!("driver {}", platform.driver_version)),
        Some(format!("{} CUs", platform.compute_units)),
        platform.partition_mode.clone(),
        platform
            .sramecc
            .map(|on| format!("sramecc{}", if on { '+' } else { '-' })),
        Some(format!("device {}{revision}", platform.device_id)),
    ];
    joined(parts.into_iter().flatten())
}

pub fn toolchain(toolchain: &Toolchain) -> String {
    let build = toolchain
        .hip_build
        .as_ref()
        .map(|build| format!("-{build}"))
        .unwrap_or_default();
    let named = [
        ("compiler ", &toolchain.compiler_version),
        ("rocBLAS ", &toolchain.blas_version),
        ("HSA_OVERRIDE_GFX_VERSION=", &toolchain.gfx_override),
        ("HSA_XNACK=", &toolchain.xnack),
    ];
    let rest = named
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name}{}", value.as_ref()?)));
    joined(
        [format!("HIP {}{build}", toolchain.hip_version)]
            .into_iter()
            .chain(rest),
    )
}

pub fn toolchain_names(row: &Row) -> String {
    if row.toolchain_names.is_empty() {
        "none".to_owned()
    } else {
        joined(&row.toolchain_names)
    }
}

/// Such as `7 passed, 1 failed`.
pub fn gpus(row: &Row) -> String {
    let counts = [
        (row.passed_gpus, "passed"),
        (row.failed_gpus, "failed"),
        (row.untested_gpus, "untested"),
    ];
    let text = joined(
        counts
            .into_iter()
            .filter(|(gpus, _)| *gpus > 0)
            .map(|(gpus, what)| format!("{gpus} {what}")),
    );
    if text.is_empty() {
        "none".to_owned()
    } else {
        text
    }
}

/// The stored label in a few words, since `not-observed-through-n32` reads as an error.
pub fn crossover(label: &str) -> String {
    if let Some(last) = label.strip_prefix("not-observed-through-n") {
        format!("CPU faster at n={last}")
    } else if let Some(size) = label.strip_prefix('n') {
        format!("GPU faster from n={size}")
    } else {
        label.to_owned()
    }
}

pub fn claim(matrix: &Matrix) -> String {
    let reviewed = count(matrix.reviewed_passing, "combination");
    if matrix.claim_allowed {
        format!("Portability is demonstrated across {reviewed}, each approved and passing.")
    } else {
        format!(
            "Portability is not demonstrated yet: that takes {COMBINATIONS_FOR_CLAIM} approved, passing combinations. \
             This blocks no pod."
        )
    }
}

pub fn omission(matrix: &Matrix) -> Option<String> {
    (matrix.omitted_rows > 0).then(|| {
        format!(
            "The PortabilityMatrix resource has no room for {}. Run kubectl rocm matrix to see all.",
            count(matrix.omitted_rows, "row")
        )
    })
}
