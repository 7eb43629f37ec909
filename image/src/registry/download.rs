//! A layer's bytes. One layer can take 20 GB, so a download that breaks off goes on where it stopped.

use std::io::{self, Read};

use ureq::http::StatusCode;

use super::{failure::Received, repository::Repository};
use crate::{Error, digest::Digest, manifest::Descriptor};

const MAX_RESUMPTIONS: usize = 16;

pub(super) struct Download<'a> {
    repository: &'a Repository<'a>,
    digest: Digest,
    body: Received,
    received: u64,
    /// Where the present response began.
    resumed_at: u64,
    resumptions: usize,
}

impl<'a> Download<'a> {
    pub fn start(repository: &'a Repository<'a>, layer: &Descriptor) -> Result<Self, Error> {
        Ok(Self {
            repository,
            digest: layer.digest.clone(),
            body: Received::of(repository.layer_from(&layer.digest, 0)?),
            received: 0,
            resumed_at: 0,
            resumptions: 0,
        })
    }

    /// Gives back `cause` if the last attempt got nowhere, or if the registry serves no ranges.
    fn resume(&mut self, cause: io::Error) -> io::Result<()> {
        if self.received == self.resumed_at || self.resumptions == MAX_RESUMPTIONS {
            return Err(cause);
        }
        let response = self.repository.layer_from(&self.digest, self.received)?;
        if response.status() != StatusCode::PARTIAL_CONTENT {
            return Err(cause);
        }
        self.body = Received::of(response);
        self.resumed_at = self.received;
        self.resumptions += 1;
        Ok(())
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.body.read(buffer) {
                Ok(count) => {
                    self.received += count as u64;
                    return Ok(count);
                }
                Err(cause) => self.resume(cause)?,
            }
        }
    }
}
