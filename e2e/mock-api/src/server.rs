//! HTTP: faults, single answers and watch streams.

use std::{
    convert::Infallible,
    future::pending,
    io,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::State,
    http::{StatusCode, request::Parts},
    response::{AppendHeaders, IntoResponse, Response},
};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::{request::Request, store::Store};

#[derive(Clone, Copy)]
pub enum Fault {
    Refuse(u16),
    Ignore,
}

#[derive(Default)]
pub struct Server {
    store: Mutex<Store>,
    /// Each with the verb and the plural that it applies to.
    faults: Mutex<Vec<(String, String, Fault)>>,
    requests: Mutex<Vec<Request>>,
    scripted: Mutex<Vec<Scripted>>,
}

/// A fixed answer to one method and path, for what the store does not know: discovery and admission.
#[derive(Clone)]
pub struct Scripted {
    /// Such as `GET /apis`.
    pub request: String,
    pub code: u16,
    pub warnings: Vec<String>,
    pub body: Value,
}

impl IntoResponse for Scripted {
    fn into_response(self) -> Response {
        let code = StatusCode::from_u16(self.code).expect("an HTTP status");
        let header = |text: &String| ("warning", format!("299 - {text:?}"));
        let warnings: Vec<_> = self.warnings.iter().map(header).collect();
        (code, AppendHeaders(warnings), Json(self.body)).into_response()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no test has panicked under the lock")
}

impl Server {
    pub fn serve(self: Arc<Self>, listener: std::net::TcpListener) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        runtime.block_on(async {
            let routes = Router::new().fallback(handle).with_state(self);
            axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await
        })
    }

    pub fn store(&self) -> MutexGuard<'_, Store> {
        lock(&self.store)
    }

    pub fn requests(&self) -> Vec<Request> {
        lock(&self.requests).clone()
    }

    pub fn add_fault(&self, verb: &str, plural: &str, fault: Fault) {
        lock(&self.faults).push((verb.to_owned(), plural.to_owned(), fault));
        self.store().changed.send_replace(());
    }

    pub fn script(&self, answer: Scripted) {
        lock(&self.scripted).push(answer);
    }

    pub fn clear_faults(&self) {
        lock(&self.faults).clear();
    }

    fn fault_for(&self, request: &Request) -> Option<Fault> {
        let fits = |pattern: &str, actual: &str| pattern == "*" || pattern == actual;
        lock(&self.faults)
            .iter()
            .find(|(verb, plural, _)| fits(verb, request.verb) && fits(plural, &request.plural))
            .map(|(.., fault)| *fault)
    }
}

async fn handle(State(server): State<Arc<Server>>, head: Parts, body: Bytes) -> Response {
    let line = format!("{} {}", head.method, head.uri.path());
    let request = Request::parse(head, &body);
    lock(&server.requests).push(request.clone());
    if let Some(answer) = lock(&server.scripted)
        .iter()
        .rfind(|one| one.request == line)
    {
        return answer.clone().into_response();
    }
    let answer = match server.fault_for(&request) {
        Some(Fault::Ignore) => pending().await,
        Some(Fault::Refuse(code)) => Err(StatusCode::from_u16(code).expect("an HTTP status")),
        None if request.verb == "watch" => return Watch::new(server, request).into_response(),
        None => server.store().answer(&request),
    };
    match answer {
        Ok(object) => Json(object).into_response(),
        Err(code) => {
            let reason = code.canonical_reason().unwrap_or_default().replace(' ', "");
            let message = format!("{} {}: {reason}", request.verb, request.plural);
            let status = json!({"kind": "Status", "status": "Failure", "code": code.as_u16(), "reason": reason, "message": message});
            (code, Json(status)).into_response()
        }
    }
}

struct Watch {
    server: Arc<Server>,
    request: Request,
    /// How much of the history has been sent.
    version: usize,
    ends: Instant,
}

impl Watch {
    fn new(server: Arc<Server>, request: Request) -> Self {
        let seconds = request.number("timeoutSeconds").unwrap_or(3600);
        Self {
            server,
            version: request.number("resourceVersion").unwrap_or(0),
            ends: Instant::now() + Duration::from_secs(seconds as u64),
            request,
        }
    }

    /// The next events, one a line. `None` ends the watch.
    async fn next_lines(&mut self) -> Option<String> {
        let mut changed = self.server.store().changed.subscribe();
        loop {
            match self.server.fault_for(&self.request) {
                Some(Fault::Ignore) => pending::<()>().await,
                Some(Fault::Refuse(_)) => return None,
                None => {}
            }
            let lines = self.unsent_lines();
            if !lines.is_empty() {
                return Some(lines);
            }
            timeout_at(self.ends, changed.changed()).await.ok()?.ok()?;
        }
    }

    fn unsent_lines(&mut self) -> String {
        let store = self.server.store();
        let unsent = &store.history[self.version..];
        self.version = store.history.len();
        unsent
            .iter()
            .filter(|(plural, event)| {
                *plural == self.request.plural && self.request.selects(&event["object"])
            })
            .map(|(_, event)| event.to_string() + "\n")
            .collect()
    }
}

impl IntoResponse for Watch {
    fn into_response(self) -> Response {
        let chunks = futures::stream::unfold(self, async |mut watch| {
            let lines = watch.next_lines().await?;
            Some((Ok::<_, Infallible>(lines), watch))
        });
        Body::from_stream(chunks).into_response()
    }
}
