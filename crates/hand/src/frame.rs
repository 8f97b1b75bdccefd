//! A frame is a kind (one byte), a stream and a length (four bytes each, big-endian), and a payload.

use std::io;

use serde::Serialize;

/// The longest message: room for a 20 MiB PDF in base64.
pub const MAX_MESSAGE: usize = 32 << 20;

/// The longest piece of a stream, and so the longest that a stream can delay a message.
pub const MAX_PIECE: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// JSON that belongs to no stream.
    Message,
    Data,
    /// The reader has taken this many bytes, so the writer may send as many more.
    Credit,
    /// The writer is done. A payload says why it failed.
    End,
    /// The peer has dropped the stream.
    Close,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub kind: Kind,
    pub stream: u32,
    pub length: usize,
}

impl Header {
    pub const SIZE: usize = 9;

    /// Refuses an oversized frame before any of it is read.
    pub fn parse(bytes: [u8; Self::SIZE]) -> io::Result<Self> {
        let [kind, s0, s1, s2, s3, length @ ..] = bytes;
        let kinds = [Kind::Message, Kind::Data, Kind::Credit, Kind::End, Kind::Close];
        let kind = *kinds.get(usize::from(kind)).ok_or_else(|| violation("a frame of an unknown kind"))?;
        let length = u32::from_be_bytes(length) as usize;
        if length > if kind == Kind::Message { MAX_MESSAGE } else { MAX_PIECE } {
            return Err(violation("an oversized frame"));
        }
        Ok(Self { kind, stream: u32::from_be_bytes([s0, s1, s2, s3]), length })
    }
}

/// The frame for a message, unless it is longer than [`MAX_MESSAGE`].
pub fn message(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let json = serde_json::to_vec(message)?;
    if json.len() > MAX_MESSAGE {
        return Err(io::Error::other(format!("the message is over the limit of {} MiB", MAX_MESSAGE >> 20)));
    }
    Ok(encode(Kind::Message, 0, &json))
}

pub fn encode(kind: Kind, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&[kind as u8][..], &stream.to_be_bytes(), &(payload.len() as u32).to_be_bytes(), payload].concat()
}

/// The error for a peer that sent `what`, against the protocol.
pub fn violation(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("the peer sent {what}"))
}
