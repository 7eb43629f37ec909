//! The status as text.

use std::fmt;

use rocm_contract::text::some_of;

use super::{Component, Status};
use crate::output::{count, joined, table};

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let or_none = |text: String| {
            if text.is_empty() {
                "none".to_owned()
            } else {
                text
            }
        };
        let ready = |one: &Component| match one.error {
            Some(_) => format!("{} unknown", one.name),
            None => format!("{} {}/{}", one.name, one.ready, one.desired),
        };
        let facts = [
            ("Ready:", joined(self.components.iter().map(ready))),
            (
                "Mode:",
                or_none(joined(self.modes.iter().map(|(mode, nodes)| {
                    format!("{mode} on {}", count(*nodes, "node"))
                }))),
            ),
            (
                "GPUs:",
                format!(
                    "{} of {} offered, on {}",
                    self.offered,
                    self.gpus,
                    count(self.nodes, "node")
                ),
            ),
            (
                "Reviews:",
                or_none(joined(
                    self.reviews
                        .iter()
                        .map(|(standing, number)| format!("{number} {standing}")),
                )),
            ),
            (
                "Portability:",
                if self.claim_allowed {
                    "demonstrated"
                } else {
                    "not demonstrated yet"
                }
                .to_owned(),
            ),
        ];
        f.write_str(&table(
            &[],
            facts.map(|(label, value)| vec![label.to_owned(), value]),
        ))?;
        for (heading, closed) in [
            ("Closed:", &self.closed),
            ("Enforce mode would close:", &self.would_close),
        ] {
            let rows = closed.iter().map(|one| {
                vec![
                    one.reason.to_string(),
                    one.gpus.to_string(),
                    some_of(&one.nodes),
                ]
            });
            if !closed.is_empty() {
                write!(
                    f,
                    "\n{heading}\n{}",
                    table(&["REASON", "GPUS", "NODES"], rows)
                )?;
            }
        }
        if self.modes.contains_key("audit") && self.would_close.is_empty() {
            writeln!(f, "\nEnforce mode would close nothing more.")?;
        }
        self.findings
            .iter()
            .try_for_each(|finding| write!(f, "\n{finding}"))
    }
}
