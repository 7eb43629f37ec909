use std::fs;

use rocm_generate::{files, public_names, repository};

#[test]
fn generated_files_are_up_to_date() {
    let is_stale = |(path, text): &(String, String)| {
        fs::read_to_string(repository().join(path)).ok().as_ref() != Some(text)
    };
    let stale: Vec<String> = files()
        .into_iter()
        .filter(is_stale)
        .map(|(path, _)| path)
        .collect();
    assert!(stale.is_empty(), "run `make generate` for {stale:?}");
}

/// Add each new name to the list. Never take one out: someone's manifest, script or dashboard uses it.
#[test]
fn every_published_name_still_exists_and_every_name_is_listed() {
    let (published, present) = (include_str!("../golden/public-names.txt"), public_names());
    let removed: Vec<&str> = published
        .lines()
        .filter(|name| !present.contains(*name))
        .collect();
    assert!(
        removed.is_empty(),
        "these were published, and are gone or changed: {removed:#?}"
    );
    let unlisted: Vec<String> = present
        .into_iter()
        .filter(|name| published.lines().all(|listed| listed != name))
        .collect();
    assert!(
        unlisted.is_empty(),
        "add to golden/public-names.txt:\n{}",
        unlisted.join("\n")
    );
}
