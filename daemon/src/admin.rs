//! The plain HTTP port: `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use tokio::net::TcpListener;

use crate::metrics::Scrape;

/// What a program shows of itself.
pub trait Observed: Send + Sync + 'static {
    /// What the program is still waiting for. It is ready when there is nothing.
    fn waiting_for(&self) -> Vec<String>;
    fn measure(&self, scrape: &mut Scrape);
}

pub async fn serve(listener: TcpListener, program: Arc<dyn Observed>) {
    let routes = Router::new()
        .route("/healthz", get(alive))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics));
    if let Err(error) = axum::serve(listener, routes.with_state(program)).await {
        tracing::error!(%error, "serving metrics");
    }
}

async fn alive(State(program): State<Arc<dyn Observed>>) -> &'static str {
    // Asking takes the program's locks, so a deadlock shows as a timeout.
    program.waiting_for();
    "alive\n"
}

async fn ready(State(program): State<Arc<dyn Observed>>) -> (StatusCode, String) {
    match program.waiting_for().as_slice() {
        [] => (StatusCode::OK, "ready\n".to_owned()),
        missing => (
            StatusCode::SERVICE_UNAVAILABLE,
            format!("waiting for {}\n", missing.join(", ")),
        ),
    }
}

async fn metrics(State(program): State<Arc<dyn Observed>>) -> impl IntoResponse {
    let mut scrape = Scrape::default();
    program.measure(&mut scrape);
    let text = scrape
        .encode()
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()));
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)
}
