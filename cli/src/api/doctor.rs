//! What `doctor` asks. Each request is a read, a question about the user's rights, or a dry run.

use k8s_openapi::api::{
    admissionregistration::v1::MutatingWebhookConfiguration,
    authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec},
    core::v1::Namespace,
};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, PostParams},
};

use super::{ApiServer, Cause, Result};
use crate::doctor::Right;

impl ApiServer {
    pub async fn version(&self) -> Result<String> {
        let version = self.call(
            "read the version of Kubernetes",
            self.client.apiserver_version(),
        );
        Ok(version.await?.git_version)
    }

    pub async fn api_groups(&self) -> Result<Vec<String>> {
        let groups = self.call("list the API's groups", self.client.list_api_groups());
        Ok(groups
            .await?
            .groups
            .into_iter()
            .map(|group| group.name)
            .collect())
    }

    pub async fn has_right(&self, right: Right, namespace: &str) -> Result<bool> {
        let question = SelfSubjectAccessReview {
            spec: SelfSubjectAccessReviewSpec {
                resource_attributes: Some(ResourceAttributes {
                    verb: Some(right.verb.to_owned()),
                    group: Some(right.group.to_owned()),
                    resource: Some(right.resource.to_owned()),
                    namespace: right.is_namespaced.then(|| namespace.to_owned()),
                    ..ResourceAttributes::default()
                }),
                non_resource_attributes: None,
            },
            ..SelfSubjectAccessReview::default()
        };
        let (api, params) = (Api::all(self.client.clone()), PostParams::default());
        let answer = self
            .call("ask for your rights", api.create(&params, &question))
            .await?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }

    pub async fn namespace_named(&self, name: &str) -> Result<Option<Namespace>> {
        let api = Api::all(self.client.clone());
        self.call(&format!("read namespace {name}"), api.get_opt(name))
            .await
    }

    /// Those of AMD's GPU operator.
    pub async fn device_configs(&self) -> Result<Vec<DynamicObject>> {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(
            "amd.com",
            "v1alpha1",
            "DeviceConfig",
        ));
        let api = Api::all_with(self.client.clone(), &kind);
        match self.pages(api, &kind.plural, ListParams::default()).await {
            Err(error) if matches!(error.cause, Cause::NotInstalled) => Ok(Vec::new()),
            listed => listed,
        }
    }

    pub async fn has_webhook(&self) -> Result<bool> {
        let api = Api::<MutatingWebhookConfiguration>::all(self.client.clone());
        let found = self.call(
            "read the webhook's configuration",
            api.get_opt("rocm-contract"),
        );
        Ok(found.await?.is_some())
    }

    /// The review as it would be stored.
    pub async fn try_review(&self, review: &DynamicObject) -> Result<DynamicObject> {
        let params = PostParams {
            dry_run: true,
            ..PostParams::default()
        };
        self.call(
            "try a review as a dry run",
            self.reviews().create(&params, review),
        )
        .await
    }
}
