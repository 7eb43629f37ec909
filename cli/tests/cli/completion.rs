//! The completion script, in a real bash. `make test-install` types in the other shells too.

use std::process::Command;

use crate::program::Rig;

#[test]
fn bash_completes_the_flags_of_a_subcommand() {
    let script = Rig::new().succeed("completion bash");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, script).unwrap();
    let ask = r#"source "$0"; COMP_WORDS=(kubectl-rocm approve --wa) COMP_CWORD=2
        _kubectl__rocm kubectl-rocm --wa approve; echo "${COMPREPLY[@]}""#;
    let output = Command::new("bash")
        .args(["-c", ask])
        .arg(file.path())
        .output();
    assert_eq!(output.unwrap().stdout, b"--waive\n");
}
