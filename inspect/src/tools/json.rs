//! The JSON of `rocm-smi` and `amd-smi`.

use std::collections::BTreeMap;

use rocm_contract::text::is_unprintable;
use serde_json::Value;

use super::{
    amd_smi,
    error::MAX_KEY_BYTES,
    fields::{Fields, normal_form},
    reading::Reading,
    rocm_smi,
};

/// Whether the first line of `text` opens a JSON document, and is not a prompt such as `[me@node ~]$`.
pub(super) fn starts(text: &str) -> bool {
    let mut marks = text
        .chars()
        .take_while(|&c| c != '\n')
        .filter(|c| !c.is_whitespace());
    matches!(
        (marks.next(), marks.next()),
        (Some('{'), None | Some('"')) | (Some('['), None | Some('{'))
    )
}

/// Absent if the document is some other program's.
pub(super) fn reading(document: &Value) -> Option<Reading> {
    if let Some(entries) = document.get("gpu_data").unwrap_or(document).as_array() {
        let entries: Vec<Fields> = entries.iter().map(fields).collect();
        let first = entries.first()?;
        if first.has("amdsmi_library_version") {
            return Some(amd_smi::version(first));
        }
        return entries
            .iter()
            .all(|entry| entry.has("gpu"))
            .then(|| amd_smi::reading(&entries));
    }
    let card = |(key, card): (&String, &Value)| {
        Some((key.strip_prefix("card")?.parse().ok()?, fields(card)))
    };
    let cards: BTreeMap<u32, Fields> = document.as_object()?.iter().filter_map(card).collect();
    let system = document.get("system").map(fields).unwrap_or_default();
    (!cards.is_empty() || system.has("driver version")).then(|| rocm_smi::reading(&cards, &system))
}

fn fields(object: &Value) -> Fields {
    let mut fields = Fields::default();
    let members = object.as_object().into_iter().flatten();
    // No key that is looked up is long, and a long one would be copied for each of its members.
    for (key, value) in members.filter(|(key, _)| key.len() <= MAX_KEY_BYTES) {
        fields.add(normal_form(key), &text(value));
        for (inner_key, value) in value.as_object().into_iter().flatten() {
            fields.add(normal_form(&format!("{key}.{inner_key}")), &text(value));
        }
    }
    fields
}

fn text(value: &Value) -> String {
    // A quantity is `{"value": 65520, "unit": "MB"}`.
    match value.get("value").unwrap_or(value) {
        Value::String(text) => text.replace(is_unprintable, " ").trim().to_owned(),
        // Through f64, so that 8176.0 from a program that rewrote the file is 8176.
        Value::Number(number) => number
            .as_f64()
            .map(|number| number.to_string())
            .unwrap_or_default(),
        _ => String::new(),
    }
}
