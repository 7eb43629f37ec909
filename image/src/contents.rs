//! The part of a report that admission keeps.

use rocm_contract::contents::{Contents, Rocm};

use crate::Report;

impl From<&Report> for Contents {
    fn from(report: &Report) -> Self {
        let toolchain = report.toolchain.as_ref();
        let rocm = Rocm {
            hip_version: toolchain.map(|found| found.versions.hip_version.clone()),
            content: toolchain.map(|found| found.content.clone()),
        };
        Self {
            rocm: report.has_rocm().then_some(rocm),
            env: report.env.clone(),
            targets: report.targets.clone(),
        }
    }
}
