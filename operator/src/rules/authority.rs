//! The webhook's certificate authorities, and when each is made, used and dropped.
//!
//! The next authority is made when the last has a third of its life left, and first signs when that is a sixth. So
//! the API server trusts it long before any replica shows a certificate of its making.

use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

/// Allows for an API server whose clock is behind.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(1);

/// What the Secret holds: the authorities that are trusted, oldest first.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Authorities(Vec<Authority>);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Authority {
    certificate: String,
    key: String,
    made_at: Timestamp,
    expires_at: Timestamp,
}

impl Authorities {
    /// The same, less those that have expired, and with a new one if it is time.
    pub fn rotated(&self, lifetime: SignedDuration, now: Timestamp) -> Result<Self, rcgen::Error> {
        let mut live: Vec<Authority> = self
            .0
            .iter()
            .filter(|authority| now < authority.expires_at)
            .cloned()
            .collect();
        if live
            .last()
            .is_none_or(|newest| newest.has_less_left_than(3, now))
        {
            let key = KeyPair::generate()?;
            let mut new = Authority {
                certificate: String::new(),
                key: key.serialize_pem(),
                made_at: now,
                expires_at: now + lifetime,
            };
            new.certificate = new.parameters().self_signed(&key)?.pem();
            live.push(new);
        }
        Ok(Self(live))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bundle(&self) -> String {
        self.0
            .iter()
            .map(|authority| authority.certificate.as_str())
            .collect()
    }

    pub fn signer(&self, now: Timestamp) -> Option<&Authority> {
        self.0
            .iter()
            .find(|authority| !authority.has_less_left_than(6, now))
            .or(self.0.last())
    }
}

impl Authority {
    pub fn lifetime(&self) -> SignedDuration {
        self.made_at.duration_until(self.expires_at)
    }

    fn has_less_left_than(&self, fraction: i32, now: Timestamp) -> bool {
        now.duration_until(self.expires_at) < self.lifetime() / fraction
    }

    fn dated(&self, mut parameters: CertificateParams, name: String) -> CertificateParams {
        let date = |at: Timestamp| {
            OffsetDateTime::from_unix_timestamp(at.as_second())
                .unwrap_or(OffsetDateTime::UNIX_EPOCH)
        };
        (parameters.not_before, parameters.not_after) =
            (date(self.made_at - CLOCK_SKEW), date(self.expires_at));
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters
    }

    fn parameters(&self) -> CertificateParams {
        let mut parameters = self.dated(
            CertificateParams::default(),
            format!("rocm-contract {}", self.made_at.as_second()),
        );
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        parameters
    }

    /// A server's certificate and key, as PEM. The key never leaves the replica that asked for it.
    pub fn issue(&self, dns_name: &str) -> Result<(String, String), rcgen::Error> {
        let mut parameters = self.dated(
            CertificateParams::new([dns_name.to_owned()])?,
            "rocm-operator".to_owned(),
        );
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate()?;
        let certificate = parameters.signed_by(
            &key,
            &Issuer::new(self.parameters(), KeyPair::from_pem(&self.key)?),
        )?;
        Ok((certificate.pem(), key.serialize_pem()))
    }
}
