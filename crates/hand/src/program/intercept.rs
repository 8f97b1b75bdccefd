//! Carries the TCP connections of programs that know nothing of proxies.
//!
//! The kernel holds back the first packet of each connection that no server of the sandbox would take. The hand asks
//! the proxy for a tunnel to that place, and then lets the packet through to a listener of its own, or refuses it.
//! So `connect` succeeds only if the host took the connection, and the proxy decides as it does for any client.

mod names;
mod packet;
mod rules;

use std::{
    collections::HashMap,
    io::{self, Read, Write},
    net::{Ipv4Addr, Shutdown, SocketAddr, SocketAddrV4, TcpListener, TcpStream},
    sync::{Mutex, mpsc},
    time::Duration,
};

use reinsman_hand::lock;
use rustix::event::{PollFd, PollFlags, poll};
use socket2::{Domain, Protocol, SockFilter, SockRef, Socket, Type};

use self::{names::Names, packet::Syn};
use crate::{background, brain::Hand, context, requests::pour};

/// The mark that the rules give a packet that is held back.
const HELD: u32 = 1;

/// The mark of the packets that the hand sends.
const RELEASED: u32 = 2;

/// The most connections that wait for the proxy. The client of a further one tries again by itself.
const MAX_WAITING: usize = 256;

/// How long a released connection may take to reach the listener. It never does if its client has given up.
const ARRIVAL: Duration = Duration::from_secs(3);

/// A connection's client and its destination.
type Ends = (SocketAddr, SocketAddr);

pub(crate) struct Interceptor {
    /// Reads the packets that are held back, and sends those that release or refuse them.
    raw: Socket,
    listener: TcpListener,
    names: Names,
    waiting: Mutex<HashMap<Ends, mpsc::Sender<TcpStream>>>,
    _rules: rules::Installed,
}

impl Interceptor {
    /// This needs the capabilities of the hand's start. Nothing afterwards does.
    pub(crate) fn install() -> io::Result<Self> {
        let raw = Socket::new(Domain::IPV4, Type::RAW, Some(Protocol::TCP))?;
        raw.set_header_included_v4(true)?;
        raw.set_mark(RELEASED)?;
        raw.attach_filter(&keep_bytes(packet::MAX_HEADERS as u32, 0))?;
        let listener = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        listener.set_ip_transparent_v4(true)?;
        // The rules send held packets here too, since the kernel would refuse them anywhere else.
        listener.attach_filter(&keep_bytes(0, u32::MAX))?;
        listener.bind(&SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0).into())?;
        listener.listen(MAX_WAITING as i32)?;
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from(listener);
        let names = Names::listen()?;
        let rules =
            rules::install(listener.local_addr()?.port()).map_err(|error| context("nftables", error))?;
        Ok(Self { raw, listener, names, waiting: Mutex::default(), _rules: rules })
    }

    pub(crate) fn serve(&'static self, hand: &'static Hand, proxy: SocketAddr) {
        loop {
            let mut sockets = [
                PollFd::new(&self.raw, PollFlags::IN),
                PollFd::new(&self.listener, PollFlags::IN),
                PollFd::new(&self.names, PollFlags::IN),
            ];
            let _ = poll(&mut sockets, None);
            let [is_held, has_arrived, is_asked] = sockets.map(|socket| !socket.revents().is_empty());
            // What fails here is tried again by its client.
            if is_held {
                let _ = self.hold(hand, proxy);
            }
            if has_arrived {
                let _ = self.hand_over();
            }
            if is_asked {
                let _ = self.names.answer();
            }
        }
    }

    fn hold(&'static self, hand: &Hand, proxy: SocketAddr) -> io::Result<()> {
        let mut bytes = [0; packet::MAX_HEADERS];
        let length = (&self.raw).read(&mut bytes)?;
        let Some(syn) = Syn::parse(&bytes[..length]) else { return Ok(()) };
        if hand.brain().is_none() {
            return self.send(&syn.refusal());
        }
        let ends = (syn.from.into(), syn.to.into());
        let (sender, arrival) = mpsc::channel();
        let mut waiting = lock(&self.waiting);
        if waiting.len() >= MAX_WAITING || waiting.contains_key(&ends) {
            return Ok(());
        }
        let refusal = syn.refusal();
        let carrying = background(move || {
            let opened = self.open(&syn, proxy, &arrival);
            lock(&self.waiting).remove(&ends);
            let _ = match opened {
                Ok((client, tunnel)) => relay(client, tunnel),
                // The client tries again in a second.
                Err(error) if error.kind() == io::ErrorKind::QuotaExceeded => Ok(()),
                Err(_) => self.send(&syn.refusal()),
            };
        });
        match carrying {
            Ok(_) => drop(waiting.insert(ends, sender)),
            Err(_) => self.send(&refusal)?,
        }
        Ok(())
    }

    /// The client's connection, and the tunnel to where it was going.
    fn open(
        &self,
        syn: &Syn,
        proxy: SocketAddr,
        arrival: &mpsc::Receiver<TcpStream>,
    ) -> io::Result<(TcpStream, TcpStream)> {
        let tunnel = tunnel(proxy, &self.names.host_at(*syn.to.ip()), syn.to.port())?;
        self.send(&syn.again())?;
        Ok((arrival.recv_timeout(ARRIVAL).map_err(io::Error::other)?, tunnel))
    }

    fn hand_over(&self) -> io::Result<()> {
        let (client, from) = self.listener.accept()?;
        if let Some(waiter) = lock(&self.waiting).get(&(from, client.local_addr()?)) {
            let _ = waiter.send(client);
        }
        Ok(())
    }

    fn send(&self, packet: &[u8]) -> io::Result<()> {
        // Every address is routed over the one interface.
        self.raw.send_to(packet, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0).into()).map(drop)
    }
}

/// Where nothing can be intercepted, a listener still leads one port of loopback to the proxy.
pub(crate) fn forward(port: SocketAddrV4, proxy: SocketAddr) -> io::Result<()> {
    let listener =
        TcpListener::bind(port).map_err(|error| context(format_args!("cannot listen on {port}"), error))?;
    let carry =
        move |client| tunnel(proxy, &port.ip().to_string(), port.port()).and_then(|it| relay(client, it));
    background(move || {
        listener.incoming().flatten().for_each(|client| _ = background(move || _ = carry(client)))
    })
    .map(drop)
}

/// A socket's filter, which keeps so many bytes of a packet that is held back, and so many of any other.
fn keep_bytes(of_held: u32, of_others: u32) -> [SockFilter; 4] {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, SKF_AD_MARK, SKF_AD_OFF};
    [
        SockFilter::new((BPF_LD | BPF_ABS) as u16, 0, 0, (SKF_AD_OFF + SKF_AD_MARK) as u32),
        SockFilter::new((BPF_JMP | BPF_JEQ) as u16, 0, 1, HELD),
        SockFilter::new(BPF_RET as u16, 0, 0, of_held),
        SockFilter::new(BPF_RET as u16, 0, 0, of_others),
    ]
}

fn tunnel(proxy: SocketAddr, host: &str, port: u16) -> io::Result<TcpStream> {
    let mut tunnel = TcpStream::connect(proxy)?;
    tunnel
        .write_all(format!("CONNECT {host}:{port} HTTP/1.1\r\nReinsman-Intercepted: 1\r\n\r\n").as_bytes())?;
    let mut head = Vec::new();
    // A byte at a time, since the host's own may follow at once.
    while !head.ends_with(b"\r\n\r\n") {
        let mut byte = [0];
        tunnel.read_exact(&mut byte)?;
        head.extend(byte);
    }
    match head.split(|&byte| byte == b' ').nth(1) {
        Some(b"200") => Ok(tunnel),
        Some(b"429") => Err(io::ErrorKind::QuotaExceeded.into()),
        _ => Err(io::ErrorKind::ConnectionRefused.into()),
    }
}

fn relay(client: TcpStream, tunnel: TcpStream) -> io::Result<()> {
    fn copy(from: &TcpStream, to: &TcpStream) {
        let _ = to.set_nodelay(true);
        if pour(from, to).is_ok() {
            let _ = to.shutdown(Shutdown::Write);
            return;
        }
        // A connection that was cut must not pass for one that ended.
        for socket in [from, to] {
            let _ = SockRef::from(socket).set_linger(Some(Duration::ZERO));
            let _ = socket.shutdown(Shutdown::Read);
        }
    }
    std::thread::scope(|threads| {
        std::thread::Builder::new().spawn_scoped(threads, || copy(&client, &tunnel))?;
        copy(&tunnel, &client);
        Ok(())
    })
}
