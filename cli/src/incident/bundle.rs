//! The archive for a vendor or a bug report. It says what it holds, and what could not be had.

use std::{
    fmt::{Display, Write},
    io,
};

use flate2::{Compression, write::GzEncoder};
use jiff::Timestamp;
use kube::ResourceExt;
use rocm_contract::{
    history::{Card, History, Test},
    identity::HOST_TOOLCHAIN,
    overrides::is_override,
    retest::describe_soak,
};
use rocm_crds::RocmToolchain;
use serde::Serialize;
use serde_json::{Value, json};

use super::{history, is_plain};
use crate::output::{one_line, printable, table};

const FOLDER: &str = "rocm-bundle";
const PRIVACY: &str = "\
It holds no Secret, token or kubeconfig, no pod's spec, no annotation, and of a toolchain's environment only ROCm's own
overrides. Passwords in addresses and the values behind \"Bearer\" and \"Basic\" are taken out of every file. It does
name nodes, images, pods, namespaces and the users who acted, and it has the last words of any check that failed.
";

#[derive(Default)]
pub struct Bundle {
    files: Vec<File>,
    left_out: Vec<(String, String)>,
}

struct File {
    path: String,
    about: String,
    text: String,
}

impl Bundle {
    pub fn add(&mut self, path: &str, about: &str, text: &str) {
        self.files.push(File {
            path: path.to_owned(),
            about: about.to_owned(),
            text: without_credentials(text),
        });
    }

    pub fn add_json(&mut self, path: &str, about: &str, value: &impl Serialize) {
        self.add(path, about, &format!("{:#}\n", json!(value)));
    }

    /// Someone who may read contracts may not be allowed everything else, and still gets the rest.
    pub fn or_left_out<T>(&mut self, what: &str, found: Result<T, impl Display>) -> Option<T> {
        let note = |error| self.left_out.push((what.to_owned(), format!("{error}")));
        found.map_err(note).ok()
    }

    pub fn add_toolchains(&mut self, toolchains: &[RocmToolchain]) {
        let public = |toolchain: &RocmToolchain| {
            let spec = &toolchain.spec;
            let overrides = spec
                .env
                .iter()
                .filter(|variable| is_override(&variable.name));
            json!({
                "name": toolchain.name_any(),
                "image": spec.image,
                "overrides": overrides.collect::<Vec<_>>(),
                "checks": spec.checks.iter().map(|check| &check.name).collect::<Vec<_>>(),
                "status": toolchain.status,
            })
        };
        let all: Vec<Value> = toolchains.iter().map(public).collect();
        self.add_json("toolchains.json", "The declared toolchains", &all);
    }

    /// A folder for each card, and the whole history.
    pub fn add_history(&mut self, history: &History, toolchains: &[RocmToolchain]) {
        let text = printable(&history::text(&history.cards));
        self.add(
            "history.txt",
            "Each GPU's tests, faults, pods and people's actions",
            &text,
        );
        for (at, card) in history.cards.iter().enumerate() {
            let names = [
                Some(&card.address),
                card.serial_number.as_ref().or(card.unique_id.as_ref()),
            ];
            let names: Vec<&str> = names
                .into_iter()
                .flatten()
                .map(String::as_str)
                .filter(|name| is_plain(name))
                .collect();
            let name: String = names.join("-").replace(':', "-").chars().take(48).collect();
            let folder = format!("gpus/{at}-{name}");
            let about = format!(
                "{}: its firmware, counters, kernel warnings and history",
                history::title(card)
            );
            self.add_json(&format!("{folder}/gpu.json"), &about, card);
            let Some(failure) = &card.last_failure else {
                continue;
            };
            let commands = reproduction(failure, card, toolchains);
            self.add(
                &format!("{folder}/reproduce.txt"),
                "Its last failure, and the command that repeats the test",
                &commands,
            );
            for (file, about, test) in [
                (
                    "failed",
                    "The acceptance record of that failure",
                    Some(failure),
                ),
                (
                    "last-pass",
                    "The record of the last pass before it",
                    card.pass_before_failure.as_ref(),
                ),
            ] {
                let path = format!("{folder}/{file}.record.json");
                if let Some(record) = self.or_left_out(&path, record_of(test, history)) {
                    self.add(&path, about, record);
                }
            }
        }
    }

    pub fn readme(&self, subject: &str, now: Timestamp) -> String {
        let version = env!("CARGO_PKG_VERSION");
        let files = self
            .files
            .iter()
            .map(|file| vec![file.path.clone(), file.about.clone()]);
        let files = table(&["FILE", "HOLDS"], files);
        let mut text = format!(
            "A bundle of {subject}, made at {now:.0} by kubectl-rocm {version}.\n\n{files}"
        );
        if !self.left_out.is_empty() {
            let rows = self
                .left_out
                .iter()
                .map(|(what, why)| vec![what.clone(), why.clone()]);
            _ = write!(
                text,
                "\n{}",
                without_credentials(&table(&["LEFT OUT", "BECAUSE"], rows))
            );
        }
        printable(&format!("{text}\n{PRIVACY}"))
    }

    pub fn to_tar_gz(&self, readme: &str, now: Timestamp) -> io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
        let files = self
            .files
            .iter()
            .map(|file| (file.path.as_str(), file.text.as_str()));
        for (path, text) in [("README.txt", readme)].into_iter().chain(files) {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            header.set_mode(0o644);
            header.set_mtime(now.as_second().unsigned_abs());
            archive.append_data(&mut header, format!("{FOLDER}/{path}"), text.as_bytes())?;
        }
        archive.into_inner()?.finish()
    }
}

fn record_of<'a>(test: Option<&Test>, history: &'a History) -> Result<&'a String, &'static str> {
    let test = test.ok_or("the GPU had passed no test before")?;
    let digest = test
        .record_digest
        .as_ref()
        .ok_or("the test left no record")?;
    let elsewhere = "the agent publishes the records of its two latest failures; look in failures/ in its state folder";
    history.records.get(digest).ok_or(elsewhere)
}

/// Names come from the node, so only plain ones go into the command.
fn reproduction(failure: &Test, card: &Card, toolchains: &[RocmToolchain]) -> String {
    let mut text = format!("# {}\n", history::title(card));
    let mut comment = |line: String| _ = writeln!(text, "# {}", one_line(&line));
    comment(format!(
        "At {}, under the combination {}:",
        failure.at, failure.fingerprint
    ));
    for failed in &failure.failures {
        comment(format!("  {}: {}", failed.case, failed.detail));
    }
    let name = &failure.toolchain_name;
    comment(
        match toolchains.iter().find(|one| one.name_any() == *name) {
            Some(toolchain) => format!(
                "Run it with the GPU idle, in the image {}.",
                toolchain.spec.image
            ),
            None if name == HOST_TOOLCHAIN => {
                "Run it with the GPU idle, under the node's own ROCm.".to_owned()
            }
            None => format!("Run it with the GPU idle, under the toolchain {name}."),
        },
    );
    comment("On another machine, \"rocm-probe inspect\" gives the card's ID.".to_owned());

    let device = if is_plain(&failure.id) {
        &failure.id
    } else {
        "ID"
    };
    let seed = failure
        .seed
        .map_or(String::new(), |seed| format!(" --seed {seed}"));
    if let Some(seconds) = failure.soaked_seconds {
        // It ends at its first wrong answer, which may come later another time.
        let duration = describe_soak(seconds.saturating_mul(4).clamp(600, 7 * 24 * 3600));
        _ = writeln!(
            text,
            "rocm-probe soak --device {device}{seed} --duration {duration}"
        );
        return text;
    }
    // A user's check is no case of the probe's own.
    let cases = failure.failures.iter().map(|failed| &failed.case);
    let cases = cases.filter(|case| is_plain(case) && !case.starts_with("check."));
    _ = write!(text, "rocm-probe conformance --device {device}{seed}");
    for case in cases {
        _ = write!(text, " --case {case}");
    }
    text + "\n"
}

/// Takes out the `USER:PASSWORD@` of each address, and the word after an HTTP authentication scheme.
fn without_credentials(text: &str) -> String {
    let ends_word = |c: char| c.is_whitespace() || "\"'\\".contains(c);
    let mut parts = text.split("://");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let authority = part
            .split(|c| ends_word(c) || c == '/')
            .next()
            .unwrap_or_default();
        text.push_str("://");
        text.push_str(&part[authority.rfind('@').map_or(0, |at| at + 1)..]);
    }
    for scheme in ["Bearer ", "Basic "] {
        let mut parts = text.split(scheme);
        let mut clean = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            clean.extend([scheme, "...", part.trim_start_matches(|c| !ends_word(c))]);
        }
        text = clean;
    }
    text
}
