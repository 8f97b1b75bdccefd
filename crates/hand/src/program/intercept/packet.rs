//! The packet that opens a TCP connection over IPv4, and the two answers to it (RFC 791, RFC 9293).

use std::net::{Ipv4Addr, SocketAddrV4};

/// The longest headers of IP and of TCP together.
pub(super) const MAX_HEADERS: usize = 120;

const TCP: u8 = 6;
const MIN_TCP_HEADER: usize = 20;
const RESET_AND_ACKNOWLEDGE: u8 = 0x14;

pub(super) struct Syn {
    pub from: SocketAddrV4,
    pub to: SocketAddrV4,
    /// TCP's, with its options. Data that came with it is sent again by the client.
    header: Vec<u8>,
}

impl Syn {
    pub(super) fn parse(packet: &[u8]) -> Option<Self> {
        let segment = packet.get(usize::from(packet.first()? & 0xf) * 4..)?;
        let header = segment.get(..(usize::from(segment.get(12)? >> 4) * 4).max(MIN_TCP_HEADER))?;
        let end = |address: usize, port: usize| {
            let address = Ipv4Addr::from(*packet.get(address..)?.first_chunk::<4>()?);
            Some(SocketAddrV4::new(address, u16::from_be_bytes([header[port], header[port + 1]])))
        };
        Some(Self { from: end(12, 0)?, to: end(16, 2)?, header: header.to_vec() })
    }

    pub(super) fn again(&self) -> Vec<u8> {
        packet(self.from, self.to, self.header.clone())
    }

    /// What a closed port answers.
    pub(super) fn refusal(&self) -> Vec<u8> {
        let sequence = u32::from_be_bytes([4, 5, 6, 7].map(|at| self.header[at]));
        let mut header = vec![0; MIN_TCP_HEADER];
        header[0..2].copy_from_slice(&self.to.port().to_be_bytes());
        header[2..4].copy_from_slice(&self.from.port().to_be_bytes());
        header[8..12].copy_from_slice(&sequence.wrapping_add(1).to_be_bytes());
        header[12..14].copy_from_slice(&[(MIN_TCP_HEADER as u8 / 4) << 4, RESET_AND_ACKNOWLEDGE]);
        packet(self.to, self.from, header)
    }
}

fn packet(from: SocketAddrV4, to: SocketAddrV4, mut header: Vec<u8>) -> Vec<u8> {
    let addresses = [from.ip().octets(), to.ip().octets()].concat();
    header[16..18].fill(0);
    let sum = checksum(&[&addresses[..], &[0, TCP, 0, header.len() as u8], &header].concat());
    header[16..18].copy_from_slice(&sum.to_be_bytes());
    // The kernel fills in the length, the id and the checksum of this header.
    [&[0x45, 0, 0, 0, 0, 0, 0, 0, 64, TCP, 0, 0], &addresses[..], &header].concat()
}

fn checksum(bytes: &[u8]) -> u16 {
    let sum: u32 = bytes.as_chunks().0.iter().map(|&pair| u32::from(u16::from_be_bytes(pair))).sum();
    let folded = (sum & 0xffff) + (sum >> 16);
    !((folded + (folded >> 16)) as u16)
}
