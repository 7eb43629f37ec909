//! Stamps the binary with its commit and a hash of its sources, for acceptance records.

use std::{env, fs, io, path::Path, process::Command};

use sha2::{Digest, Sha256};

fn main() -> io::Result<()> {
    let mut hash = Sha256::new();
    for folder in ["src", "../gpu/src"] {
        hash_folder(Path::new(folder), &mut hash)?;
        println!("cargo::rerun-if-changed={folder}");
    }
    println!(
        "cargo::rustc-env=PROBE_HARNESS_HASH={}",
        hex::encode(hash.finalize())
    );
    println!(
        "cargo::rustc-env=PROBE_COMMIT={}",
        commit().unwrap_or_default()
    );
    // The tests that read real nodes' files show as ignored without them.
    println!("cargo::rerun-if-env-changed=ROCM_CAPTURES");
    println!("cargo::rustc-check-cfg=cfg(captures)");
    if env::var_os("ROCM_CAPTURES").is_some() {
        println!("cargo::rustc-cfg=captures");
    }
    println!("cargo::rerun-if-env-changed=ROCM_CONTRACT_COMMIT");
    // A development build keeps the last commit at which these sources changed, to spare a rebuild on every other.
    if env::var("PROFILE").is_ok_and(|profile| profile == "release")
        && let Some(log) = git(&["rev-parse", "--git-path", "logs/HEAD"])
    {
        println!("cargo::rerun-if-changed={log}");
    }
    Ok(())
}

fn commit() -> Option<String> {
    env::var("ROCM_CONTRACT_COMMIT").ok().or_else(|| {
        let changes = git(&[
            "status",
            "--porcelain",
            "--",
            "src",
            "../contract/src",
            "../gpu/src",
            "../host/src",
        ])?;
        Some(git(&["rev-parse", "HEAD"])? + if changes.is_empty() { "" } else { "-dirty" })
    })
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git")
        .arg("--no-optional-locks")
        .args(arguments)
        .output()
        .ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

fn hash_folder(folder: &Path, hash: &mut Sha256) -> io::Result<()> {
    let mut paths = fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        if path.is_dir() {
            hash_folder(&path, hash)?;
        } else {
            let content = fs::read(&path)?;
            hash.update(format!("{} {}\n", path.display(), content.len()));
            hash.update(content);
        }
    }
    Ok(())
}
