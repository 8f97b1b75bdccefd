//! A session's events as they happen, as server-sent events. A stream is pulled by its reader, so a slow
//! reader holds up only itself.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    extract::State,
    http::HeaderMap,
    response::{
        IntoResponse,
        sse::{Event as Frame, KeepAlive, Sse},
    },
};
use futures::{StreamExt, stream};
use reinsman_protocol::{Block, Entry, EventId, ThreadId, Timestamp};
use reinsman_runtime::{Follower, SessionHandle, Update};
use reinsman_store::StoredSession;
use serde_json::{Value, json};

use super::{Scope, Streamed, start};
use crate::{
    App,
    http::{Error, Id, Query, Result},
    sessions, threads,
};

const HEARTBEAT: Duration = Duration::from_secs(10);
const MESSAGE: &str = "agent.message";

pub(super) async fn stream(
    State(app): State<App>,
    Id(Scope { session_id: session, thread_id: thread }): Id<Scope>,
    headers: HeaderMap,
    mut query: Query,
) -> Result<impl IntoResponse> {
    let deltas = query.take_all("event_deltas");
    query.finish()?;
    if deltas.iter().any(|kind| kind != MESSAGE && kind != "agent.thinking") {
        return Err(Error::invalid("event_deltas", "must be `agent.message` or `agent.thinking`"));
    }
    let (handle, stored) = sessions::open(&app, session).await?;
    let thread = threads::check(&app, session, thread).await?;
    let follower = match headers.get("last-event-id").filter(|id| !id.is_empty()) {
        Some(id) => {
            Some(handle.follow(position_after(&app, &stored, id.to_str().unwrap_or_default()).await?))
        }
        None => None,
    };

    let closing = app.closing.clone().cancelled_owned();
    let streamed = app.streamed.clone();
    let feed = Feed { handle, opened_at: Box::new(stored), follower, thread, deltas, streamed, length: 0 };
    let frames = stream::unfold(Some(feed), async |feed| Some(feed?.next().await));
    let frames = stream::iter([Frame::default().comment("connected")]).chain(frames).take_until(closing);
    let sse = Sse::new(frames.map(Ok::<_, Infallible>));
    // The header keeps nginx from holding frames back.
    Ok((
        [("x-accel-buffering", "no")],
        sse.keep_alive(KeepAlive::new().interval(HEARTBEAT).text("heartbeat")),
    ))
}

async fn position_after(app: &App, stored: &StoredSession, event: &str) -> Result<u64> {
    let unknown = || Error::invalid("Last-Event-ID", "not an event of this session");
    let (session, event) = (stored.session.id, event.parse().map_err(|_| unknown())?);
    // The queue first, since an input can only move from there into the log.
    if app.store().queued(session).await?.iter().any(|input| input.id == event) {
        return Ok(stored.length);
    }
    Ok(app.store().position_of(session, event).await?.ok_or_else(unknown)? + 1)
}

struct Feed {
    handle: SessionHandle,
    opened_at: Box<StoredSession>,
    /// `None` until it is known where the stream starts, which the client need not wait for.
    follower: Option<Follower>,
    /// `None` for the events that the session lists.
    thread: Option<ThreadId>,
    /// The kinds of event that the client wants previews of.
    deltas: Vec<String>,
    streamed: Arc<Streamed>,
    /// How much of the log it has read.
    length: u64,
}

impl Drop for Feed {
    fn drop(&mut self) {
        if self.thread.is_none() {
            self.streamed.note(self.handle.id(), self.length);
        }
    }
}

impl Feed {
    async fn next_update(&mut self) -> reinsman_store::Result<Update> {
        let follower = match &mut self.follower {
            Some(follower) => follower,
            none => {
                let from = Box::pin(start::position(&self.handle, &self.opened_at, &self.streamed)).await?;
                none.insert(self.handle.follow(from))
            }
        };
        let update = follower.next().await?;
        if let Update::Entry(entry) = &update {
            self.length = entry.position + 1;
        }
        Ok(update)
    }

    /// The next frame, and the feed again unless that frame is the last.
    async fn next(mut self) -> (Frame, Option<Self>) {
        loop {
            match self.next_update().await {
                Ok(Update::Deleted) => {
                    let (id, now) = (EventId::random(), Timestamp::now());
                    return (
                        message(&json!({ "type": "session.deleted", "id": id, "processed_at": now })),
                        None,
                    );
                }
                Ok(update) if let Some(frame) = self.frame(&update) => return (frame, Some(self)),
                Ok(_) => {}
                Err(error) => {
                    return (
                        Frame::default().event("error").data(Error::from(error).to_public().to_string()),
                        None,
                    );
                }
            }
        }
    }

    fn frame(&self, update: &Update) -> Option<Frame> {
        let own = self.thread.unwrap_or(self.handle.id().primary_thread());
        let wants = |thread, kind| thread == own && self.deltas.iter().any(|it| it == kind);
        let stored = |entry: &Entry| message(&entry.to_public(self.handle.id())).id(entry.id.to_string());
        match update {
            Update::Entry(entry) if self.thread.is_some() => {
                (entry.thread_id == own && entry.event.is_public()).then(|| stored(entry))
            }
            Update::Entry(entry) if entry.is_listed(self.handle.id()) => Some(stored(entry)),
            Update::Started { thread, event, kind } if wants(*thread, *kind) => {
                Some(message(&json!({ "type": "event_start", "event": { "type": kind, "id": event } })))
            }
            Update::Text { thread, event, text } if wants(*thread, MESSAGE) => {
                let delta = json!({ "type": "content_delta", "index": 0, "content": Block::text(&**text) });
                Some(message(&json!({ "type": "event_delta", "event_id": event, "delta": delta })))
            }
            _ => None,
        }
    }
}

fn message(data: &Value) -> Frame {
    // JSON allows these bare, but clients that split text into lines would cut the frame at them.
    let json = data.to_string().replace('\u{85}', r"\u0085").replace('\u{2028}', r"\u2028");
    Frame::default().event("message").data(json.replace('\u{2029}', r"\u2029"))
}
