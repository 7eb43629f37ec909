//! What the reader has learnt of each layer, kept in ConfigMaps so that it outlasts a leader.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::ConfigMap};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, ObjectMeta, Patch},
};
use rocm_daemon::call::call;
use rocm_image::LayerCache;
use serde_json::json;
use tokio::runtime::Handle;

use crate::{
    api::{patch_params, post_params},
    context::Context,
};

/// Its value is the size of the facts, so that they can be added up without fetching them.
const SIZE_LABEL: &str = "rocmcontract.io/layer-bytes";
const USED_ANNOTATION: &str = "rocmcontract.io/used-at";
const FIELD: &str = "facts";
/// A ConfigMap holds 1 MiB.
const MAX_LAYER_BYTES: usize = 1000 << 10;
const MAX_TOTAL_BYTES: usize = 64 << 20;
const MAX_LAYERS: usize = 2000;

/// For the reader's thread, which may block. A failure costs only the reading of that layer again.
pub struct StoredLayers {
    context: Arc<Context>,
    runtime: Handle,
}

impl StoredLayers {
    pub fn new(context: &Arc<Context>) -> Self {
        Self {
            context: context.clone(),
            runtime: Handle::current(),
        }
    }
}

fn api(context: &Context) -> Api<ConfigMap> {
    Api::namespaced(context.api.client(), &context.options.namespace)
}

fn name(key: &str) -> String {
    format!("rocm-layer-{key}")
}

impl LayerCache for StoredLayers {
    fn get(&self, key: &str) -> Option<Vec<u8>> {
        let (api, name) = (api(&self.context), name(key));
        self.runtime.block_on(async {
            let stored = call("reading a layer's facts", api.get(&name)).await.ok()?;
            let used = json!({"metadata": {"annotations": {USED_ANNOTATION: Timestamp::now()}}});
            let (parameters, used) = (patch_params(), Patch::Merge(used));
            let touch = api.patch_metadata(&name, &parameters, &used);
            let _ = self.context.write("layer", touch).await;
            Some(stored.binary_data?.remove(FIELD)?.0)
        })
    }

    fn put(&self, key: &str, facts: &[u8]) {
        if facts.len() > MAX_LAYER_BYTES {
            return;
        }
        let pair = |name: &str, value: String| Some([(name.to_owned(), value)].into());
        let layer = ConfigMap {
            metadata: ObjectMeta {
                name: Some(name(key)),
                labels: pair(SIZE_LABEL, facts.len().to_string()),
                annotations: pair(USED_ANNOTATION, Timestamp::now().to_string()),
                ..ObjectMeta::default()
            },
            binary_data: Some([(FIELD.to_owned(), ByteString(facts.to_vec()))].into()),
            ..ConfigMap::default()
        };
        let (api, name, parameters) = (api(&self.context), name(key), post_params());
        self.runtime.block_on(async {
            let create = api.create(&parameters, &layer);
            if self.context.write("layer", create).await.is_err() {
                // One that is there already was damaged.
                let replace = api.replace(&name, &parameters, &layer);
                let _ = self.context.write("layer", replace).await;
            }
        });
    }
}

/// Deletes the layers that were used longest ago, until the rest are within the limits.
pub async fn trim(context: &Context) {
    let (api, ours) = (api(context), ListParams::default().labels(SIZE_LABEL));
    let Ok(stored) = call("listing the stored layers", api.list_metadata(&ours)).await else {
        return;
    };
    let layers = stored.iter().map(|layer| {
        let used_at = layer.annotations().get(USED_ANNOTATION);
        let bytes = layer.labels().get(SIZE_LABEL);
        Layer {
            used_at: used_at.and_then(|text| text.parse().ok()),
            bytes: bytes
                .and_then(|text| text.parse().ok())
                .unwrap_or(MAX_LAYER_BYTES),
            name: layer.name_any(),
        }
    });
    for name in surplus(layers.collect()) {
        let parameters = DeleteParams::default();
        let _ = context.write("layer", api.delete(&name, &parameters)).await;
    }
}

struct Layer {
    used_at: Option<Timestamp>,
    bytes: usize,
    name: String,
}

fn surplus(mut layers: Vec<Layer>) -> Vec<String> {
    layers.sort_by_key(|layer| std::cmp::Reverse(layer.used_at));
    let (mut total, mut surplus) = (0_usize, Vec::new());
    for (count, layer) in layers.into_iter().enumerate() {
        total = total.saturating_add(layer.bytes);
        if count >= MAX_LAYERS || total > MAX_TOTAL_BYTES {
            surplus.push(layer.name);
        }
    }
    surplus
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layers(count: usize, bytes: usize) -> Vec<Layer> {
        let layer = |at: usize| Layer {
            used_at: Timestamp::from_second(at.try_into().unwrap()).ok(),
            bytes,
            name: at.to_string(),
        };
        (0..count).map(layer).collect()
    }

    #[test]
    fn the_layers_that_were_used_longest_ago_go_when_there_are_too_many_or_too_much() {
        assert_eq!(surplus(layers(MAX_LAYERS, 1)), [""; 0]);
        assert_eq!(surplus(layers(MAX_LAYERS + 1, 1)), ["0"]);
        assert_eq!(surplus(layers(6, MAX_TOTAL_BYTES / 4)), ["1", "0"]);
    }
}
