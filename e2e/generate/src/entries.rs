//! The rows of each reference page, from the code that defines them.

use std::fs;

use clap::{Command, CommandFactory};
use rocm_daemon::metrics::Definition;
use serde_json::Value;

pub struct Section {
    pub title: String,
    pub about: String,
    pub rows: Vec<[String; 3]>,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn resources() -> Vec<Section> {
    let section = |definition: Value| {
        let (names, schema) = (
            &definition["spec"]["names"],
            &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"],
        );
        let mut rows = Vec::new();
        add_fields("", schema, &mut rows, &mut Vec::new());
        let short_name = names["shortNames"][0].as_str();
        let short_name = short_name.map(|name| format!(" Short name: `{name}`."));
        Section {
            title: text(&names["kind"]),
            about: text(&schema["description"]) + &short_name.unwrap_or_default(),
            rows,
        }
    };
    rocm_crds::definitions().into_iter().map(section).collect()
}

/// A shape that is in `seen` is not spelt out again.
fn add_fields<'a>(
    path: &str,
    schema: &'a Value,
    rows: &mut Vec<[String; 3]>,
    seen: &mut Vec<(&'a Value, String)>,
) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let (inner, suffix) = match (&field["items"], &field["additionalProperties"]) {
            (items @ Value::Object(_), _) => (items, "[]"),
            (_, values @ Value::Object(_)) => (values, "{}"),
            _ => (field, ""),
        };
        let path = format!("{path}{name}{suffix}");
        let same = seen
            .iter()
            .find(|(shape, _)| **shape == inner["properties"])
            .map(|(_, first)| format!("as {first}"));
        let choices = inner["enum"]
            .as_array()
            .map(|choices| choices.iter().map(text).collect::<Vec<_>>().join(", "));
        rows.push([
            path.clone(),
            same.clone()
                .or(choices)
                .unwrap_or_else(|| text(&inner["type"])),
            text(&field["description"]),
        ]);
        // Conditions are Kubernetes' own.
        if same.is_none() && inner["properties"].is_object() && name != "conditions" {
            seen.push((&inner["properties"], path.clone()));
            add_fields(&format!("{path}."), inner, rows, seen);
        }
    }
}

/// `values.yaml` keeps to two levels, with a comment above each value.
pub fn values() -> Vec<Section> {
    let file = fs::read_to_string(crate::repository().join("charts/rocm-contract/values.yaml"))
        .expect("the chart has values");
    let (mut rows, mut parent, mut comment) = (Vec::new(), "", "");
    for line in file.lines() {
        if let Some(text) = line.trim().strip_prefix("# ") {
            comment = text;
        } else if let Some(name) = line.strip_suffix(':') {
            parent = name;
        } else if let Some((name, default)) = line.split_once(": ") {
            let name = name
                .strip_prefix("  ")
                .map_or(name.to_owned(), |name| format!("{parent}.{name}"));
            rows.push([
                name,
                format!("`{default}`"),
                std::mem::take(&mut comment).to_owned(),
            ]);
        }
    }
    vec![Section {
        title: "Values".to_owned(),
        about: "The chart refuses any other key.".to_owned(),
        rows,
    }]
}

pub fn flags() -> Vec<Section> {
    let programs = [
        kubectl_rocm::command(),
        rocm_probe::command(),
        rocm_device_plugin::options::Options::command(),
        rocm_operator::options::Options::command(),
    ];
    let mut sections = Vec::new();
    for program in programs {
        add_command("", &program, &mut sections);
    }
    sections
}

fn add_command(parent: &str, command: &Command, sections: &mut Vec<Section>) {
    let title = format!("{parent}{}", command.get_name());
    let rows = command
        .get_arguments()
        .filter(|argument| !argument.is_hide_set())
        .map(|argument| {
            let name = argument.get_long().map_or_else(
                || argument.get_id().as_str().to_uppercase(),
                |long| format!("--{long}"),
            );
            let defaults: Vec<_> = argument
                .get_default_values()
                .iter()
                .map(|value| format!("`{}`", value.display()))
                .collect();
            let choices = argument
                .get_possible_values()
                .into_iter()
                .filter(|_| argument.get_action().takes_values());
            let choices: Vec<String> = choices.map(|choice| choice.get_name().to_owned()).collect();
            let choices = if choices.is_empty() {
                String::new()
            } else {
                format!(" ({})", choices.join(", "))
            };
            [
                name,
                defaults.join(" "),
                format!(
                    "{}{choices}",
                    argument
                        .get_help()
                        .map(ToString::to_string)
                        .unwrap_or_default()
                ),
            ]
        });
    sections.push(Section {
        title: title.clone(),
        about: command
            .get_about()
            .map(ToString::to_string)
            .unwrap_or_default(),
        rows: rows.collect(),
    });
    for subcommand in command
        .get_subcommands()
        .filter(|subcommand| !subcommand.is_hide_set())
    {
        add_command(&format!("{title} "), subcommand, sections);
    }
}

pub fn metrics() -> Vec<Section> {
    let section = |title: &str, about: &str, metrics: &[Definition]| Section {
        title: title.to_owned(),
        about: about.to_owned(),
        rows: metrics
            .iter()
            .map(|metric| {
                [
                    metric.name.to_owned(),
                    metric.labels.join(", "),
                    metric.help.to_owned(),
                ]
            })
            .collect(),
    };
    vec![
        section(
            "Operator",
            "On port 8080. Every replica reports the cluster's state, so take the `max`.",
            &rocm_operator::metrics::ALL,
        ),
        section("Agent", "On port 8080.", &rocm_device_plugin::metrics::ALL),
    ]
}
