//! A session's threads: the primary one, its team's, and those of subagents.

mod fold;

use reinsman_protocol::{Event, Input, SessionId, Status, ThreadId, ThreadRef, Timestamp};
use reinsman_request::requests;
use reinsman_store::{EventQuery, Page, StoredSession};

use self::fold::{Thread, ThreadReply, fold};
use crate::{
    App,
    http::{Commit, Error, Id, Listing, PageQuery, Query, Result, Table, select},
    sessions, workflows,
};

pub(crate) fn routes(table: &mut impl Table) {
    let mut threads = table.section("sessions.threads", "/v1/sessions/{session_id}/threads");
    threads.get("list", "", list);
    threads.get("retrieve", "/{thread_id}", retrieve);
    threads.post("archive", "/{thread_id}/archive", archive);
}

requests! {
    struct ThreadsQuery { statuses: Vec<Status>, rest: PageQuery<1000> }
}

/// Refuses a thread that the session never had. Returns it, unless it is the primary one.
pub(crate) async fn check(
    app: &App,
    session: SessionId,
    thread: Option<ThreadId>,
) -> Result<Option<ThreadId>> {
    let Some(thread) = thread.filter(|thread| *thread != session.primary_thread()) else { return Ok(None) };
    let page = Page { limit: 1, ..Page::default() };
    let query = EventQuery { session, thread: Some(thread), types: Vec::new(), page };
    if app.store().events(query).await?.0.is_empty() { Err(missing(thread)) } else { Ok(Some(thread)) }
}

async fn list(
    app: App,
    Id(id): Id<SessionId>,
    Query(query): Query<ThreadsQuery>,
) -> Result<Listing<ThreadReply>> {
    let ThreadsQuery { statuses, rest } = query;
    let page = rest.oldest_first()?;
    let stored = sessions::find(&app, id).await?;
    let key = |thread: &Thread| (thread.created_at, thread.position);
    let is_wanted = |thread: &Thread| {
        (statuses.is_empty() || statuses.contains(&thread.status)) && page.after < Some(key(thread))
    };
    // In a fork, the primary thread is younger than those that were copied.
    let past_primary = page.after.filter(|&after| after >= (stored.session.created_at, 0));
    let start = past_primary.map_or(0, |(_, position)| position.saturating_add(1));
    let fill_page = |threads: &[Thread]| {
        threads.iter().take_while(|it| it.has_ended()).filter(|it| is_wanted(it)).count() > page.limit
    };
    let threads =
        select(&page, fold(&app, &stored, start, fill_page).await?.into_iter().filter(is_wanted), key);
    Listing::new(threads, page.order, page.limit, key).try_map(|thread| Ok(thread.to_public(id)))
}

async fn retrieve(app: App, Id(session): Id<SessionId>, Id(id): Id<ThreadId>) -> Result<ThreadReply> {
    Ok(find(&app, &sessions::find(&app, session).await?, id).await?.to_public(session))
}

/// Archiving again changes nothing.
async fn archive(
    app: App,
    Id(session): Id<SessionId>,
    Id(id): Id<ThreadId>,
    commit: Commit,
) -> Result<ThreadReply> {
    let (handle, stored) = sessions::open_served(&app, session).await?;
    let mut thread = find(&app, &stored, id).await?;
    if thread.has_ended() {
        return commit.reply(Vec::new(), thread.to_public(session)).await;
    }
    if id == session.primary_thread() {
        return Err(Error::bad_request("the primary thread ends with its session; archive that"));
    }
    if thread.workflow_run_id.is_some() {
        return Err(workflows::refusal(
            "the thread belongs to an open workflow run, and is archived with it",
        ));
    }
    if thread.status != Status::Idle || thread.is_paused {
        return Err(Error::bad_request("the thread is in the middle of its work; interrupt it first"));
    }
    let ended = ThreadRef { session_thread_id: id, agent_name: thread.agent.name.clone() };
    let input = Input::new(Event::ThreadTerminated(ended));
    let event = input.id;
    thread.set_status(Status::Terminated, Timestamp::now());
    let reply = commit.reply(vec![handle.sending(vec![input])], thread.to_public(session)).await?;
    sessions::wait_until_logged(&handle, &stored, event).await;
    Ok(reply)
}

async fn find(app: &App, stored: &StoredSession, id: ThreadId) -> Result<Thread> {
    let has_ended = |threads: &[Thread]| threads.iter().any(|it| it.id == id && it.has_ended());
    fold(app, stored, 0, has_ended).await?.into_iter().find(|it| it.id == id).ok_or_else(|| missing(id))
}

fn missing(id: ThreadId) -> Error {
    Error::not_found("thread", id).coded(Some("thread_not_found"))
}
