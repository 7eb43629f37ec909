//! `completion`: a shell's script for the name `kubectl-rocm`.

use anyhow::Result;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shell to complete in.
    shell: clap_complete::Shell,
}

pub fn run(mut command_line: clap::Command, args: &Args) -> Result<String> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command_line, "kubectl-rocm", &mut script);
    // The script for bash spells the hyphen in our name in two ways, and so would complete nothing after a subcommand.
    Ok(String::from_utf8(script)?.replace("kubectl__subcmd__rocm", "kubectl__rocm"))
}
