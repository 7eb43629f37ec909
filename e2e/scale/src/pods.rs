//! The fleet's pods, as the operator's own webhook steers them.

use anyhow::ensure;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::{
    api::{Api, Write},
    fleet::{self, Size},
    operator::WEBHOOK,
};

pub const PODS: &str = "/api/v1/namespaces/default/pods";

pub fn webhook() -> anyhow::Result<Api> {
    Api::local(&format!("https://{WEBHOOK}"))
}

/// What the API server asks the webhook of a new pod with the image of that number.
pub fn admission(image: usize) -> Value {
    let container = json!({"name": "train", "image": fleet::image(image), "resources": {"limits": {"amd.com/gpu": "2"}}});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "1",
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "namespace": "default",
        "operation": "CREATE",
        "userInfo": {},
        "object": {"apiVersion": "v1", "kind": "Pod", "metadata": {}, "spec": {"containers": [container]}},
    }})
}

async fn steered(webhook: &Api, image: usize) -> anyhow::Result<Value> {
    let mut admission = admission(image);
    let answer = webhook.write(Write::create("/pods", &admission)).await?;
    let mut answer: Value = serde_json::from_str(&answer)?;
    let ByteString(patch) = serde_json::from_value(answer["response"]["patch"].take())?;
    let patch: json_patch::Patch = serde_json::from_slice(&patch)?;
    let mut pod = admission["request"]["object"].take();
    json_patch::patch(&mut pod, &patch)?;
    ensure!(pod["spec"]["affinity"].is_object(), "a pod was not steered");
    Ok(pod)
}

/// Three of every four have a node, and the rest are pending.
pub async fn create(api: &Api, size: Size) -> anyhow::Result<()> {
    let account = json!({"metadata": {"name": "default"}});
    let accounts = "/api/v1/namespaces/default/serviceaccounts";
    api.write(Write::create(accounts, &account)).await?;
    let webhook = webhook()?;
    for image in 0..size.images {
        let pod = steered(&webhook, image).await?;
        let numbers = (image..size.pods).step_by(size.images);
        let writes = numbers.map(|number| {
            let mut pod = pod.clone();
            pod["metadata"]["name"] = json!(format!("training-job-{number:05}-worker"));
            if number < size.nodes * 3 {
                pod["spec"]["nodeName"] = json!(fleet::node_name(number % size.nodes));
            }
            Write::create(PODS, &pod)
        });
        api.write_all(writes).await?;
    }
    Ok(())
}
