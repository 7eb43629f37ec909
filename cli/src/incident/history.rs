//! A node's history as text.

use std::fmt::Write;

use jiff::Timestamp;
use rocm_contract::history::{Card, Tenancy};

use crate::output::{count, one_line, or_dash, table};

const UNNAMED: &str = "(a pod that the kubelet did not name)";

pub fn text(cards: &[Card]) -> String {
    let sections: Vec<String> = cards.iter().map(of_card).collect();
    sections.join("\n")
}

fn time(at: Timestamp) -> String {
    format!("{at:.0}")
}

fn pod_name(tenancy: &Tenancy) -> String {
    tenancy.pod.clone().unwrap_or_else(|| UNNAMED.to_owned())
}

pub fn title(card: &Card) -> String {
    let facts = [
        Some(format!("GPU {}", card.address)),
        card.product.clone(),
        card.serial_number
            .as_ref()
            .map(|number| format!("serial number {number}")),
        card.unique_id.as_ref().map(|id| format!("unique ID {id}")),
        (!card.is_present()).then(|| "no longer in the node".to_owned()),
    ];
    one_line(&facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

fn of_card(card: &Card) -> String {
    let mut rows: Vec<(Timestamp, [String; 3])> = Vec::new();
    for entry in &card.entries {
        let cells = [
            format!("{:?}", entry.kind),
            or_dash(entry.by.as_ref()),
            entry.message.clone(),
        ];
        rows.push((entry.at, cells));
    }
    for tenancy in &card.pods {
        let end = tenancy.until.map_or("still running".to_owned(), |at| {
            format!("until {}", time(at))
        });
        let message = format!("{}, {end}", pod_name(tenancy));
        rows.push((tenancy.from, ["Pod".to_owned(), "-".to_owned(), message]));
    }
    rows.sort_by_key(|(at, _)| *at);
    let rows = rows
        .into_iter()
        .map(|(at, cells)| [time(at)].into_iter().chain(cells).collect());
    let events = table(&["TIME", "WHAT", "BY", "DETAILS"], rows);
    format!("{}\n{events}{}", title(card), in_doubt(card))
}

fn in_doubt(card: &Card) -> String {
    let doubted: Vec<&Tenancy> = card.pods.iter().filter(|one| one.in_doubt).collect();
    if doubted.is_empty() {
        let none = "\nNo results are in doubt: no pod has held it since its last pass.\n";
        return card.failed_at.map_or(String::new(), |_| none.to_owned());
    }
    let row = |one: &&Tenancy| {
        vec![
            pod_name(one),
            time(one.from),
            one.until.map_or("still running".to_owned(), time),
        ]
    };
    let mut text = format!(
        "\nResults in doubt: these pods used the GPU between a test that it passed and a fault.\n{}",
        table(&["POD", "FROM", "UNTIL"], doubted.iter().map(row))
    );
    if card.pods_left_out > 0 {
        let earlier = count(card.pods_left_out as usize, "earlier pod");
        _ = writeln!(
            text,
            "So are those of {earlier}, whose names were not kept."
        );
    }
    text
}
