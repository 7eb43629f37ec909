//! The gRPC protocols, generated from `proto/`.
#![allow(clippy::pedantic, reason = "generated code")]

use std::{path::Path, time::Duration};

use tonic::transport::{Channel, Endpoint};

pub mod device_plugin {
    tonic::include_proto!("v1beta1");
}

pub mod pod_resources {
    tonic::include_proto!("v1");
}

pub mod exporter {
    tonic::include_proto!("metricssvc");
}

pub mod plugin_registration {
    tonic::include_proto!("pluginregistration");
}

pub mod dra {
    tonic::include_proto!("k8s.io.kubelet.pkg.apis.dra.v1");
}

pub mod dra_health {
    tonic::include_proto!("v1alpha1");
}

/// A channel to a Unix socket on which each call has `deadline`. It connects at the first call.
pub fn channel(socket: &Path, deadline: Duration) -> Result<Channel, tonic::Status> {
    let endpoint = Endpoint::try_from(format!("unix://{}", socket.display()));
    let endpoint = endpoint.map_err(|error| tonic::Status::invalid_argument(error.to_string()))?;
    Ok(endpoint
        .connect_timeout(deadline)
        .timeout(deadline)
        .connect_lazy())
}
