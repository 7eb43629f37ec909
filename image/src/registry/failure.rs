//! What a failed request means. Of an answer, only the status and the registry's error code are passed on.

use std::{
    io::{self, Read},
    time::Duration,
};

use serde_json::Value;
use ureq::http::Uri;

use super::{
    guard::origin,
    http::{Response, header_text},
};
use crate::{Error, ErrorKind};

const MAX_ERROR_BYTES: u64 = 16 << 10;
const MAX_RETRY_AFTER: Duration = Duration::from_hours(6);

pub(super) fn of_response(url: &Uri, response: Response) -> Error {
    let status = response.status();
    let (kind, meaning) = match status.as_u16() {
        401 | 403 => (ErrorKind::Denied, "denies access"),
        404 => (ErrorKind::NotFound, "does not have it"),
        429 => (ErrorKind::Unavailable, "limits the rate of requests"),
        408 | 500.. => (ErrorKind::Unavailable, "is failing"),
        _ => (ErrorKind::Invalid, "does not answer as a registry"),
    };
    let retry_after = retry_after(&response);
    let code = error_code(response).map_or_else(String::new, |code| format!(", {code}"));
    let message = format!("{} {meaning} (HTTP {}{code})", origin(url), status.as_u16());
    Error {
        retry_after,
        ..Error::new(kind, message)
    }
}

pub(super) fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = header_text(response, "retry-after")?.trim().parse().ok()?;
    Some(Duration::from_secs(seconds).min(MAX_RETRY_AFTER))
}

/// Such as `MANIFEST_UNKNOWN`.
fn error_code(response: Response) -> Option<String> {
    let body = response.into_body().into_reader().take(MAX_ERROR_BYTES);
    let answer: Value = serde_json::from_reader(body).ok()?;
    let code = answer.pointer("/errors/0/code")?.as_str()?;
    let is_code = code.len() <= 40 && code.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    is_code.then(|| code.to_owned())
}

pub(super) fn of_connection(url: &Uri, error: ureq::Error) -> Error {
    let error = match error.into_io().downcast::<Error>() {
        Ok(refusal) => return refusal,
        Err(error) => error,
    };
    let origin = origin(url);
    match tls_error(&error) {
        Some(rustls::Error::InvalidCertificate(why)) => Error::new(
            ErrorKind::Forbidden,
            format!("the certificate of {origin} is not trusted: {why}"),
        ),
        Some(rustls::Error::InvalidMessage(_)) => Error::new(
            ErrorKind::Forbidden,
            format!("{origin} does not speak TLS, and plain HTTP is not allowed for it"),
        ),
        _ => Error::new(
            ErrorKind::Unavailable,
            format!("cannot reach {origin}: {error}"),
        ),
    }
}

fn tls_error(error: &io::Error) -> Option<&rustls::Error> {
    let inner = error.get_ref()?;
    match inner.downcast_ref() {
        Some(ureq::Error::Rustls(tls)) => Some(tls),
        _ => inner.downcast_ref(),
    }
}

/// A body whose breaking off is the network's fault, and not the image's.
pub(super) struct Received(ureq::BodyReader<'static>);

impl Received {
    pub fn of(response: Response) -> Self {
        Self(response.into_body().into_reader())
    }
}

impl Read for Received {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| {
            let message = format!("the download broke off: {error}");
            Error::new(ErrorKind::Unavailable, message).into()
        })
    }
}
