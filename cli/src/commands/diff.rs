//! `diff`: compares two nodes or fingerprints.

use anyhow::{Context, Result};

use crate::{
    api::ApiServer,
    connection::Connection,
    diff::{diff, nearest_approved},
    output::Output,
    select,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A node, a fingerprint or a prefix of one.
    #[arg(value_name = "FINGERPRINT|NODE")]
    left: String,
    /// What to compare it with. Without it, the first is compared with the nearest approved combination.
    #[arg(value_name = "FINGERPRINT|NODE")]
    right: Option<String>,
    /// The toolchain to compare on a node. Without it, the node's own ROCm (host), or the default toolchain if it has none.
    #[arg(long, value_name = "NAME", value_parser = select::toolchain_name)]
    toolchain: Option<String>,
    #[command(flatten)]
    output: Output,
}

pub async fn run(connection: &Connection, args: &Args) -> Result<String> {
    let cluster = ApiServer::connect(connection).await?.cluster().await?;
    let toolchain = args.toolchain.as_deref();
    let found = if let Some(right) = &args.right {
        diff(&cluster, &args.left, right, toolchain)?
    } else {
        let selected = select::combination(&cluster, &args.left, toolchain)?;
        let nearest = nearest_approved(&cluster, &selected.combination)
            .context("no other combination is approved; name one to compare it with")?;
        diff(&cluster, &nearest.fingerprint(), &args.left, toolchain)?
    };
    args.output.format.render(&found, || found.to_string())
}
