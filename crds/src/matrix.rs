//! `PortabilityMatrix`: the cluster's combinations, kept by the operator.

use kube::CustomResource;
use rocm_contract::matrix::Matrix;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The name of the one matrix.
pub const MATRIX_NAME: &str = "cluster";

/// Empty: the matrix is all status.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "rocmcontract.io",
    version = "v1alpha1",
    kind = "PortabilityMatrix",
    plural = "portabilitymatrices"
)]
#[kube(shortname = "rocmm", category = "rocm", status = "Matrix")]
#[kube(
    doc = "The test results and the verdict of every device/compiler combination in the cluster."
)]
#[kube(printcolumn = r#"{"name":"Nodes","type":"integer","jsonPath":".status.nodes"}"#)]
#[kube(
    printcolumn = r#"{"name":"Approved-Passing","type":"integer","jsonPath":".status.reviewedPassing"}"#
)]
#[kube(
    printcolumn = r#"{"name":"Demonstrated","type":"boolean","jsonPath":".status.claimAllowed"}"#
)]
#[kube(printcolumn = r#"{"name":"Missing","type":"string","jsonPath":".status.claimBlockers[0]"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
pub struct MatrixSpec {}
