//! The combinations that `approve` and `revoke` are given: by name, by a selector of nodes, or in files.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::decision::text;
use crate::{
    api::ApiServer,
    cluster::Cluster,
    import::Imported,
    input,
    select::{self, Selected},
};

#[derive(Debug, clap::Args)]
pub struct Targets {
    /// Fingerprints, prefixes of them, or nodes as node/NAME or NAME.
    #[arg(value_name = "FINGERPRINT|NODE", value_delimiter = ',')]
    #[arg(required_unless_present_any = ["selector", "filename"])]
    target: Vec<String>,
    /// Every combination of the nodes that have these labels, such as rocmcontract.io/driver-version=6.12.12.
    #[arg(short = 'l', long, value_name = "LABELS", value_parser = text::<4096>)]
    #[arg(conflicts_with_all = ["target", "filename"])]
    selector: Option<String>,
    /// An acceptance record, or another cluster's rocmcontracts, rocmreviews or matrix; - is standard input. Without a fingerprint, every combination in it. Repeatable.
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// The toolchain to review. Without it, a node means its own ROCm (host), or the default toolchain if it has none.
    #[arg(long, value_name = "NAME", value_parser = select::toolchain_name)]
    toolchain: Option<String>,
}

impl Targets {
    pub fn are_named(&self) -> bool {
        !self.target.is_empty()
    }

    pub fn is_one_name(&self) -> bool {
        self.target.len() == 1
    }

    pub fn has_selector(&self) -> bool {
        self.selector.is_some()
    }

    pub fn read_files(&self) -> Result<Imported> {
        let mut imported = Imported::default();
        for file in &self.filename {
            let name = file.display().to_string();
            input::read(file)
                .and_then(|text| imported.add(&name, &text))
                .with_context(|| format!("cannot read {name}"))?;
        }
        Ok(imported)
    }

    pub async fn select(&self, api: &ApiServer, cluster: &Cluster) -> Result<Vec<Selected>> {
        let toolchain = self.toolchain.as_deref();
        if self.are_named() {
            return Ok(select::named(cluster, &self.target, toolchain)?);
        }
        let under = toolchain.map(|name| format!(" under toolchain {name}"));
        let under = under.unwrap_or_default();
        let Some(selector) = &self.selector else {
            let selected = select::imported(cluster, toolchain);
            ensure!(
                !selected.is_empty(),
                "the files hold no results or reviews{under}"
            );
            return Ok(selected);
        };
        let nodes = api.node_names(selector).await?;
        ensure!(!nodes.is_empty(), "no node matches {selector}");
        let selected = select::on_nodes(cluster, &nodes, toolchain);
        ensure!(
            !selected.is_empty(),
            "no node that matches {selector} has a GPU{under}"
        );
        Ok(selected)
    }
}
