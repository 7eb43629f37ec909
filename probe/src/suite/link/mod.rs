//! Cases that check data on its way to the host and to other GPUs. They report bandwidth, and never judge it.

mod transfer;

use rocm_gpu::Result;

pub use self::transfer::{Place, Route, Way, carry};
use super::harness::{Body, Case, Context, Outcome, Status};

pub const CASES: &[Case] = &[
    Case::driven(
        "link.host-copy",
        "Copies to and from pinned host memory arrive intact",
        None,
        |context| to_and_from_host(context, Way::Copy),
    )
    .hip_only()
    .since(2),
    Case::driven(
        "link.host-kernel",
        "What a kernel reads from and writes to pinned host memory arrives intact",
        None,
        |context| to_and_from_host(context, Way::Kernel),
    )
    .hip_only()
    .since(2),
    Case::new(
        "link.peer-copy",
        "Copies to and from each other GPU arrive intact",
        Body::PeerLink(Way::Copy),
    )
    .needs_peer()
    .hip_only()
    .since(2),
    Case::new(
        "link.peer-kernel",
        "What a kernel reads from and writes to each other GPU arrives intact",
        Body::PeerLink(Way::Kernel),
    )
    .needs_peer()
    .hip_only()
    .since(2),
];

fn to_and_from_host(context: &Context, way: Way) -> Result<Outcome> {
    let (host, gpu) = (Place::Host, Place::Gpu(0));
    let mut rates = Vec::new();
    for (direction, from, to) in [("from", host, gpu), ("to", gpu, host)] {
        let route = Route { way, from, to };
        let seed = context.options.seed;
        match carry(context.device, context.support_file, route, seed) {
            Ok(mbps) => rates.extend(mbps.map(|mbps| format!("{mbps} MB/s {direction} the host"))),
            Err(rocm_gpu::Error::Wrong(what)) => {
                return Ok(Outcome::failed(format!("{direction} the host: {what}")));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(Outcome::new(Status::Pass, rates.join(", ")))
}
