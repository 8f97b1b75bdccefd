//! Two-way byte streams over one connection. Each has a window of its own, so a slow reader holds up nothing else.

use std::{
    collections::{HashMap, VecDeque, hash_map::Entry},
    io::{self, Read, Write},
    sync::{Arc, Mutex},
    task::{Context, Poll, Wake, Waker, ready},
    thread::{self, Thread},
};

use crate::{
    frame::{self, Header, Kind, MAX_PIECE, violation},
    lock,
};

/// The most bytes that a stream has sent and its reader has not taken.
const WINDOW: usize = 4 * MAX_PIECE;

/// One side's streams. A brain opens those with odd ids, a hand those with even ones.
pub struct Streams {
    /// None once the connection is lost.
    open: Mutex<Option<HashMap<u32, Flow>>>,
    send: Box<dyn Fn(Vec<u8>) + Send + Sync>,
}

#[derive(Default)]
struct Flow {
    inbox: VecDeque<u8>,
    /// Bytes read and not yet credited to the peer.
    taken: usize,
    /// Bytes written and not yet credited by the peer.
    in_flight: usize,
    end: Option<Result<(), String>>,
    closed: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

impl Flow {
    fn wake(&mut self) {
        self.reader.take().into_iter().chain(self.writer.take()).for_each(Waker::wake);
    }
}

impl Streams {
    /// `send` puts a frame on the connection.
    pub fn new(send: impl Fn(Vec<u8>) + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { open: Mutex::new(Some(HashMap::new())), send: Box::new(send) })
    }

    pub fn open(self: &Arc<Self>, id: u32) -> io::Result<Stream> {
        match lock(&self.open).as_mut().ok_or_else(lost)?.entry(id) {
            Entry::Occupied(_) => return Err(violation("the id of an open stream")),
            Entry::Vacant(entry) => entry.insert(Flow::default()),
        };
        Ok(Stream { id, streams: self.clone() })
    }

    /// Takes in a frame of the peer's. An error means that the peer broke the protocol.
    pub fn receive(&self, header: Header, payload: &[u8]) -> io::Result<()> {
        let mut open = lock(&self.open);
        // Frames may cross our own `Close`.
        let Some(flow) = open.as_mut().and_then(|open| open.get_mut(&header.stream)) else { return Ok(()) };
        match header.kind {
            Kind::Data if flow.inbox.len() + flow.taken + payload.len() > WINDOW => {
                return Err(violation("more than a stream's window"));
            }
            Kind::Data => flow.inbox.extend(payload),
            Kind::Credit => {
                let credit = payload.try_into().ok().map(u32::from_be_bytes);
                let left = credit.and_then(|credit| flow.in_flight.checked_sub(credit as usize));
                flow.in_flight = left.ok_or_else(|| violation("credit for bytes that were not sent"))?;
            }
            Kind::End if payload.is_empty() => flow.end = Some(Ok(())),
            Kind::End => flow.end = Some(Err(String::from_utf8_lossy(payload).into_owned())),
            Kind::Close => flow.closed = true,
            Kind::Message => return Err(violation("a message on a stream")),
        }
        flow.wake();
        Ok(())
    }

    /// Fails every stream, because the connection is gone.
    pub fn disconnect(&self) {
        let flows = lock(&self.open).take();
        flows.into_iter().flat_map(HashMap::into_values).for_each(|mut flow| flow.wake());
    }
}

/// Reading ends well only if the peer called [`Stream::end`], so a cut never passes for the whole.
pub struct Stream {
    id: u32,
    streams: Arc<Streams>,
}

impl Stream {
    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn poll_read(&self, context: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let (count, credit) = ready!(self.with_flow(|flow| {
            if flow.inbox.is_empty() {
                return match &flow.end {
                    Some(end) => Poll::Ready(end.clone().map(|()| (0, 0)).map_err(io::Error::other)),
                    None if flow.closed => Poll::Ready(Err(io::ErrorKind::ConnectionReset.into())),
                    None => wait(&mut flow.reader, context),
                };
            }
            let count = flow.inbox.read(buffer)?;
            flow.taken += count;
            let credit = if flow.taken >= WINDOW / 2 { std::mem::take(&mut flow.taken) } else { 0 };
            Poll::Ready(Ok((count, credit)))
        }))?;
        if credit > 0 {
            self.send(Kind::Credit, &(credit as u32).to_be_bytes());
        }
        Poll::Ready(Ok(count))
    }

    pub fn poll_write(&self, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let count = ready!(self.with_flow(|flow| match WINDOW - flow.in_flight {
            _ if flow.closed => Poll::Ready(Err(io::ErrorKind::BrokenPipe.into())),
            0 => wait(&mut flow.writer, context),
            room => {
                let count = bytes.len().min(room).min(MAX_PIECE);
                flow.in_flight += count;
                Poll::Ready(Ok(count))
            }
        }))?;
        self.send(Kind::Data, &bytes[..count]);
        Poll::Ready(Ok(count))
    }

    /// Ends what this side writes. The peer's reader meets the end of the stream, or this error.
    pub fn end(&self, outcome: io::Result<()>) {
        let reason = outcome.err().map(|error| error.to_string()).unwrap_or_default();
        self.send(Kind::End, &reason.as_bytes()[..reason.len().min(MAX_PIECE)]);
    }

    fn send(&self, kind: Kind, payload: &[u8]) {
        (self.streams.send)(frame::encode(kind, self.id, payload));
    }

    fn with_flow<T>(&self, act: impl FnOnce(&mut Flow) -> Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        act(lock(&self.streams.open).as_mut().and_then(|open| open.get_mut(&self.id)).ok_or_else(lost)?)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let flow = lock(&self.streams.open).as_mut().and_then(|open| open.remove(&self.id));
        if flow.is_some_and(|flow| !flow.closed) {
            self.send(Kind::Close, &[]);
        }
    }
}

impl Read for &Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        block_on(|context| self.poll_read(context, buffer))
    }
}

impl Write for &Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        block_on(|context| self.poll_write(context, bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn wait<T>(slot: &mut Option<Waker>, context: &Context<'_>) -> Poll<T> {
    *slot = Some(context.waker().clone());
    Poll::Pending
}

fn block_on<T>(mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> T {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Arc::new(Unpark(thread::current())).into();
    loop {
        match poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return value,
            Poll::Pending => thread::park(),
        }
    }
}

fn lost() -> io::Error {
    io::Error::new(io::ErrorKind::ConnectionAborted, "the sandbox was lost")
}
