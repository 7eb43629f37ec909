//! Completion of `kubectl rocm`. kubectl runs `kubectl_complete-rocm` with the words so far, and reads the choices.

use std::{
    env,
    io::{self, Write},
    path::Path,
    time::Duration,
};

use anyhow::Result;
use clap::{Arg, Command, CommandFactory, FromArgMatches};

use crate::{api::ApiServer, commands::Cli, connection::Connection, output::one_line, select};

const PROGRAM: &str = "kubectl_complete-rocm";
/// The last line of an answer, which tells the shell whether to offer file names as well.
const WITH_FILES: &str = ":0";
const WITHOUT_FILES: &str = ":4";
const PATIENCE: Duration = Duration::from_secs(3);

/// The words to complete, if the program was started under the completer's name.
pub fn requested_words() -> Option<Vec<String>> {
    let mut words = env::args_os();
    let is_completer = Path::new(&words.next()?).file_stem()? == PROGRAM;
    is_completer.then(|| {
        words
            .map(|word| word.to_string_lossy().into_owned())
            .collect()
    })
}

pub async fn answer(words: &[String]) -> Result<()> {
    let (current, earlier) = words
        .split_last()
        .map_or(("", words), |(last, earlier)| (last.as_str(), earlier));
    let mut root = Cli::command();
    root.build();
    let subcommand = earlier.iter().find_map(|word| root.find_subcommand(word));
    let command = subcommand.unwrap_or(&root);
    let awaited = earlier
        .last()
        .and_then(|word| option_awaiting_value(command, word));
    let values = |arg: &Arg| {
        arg.get_possible_values()
            .iter()
            .map(|value| value.get_name().to_owned())
            .collect()
    };

    let choices: Vec<String> = match (awaited, subcommand.map(Command::get_name)) {
        (Some(option), _) => values(option),
        _ if current.starts_with('-') => command
            .get_arguments()
            .filter_map(Arg::get_long)
            .map(|long| format!("--{long}"))
            .collect(),
        (_, None) => root
            .get_subcommands()
            .map(|one| one.get_name().to_owned())
            .collect(),
        (_, Some("completion")) => command.get_positionals().flat_map(values).collect(),
        (_, Some("doctor" | "image" | "matrix" | "status" | "help")) => Vec::new(),
        (_, Some(name)) => {
            let names = tokio::time::timeout(PATIENCE, names_in_cluster(name, earlier)).await;
            names.ok().and_then(Result::ok).unwrap_or_default()
        }
    };
    let mut out = io::stdout().lock();
    for choice in choices.iter().filter(|choice| choice.starts_with(current)) {
        writeln!(out, "{}", one_line(choice))?;
    }
    let takes_file = awaited
        .and_then(Arg::get_value_names)
        .is_some_and(|names| names.iter().any(|name| name == "FILE"));
    let directive = if takes_file {
        WITH_FILES
    } else {
        WITHOUT_FILES
    };
    Ok(writeln!(out, "{directive}")?)
}

fn option_awaiting_value<'a>(command: &'a Command, word: &str) -> Option<&'a Arg> {
    let is_named = |arg: &&Arg| {
        arg.get_long()
            .is_some_and(|long| word == format!("--{long}"))
            || arg
                .get_short()
                .is_some_and(|short| word == format!("-{short}"))
    };
    command
        .get_arguments()
        .find(is_named)
        .filter(|arg| arg.get_action().takes_values() && !arg.is_require_equals_set())
}

async fn names_in_cluster(subcommand: &str, earlier: &[String]) -> Result<Vec<String>> {
    let words = [PROGRAM]
        .into_iter()
        .chain(earlier.iter().map(String::as_str));
    let matches = Cli::command()
        .ignore_errors(true)
        .try_get_matches_from(words)?;
    let connection = Connection::from_arg_matches(&matches)?;
    let cluster = ApiServer::connect(&connection).await?.cluster().await?;
    let nodes = cluster.nodes.keys();
    Ok(match subcommand {
        "retest" | "acknowledge" | "cordon" | "uncordon" | "history" | "bundle" => {
            nodes.cloned().collect()
        }
        "explain" => nodes
            .map(|name| format!("node/{name}"))
            .chain(["pod/", "job/", "cronjob/", "deployment/", "statefulset/"].map(str::to_owned))
            .collect(),
        _ => {
            let fingerprints = select::known(&cluster)
                .into_iter()
                .map(|one| one.fingerprint);
            fingerprints
                .chain(nodes.map(|name| format!("node/{name}")))
                .collect()
        }
    })
}
