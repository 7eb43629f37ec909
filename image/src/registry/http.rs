//! One request, with its redirects. Every hop passes the guard, and only the first origin sees a credential.

use std::{sync::Arc, thread, time::Duration};

use ureq::{
    Agent, Body,
    http::{self, Method, StatusCode, Uri, header},
    tls::{Certificate, PemItem, RootCerts, TlsConfig},
    unversioned::transport::DefaultConnector,
};

use super::{
    failure,
    guard::{Guard, origin},
    lookup::{GuardedResolver, check_before_proxy},
};
use crate::{Error, Settings};

const MAX_REDIRECTS: usize = 5;
/// A busy registry is waited for this often and this long. After that, waiting is the caller's business.
const MAX_WAITS: usize = 2;
const MAX_WAIT: Duration = Duration::from_secs(5);

pub(super) type Response = http::Response<Body>;

pub(super) struct Http {
    agent: Agent,
    guard: Guard,
    silence: Duration,
}

#[derive(Clone, Default)]
pub(super) struct Request<'a> {
    pub method: Method,
    pub url: String,
    pub accept: Option<&'a str>,
    pub authorization: Option<String>,
    /// The body of a POST. It holds a credential.
    pub form: Option<String>,
    /// For a layer, the first byte that is wanted. Only a layer may take long.
    pub layer_from: Option<u64>,
}

/// The system's certificates and the administrator's.
pub(super) fn roots(extra_pem: &str) -> Result<RootCerts, Error> {
    let certificate = |item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    };
    let mut roots: Vec<Certificate> = ureq::tls::parse_pem(extra_pem.as_bytes())
        .map_while(|item| item.is_ok().then_some(item))
        .filter_map(certificate)
        .collect();
    if roots.is_empty() && !extra_pem.trim().is_empty() {
        return Err(Error::invalid(
            "the registries' certificate authority is not a certificate in PEM format",
        ));
    }
    let system = rustls_native_certs::load_native_certs().certs;
    roots.extend(
        system
            .iter()
            .map(|der| Certificate::from_der(der).to_owned()),
    );
    Ok(RootCerts::Specific(Arc::new(roots)))
}

impl Http {
    pub fn new(settings: &Settings, roots: RootCerts, guard: Guard) -> Self {
        let silence = settings.limits.silence;
        #[allow(
            deprecated,
            reason = "ring is the only provider that the programs link"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(roots)
            .unversioned_rustls_crypto_provider(Arc::new(provider))
            .build();
        let config = Agent::config_builder()
            .tls_config(tls)
            .proxy(settings.proxy.clone())
            .user_agent(concat!("rocm-contract/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(Some(silence))
            .timeout_connect(Some(silence))
            .timeout_send_request(Some(silence))
            .timeout_recv_response(Some(silence))
            .timeout_per_read(Some(silence))
            .timeout_per_write(Some(silence))
            .build();
        let resolver = GuardedResolver(guard.clone());
        Self {
            agent: Agent::with_parts(config, DefaultConnector::new(), resolver),
            guard,
            silence,
        }
    }

    /// A success, or a 401 from the origin that was asked. Any other answer is an error.
    pub fn send(&self, request: &Request) -> Result<Response, Error> {
        let mut url = parse_url(&request.url)?;
        let first_origin = origin(&url);
        for _ in 0..=MAX_REDIRECTS {
            let is_first_origin = origin(&url) == first_origin;
            let response = self.send_patiently(request, &url, is_first_origin)?;
            let status = response.status();
            if status.is_success() || (status == StatusCode::UNAUTHORIZED && is_first_origin) {
                return Ok(response);
            }
            match header_text(&response, header::LOCATION.as_str()) {
                Some(location) if status.is_redirection() => url = follow(&url, location)?,
                _ => return Err(failure::of_response(&url, response)),
            }
        }
        Err(Error::invalid(format!(
            "{first_origin} redirects more than {MAX_REDIRECTS} times"
        )))
    }

    fn send_patiently(
        &self,
        request: &Request,
        url: &Uri,
        with_credentials: bool,
    ) -> Result<Response, Error> {
        for _ in 0..MAX_WAITS {
            let response = self.send_once(request, url, with_credentials)?;
            let wait = failure::retry_after(&response).unwrap_or(Duration::from_secs(1));
            if response.status() != StatusCode::TOO_MANY_REQUESTS || wait > MAX_WAIT {
                return Ok(response);
            }
            thread::sleep(wait);
        }
        self.send_once(request, url, with_credentials)
    }

    fn send_once(
        &self,
        request: &Request,
        url: &Uri,
        with_credentials: bool,
    ) -> Result<Response, Error> {
        self.guard.check_url(url)?;
        let proxy = self.agent.config().proxy();
        if proxy.is_some_and(|proxy| !proxy.is_no_proxy(url)) {
            check_before_proxy(&self.guard, url)?;
        }
        let mut builder = http::Request::builder().method(&request.method).uri(url);
        if let Some(accept) = request.accept {
            builder = builder.header(header::ACCEPT, accept);
        }
        if let Some(from @ 1..) = request.layer_from {
            builder = builder.header(header::RANGE, format!("bytes={from}-"));
        }
        if let Some(authorization) = request.authorization.as_ref().filter(|_| with_credentials) {
            builder = builder.header(header::AUTHORIZATION, authorization);
        }
        let sent = match request.form.as_deref().filter(|_| with_credentials) {
            Some(form) => {
                builder = builder.header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
                self.run(request, builder.body(form))
            }
            None => self.run(request, builder.body(())),
        };
        sent.map_err(|error| failure::of_connection(url, error))
    }

    fn run(
        &self,
        request: &Request,
        built: http::Result<http::Request<impl ureq::AsSendBody>>,
    ) -> Result<Response, ureq::Error> {
        let for_body = request.layer_from.is_none().then_some(self.silence * 2);
        let configured = self.agent.configure_request(built?);
        self.agent
            .run(configured.timeout_recv_body(for_body).build())
    }
}

pub(super) fn header_text<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// The error leaves the text out, since a signed URL is a credential.
pub(super) fn parse_url(text: &str) -> Result<Uri, Error> {
    let is_plain = |url: &Uri| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.authority().is_some_and(|at| !at.as_str().contains('@'))
    };
    let url = text.parse().ok().filter(is_plain);
    url.ok_or_else(|| Error::invalid("the registry's address, or one that it gave, is malformed"))
}

fn follow(from: &Uri, location: &str) -> Result<Uri, Error> {
    let scheme = from.scheme_str().unwrap_or_default();
    let authority = from.authority().map_or("", |authority| authority.as_str());
    if location.starts_with("//") {
        parse_url(&format!("{scheme}:{location}"))
    } else if location.starts_with('/') {
        parse_url(&format!("{scheme}://{authority}{location}"))
    } else {
        parse_url(location)
    }
}
