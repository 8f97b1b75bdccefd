//! One connection to a hand, over whatever byte stream a launcher provides.

use std::{
    collections::HashMap,
    io,
    pin::Pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use reinsman_hand::{
    Hello, MAX_CONNECTIONS, Output, Setup, Stream, Streams, ToBrain, ToHand, VERSION,
    frame::{self, Header, Kind, violation},
    lock,
};
use reinsman_protocol::HandId;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpListener,
    sync::{Semaphore, mpsc, oneshot, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{Connection, Error, Lost, Tunnel, mirror::Mirror};

/// A hand that has left this many frames unread is given up.
const BACKLOG: usize = 1 << 16;

/// A hand that owes a result and answers no ping in this time is given up.
const SILENCE: Duration = Duration::from_secs(60);

/// How long a hand has to end its processes when told to.
const EXIT_TIME: Duration = Duration::from_secs(5);

pub(crate) const WELCOME_TIME: Duration = Duration::from_secs(30);

/// A connection that the hand has welcomed.
pub(crate) struct Transport {
    pub(crate) id: HandId,
    pub(crate) reader: Pin<Box<dyn AsyncRead + Send>>,
    pub(crate) writer: Pin<Box<dyn AsyncWrite + Send>>,
    /// The sandbox's proxy port, where the transport can carry a descriptor.
    pub(crate) proxy: Option<TcpListener>,
    pub(crate) provisioned: bool,
}

/// Why a link ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    /// The hand exited, or passed to another brain, or was left to finish its calls.
    Parted,
    /// The hand was told to exit.
    Dismissed,
    /// The hand hangs or broke the protocol, and should be killed.
    Faulty,
}

pub(crate) struct Link {
    pub(crate) id: HandId,
    /// For a sandbox whose files are not on this machine.
    pub(crate) mirror: Option<Arc<Mirror>>,
    tunnel: Mutex<Option<Tunnel>>,
    outbox: mpsc::Sender<Vec<u8>>,
    streams: Arc<Streams>,
    next_stream: AtomicU32,
    /// Who waits for each call that is not yet released. None once disconnected.
    calls: Mutex<Option<HashMap<u128, Vec<oneshot::Sender<Output>>>>>,
    token: AtomicU64,
    unused: AtomicBool,
    /// Whether the hand may keep calls of an earlier brain's.
    inherited: AtomicBool,
    heard: AtomicBool,
    dismissed: AtomicBool,
    /// Each [`Hold`] has a receiver. The value is when the last one was dropped.
    holds: watch::Sender<Instant>,
    stop: mpsc::Sender<Ending>,
    ended: CancellationToken,
}

/// What a brain sends first. Only the one that starts a hand gives a setup.
pub(crate) fn greeting(token: u64, setup: Option<&Setup>) -> io::Result<Vec<u8>> {
    let setup = setup.map(frame::message).transpose()?.unwrap_or_default();
    Ok([frame::message(&Hello { version: VERSION, token })?, setup].concat())
}

pub(crate) async fn read_welcome(reader: &mut (impl AsyncRead + Unpin)) -> Result<HandId, Error> {
    match serde_json::from_slice(&read_frame(reader).await?.1).map_err(io::Error::from)? {
        ToBrain::Welcome { id } => Ok(HandId::from_bits(id)),
        ToBrain::Fenced => Err(Error::Fenced),
        _ => Err(violation("no welcome").into()),
    }
}

impl Link {
    /// Serves the connection in the background. `clean_up` runs when it is over, and then the link has ended.
    pub(crate) fn start<F: Future<Output = ()> + Send>(
        transport: Transport,
        token: u64,
        tunnel: Option<Tunnel>,
        mirror: Option<Arc<Mirror>>,
        clean_up: impl FnOnce(Ending) -> F + Send + 'static,
    ) -> Arc<Self> {
        let ((outbox, frames), (stop, mut stopped)) = (mpsc::channel(BACKLOG), mpsc::channel(1));
        let sender = outbox.clone();
        let stopper = stop.clone();
        let link = Arc::new(Self {
            id: transport.id,
            mirror,
            tunnel: Mutex::new(tunnel),
            outbox,
            streams: Streams::new(move |frame| drop(post(&sender, &stopper, frame))),
            next_stream: AtomicU32::new(1),
            calls: Mutex::new(Some(HashMap::new())),
            token: AtomicU64::new(token),
            unused: AtomicBool::new(transport.provisioned),
            inherited: AtomicBool::new(!transport.provisioned),
            heard: AtomicBool::new(true),
            dismissed: AtomicBool::new(false),
            holds: watch::Sender::new(Instant::now()),
            stop,
            ended: CancellationToken::new(),
        });
        let this = link.clone();
        reinsman_task::spawn(async move {
            let _ended = this.ended.clone().drop_guard();
            let ending = tokio::select! {
                Err(error) = this.listen(transport.reader) => this.judge(&error),
                Err(error) = speak(transport.writer, frames) => this.judge(&error),
                Some(()) = this.accept(transport.proxy) => Ending::Faulty,
                () = this.until_silent() => Ending::Faulty,
                Some(ending) = stopped.recv() => ending,
            };
            lock(&this.calls).take();
            this.streams.disconnect();
            clean_up(ending).await;
        });
        link
    }

    pub(crate) fn send(&self, message: &ToHand) -> io::Result<()> {
        post(&self.outbox, &self.stop, frame::message(message)?)
    }

    pub(crate) async fn call(&self, id: u128, frame: Vec<u8>) -> Result<Output, Lost> {
        let (sender, result) = oneshot::channel();
        lock(&self.calls).as_mut().ok_or(Lost { sent: false })?.entry(id).or_default().push(sender);
        self.unused.store(false, Relaxed);
        post(&self.outbox, &self.stop, frame).map_err(|_| Lost { sent: false })?;
        result.await.map_err(|_| Lost { sent: true })
    }

    pub(crate) fn release(&self, released: impl Fn(u128) -> bool, message: &ToHand) {
        let mut calls = lock(&self.calls);
        for (_, waiters) in calls.iter_mut().flat_map(|calls| calls.extract_if(|id, _| released(*id))) {
            waiters.into_iter().for_each(|waiter| drop(waiter.send(Output::Error("interrupted".into()))));
        }
        // A hand that is gone has forgotten everything.
        let _ = self.send(message);
    }

    pub(crate) fn retain(&self, kept: Vec<u128>) {
        self.release(|id| !kept.contains(&id), &ToHand::Retain(kept.clone()));
        if let Some(calls) = lock(&self.calls).as_mut() {
            kept.into_iter().for_each(|id| _ = calls.entry(id).or_default());
        }
        self.inherited.store(false, Relaxed);
    }

    pub(crate) fn open_stream(&self) -> io::Result<Stream> {
        self.streams.open(self.next_stream.fetch_add(2, Relaxed))
    }

    pub(crate) fn fence(&self, token: u64) -> Result<(), Error> {
        let newest = self.token.fetch_max(token, Relaxed);
        if token > newest {
            let _ = self.send(&ToHand::Fence(token));
        }
        if token < newest { Err(Error::Fenced) } else { Ok(()) }
    }

    pub(crate) fn is_unused(&self) -> bool {
        self.unused.load(Relaxed)
    }

    pub(crate) fn is_connected(&self) -> bool {
        lock(&self.calls).is_some()
    }

    pub(crate) fn is_ended(&self) -> bool {
        self.ended.is_cancelled()
    }

    pub(crate) async fn ended(&self) {
        self.ended.cancelled().await;
    }

    pub(crate) fn is_idle_for(&self, time: Duration) -> bool {
        self.holds.is_closed() && self.holds.borrow().elapsed() >= time
    }

    pub(crate) async fn idle_for(&self, time: Duration) {
        while !self.is_idle_for(time) {
            self.holds.closed().await;
            let left = time.saturating_sub(self.holds.borrow().elapsed());
            sleep(left).await;
        }
    }

    /// Ends an idle hand. One that may have calls which no brain has logged is left to linger by itself.
    pub(crate) async fn retire(&self) {
        if !self.inherited.load(Relaxed) && lock(&self.calls).as_ref().is_none_or(HashMap::is_empty) {
            return self.end().await;
        }
        self.leave().await;
    }

    /// Hangs up, and lets the hand go on.
    pub(crate) async fn leave(&self) {
        let _ = self.stop.try_send(Ending::Parted);
        self.ended().await;
    }

    pub(crate) async fn end(&self) {
        self.dismissed.store(true, Relaxed);
        let _ = self.send(&ToHand::Exit);
        if timeout(EXIT_TIME, self.ended()).await.is_err() {
            self.give_up();
            self.ended().await;
        }
    }

    pub(crate) fn give_up(&self) {
        let _ = self.stop.try_send(Ending::Faulty);
    }

    /// Later connections go this way.
    pub(crate) fn reroute(&self, tunnel: Option<Tunnel>) {
        *lock(&self.tunnel) = tunnel;
    }

    fn send_out(&self, connection: Connection) {
        let tunnel = lock(&self.tunnel).clone();
        if let Some(tunnel) = tunnel {
            tunnel(connection);
        }
    }

    async fn accept(&self, proxy: Option<TcpListener>) -> Option<()> {
        let proxy = proxy?;
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let place = places.clone().acquire_owned().await.ok()?;
            match proxy.accept().await {
                Ok((socket, _)) => self.send_out(Connection::direct(socket, place)),
                // This process may be out of descriptors for a moment.
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    }

    async fn listen(&self, reader: impl AsyncRead + Unpin) -> io::Result<()> {
        let mut reader = BufReader::new(reader);
        // The hand keeps to the cap itself, but may learn that a connection ended before our side is dropped.
        let places = Arc::new(Semaphore::new(2 * MAX_CONNECTIONS));
        loop {
            let (header, payload) = read_frame(&mut reader).await?;
            self.heard.store(true, Relaxed);
            if header.kind != Kind::Message {
                self.streams.receive(header, &payload)?;
                continue;
            }
            match serde_json::from_slice(&payload)? {
                ToBrain::Done { call, output } => {
                    let waiters =
                        lock(&self.calls).as_mut().and_then(|calls| calls.get_mut(&call).map(std::mem::take));
                    waiters.into_iter().flatten().for_each(|waiter| drop(waiter.send(output.clone())));
                }
                ToBrain::Connected(id) if id % 2 == 0 => {
                    let stream = self.streams.open(id)?;
                    if let Ok(place) = places.clone().try_acquire_owned() {
                        self.send_out(Connection::carried(stream, place));
                    }
                }
                ToBrain::Pong => {}
                _ => return Err(violation("a message out of place")),
            }
        }
    }

    fn judge(&self, error: &io::Error) -> Ending {
        if error.kind() != io::ErrorKind::InvalidData {
            return if self.dismissed.load(Relaxed) { Ending::Dismissed } else { Ending::Parted };
        }
        tracing::warn!(hand = %self.id, %error, "sandbox: its hand broke the protocol");
        Ending::Faulty
    }

    async fn until_silent(&self) {
        loop {
            sleep(SILENCE).await;
            if !self.holds.is_closed() {
                self.heard.store(false, Relaxed);
                let _ = self.send(&ToHand::Ping);
                // In steps, so that an answer is read first if it was this process that was paused.
                for _ in 0..4 {
                    sleep(SILENCE / 4).await;
                }
                if !self.heard.load(Relaxed) {
                    return;
                }
            }
        }
    }
}

/// Keeps a sandbox from being released as idle.
#[derive(Clone)]
pub(crate) struct Hold {
    pub(crate) link: Arc<Link>,
    _counted: watch::Receiver<Instant>,
}

impl Hold {
    pub(crate) fn new(link: Arc<Link>) -> Self {
        Self { _counted: link.holds.subscribe(), link }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.link.holds.send_replace(Instant::now());
    }
}

fn post(outbox: &mpsc::Sender<Vec<u8>>, stop: &mpsc::Sender<Ending>, frame: Vec<u8>) -> io::Result<()> {
    outbox.try_send(frame).map_err(|_| {
        let _ = stop.try_send(Ending::Faulty);
        io::Error::new(io::ErrorKind::ConnectionAborted, "the sandbox was lost")
    })
}

async fn speak(mut writer: impl AsyncWrite + Unpin, mut frames: mpsc::Receiver<Vec<u8>>) -> io::Result<()> {
    while let Some(frame) = frames.recv().await {
        writer.write_all(&frame).await?;
        writer.flush().await?;
    }
    Ok(())
}

async fn read_frame(reader: &mut (impl AsyncRead + Unpin)) -> io::Result<(Header, Vec<u8>)> {
    let mut header = [0; Header::SIZE];
    reader.read_exact(&mut header).await?;
    let header = Header::parse(header)?;
    let mut payload = vec![0; header.length];
    reader.read_exact(&mut payload).await?;
    Ok((header, payload))
}
