//! The Unix socket that a hand listens on. It lies in the session's directory, which no sandbox can see.

use std::{
    fs::{self, File},
    io::{self, IoSliceMut},
    mem::MaybeUninit,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::net::{UnixListener, UnixStream},
    },
    path::Path,
};

use reinsman_hand::frame::violation;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ipproto, recvmsg, sockopt};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, Interest},
    net::TcpListener,
    time::timeout,
};

use crate::{
    Error, about,
    link::{Transport, WELCOME_TIME, read_welcome},
};

pub(crate) const SOCKET: &str = "hand.sock";

/// A socket for a new hand, and the first connection to it.
pub(super) fn listen(dir: &Path) -> io::Result<(UnixListener, UnixStream)> {
    remove(dir);
    through(dir, |path| Ok((UnixListener::bind(path)?, UnixStream::connect(path)?))).map_err(about(dir))
}

pub(super) fn connect(dir: &Path) -> io::Result<Option<UnixStream>> {
    match through(dir, |path| UnixStream::connect(path)) {
        Ok(stream) => Ok(Some(stream)),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {
            Ok(None)
        }
        Err(error) => Err(about(dir)(error)),
    }
}

pub(super) fn remove_if_dead(dir: &Path) {
    if let Ok(None) = connect(dir) {
        remove(dir);
    }
}

pub(super) fn remove(dir: &Path) {
    let _ = fs::remove_file(dir.join(SOCKET));
}

/// A socket's path may have only 107 bytes, so it is reached through a descriptor of its directory.
fn through<T>(dir: &Path, act: impl FnOnce(&str) -> io::Result<T>) -> io::Result<T> {
    let dir = File::open(dir)?;
    act(&format!("/proc/self/fd/{}/{SOCKET}", dir.as_raw_fd()))
}

pub(super) async fn greet(
    stream: UnixStream,
    greeting: &[u8],
    provisioned: bool,
) -> Result<Transport, Error> {
    stream.set_nonblocking(true)?;
    let mut stream = tokio::net::UnixStream::from_std(stream)?;
    let exchange = async {
        stream.write_all(greeting).await?;
        let (first, descriptor) = stream.async_io(Interest::READABLE, || receive_first(&stream)).await?;
        let id = read_welcome(&mut first.as_slice().chain(&mut stream)).await?;
        Ok::<_, Error>((id, descriptor.map(proxy_port).transpose()?))
    };
    let (id, proxy) = timeout(WELCOME_TIME, exchange).await.map_err(io::Error::from)??;
    let (reader, writer) = stream.into_split();
    Ok(Transport { id, reader: Box::pin(reader), writer: Box::pin(writer), proxy, provisioned })
}

/// The first byte from the hand, with the descriptor that may be attached to it.
fn receive_first(stream: &tokio::net::UnixStream) -> io::Result<([u8; 1], Option<OwnedFd>)> {
    let mut byte = [0];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(stream, &mut [IoSliceMut::new(&mut byte)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    Ok((byte, descriptor))
}

fn proxy_port(descriptor: OwnedFd) -> io::Result<TcpListener> {
    if sockopt::socket_protocol(&descriptor)? != Some(ipproto::TCP)
        || !sockopt::socket_acceptconn(&descriptor)?
    {
        return Err(violation("a descriptor that is not a listening TCP socket"));
    }
    let listener = std::net::TcpListener::from(descriptor);
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}
