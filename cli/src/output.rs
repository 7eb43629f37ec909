//! Turning results into text. Names come from nodes and users, so none of it may steer a terminal.

use std::fmt::{Display, Write};

use anyhow::Result;
use clap::ValueEnum;
use comfy_table::{Table, presets};
use rocm_contract::text::is_unprintable;
pub use rocm_contract::text::one_line;
use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    #[value(alias = "table")]
    Text,
    Json,
    Yaml,
}

#[derive(Debug, clap::Args)]
pub struct Output {
    /// The output format.
    #[arg(
        short = 'o',
        long = "output",
        value_enum,
        ignore_case = true,
        default_value_t
    )]
    pub format: Format,
}

impl Format {
    pub fn render(
        self,
        value: &impl Serialize,
        as_text: impl FnOnce() -> String,
    ) -> Result<String> {
        Ok(match self {
            Self::Text => printable(&as_text()),
            Self::Json => json(value)?,
            Self::Yaml => {
                let yaml = serde_saphyr::to_string(value)?;
                // JSON is YAML too, and has an escape for every character.
                if printable(&yaml) == yaml {
                    yaml
                } else {
                    json(value)?
                }
            }
        })
    }
}

/// What would not print is escaped, and so still reads back as it was.
fn json(value: &impl Serialize) -> Result<String> {
    let mut text = String::new();
    for character in serde_json::to_string_pretty(value)?.chars() {
        if is_unprintable(character) && character != '\n' {
            for unit in character.encode_utf16(&mut [0; 2]) {
                write!(text, "\\u{unit:04x}")?;
            }
        } else {
            text.push(character);
        }
    }
    Ok(text + "\n")
}

pub fn printable(text: &str) -> String {
    text.replace(|c: char| is_unprintable(c) && c != '\n', " ")
}

/// Columns as kubectl prints them. The header may be empty.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    if !header.is_empty() {
        table.set_header(header.iter().map(|cell| one_line(cell)));
    }
    for row in rows {
        table.add_row(row.iter().map(|cell| one_line(cell)));
    }
    table
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 3)));
    table.trim_fmt() + "\n"
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

pub fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

/// `1 node`, `2 nodes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn people(number: usize) -> String {
    format!("{number} {}", if number == 1 { "person" } else { "people" })
}
