//! A scripted model that speaks Anthropic's Messages, slowly.

use std::{convert::Infallible, time::Duration};

use anyhow::Result;
use axum::{Router, body::Body, http::header::CONTENT_TYPE, routing::post};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::net::TcpSocket;

/// Each reply is `words` deltas, `pace` apart. Returns the base URL.
pub(crate) fn start(words: usize, pace: Duration) -> Result<String> {
    let socket = TcpSocket::new_v4()?;
    socket.bind("127.0.0.1:0".parse()?)?;
    let listener = socket.listen(4096)?;
    let url = format!("http://{}", listener.local_addr()?);
    let answer = move |_: String| async move { ([(CONTENT_TYPE, "text/event-stream")], reply(words, pace)) };
    tokio::spawn(axum::serve(listener, Router::new().route("/v1/messages", post(answer))).into_future());
    Ok(url)
}

fn reply(words: usize, pace: Duration) -> Body {
    let usage = json!({ "input_tokens": 100, "output_tokens": words });
    let opening = frames([
        json!({ "type": "message_start", "message": { "id": "msg_1", "content": [], "usage": usage } }),
        json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "" } }),
    ]);
    let delta = json!({ "type": "text_delta", "text": "word " });
    let word = frames([json!({ "type": "content_block_delta", "index": 0, "delta": delta })]);
    let closing = frames([
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]);
    let words = stream::repeat(word).take(words).then(move |word| async move {
        tokio::time::sleep(pace).await;
        word
    });
    Body::from_stream(
        stream::iter([opening]).chain(words).chain(stream::iter([closing])).map(Ok::<_, Infallible>),
    )
}

fn frames<const N: usize>(events: [Value; N]) -> String {
    events
        .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default()))
        .concat()
}
