//! Digests, and the hashing that checks them.

use std::fmt;

use serde::Deserialize;
use sha2::{Digest as _, Sha256, Sha512};

use crate::Error;

/// Well formed, and so safe in a URL or a path.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Digest(String);

impl TryFrom<String> for Digest {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        let is_hex = |digits: &str| {
            digits
                .bytes()
                .all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'))
        };
        match text.split_once(':') {
            Some(("sha256", digits)) if digits.len() == 64 && is_hex(digits) => Ok(Self(text)),
            Some(("sha512", digits)) if digits.len() == 128 && is_hex(digits) => Ok(Self(text)),
            _ => Err(Error::invalid(format!(
                "{text:.140} is not a SHA-256 or SHA-512 digest"
            ))),
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        let mut hasher = Hasher::sha256();
        hasher.update(bytes);
        hasher.finish()
    }

    /// A hasher of the same algorithm.
    pub fn hasher(&self) -> Hasher {
        if self.0.starts_with("sha512:") {
            Hasher::Sha512(Sha512::new())
        } else {
            Hasher::sha256()
        }
    }

    pub fn hex(&self) -> &str {
        self.0.split_once(':').unwrap_or_default().1
    }

    pub fn check(&self, bytes: &[u8]) -> Result<(), Error> {
        let mut hasher = self.hasher();
        hasher.update(bytes);
        self.check_hashed(hasher)
    }

    pub fn check_hashed(&self, hasher: Hasher) -> Result<(), Error> {
        let found = hasher.finish();
        if found == *self {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "it is damaged: its digest is {found}, not {self}"
        )))
    }
}

pub(crate) enum Hasher {
    Sha256(Sha256),
    Sha512(Sha512),
}

impl Hasher {
    pub fn sha256() -> Self {
        Self::Sha256(Sha256::new())
    }

    pub fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha256(hash) => hash.update(bytes),
            Self::Sha512(hash) => hash.update(bytes),
        }
    }

    pub fn finish(self) -> Digest {
        Digest(match self {
            Self::Sha256(hash) => format!("sha256:{}", hex::encode(hash.finalize())),
            Self::Sha512(hash) => format!("sha512:{}", hex::encode(hash.finalize())),
        })
    }
}
