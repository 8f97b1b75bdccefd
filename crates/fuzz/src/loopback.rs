//! A server on loopback that answers each request with the bytes that it was last given.

use std::sync::{Arc, Mutex};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};

use crate::TOKIO;

#[derive(Clone)]
pub(crate) struct Loopback {
    pub url: String,
    pub answer: Arc<Mutex<Vec<u8>>>,
    /// The head and the body of the last request.
    pub request: Arc<Mutex<(String, Vec<u8>)>>,
}

impl Loopback {
    pub(crate) fn start() -> Self {
        let listener = TOKIO.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let this = Self { url, answer: Arc::default(), request: Arc::default() };
        let server = this.clone();
        TOKIO.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(server.clone().serve(BufReader::new(socket)));
            }
        });
        this
    }

    async fn serve(self, mut socket: BufReader<TcpStream>) -> std::io::Result<()> {
        socket.get_ref().set_nodelay(true)?;
        // Or closed connections would use up the ports.
        socket.get_ref().set_zero_linger()?;
        loop {
            let mut head = String::new();
            while socket.read_line(&mut head).await? > 2 {}
            let field =
                |name| head.lines().find_map(|line| Some(line.to_lowercase().strip_prefix(name)?.to_owned()));
            let mut body = vec![0; field("content-length: ").map_or(0, |length| length.parse().unwrap())];
            let is_last = head.is_empty() || field("upgrade: ").is_some();
            if !head.is_empty() {
                socket.read_exact(&mut body).await?;
                *self.request.lock().unwrap() = (head, body);
                let answer = self.answer.lock().unwrap().clone();
                socket.write_all(&answer).await?;
            }
            if is_last {
                socket.shutdown().await?;
                return socket.read_to_end(&mut Vec::new()).await.map(drop);
            }
        }
    }
}

/// A reply whose body arrives in pieces of these sizes, and then in one more.
pub(crate) fn chunked(head: &[u8], body: &[u8], sizes: &[u8]) -> Vec<u8> {
    let mut reply = [head, b"transfer-encoding: chunked\r\n\r\n"].concat();
    for piece in cut(body, sizes).into_iter().filter(|piece| !piece.is_empty()) {
        reply.extend([format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat());
    }
    [&reply[..], b"0\r\n\r\n"].concat()
}

pub(crate) fn cut<'a>(mut bytes: &'a [u8], sizes: &[u8]) -> Vec<&'a [u8]> {
    let mut take = |size: &u8| bytes.split_off(..bytes.len().min((*size).into())).unwrap();
    let mut pieces = Vec::from_iter(sizes.iter().map(&mut take));
    pieces.push(bytes);
    pieces
}
