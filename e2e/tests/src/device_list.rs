//! Every device list that a node's agent sends, however briefly it stands.

use std::{
    collections::BTreeSet,
    io::Read,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex, PoisonError},
};

use crate::REPOSITORY;

/// Calls `ListAndWatch` as the kubelet does, and again when the agent has restarted, until its input is closed.
const LISTEN: &str = r"
    while :; do
        printf '\0\0\0\0\0' | curl --silent --no-buffer --http2-prior-knowledge --data-binary @- \
            --header content-type:application/grpc --unix-socket /var/lib/kubelet/device-plugins/amd.com_gpu \
            http://localhost/v1beta1.DevicePlugin/ListAndWatch
        sleep 0.05
    done &
    read -r; kill $(pgrep -P $!) $!";
/// A device's health follows its ID in the protobuf: field 2, a length and the word.
const HEALTHY: &[u8] = b"\x12\x07Healthy";

pub struct DeviceListWatcher {
    listener: Child,
    received: Arc<Mutex<Vec<u8>>>,
}

impl DeviceListWatcher {
    pub fn start(node: &str) -> Self {
        let mut listener = Command::new(format!("{REPOSITORY}/e2e/run"))
            .args(["--node", node, "bash", "-c", LISTEN])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("the listener starts");
        let mut output = listener.stdout.take().expect("its output is piped");
        let received = Arc::<Mutex<Vec<u8>>>::default();
        let sink = received.clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                sink.lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .extend(&buffer[..count]);
            }
        });
        Self { listener, received }
    }

    /// For each time that the GPU has been listed so far, whether it was healthy.
    pub fn history(&self, id: &str) -> Vec<bool> {
        let received = self.received.lock().unwrap_or_else(PoisonError::into_inner);
        let entries = received.windows(id.len() + HEALTHY.len());
        let healths = entries.filter_map(|entry| entry.strip_prefix(id.as_bytes()));
        healths.map(|health| health == HEALTHY).collect()
    }

    /// Those of `ids` that the latest list offers.
    pub fn offered<'a>(&self, ids: &[&'a str]) -> BTreeSet<&'a str> {
        let is_offered = |id: &&str| self.history(id).last() == Some(&true);
        ids.iter().copied().filter(is_offered).collect()
    }
}

impl Drop for DeviceListWatcher {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.listener.wait();
    }
}
