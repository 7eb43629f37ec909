//! The matrix as a terminal table and as Markdown.

use comfy_table::{Table, presets};
use rocm_contract::matrix::{Matrix, Row};

use super::{Page, grid::Grid, words};
use crate::output::{self, joined, one_line, or_dash};

const HEADER: [&str; 10] = [
    "FINGERPRINT",
    "GFX",
    "DRIVER",
    "TOOLCHAIN",
    "HIP",
    "NODES",
    "GPUS",
    "CONFORMANCE",
    "CROSSOVER",
    "VERDICT",
];

fn cells(row: &Row) -> Vec<String> {
    let platform = &row.platform;
    let mode = platform
        .partition_mode
        .as_ref()
        .filter(|mode| *mode != "spx_nps1");
    vec![
        or_dash(row.fingerprint.as_ref()),
        mode.map_or_else(
            || platform.gfx.clone(),
            |mode| format!("{} {mode}", platform.gfx),
        ),
        platform.driver_version.clone(),
        words::toolchain_names(row),
        or_dash(
            row.toolchain
                .as_ref()
                .map(|toolchain| &toolchain.hip_version),
        ),
        row.nodes.to_string(),
        words::gpus(row),
        or_dash(row.conformance.as_ref()),
        or_dash(
            row.crossover
                .as_ref()
                .map(|found| words::crossover(&found.label)),
        ),
        row.verdict.to_string(),
    ]
}

fn failures(matrix: &Matrix) -> Vec<String> {
    let line = |row: &Row| {
        format!(
            "{} on {}: {}",
            or_dash(row.fingerprint.as_ref()),
            row.platform.gfx,
            joined(&row.failed_cases)
        )
    };
    matrix
        .rows
        .iter()
        .filter(|row| !row.failed_cases.is_empty())
        .map(line)
        .collect()
}

pub fn table(matrix: &Matrix) -> String {
    let mut lines = vec![if matrix.rows.is_empty() {
        "No node has reported an AMD GPU.\n".to_owned()
    } else {
        output::table(&HEADER, matrix.rows.iter().map(cells))
    }];
    let indented = |line: &String| format!("  {}", one_line(line));
    lines.extend(words::omission(matrix));
    let failures = failures(matrix);
    if !failures.is_empty() {
        lines.push("Failing cases:".to_owned());
        lines.extend(failures.iter().map(indented).chain([String::new()]));
    }
    lines.push(words::claim(matrix));
    lines.extend(matrix.claim_blockers.iter().map(indented));
    lines.join("\n") + "\n"
}

pub fn markdown(page: &Page) -> String {
    let matrix = page.matrix;
    let list = |lines: &[String]| {
        lines
            .iter()
            .map(|line| format!("- {}", escaped(line)))
            .collect::<Vec<_>>()
            .join("\n")
    };
    let mut blocks = vec![
        format!("# {}", escaped(page.title)),
        format!("**{}**", words::claim(matrix)),
        list(&matrix.claim_blockers),
    ];
    if !matrix.rows.is_empty() {
        let grid = Grid::of(matrix);
        let header = ["Platform".to_owned()].into_iter().chain(
            grid.columns
                .iter()
                .map(|column| format!("{}: {}", column.names(), column.versions())),
        );
        let rows = grid.lines.iter().map(|line| {
            let platform = format!(
                "{}, {}",
                line.name(),
                words::platform_details(line.platform)
            );
            let verdicts = line
                .cells
                .iter()
                .map(|cell| or_dash(cell.map(|row| row.verdict)));
            [platform].into_iter().chain(verdicts).collect()
        });
        blocks.push(markdown_table(header.collect(), rows));
        blocks.push("## Combinations".to_owned());
        blocks.push(markdown_table(
            HEADER.map(str::to_owned).to_vec(),
            matrix.rows.iter().map(cells),
        ));
    }
    blocks.extend(words::omission(matrix));
    let failures = failures(matrix);
    if !failures.is_empty() {
        blocks.extend(["## Failing cases".to_owned(), list(&failures)]);
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n") + "\n"
}

fn markdown_table(header: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> String {
    let all_escaped =
        |cells: Vec<String>| cells.iter().map(|cell| escaped(cell)).collect::<Vec<_>>();
    Table::new()
        .load_style(presets::ASCII_MARKDOWN)
        .set_header(all_escaped(header))
        .add_rows(rows.map(all_escaped))
        .to_string()
}

fn escaped(text: &str) -> String {
    "\\`*_[]<>|&~".chars().fold(one_line(text), |text, mark| {
        text.replace(mark, &format!("\\{mark}"))
    })
}
