//! Connections from brains. The one with the newest token is served.

use std::{
    io::{self, BufReader, IoSlice, Read, Write},
    mem::MaybeUninit,
    net::{Shutdown, TcpListener},
    os::{
        fd::AsFd,
        unix::net::{UnixListener, UnixStream},
    },
    sync::{Arc, Condvar, Mutex, PoisonError},
    time::{Duration, Instant},
};

use reinsman_hand::{
    Carrier, Hello, Setup, Streams, ToBrain, ToHand, VERSION,
    frame::{self, Header, Kind},
    lock,
};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg},
};
use serde::de::DeserializeOwned;

use crate::{
    background,
    calls::Calls,
    children,
    copies::Copies,
    git_guard,
    intercept::{self, Interceptor},
    requests, startup, tunnel, watchdog,
};

/// A hand that no brain has reached in this time has lost the one that started it.
const FIRST_WAIT: Timespec = Timespec { tv_sec: 120, tv_nsec: 0 };

/// All that a hand keeps. It lasts as long as the process.
pub(crate) struct Hand {
    pub(crate) setup: Setup,
    pub(crate) calls: Calls,
    proxy: Option<TcpListener>,
    interceptor: io::Result<Interceptor>,
    connections: Mutex<Connections>,
    /// Signalled when a brain connects or a call ends.
    changed: Condvar,
}

struct Connections {
    token: u64,
    provisional: bool,
    brain: Option<Arc<Brain>>,
    /// When a brain last left or a call last ended.
    active: Instant,
}

pub(crate) struct Brain {
    socket: Arc<Socket>,
    pub(crate) streams: Arc<Streams>,
}

struct Socket {
    stream: UnixStream,
    writing: Mutex<()>,
}

/// Takes the setup from the first connection, and serves it and later ones in the background.
pub(crate) fn serve(listener: UnixListener) -> io::Result<()> {
    if poll(&mut [PollFd::new(&listener, PollFlags::IN)], Some(&FIRST_WAIT))? == 0 {
        return Err(io::Error::other("no brain came"));
    }
    let (first, _) = listener.accept()?;
    let hello = read_message(&first)?;
    let mut setup: Setup = read_message(&first)?;
    let absent = |why| Err(io::Error::other(why));
    let intercept =
        || if setup.tunnel.is_some() { Interceptor::install() } else { absent("it has no network") };
    let interceptor = match &setup.startup {
        Some(startup) => startup::run(startup, intercept)?,
        None => absent("this kind of sandbox has no power over its network"),
    };
    let proxy = setup.tunnel.map(|_| tunnel::listen(&mut setup.env)).transpose()?;
    setup.git_guard.iter().try_for_each(|guard| git_guard::start(guard, &setup.scratch))?;
    let connections = Mutex::new(Connections {
        token: 0,
        provisional: setup.provisional,
        brain: None,
        active: Instant::now(),
    });
    let hand: &Hand = Box::leak(Box::new(Hand {
        setup,
        calls: Calls::default(),
        proxy,
        interceptor,
        connections,
        changed: Condvar::new(),
    }));
    watchdog::start(&hand.setup)?;
    if let Some(proxy) = hand.proxy_for(Carrier::Streams) {
        background(move || tunnel::carry(hand, proxy))?;
    }
    if let Some(proxy) = &hand.proxy {
        let proxy = proxy.local_addr()?;
        match &hand.interceptor {
            Ok(interceptor) => drop(background(move || interceptor.serve(hand, proxy))?),
            Err(_) => hand.setup.forwarded.iter().try_for_each(|&port| intercept::forward(port, proxy))?,
        }
    }
    hand.admit(first, &hello)?;
    background(move || {
        for stream in listener.incoming().flatten() {
            // A caller that fails here has changed nothing.
            let _ = read_hello(&stream).and_then(|hello| hand.admit(stream, &hello));
        }
    })?;
    Ok(())
}

impl Hand {
    pub(crate) fn brain(&self) -> Option<Arc<Brain>> {
        lock(&self.connections).brain.clone()
    }

    /// Restarts the linger time.
    pub(crate) fn touch(&self) {
        lock(&self.connections).active = Instant::now();
        self.changed.notify_all();
    }

    fn proxy_for(&self, carrier: Carrier) -> Option<&TcpListener> {
        self.proxy.as_ref().filter(|_| self.setup.tunnel == Some(carrier))
    }

    fn admit(&'static self, stream: UnixStream, hello: &Hello) -> io::Result<()> {
        let mut connections = lock(&self.connections);
        if hello.token < connections.token {
            return (&stream).write_all(&frame::message(&ToBrain::Fenced)?);
        }
        if hello.version != VERSION || connections.provisional && connections.brain.is_some() {
            children::exit();
        }
        let socket = Arc::new(Socket { stream, writing: Mutex::new(()) });
        let sender = socket.clone();
        let brain = Arc::new(Brain { socket, streams: Streams::new(move |frame| sender.send(&frame)) });
        // The thread waits for its turn, so nothing is answered before the welcome.
        let served = brain.clone();
        background(move || self.attend(&served))?;
        connections.token = hello.token;
        if let Some(old) = connections.brain.replace(brain.clone()) {
            old.socket.close();
        }
        self.changed.notify_all();
        brain.socket.welcome(self.setup.id, self.proxy_for(Carrier::Descriptor))
    }

    fn attend(&'static self, brain: &Arc<Brain>) {
        if let Err(error) = self.obey(brain)
            && error.kind() == io::ErrorKind::InvalidData
        {
            eprintln!("hand: {error}");
        }
        brain.socket.close();
        brain.streams.disconnect();
        let mut connections = lock(&self.connections);
        if connections.brain.take_if(|seated| Arc::ptr_eq(seated, brain)).is_none() {
            return;
        }
        let Some(linger) = self.setup.linger.filter(|_| !connections.provisional) else { children::exit() };
        connections.active = Instant::now();
        while connections.brain.is_none() {
            let left = if self.calls.any_running() {
                Duration::MAX
            } else {
                linger.saturating_sub(connections.active.elapsed())
            };
            if left.is_zero() {
                children::exit();
            }
            connections =
                self.changed.wait_timeout(connections, left).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn obey(&'static self, brain: &Arc<Brain>) -> io::Result<()> {
        let mut reader = BufReader::new(&brain.socket.stream);
        let copies = Copies::default();
        loop {
            let (header, payload) = read_frame(&mut reader)?;
            if header.kind != Kind::Message {
                brain.streams.receive(header, &payload)?;
                continue;
            }
            let message = serde_json::from_slice(&payload)?;
            // What a deposed brain had already sent must not take effect.
            if !self.brain().is_some_and(|seated| Arc::ptr_eq(&seated, brain)) {
                return Ok(());
            }
            let open = |id| brain.streams.open(id);
            match message {
                ToHand::Fence(token) => {
                    let mut connections = lock(&self.connections);
                    connections.token = connections.token.max(token);
                }
                ToHand::Ping => brain.send(&ToBrain::Pong),
                ToHand::Call(call) => self.calls.start(self, call),
                ToHand::Script(script) => self.calls.start_script(self, script),
                ToHand::Interrupt(call) => self.calls.interrupt(self, call),
                ToHand::Release(call) => self.calls.release(call),
                ToHand::Retain(calls) => self.calls.retain(&calls),
                ToHand::CloseShell(thread) => self.calls.close_shell(thread),
                ToHand::Spawn { command, stdin, stdout, stderr, status } => {
                    let stdio = [open(stdin)?, open(stdout)?, open(stderr)?];
                    requests::spawn(&self.setup, &command, stdio, open(status)?);
                }
                ToHand::List { dir, reply } => requests::list(self.setup.workdir.join(dir), open(reply)?),
                ToHand::Read { path, reply } => requests::read(self.setup.workdir.join(path), open(reply)?),
                ToHand::Activity { reply } => requests::activity(open(reply)?),
                ToHand::LatestOutput { call, reply } => {
                    requests::send(self.calls.latest_output(call), open(reply)?)
                }
                ToHand::Connect { port, stream } => tunnel::connect(port, open(stream)?),
                ToHand::CheckInterception { reply } => {
                    let fault = |why: &io::Error| io::Error::other(why.to_string());
                    open(reply)?.end(self.interceptor.as_ref().map(drop).map_err(fault))
                }
                ToHand::Copy { transfer, stream } => copies.start(&self.setup, transfer, open(stream)?),
                ToHand::Confirm => lock(&self.connections).provisional = false,
                ToHand::Exit => children::exit(),
            }
        }
    }
}

impl Brain {
    pub(crate) fn send(&self, message: &ToBrain) {
        match frame::message(message) {
            Ok(frame) => self.socket.send(&frame),
            Err(_) => self.socket.close(),
        }
    }
}

impl Socket {
    fn send(&self, frame: &[u8]) {
        let _turn = lock(&self.writing);
        if (&self.stream).write_all(frame).is_err() {
            self.close();
        }
    }

    fn welcome(&self, id: u128, proxy: Option<&TcpListener>) -> io::Result<()> {
        let descriptors = proxy.map(AsFd::as_fd);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(descriptors.as_slice()));
        let frame = frame::message(&ToBrain::Welcome { id })?;
        // A new socket's buffer has room for all of it.
        sendmsg(&self.stream, &[IoSlice::new(&frame)], &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    /// Also frees any thread that is stuck writing to a paused brain.
    fn close(&self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

fn read_hello(stream: &UnixStream) -> io::Result<Hello> {
    stream.set_read_timeout(Some(Duration::from_secs(2)))?;
    let hello = read_message(stream)?;
    stream.set_read_timeout(None)?;
    Ok(hello)
}

fn read_message<T: DeserializeOwned>(mut stream: &UnixStream) -> io::Result<T> {
    Ok(serde_json::from_slice(&read_frame(&mut stream)?.1)?)
}

fn read_frame(reader: &mut impl Read) -> io::Result<(Header, Vec<u8>)> {
    let mut header = [0; Header::SIZE];
    reader.read_exact(&mut header)?;
    let header = Header::parse(header)?;
    let mut payload = vec![0; header.length];
    reader.read_exact(&mut payload)?;
    Ok((header, payload))
}
