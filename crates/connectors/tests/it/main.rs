#![allow(clippy::unwrap_used)]

mod config;
mod fetch;
mod mcp;
mod real_servers;
mod search;

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use reinsman_connectors::{Body, Http, HttpError};
use reinsman_protocol::{Object, ToolOutput, WebOptions, text_of};
use serde_json::Value;

type Reply = Result<Response<Body>, HttpError>;
type Answer = dyn Fn(&Request<Bytes>) -> Reply + Send + Sync;

/// A network that is one function, and remembers what it was sent.
struct Mock {
    answer: Box<Answer>,
    sent: Mutex<Vec<Request<Bytes>>>,
}

impl Mock {
    fn new(answer: impl Fn(&Request<Bytes>) -> Reply + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { answer: Box::new(answer), sent: Mutex::default() })
    }

    fn sent(&self) -> Vec<Request<Bytes>> {
        self.sent.lock().unwrap().clone()
    }
}

#[async_trait]
impl Http for Mock {
    async fn send(&self, request: Request<Bytes>) -> Reply {
        self.sent.lock().unwrap().push(request.clone());
        (self.answer)(&request)
    }
}

fn reply(status: u16, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Reply {
    let head = headers.iter().fold(Response::builder(), |head, (name, value)| head.header(*name, *value));
    Ok(head
        .status(status)
        .body(Full::new(body.into()).map_err(|never| match never {}).boxed_unsync())
        .unwrap())
}

fn json_reply(body: &Value) -> Reply {
    reply(200, &[("content-type", "application/json")], body.to_string())
}

/// A reply that starts with `head` and then repeats `filler` for ever, or falls silent if that is empty.
fn endless(media: &str, head: &'static str, filler: &str) -> Reply {
    let filler =
        stream::repeat(Bytes::from(filler.to_owned())).take(if filler.is_empty() { 0 } else { usize::MAX });
    let frames =
        stream::iter([head.into()]).chain(filler).chain(stream::pending()).map(|it| Ok(Frame::data(it)));
    Ok(Response::builder()
        .header("content-type", media)
        .body(StreamBody::new(frames).boxed_unsync())
        .unwrap())
}

fn body_of(request: &Request<Bytes>) -> Value {
    serde_json::from_slice(request.body()).unwrap_or_default()
}

fn object(value: Value) -> Object {
    serde_json::from_value(value).unwrap()
}

fn options(value: Value) -> WebOptions {
    serde_json::from_value(value).unwrap()
}

#[track_caller]
fn assert_fails(output: &ToolOutput, words: &str) {
    assert!(output.is_error && text_of(&output.content).contains(words), "{output:?}");
}

const PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

fn png() -> Vec<u8> {
    STANDARD.decode(PNG).unwrap()
}

/// The runtime spawns each of these, so this must compile.
fn _every_tool_can_move_between_threads(
    http: &dyn Http,
    client: &reinsman_connectors::McpClient,
    web: &WebOptions,
    input: &Object,
) -> impl Send {
    (
        client.tools(),
        client.call("", input),
        reinsman_connectors::web_fetch(http, web, input),
        reinsman_connectors::web_search(http, "", web, input),
        reinsman_connectors::web_search_anthropic(http, "", "", "", None, web, input),
        reinsman_connectors::web_search_openai(http, "", "", "", web, input),
    )
}
