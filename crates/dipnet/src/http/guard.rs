//! Keeps URLs that came from the public web away from private addresses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::Host;

use super::dial::Target;
use crate::fault::{Fault, FaultKind};

/// The addresses that may be connected to; a fault if that leaves none.
pub(super) fn admit(mut addresses: Vec<IpAddr>, target: &Target, only_public: bool) -> Result<Vec<IpAddr>, Fault> {
    let Some(private) = addresses.iter().copied().find(|address| only_public && !is_public(*address)) else {
        return Ok(addresses);
    };
    addresses.retain(|address| is_public(*address));
    if addresses.is_empty() {
        let message =
            format!("a public host led to {target}, at the private address {private}; --allow-private lets it");
        return Err(Fault::new(FaultKind::Private, message));
    }
    Ok(addresses)
}

/// The address that a name stands for everywhere, with no look-up.
pub(super) fn implied_by_name(target: &Target) -> Option<IpAddr> {
    let Host::Domain(name) = &target.host else { return None };
    (name.trim_end_matches('.').rsplit('.').next() == Some("localhost")).then_some(Ipv4Addr::LOCALHOST.into())
}

pub(super) fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

/// 198.18.0.0/15 counts as public, since proxies that take over DNS give its addresses to every public name.
fn is_public_v4(address: Ipv4Addr) -> bool {
    let reserved = matches!(address.octets(), [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _]);
    !(reserved || address.is_loopback() || address.is_private() || address.is_link_local())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // Mapped, compatible, translated, NAT64 and 6to4 addresses each carry an IPv4 address, and lead to it.
        [0, 0, 0, 0, 0 | 0xffff, 0 | 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => is_public_v4((u32::from(high) << 16 | u32::from(low)).into()),
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}
