//! Hashes of an acceptance record's content that no reformatting changes.

use std::collections::BTreeMap;

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::identity::short_digest;

/// By path, such as `rates.launchNs`. Each case is sealed whole, as `cases[int.divide]`.
pub type Seals = BTreeMap<String, String>;

/// Every value but the seals and the digest, by path.
pub fn leaves(record: &Value) -> BTreeMap<String, &Value> {
    let mut found = BTreeMap::new();
    let mut pending: Vec<_> = record
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| (key.clone(), value))
        .collect();
    pending.retain(|(key, _)| key != "seals" && key != "digest");
    while let Some((path, value)) = pending.pop() {
        match value {
            Value::Object(fields) => pending.extend(
                fields
                    .iter()
                    .map(|(key, value)| (format!("{path}.{key}"), value)),
            ),
            Value::Array(items) => pending.extend(
                (0..)
                    .zip(items)
                    .map(|(at, item)| (format!("{path}[{at}]"), item)),
            ),
            _ => _ = found.insert(path, value),
        }
    }
    found
}

pub fn seals(record: &Value) -> Seals {
    let short = |text: String| short_digest("seal/v1", [text])[..8].to_owned();
    let cases = record["cases"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|case| {
            let content = leaves(case)
                .into_iter()
                .map(|(path, value)| line(&path, value))
                .collect();
            (
                format!("cases[{}]", case["name"].as_str().unwrap_or_default()),
                short(content),
            )
        });
    let others = leaves(record)
        .into_iter()
        .filter(|(path, _)| !path.starts_with("cases["));
    others
        .map(|(path, value)| (path.clone(), short(line(&path, value))))
        .chain(cases)
        .collect()
}

pub fn digest(record: &Value) -> String {
    let content: String = leaves(record)
        .into_iter()
        .map(|(path, value)| line(&path, value))
        .collect();
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}

// A number counts by its value, since tools write 70.0 as 70 and 1e-05 as 0.00001.
fn line(path: &str, value: &Value) -> String {
    match value.as_f64() {
        Some(number) => format!("{path}={:016x}\n", number.to_bits()),
        None => format!("{path}={value}\n"),
    }
}
