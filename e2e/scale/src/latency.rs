//! How long single changes take to have their effect.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use futures::{StreamExt, TryStreamExt};
use rocm_contract::{identity::Combination, labels::LATER_APPROVAL_PREFIX, review::Decision};
use rocm_kubelet::{Kubelet, Machine, Plugin};
use serde_json::{Value, json};

use crate::{
    api::{Api, CONTRACTS, MATRIX, NODES, REVIEWS, Write},
    fleet::{self, Size},
    pods, report,
};

const ROUNDS: usize = 5;
const FLOOD: usize = 2000;
const POLL: Duration = Duration::from_millis(20);

/// Requests leave on a schedule, whether or not earlier ones have been answered.
pub async fn webhook(size: Size) -> anyhow::Result<String> {
    const REQUESTS: u32 = 5000;
    let webhook = &pods::webhook()?;
    let admissions: Vec<Value> = (0..size.images).map(pods::admission).collect();
    // The API server keeps its connection open.
    webhook
        .write(Write::create("/pods", &admissions[0]))
        .await?;
    let (began, stolen_before) = (tokio::time::Instant::now(), stolen_time()?);
    let requests = (0..REQUESTS).zip(admissions.iter().cycle());
    let requests = futures::stream::iter(requests).map(|(number, admission)| async move {
        tokio::time::sleep_until(began + Duration::from_millis(2) * number).await;
        let (request, sent) = (Write::create("/pods", admission), Instant::now());
        webhook.write(request).await.map(|_| sent.elapsed())
    });
    let mut times: Vec<Duration> = requests.buffer_unordered(64).try_collect().await?;
    times.sort();
    Ok(format!(
        "{:.2?} (median {:.2?}, with {:.2?} of CPU time stolen)",
        times[times.len() * 99 / 100],
        times[times.len() / 2],
        stolen_time()?.saturating_sub(stolen_before)
    ))
}

/// How long a hypervisor has kept this machine's cores from it. A tenth of a second in a round can set its p99.
fn stolen_time() -> anyhow::Result<Duration> {
    let counts = std::fs::read_to_string("/proc/stat")?;
    let ticks = counts.split_whitespace().nth(8).unwrap_or_default();
    Ok(Duration::from_millis(10) * ticks.parse::<u32>()?)
}

/// The node and its new driver in each round.
fn upgrades(nodes: usize) -> impl Iterator<Item = (usize, String)> {
    (0..ROUNDS).map(move |round| (nodes * round / ROUNDS, format!("7.{round}.99")))
}

/// A node's driver changes.
pub async fn contract_change(api: &Api, nodes: usize) -> anyhow::Result<Duration> {
    let mut worst = Duration::ZERO;
    for (at, driver) in upgrades(nodes) {
        let (name, began) = (fleet::node_name(at), Instant::now());
        api.write(Write::replace(
            &format!("{CONTRACTS}/{name}"),
            "/spec",
            &fleet::contract(at, &driver)["spec"],
        ))
        .await?;
        api.until(&format!("{NODES}/{name}"), POLL, |node| {
            node["metadata"]["labels"]["rocmcontract.io/driver-version"] == driver
        })
        .await?;
        api.until_text(MATRIX, POLL, |matrix| matrix.contains(&driver))
            .await?;
        worst = worst.max(began.elapsed());
    }
    Ok(worst)
}

/// The new drivers are approved, and their nodes are labelled for the pods that were queued before.
pub async fn approval_to_queue(api: &Api, nodes: usize) -> anyhow::Result<Duration> {
    let mut worst = Duration::ZERO;
    for (at, driver) in upgrades(nodes) {
        let (node, began) = (format!("{NODES}/{}", fleet::node_name(at)), Instant::now());
        let approval = fleet::approval_for_pods(at, &driver);
        api.write(Write::create(REVIEWS, &approval)).await?;
        api.until_text(&node, POLL, |node| node.contains(LATER_APPROVAL_PREFIX))
            .await?;
        worst = worst.max(began.elapsed());
    }
    Ok(worst)
}

/// One real agent joins the fleet, with a mock kubelet and a stand-in probe.
pub async fn agent(api: &Api, programs: &Path) -> anyhow::Result<()> {
    let machine =
        Machine::with(&rocm_hardware::Node::profile("mi210x8").expect("a known profile"))?;
    machine.install_rocm(&std::env::current_exe()?.with_file_name("rocm-stand-in-probe"))?;
    let kubelet = machine.start_kubelet()?;
    // No probe pod can run here, so the node lacks the label that the toolchain image selects.
    api.write(Write::create(
        NODES,
        &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "real"}}),
    ))
    .await?;
    let _agent = Plugin::start(
        machine
            .agent(&programs.join("rocm-device-plugin"))
            .arg("--node-name=real"),
    )?;
    let contract = format!("{CONTRACTS}/real");
    api.until(&contract, POLL, |contract| {
        contract["status"]["summary"]["verdict"] == "Unreviewed"
    })
    .await?;
    let combination: Combination = serde_json::from_value(
        api.get(&contract).await?["spec"]["evidence"][0]["combination"].take(),
    )?;

    let revocation = fleet::review(combination.clone(), Decision::Revoked);
    let revocation_path = path_of(&revocation);
    let cycles = (0..ROUNDS).flat_map(|_| {
        [
            (Write::create(REVIEWS, &revocation), 0),
            (Write::delete(&revocation_path), 8),
        ]
    });
    let mut worst = Duration::ZERO;
    for (change, healthy) in [(
        Write::create(REVIEWS, &fleet::review(combination, Decision::Approved)),
        8,
    )]
    .into_iter()
    .chain(cycles)
    {
        let began = Instant::now();
        api.write(change).await?;
        worst = worst.max(
            kubelet
                .wait_for("amd.com/gpu", |list| list.healthy().len() == healthy)?
                .received_at
                - began,
        );
    }
    report(
        "Review or revocation to the device list, worst of 11",
        format!("{worst:.2?}"),
    );

    report(
        &format!("A revocation among {FLOOD} changing reviews, worst of 2"),
        format!(
            "{:.2?}",
            revocation_in_flood(api, &kubelet, &revocation).await?
        ),
    );

    tokio::time::sleep(Duration::from_secs(3)).await;
    let generation = async || {
        anyhow::Ok(
            api.get(&contract).await?["metadata"]["generation"]
                .as_u64()
                .unwrap_or(0),
        )
    };
    let before = generation().await?;
    tokio::time::sleep(crate::REST * 2).await;
    report(
        &format!(
            "Writes by that agent in {} s at rest",
            2 * crate::REST.as_secs()
        ),
        generation().await? - before,
    );
    // The mock has a runtime of its own, which may not end inside ours.
    Ok(tokio::task::spawn_blocking(move || drop(kubelet)).await?)
}

fn path_of(review: &Value) -> String {
    let name = review["metadata"]["name"].as_str().unwrap_or_default();
    format!("{REVIEWS}/{name}")
}

/// Revokes right behind the creation of many reviews, and again right behind their deletion.
async fn revocation_in_flood(
    api: &Api,
    kubelet: &Kubelet,
    revocation: &Value,
) -> anyhow::Result<Duration> {
    let until_healthy =
        |count| kubelet.wait_for("amd.com/gpu", |list| list.healthy().len() == count);
    let flood = fleet::unused_reviews(FLOOD);
    let creations = flood.iter().map(|review| Write::create(REVIEWS, review));
    let deletions = flood.iter().map(|review| Write::delete(&path_of(review)));
    let mut worst = Duration::ZERO;
    for changes in [creations.collect::<Vec<_>>(), deletions.collect()] {
        api.write_all(changes).await?;
        let began = Instant::now();
        api.write(Write::create(REVIEWS, revocation)).await?;
        worst = worst.max(until_healthy(0)?.received_at - began);
        api.write(Write::delete(&path_of(revocation))).await?;
        until_healthy(8)?;
    }
    Ok(worst)
}
