//! `revoke`: writes reviews that outweigh every approval.

use anyhow::Result;
use rocm_contract::review::Decision;

use super::decision;
use crate::{connection::Connection, review::Plan};

pub async fn run(connection: &Connection, args: &decision::Args) -> Result<String> {
    Box::pin(decision::run(
        connection,
        args,
        Decision::Revoked,
        Plan::revoking,
    ))
    .await
}
