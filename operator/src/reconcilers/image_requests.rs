//! Passes on to the leader the lookups that this replica's webhook wants, by writing them into `RocmImage`s.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kube::{Api, api::Patch};
use rocm_crds::{ImageKey, ImageSpec, Images, RocmImage};
use rocm_daemon::lock;
use serde_json::json;

use crate::{
    api::{patch_params, post_params},
    context::Context,
};

/// A burst of pods makes one request.
const SHORTEST_BETWEEN: SignedDuration = SignedDuration::from_secs(2);
/// Pods that are refused cost their author nothing, and each could name another image.
const MAX_UNANSWERED_PER_NAMESPACE: usize = 20;

pub async fn run(context: Arc<Context>) {
    let api = Api::<RocmImage>::all(context.api.client());
    loop {
        context.queue.image_requests.until_due(|| true).await;
        let keys = std::mem::take(&mut *lock(&context.queue.requested_images));
        for key in keys {
            Box::pin(request(&context, &api, key)).await;
        }
    }
}

/// One that fails is made again for the next pod.
async fn request(context: &Context, api: &Api<RocmImage>, key: ImageKey) {
    let (now, name) = (Timestamp::now(), key.name());
    let exists = {
        let images = context.images();
        if !is_worth_making(&images, &key, now) {
            return;
        }
        images.stored.contains_key(&key)
    };
    if exists {
        let patch = Patch::Merge(json!({"spec": {"requestedAt": now}}));
        let _ = context
            .api
            .write("image", api.patch(&name, &patch_params(), &patch))
            .await;
    } else {
        let spec = ImageSpec {
            key,
            requested_at: Some(now),
        };
        let new = RocmImage::new(&name, spec);
        let _ = context
            .api
            .write("image", api.create(&post_params(), &new))
            .await;
    }
}

fn is_worth_making(images: &Images, key: &ImageKey, now: Timestamp) -> bool {
    if let Some(stored) = images.stored.get(key) {
        let is_recent = |last: Timestamp| now.duration_since(last).abs() < SHORTEST_BETWEEN;
        return !stored.awaits_answer() && !stored.requested_at.is_some_and(is_recent);
    }
    let all = images.stored.iter();
    let unanswered =
        all.filter(|(other, one)| other.namespace == key.namespace && one.awaits_answer());
    unanswered.count() < MAX_UNANSWERED_PER_NAMESPACE
}
