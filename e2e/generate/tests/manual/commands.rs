//! Every command in the README and the walk-throughs stands, word for word, in a test that runs it on a cluster.
//!
//! A test may add arguments at the end. A page's `NAME`, and a test's `{name}` or `$name`, stand for any value.

use crate::{
    markdown::{Line, code_spans, lines, prose},
    read,
};

/// Each page, the heading of its walk-through if that is not the whole page, and the tests that follow it.
const WALK_THROUGHS: [(&str, Option<&str>, &[&str]); 4] = [
    // `make test-install` reads the blocks of the install page, and runs them.
    (
        "README.md",
        None,
        &[".ci/run", "e2e/demo", "docs/install.md"],
    ),
    (
        "docs/incident.md",
        None,
        &["e2e/tests/tests/cluster/incident.rs"],
    ),
    (
        "docs/reviewing.md",
        Some("## Upgrading a fleet's driver"),
        &["e2e/tests/tests/cluster/reviews.rs"],
    ),
    (
        "docs/dra.md",
        Some("## Getting started"),
        &["e2e/tests/tests/dra.rs"],
    ),
];

/// Within a sentence, code that starts with one of these is a command.
const PROGRAMS: [&str; 4] = ["kubectl ", "helm ", "make ", "rocm-probe "];

fn commands_in_blocks(page: &str) -> Vec<String> {
    let page = page.replace("\\\n", " ");
    let commands = lines(&page).into_iter().filter_map(|line| match line {
        Line::Prose(_) => None,
        Line::Code { language, text } => match language {
            "yaml" => None,
            "console" => text.strip_prefix("$ "),
            _ => text.split(" # ").next(),
        },
    });
    commands
        .map(|command| command.trim().to_owned())
        .filter(|command| !command.is_empty())
        .collect()
}

fn commands(page: &str) -> Vec<String> {
    let is_command = |span: &&str| PROGRAMS.iter().any(|name| span.starts_with(name));
    let mut commands = commands_in_blocks(page);
    commands.extend(
        code_spans(&prose(page))
            .filter(is_command)
            .map(str::to_owned),
    );
    commands
}

fn script(path: &str) -> String {
    match path.rsplit_once('.') {
        Some((_, "md")) => commands_in_blocks(&read(path)).join("\n"),
        _ => read(path),
    }
}

/// Without the quotes and brackets that Rust or the shell puts around a command.
fn words(line: &str) -> Vec<&str> {
    line.split(|c: char| c.is_whitespace() || "\"'\\();,".contains(c))
        .filter(|word| !word.is_empty())
        .collect()
}

/// What stands before a word's first placeholder, if it has one.
fn before_placeholder(word: &str) -> Option<&str> {
    let value = word.rfind(['/', '=']).map_or(0, |at| at + 1);
    let is_capitals = word.len() > value + 1 && word[value..].chars().all(char::is_uppercase);
    let start = word.find(['{', '$']).or(is_capitals.then_some(value))?;
    Some(&word[..start])
}

fn is_same_value(shown: &str, run: &str) -> bool {
    let stands_for = |pattern: &str, value: &str| {
        before_placeholder(pattern).is_some_and(|start| value.starts_with(start))
    };
    !shown.starts_with('-')
        && !run.starts_with('-')
        && (stands_for(shown, run) || stands_for(run, shown))
}

fn is_run(command: &str, test: &str) -> bool {
    let shown = words(command);
    // A placeholder stands for no program and no subcommand.
    let verbs = 2 + usize::from(command.starts_with("kubectl rocm"));
    let is_same = |run: &[&str]| {
        let mut pairs = shown.iter().zip(run).enumerate();
        pairs.all(|(at, (shown, run))| shown == run || (at >= verbs && is_same_value(shown, run)))
    };
    test.replace("\\\n", " ")
        .lines()
        .map(str::trim)
        .filter(|line| !line.starts_with("//") && !line.starts_with('#'))
        .filter(|line| !line.contains("--dry-run"))
        .any(|line| words(line).windows(shown.len()).any(is_same))
}

/// `make demo` starts a cluster and runs one script, which the cluster tests run first on theirs.
fn is_the_demo(command: &str) -> bool {
    let makefile = read("Makefile");
    let runs_demo = |target: &str| {
        let mut rules = makefile.split("\n\n");
        rules.any(|rule| {
            rule.lines().any(|line| line.starts_with(target)) && is_run("e2e/demo", rule)
        })
    };
    command == "make demo" && runs_demo("demo:") && runs_demo("test-cluster:")
}

fn section<'a>(page: &'a str, heading: &str) -> &'a str {
    let (_, rest) = page.split_once(heading).expect(heading);
    rest.split("\n## ").next().unwrap_or(rest)
}

#[test]
fn a_test_runs_every_command_of_the_readme_and_the_walk_throughs() {
    let mut untested = Vec::new();
    for (path, heading, tests) in WALK_THROUGHS {
        let page = read(path);
        let shown = commands(heading.map_or(&page, |heading| section(&page, heading)));
        assert!(!shown.is_empty(), "{path} shows no command");
        let tests: Vec<String> = tests.iter().map(|path| script(path)).collect();
        for command in shown {
            if !tests.iter().any(|test| is_run(&command, test)) && !is_the_demo(&command) {
                untested.push(format!("{path}: {command}"));
            }
        }
    }
    assert!(untested.is_empty(), "no test runs {untested:#?}");
}

#[test]
fn commands_are_found_in_blocks_and_sentences_and_not_in_output() {
    let page = "Run `helm list` for `this`.\n  ```sh\n  ls   # why\n  ```\n```console\n$ pwd\n  $ advice\n```";
    assert_eq!(commands(page), ["ls", "pwd", "helm list"]);
}

#[test]
fn a_command_that_differs_from_the_tests_is_not_run() {
    let test = r#"
        run(&format!("kubectl rocm retest node/a --gpu {gpu} --wait"));
        run(&format!("kubectl rocm {verb} a"));
        run("kubectl apply -f a --dry-run=server");
        // kubectl rocm status"#;
    assert!(is_run("kubectl rocm retest node/NAME --gpu 7", test));
    for other in [
        "kubectl rocm retest node/b",
        "kubectl rocm retest pod/NAME",
        "kubectl rocm retest node/a --gpus 7",
        "kubectl rocm retest node/a --gpu 7 --wait --soak 1h",
        "kubectl rocm history a",
        "kubectl apply -f a",
        "kubectl rocm status",
    ] {
        assert!(!is_run(other, test), "{other}");
    }
}
