//! A session's events: sending them, listing them, streaming them, and the raw log beneath.

mod attach;
mod content;

pub(crate) mod inputs;
mod list;
mod page;
mod start;
mod stream;

use reinsman_protocol::{
    Entry, Event, EventId, Input, Permission, PublicEvent, SessionId, Status, Stop, StopReason, Timestamp,
};
use reinsman_request::{Unread, requests};
use reinsman_runtime::SessionHandle;
use reinsman_store::{EventQuery, StoredSession};
use serde::Serialize;

pub(crate) use self::attach::attach_files;
use self::{inputs::EventsParams, page::SizedPage};
use crate::{
    App,
    http::{Commit, Encoded, Error, Id, Query, Result, Table, replies},
    sessions, threads,
    work::{self, Worker},
};

pub(crate) fn routes(table: &mut impl Table) {
    let mut session = table.section("sessions", "/v1/sessions/{session_id}");
    session.post("events.send", "/events", send);
    session.get("events.list", "/events", list::list);
    session.get("events.stream", "/events/stream", stream::stream).header("Last-Event-ID");
    session
        .get("stream", "/stream", stream::stream)
        .about("The same as events/stream")
        .header("Last-Event-ID");
    session.post("compact", "/compact", compact).about("Summarise the conversation");
    session.post("resume", "/resume", resume).about("Go on from a pause");
    session.get("log", "/log", log).about("Read the raw log by position");

    let mut thread =
        table.section("sessions.threads.events", "/v1/sessions/{session_id}/threads/{thread_id}");
    thread.get("list", "/events", list::list);
    thread.get("stream", "/stream", stream::stream).header("Last-Event-ID");
}

requests! {
    struct LogQuery {
        from: Option<u64>,
        /// Excluded.
        to: Option<u64>,
    }
}

replies! {
    struct SentEvents { data: Vec<PublicEvent> }

    struct SentCommands { data: Vec<SentCommand> }

    struct SentCommand {
        id: EventId,
        processed_at: Option<Timestamp>,
        #[schemars(extend("enum" = ["user.compact", "user.resume"]))]
        r#type: &'static str,
    }

    struct LogPage {
        data: Vec<Encoded<Entry>>,
        /// Where to go on, if the page was cut short.
        next_from: Option<u64>,
    }
}

async fn send(
    app: App,
    Id(id): Id<SessionId>,
    worker: Option<Worker>,
    commit: Commit,
    body: Unread<EventsParams>,
) -> Result<SentEvents> {
    let (session, stored) = sessions::open(&app, id).await?;
    let params = body.read()?;
    let while_calls_wait = params.while_calls_wait == Some(true);
    let mut inputs = params.into_inputs()?;
    // The inputs are a copy of it, and it may be large.
    drop(body);
    work::check_inputs(&stored.session, &inputs, worker.as_ref())?;
    for input in &inputs {
        if let Event::UserInterrupt { session_thread_id } = input.event {
            threads::check(&app, id, session_thread_id).await?;
        }
    }
    attach_files(&app, &mut inputs).await?;
    let sent = SentEvents { data: inputs.iter().map(Input::to_public).collect() };
    sessions::held::check_inputs(&app, &stored.session, &inputs)?;
    let inputs = without_denied_results(&session, inputs).await?;
    if !while_calls_wait && stored.status != Status::Terminated && !stored.summary.awaited.is_empty() {
        session.check_answers_come_first(&inputs).await?;
    }
    enqueue(&app, &session, &stored, commit, inputs, sent).await
}

async fn compact(app: App, Id(id): Id<SessionId>, commit: Commit) -> Result<SentCommands> {
    let (session, stored) = sessions::open(&app, id).await?;
    if stored.session.agent.harness.kind.is_outside() {
        return Err(Error::bad_request("this session's harness compacts for itself"));
    }
    send_command(&app, &session, &stored, commit, Event::UserCompact).await
}

async fn resume(app: App, Id(id): Id<SessionId>, commit: Commit) -> Result<SentCommands> {
    let (session, stored) = sessions::open(&app, id).await?;
    let (idles, _) = app.store().events(EventQuery::last(id, &["session.status_idle"], u64::MAX)).await?;
    let is_pause = |entry: &Entry| {
        matches!(entry.event, Event::SessionIdle(Stop { stop_reason: StopReason::Paused { .. } }))
    };
    if stored.status != Status::Idle || !idles.iter().any(is_pause) {
        return Err(Error::bad_request("the session is not paused"));
    }
    send_command(&app, &session, &stored, commit, Event::UserResume).await
}

async fn send_command(
    app: &App,
    session: &SessionHandle,
    stored: &StoredSession,
    commit: Commit,
    event: Event,
) -> Result<SentCommands> {
    let input = Input::new(event);
    let sent = SentCommand { id: input.id, processed_at: None, r#type: input.event.kind() };
    sessions::held::check_inputs(app, &stored.session, std::slice::from_ref(&input))?;
    enqueue(app, session, stored, commit, vec![input], SentCommands { data: vec![sent] }).await
}

async fn enqueue<T: Serialize>(
    app: &App,
    session: &SessionHandle,
    stored: &StoredSession,
    commit: Commit,
    inputs: Vec<Input>,
    reply: T,
) -> Result<T> {
    let needs_worker = stored.session.self_hosted.is_some() && inputs.iter().any(|it| it.event.starts_work());
    let mut writes = vec![session.sending(inputs)];
    if needs_worker {
        writes.extend(work::ensure_work_item(app, &stored.session).await?);
    }
    commit.reply(writes, reply).await
}

/// A client may answer a custom call without looking at its permission. If that was a denial, the answer is taken
/// and has no effect.
async fn without_denied_results(session: &SessionHandle, inputs: Vec<Input>) -> Result<Vec<Input>> {
    let mut kept = Vec::new();
    for input in inputs {
        if let Event::UserCustomToolResult { custom_tool_use_id, .. } = input.event
            && let Some(Entry { event: Event::AgentCustomToolUse(call), .. }) =
                session.entry(custom_tool_use_id).await?
            && call.evaluated_permission == Permission::Deny
        {
            continue;
        }
        kept.push(input);
    }
    Ok(kept)
}

/// Entries by position, private ones too.
async fn log(
    app: App,
    Id(id): Id<SessionId>,
    Query(LogQuery { from, to }): Query<LogQuery>,
) -> Result<LogPage> {
    let from = from.unwrap_or(0);
    let to = to.unwrap_or(u64::MAX);
    if to < from {
        return Err(Error::invalid("to", "must not be less than `from`"));
    }
    let end = sessions::find(&app, id).await?.length.min(to);
    let mut page = SizedPage::new();
    let mut next = from;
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
    Ok(LogPage { data: page.items, next_from: (next < end).then_some(next) })
}
