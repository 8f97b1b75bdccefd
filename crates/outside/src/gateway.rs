//! The model, as an outside harness in the sandbox reaches it. It needs no provider's key, and gets no reply unjudged.

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::future::OptionFuture;
use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use reinsman_egress::{Body, full};
use reinsman_harness::{OutsideAnswer, OutsideMessage};
use reinsman_protocol::{self as protocol, ModelErrorKind, Prompt, ReplyPart};
use serde_json::{Value, json};
use tokio::sync::{OwnedMutexGuard, oneshot};

use super::{Channel, messages, turn_is_over};
use crate::lock;

const MAX_REQUEST_BYTES: usize = 32 << 20;

pub(super) struct Gateway {
    /// Good for this turn and this port alone.
    pub key: String,
    line: Channel,
    /// By a hash of their messages. An outside harness that tires of waiting and asks again takes its place back.
    asked: Mutex<HashMap<u64, Arc<tokio::sync::Mutex<Place>>>>,
    /// The calls that it was let run and has not shown results of. `None` until it has had a step.
    released: Mutex<Option<HashSet<String>>>,
}

/// Where an answer will come, until it has been taken.
type Place = Option<oneshot::Receiver<OutsideAnswer>>;

struct Refusal(StatusCode, String);

pub(super) async fn serve(gateway: Option<Arc<Gateway>>, request: Request<Body>) -> Response<Body> {
    let answer = match gateway {
        Some(gateway) => gateway.answer(request).await,
        None => Err(Refusal(StatusCode::FORBIDDEN, "this is a proxy: ask it for a whole URL".into())),
    };
    answer.unwrap_or_else(|Refusal(status, message)| {
        let error = json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}});
        respond(status, "application/json", error.to_string())
    })
}

impl Gateway {
    pub(super) fn new(line: Channel) -> Self {
        let key = format!("sk-reinsman-{}", uuid::Uuid::new_v4().simple());
        Self { key, line, asked: Mutex::default(), released: Mutex::default() }
    }

    /// Whether the outside harness takes its steps through us, so that they are in the log without its saying so.
    pub(super) fn is_used(&self) -> bool {
        lock(&self.released).is_some()
    }

    pub(super) fn has_released(&self, is_it: impl Fn(&str) -> bool) -> bool {
        lock(&self.released).iter().flatten().any(|call| is_it(call))
    }

    async fn answer(&self, request: Request<Body>) -> Result<Response<Body>, Refusal> {
        let invalid = |why: String| Refusal(StatusCode::BAD_REQUEST, why);
        let (head, body) = request.into_parts();
        let mut keys = ["x-api-key", "authorization"].into_iter().filter_map(|name| head.headers.get(name));
        if !keys.any(|key| key.as_bytes().ends_with(self.key.as_bytes())) {
            return Err(Refusal(StatusCode::UNAUTHORIZED, "the key is not this turn's".into()));
        }
        let body = Limited::new(body, MAX_REQUEST_BYTES).collect().await;
        let body =
            body.map_err(|error| Refusal(StatusCode::PAYLOAD_TOO_LARGE, error.to_string()))?.to_bytes();
        match head.uri.path().trim_start_matches("/v1") {
            "/messages" => {}
            "/messages/count_tokens" => {
                let estimate = json!({"input_tokens": body.len() / 4});
                return Ok(respond(StatusCode::OK, "application/json", estimate.to_string()));
            }
            _ => return Err(Refusal(StatusCode::NOT_FOUND, "only /v1/messages is served".into())),
        }
        let asked: Value = serde_json::from_slice(&body).map_err(|error| invalid(error.to_string()))?;
        let mut hasher = DefaultHasher::new();
        asked["messages"].hash(&mut hasher);
        let OutsideAnswer { reply, closed } =
            self.ask(hasher.finish(), messages::prompt(&asked).map_err(invalid)?).await;
        let reply = reply.map_err(|error| match error.kind {
            // These are the words on which an outside harness makes its conversation shorter.
            ModelErrorKind::TooLong { .. } => invalid(format!("prompt is too long: {}", error.message)),
            _ => invalid(error.message),
        })?;
        let message = messages::message(&reply, &closed, &asked["model"]);
        Ok(match asked["stream"] == true {
            true => respond(StatusCode::OK, "text/event-stream", messages::stream(&message)),
            false => respond(StatusCode::OK, "application/json", message.to_string()),
        })
    }

    async fn ask(&self, hash: u64, prompt: Prompt) -> OutsideAnswer {
        let is_step = !prompt.tools.is_empty();
        self.forget_answered(&prompt);
        let mut place = match self.abandoned_place(hash).await {
            Some(place) => place,
            None => {
                let message =
                    if is_step { OutsideMessage::Step(prompt) } else { OutsideMessage::Request(prompt) };
                let place = Arc::new(tokio::sync::Mutex::new(Some(self.line.send(message).await)));
                let held = place.clone().lock_owned().await;
                lock(&self.asked).insert(hash, place);
                held
            }
        };
        let answer =
            OptionFuture::from(place.as_mut()).await.and_then(Result::ok).unwrap_or_else(turn_is_over);
        *place = None;
        lock(&self.asked).remove(&hash);
        if is_step && let Ok(reply) = &answer.reply {
            let theirs = reply.parts.iter().filter_map(|part| match part {
                ReplyPart::Call(call) if !answer.closed.contains_key(&call.id) => Some(call.id.clone()),
                _ => None,
            });
            lock(&self.released).get_or_insert_default().extend(theirs);
        }
        answer
    }

    /// A second asking can come before the first one's connection is seen to close. If that stays open, two
    /// subagents have asked the same, and each needs its own reply.
    async fn abandoned_place(&self, hash: u64) -> Option<OwnedMutexGuard<Place>> {
        let place = lock(&self.asked).get(&hash)?.clone();
        let held = tokio::time::timeout(Duration::from_secs(1), place.lock_owned()).await;
        held.ok().filter(|place| place.is_some())
    }

    fn forget_answered(&self, prompt: &Prompt) {
        let Some(released) = &mut *lock(&self.released) else { return };
        for message in &prompt.messages {
            if let protocol::Body::Results(results) = &message.body {
                results.iter().for_each(|result| _ = released.remove(&result.call_id));
            }
        }
    }
}

fn respond(status: StatusCode, media_type: &'static str, text: String) -> Response<Body> {
    let response = Response::builder().status(status).header(header::CONTENT_TYPE, media_type);
    response.body(full(text)).expect("the media type is fit for a header")
}
