//! Tool output from a file, a pipe or a program.

use std::io::{self, Read};

use super::{
    error::{MAX_BYTES, ParseError},
    reading::Reading,
    split::parse,
};

/// What one file or program gave.
pub struct Output {
    pub origin: String,
    pub readings: Vec<Reading>,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Parse(#[from] ParseError),
}

impl Output {
    pub fn read(origin: &str, input: impl Read) -> Result<Self, ReadError> {
        Ok(Self {
            origin: origin.to_owned(),
            readings: parse(&text_of(input)?)?,
        })
    }
}

/// A byte order mark decides the encoding, as PowerShell saves UTF-16.
pub(super) fn text_of(input: impl Read) -> Result<String, ReadError> {
    let mut bytes = Vec::new();
    input.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_BYTES {
        return Err(ParseError::TooLarge.into());
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
