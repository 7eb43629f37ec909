//! The CustomResourceDefinitions, as the chart installs them.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::{
    MATRIX_NAME, PortabilityMatrix, RocmContract, RocmHistory, RocmImage, RocmReview, RocmToolchain,
};

pub fn definitions() -> Vec<Value> {
    let mut image = RocmImage::crd();
    // Only the operator writes one, and with no subresource it can create one with its status.
    image.spec.versions[0].subresources = None;
    let name_rules = [
        (RocmContract::crd(), None),
        (RocmReview::crd(), None),
        (
            RocmToolchain::crd(),
            Some((
                "self.metadata.name != 'host'".to_owned(),
                "the name host is reserved for the ROCm that is installed on a node",
            )),
        ),
        (
            PortabilityMatrix::crd(),
            Some((
                format!("self.metadata.name == '{MATRIX_NAME}'"),
                "there is only one matrix, and its name is cluster",
            )),
        ),
        (image, None),
        (RocmHistory::crd(), None),
    ];
    let definition = |(crd, name_rule)| {
        let mut crd = json!(crd);
        // Reviews are people's decisions, so uninstalling the chart must not take them along.
        crd["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
        let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        fit_to_kubernetes(schema);
        if let Some((rule, message)) = name_rule {
            schema["x-kubernetes-validations"] = json!([{"rule": rule, "message": message}]);
        }
        crd
    };
    name_rules.into_iter().map(definition).collect()
}

/// The API server warns of unsigned formats and refuses `uniqueItems`. A default on an object would be written
/// into every resource that leaves the object out.
fn fit_to_kubernetes(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else {
        return;
    };
    schema.remove("uniqueItems");
    if schema.get("default").is_some_and(Value::is_object) {
        schema.remove("default");
    }
    if let Some(format) = schema
        .get_mut("format")
        .filter(|format| format.as_str().is_some_and(|name| name.starts_with("uint")))
    {
        if format == "uint32" {
            schema.insert("maximum".to_owned(), json!(u32::MAX));
        }
        schema.insert("format".to_owned(), json!("int64"));
    }
    for (key, child) in schema {
        match (key.as_str(), child) {
            ("properties", Value::Object(properties)) => {
                properties.values_mut().for_each(fit_to_kubernetes);
            }
            ("items" | "additionalProperties", child) => fit_to_kubernetes(child),
            _ => {}
        }
    }
}
