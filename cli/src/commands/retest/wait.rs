//! `retest --wait`: follows a request to its results. Progress goes to standard error.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
    time::Duration,
};

use anyhow::{Result, ensure};
use kube::ResourceExt;
use rocm_contract::retest::{GpuProgress, Stage, describe_soak};
use rocm_crds::RETEST_ANNOTATION;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    api::{ApiError, ApiServer},
    incident::GpusFailed,
    output::{Format, count, joined, one_line, printable, table},
};

const PACE: Duration = Duration::from_secs(1);
/// So that waiting for a thousand nodes does not flood the API server.
const PAUSE_FOR_EACH_NODE: Duration = Duration::from_millis(50);
const BETWEEN_REMINDERS: Duration = Duration::from_mins(1);
/// A soak outlasts a restart of the API server. A right that is missing does not come with time.
const ERROR_PATIENCE: Duration = Duration::from_mins(2);

/// By node.
type Stages<'a> = BTreeMap<&'a str, Vec<GpuProgress>>;

pub fn tell(text: &str) {
    _ = writeln!(io::stderr(), "{}", printable(text));
}

fn whole_node(stage: Stage, message: &str) -> Vec<GpuProgress> {
    vec![GpuProgress {
        ids: Vec::new(),
        stage,
        message: message.to_owned(),
    }]
}

fn is_over(gpus: &[GpuProgress]) -> bool {
    gpus.iter().all(|gpus| gpus.stage.is_over())
}

fn names(gpus: &GpuProgress) -> String {
    if gpus.ids.is_empty() {
        "all".to_owned()
    } else {
        joined(&gpus.ids)
    }
}

/// Prints the results, and returns an error unless every GPU has passed.
pub async fn for_results(
    api: &ApiServer,
    nodes: BTreeSet<&str>,
    request: &str,
    timeout: Option<Duration>,
    format: Format,
) -> Result<String> {
    let stages = follow(api, nodes, request, timeout.unwrap_or(Duration::MAX)).await?;
    let all = || {
        stages
            .iter()
            .flat_map(|(node, all)| all.iter().map(move |gpus| (*node, gpus)))
    };
    let items: Vec<_> = all()
        .map(|(node, gpus)| json!({"node": node, "ids": gpus.ids, "stage": gpus.stage, "message": gpus.message}))
        .collect();
    let rows = all().map(|(node, gpus)| {
        vec![
            node.to_owned(),
            names(gpus),
            format!("{:?}", gpus.stage),
            gpus.message.clone(),
        ]
    });
    let text = format.render(&json!({"items": items}), || {
        table(&["NODE", "GPUS", "RESULT", "DETAILS"], rows)
    })?;
    io::stdout().write_all(text.as_bytes())?;

    let failed = all().filter(|(_, gpus)| gpus.stage == Stage::Failed);
    if let failed @ 1.. = failed.map(|(_, gpus)| gpus.ids.len()).sum() {
        return Err(GpusFailed(count(failed, "GPU")).into());
    }
    ensure!(
        all().all(|(_, gpus)| gpus.stage == Stage::Passed),
        "not every GPU has a result"
    );
    Ok(String::new())
}

async fn follow<'a>(
    api: &ApiServer,
    mut pending: BTreeSet<&'a str>,
    request: &str,
    timeout: Duration,
) -> Result<Stages<'a>> {
    let (start, mut stages) = (Instant::now(), Stages::new());
    let (mut told_at, mut answered_at) = (start, None);
    loop {
        let elapsed = describe_soak(start.elapsed().as_secs().try_into().unwrap_or(u32::MAX));
        for node in pending.clone() {
            let now = match progress(api, node, request).await {
                Ok(now) => now,
                Err(_) if answered_at.is_some_and(|at: Instant| at.elapsed() < ERROR_PATIENCE) => {
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
            answered_at = Some(Instant::now());
            let before = stages.get(node).map_or(&[][..], Vec::as_slice);
            for gpus in now.iter().filter(|gpus| !before.contains(gpus)) {
                let line = format!(
                    "[{elapsed}] node/{node} {}: {:?}, {}",
                    names(gpus),
                    gpus.stage,
                    gpus.message
                );
                tell(&one_line(&line));
                told_at = Instant::now();
            }
            if is_over(&now) {
                pending.remove(node);
            }
            stages.insert(node, now);
            sleep(PAUSE_FOR_EACH_NODE).await;
        }
        if pending.is_empty() || start.elapsed() >= timeout {
            let unheard = |node| {
                (
                    node,
                    whole_node(Stage::Waiting, "for the API server to answer"),
                )
            };
            return Ok(pending.into_iter().map(unheard).chain(stages).collect());
        }
        if told_at.elapsed() >= BETWEEN_REMINDERS {
            tell(&format!(
                "[{elapsed}] waiting for {}",
                count(pending.len(), "node")
            ));
            told_at = Instant::now();
        }
        sleep(PACE).await;
    }
}

async fn progress(
    api: &ApiServer,
    node: &str,
    request: &str,
) -> Result<Vec<GpuProgress>, ApiError> {
    let progress = api.history(node).await?.and_then(|history| history.retest);
    if let Some(own) = progress.filter(|progress| progress.request == request) {
        let nothing = || whole_node(Stage::Inconclusive, "the node has no such GPU");
        return Ok(if own.gpus.is_empty() {
            nothing()
        } else {
            own.gpus
        });
    }
    let contract = api.contract(node).await?;
    Ok(
        if contract
            .annotations()
            .get(RETEST_ANNOTATION)
            .is_some_and(|last| last == request)
        {
            whole_node(Stage::Waiting, "for the agent to take the request")
        } else {
            whole_node(
                Stage::Inconclusive,
                "another request has taken the place of this one",
            )
        },
    )
}
