//! Which addresses may be called. Whoever names an image chooses its registry, and so its redirects and token service.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ureq::http::Uri;

use crate::{Addresses, Error, ErrorKind, Network};

/// The metadata services of Alibaba, Azure, Oracle, AWS and Google that are not link-local.
const METADATA: [IpAddr; 6] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V4(Ipv4Addr::new(192, 0, 0, 192)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];
const INNER_SUFFIXES: [&str; 4] = [".localhost", ".svc", ".cluster.local", ".google.internal"];

#[derive(Clone, Debug)]
pub(super) struct Guard {
    pub addresses: Addresses,
    /// The origins that an administrator has named, such as `https://registry.example:443`.
    pub named: Vec<String>,
}

/// The scheme, host and port, with nothing left to a default.
pub(super) fn origin(url: &Uri) -> String {
    let scheme = url.scheme_str().unwrap_or_default();
    let default_port = if scheme == "http" { 80 } else { 443 };
    let port = url.port_u16().unwrap_or(default_port);
    format!("{scheme}://{}:{port}", host(url))
}

fn host(url: &Uri) -> String {
    let host = url.host().unwrap_or_default();
    host.trim_end_matches('.').to_ascii_lowercase()
}

pub(super) fn literal_address(url: &Uri) -> Option<IpAddr> {
    host(url).trim_matches(['[', ']']).parse().ok()
}

impl Guard {
    /// The cluster's networks, unless the URL may have any address.
    fn limits_on(&self, url: &Uri) -> Option<&[Network]> {
        match &self.addresses {
            Addresses::Guarded { cluster_networks } if !self.named.contains(&origin(url)) => {
                Some(cluster_networks)
            }
            _ => None,
        }
    }

    pub fn is_limited(&self, url: &Uri) -> bool {
        self.limits_on(url).is_some()
    }

    /// What can be told before the name is looked up.
    pub fn check_url(&self, url: &Uri) -> Result<(), Error> {
        let is_plain_allowed = || match self.addresses {
            Addresses::Any => self.named.iter().any(|named| named.starts_with("http:")),
            Addresses::Guarded { .. } => !self.is_limited(url),
        };
        if url.scheme_str() != Some("https") && !is_plain_allowed() {
            return Err(refusal(url, "it is not HTTPS"));
        }
        let Some(cluster) = self.limits_on(url) else {
            return Ok(());
        };
        let objection = match literal_address(url).map(unwrapped) {
            Some(address) => against_address(address, cluster),
            None => {
                is_inner_name(&host(url)).then_some("its name is local to a machine or cluster")
            }
        };
        objection.map_or(Ok(()), |why| Err(refusal(url, why)))
    }

    /// Checks what the name was found to stand for.
    pub fn check_answer(&self, url: &Uri, address: IpAddr) -> Result<(), Error> {
        let objection = self
            .limits_on(url)
            .and_then(|cluster| against_address(unwrapped(address), cluster));
        objection.map_or(Ok(()), |why| Err(refusal(url, why)))
    }
}

fn refusal(url: &Uri, why: &str) -> Error {
    let message = format!(
        "{} may not be called, since {why}; an administrator can name it as a registry",
        origin(url)
    );
    Error::new(ErrorKind::Forbidden, message)
}

/// The IPv4 address in a mapped or NAT64 one.
fn unwrapped(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            let [.., a, b, c, d] = v6.octets();
            IpAddr::from([a, b, c, d])
        }
        _ => address.to_canonical(),
    }
}

/// Other private addresses are allowed: a company's registry has one, and must still show a trusted certificate.
fn against_address(address: IpAddr, cluster: &[Network]) -> Option<&'static str> {
    let is_local = match address {
        IpAddr::V4(v4) => v4.is_link_local() || v4.is_broadcast() || v4.octets()[0] == 0,
        IpAddr::V6(v6) => v6.is_unicast_link_local() || v6.is_unspecified(),
    };
    if is_local || address.is_loopback() || address.is_multicast() || METADATA.contains(&address) {
        return Some("it has a loopback, link-local or metadata address");
    }
    let is_in_cluster = cluster.iter().any(|network| network.contains(&address));
    is_in_cluster.then_some("it has an address inside the cluster")
}

fn is_inner_name(name: &str) -> bool {
    // A resolver takes `127.1` and `0x7f.1` for addresses.
    let has_a_domain = name
        .rsplit_once('.')
        .is_some_and(|(_, last)| last.starts_with(|c: char| c.is_ascii_alphabetic()));
    !has_a_domain
        || name.starts_with('[')
        || name.contains(".svc.")
        || INNER_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guard() -> Guard {
        let cluster_networks = vec!["10.96.0.0/12".parse().unwrap()];
        Guard {
            addresses: Addresses::Guarded { cluster_networks },
            named: vec![
                "https://10.96.0.9:5000".to_owned(),
                "http://registry.tools.svc:80".to_owned(),
            ],
        }
    }

    #[test]
    fn nothing_local_may_be_called_unless_it_is_named() {
        for (url, is_allowed) in [
            ("https://registry.example/v2/", true),
            ("https://203.0.113.7:5000/", true),
            ("https://10.96.0.9:5000/v2/", true),
            ("http://Registry.Tools.svc/v2/", true),
            ("http://registry.example/", false),
            ("https://10.96.0.9:5001/", false),
            ("http://10.96.0.9:5000/", false),
            ("https://192.168.1.1/", true),
            ("https://127.0.0.1/", false),
            ("https://127.1/", false),
            ("https://0x7f.0x1/", false),
            ("https://2130706433/", false),
            ("https://169.254.169.254/", false),
            ("https://[::1]/", false),
            ("https://[::ffff:127.0.0.1]/", false),
            ("https://[fe80::1]/", false),
            ("https://localhost./", false),
            ("https://kubernetes/", false),
            ("https://kubernetes.default.svc/", false),
            ("https://a.b.svc.other.domain/", false),
            ("https://metadata.google.internal/", false),
        ] {
            let verdict = guard().check_url(&url.parse().unwrap());
            assert_eq!(verdict.is_ok(), is_allowed, "{url}");
        }
    }

    #[test]
    fn a_name_may_lead_to_a_private_network_but_not_to_the_machine_or_the_cluster() {
        let url = "https://registry.example/".parse().unwrap();
        let named = "http://registry.tools.svc/".parse().unwrap();
        for (address, is_allowed) in [
            ("203.0.113.7", true),
            ("10.1.2.3", true),
            ("2001:db8::1", true),
            ("10.96.0.1", false),
            ("::ffff:10.96.0.1", false),
            ("127.8.0.1", false),
            ("0.0.0.0", false),
            ("169.254.169.254", false),
            ("64:ff9b::a9fe:a9fe", false),
            ("100.100.100.200", false),
            ("fd00:ec2::254", false),
            ("fe80::1", false),
            ("::", false),
        ] {
            let address = address.parse().unwrap();
            let verdict = guard().check_answer(&url, address);
            assert_eq!(verdict.is_ok(), is_allowed, "{address}");
            assert_eq!(guard().check_answer(&named, address), Ok(()));
        }
    }
}
