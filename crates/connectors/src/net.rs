//! The one way out to the network.

use std::io;

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderName, Request, Response, header};
use http_body_util::{BodyExt, LengthLimitError, Limited, combinators::UnsyncBoxBody};
use mime::Mime;
use url::Url;

use crate::content::excerpt;

pub(crate) const USER_AGENT: &str = concat!("reinsman/", env!("CARGO_PKG_VERSION"));

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

/// Sends one request to its absolute URI. It follows no redirect and sets no timeout.
#[async_trait]
pub trait Http: Send + Sync {
    async fn send(&self, request: Request<Bytes>) -> Result<Response<Body>, HttpError>;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HttpError {
    /// The network policy refused, so nothing was sent.
    #[error("{0}")]
    NotAllowed(String),
    #[error("{0}")]
    Failed(String),
}

impl From<http::Error> for HttpError {
    fn from(error: http::Error) -> Self {
        Self::Failed(format!("the request is not valid: {error}"))
    }
}

/// The start of a request whose reply must not be compressed.
pub(crate) fn request(method: http::Method, url: &str) -> http::request::Builder {
    let request = Request::builder().method(method).uri(url);
    request.header(header::USER_AGENT, USER_AGENT).header(header::ACCEPT_ENCODING, "identity")
}

pub(crate) async fn read(body: Body, limit: usize) -> Result<Bytes, HttpError> {
    match Limited::new(body, limit).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(HttpError::Failed(too_large(limit))),
        Err(error) => Err(HttpError::Failed(format!("the reply broke off: {error}"))),
    }
}

pub(crate) fn too_large(limit: usize) -> String {
    format!("the reply is larger than {} MiB", limit >> 20)
}

/// A failed reply in a line.
pub(crate) fn refusal(status: http::StatusCode, body: &[u8]) -> String {
    match excerpt(&String::from_utf8_lossy(body), 500) {
        said if said.is_empty() => format!("HTTP {status}"),
        said => format!("HTTP {status}: {said}"),
    }
}

pub(crate) fn header(response: &Response<Body>, name: HeaderName) -> Option<&str> {
    str::from_utf8(response.headers().get(name)?.as_bytes()).ok()
}

pub(crate) fn media_type(response: &Response<Body>) -> Option<Mime> {
    header(response, header::CONTENT_TYPE)?.parse().ok()
}

/// Where a reply from `url` redirects to.
pub(crate) fn redirect(url: &Url, response: &Response<Body>) -> Option<Url> {
    url.join(header(response, header::LOCATION).filter(|_| response.status().is_redirection())?).ok()
}
