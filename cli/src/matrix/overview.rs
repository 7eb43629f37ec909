//! The page's grid for a large fleet: a sign for each combination, and then a list for each platform.

use maud::{Markup, html};
use rocm_contract::{matrix::Row, verdict::Verdict};

use super::{
    chart,
    grid::{Grid, Line},
    html::{badge, look},
    words,
};
use crate::output::{count, joined};

/// Toolchains go down, since there are more of them, and platforms across.
pub fn signs(grid: &Grid) -> Markup {
    html! {
        table.signs {
            thead { tr {
                td {}
                @for (number, line) in (1..).zip(&grid.lines) {
                    th scope="col" title=(words::platform_details(line.platform)) {
                        span { (number) ". " (line.platform.gfx) small { (short_details(line)) } }
                    }
                }
            } }
            tbody { @for (at, column) in grid.columns.iter().enumerate() { tr {
                th scope="row" title=(column.versions()) { (column.names()) " " small { (column.hip_version()) } }
                @for line in &grid.lines { (sign(line.cells[at])) }
            } } }
        }
    }
}

fn short_details(line: &Line) -> String {
    let platform = line.platform;
    let mode = platform
        .partition_mode
        .iter()
        .filter(|mode| *mode != "spx_nps1");
    joined([&platform.driver_version].into_iter().chain(mode))
}

fn sign(row: Option<&Row>) -> Markup {
    let Some(row) = row else {
        return html! { td {} };
    };
    let (class, sign) = look(row.verdict);
    let fingerprint = row.fingerprint.as_deref().unwrap_or("not probed");
    let title = format!("{}: {fingerprint}. GPUs: {}", row.verdict, words::gpus(row));
    html! { td.(class).alarm[row.failed_gpus > 0] title=(title) { (sign) } }
}

/// Each list is folded, under a line that counts its verdicts.
pub fn lists(grid: &Grid) -> Markup {
    html! {
        section {
            h2 { "Each platform" }
            @for (number, line) in (1..).zip(&grid.lines) { details {
                summary {
                    b { (number) ". " (line.name()) } " " (tally(line))
                    small { (words::platform_details(line.platform)) }
                }
                div.scroll { table.list {
                    thead { tr { th { "Toolchain" } th { "Verdict" } th { "GPUs" } th { "Crossover" } } }
                    tbody { @for row in line.cells.iter().flatten() { (entry(row)) } }
                } }
            } }
        }
    }
}

fn tally(line: &Line) -> String {
    let mut verdicts: Vec<Verdict> = line.cells.iter().flatten().map(|row| row.verdict).collect();
    verdicts.sort();
    let groups = verdicts.chunk_by(PartialEq::eq);
    joined(groups.map(|same| format!("{} {}", same.len(), same[0])))
}

fn entry(row: &Row) -> Markup {
    html! {
        tr {
            th scope="row" {
                (words::toolchain_names(row))
                @if let Some(toolchain) = &row.toolchain { small { (words::toolchain(toolchain)) } }
            }
            td {
                (badge(row.verdict))
                @if let Some(end) = row.expires_at { " until " (end.strftime("%-d %B %Y")) }
                @if let Some(fingerprint) = &row.fingerprint { small { code { (fingerprint) } } }
            }
            td {
                span.alarm[row.failed_gpus > 0] { (words::gpus(row)) }
                small { (count(row.nodes, "node")) @if let Some(score) = &row.conformance { ", " (score) " tests" } }
            }
            td { @if let Some(crossover) = &row.crossover { (chart::caption(crossover)) } }
        }
    }
}
