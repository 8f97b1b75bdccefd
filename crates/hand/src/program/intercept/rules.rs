//! Tells the kernel, over netlink, what these commands would in the sandbox's network:
//!
//! ```text
//! nft add table ip hand
//! nft add chain ip hand hand '{ type filter hook prerouting priority 0; }'
//! nft add rule ip hand hand $SYN mark 0 ip daddr 127.0.0.0/8 socket transparent 0 accept
//! nft add rule ip hand hand $SYN mark 0 mark set $HELD
//! nft add rule ip hand hand $SYN tproxy to :$PORT
//! ip route add default dev lo src 127.0.0.1
//! ```
//!
//! `$SYN` is `tcp flags syn / syn,ack`. The numbers of attributes are those of `linux/netfilter/nf_tables.h`.

use std::{
    io::{self, Read},
    net::Ipv4Addr,
};

use libc::{
    NFT_META_L4PROTO, NFT_META_MARK, NFT_MSG_NEWCHAIN, NFT_MSG_NEWRULE, NFT_MSG_NEWTABLE,
    NFT_PAYLOAD_NETWORK_HEADER, NFT_PAYLOAD_TRANSPORT_HEADER, NLM_F_ACK, NLM_F_APPEND, NLM_F_CREATE,
};
use socket2::{Domain, Socket, Type};

use super::HELD;

/// Of the table and of its chain.
const NAME: &[u8] = b"hand\0";
const REGISTER: i32 = libc::NFT_REG_1;
const LOOPBACK_INTERFACE: u32 = 1;

/// Closing this socket soon after its use would wait some milliseconds for the kernel to tidy up.
pub(super) struct Installed {
    _socket: Socket,
}

pub(super) fn install(port: u16) -> io::Result<Installed> {
    let socket = request(libc::NETLINK_NETFILTER, &table(port))?;
    request(libc::NETLINK_ROUTE, &default_route())?;
    Ok(Installed { _socket: socket })
}

fn table(port: u16) -> Vec<u8> {
    let (syn, ack) = (0x02, 0x10);
    let is_syn = [
        load_meta(NFT_META_L4PROTO),
        equals(&[libc::IPPROTO_TCP as u8]),
        load_byte(NFT_PAYLOAD_TRANSPORT_HEADER, 13),
        keep_bits(syn | ack),
        equals(&[syn]),
    ]
    .concat();
    let is_unmarked = [load_meta(NFT_META_MARK), equals(&[0; 4])].concat();
    let is_for_loopback = [load_byte(NFT_PAYLOAD_NETWORK_HEADER, 16), equals(&[127])].concat();
    let finds_ordinary_socket =
        [expression("socket", &[number(1, 0), number(2, REGISTER)]), equals(&[0])].concat();
    let verdict = nested(2, &[nested(2, &[number(1, libc::NF_ACCEPT)])]);
    let accept = expression("immediate", &[number(1, libc::NFT_REG_VERDICT), verdict]);
    let hold =
        [load(&HELD.to_ne_bytes()), expression("meta", &[number(2, NFT_META_MARK), number(3, REGISTER)])];
    let to_listener = [
        load(&port.to_be_bytes()),
        expression("tproxy", &[number(1, libc::NFPROTO_IPV4), number(3, REGISTER)]),
    ];

    let change = |kind: i32, flags: i32, attributes: &[Vec<u8>]| {
        let body =
            [vec![libc::NFPROTO_IPV4 as u8, 0, 0, 0], attribute(1, NAME), attributes.concat()].concat();
        message(libc::NFNL_SUBSYS_NFTABLES << 8 | kind, NLM_F_CREATE | flags, &body)
    };
    let rule = |flags: i32, steps: &[&[u8]]| {
        let steps = nested(4, &[is_syn.clone(), steps.concat()]);
        change(NFT_MSG_NEWRULE, NLM_F_APPEND | flags, &[attribute(2, NAME), steps])
    };
    let hook = nested(4, &[number(1, libc::NF_INET_PRE_ROUTING), number(2, 0)]);
    let batch = |kind| message(kind, 0, &[0, 0, 0, libc::NFNL_SUBSYS_NFTABLES as u8]);
    [
        batch(libc::NFNL_MSG_BATCH_BEGIN),
        change(NFT_MSG_NEWTABLE, 0, &[]),
        change(NFT_MSG_NEWCHAIN, 0, &[attribute(3, NAME), hook, attribute(7, b"filter\0")]),
        rule(0, &[&is_unmarked, &is_for_loopback, &finds_ordinary_socket, &accept]),
        rule(0, &[&is_unmarked, &hold.concat()]),
        rule(NLM_F_ACK, &[&to_listener.concat()]),
        batch(libc::NFNL_MSG_BATCH_END),
    ]
    .concat()
}

fn default_route() -> Vec<u8> {
    use libc::{AF_INET, RT_SCOPE_LINK, RT_TABLE_MAIN, RTN_UNICAST, RTPROT_BOOT};
    let body = [
        vec![AF_INET as u8, 0, 0, 0, RT_TABLE_MAIN, RTPROT_BOOT, RT_SCOPE_LINK, RTN_UNICAST, 0, 0, 0, 0],
        attribute(libc::RTA_OIF, &LOOPBACK_INTERFACE.to_ne_bytes()),
        attribute(libc::RTA_PREFSRC, &Ipv4Addr::LOCALHOST.octets()),
    ];
    message(libc::RTM_NEWROUTE.into(), NLM_F_CREATE | NLM_F_ACK, &body.concat())
}

/// Sends messages of which one asks to be acknowledged. An error of any of them comes before that.
fn request(protocol: i32, messages: &[u8]) -> io::Result<Socket> {
    let socket = Socket::new(Domain::from(libc::AF_NETLINK), Type::RAW, Some(protocol.into()))?;
    socket.send(messages)?;
    let mut reply = [0; 20];
    (&socket).read_exact(&mut reply)?;
    match i32::from_ne_bytes([reply[16], reply[17], reply[18], reply[19]]) {
        0 => Ok(socket),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}

fn load_meta(key: i32) -> Vec<u8> {
    expression("meta", &[number(1, REGISTER), number(2, key)])
}

fn load_byte(header: i32, offset: i32) -> Vec<u8> {
    expression("payload", &[number(1, REGISTER), number(2, header), number(3, offset), number(4, 1)])
}

fn load(value: &[u8]) -> Vec<u8> {
    expression("immediate", &[number(1, REGISTER), data(2, value)])
}

fn keep_bits(mask: u8) -> Vec<u8> {
    let one_byte = number(3, 1);
    expression(
        "bitwise",
        &[number(1, REGISTER), number(2, REGISTER), one_byte, data(4, &[mask]), data(5, &[0])],
    )
}

fn equals(value: &[u8]) -> Vec<u8> {
    expression("cmp", &[number(1, REGISTER), number(2, libc::NFT_CMP_EQ), data(3, value)])
}

fn expression(name: &str, attributes: &[Vec<u8>]) -> Vec<u8> {
    nested(1, &[attribute(1, &[name.as_bytes(), &[0]].concat()), nested(2, attributes)])
}

fn data(kind: u16, value: &[u8]) -> Vec<u8> {
    nested(kind, &[attribute(1, value)])
}

fn number(kind: u16, value: i32) -> Vec<u8> {
    attribute(kind, &value.to_be_bytes())
}

fn nested(kind: u16, attributes: &[Vec<u8>]) -> Vec<u8> {
    attribute(kind | libc::NLA_F_NESTED as u16, &attributes.concat())
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [&(4 + value.len() as u16).to_ne_bytes()[..], &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn message(kind: i32, flags: i32, body: &[u8]) -> Vec<u8> {
    let length = (16 + body.len() as u32).to_ne_bytes();
    let flags = ((libc::NLM_F_REQUEST | flags) as u16).to_ne_bytes();
    [&length[..], &(kind as u16).to_ne_bytes(), &flags, &[0; 8], body].concat()
}
