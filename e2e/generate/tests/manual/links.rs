//! Every link within the repository leads to a file, and to a heading if it names one.

use std::path::Path;

use crate::{files, markdown::prose, read};

/// The anchors that GitHub gives the page's headings.
fn anchors(page: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let title = heading.trim_start_matches('#').trim().to_lowercase();
        let kept = title.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        kept.replace(' ', "-")
    };
    let prose = prose(page);
    let headings = prose.lines().filter(|line| line.starts_with('#'));
    headings.map(anchor).collect()
}

fn broken_links(path: &Path, page: &str) -> Vec<String> {
    let leads_somewhere = |link: &str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let has_anchor = |page: &str| anchors(page).iter().any(|own| own == anchor);
        if file.is_empty() {
            return has_anchor(page);
        }
        let target = path.with_file_name(file);
        target.exists() && (anchor.is_empty() || has_anchor(&read(&target)))
    };
    prose(page)
        .split("](")
        .skip(1)
        .filter_map(|rest| rest.split(')').next())
        .filter(|link| !link.contains("://") && !leads_somewhere(link))
        .map(str::to_owned)
        .collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for place in ["README.md", "CHANGELOG.md", "docs"] {
        for path in files(place, "md") {
            let links = broken_links(&path, &read(&path)).into_iter();
            broken.extend(links.map(|link| format!("{}: {link}", path.display())));
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = read("README.md");
    for path in files("docs", "md") {
        let page = path.strip_prefix(rocm_generate::repository()).unwrap();
        let link = format!("]({})", page.display());
        assert!(readme.contains(&link), "the README lacks {link}");
    }
}

#[test]
fn a_missing_file_or_heading_is_found() {
    let page = "# A GPU's `state`\n[a](#a-gpus-state) [b](#gone) [c](gone.md) [d](LICENSE) [e](README.md#gone)\n\
                ```sh\n# gone\n```";
    let path = rocm_generate::repository().join("page.md");
    assert_eq!(
        broken_links(&path, page),
        ["#gone", "gone.md", "README.md#gone"]
    );
}
