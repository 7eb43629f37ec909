//! The matrix's formats.

use kubectl_rocm::matrix::{Format, Page, parse, render};
use proptest::prelude::*;
use rocm_contract::{
    matrix::Matrix,
    results::{Crossover, CurvePoint},
};

use crate::fleet::{add_toolchain, approved, mixed, seeded};

pub fn sample() -> Matrix {
    let mut cluster = approved(&mixed(), "good");
    add_toolchain(
        &mut cluster.nodes.get_mut("good").unwrap().report,
        "torch",
        "7.0.51831",
        &[&[], &[]],
    );
    for contract in cluster.nodes.values_mut() {
        contract.status.toolchains.push(rocm_crds::Assignment {
            name: "torch".into(),
            ..<_>::default()
        });
    }
    cluster.matrix()
}

fn shown(matrix: &Matrix, format: Format) -> String {
    render(
        &Page {
            matrix,
            title: "Title",
            read_at: None,
        },
        format,
    )
    .unwrap()
}

#[test]
fn json_and_yaml_are_the_status_and_read_back() {
    let matrix = sample();
    for format in [Format::Json, Format::Yaml] {
        assert_eq!(parse(&shown(&matrix, format)).unwrap(), matrix);
    }
    assert_eq!(
        parse(&serde_json::json!({"status": matrix}).to_string()).unwrap(),
        matrix
    );
    assert!(parse("kind: Pod").is_err());
}

#[test]
fn every_page_has_each_fingerprint_the_failing_cases_and_the_claim() {
    let matrix = sample();
    for format in [Format::Table, Format::Markdown, Format::Html] {
        let text = shown(&matrix, format);
        assert!(
            matrix
                .rows
                .iter()
                .filter_map(|row| row.fingerprint.as_ref())
                .all(|name| text.contains(name))
        );
        assert!(
            text.contains("fp16, wmma") && text.contains("Portability is not demonstrated"),
            "{text}"
        );
        assert!(shown(&Matrix::default(), format).contains("not demonstrated yet"));
    }
}

#[test]
fn the_table_puts_a_crossover_into_words_and_json_keeps_its_label() {
    for (label, words) in [
        ("n256", "GPU faster from n=256"),
        ("not-observed-through-n32", "CPU faster at n=32"),
    ] {
        let mut matrix = sample();
        matrix.rows[0].crossover = Some(Crossover {
            label: label.into(),
            ..Crossover::default()
        });
        assert!(shown(&matrix, Format::Table).contains(words));
        assert!(shown(&matrix, Format::Json).contains(label));
    }
}

#[test]
fn the_grid_puts_an_unprobed_platform_in_its_toolchains_column() {
    let text = shown(&sample(), Format::Markdown);
    let grid: Vec<Vec<&str>> = text
        .lines()
        .filter(|line| line.starts_with('|'))
        .take(4)
        .map(|line| line.split_terminator('|').skip(2).map(str::trim).collect())
        .collect();
    assert_eq!(grid[0], ["host: HIP 6.3.42134", "torch: HIP 7.0.51831"]);
    assert_eq!(
        grid[2..],
        [["Failed", "Untested"], ["Approved", "Unreviewed"]]
    );
}

#[test]
fn names_from_nodes_stay_text() {
    let name = "<script>alert(1)</script>\"|[x](y)\n\x1b[2J\u{202e}\u{e0041}";
    let mut matrix = sample();
    matrix.claim_blockers.push(name.into());
    let row = &mut matrix.rows[0];
    (row.product, row.platform.gfx, row.platform.driver_version) =
        (Some(name.into()), name.into(), name.into());
    row.example_nodes.push(name.into());
    row.failed_cases.insert(name.into());
    row.toolchain_names.insert(name.into());
    let curve = vec![CurvePoint {
        n: 8,
        cpu_ns: None,
        gpu_ns: 1,
    }];
    row.crossover = Some(Crossover {
        label: name.into(),
        provider: name.into(),
        curve,
    });
    let [table, markdown, html] =
        [Format::Table, Format::Markdown, Format::Html].map(|format| shown(&matrix, format));
    assert!(
        [&table, &markdown, &html]
            .iter()
            .all(|text| !text.contains(['\x1b', '\u{202e}', '\u{e0041}']))
    );
    for format in [Format::Json, Format::Yaml] {
        let text = shown(&matrix, format);
        assert!(!text.contains(['\x1b', '\u{202e}', '\u{e0041}']));
        assert_eq!(parse(&text).unwrap(), matrix);
    }
    assert!(
        !markdown.contains("<script>") && !markdown.contains("\"|") && !markdown.contains("[x]")
    );
    assert!(html.contains("&lt;script&gt;") && !html.contains("\"|"));
    assert!(
        ["<script", "src=", "href=", "url(", "@import"]
            .iter()
            .all(|outside| !html.contains(outside))
    );
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn any_curve_stays_inside_its_picture(points in prop::collection::vec((1..=u32::MAX, any::<Option<u64>>(), any::<u64>(), 0..64_u32), 1..20)) {
        let mut matrix = sample();
        let point = |&(n, cpu_ns, gpu_ns, shift): &(u32, _, u64, u32)| CurvePoint { n, cpu_ns, gpu_ns: gpu_ns >> shift };
        matrix.rows[0].crossover = Some(Crossover { curve: points.iter().map(point).collect(), ..Crossover::default() });
        let html = shown(&matrix, Format::Html);
        for (attribute, limit) in [(" cx=\"", 340), (" cy=\"", 200)] {
            let values: Vec<u32> = html.split(attribute).skip(1).map(|rest| rest.split('"').next().unwrap().parse().unwrap()).collect();
            prop_assert!(values.len() >= points.len() && values.iter().all(|value| *value <= limit));
        }
    }
}

#[test]
fn a_large_page_has_a_line_for_each_toolchain_and_folds_the_details() {
    let row = sample().rows.remove(0);
    let mut matrix = Matrix::default();
    for (platform, toolchain) in (0..20).flat_map(|one| (0..50).map(move |other| (one, other))) {
        let mut row = row.clone();
        row.platform.driver_version = format!("6.{platform}");
        row.toolchain.as_mut().unwrap().hip_version = format!("7.{toolchain}");
        row.fingerprint = Some(format!("rocmhip-{platform}-{toolchain}."));
        matrix.rows.push(row);
    }
    let html = shown(&matrix, Format::Html);
    let (unfolded, folded) = html.split_once("<details>").unwrap();
    assert_eq!(unfolded.matches(r#"scope="col""#).count(), 20);
    assert_eq!(unfolded.matches(r#"scope="row""#).count(), 50);
    let mut fingerprints = matrix
        .rows
        .iter()
        .filter_map(|row| row.fingerprint.as_ref());
    assert!(fingerprints.all(|name| folded.contains(name)));
    assert!(folded.contains("<summary>1000 combinations</summary>"));
}
