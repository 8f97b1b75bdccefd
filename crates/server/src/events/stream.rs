//! A session's events as they happen, as server-sent events. A stream is pulled by its reader, so a slow
//! reader holds up only itself.

use std::{convert::Infallible, time::Duration};

use axum::{
    extract::State,
    http::HeaderMap,
    response::{
        IntoResponse,
        sse::{Event as Frame, KeepAlive, Sse},
    },
};
use futures::{StreamExt, stream};
use reinsman_protocol::{Block, Entry, EventId, SessionId, ThreadId, Timestamp};
use reinsman_runtime::{Follower, Update};
use reinsman_store::StoredSession;
use serde_json::{Value, json};

use super::{Client, Scope};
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
    client: Client,
    headers: HeaderMap,
    mut query: Query,
) -> Result<impl IntoResponse> {
    let deltas = query.take_all("event_deltas");
    query.finish()?;
    if deltas.iter().any(|kind| kind != MESSAGE && kind != "agent.thinking") {
        return Err(Error::invalid("event_deltas", "must be `agent.message` or `agent.thinking`"));
    }
    let stored = sessions::find(&app, session).await?;
    let thread = threads::check(&app, session, thread).await?;
    let from = match headers.get("last-event-id").filter(|id| !id.is_empty()) {
        Some(id) => position_after(&app, &stored, id.to_str().unwrap_or_default()).await?,
        None => app.unseen.start(session, &client).unwrap_or(stored.length),
    };

    let closing = app.closing.clone().cancelled_owned();
    let feed = Feed { follower: app.runtime.follow(session, from), app, client, session, thread, deltas };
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
    app: App,
    client: Client,
    session: SessionId,
    /// `None` for the events that the session lists.
    thread: Option<ThreadId>,
    follower: Follower,
    /// The kinds of event that the client wants previews of.
    deltas: Vec<String>,
}

impl Feed {
    /// The next frame, and the feed again unless that frame is the last.
    async fn next(mut self) -> (Frame, Option<Self>) {
        loop {
            match self.follower.next().await {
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
        let own = self.thread.unwrap_or(self.session.primary_thread());
        let wants = |thread, kind| thread == own && self.deltas.iter().any(|it| it == kind);
        let stored = |entry: &Entry| message(&entry.to_public(self.session)).id(entry.id.to_string());
        match update {
            Update::Entry(entry) if self.thread.is_some() => {
                (entry.thread_id == own && entry.event.is_public()).then(|| stored(entry))
            }
            Update::Entry(entry) if entry.is_listed(self.session) => {
                self.app.unseen.seen(self.session, &self.client, entry.position + 1);
                Some(stored(entry))
            }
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
