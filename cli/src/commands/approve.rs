//! `approve`: writes the caller's approvals, or changes those that are there.

use anyhow::Result;
use jiff::Timestamp;
use rocm_contract::review::Decision;

use super::decision::{self, text};
use crate::{
    connection::Connection,
    review::{Expiry, Plan, Terms},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    decision: decision::Args,
    /// A case whose failure closes no GPU. Repeatable. Earlier waivers stay.
    #[arg(long, value_name = "CASE", value_delimiter = ',', value_parser = text::<128>)]
    waive: Vec<String>,
    /// A case whose earlier waiver is to end. Repeatable.
    #[arg(long, value_name = "CASE", value_delimiter = ',', value_parser = text::<128>)]
    unwaive: Vec<String>,
    /// When the approval ends: a span such as 90d or 12h, a date in UTC, an RFC 3339 time, or never. Without it, an earlier expiry stays.
    #[arg(long, value_name = "WHEN")]
    expires: Option<Expiry>,
}

pub async fn run(connection: &Connection, args: &Args) -> Result<String> {
    if let Some(expiry) = args.expires {
        expiry.seen_from(Timestamp::now())?;
    }
    let terms = Terms {
        waive: args.waive.iter().cloned().collect(),
        unwaive: args.unwaive.iter().cloned().collect(),
        expiry: args.expires,
    };
    let decide = decision::run(
        connection,
        &args.decision,
        Decision::Approved,
        |cluster, selected, signature| Plan::approving(cluster, selected, signature, &terms),
    );
    Box::pin(decide).await
}
