//! A session's events: sending them, listing them, streaming them, and the raw log beneath.

mod attach;
mod content;
mod denied;
pub(crate) mod inputs;
mod list;
mod stream;
mod unseen;

use axum::{
    Router,
    extract::State,
    http::header::CONTENT_TYPE,
    response::IntoResponse,
    routing::{get, post},
};
use reinsman_protocol::{Entry, Event, Input, SessionId, Status, Stop, StopReason, ThreadId};
use reinsman_store::{EventQuery, Order, Page, StoredSession, Write};
use serde::Deserialize;
use serde_json::json;

pub(crate) use self::{attach::attach_files, unseen::Unseen};
use crate::{
    App,
    http::{Commit, Error, Field, Id, Query, Reply, Result},
    sessions, threads,
};

pub(crate) fn routes() -> Router<App> {
    Router::new()
        .route("/v1/sessions/{id}/events", post(send).get(list::list))
        .route("/v1/sessions/{id}/events/stream", get(stream::stream))
        .route("/v1/sessions/{id}/threads/{thread}/events", get(list::list))
        .route("/v1/sessions/{id}/threads/{thread}/stream", get(stream::stream))
        .route("/v1/sessions/{id}/compact", post(compact))
        .route("/v1/sessions/{id}/resume", post(resume))
        .route("/v1/sessions/{id}/log", get(log))
}

/// The ids in the path of a list or stream, which may be one thread's.
#[derive(Deserialize)]
struct Scope {
    id: SessionId,
    thread: Option<ThreadId>,
}

async fn send(State(app): State<App>, Id(id): Id<SessionId>, commit: Commit, body: Field) -> Reply {
    let stored = sessions::find(&app, id).await?;
    let mut inputs = body.object(|fields| inputs::sent(fields.take("events")))?;
    for input in &inputs {
        if let Event::UserInterrupt { session_thread_id } = input.event {
            threads::check(&app, id, session_thread_id).await?;
        }
    }
    attach_files(&app, &mut inputs).await?;
    enqueue(&app, &stored, commit, inputs).await
}

async fn compact(State(app): State<App>, Id(id): Id<SessionId>, commit: Commit) -> Reply {
    let stored = sessions::find(&app, id).await?;
    if stored.session.agent.harness.kind.is_guest() {
        return Err(Error::bad_request("this session's harness compacts for itself"));
    }
    enqueue(&app, &stored, commit, vec![Input::new(Event::UserCompact)]).await
}

async fn resume(State(app): State<App>, Id(id): Id<SessionId>, commit: Commit) -> Reply {
    let stored = sessions::find(&app, id).await?;
    let page = Page { order: Order::NewestFirst, limit: 1, ..Page::default() };
    let types = vec!["session.status_idle".into()];
    let (idles, _) = app.store().events(EventQuery { session: id, thread: None, types, page }).await?;
    let is_pause = |entry: &Entry| {
        matches!(entry.event, Event::SessionIdle(Stop { stop_reason: StopReason::Paused { .. } }))
    };
    if stored.status != Status::Idle || !idles.iter().any(is_pause) {
        return Err(Error::bad_request("the session is not paused"));
    }
    enqueue(&app, &stored, commit, vec![Input::new(Event::UserResume)]).await
}

async fn enqueue(app: &App, stored: &StoredSession, commit: Commit, inputs: Vec<Input>) -> Reply {
    let id = stored.session.id;
    let shown = json!({ "data": inputs.iter().map(Input::to_public).collect::<Vec<_>>() });
    let inputs = denied::without_answers(app, stored, inputs).await?;
    // Before the commit, since a harness that is awake may log the inputs at once.
    let is_first = app.unseen.sent(id, stored.length);
    let reply = commit.reply(vec![Write::Enqueue { session: id, inputs }], shown).await;
    match reply {
        Ok(_) => app.runtime.wake(id),
        Err(_) if is_first => app.unseen.seen(id, u64::MAX),
        Err(_) => {}
    }
    reply
}

/// Entries by position, private ones too. `next_from` says where to go on if the page was cut short.
async fn log(State(app): State<App>, Id(id): Id<SessionId>, mut query: Query) -> Result<impl IntoResponse> {
    const PAGE_BYTES: usize = 8 << 20;
    const ENTRIES_AT_ONCE: u64 = 32;

    let (from, to) = (query.take("from")?.unwrap_or(0), query.take("to")?.unwrap_or(u64::MAX));
    query.finish()?;
    if to < from {
        return Err(Error::invalid("to", "must not be less than `from`"));
    }
    let end = sessions::find(&app, id).await?.length.min(to);
    let (mut data, mut next) = (Vec::new(), from);
    while next < end && data.len() < PAGE_BYTES {
        let entries = app.store().slice(id, next, end.min(next + ENTRIES_AT_ONCE)).await?;
        if entries.is_empty() {
            return Err(Error::not_found("session", id));
        }
        for entry in entries {
            if data.len() < PAGE_BYTES {
                data.extend((next > from).then_some(b','));
                serde_json::to_writer(&mut data, &entry).expect("an entry was JSON when it was read");
                next += 1;
            }
        }
    }
    app.unseen.seen(id, next);
    let tail = format!(r#"],"next_from":{}}}"#, json!((next < end).then_some(next)));
    Ok(([(CONTENT_TYPE, "application/json")], [br#"{"data":["#, &data[..], tail.as_bytes()].concat()))
}
