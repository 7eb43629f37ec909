use std::{fs, process::Command};

use rocm_generate::repository;

#[test]
fn every_guarantee_names_a_test_that_exists() {
    let page = fs::read_to_string(repository().join("docs/guarantees.md")).unwrap();
    let mut grep = Command::new("grep");
    grep.args([
        "-rhA3",
        "--include=*.rs",
        "--exclude-dir=target",
        "-F",
        "test]",
    ]);
    let tests = String::from_utf8(grep.arg(repository()).output().unwrap().stdout).unwrap();

    let rows = page
        .lines()
        .filter(|line| line.starts_with("| ") && !line.ends_with("| Test |"));
    for row in rows {
        let cell = row.rsplit('|').nth(1).unwrap();
        let names: Vec<&str> = cell.split('`').skip(1).step_by(2).collect();
        assert!(
            !names.is_empty() || cell.trim() == "Model",
            "no test is named: {row}"
        );
        for name in names {
            assert!(
                tests.contains(&format!("fn {name}(")),
                "there is no test {name}"
            );
        }
    }
}
