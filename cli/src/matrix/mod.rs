//! The operator's portability matrix in five formats.

mod chart;
mod grid;
mod html;
mod overview;
mod text;
pub mod words;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use jiff::Timestamp;
use rocm_contract::matrix::Matrix;
use serde_json::Value;

use crate::output;

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub enum Format {
    #[default]
    #[value(aliases = ["text", "wide"])]
    Table,
    Json,
    Yaml,
    #[value(alias = "md")]
    Markdown,
    Html,
}

pub struct Page<'a> {
    pub matrix: &'a Matrix,
    pub title: &'a str,
    /// When the matrix was read from a cluster.
    pub read_at: Option<Timestamp>,
}

pub fn render(page: &Page, format: Format) -> Result<String> {
    match format {
        Format::Table => output::Format::Text.render(page.matrix, || text::table(page.matrix)),
        Format::Json => output::Format::Json.render(page.matrix, String::new),
        Format::Yaml => output::Format::Yaml.render(page.matrix, String::new),
        Format::Markdown => Ok(text::markdown(page)),
        Format::Html => Ok(output::printable(&html::page(page).into_string()) + "\n"),
    }
}

/// Reads what `-o json` or `-o yaml` printed, or the whole resource from `kubectl get`.
pub fn parse(text: &str) -> Result<Matrix> {
    let saved: Value = serde_saphyr::from_str(text).context("it is neither JSON nor YAML")?;
    let matrix = saved.get("status").unwrap_or(&saved);
    ensure!(
        matrix.get("claimAllowed").is_some(),
        "it is not a whole matrix: it has no claimAllowed"
    );
    serde_json::from_value(matrix.clone()).context("it is not a matrix")
}
