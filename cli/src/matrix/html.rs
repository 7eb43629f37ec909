//! The matrix as one page with no script and no outside resource. `maud` escapes every value.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use rocm_contract::{
    matrix::{Matrix, Row},
    text::some_of,
    verdict::Verdict,
};

use super::{Page, chart, grid::Grid, overview, words};
use crate::output::{count, joined};

const STYLE: &str = include_str!("page.css");
/// Past this, charts and long lists would bury the rest of the page.
const MOST_UNFOLDED: usize = 12;
const LEGEND: [(Verdict, &str); 6] = [
    (
        Verdict::Approved,
        "computed right answers, and a person approved it",
    ),
    (
        Verdict::Unreviewed,
        "computed right answers; waits for a review",
    ),
    (Verdict::Expired, "its approval has ended"),
    (Verdict::Failed, "no GPU passed every test"),
    (Verdict::Revoked, "a person withdrew it"),
    (Verdict::Untested, "no results yet"),
];

pub fn page(page: &Page) -> Markup {
    let matrix = page.matrix;
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (page.title) }
                style { (PreEscaped(STYLE)) }
            }
            body { main {
                header {
                    h1 { (page.title) }
                    p.quiet {
                        "Which AMD GPUs have computed right answers with which ROCm, and which of those are approved."
                        @if let Some(time) = page.read_at { " As of " (time.strftime("%-d %B %Y, %R UTC")) "." }
                    }
                }
                (headline(matrix))
                @if matrix.rows.is_empty() { p { "No node has reported an AMD GPU." } } @else { (grid(matrix)) }
                (failures(matrix))
                (crossovers(matrix))
                footer.quiet {
                    "A pass covers the test suite's cases on that exact chip, driver and compiler. It says nothing of \
                     other versions, and does not prove any one program correct."
                }
            } }
        }
    }
}

/// Each verdict has a sign as well as a colour, for print and for colour-blind readers.
pub fn look(verdict: Verdict) -> (&'static str, &'static str) {
    match verdict {
        Verdict::Approved => ("good", "✓"),
        Verdict::Unreviewed | Verdict::Expired => ("waiting", "!"),
        Verdict::Failed | Verdict::Revoked | Verdict::Unhealthy => ("bad", "✕"),
        Verdict::Untested | Verdict::Withheld | Verdict::LabelHeld | Verdict::Cordoned => {
            ("unknown", "?")
        }
    }
}

pub fn badge(verdict: Verdict) -> Markup {
    let (class, sign) = look(verdict);
    html! { span.badge.(class) { span.sign aria-hidden="true" { (sign) } (verdict) } }
}

fn headline(matrix: &Matrix) -> Markup {
    let rows = |test: fn(&Row) -> bool| matrix.rows.iter().filter(|row| test(row)).count();
    let figures = [
        (matrix.nodes, "GPU nodes"),
        (matrix.reviewed_passing, "approved combinations"),
        (
            rows(|row| matches!(row.verdict, Verdict::Unreviewed | Verdict::Expired)),
            "waiting for a review",
        ),
        (rows(|row| row.failed_gpus > 0), "with a failing GPU"),
    ];
    html! {
        section.claim.(if matrix.claim_allowed { "good" } else { "waiting" }) {
            strong { (words::claim(matrix)) }
            @if !matrix.claim_blockers.is_empty() { ul { @for blocker in &matrix.claim_blockers { li { (blocker) } } } }
        }
        section.figures { @for (number, label) in figures { div { b { (number) } span.quiet { (label) } } } }
    }
}

fn grid(matrix: &Matrix) -> Markup {
    let grid = Grid::of(matrix);
    let is_shown = |verdict: Verdict| matrix.rows.iter().any(|row| row.verdict == verdict);
    html! {
        section {
            h2 { "Platforms and toolchains" }
            @if !grid.is_large() { (whole_cells(&grid)) }
            @if let Some(omission) = words::omission(matrix) { p { (omission) } }
            ul.legend { @for (verdict, meaning) in LEGEND { @if is_shown(verdict) { li { (badge(verdict)) " " (meaning) } } } }
            @if grid.is_large() {
                p.quiet { "A red frame marks a failing GPU. An empty cell is a combination that cannot occur." }
                (overview::signs(&grid))
            }
        }
        @if grid.is_large() { (overview::lists(&grid)) }
    }
}

fn whole_cells(grid: &Grid) -> Markup {
    html! {
        div.scroll { table.grid style=(format!("--columns: {}", grid.columns.len())) {
            thead { tr {
                td {}
                @for column in &grid.columns { th scope="col" { (column.names()) small { (column.versions()) } } }
            } }
            tbody { @for line in &grid.lines { tr {
                th scope="row" { (line.name()) small { (words::platform_details(line.platform)) } }
                @for row in &line.cells { (cell(*row)) }
            } } }
        } }
    }
}

fn folded_if_many(items: usize, noun: &str, content: &Markup) -> Markup {
    html! {
        @if items > MOST_UNFOLDED { details { summary { (count(items, noun)) } (content) } } @else { (content) }
    }
}

fn cell(row: Option<&Row>) -> Markup {
    let Some(row) = row else {
        return html! { td.absent { "not in use" } };
    };
    html! {
        td.(look(row.verdict).0) {
            div.top { (badge(row.verdict)) @if let Some(score) = &row.conformance { span { (score) " tests" } } }
            @if row.nodes == 0 {
                small { @if row.reviewed { "Approved, but on no node now" } @else { "On no node now" } }
            } @else {
                small.alarm[row.failed_gpus > 0] { "GPUs: " (words::gpus(row)) }
                small { (nodes(row)) }
            }
            @if let Some(end) = row.expires_at { small { "Approved until " (end.strftime("%-d %B %Y")) } }
            @if let Some(fingerprint) = &row.fingerprint { code { (fingerprint) } }
        }
    }
}

fn nodes(row: &Row) -> String {
    let more = if row.nodes > row.example_nodes.len() {
        ", …"
    } else {
        ""
    };
    format!(
        "{}: {}{more}",
        count(row.nodes, "node"),
        some_of(&row.example_nodes)
    )
}

fn combination(row: &Row) -> Markup {
    html! {
        (row.product.as_ref().unwrap_or(&row.platform.gfx)) " with " (words::toolchain_names(row))
        small { (row.platform.gfx) ", driver " (row.platform.driver_version)
            @if let Some(toolchain) = &row.toolchain { ", HIP " (toolchain.hip_version) } }
    }
}

fn failures(matrix: &Matrix) -> Markup {
    let rows: Vec<&Row> = matrix
        .rows
        .iter()
        .filter(|row| !row.failed_cases.is_empty())
        .collect();
    html! {
        @if !rows.is_empty() { section {
            h2 { "Failing cases" }
            (folded_if_many(rows.len(), "combination", &html! { div.scroll { table.list {
                thead { tr { th { "Combination" } th { "Cases" } th { "Effect" } } }
                tbody { @for row in &rows { tr {
                    th scope="row" { (combination(row)) }
                    td { code { (joined(&row.failed_cases)) } }
                    td { @match (row.failed_gpus, row.passed_gpus) {
                        (0, _) => "Excused by the review.",
                        (_, 0) => "No tested GPU passes this combination.",
                        (failed, _) => { "Fails on " (count(failed, "GPU")) " while others pass, which points to hardware." },
                    } }
                } } }
            } } }))
        } }
    }
}

fn crossovers(matrix: &Matrix) -> Markup {
    let measured = matrix
        .rows
        .iter()
        .filter_map(|row| Some((row, row.crossover.as_ref()?)));
    let measured: Vec<_> = measured.collect();
    html! {
        @if !measured.is_empty() { section {
            h2 { "From what size the GPU pays off" }
            p.quiet {
                "Median time to multiply two n × n FP32 matrices, copies included; lower is better. Timings never \
                 close a GPU."
            }
            (folded_if_many(measured.len(), "chart", &html! { div.charts { @for (row, crossover) in &measured { figure {
                figcaption { (combination(row)) }
                (chart::curves(crossover))
                p { (chart::caption(crossover)) }
            } } } }))
        } }
    }
}
