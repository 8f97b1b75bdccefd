//! A session's events: sending them, listing them, streaming them, and the raw log beneath.

mod attach;
mod content;
mod denied;
pub(crate) mod inputs;
mod list;
mod page;
mod start;
mod stream;

use axum::{Extension, extract::State, response::Response};
use reinsman_protocol::{Entry, Event, Input, SessionId, Status, Stop, StopReason, ThreadId};
use reinsman_runtime::SessionHandle;
use reinsman_store::{EventQuery, Order, Page, StoredSession};
use serde::Deserialize;
use serde_json::json;

use self::page::JsonPage;
pub(crate) use self::{attach::attach_files, start::Streamed};
use crate::{
    App,
    http::{Commit, Error, Field, Id, Query, Reply, Result, Route},
    openapi::shapes,
    sessions, threads,
    work::{self, Worker},
};

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::post("sessions.events.send", "/v1/sessions/{session_id}/events", send)
            .takes::<shapes::EventsParams>()
            .gives::<shapes::SentEvents>(),
        Route::get("sessions.events.list", "/v1/sessions/{session_id}/events", list::list)
            .query::<shapes::EventListing>()
            .gives::<shapes::Page<shapes::Event>>(),
        Route::get("sessions.events.stream", "/v1/sessions/{session_id}/events/stream", stream::stream)
            .query::<shapes::StreamQuery>()
            .header("Last-Event-ID")
            .gives_as::<shapes::StreamedEvent>("text/event-stream"),
        Route::get(
            "sessions.threads.events.list",
            "/v1/sessions/{session_id}/threads/{thread_id}/events",
            list::list,
        )
        .query::<shapes::EventListing>()
        .gives::<shapes::Page<shapes::Event>>(),
        Route::get(
            "sessions.threads.events.stream",
            "/v1/sessions/{session_id}/threads/{thread_id}/stream",
            stream::stream,
        )
        .query::<shapes::StreamQuery>()
        .header("Last-Event-ID")
        .gives_as::<shapes::StreamedEvent>("text/event-stream"),
        Route::post("sessions.compact", "/v1/sessions/{session_id}/compact", compact)
            .about("Summarise the conversation")
            .gives::<shapes::SentCommands>(),
        Route::post("sessions.resume", "/v1/sessions/{session_id}/resume", resume)
            .about("Go on from a pause")
            .gives::<shapes::SentCommands>(),
        Route::get("sessions.log", "/v1/sessions/{session_id}/log", log)
            .about("Read the raw log by position")
            .query::<shapes::LogQuery>()
            .gives::<shapes::LogPage>(),
    ]
}

/// The ids in the path of a list or stream, which may be one thread's.
#[derive(Deserialize)]
struct Scope {
    session_id: SessionId,
    thread_id: Option<ThreadId>,
}

async fn send(
    State(app): State<App>,
    Id(id): Id<SessionId>,
    worker: Option<Extension<Worker>>,
    commit: Commit,
    body: Field,
) -> Reply {
    let (session, stored) = sessions::open(&app, id).await?;
    let mut inputs = body.object(|fields| inputs::sent(fields.take("events")))?;
    work::check_inputs(&stored.session, &inputs, worker.as_deref())?;
    for input in &inputs {
        if let Event::UserInterrupt { session_thread_id } = input.event {
            threads::check(&app, id, session_thread_id).await?;
        }
    }
    attach_files(&app, &mut inputs).await?;
    enqueue(&app, &session, &stored, commit, inputs).await
}

async fn compact(State(app): State<App>, Id(id): Id<SessionId>, commit: Commit) -> Reply {
    let (session, stored) = sessions::open(&app, id).await?;
    if stored.session.agent.harness.kind.is_guest() {
        return Err(Error::bad_request("this session's harness compacts for itself"));
    }
    enqueue(&app, &session, &stored, commit, vec![Input::new(Event::UserCompact)]).await
}

async fn resume(State(app): State<App>, Id(id): Id<SessionId>, commit: Commit) -> Reply {
    let (session, stored) = sessions::open(&app, id).await?;
    let page = Page { order: Order::NewestFirst, limit: 1, ..Page::default() };
    let types = vec!["session.status_idle".into()];
    let (idles, _) = app.store().events(EventQuery { session: id, thread: None, types, page }).await?;
    let is_pause = |entry: &Entry| {
        matches!(entry.event, Event::SessionIdle(Stop { stop_reason: StopReason::Paused { .. } }))
    };
    if stored.status != Status::Idle || !idles.iter().any(is_pause) {
        return Err(Error::bad_request("the session is not paused"));
    }
    enqueue(&app, &session, &stored, commit, vec![Input::new(Event::UserResume)]).await
}

async fn enqueue(
    app: &App,
    session: &SessionHandle,
    stored: &StoredSession,
    commit: Commit,
    inputs: Vec<Input>,
) -> Reply {
    let shown = json!({ "data": inputs.iter().map(Input::to_public).collect::<Vec<_>>() });
    let inputs = denied::without_answers(app, stored, inputs).await?;
    let needs_worker = stored.session.self_hosted.is_some() && inputs.iter().any(|it| it.event.starts_work());
    let write = session.sending(inputs);
    match needs_worker {
        true => work::commit_input(app, &commit, &stored.session, write, shown).await,
        false => commit.reply(vec![write], shown).await,
    }
}

/// Entries by position, private ones too. `next_from` says where to go on if the page was cut short.
async fn log(State(app): State<App>, Id(id): Id<SessionId>, mut query: Query) -> Result<Response> {
    let (from, to) = (query.take("from")?.unwrap_or(0), query.take("to")?.unwrap_or(u64::MAX));
    query.finish()?;
    if to < from {
        return Err(Error::invalid("to", "must not be less than `from`"));
    }
    let end = sessions::find(&app, id).await?.length.min(to);
    let (mut page, mut next) = (JsonPage::default(), from);
    while next < end && !page.is_full() {
        let (entries, _) = app.store().slice_from(id, next).await?;
        if entries.is_empty() {
            return Err(Error::not_found("session", id));
        }
        for entry in entries {
            if next < end && !page.is_full() {
                page.push(&entry);
                next += 1;
            }
        }
    }
    Ok(page.finish("next_from", (next < end).then_some(next)))
}
