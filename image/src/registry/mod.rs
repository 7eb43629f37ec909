//! Finds an image in its registry or a mirror of it.

mod auth;
mod download;
mod failure;
mod guard;
mod http;
mod lookup;
mod repository;

use std::cell::RefCell;

use self::{guard::Guard, http::Http, repository::Repository};
use crate::{
    Error, ErrorKind, Keyring, RegistrySettings, Settings,
    digest::Digest,
    reference::{Reference, is_host, is_repository},
};

pub(crate) struct Registries {
    named: Vec<RegistrySettings>,
    /// For the registries that an administrator has named, which may lead to one another.
    for_named: Http,
    /// For the rest, which get no exemption even by way of a redirect.
    for_others: Http,
}

/// A registry or a mirror, and the repository's name there.
struct Place {
    host: String,
    repository: String,
}

impl Registries {
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let mut named = settings.registries.clone();
        for registry in &mut named {
            check_and_fold_case(registry)?;
        }
        let origins = hosts(&named)
            .map(|host| Ok(guard::origin(&http::parse_url(&base_url(&named, host))?)))
            .collect::<Result<_, Error>>()?;
        let roots = http::roots(&settings.extra_roots_pem)?;
        let guard = |named| Guard {
            addresses: settings.addresses.clone(),
            named,
        };
        Ok(Self {
            named,
            for_named: Http::new(settings, roots.clone(), guard(origins)),
            for_others: Http::new(settings, roots, guard(Vec::new())),
        })
    }

    /// The first place that gives the image to `keys`, and the image's digest.
    pub fn find(
        &self,
        reference: &Reference,
        keys: &Keyring,
    ) -> Result<(Repository<'_>, Digest), Error> {
        let mut failures = Vec::new();
        for place in self.places(reference) {
            match self.find_at(&place, reference, keys) {
                Ok(found) => return Ok(found),
                Err(error) => failures.push(error),
            }
        }
        Err(summary(&failures))
    }

    fn places(&self, reference: &Reference) -> Vec<Place> {
        let mirrors = self
            .named
            .iter()
            .filter(|registry| registry.host == reference.registry)
            .flat_map(|registry| &registry.mirrors);
        let place = |prefix: &String| {
            let name = format!("{prefix}/{}", reference.repository);
            let (host, repository) = name.split_once('/').unwrap_or_default();
            Place {
                host: host.to_owned(),
                repository: repository.to_owned(),
            }
        };
        mirrors.chain([&reference.registry]).map(place).collect()
    }

    /// Tries each login for the place, and then none: a stale login must not hide a public image.
    fn find_at(
        &self,
        place: &Place,
        reference: &Reference,
        keys: &Keyring,
    ) -> Result<(Repository<'_>, Digest), Error> {
        let is_named = hosts(&self.named).any(|host| host == place.host);
        let attempt = |login| {
            let repository = Repository {
                http: if is_named {
                    &self.for_named
                } else {
                    &self.for_others
                },
                registry: reference.registry.clone(),
                base_url: base_url(&self.named, &place.host),
                name: place.repository.clone(),
                login,
                authorization: RefCell::default(),
            };
            let digest = repository.resolve(reference)?;
            Ok((repository, digest))
        };
        let mut refusal = None;
        for login in keys.logins(&place.host, &place.repository)? {
            match attempt(Some(login)) {
                Err(
                    error @ Error {
                        kind: ErrorKind::Denied | ErrorKind::NotFound,
                        ..
                    },
                ) => {
                    refusal = Some(error);
                }
                outcome => return outcome,
            }
        }
        attempt(None).map_err(|error| match refusal {
            Some(refusal) => refusal,
            None if error.kind == ErrorKind::Denied => {
                let message = format!("{error}, and no login for {} was given", place.host);
                Error::new(error.kind, message)
            }
            None => error,
        })
    }
}

fn check_and_fold_case(registry: &mut RegistrySettings) -> Result<(), Error> {
    let malformed = |text: &str, form: &str| {
        Error::invalid(format!("the registry {text} is not of the form {form}"))
    };
    registry.host = registry.host.trim().to_ascii_lowercase();
    if !is_host(&registry.host) {
        return Err(malformed(&registry.host, "HOST[:PORT]"));
    }
    for mirror in &mut registry.mirrors {
        *mirror = mirror.trim().trim_end_matches('/').to_ascii_lowercase();
        let is_well_formed = match mirror.split_once('/') {
            Some((host, prefix)) => is_host(host) && is_repository(prefix),
            None => is_host(mirror),
        };
        if !is_well_formed {
            return Err(malformed(mirror, "HOST[:PORT][/PREFIX]"));
        }
    }
    Ok(())
}

/// Those of the named registries and of their mirrors.
fn hosts(named: &[RegistrySettings]) -> impl Iterator<Item = &str> {
    named
        .iter()
        .flat_map(|registry| registry.mirrors.iter().chain([&registry.host]))
        .filter_map(|name| name.split('/').next())
}

fn base_url(named: &[RegistrySettings], host: &str) -> String {
    let is_plain = |registry: &RegistrySettings| registry.host == host && registry.plain_http;
    let scheme = if named.iter().any(is_plain) {
        "http"
    } else {
        "https"
    };
    match host {
        "docker.io" => format!("{scheme}://registry-1.docker.io"),
        _ => format!("{scheme}://{host}"),
    }
}

/// The registry's own verdict, which comes last, unless a mirror may yet come back.
fn summary(failures: &[Error]) -> Error {
    let messages: Vec<&str> = failures.iter().map(|error| &*error.message).collect();
    let passing = failures
        .iter()
        .find(|error| error.kind == ErrorKind::Unavailable);
    let deciding = passing.or(failures.last());
    Error {
        retry_after: deciding.and_then(|error| error.retry_after),
        ..Error::new(
            deciding.map_or(ErrorKind::NotFound, |error| error.kind),
            messages.join("; "),
        )
    }
}
