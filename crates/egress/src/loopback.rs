//! A sandbox has a loopback of its own. What it sends to a closed port there may be meant for this machine's.

use std::{
    fs::File,
    io::{BufRead, BufReader, ErrorKind},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use tokio::net::TcpSocket;

use crate::hosts::Host;

/// The names of this machine under which a sandbox's connection to `host` may be allowed. People know the last best.
pub(crate) fn spellings(host: &Host) -> Vec<Host> {
    match *host == Host::Address(Ipv4Addr::LOCALHOST.into()) {
        true => vec![host.clone(), Host::Address(Ipv6Addr::LOCALHOST.into()), Host::localhost()],
        false => vec![host.clone()],
    }
}

/// Whether a program of this machine takes connections there. It finds out without making one.
pub(crate) async fn is_served(hosts: Vec<Host>, port: u16) -> bool {
    // The kernel takes milliseconds to list its sockets. A port that can be bound has no listener.
    let is_taken = |address: IpAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
        let bound =
            socket.and_then(|it| it.set_reuseaddr(true).and_then(|()| it.bind((address, port).into())));
        bound.is_err_and(|error| matches!(error.kind(), ErrorKind::AddrInUse | ErrorKind::PermissionDenied))
    };
    if !hosts.iter().any(|host| matches!(host, Host::Address(address) if is_taken(*address))) {
        return false;
    }
    let look = move || {
        let mut listeners = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(listeners);
        listeners.any(|(address, own)| {
            own == port && (address.is_unspecified() || hosts.contains(&Host::Address(address)))
        })
    };
    reinsman_task::spawn_blocking(look).await.unwrap_or(false)
}

/// The kernel lists them before all other sockets.
fn listeners(table: &str) -> impl Iterator<Item = (IpAddr, u16)> {
    const LISTENS: &str = "0A";
    let lines = File::open(table).into_iter().flat_map(|file| BufReader::new(file).lines().skip(1));
    lines.map_while(|line| {
        let line = line.ok()?;
        let [_, local, _, LISTENS, ..] = Vec::from_iter(line.split_whitespace())[..] else { return None };
        let (address, port) = local.split_once(':')?;
        let word = |at| Some(u32::from_str_radix(address.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
        let bytes = (0..address.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
        let address = match <[u8; 16]>::try_from(&bytes[..]) {
            Ok(long) => IpAddr::from(long).to_canonical(),
            Err(_) => IpAddr::from(*bytes.first_chunk::<4>()?),
        };
        Some((address, u16::from_str_radix(port, 16).ok()?))
    })
}
