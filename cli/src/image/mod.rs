//! What an image holds, and where in the cluster it may run.

pub mod declare;
mod platforms;
mod text;

use rocm_image::Report;
use serde::Serialize;

pub use self::platforms::{OnPlatform, Standing, standing};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    /// As it was given.
    pub image: String,
    #[serde(flatten)]
    pub report: Report,
    /// Absent without a cluster.
    #[serde(flatten)]
    pub standing: Option<Standing>,
}
