//! The objects, the history of their changes, and what each verb does to them.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::request::Request;

#[derive(Default)]
pub struct Store {
    /// By plural, then name.
    objects: BTreeMap<String, BTreeMap<String, Value>>,
    /// Each change's plural and watch event. The resource version is the length of this list.
    pub history: Vec<(String, Value)>,
    pub changed: watch::Sender<()>,
    pub largest_page: Option<usize>,
}

fn name_of(object: &Value) -> String {
    object["metadata"]["name"]
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

impl Store {
    pub fn get(&self, plural: &str, name: &str) -> Option<&Value> {
        self.objects.get(plural)?.get(name)
    }

    pub fn all(&self, plural: &str) -> impl Iterator<Item = &Value> {
        self.objects
            .get(plural)
            .into_iter()
            .flat_map(BTreeMap::values)
    }

    pub fn put(&mut self, plural: &str, mut object: Value) -> Value {
        let name = name_of(&object);
        let kind = if let Some(old) = self.get(plural, &name) {
            for kept in ["uid", "creationTimestamp", "generation", "resourceVersion"] {
                object["metadata"][kept] = old["metadata"][kept].clone();
            }
            if object == *old {
                return object;
            }
            if object["spec"] != old["spec"] {
                let generation = old["metadata"]["generation"].as_u64().unwrap_or(0);
                object["metadata"]["generation"] = json!(generation + 1);
            }
            "MODIFIED"
        } else {
            object["metadata"]["uid"] = json!(format!("uid-{}", self.history.len()));
            object["metadata"]["creationTimestamp"] = json!(jiff::Timestamp::now());
            object["metadata"]["generation"] = json!(1);
            "ADDED"
        };
        self.record(plural, kind, &mut object);
        let of_kind = self.objects.entry(plural.to_owned()).or_default();
        of_kind.insert(name, object.clone());
        object
    }

    pub fn delete(&mut self, plural: &str, name: &str) -> Option<Value> {
        let mut object = self.objects.get_mut(plural)?.remove(name)?;
        self.record(plural, "DELETED", &mut object);
        Some(object)
    }

    fn record(&mut self, plural: &str, kind: &str, object: &mut Value) {
        object["metadata"]["resourceVersion"] = json!((self.history.len() + 1).to_string());
        let event = json!({"type": kind, "object": object});
        self.history.push((plural.to_owned(), event));
        self.changed.send_replace(());
    }

    /// Answers any request but a watch.
    pub fn answer(&mut self, request: &Request) -> Result<Value, StatusCode> {
        let plural = &request.plural;
        let name = request
            .name
            .clone()
            .unwrap_or_else(|| name_of(&request.body));
        let wanted = match (request.verb, self.get(plural, &name)) {
            ("list", _) => return Ok(self.page(request)),
            ("create", _) if plural == "selfsubjectreviews" => {
                let user = request.headers.get("impersonate-user");
                let user = user.and_then(|name| name.to_str().ok()).unwrap_or("mock");
                return Ok(json!({"metadata": {}, "status": {"userInfo": {"username": user}}}));
            }
            ("create", Some(_)) => return Err(StatusCode::CONFLICT),
            ("create", None) => request.body.clone(),
            (_, None) => return Err(StatusCode::NOT_FOUND),
            ("get", Some(stored)) => return Ok(stored.clone()),
            ("delete", Some(_)) => return self.delete(plural, &name).ok_or(StatusCode::NOT_FOUND),
            (_, Some(stored)) => edited(stored, request)?,
        };
        if request.query.contains_key("dryRun") {
            return Ok(wanted);
        }
        Ok(self.put(plural, wanted))
    }

    /// A token holds the list's resource version and the last name given, so a watch misses nothing between pages.
    fn page(&self, request: &Request) -> Value {
        let now = self.history.len().to_string();
        let token = request
            .query
            .get("continue")
            .and_then(|token| token.split_once('/'));
        let (version, after) = token.unwrap_or((&now, ""));
        let limits = request.number("limit").into_iter().chain(self.largest_page);
        let mut rest = self
            .all(&request.plural)
            .filter(|object| request.selects(object) && name_of(object).as_str() > after);
        let items: Vec<&Value> = rest
            .by_ref()
            .take(limits.min().unwrap_or(usize::MAX))
            .collect();
        let token = rest
            .next()
            .and(items.last())
            .map(|last| format!("{version}/{}", name_of(last)));
        json!({"metadata": {"resourceVersion": version, "continue": token}, "items": items})
    }
}

/// What an update or a patch makes of `stored`.
fn edited(stored: &Value, request: &Request) -> Result<Value, StatusCode> {
    let mut object = stored.clone();
    if request.verb == "update" {
        object = request.body.clone();
    } else if let Ok(patch) = serde_json::from_value::<json_patch::Patch>(request.body.clone()) {
        json_patch::patch(&mut object, &patch).map_err(|_| StatusCode::UNPROCESSABLE_ENTITY)?;
    } else {
        json_patch::merge(&mut object, &request.body);
    }
    let precondition = &object["metadata"]["resourceVersion"];
    if precondition.is_string() && *precondition != stored["metadata"]["resourceVersion"] {
        return Err(StatusCode::CONFLICT);
    }
    Ok(object)
}
