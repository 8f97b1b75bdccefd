//! Bodies as streams of bytes: decompressed and rewritten a chunk at a time. Trailers are dropped.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use async_compression::tokio::bufread::{BrotliDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder};
use bytes::Bytes;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use http::{HeaderMap, header};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio::io::AsyncRead;
use tokio_util::io::{ReaderStream, StreamReader};

use super::Rewriter;
use crate::Body;

const CHUNK_BYTES: usize = 128 * 1024;
const MAX_CODINGS: usize = 3;
/// A body may grow to this size, and beyond it by [`MAX_RATIO`], which is more than gzip can reach.
const FREE_BYTES: u64 = 64 << 20;
const MAX_RATIO: u64 = 1100;

pub(super) type Chunks = BoxStream<'static, io::Result<Bytes>>;

#[derive(Clone, Copy)]
pub(super) enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

/// The codings of a body, in the order in which they were applied. `None` if we cannot undo them.
pub(super) fn codings(headers: &HeaderMap) -> Option<Vec<Coding>> {
    let mut codings = Vec::new();
    for value in
        headers.get_all(header::CONTENT_ENCODING).iter().chain(headers.get_all(header::TRANSFER_ENCODING))
    {
        for name in value.to_str().ok()?.to_ascii_lowercase().split(',') {
            codings.push(match name.trim() {
                "" | "identity" | "chunked" => continue,
                "gzip" | "x-gzip" => Coding::Gzip,
                "deflate" => Coding::Deflate,
                "br" => Coding::Brotli,
                "zstd" => Coding::Zstd,
                _ => return None,
            });
        }
    }
    (codings.len() <= MAX_CODINGS).then_some(codings)
}

/// Removes the headers that describe the bytes of a body that is being changed.
pub(super) fn forget_framing(headers: &mut HeaderMap) {
    let digests = ["content-md5", "digest", "content-digest", "repr-digest"];
    for name in
        ["content-length", "content-encoding", "transfer-encoding", "trailer"].into_iter().chain(digests)
    {
        headers.remove(name);
    }
}

pub(super) fn decoded(chunks: Chunks, codings: &[Coding]) -> Chunks {
    if codings.is_empty() {
        return chunks;
    }
    let allowed = Arc::new(AtomicU64::new(FREE_BYTES));
    let earned = allowed.clone();
    let counted =
        chunks.inspect_ok(move |chunk| _ = earned.fetch_add(chunk.len() as u64 * MAX_RATIO, Relaxed));
    let mut produced = 0;
    let bounded = codings.iter().rev().fold(counted.boxed(), undo).and_then(move |chunk| {
        produced += chunk.len() as u64;
        let fits = produced <= allowed.load(Relaxed);
        async move {
            // Decompressing never waits, so it must make room for other tasks itself.
            tokio::task::coop::consume_budget().await;
            if fits { Ok(chunk) } else { Err(io::Error::other("proxy: the body expands too much")) }
        }
    });
    bounded.boxed()
}

fn undo(chunks: Chunks, coding: &Coding) -> Chunks {
    let reader = StreamReader::new(chunks);
    match coding {
        Coding::Deflate => read(ZlibDecoder::new(reader)),
        Coding::Brotli => read(BrotliDecoder::new(reader)),
        Coding::Gzip => {
            let mut decoder = GzipDecoder::new(reader);
            decoder.multiple_members(true);
            read(decoder)
        }
        Coding::Zstd => {
            let mut decoder = ZstdDecoder::new_for_http(reader);
            decoder.multiple_members(true);
            read(decoder)
        }
    }
}

/// `observe` sees the rewriter after each chunk. If the stream breaks, what was held back is dropped.
pub(super) fn rewritten(
    chunks: Chunks,
    mut rewriter: Rewriter,
    observe: impl Fn(&Rewriter) + Send + 'static,
) -> Chunks {
    let marked = chunks.map_ok(|chunk| (chunk, false)).chain(stream::iter([Ok((Bytes::new(), true))]));
    let mut broken = false;
    let output = marked.map(move |next| {
        let (chunk, is_last) = next.inspect_err(|_| broken = true)?;
        let output = if broken { Bytes::new() } else { rewriter.push(chunk, is_last) };
        observe(&rewriter);
        Ok(output)
    });
    output.try_filter(|chunk| std::future::ready(!chunk.is_empty())).boxed()
}

pub(super) fn read(reader: impl AsyncRead + Send + 'static) -> Chunks {
    ReaderStream::with_capacity(reader, CHUNK_BYTES).boxed()
}

pub(super) fn chunks(body: Body) -> Chunks {
    body.into_data_stream().boxed()
}

pub(super) fn body(chunks: Chunks) -> Body {
    StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync()
}
