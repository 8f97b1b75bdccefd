//! WebSockets (RFC 6455). From a host with a secret, each message is scrubbed as it streams by.

use std::io;

use bytes::Bytes;
use hyper::upgrade::OnUpgrade;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::{splice, upgraded};
use crate::Rewriter;

const FINAL: u8 = 0x80;
const EXTENSIONS: u8 = 0x70;
const CONTROL: u8 = 0x08;
const OPCODE: u8 = 0x0f;
const CONTINUATION: u8 = 0;
const MAX_CONTROL_BYTES: usize = 125;

pub(super) async fn run(client: OnUpgrade, host: OnUpgrade, scrubber: Option<Rewriter>) -> io::Result<()> {
    let client = upgraded(client).await?;
    let host = upgraded(host).await?;
    let Some(scrubber) = scrubber else { return splice(client, host).await };
    let (mut from_client, mut to_client) = tokio::io::split(client);
    let (from_host, mut to_host) = tokio::io::split(host);
    let upward = async {
        tokio::io::copy(&mut from_client, &mut to_host).await?;
        to_host.shutdown().await
    };
    let downward = async {
        scrub(BufReader::with_capacity(64 * 1024, from_host), &mut to_client, scrubber).await?;
        to_client.shutdown().await
    };
    tokio::try_join!(upward, downward).map(drop)
}

async fn scrub(
    mut host: impl AsyncBufRead + Unpin,
    client: &mut (impl AsyncWrite + Unpin),
    mut scrubber: Rewriter,
) -> io::Result<()> {
    while !host.fill_buf().await?.is_empty() {
        let flags = host.read_u8().await?;
        let mut left = match host.read_u8().await? {
            short @ 0..=125 => short.into(),
            126 => host.read_u16().await?.into(),
            127 => host.read_u64().await?,
            _ => return Err(io::Error::other("a masked frame from a server")),
        };
        if flags & EXTENSIONS != 0 || flags & CONTROL != 0 && left > MAX_CONTROL_BYTES as u64 {
            return Err(io::Error::other("a frame that cannot be scrubbed"));
        }
        if flags & CONTROL != 0 {
            let payload = scrubber.rewrite(&take(&mut host, left).await?);
            send(client, flags, &payload[..payload.len().min(MAX_CONTROL_BYTES)]).await?;
            continue;
        }
        // A frame states its length before its payload, so a long one goes on as several fragments.
        let mut opcode = flags & OPCODE;
        loop {
            let piece = take(&mut host, left.min(1 << 20)).await?;
            left -= piece.len() as u64;
            let ends_message = left == 0 && flags & FINAL != 0;
            send(client, opcode | if ends_message { FINAL } else { 0 }, &scrubber.push(piece, ends_message))
                .await?;
            opcode = CONTINUATION;
            if left == 0 {
                break;
            }
        }
    }
    Ok(())
}

async fn take(host: &mut (impl AsyncBufRead + Unpin), length: u64) -> io::Result<Bytes> {
    let mut bytes = vec![0; length as usize];
    host.read_exact(&mut bytes).await?;
    Ok(bytes.into())
}

async fn send(client: &mut (impl AsyncWrite + Unpin), flags: u8, payload: &[u8]) -> io::Result<()> {
    let length = match payload.len() {
        short @ 0..=125 => vec![short as u8],
        medium @ 126..=0xffff => [&[126][..], &(medium as u16).to_be_bytes()].concat(),
        long => [&[127][..], &(long as u64).to_be_bytes()].concat(),
    };
    client.write_all(&[&[flags][..], &length, payload].concat()).await?;
    client.flush().await
}
