//! The commands of docs/install.md, and a machine on which to type them.

use std::{cell::RefCell, collections::BTreeSet};

use rocm_cluster_tests::{REGISTRY, on_host};

pub const PAGE: &str = include_str!("../../../../docs/install.md");

/// Each fenced block, with the heading that it stands under.
fn blocks() -> Vec<(&'static str, &'static str)> {
    let (mut heading, mut blocks) = ("", Vec::new());
    for (index, part) in PAGE.split("```").enumerate() {
        if index % 2 == 1 {
            blocks.push((heading, part.split_once('\n').expect("a language").1));
        } else if let Some(line) = part.lines().rfind(|line| line.starts_with('#')) {
            heading = line.trim_start_matches(['#', ' ']);
        }
    }
    blocks
}

/// An administrator's machine. It is on the cluster's network, with an empty home and none of our programs.
pub struct Workstation {
    pub home: String,
    pub registry: String,
    used: RefCell<BTreeSet<&'static str>>,
}

/// Cargo's variables for a test would make the build inside it start again.
const SETUP: &str = r#"
source e2e/rig/common.sh
unset "${!CARGO_PKG_@}" "${!CARGO_MANIFEST_@}" LD_LIBRARY_PATH {HTTP,HTTPS,ALL}_PROXY {http,https,all}_proxy "${!XDG_@}" DOCKER_CONFIG
export ROCM_CONTRACT_TOOLS=$TOOLS CARGO_HOME=${CARGO_HOME:-$HOME/.cargo} RUSTUP_HOME=${RUSTUP_HOME:-$HOME/.rustup}
export HOME=$1 REGISTRY=$2 CHECKOUT=$REPOSITORY KREW_NO_UPGRADE_CHECK=1
export KUBECONFIG=$CLUSTER/pki/admin.conf SSL_CERT_FILE=$CLUSTER/pki/registry-ca.crt
export PATH=$HOME/.local/bin:$HOME/.krew/bin:$TOOLS/kubernetes-1.34/bin:$TOOLS/helm-4/bin:$TOOLS/krew/bin:$PATH
# The one thing that is added to the page's commands: the values for simulated GPUs, and for having no Docker Hub.
helm() {
    if [[ $1 == install ]]; then command helm "$@" --values "$CHECKOUT/e2e/values.yaml"; else command helm "$@"; fi
}
export -f helm
read -r pid _ <"$CLUSTER/init"
cd "$HOME"
exec nsenter --target "$pid" --net bash -e -o pipefail -c "$(cat)"
"#;

impl Workstation {
    pub fn new() -> Self {
        let home = on_host(
            r#"source e2e/rig/common.sh; mktemp --directory --tmpdir="$CLUSTER""#,
            "",
        );
        Self {
            home: home.expect("the cluster is up"),
            registry: format!("{REGISTRY}/platform/gpu"),
            used: RefCell::default(),
        }
    }

    /// In the home folder.
    pub fn attempt(&self, script: &str) -> Result<String, String> {
        on_host(
            &format!("set -- '{}' '{}'{SETUP}", self.home, self.registry),
            script,
        )
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        match self.attempt(script) {
            Ok(output) => output,
            Err(output) => panic!("{script}\n{output}"),
        }
    }

    /// The block of that number under a heading, counted from 0.
    #[track_caller]
    pub fn block(&self, heading: &str, number: usize) -> &'static str {
        let mut under = blocks().into_iter().filter(|(found, _)| *found == heading);
        let (_, block) = under.nth(number).expect(heading);
        self.used.borrow_mut().insert(block);
        block
    }

    #[track_caller]
    pub fn follow(&self, heading: &str, number: usize) -> String {
        self.run(self.block(heading, number))
    }

    #[track_caller]
    pub fn follow_in_checkout(&self, heading: &str, number: usize) -> String {
        self.run(&format!("cd $CHECKOUT\n{}", self.block(heading, number)))
    }

    pub fn unused_blocks(&self) -> Vec<&'static str> {
        let all = blocks().into_iter().map(|(_, block)| block);
        all.filter(|block| !self.used.borrow().contains(block))
            .collect()
    }
}
