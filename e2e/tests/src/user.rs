//! People, whom the API server knows by their own certificates.

use crate::{attempt, run};

pub struct User {
    pub name: &'static str,
    kubeconfig: String,
}

impl User {
    /// A user with no rights.
    pub fn new(name: &'static str) -> Self {
        let kubeconfig = run(&format!(
            r#"own=$(mktemp -d -p /run); cd $ROCM_E2E_CLUSTER/pki
               openssl req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN={name} -CA ca.crt -CAkey ca.key \
                   -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=clientAuth -keyout $own/key -out $own/crt 2>/dev/null
               jq --arg own $own '.users[0].user = {{"client-certificate": "\($own)/crt", "client-key": "\($own)/key"}}' admin.conf >$own/config
               echo $own/config"#
        ));
        Self { name, kubeconfig }
    }

    /// One who has the chart's role for reviewers.
    pub fn reviewer(name: &'static str) -> Self {
        run(&format!(
            "kubectl create clusterrolebinding reviewer-{name} --clusterrole rocm-contract-reviewer --user {name} \
                 --dry-run=client -o json | kubectl apply --server-side -f -"
        ));
        Self::new(name)
    }

    pub fn attempt(&self, script: &str) -> Result<String, String> {
        attempt(&format!("export KUBECONFIG={}; {script}", self.kubeconfig))
    }
}
