//! The `key: value` pairs that every tool prints, whatever their spacing and case.

use std::{collections::BTreeMap, str::FromStr};

use rocm_contract::{gfx, text::clip};
use rocm_host::{PciAddress, pci::hex};

/// No name or version comes near it.
const MAX_VALUE_CHARS: usize = 256;

/// The first value given for each key. Keys are lower-case, with single spaces.
#[derive(Clone, Debug, Default)]
pub(super) struct Fields(BTreeMap<String, String>);

pub(super) fn key_and_value(line: &str) -> Option<(String, &str)> {
    let (key, value) = line.split_once(':')?;
    Some((normal_form(key), value.trim()))
}

pub(super) fn normal_form(text: &str) -> String {
    text.split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .to_lowercase()
}

impl Fields {
    pub fn add(&mut self, key: String, value: &str) {
        self.0
            .entry(key)
            .or_insert_with(|| clip(value, MAX_VALUE_CHARS));
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// The first of `keys` that has a real value.
    pub fn text(&self, keys: &[&str]) -> Option<&str> {
        let is_real = |value: &&str| {
            !["", "n/a", "unknown", "none"]
                .iter()
                .any(|no| value.eq_ignore_ascii_case(no))
        };
        keys.iter()
            .filter_map(|key| self.0.get(*key))
            .map(String::as_str)
            .find(is_real)
    }

    pub fn string(&self, keys: &[&str]) -> Option<String> {
        self.text(keys).map(str::to_owned)
    }

    /// The number at the start of a value such as `64(0x40)` or `65536 MB`.
    pub fn number<T: FromStr>(&self, keys: &[&str]) -> Option<T> {
        self.text(keys)?
            .split(['(', ' ', '\t'])
            .next()?
            .parse()
            .ok()
    }

    pub fn hex<T: TryFrom<u64>>(&self, keys: &[&str]) -> Option<T> {
        hex(self.text(keys)?)
    }

    pub fn address(&self, keys: &[&str]) -> Option<PciAddress> {
        self.text(keys)?.parse().ok()
    }

    /// Without an ID database, the tools print an ID in the name's place.
    pub fn product_name(&self, keys: &[&str]) -> Option<String> {
        keys.iter()
            .filter_map(|key| self.string(&[key]))
            .find(|name| !name.to_lowercase().starts_with("0x"))
    }

    pub fn gfx(&self, keys: &[&str]) -> Option<String> {
        let name = self.text(keys)?.to_lowercase();
        let digits = name
            .strip_prefix("gfx")
            .filter(|digits| hex::<u32>(digits).is_some())?;
        // Some SMI versions print the stepping as two decimal digits: gfx11001 for gfx1101, gfx9010 for gfx90a.
        let is_padded = digits.len() == if digits.starts_with('1') { 5 } else { 4 };
        Some(match digits.parse::<u32>() {
            Ok(n) if is_padded => {
                gfx::from_version(n / 1000 * 10_000 + n / 100 % 10 * 100 + n % 100)
            }
            _ => name,
        })
    }

    pub fn partition_mode(&self, compute: &[&str], memory: &[&str]) -> Option<String> {
        Some(format!("{}_{}", self.text(compute)?, self.text(memory)?).to_lowercase())
    }
}
