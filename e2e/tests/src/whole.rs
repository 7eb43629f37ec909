//! The cluster, for a test that runs alone.

use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

use crate::{Node, attempt, run, until, until_prints};

pub(crate) static CLUSTER: RwLock<()> = RwLock::new(());

/// Puts the chart's values back when dropped.
pub struct WholeCluster {
    pub mi300x: Node,
    pub mi210: Node,
    pub radeon: Node,
    has_other_values: std::cell::Cell<bool>,
    _alone: RwLockWriteGuard<'static, ()>,
}

impl WholeCluster {
    pub fn take() -> Self {
        let alone = CLUSTER.write().unwrap_or_else(PoisonError::into_inner);
        let [mi300x, mi210, radeon] = std::thread::scope(|scope| {
            let resets = ["mi300x", "mi210", "radeon"]
                .map(|name| scope.spawn(move || Node::unlocked(name).reset()));
            resets.map(|reset| Node::unlocked(reset.join().expect("the node is reset")))
        });
        Self {
            mi300x,
            mi210,
            radeon,
            has_other_values: false.into(),
            _alone: alone,
        }
    }

    /// Installs or upgrades the packaged chart with `flags`, and waits until only new pods are left.
    pub fn helm(&self, flags: &str) {
        self.has_other_values.set(!flags.is_empty());
        run(&helm_command(flags));
        Self::until_settled();
    }

    pub fn until_settled() {
        run("kubectl -n rocm-contract rollout status daemonset,deployment --timeout 150s");
        until(
            "old pods to end",
            || attempt("kubectl -n rocm-contract get pods"),
            |pods| {
                pods.as_ref()
                    .is_ok_and(|pods| !pods.contains("Terminating"))
            },
        )
        .ok();
    }

    pub fn stop_operator(&self) {
        run("kubectl -n rocm-contract scale deployment rocm-contract-operator --replicas 0");
        until_prints(
            "kubectl -n rocm-contract get pods -l app.kubernetes.io/component=operator",
            "No resources",
        );
    }

    pub fn start_operator(&self) {
        run("kubectl -n rocm-contract scale deployment rocm-contract-operator --replicas 2");
        Self::until_settled();
    }
}

fn helm_command(flags: &str) -> String {
    format!(
        "helm upgrade --install rocm-contract dist/rocm-contract-*.tgz -n rocm-contract --force-conflicts -f e2e/values.yaml -f $ROCM_E2E_CLUSTER/values.yaml {flags}"
    )
}

impl Drop for WholeCluster {
    fn drop(&mut self) {
        if self.has_other_values.get() || std::thread::panicking() {
            let _ = attempt(&format!(
                "rm -f /run/*.stopped; {} --wait",
                helm_command("")
            ));
            if !std::thread::panicking() {
                Self::until_settled();
            }
        }
    }
}
