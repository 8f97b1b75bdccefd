//! Where a stream starts that names no event to resume from: with the turn that its client is waiting for.
//!
//! Clients send and open their stream in either order. If a turn is under way, the stream starts with that turn, and
//! otherwise with the next. That leaves a turn that is being interrupted, and one so quick that it ended between a
//! send and the stream. Either is given to a stream that sees no new input for a moment, unless it has ended and
//! another stream has read it and been closed.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use reinsman_protocol::{Entry, Event, EventId, SessionId, Status, Timestamp};
use reinsman_runtime::{SessionHandle, Update};
use reinsman_store::{EventQuery, Order, Page, Result, StoredSession};

/// How long after a send its client may take to open the stream.
const TO_OPEN: Duration = Duration::from_secs(2);

/// How long after opening a stream its client may take to send, before it is taken to have sent already.
const TO_SEND: Duration = Duration::from_millis(400);

/// For each session, the end of the first turn that a stream had read which was closed a moment ago.
#[derive(Default)]
pub(crate) struct Streamed(Mutex<HashMap<SessionId, (u64, Instant)>>);

/// The first position of a stream that was opened when the session was as `stored`.
pub(super) async fn position(
    session: &SessionHandle,
    stored: &StoredSession,
    streamed: &Streamed,
) -> Result<u64> {
    let opened = Timestamp::now();
    if stored.status != Status::Idle {
        let start = after_last_idle(session, stored.length).await?;
        let Some(interrupt) = interrupt_since(session, start).await? else { return Ok(start) };
        return Ok(next_turn(session, start, Some(interrupt)).await?.unwrap_or(start));
    }
    if stored.length == 1
        || opened.since(stored.updated_at) > TO_OPEN
        || next_turn(session, stored.length, None).await?.is_some()
    {
        return Ok(stored.length);
    }
    let end = after_last_idle(session, stored.length).await?;
    if end <= streamed.length(session.id()) {
        return Ok(stored.length);
    }
    let start = after_last_idle(session, end - 1).await?;
    let mut was_just_sent = false;
    let look = |entry: Entry| {
        let is_input = entry.event.starts_work() || matches!(entry.event, Event::UserInterrupt { .. });
        was_just_sent |= is_input && opened.since(entry.processed_at) <= TO_OPEN;
    };
    session.store().scan(session.id(), start..end, look).await?;
    Ok(if was_just_sent { start } else { stored.length })
}

/// The latest interrupt of the whole session that is queued, or logged from position `start` on.
async fn interrupt_since(session: &SessionHandle, start: u64) -> Result<Option<EventId>> {
    let page = Page { order: Order::NewestFirst, limit: 1, ..Page::default() };
    let query =
        EventQuery { session: session.id(), thread: None, types: vec!["user.interrupt".into()], page };
    let (logged, queued) = session.store().events(query).await?;
    let logged =
        logged.into_iter().filter(|entry| entry.position >= start).map(|entry| (entry.id, entry.event));
    let mut inputs = logged.chain(queued.into_iter().map(|input| (input.id, input.event)));
    Ok(inputs.rfind(|(_, event)| *event == Event::INTERRUPT).map(|(id, _)| id))
}

/// Where the work begins that a client sends within a moment, past position `from` and the event `after`.
async fn next_turn(session: &SessionHandle, from: u64, mut after: Option<EventId>) -> Result<Option<u64>> {
    let mut follower = session.follow(from);
    let mut read = from;
    loop {
        let sent = async {
            loop {
                match follower.next().await? {
                    Update::Entry(entry) if after.is_none() && entry.event.starts_work() => {
                        return Ok(Some(entry.position));
                    }
                    Update::Entry(entry) => {
                        read = entry.position + 1;
                        after.take_if(|id| *id == entry.id);
                    }
                    Update::Deleted => return Ok(None),
                    _ => {}
                }
            }
        };
        let sent: std::result::Result<Result<_>, _> = tokio::time::timeout(TO_SEND, sent).await;
        if let Ok(sent) = sent {
            let Some(position) = sent? else { return Ok(None) };
            return after_last_idle(session, position).await.map(Some);
        }
        // The queue first, since an input can only move from there into the log.
        let is_queued =
            session.store().queued(session.id()).await?.iter().any(|input| input.event.starts_work());
        if !is_queued && session.stored().await?.length <= read {
            return Ok(None);
        }
    }
}

/// The position after the last idle status among the log's first `length` entries.
async fn after_last_idle(session: &SessionHandle, length: u64) -> Result<u64> {
    let page = Page { order: Order::NewestFirst, after: Some(length), limit: 1, ..Page::default() };
    let query =
        EventQuery { session: session.id(), thread: None, types: vec!["session.status_idle".into()], page };
    let (idles, _) = session.store().events(query).await?;
    Ok(idles.first().map_or(0, |idle| idle.position + 1))
}

impl Streamed {
    pub(super) fn note(&self, session: SessionId, length: u64) {
        let mut closed = self.closed();
        if closed.len() == closed.capacity() {
            closed.retain(|_, (_, at)| at.elapsed() < TO_OPEN + TO_SEND);
        }
        let earlier = closed.get(&session).map_or(0, |(length, _)| *length);
        closed.insert(session, (length.max(earlier), Instant::now()));
    }

    fn length(&self, session: SessionId) -> u64 {
        self.closed().get(&session).map_or(0, |(length, _)| *length)
    }

    fn closed(&self) -> MutexGuard<'_, HashMap<SessionId, (u64, Instant)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
