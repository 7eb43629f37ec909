//! What the page and `doctor` say of the chart, held to what it renders.

use std::collections::BTreeSet;

use rocm_cluster_tests::on_host;

use crate::page::PAGE;

pub fn render(flags: &str) -> String {
    let script = format!(
        "source packaging/common.sh; $TOOLS/helm-4/bin/helm template charts/rocm-contract {flags}"
    );
    on_host(&script, "").expect("the chart renders")
}

/// Those of containers, and those in JSON arguments, such as a toolchain's.
fn images_in(rendered: &str) -> BTreeSet<String> {
    let unquoted = rendered.replace(['\\', '"', '\''], "");
    let named = unquoted
        .lines()
        .flat_map(|line| line.split("image:").skip(1));
    let images = named.filter_map(|rest| rest.trim_start().split([',', '}', ' ']).next());
    let without_our_tag = |image: &str| match image.strip_prefix("ours.example/") {
        Some(ours) => ours.trim_end_matches(":our-tag").to_owned(),
        None => image.to_owned(),
    };
    images
        .filter(|image| !image.is_empty())
        .map(without_our_tag)
        .collect()
}

#[test]
fn the_page_lists_every_image_of_the_chart_and_no_other() {
    let (_, section) = PAGE
        .split_once("## Air-gapped clusters")
        .expect("the section");
    let section = section.split("\n## ").next().expect("its text");
    let rows = section
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split_once('`'));
    let listed: BTreeSet<String> = rows.map(|(image, _)| image.to_owned()).collect();

    let files = on_host(
        "find charts examples -name 'values-*.yaml' -o -path '*/platforms/*.yaml'",
        "",
    )
    .expect("values files");
    let mut variants: Vec<String> = files
        .lines()
        .map(|file| format!("--values {file}"))
        .collect();
    variants.push(String::new());
    variants
        .push("--set agent.api=dra,webhook.certManager=true,monitoring.enabled=true".to_owned());
    let mut rendered = BTreeSet::new();
    for flags in variants {
        let flags = format!("{flags} --set image.registry=ours.example,image.tag=our-tag");
        rendered.extend(images_in(&render(&flags)));
    }
    assert_eq!(rendered, listed);
    for foreign in listed.iter().filter(|image| image.contains('/')) {
        assert!(
            section.contains(&format!("skopeo copy docker://{foreign} ")),
            "no command saves {foreign}"
        );
    }
}

/// The plural of each kind that the chart holds by default.
pub fn resources() -> BTreeSet<String> {
    let plural = |kind: &str| match kind.to_lowercase() {
        kind if kind.ends_with('y') => format!("{}ies", kind.trim_end_matches('y')),
        kind if kind.ends_with('s') => kind + "es",
        kind => kind + "s",
    };
    render("")
        .lines()
        .filter_map(|line| line.strip_prefix("kind: "))
        .map(plural)
        .collect()
}
