//! Which addresses are of the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Whether an address is private, loopback, link-local or otherwise not one of the public internet.
pub fn is_internal_address(address: IpAddr) -> bool {
    match unwrap_ipv4(address) {
        IpAddr::V4(v4) => {
            let reserved = matches!(
                v4.octets(),
                [0, ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18..=19, ..] | [224..=255, ..]
            );
            reserved || v4.is_private() || v4.is_loopback() || is_metadata_address(address)
        }
        // Only 2000::/3 is global, and in it Teredo leads to IPv4 addresses that cannot be judged.
        IpAddr::V6(v6) => {
            !matches!(v6.segments(), [0x2000..=0x3fff, ..]) || v6.segments()[..2] == [0x2001, 0]
        }
    }
}

/// Link-local addresses, and the few others at which clouds hand out a machine's credentials.
pub fn is_metadata_address(address: IpAddr) -> bool {
    match unwrap_ipv4(address) {
        IpAddr::V4(v4) => matches!(v4.octets(), [169, 254, ..] | [100, 100, 100, 200] | [168, 63, 129, 16]),
        IpAddr::V6(v6) => v6.is_unicast_link_local() || v6.segments()[..2] == [0xfd00, 0xec2],
    }
}

/// The IPv4 address that a mapped, NAT64 or 6to4 address leads to.
fn unwrap_ipv4(address: IpAddr) -> IpAddr {
    let v4 = |high: u16, low: u16| Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into();
    match address {
        IpAddr::V6(v6) => match Ipv6Addr::segments(&v6) {
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => v4(high, low),
            _ => v6.to_canonical(),
        },
        IpAddr::V4(_) => address,
    }
}
