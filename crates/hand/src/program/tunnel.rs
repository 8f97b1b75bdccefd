//! The sandbox's proxy port, its only way out, and the way in to its own ports.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, Shutdown, TcpListener, TcpStream},
    sync::{Arc, mpsc},
};

use reinsman_hand::{MAX_CONNECTIONS, Stream, ToBrain};

use crate::{background, brain::Hand, requests::pour};

/// Opens the port and points the usual variables at it.
pub(crate) fn listen(env: &mut Vec<(String, String)>) -> io::Result<TcpListener> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let url = format!("http://{}", listener.local_addr()?);
    let direct = "localhost,127.0.0.1,::1";
    for (name, value) in
        [("http_proxy", &*url), ("https_proxy", &url), ("all_proxy", &url), ("no_proxy", direct)]
    {
        env.extend([name.to_owned(), name.to_uppercase()].map(|name| (name, value.to_owned())));
    }
    env.push(("NODE_USE_ENV_PROXY".into(), "1".into()));
    Ok(listener)
}

/// Carries each connection to the brain as a stream.
pub(crate) fn carry(hand: &Hand, listener: &TcpListener) {
    // The channel is a semaphore: it holds one item for each open connection.
    let (occupy, occupied) = mpsc::sync_channel(MAX_CONNECTIONS);
    let occupied = Arc::new(std::sync::Mutex::new(occupied));
    for (socket, number) in listener.incoming().flatten().zip(1u32..) {
        let Some(brain) = hand.brain() else { continue };
        let _ = occupy.send(());
        let place = Permit(occupied.clone());
        let Ok(stream) = brain.streams.open(number.wrapping_mul(2)) else { continue };
        brain.send(&ToBrain::Connected(stream.id()));
        // Without threads the connection is dropped, which its client sees.
        let _ = relay(Arc::new((socket, stream, Some(place))));
    }
}

/// Joins a stream of the brain's to a server of the sandbox.
pub(crate) fn connect(port: u16, stream: Stream) {
    let _ = background(move || {
        // A server that was told `localhost` may listen on either.
        match TcpStream::connect((Ipv4Addr::LOCALHOST, port))
            .or_else(|_| TcpStream::connect((Ipv6Addr::LOCALHOST, port)))
        {
            Ok(socket) => drop(relay(Arc::new((socket, stream, None)))),
            Err(error) => stream.end(Err(error)),
        }
    });
}

struct Permit(Arc<std::sync::Mutex<mpsc::Receiver<()>>>);

impl Drop for Permit {
    fn drop(&mut self) {
        let _ = reinsman_hand::lock(&self.0).try_recv();
    }
}

fn relay(connection: Arc<(TcpStream, Stream, Option<Permit>)>) -> io::Result<()> {
    connection.0.set_nodelay(true)?;
    let upward = connection.clone();
    background(move || {
        let (socket, stream, _) = &*connection;
        let ended = pour(stream, socket);
        let _ = socket.shutdown(if ended.is_ok() { Shutdown::Write } else { Shutdown::Both });
    })?;
    background(move || upward.1.end(pour(&upward.0, &upward.1))).map(drop)
}
