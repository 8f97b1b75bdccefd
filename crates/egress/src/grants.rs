//! The private addresses that the operator has granted a tenant. Its own allow-lists cannot add to them.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use reinsman_protocol::is_internal_address;
use reinsman_store::{Store, TenantGrants, TenantName};

use crate::{Error, REGISTRIES, Result, dial::Route, hosts::Host, policy::Reach};

/// An address or a network such as `10.0.0.0/8`, in the spelling in which it is granted.
pub fn normal_network(text: &str) -> Option<String> {
    let address = || text.parse::<IpAddr>().ok().map(|address| IpNet::from(address.to_canonical()));
    Some(text.parse::<IpNet>().ok().or_else(address)?.trunc().to_string())
}

/// Those of `addresses` that `tenant` may dial. Grants are read each time, so one that is withdrawn holds at once.
pub(crate) async fn granted(
    store: &dyn Store,
    tenant: &TenantName,
    route: &Route,
    mut addresses: Vec<SocketAddr>,
) -> Result<Vec<SocketAddr>> {
    let is_public = |address: &SocketAddr| !is_internal_address(address.ip());
    if tenant.is_operator() || is_operators_choice(route) || addresses.iter().all(is_public) {
        return Ok(addresses);
    }
    let grants = TenantGrants::of(store, tenant).await?;
    let networks = Vec::from_iter(grants.private_networks.iter().flat_map(|text| text.parse::<IpNet>()));
    addresses.retain(|address| {
        is_public(address) || networks.iter().any(|network| network.contains(&address.ip().to_canonical()))
    });
    if addresses.is_empty() {
        return Err(Error::Refused(format!(
            "{} is at a private, loopback or link-local address, which the operator must grant with \
             `reinsman workspaces set {tenant} --private-networks`",
            route.target.host
        )));
    }
    Ok(addresses)
}

/// Only the operator's DNS can lead a public registry's name to a mirror on their own network.
fn is_operators_choice(Route { target, reach, .. }: &Route) -> bool {
    let is_registry = matches!(&target.host, Host::Name(name) if REGISTRIES.contains(&name.as_str()));
    *reach == Reach::Configured || is_registry && target.has_web_port()
}
