//! Evidence from outside the cluster, by which a review can be written before its nodes exist.

mod export;
mod record;

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use rocm_contract::{evidence::Evidence, identity::Combination, review::Review};
use serde_json::Value;

/// What some files say.
#[derive(Clone, Debug, Default)]
pub struct Imported {
    /// Each with the name of its file.
    results: Vec<(String, Evidence)>,
    pub approvals: Vec<Review>,
    /// The fingerprints that are revoked where the files come from.
    pub revoked: BTreeSet<String>,
    /// Every combination that they describe, with its toolchain's name where they give one.
    pub combinations: BTreeSet<(Combination, Option<String>)>,
}

impl Imported {
    /// Adds an acceptance record, or another cluster's contracts, reviews or matrix, as JSON or YAML.
    pub fn add(&mut self, file: &str, text: &str) -> Result<()> {
        // JSON is read as such, since a record's digest covers each bit of its numbers.
        let documents: Vec<Value> = if text.trim_start().starts_with('{') {
            let stream = serde_json::Deserializer::from_str(text).into_iter();
            stream.collect::<Result<_, _>>().context("it is not JSON")?
        } else {
            serde_saphyr::from_multiple(text).context("it is neither JSON nor YAML")?
        };
        ensure!(!documents.is_empty(), "it is empty");
        documents
            .iter()
            .try_for_each(|document| self.add_object(file, document))
    }

    fn add_object(&mut self, file: &str, object: &Value) -> Result<()> {
        if let Some(items) = object["items"].as_array() {
            return items
                .iter()
                .try_for_each(|item| self.add_object(file, item));
        }
        match object["kind"].as_str() {
            Some("RocmContract") => self.add_contract(file, &object["spec"]),
            Some("RocmReview") => self.add_review(&object["spec"]),
            Some("PortabilityMatrix") => self.add_matrix(file, &object["status"]),
            // `kubectl get rocm` lists these too.
            Some("RocmToolchain" | "RocmImage") => Ok(()),
            None if object.get("claimAllowed").is_some() => self.add_matrix(file, object),
            None if object.get("cases").is_some() => {
                self.add_results(file, record::evidence(object)?)
            }
            _ => bail!(
                "it is neither an acceptance record nor a cluster's rocmcontracts, rocmreviews or matrix"
            ),
        }
    }

    fn add_results(&mut self, file: &str, found: Evidence) -> Result<()> {
        let actual = found.combination.fingerprint();
        ensure!(
            found.fingerprint == actual,
            "the fields of {} give {actual}",
            found.fingerprint
        );
        let name = Some(found.toolchain_name.clone()).filter(|name| !name.is_empty());
        self.combinations.insert((found.combination.clone(), name));
        self.results.push((file.to_owned(), found));
        Ok(())
    }

    /// The results for one combination, with their file's name.
    pub fn evidence<'a>(
        &'a self,
        fingerprint: &str,
    ) -> impl Iterator<Item = (&'a str, &'a Evidence)> {
        let all = self.results.iter();
        all.filter(move |(_, found)| found.fingerprint == fingerprint)
            .map(|(file, found)| (file.as_str(), found))
    }
}
