//! `explain`: reads what bears on one node, pod or owner of pods, as far as the user may.

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{Event, Node, Pod};
use rocm_crds::{Images, RocmToolchain};

use crate::{
    api::{ApiError, ApiServer},
    cluster::Cluster,
    connection::Connection,
    explain::{self, Workload},
    finding::{Explanation, Finding},
    output::Output,
    select::{self, name_of_kind},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// node/NAME, pod/NAME, or an owner of pods such as job/NAME or deployment/NAME.
    #[arg(value_name = "KIND/NAME")]
    target: String,
    /// The object's name, if TARGET is only its kind.
    name: Option<String>,
    #[command(flatten)]
    output: Output,
}

pub async fn run(connection: &Connection, args: &Args) -> Result<String> {
    let target = match &args.name {
        Some(name) => format!("{}/{}", args.target.trim(), name.trim()),
        None => args.target.trim().to_owned(),
    };
    let target = target.to_lowercase();
    let name = target.split_once('/').map_or(&*target, |(_, name)| name);
    let is_name = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    ensure!(
        is_name && name.starts_with(char::is_alphanumeric),
        "{name:?} is not an object's name; expected KIND/NAME, and a namespace with -n"
    );
    let api = ApiServer::connect(connection).await?;
    let explanation = match target.split_once('/') {
        Some(("pod" | "pods" | "po", _)) => Box::pin(of_pod(&api, name)).await?,
        Some((kind, _)) if name_of_kind(&target, &select::NODE).is_none() => {
            Box::pin(of_workload(&api, kind, name)).await?
        }
        kind => Box::pin(of_node(&api, name, kind.is_some())).await?,
    };
    args.output
        .format
        .render(&explanation, || explanation.to_string())
}

async fn of_node(api: &ApiServer, name: &str, has_kind: bool) -> Result<Explanation> {
    let mut cluster = api.cluster().await?;
    if !cluster.nodes.contains_key(name) {
        ensure!(
            has_kind,
            "expected KIND/NAME, such as node/{name}, pod/{name} or job/{name}"
        );
        ensure!(api.node_exists(name).await?, "there is no node {name}");
    }
    // Someone who may not see the agent's pod still gets what it last reported.
    let pods = api.our_pods("agent", Some(name)).await;
    Ok(explain::node_under(&mut cluster, name, pods))
}

async fn of_pod(api: &ApiServer, name: &str) -> Result<Explanation> {
    let Some(pod) = api.pod(name).await? else {
        bail!(
            "there is no pod {name} in namespace {}. A pod that the webhook refused is never created, \
             so explain its Job, Deployment or other owner",
            api.namespace()
        );
    };
    let view = Box::pin(View::read(api)).await?;
    let mut explanation = view.explain(api, &pod).await?;
    view.finish(&mut explanation.findings);
    Ok(explanation)
}

async fn of_workload(api: &ApiServer, typed: &str, name: &str) -> Result<Explanation> {
    let kind = api.kind(typed).await?;
    let kind = kind.with_context(|| format!("the cluster has no kind {typed} in namespaces"))?;
    let (subject, namespace) = (
        format!("{}/{name}", kind.kind.to_lowercase()),
        api.namespace(),
    );
    let object = api.workload(&kind, name).await?;
    let object =
        object.with_context(|| format!("there is no {subject} in namespace {namespace}"))?;
    let pods = api.pods().await?;
    let workload = Workload::new(object, &api.owners(&pods).await, pods);
    ensure!(
        !workload.is_no_owner(),
        "{subject} owns no pod, and has no template for one"
    );

    let view = Box::pin(View::read(api)).await?;
    let mut findings = Vec::from_iter(workload.suspension());
    let pods = workload.unlike_pods();
    for pod in &pods {
        findings.extend(view.explain(api, pod).await?.findings);
    }
    // A pod that waits says enough. Otherwise the question is what becomes of the next one.
    let is_waiting = |pod: &&Pod| {
        pod.spec
            .as_ref()
            .is_some_and(|spec| spec.node_name.is_none())
    };
    if !pods.iter().any(is_waiting) {
        findings.extend(of_new_pods(api, &workload, &view.events).await?);
    }
    let mut distinct: Vec<Finding> = Vec::new();
    for finding in findings {
        if !distinct
            .iter()
            .any(|other| other.says_the_same_as(&finding))
        {
            distinct.push(finding);
        }
    }
    view.finish(&mut distinct);
    Ok(Explanation {
        subject,
        summary: workload.summary(),
        findings: distinct,
    })
}

async fn of_new_pods(
    api: &ApiServer,
    workload: &Workload,
    events: &[Event],
) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for template in workload.templates() {
        let trial = api.try_pod(&explain::trial_pod(&template)).await?;
        if trial.was_not_allowed() {
            let unknown = "to see whether a new pod would be admitted, you need the right to create pods here";
            let told = workload.failed_creation(events);
            return Ok(vec![
                told.unwrap_or_else(|| Finding::new("Unknown", unknown)),
            ]);
        }
        if trial.refusal.is_none() {
            findings.push(Finding::new(
                "Accepted",
                "the API server would accept a new pod now",
            ));
        }
        findings.extend(trial.findings());
    }
    Ok(findings)
}

/// What the user may read. Each part is absent if it is forbidden.
struct View {
    cluster: Option<Cluster>,
    fleet: Option<(Vec<Node>, Vec<RocmToolchain>, Images)>,
    events: Vec<Event>,
}

fn if_allowed<T>(read: Result<T, ApiError>) -> Result<Option<T>> {
    match read {
        Err(error) if error.is_forbidden() => Ok(None),
        read => Ok(Some(read?)),
    }
}

impl View {
    async fn read(api: &ApiServer) -> Result<Self> {
        let fleet = async { tokio::try_join!(api.list(""), api.toolchains(), api.images()) };
        let (cluster, fleet, events) = tokio::join!(api.cluster(), fleet, api.events());
        Ok(Self {
            cluster: if_allowed(cluster)?,
            fleet: if_allowed(fleet)?,
            events: if_allowed(events)?.unwrap_or_default(),
        })
    }

    async fn explain(&self, api: &ApiServer, pod: &Pod) -> Result<Explanation> {
        if let (Some(cluster), Some((nodes, toolchains, images))) = (&self.cluster, &self.fleet) {
            return Ok(explain::pod(cluster, pod, nodes, toolchains, images));
        }
        let mut trial = None;
        if explain::needs_trial(pod) {
            trial = Some(api.try_pod(&explain::trial_pod(pod)).await?);
        }
        let (trial, cluster) = (trial.as_ref(), self.cluster.as_ref());
        Ok(explain::pod_in_namespace(pod, &self.events, trial, cluster))
    }

    fn finish(&self, findings: &mut [Finding]) {
        if self.cluster.is_none() {
            explain::leave_to_reviewers(findings);
        }
    }
}
