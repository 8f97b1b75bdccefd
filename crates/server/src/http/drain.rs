//! A request is often refused before its body is read. If the rest were left unread the connection would be
//! cut, and a client that sends everything first would see a reset in place of our error.

use std::{
    mem,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::Request,
};
use futures::StreamExt;
use http_body::{Frame, SizeHint};

const LONGEST_DRAIN: Duration = Duration::from_secs(10);

pub(crate) async fn drain_if_unread(request: Request) -> Request {
    request.map(|body| Body::new(Drained(body)))
}

/// A body that throws away what is left of it when it is dropped.
struct Drained(Body);

impl Drop for Drained {
    fn drop(&mut self) {
        if !self.0.is_end_stream() {
            let mut rest = mem::take(&mut self.0).into_data_stream();
            let discard = async move { while let Some(Ok(_)) = rest.next().await {} };
            reinsman_task::spawn(tokio::time::timeout(LONGEST_DRAIN, discard));
        }
    }
}

impl HttpBody for Drained {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        Pin::new(&mut self.0).poll_frame(cx)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}
