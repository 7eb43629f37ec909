//! A request, in the API server's own terms.

use std::{collections::BTreeMap, time::Instant};

use axum::http::{HeaderMap, Method, request::Parts};
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    /// As in RBAC: get, list, watch, create, update, patch or delete.
    pub verb: &'static str,
    pub plural: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub query: BTreeMap<String, String>,
    pub headers: HeaderMap,
    pub body: Value,
    pub at: Instant,
}

impl Request {
    pub(crate) fn parse(head: Parts, body: &[u8]) -> Self {
        let segments: Vec<&str> = head.uri.path().split('/').skip(1).collect();
        let resource = match &segments[..] {
            ["api", _version, rest @ ..] | ["apis", _, _version, rest @ ..] => rest,
            _ => &[],
        };
        let (namespace, resource) = match resource {
            ["namespaces", namespace, rest @ ..] => (Some(namespace), rest),
            _ => (None, resource),
        };
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let query: BTreeMap<String, String> = query.into_owned().collect();
        let name = resource.get(1);
        let verb = match head.method {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE => "delete",
            _ if query.contains_key("watch") => "watch",
            _ if name.is_some() => "get",
            _ => "list",
        };
        Self {
            verb,
            plural: resource
                .first()
                .map_or_else(String::new, ToString::to_string),
            namespace: namespace.map(ToString::to_string),
            name: name.map(ToString::to_string),
            query,
            headers: head.headers,
            body: serde_json::from_slice(body).unwrap_or_default(),
            at: Instant::now(),
        }
    }

    pub fn is_write(&self) -> bool {
        !matches!(self.verb, "get" | "list" | "watch")
    }

    pub(crate) fn number(&self, parameter: &str) -> Option<usize> {
        self.query.get(parameter)?.parse().ok()
    }

    /// Of selectors it knows `metadata.name=NAME`, and labels as `KEY` or `KEY=VALUE`. Any other selects everything.
    pub(crate) fn selects(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        let terms = |selector| {
            self.query
                .get(selector)
                .into_iter()
                .flat_map(|text| text.split(','))
        };
        let has_label = |term: &str| match term.split_once('=') {
            Some((key, value)) => metadata["labels"][key] == value,
            None => metadata["labels"][term].is_string(),
        };
        let mut names =
            terms("fieldSelector").filter_map(|term| term.strip_prefix("metadata.name="));
        names.all(|name| metadata["name"] == name) && terms("labelSelector").all(has_label)
    }
}
