//! Where a stream starts that names no event to resume from: with the turn under way, or else with the next.
//!
//! Clients send and open their stream in either order, so a turn may end, or be interrupted, just before its stream
//! is opened. Nothing in the log tells that from a client which is about to send again. So such a turn is given to
//! a stream unless a message follows. The answer rests on the log alone, and is the same on every node.

use std::time::Duration;

use reinsman_protocol::{Event, Status, Timestamp};
use reinsman_runtime::{SessionHandle, Update};
use reinsman_store::{EventQuery, Result, StoredSession};
use tokio::time::{Instant, timeout_at};

/// How far apart a send and a stream may be and still belong together.
const TOGETHER: Duration = Duration::from_secs(1);

/// The first position of a stream that was opened when the session was as `stored`.
pub(super) async fn position(session: &SessionHandle, stored: &StoredSession) -> Result<u64> {
    if stored.status == Status::Idle && !has_just_run(session, stored.length).await? {
        return Ok(stored.length);
    }
    let since_idle = after_last_idle(session, stored.length).await?;
    let latest_turn = match stored.status {
        Status::Idle => after_last_idle(session, since_idle.saturating_sub(1)).await?,
        _ if is_interrupted(session, since_idle).await? => since_idle,
        _ => return Ok(since_idle),
    };
    match next_message(session, stored.length).await? {
        Some(message) => Ok(after_last_idle(session, message).await?.max(stored.length)),
        None => Ok(latest_turn),
    }
}

/// Whether the last turn among the log's first `length` entries began, or was interrupted, a moment ago.
async fn has_just_run(session: &SessionHandle, length: u64) -> Result<bool> {
    let causes = EventQuery::last(session.id(), &["session.status_running", "user.interrupt"], length);
    let (logged, _) = session.store().events(causes).await?;
    Ok(logged.iter().any(|cause| Timestamp::now().since(cause.processed_at) <= TOGETHER))
}

/// Whether an interrupt of the whole session is queued, or logged from position `start` on.
async fn is_interrupted(session: &SessionHandle, start: u64) -> Result<bool> {
    let (logged, queued) =
        session.store().events(EventQuery::last(session.id(), &["user.interrupt"], u64::MAX)).await?;
    Ok(logged.iter().any(|entry| entry.position >= start && entry.event == Event::INTERRUPT)
        || queued.iter().any(|input| input.event == Event::INTERRUPT))
}

/// The position of the first input that sets the session to work, from position `from` on, if it is sent in time.
async fn next_message(session: &SessionHandle, mut from: u64) -> Result<Option<u64>> {
    let mut follower = session.follow(from);
    let mut deadline = Instant::now() + TOGETHER;
    loop {
        match timeout_at(deadline, follower.next()).await.ok().transpose()? {
            Some(Update::Entry(entry)) if entry.event.starts_work() => return Ok(Some(entry.position)),
            Some(Update::Entry(entry)) => from = entry.position + 1,
            Some(Update::Deleted) => return Ok(None),
            Some(_) => {}
            None => {
                // The queue first, since an input can only move from there into the log.
                let queued = session.store().queued(session.id()).await?;
                let is_queued = queued.iter().any(|input| input.event.starts_work());
                if !is_queued && session.stored().await?.length <= from {
                    return Ok(None);
                }
                deadline = Instant::now() + TOGETHER;
            }
        }
    }
}

/// The position after the last idle status among the log's first `length` entries.
async fn after_last_idle(session: &SessionHandle, length: u64) -> Result<u64> {
    let (idles, _) =
        session.store().events(EventQuery::last(session.id(), &["session.status_idle"], length)).await?;
    Ok(idles.first().map_or(0, |idle| idle.position + 1))
}
