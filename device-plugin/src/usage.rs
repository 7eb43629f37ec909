//! Finding out who is using the GPUs: the kubelet knows of pods, and KFD of processes.

use std::{collections::BTreeSet, fs, io, path::Path, sync::Arc, time::Duration};

use rocm_agent_core::{Event, KfdProcess, Usage, claims::Claims, offers::DeviceId};
use rocm_daemon::describe;
use tokio::time::Instant;

use crate::{
    agent::Agent,
    blocking::RepeatedRead,
    dra,
    kubelet::{Kubelet, checkpoint, pod_resources},
};

/// The first device list waits for the first answer.
const FIRST_PATIENCE: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(5);
/// How often the kubelet is made to write its checkpoint again while that alone names a device.
const CHECKPOINT_PACE: Duration = Duration::from_secs(9);

#[derive(Debug, thiserror::Error)]
enum Doubt {
    #[error("asking the kubelet which GPUs pods hold: {}", .0.message())]
    PodResources(Box<tonic::Status>),
    #[error("reading the kubelet's checkpoint")]
    Checkpoint(#[source] io::Error),
    #[error("reading KFD's process list")]
    Processes(#[source] io::Error),
}

pub async fn serve(agent: Arc<Agent>, kubelet: Arc<Kubelet>) {
    let options = &agent.options;
    let socket = options.pod_resources_socket();
    let (mut checkpoint_read, mut process_read) =
        (RepeatedRead::default(), RepeatedRead::default());
    let mut patience = FIRST_PATIENCE;
    let mut last_resend: Option<(BTreeSet<DeviceId>, Instant)> = None;
    loop {
        agent.usage_wanted().await;
        let (folder, root) = (options.kubelet_dir.clone(), options.host_root.clone());
        let kubelet_root = options.kubelet_root_mount();
        let files = async {
            let saved = checkpoint_read
                .next(patience, move || checkpoints(&folder, &kubelet_root))
                .await;
            (
                saved,
                process_read.next(patience, move || processes(&root)).await,
            )
        };
        let (listed, (saved, processes)) =
            tokio::join!(pod_resources::holders(&socket, patience), files);
        patience = PATIENCE;

        let mut doubts = Vec::new();
        let listed = listed.map_err(|status| Doubt::PodResources(Box::new(status)));
        let pod_resources::Holders { pods, mut claims } = or_doubt(listed, &mut doubts);
        let listed: BTreeSet<DeviceId> = pods.iter().map(|(_, device)| device.clone()).collect();
        let (saved, saved_claims) =
            or_doubt(or_hung(saved).map_err(Doubt::Checkpoint), &mut doubts);
        for (name, mut saved) in saved_claims {
            saved.pods = claims.remove(&name).unwrap_or_default().pods;
            claims.insert(name, saved);
        }
        let processes = or_doubt(or_hung(processes).map_err(Doubt::Processes), &mut doubts);

        // A device that only the checkpoint names is an init container's, or its pod has ended. The kubelet has
        // dropped the second kind from its memory to answer us, and writes what is left at every device list.
        let unlisted = &saved - &listed;
        let is_known = last_resend
            .as_ref()
            .is_some_and(|(known, at)| *known == unlisted && at.elapsed() < CHECKPOINT_PACE);
        if !unlisted.is_empty() && !is_known && doubts.is_empty() {
            kubelet.resend_lists();
            last_resend = Some((unlisted, Instant::now()));
        }
        agent.send(Event::Usage(Usage {
            allocated: &listed | &saved,
            pods,
            claims,
            processes,
            doubt: doubts.first().map(|doubt| describe(doubt)),
        }));
    }
}

fn checkpoints(folder: &Path, kubelet_root: &Path) -> io::Result<(BTreeSet<DeviceId>, Claims)> {
    Ok((
        checkpoint::allocated(folder)?,
        dra::checkpoint::claims(kubelet_root)?,
    ))
}

fn or_hung<T>(read: Option<io::Result<T>>) -> io::Result<T> {
    read.unwrap_or_else(|| Err(io::ErrorKind::TimedOut.into()))
}

fn or_doubt<T: Default>(answer: Result<T, Doubt>, doubts: &mut Vec<Doubt>) -> T {
    answer
        .map_err(|doubt| doubts.push(doubt))
        .unwrap_or_default()
}

fn processes(root: &Path) -> io::Result<Vec<KfdProcess>> {
    let mut processes = Vec::new();
    for (pid, gpus) in rocm_host::gpus_by_process(root)? {
        let is_from_pod = is_from_pod(root, &pid);
        processes.extend(gpus.into_iter().map(|kfd_id| KfdProcess {
            kfd_id,
            is_from_pod,
        }));
    }
    Ok(processes)
}

/// A process that has gone, and whose memory KFD still holds, is as much a leak as one that outlived its pod.
fn is_from_pod(root: &Path, pid: &str) -> bool {
    let Ok(groups) = fs::read_to_string(root.join("proc").join(pid).join("cgroup")) else {
        return root.join("proc/1").exists();
    };
    // Seen from another cgroup namespace the path may begin below `kubepods`, at `pod` and a UID.
    let is_of_pod = |name: &str| {
        name.contains("kubepods") || name.strip_prefix("pod").is_some_and(|uid| uid.len() == 36)
    };
    groups.split(['/', '\n']).any(is_of_pod)
}
