//! `matrix`: the portability matrix, from the cluster or from a file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use rocm_contract::matrix::Matrix;

use crate::{
    api::ApiServer,
    connection::Connection,
    input,
    matrix::{self, Format, Page},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The output format.
    #[arg(
        short = 'o',
        long = "output",
        value_enum,
        ignore_case = true,
        default_value_t
    )]
    format: Format,
    /// The heading of the Markdown or HTML page.
    #[arg(long, value_name = "TEXT", default_value = "ROCm portability matrix")]
    title: String,
    /// Show a matrix saved with -o json or -o yaml in place of the cluster's; - is standard input.
    #[arg(short, long, value_name = "FILE")]
    filename: Option<PathBuf>,
}

pub async fn run(connection: &Connection, args: &Args) -> Result<String> {
    let found = match &args.filename {
        Some(file) => from_file(file).with_context(|| format!("cannot read {}", file.display()))?,
        None => from_cluster(&ApiServer::connect(connection).await?).await?,
    };
    let page = Page {
        matrix: &found,
        title: &args.title,
        read_at: args.filename.is_none().then(Timestamp::now),
    };
    matrix::render(&page, args.format)
}

/// The resource needs the fewest rights. When it could not hold every row, the contracts give them all.
async fn from_cluster(api: &ApiServer) -> Result<Matrix> {
    let stored = api.matrix().await?;
    let stored =
        stored.context("the operator has written no matrix yet; see kubectl rocm status")?;
    if stored.omitted_rows == 0 {
        return Ok(stored);
    }
    let cluster = api.cluster().await;
    let cluster = cluster.context("the matrix has more rows than its resource holds")?;
    Ok(cluster.matrix())
}

fn from_file(path: &Path) -> Result<Matrix> {
    matrix::parse(&input::read(path)?)
}
