//! Byte streams to and from a sandbox, as tokio's traits.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use reinsman_hand::{Stream, ToHand};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    sync::OwnedSemaphorePermit,
};

use crate::link::Hold;

/// A file, or a standard stream of a process, in a sandbox. If the sandbox is lost, reads and writes fail.
pub struct Pipe {
    /// The error is that of the request, if it could not be sent.
    stream: io::Result<Stream>,
    _hold: Option<Hold>,
}

impl Pipe {
    /// Opens streams and sends the message that names them.
    pub(crate) fn request<const N: usize>(
        hold: &Hold,
        message: impl FnOnce([u32; N]) -> ToHand,
    ) -> [Self; N] {
        let streams: [_; N] = std::array::from_fn(|_| hold.link.open_stream());
        let ids = streams.each_ref().map(|stream| stream.as_ref().map_or(0, Stream::id));
        let sent = hold.link.send(&message(ids));
        streams
            .map(|stream| Self { stream: sent.as_ref().map_err(copy).and(stream), _hold: Some(hold.clone()) })
    }

    fn stream(&self) -> io::Result<&Stream> {
        self.stream.as_ref().map_err(copy)
    }
}

fn copy(error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), error.to_string())
}

impl AsyncRead for Pipe {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.initialize_unfilled_to(buffer.remaining().min(reinsman_hand::frame::MAX_PIECE));
        let count = ready!(self.stream()?.poll_read(context, room))?;
        buffer.advance(count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Pipe {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.stream()?.poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.stream().map(|stream| stream.end(Ok(()))))
    }
}

/// A connection that a program in a sandbox made to its proxy port.
pub struct Connection {
    io: Pin<Box<dyn Duplex>>,
    _place: OwnedSemaphorePermit,
}

trait Duplex: AsyncRead + AsyncWrite + Send + Sync {}
impl<T: AsyncRead + AsyncWrite + Send + Sync> Duplex for T {}

impl Connection {
    pub(crate) fn direct(socket: TcpStream, place: OwnedSemaphorePermit) -> Self {
        // It fails only if the peer has gone, which the first read tells.
        let _ = socket.set_nodelay(true);
        Self { io: Box::pin(socket), _place: place }
    }

    pub(crate) fn carried(stream: Stream, place: OwnedSemaphorePermit) -> Self {
        Self { io: Box::pin(Pipe { stream: Ok(stream), _hold: None }), _place: place }
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.io.as_mut().poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.io.as_mut().poll_shutdown(context)
    }
}
