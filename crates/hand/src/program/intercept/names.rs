//! The sandbox's name server (RFC 1035). It asks no one: each name gets an address that stands for it here, and the
//! proxy looks the name up if a connection to that address is allowed.

use std::{
    collections::HashMap,
    io,
    net::{Ipv4Addr, UdpSocket},
    os::fd::{AsFd, BorrowedFd},
    sync::{Arc, Mutex},
};

use reinsman_hand::lock;

/// The first address that is given out, in a range that is reserved for tests (RFC 2544).
const FIRST: u32 = Ipv4Addr::new(198, 18, 0, 1).to_bits();
const MAX_NAMES: usize = 0xfffe;

const HEADER: usize = 12;
/// The type and the class of a question for an IPv4 address.
const ADDRESS: [u8; 4] = [0, 1, 0, 1];
const NO_SUCH_NAME: u8 = 3;

pub(super) struct Names {
    socket: UdpSocket,
    given: Mutex<Given>,
}

#[derive(Default)]
struct Given {
    in_order: Vec<Arc<str>>,
    places: HashMap<Arc<str>, u32>,
}

impl Names {
    /// Resolvers turn to this address where `/etc/resolv.conf` names none.
    pub(super) fn listen() -> io::Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 53))?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, given: Mutex::default() })
    }

    /// The name that an address stands for, or else the address itself.
    pub(super) fn host_at(&self, address: Ipv4Addr) -> String {
        let name = lock(&self.given).in_order.get(address.to_bits().wrapping_sub(FIRST) as usize).cloned();
        name.map_or_else(|| address.to_string(), |name| name.to_string())
    }

    pub(super) fn answer(&self) -> io::Result<()> {
        let mut query = [0; 512];
        let (length, client) = self.socket.recv_from(&mut query)?;
        let reply = self.reply(&query[..length]).ok_or(io::ErrorKind::InvalidData)?;
        self.socket.send_to(&reply, client).map(drop)
    }

    fn reply(&self, query: &[u8]) -> Option<Vec<u8>> {
        let mut labels = Vec::new();
        let mut at = HEADER;
        while let length @ 1.. = usize::from(*query.get(at)?) {
            labels.push(query.get(at + 1..at + 1 + length)?);
            at += 1 + length;
        }
        let mut reply = query.get(..at + 5)?.to_vec();
        let address = self.address_of(&labels);
        let answer = address.filter(|_| reply.ends_with(&ADDRESS));
        let outcome = if address.is_some() { 0 } else { NO_SUCH_NAME };
        // A reply from a server that recurses, to one question.
        let flags = [0x80 | query[2] & 1, 0x80 | outcome];
        reply[2..HEADER].copy_from_slice(&[flags[0], flags[1], 0, 1, 0, answer.is_some().into(), 0, 0, 0, 0]);
        if let Some(address) = answer {
            let (same_name, for_a_minute, length) = ([0xc0, HEADER as u8], [0, 0, 0, 60], [0, 4]);
            reply.extend([&same_name[..], &ADDRESS, &for_a_minute, &length, &address.octets()].concat());
        }
        Some(reply)
    }

    fn address_of(&self, labels: &[&[u8]]) -> Option<Ipv4Addr> {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
        labels.iter().copied().flatten().all(is_plain).then_some(())?;
        let name = String::from_utf8(labels.join(&b'.')).ok()?.to_ascii_lowercase();
        match name.rsplit('.').next()? {
            "" | "invalid" | "arpa" => return None,
            last if last == "localhost" || name == "sandbox" => return Some(Ipv4Addr::LOCALHOST),
            _ => {}
        }
        let Given { in_order, places } = &mut *lock(&self.given);
        if !places.contains_key(&*name) && in_order.len() < MAX_NAMES {
            let name = Arc::<str>::from(&*name);
            places.insert(name.clone(), in_order.len() as u32);
            in_order.push(name);
        }
        places.get(&*name).map(|place| Ipv4Addr::from_bits(FIRST + place))
    }
}

impl AsFd for Names {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
