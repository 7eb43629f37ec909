//! Why an image could not be read.

use std::{io, time::Duration};

/// Registries and images supply parts of a message.
const MAX_MESSAGE_CHARS: usize = 700;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The registry is down, slow or busy. Only this kind passes by itself.
    Unavailable,
    /// The registry took none of the credentials.
    Denied,
    NotFound,
    /// The address may not be called, or its certificate is not trusted.
    Forbidden,
    /// A name or a setting is malformed, or the image is damaged.
    Invalid,
    TooLarge,
    Cancelled,
}

/// The message is one bounded line, and holds no credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// How long the registry asked to be left alone.
    pub retry_after: Option<Duration>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl AsRef<str>) -> Self {
        Self {
            kind,
            message: printable(message.as_ref(), MAX_MESSAGE_CHARS),
            retry_after: None,
        }
    }

    pub(crate) fn invalid(message: impl AsRef<str>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn too_large(message: impl AsRef<str>) -> Self {
        Self::new(ErrorKind::TooLarge, message)
    }

    /// The same error, after what was being done.
    pub(crate) fn during(self, action: impl AsRef<str>) -> Self {
        Self {
            retry_after: self.retry_after,
            ..Self::new(self.kind, format!("{}: {}", action.as_ref(), self.message))
        }
    }
}

/// An error passes whole through the decoders between a blob and its files. Any other is the decoders' own.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error
            .downcast()
            .unwrap_or_else(|other| Self::invalid(format!("it is damaged: {other}")))
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Text from outside, cut to a length, with nothing that a terminal would obey.
pub(crate) fn printable(text: &str, max_chars: usize) -> String {
    let start: String = text.chars().take(max_chars).collect();
    rocm_contract::text::one_line(&start)
}
