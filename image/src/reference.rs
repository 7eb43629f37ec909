//! An image's name, checked so that its parts are safe in a URL.

use rocm_contract::image::Image;

use crate::{Error, digest::Digest};

const MAX_NAME_BYTES: usize = 1024;

pub(crate) struct Reference {
    pub registry: String,
    pub repository: String,
    /// The digest if there is one, or else the tag.
    pub version: String,
    pub digest: Option<Digest>,
}

/// The `HOST[:PORT]` of the registry that an image's name points to.
pub fn registry_of(image: &str) -> Result<String, Error> {
    Ok(Reference::parse(image)?.registry)
}

impl Reference {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let malformed =
            |why: &str| Error::invalid(format!("{text:.200} is not an image's name: {why}"));
        if text.len() > MAX_NAME_BYTES {
            return Err(malformed("it is too long"));
        }
        if text.contains("://") {
            return Err(malformed("leave out the scheme"));
        }
        let image = Image::parse(text);
        let (registry, repository) = image.repository.split_once('/').unwrap_or_default();
        if !is_host(registry) {
            return Err(malformed("the registry is not HOST or HOST:PORT"));
        }
        if !is_repository(repository) {
            return Err(malformed(
                "a repository has lower-case letters and digits, joined by . _ - or /",
            ));
        }
        if !image.tag.as_deref().is_none_or(is_tag) {
            return Err(malformed("a tag has up to 128 letters, digits and . _ -"));
        }
        let digest = image.digest.clone().map(Digest::try_from).transpose()?;
        Ok(Self {
            registry: registry.to_owned(),
            repository: repository.to_owned(),
            version: image.digest.or(image.tag).unwrap_or_default(),
            digest,
        })
    }
}

pub(crate) fn is_host(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".-:[]".contains(c);
    let (name, port) = match text.rsplit_once(':') {
        Some((name, port)) if !text.ends_with(']') => (name, Some(port)),
        _ => (text, None),
    };
    !name.is_empty()
        && name.chars().all(is_allowed)
        && port.is_none_or(|port| port.parse::<u16>().is_ok())
}

pub(crate) fn is_repository(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.split('/').all(|part| {
        part.starts_with(is_plain) && part.chars().all(|c| is_plain(c) || "._-".contains(c))
    })
}

fn is_tag(text: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.len() <= 128
        && text.starts_with(is_word)
        && text.chars().all(|c| is_word(c) || ".-".contains(c))
}
