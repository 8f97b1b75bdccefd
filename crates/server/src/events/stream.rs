//! A session's events as they happen, as server-sent events. A stream is pulled by its reader, so a slow
//! reader holds up only itself.

use std::{convert::Infallible, time::Duration};

use axum::{
    http::HeaderMap,
    response::{
        IntoResponse, Response,
        sse::{Event as Frame, KeepAlive, Sse},
    },
};
use futures::{StreamExt, stream};
use reinsman_protocol::{Block, Entry, EventId, PublicEvent, SessionId, ThreadId, Timestamp};
use reinsman_request::{requests, words};
use reinsman_runtime::{Follower, SessionHandle, Update};
use reinsman_store::StoredSession;
use schemars::SchemaGenerator;

use super::start;
use crate::{
    App,
    http::{self, Content, Error, Id, Query, Result, encode, replies, typed_replies},
    sessions, threads,
};

const HEARTBEAT: Duration = Duration::from_secs(10);

requests! {
    pub(super) struct StreamQuery { event_deltas: Vec<PreviewedType> }
}

words! {
    enum PreviewedType {
        #[serde(rename = "agent.message")]
        Message,
        #[serde(rename = "agent.thinking")]
        Thinking,
    }
}

replies! {
    /// The data of one `message` frame.
    #[serde(untagged)]
    enum StreamedEvent { Logged(PublicEvent), Unlogged(UnloggedEvent) }

    #[serde(tag = "type")]
    enum UnloggedEvent {
        EventStart { event: PreviewedEvent },
        EventDelta { event_id: EventId, delta: ContentDelta },
        #[serde(rename = "session.deleted")]
        SessionDeleted { id: EventId, processed_at: Timestamp },
    }

    struct PreviewedEvent { r#type: PreviewedType, id: EventId }
}

typed_replies! {
    "content_delta" => struct ContentDelta { index: u32, content: Block }
}

pub(super) struct EventStream(Response);

impl http::Reply for EventStream {
    const CONTENT: Content =
        Content { media_type: "text/event-stream", schema: SchemaGenerator::subschema_for::<StreamedEvent> };

    fn into_response(self) -> Response {
        self.0
    }
}

pub(super) async fn stream(
    app: App,
    Id(session): Id<SessionId>,
    thread: Option<Id<ThreadId>>,
    headers: HeaderMap,
    Query(query): Query<StreamQuery>,
) -> Result<EventStream> {
    let deltas = query.event_deltas;
    let (handle, stored) = sessions::open(&app, session).await?;
    let thread = threads::check(&app, session, thread.map(|Id(id)| id)).await?;
    let follower = match headers.get("last-event-id").filter(|id| !id.is_empty()) {
        Some(id) => {
            Some(handle.follow(position_after(&app, &stored, id.to_str().unwrap_or_default()).await?))
        }
        None => None,
    };

    let closing = app.closing.clone().cancelled_owned();

    let subscriber = Subscriber { handle, opened_at: Box::new(stored), follower, thread, deltas };
    let frames = stream::unfold(Some(subscriber), async |subscriber| Some(subscriber?.next().await));
    let frames = stream::iter([Frame::default().comment("connected")]).chain(frames).take_until(closing);
    let sse = Sse::new(frames.map(Ok::<_, Infallible>));
    let sse = sse.keep_alive(KeepAlive::new().interval(HEARTBEAT).text("heartbeat"));
    // The header keeps nginx from holding frames back.
    Ok(EventStream(([("x-accel-buffering", "no")], sse).into_response()))
}

async fn position_after(app: &App, stored: &StoredSession, event: &str) -> Result<u64> {
    let unknown = || Error::invalid("Last-Event-ID", "not an event of this session");
    let session = stored.session.id;
    let event = event.parse().map_err(|_| unknown())?;
    // The queue first, since an input can only move from there into the log.
    if app.store().queued(session).await?.iter().any(|input| input.id == event) {
        return Ok(stored.length);
    }
    Ok(app.store().position_of(session, event).await?.ok_or_else(unknown)? + 1)
}

struct Subscriber {
    handle: SessionHandle,
    opened_at: Box<StoredSession>,
    /// `None` until it is known where the stream starts, which the client need not wait for.
    follower: Option<Follower>,
    /// `None` for the events that the session lists.
    thread: Option<ThreadId>,
    /// The kinds of event that the client wants previews of.
    deltas: Vec<PreviewedType>,
}

impl Subscriber {
    async fn next_update(&mut self) -> reinsman_store::Result<Update> {
        let follower = match &mut self.follower {
            Some(follower) => follower,
            none => {
                let from = Box::pin(start::position(&self.handle, &self.opened_at)).await?;
                none.insert(self.handle.follow(from))
            }
        };
        follower.next().await
    }

    /// The next frame, and the subscriber again unless that frame is the last.
    async fn next(mut self) -> (Frame, Option<Self>) {
        loop {
            match self.next_update().await {
                // The session may go while the start of the stream is still being looked for.
                Ok(Update::Deleted) | Err(reinsman_store::Error::NotFound) => {
                    let deleted = UnloggedEvent::SessionDeleted {
                        id: EventId::random(),
                        processed_at: Timestamp::now(),
                    };
                    return (message(StreamedEvent::Unlogged(deleted)), None);
                }
                Ok(update) if let Some(frame) = self.frame(&update) => return (frame, Some(self)),
                Ok(_) => {}
                Err(error) => {
                    return (
                        Frame::default().event("error").data(encode(&Error::from(error).to_public())),
                        None,
                    );
                }
            }
        }
    }

    fn frame(&self, update: &Update) -> Option<Frame> {
        let own = self.thread.unwrap_or(self.handle.id().primary_thread());
        let wants = |thread, kind| thread == own && self.deltas.contains(&kind);
        let stored = |entry: &Entry| {
            message(StreamedEvent::Logged(entry.to_public(self.handle.id()))).id(entry.id.to_string())
        };
        match update {
            Update::Entry(entry) if self.thread.is_some() => {
                (entry.thread_id == own && entry.event.is_public()).then(|| stored(entry))
            }
            Update::Entry(entry) if entry.is_listed(self.handle.id()) => Some(stored(entry)),
            Update::Started { thread, event, kind } => {
                let r#type =
                    if *kind == "agent.thinking" { PreviewedType::Thinking } else { PreviewedType::Message };
                let start = UnloggedEvent::EventStart { event: PreviewedEvent { r#type, id: *event } };
                wants(*thread, r#type).then(|| message(StreamedEvent::Unlogged(start)))
            }
            Update::Text { thread, event, text } if wants(*thread, PreviewedType::Message) => {
                let delta = ContentDelta { index: 0, content: Block::text(&**text) };
                Some(message(StreamedEvent::Unlogged(UnloggedEvent::EventDelta { event_id: *event, delta })))
            }
            _ => None,
        }
    }
}

fn message(data: StreamedEvent) -> Frame {
    // JSON allows these bare, but clients that split text into lines would cut the frame at them.
    let json = encode(&data).replace('\u{85}', r"\u0085").replace('\u{2028}', r"\u2028");
    Frame::default().event("message").data(json.replace('\u{2029}', r"\u2029"))
}
