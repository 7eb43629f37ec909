//! Writing reviews. They carry their own authorship, so that no operator need answer.

use anyhow::{Context, ensure};
use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, PostParams},
};
use rocm_contract::review::{Decision, Review};
use rocm_crds::{MATRIX_NAME, PortabilityMatrix, RocmReview, read_review};
use serde_json::json;

use super::{ApiServer, Result, Saved};
use crate::review::resource;

/// The operator's write of a review's status can come between a read and a write of ours.
const ATTEMPTS: usize = 4;

impl ApiServer {
    /// Reviews are read untyped, since one that cannot be parsed may still revoke.
    pub(super) fn reviews(&self) -> Api<DynamicObject> {
        Api::all_with(self.client.clone(), &ApiResource::erase::<RocmReview>(&()))
    }

    /// How many people an approval takes. Someone who may not read the matrix is told the default.
    pub(super) async fn required_reviews(&self) -> Result<usize> {
        let kind = ApiResource::erase::<PortabilityMatrix>(&());
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &kind);
        let matrices = match self.pages(api, &kind.plural, ListParams::default()).await {
            Err(error) if error.is_forbidden() => Vec::new(),
            listed => listed?,
        };
        let ours = matrices.iter().find(|one| one.name_any() == MATRIX_NAME);
        let required = ours.and_then(|ours| ours.data["status"]["requiredReviews"].as_u64());
        Ok(required.map_or(1, |number| usize::try_from(number).unwrap_or(1).max(1)))
    }

    pub async fn user_name(&self) -> anyhow::Result<String> {
        let api = Api::<SelfSubjectReview>::all(self.client.clone());
        let (params, question) = (PostParams::default(), SelfSubjectReview::default());
        let answer = self
            .call("learn your user name", api.create(&params, &question))
            .await?;
        let name = answer.status.and_then(|status| status.user_info?.username);
        name.context("the API server gave no user name")
    }

    /// Creates the review, or replaces the one that was `seen` under its name, unless that has changed since.
    pub async fn save_review(
        &self,
        name: &str,
        review: &Review,
        seen: Option<&Review>,
        dry_run: bool,
    ) -> anyhow::Result<Saved> {
        let params = PostParams {
            dry_run,
            field_manager: Some("kubectl-rocm".to_owned()),
        };
        let (api, action) = (self.reviews(), format!("write rocmreview {name}"));
        let mut attempt = 1;
        loop {
            let written = if let Some(mut stored) = self.call(&action, api.get_opt(name)).await? {
                let (old, _) = read_review(&stored.data["spec"]);
                if old.as_ref().is_some_and(|old| says_the_same(old, review)) {
                    return Ok(Saved::Unchanged);
                }
                ensure!(
                    old.is_some() && old.as_ref() == seen,
                    "rocmreview {name} has changed since it was shown; run the command again"
                );
                stored.data["spec"] = json!(replacing(&old.unwrap_or_default(), review));
                let replaced = self.call(&action, api.replace(name, &params, &stored));
                replaced.await.map(|_| Saved::Replaced)
            } else {
                let (typed, new) = (Api::all(self.client.clone()), resource(name, review));
                let created = self.call(&action, typed.create(&params, &new));
                created.await.map(|_| Saved::Created)
            };
            match written {
                Err(error) if error.code() == Some(409) && attempt < ATTEMPTS => attempt += 1,
                written => return Ok(written?),
            }
        }
    }
}

/// A revocation that is in force is never edited: it stays on record as its writer's, and nothing can refuse that.
fn says_the_same(old: &Review, new: &Review) -> bool {
    if new.decision == Decision::Revoked {
        return old.decision == Decision::Revoked && old.fingerprint == new.fingerprint;
    }
    let with_old_authorship = Review {
        authorship: old.authorship.clone(),
        ..new.clone()
    };
    *old == with_old_authorship && old.authorship.person() == new.authorship.person()
}

fn replacing(old: &Review, new: &Review) -> Review {
    let authorship = match new.authorship.person() {
        Some(user) => old.authorship.changed(user, Timestamp::now()),
        None => old.authorship.clone(),
    };
    Review {
        authorship,
        ..new.clone()
    }
}
