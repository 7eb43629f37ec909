//! Looks names up under the guard. The addresses that were checked are the ones that are called.

use std::net::ToSocketAddrs;

use ureq::{
    config::Config,
    http::Uri,
    unversioned::{
        resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver},
        transport::NextTimeout,
    },
};

use super::guard::{Guard, literal_address};
use crate::Error;

#[derive(Debug)]
pub(super) struct GuardedResolver(pub Guard);

impl Resolver for GuardedResolver {
    fn resolve(
        &self,
        url: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let is_proxy = config.proxy().is_some_and(|proxy| proxy.uri() == url);
        if is_proxy || !self.0.is_limited(url) {
            return DefaultResolver::default().resolve(url, config, timeout);
        }
        let absolute: Uri = format!("https://{}", absolute_name(url))
            .parse()
            .map_err(|_| ureq::Error::HostNotFound)?;
        let answers = DefaultResolver::default().resolve(&absolute, config, timeout)?;
        for answer in &answers {
            let verdict = self.0.check_answer(url, answer.ip());
            verdict.map_err(|refusal| ureq::Error::Io(refusal.into()))?;
        }
        Ok(answers)
    }
}

/// A proxy does its own looking up, and may know names that we cannot find. Those that we can are checked.
pub(super) fn check_before_proxy(guard: &Guard, url: &Uri) -> Result<(), Error> {
    if !guard.is_limited(url) {
        return Ok(());
    }
    let mut answers = absolute_name(url).to_socket_addrs().unwrap_or_default();
    answers.try_for_each(|answer| guard.check_answer(url, answer.ip()))
}

/// With a final dot, or else a pod's search path would turn `SERVICE.NAMESPACE` into a service of the cluster.
fn absolute_name(url: &Uri) -> String {
    let host = url.host().unwrap_or_default().trim_end_matches('.');
    let dot = if literal_address(url).is_some() {
        ""
    } else {
        "."
    };
    format!("{host}{dot}:{}", url.port_u16().unwrap_or(443))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Addresses;

    #[test]
    fn an_answer_that_the_guard_refuses_is_never_given_out() {
        let url = "https://127.0.0.1:5000/v2/".parse().unwrap();
        for (addresses, is_given) in [(Addresses::Any, true), (Addresses::default(), false)] {
            let guard = Guard {
                addresses,
                named: Vec::new(),
            };
            assert_eq!(check_before_proxy(&guard, &url).is_ok(), is_given);
            let config = Config::builder().proxy(None).build();
            let answers = GuardedResolver(guard).resolve(&url, &config, NextTimeout::default());
            assert_eq!(answers.is_ok(), is_given);
        }
    }

    #[test]
    fn the_search_path_is_not_used() {
        let url = "https://kubernetes.default/".parse().unwrap();
        assert_eq!(absolute_name(&url), "kubernetes.default.:443");
    }
}
