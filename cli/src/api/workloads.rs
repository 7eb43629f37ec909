//! What a namespace's editor may ask: about workloads of any kind, their pods and Events, and a pod's admission.

use std::collections::BTreeSet;

use k8s_openapi::{
    api::core::v1::{Event, Pod},
    apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList, Status},
};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, ObjectMeta, PostParams},
    client::Body,
    core::{GroupVersion, Request},
};

use super::{ApiServer, Result};
use crate::explain::Trial;

/// The kinds that stand between Kubernetes' own workloads and their pods.
const USUAL_OWNERS: [(&str, &str); 3] = [
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("batch/v1", "Job"),
];

impl ApiServer {
    /// The namespaced kind that `typed` names, as kubectl reads it: `job`, `Jobs`, `deploy` or `job.batch`.
    pub async fn kind(&self, typed: &str) -> Result<Option<ApiResource>> {
        let typed = typed.to_lowercase();
        let (name, group) = typed.split_once('.').unwrap_or((&typed, ""));
        let groups = self.call("list the API's groups", self.client.list_api_groups());
        let groups = groups.await?.groups.into_iter();
        let preferred = groups
            .filter(|one| group.is_empty() || group.ends_with(&one.name))
            .filter_map(|one| Some(one.preferred_version?.group_version));
        let core = group.is_empty().then(|| "v1".to_owned());
        let is_named = |kind: &APIResource| {
            let names = [&kind.name, &kind.singular_name].into_iter();
            let mut names = names.chain(kind.short_names.iter().flatten());
            names.any(|known| known == name) || kind.kind.eq_ignore_ascii_case(name)
        };
        for version in core.into_iter().chain(preferred) {
            if let Some(found) = self.kind_in(&version, is_named).await {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// A group whose server is down has no kinds, so that it hides none of another group.
    async fn kind_in(
        &self,
        api_version: &str,
        is_wanted: impl Fn(&APIResource) -> bool,
    ) -> Option<ApiResource> {
        let version: GroupVersion = api_version.parse().ok()?;
        let listing = async {
            if version.group.is_empty() {
                self.client.list_core_api_resources(api_version).await
            } else {
                self.client.list_api_group_resources(api_version).await
            }
        };
        let APIResourceList { resources, .. } = self.call("list kinds", listing).await.ok()?;
        let mut kinds = resources.iter();
        let kind = kinds.find(|one| one.namespaced && !one.name.contains('/') && is_wanted(one))?;
        let named = GroupVersionKind::gvk(&version.group, &version.version, &kind.kind);
        Some(ApiResource::from_gvk_with_plural(&named, &kind.name))
    }

    fn in_namespace(&self, kind: &ApiResource) -> Api<DynamicObject> {
        Api::default_namespaced_with(self.client.clone(), kind)
    }

    pub async fn workload(&self, kind: &ApiResource, name: &str) -> Result<Option<DynamicObject>> {
        let action = format!("read {} {name}", kind.kind.to_lowercase());
        self.call(&action, self.in_namespace(kind).get_opt(name))
            .await
    }

    pub async fn pods(&self) -> Result<Vec<Pod>> {
        let api = Api::default_namespaced(self.client.clone());
        self.pages(api, "pods", ListParams::default()).await
    }

    /// Every object of the usual owners' kinds, and of each kind that owns a pod or one of those in turn.
    ///
    /// A kind that the user may not list is passed over.
    pub async fn owners(&self, pods: &[Pod]) -> Vec<ObjectMeta> {
        let owner_kinds = |owned: &ObjectMeta| {
            let owners = owned.owner_references.clone().into_iter().flatten();
            owners.map(|owner| (owner.api_version, owner.kind))
        };
        let usual = USUAL_OWNERS.map(|(version, kind)| (version.to_owned(), kind.to_owned()));
        let mut wanted = BTreeSet::from(usual);
        wanted.extend(pods.iter().flat_map(|pod| owner_kinds(&pod.metadata)));
        let (mut listed, mut owners) = (BTreeSet::new(), Vec::new());
        while let Some((version, kind)) = wanted.pop_first() {
            if !listed.insert((version.clone(), kind.clone())) {
                continue;
            }
            let Some(kind) = self.kind_in(&version, |one| one.kind == kind).await else {
                continue;
            };
            let objects = self.pages(
                self.in_namespace(&kind),
                &kind.plural,
                ListParams::default(),
            );
            for object in objects.await.unwrap_or_default() {
                wanted.extend(owner_kinds(&object.metadata));
                owners.push(object.metadata);
            }
        }
        owners
    }

    pub async fn events(&self) -> Result<Vec<Event>> {
        let api = Api::default_namespaced(self.client.clone());
        self.pages(api, "events", ListParams::default()).await
    }

    /// Creates `pod` as a dry run. The typed client would drop the warnings, which are half of the answer.
    pub async fn try_pod(&self, pod: &Pod) -> Result<Trial> {
        let namespace = pod.namespace().unwrap_or_default();
        let params = PostParams {
            dry_run: true,
            ..PostParams::default()
        };
        let exchange = async {
            let body = serde_json::to_vec(pod).map_err(kube::Error::SerdeError)?;
            let request = Request::new(format!("/api/v1/namespaces/{namespace}/pods"))
                .create(&params, body)
                .map_err(kube::Error::BuildRequest)?;
            let (head, body) = self
                .client
                .send(request.map(Body::from))
                .await?
                .into_parts();
            Ok((head, body.collect_bytes().await?))
        };
        let (head, body) = self.call("try a pod as a dry run", exchange).await?;
        let warnings = head.headers.get_all("warning").into_iter();
        let refusal = (!head.status.is_success()).then(|| {
            let status = serde_json::from_slice::<Status>(&body).unwrap_or_default();
            status.message.unwrap_or_else(|| head.status.to_string())
        });
        Ok(Trial {
            refusal,
            warnings: warnings
                .filter_map(|header| warning_text(header.as_bytes()))
                .collect(),
        })
    }
}

/// The text in a header such as `299 - "a \"quoted\" word"`.
fn warning_text(header: &[u8]) -> Option<String> {
    let quoted = str::from_utf8(header).ok()?.splitn(3, ' ').nth(2)?;
    serde_json::from_str(quoted).ok()
}
