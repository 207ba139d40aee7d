//! Finds a host's addresses, leaving out link-local ones: clouds serve a machine's credentials there.
//!
//! Callers connect to the very addresses that were checked, so a name cannot change in between.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use url::{Host, Url};

#[derive(Debug, PartialEq)]
pub enum Unreachable {
    UnknownName,
    LinkLocal,
}

impl fmt::Display for Unreachable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Unreachable::UnknownName => "the host name could not be resolved",
            Unreachable::LinkLocal => "link-local addresses are not allowed",
        })
    }
}

impl std::error::Error for Unreachable {}

/// `host` is a name or an address.
pub async fn resolve(host: &str, port: u16) -> Result<Vec<SocketAddr>, Unreachable> {
    allowed(tokio::net::lookup_host((host, port)).await.map_err(|_| Unreachable::UnknownName)?)
}

/// For an address written in a URL, which the HTTP client does not pass to its resolver.
pub fn check_literal(url: &Url) -> Result<(), Unreachable> {
    let address = match url.host() {
        Some(Host::Ipv4(address)) => address.into(),
        Some(Host::Ipv6(address)) => address.into(),
        Some(Host::Domain(_)) | None => return Ok(()),
    };
    if is_link_local(address) { Err(Unreachable::LinkLocal) } else { Ok(()) }
}

fn allowed(found: impl Iterator<Item = SocketAddr>) -> Result<Vec<SocketAddr>, Unreachable> {
    let addresses: Vec<_> = found.filter(|address| !is_link_local(address.ip())).collect();
    if addresses.is_empty() { Err(Unreachable::LinkLocal) } else { Ok(addresses) }
}

fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => v4.is_link_local(),
        IpAddr::V6(v6) => match v6.segments() {
            // IPv4 inside IPv6: compatible, mapped, or through NAT64.
            [0, 0, 0, 0, 0, 0 | 0xffff, ..] | [0x64, 0xff9b, 0, 0, 0, 0, ..] => {
                Ipv4Addr::from_bits(v6.to_bits() as u32).is_link_local()
            }
            _ => v6.is_unicast_link_local(),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_local_literals_are_refused_however_they_are_written() {
        let check = |host| check_literal(&Url::parse(&format!("http://{host}/")).unwrap());
        for host in ["169.254.0.1", "0xa9fe0001", "[fe80::1]", "[febf::1]", "[::ffff:a9fe:1]", "[64:ff9b::a9fe:1]"] {
            assert_eq!(check(host), Err(Unreachable::LinkLocal), "{host}");
        }
        for host in ["127.0.0.1", "10.0.0.1", "169.255.0.1", "[::1]", "[2001:db8::a9fe:1]", "example.com"] {
            assert_eq!(check(host), Ok(()), "{host}");
        }
    }

    #[test]
    fn link_local_answers_are_left_out() {
        let [near, far] = ["169.254.0.1:25", "192.0.2.1:25"].map(|text| text.parse().unwrap());
        assert_eq!(allowed([near, far].into_iter()), Ok(vec![far]));
        assert_eq!(allowed([near].into_iter()), Err(Unreachable::LinkLocal));
    }
}
