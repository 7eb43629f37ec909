//! The admission webhooks' HTTPS server.

mod certificates;
mod claims;
mod nodes;
mod pods;
mod reply;
mod reviews;
pub mod test;

use std::{
    net::SocketAddr,
    sync::{Arc, atomic::Ordering},
};

use axum::{
    Router,
    extract::{DefaultBodyLimit, Request, State},
    middleware::{self, Next},
    response::Response,
    routing::post,
};
use axum_server::{accept::NoDelayAcceptor, tls_rustls::RustlsAcceptor};
use tracing::Instrument;

use self::certificates::Certificates;
use crate::context::Context;

/// An update carries two copies of a pod, each of at most the API server's 3 MiB.
const MAX_BODY: usize = 7 << 20;

pub async fn serve(context: Arc<Context>, address: SocketAddr) {
    if let Err(error) = listen(context, address).await {
        tracing::error!(%error, %address, "serving the webhook");
    }
}

async fn listen(context: Arc<Context>, address: SocketAddr) -> std::io::Result<()> {
    let routes = Router::new()
        .route("/pods", post(pods::steer))
        .route("/pods/final", post(pods::confirm))
        .route("/pods/claims", post(claims::mark))
        .route("/reservations", post(claims::reserve))
        .route("/bindings", post(pods::bind))
        .route("/nodes", post(nodes::restore_labels))
        .route("/reviews", post(reviews::stamp))
        .route("/test", post(test::answer))
        .route_layer(middleware::from_fn_with_state(context.clone(), observe))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .with_state(context.clone());
    let mut certificates = Certificates::new(&context);
    let tls = certificates.first().await;

    let listener = rocm_daemon::listen::bind(address)?;
    tracing::info!(address = %listener.local_addr()?, "serving the webhook");
    let acceptor = RustlsAcceptor::new(tls.clone()).acceptor(NoDelayAcceptor);
    let server = axum_server::from_tcp(listener)?.acceptor(acceptor);
    context.serves_webhook.store(true, Ordering::Relaxed);
    tokio::select! {
        outcome = server.serve(routes.into_make_service()) => outcome,
        () = certificates.keep_renewing(&tls) => Ok(()),
    }
}

/// Gives each request a span, and times it. Only known paths come here, so the label has few values.
async fn observe(State(context): State<Arc<Context>>, request: Request, next: Next) -> Response {
    let path = request.uri().path();
    let _timer = context.instruments.admission_latency.start(&[path]);
    let span = tracing::info_span!("admission", path);
    next.run(request).instrument(span).await
}
