//! Watching a dream's session, and ending the dream when that has stopped.

use std::time::Duration;

use reinsman_protocol::{Event, Input, Limit, SessionId, Status, StopReason, Timestamp};
use reinsman_runtime::{SessionHandle, Update};
use reinsman_store::StoredSession;
use tokio_util::sync::CancellationToken;

use super::{DreamError, DreamStatus, job::Job};
use crate::http::Result;

/// How often a running dream's usage is noted, and its inputs are looked for.
const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Time for which no server ran is not counted.
const MAX_HOURS: u64 = 6;

pub(super) async fn watch(job: &Job, id: SessionId) -> Result<()> {
    let mut dream = job.dream.document.clone();
    let is_running = dream.status == DreamStatus::Running;
    let Some((session, stored)) = job.app.sessions.find(id).await? else {
        if is_running {
            dream.fail(DreamError::new("session_stopped", format!("its session, {id}, was deleted")));
        }
        return job.finish(dream, Vec::new()).await;
    };
    if is_at_work(&stored) {
        tokio::time::timeout(LOOK_EVERY, until_idle(&session, stored.length)).await.ok();
    }
    let stored = session.stored().await?;
    dream.usage = stored.summary.spend.tokens;
    let loss = job.loss().await?;
    if is_at_work(&stored) {
        // The dream fails once its session has stopped, so that nothing is written after that.
        let must_stop = !is_running || loss.is_some() || timeout(&stored).is_some();
        let interrupt = must_stop.then(|| session.sending(vec![Input::new(Event::INTERRUPT)]));
        return job.go_on(dream, Vec::from_iter(interrupt), Duration::ZERO).await;
    }
    if is_running {
        match loss.or(failure(&session, &stored).await?) {
            Some(failure) => dream.fail(failure),
            None => dream.end(DreamStatus::Completed),
        }
    }
    let archiving = stored.archived_at.is_none().then(|| session.archiving(Timestamp::now()));
    job.finish(dream, Vec::from_iter(archiving)).await
}

fn is_at_work(stored: &StoredSession) -> bool {
    matches!(stored.status, Status::Running | Status::Rescheduling)
}

async fn until_idle(session: &SessionHandle, from: u64) {
    let mut follower = session.follow(from);
    loop {
        match follower.next().await {
            Ok(Update::Entry(entry)) if matches!(entry.event, Event::SessionIdle(_)) => return,
            Ok(Update::Deleted) | Err(_) => return,
            Ok(_) => {}
        }
    }
}

fn timeout(stored: &StoredSession) -> Option<DreamError> {
    let running = stored.summary.running_since.map(|since| Timestamp::now().since(since));
    (stored.summary.spend.active + running.unwrap_or_default() > Duration::from_hours(MAX_HOURS))
        .then(|| DreamError::new("timeout", format!("it did not finish in {MAX_HOURS} hours")))
}

/// Why the work of a session that is at rest is not whole, if it is not.
async fn failure(session: &SessionHandle, stored: &StoredSession) -> Result<Option<DreamError>> {
    let mut conversation = session.converse(stored.length, CancellationToken::new());
    conversation.recall().await?;
    let turn = conversation.turn;
    Ok(Some(match turn.stop {
        // It need not have ended the turn: a sandbox may have failed, or a file not have been saved.
        _ if !turn.error.is_empty() => DreamError::new("internal_error", turn.error),
        _ if turn.is_interrupted => timeout(stored)
            .unwrap_or_else(|| DreamError::new("session_stopped", "its session was interrupted")),
        Some(StopReason::EndTurn) => return Ok(None),
        Some(StopReason::Refusal) => DreamError::new("refusal", "the model refused"),
        Some(StopReason::BudgetReached { limit: Limit::Repetition }) => {
            DreamError::new("session_stopped", "the model kept making the same call")
        }
        _ => DreamError::new("session_stopped", "its session reached a limit"),
    }))
}
