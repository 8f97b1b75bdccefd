//! Taking a work item, keeping it, and giving it up.

use std::time::Duration;

use axum::http::StatusCode;
use reinsman_protocol::Timestamp;
use reinsman_request::{Number, Unread, requests};

use super::{TTL, Work, WorkState, assignment};
use crate::{
    App,
    documents::{Shown, Stored},
    http::{Commit, Error, Id, Query, Result, replies, typed_replies},
};

requests! {
    pub(super) struct HeartbeatQuery {
        desired_ttl_seconds: Option<Number<1, 3600>>,
        /// `NO_HEARTBEAT`, or the last `last_heartbeat`.
        expected_last_heartbeat: Option<String>,
    }

    pub(super) struct StopParams { force: Option<bool> }
}

typed_replies! {
    "work_heartbeat" => pub(super) struct Heartbeat {
        state: WorkState,
        lease_extended: bool,
        last_heartbeat: String,
        ttl_seconds: u64,
    }
}

replies! {
    /// What a heartbeat is told when its precondition fails.
    #[derive(Clone, Debug)]
    pub(crate) struct LeaseState {
        state: WorkState,
        lease_extended: bool,
        last_heartbeat: Option<Timestamp>,
        ttl_seconds: u64,
    }
}

/// Acknowledging again changes nothing, since the first answer may have been lost.
pub(super) async fn ack(app: App, Id(environment): Id, Id(id): Id, commit: Commit) -> Result<Shown<Work>> {
    let stored = Stored::<Work>::find_under(&app, &environment, &id).await?;
    match stored.document.state {
        WorkState::Queued => {}
        WorkState::Starting => return commit.reply(Vec::new(), stored.shown()).await,
        _ => return Err(Error::conflict(format_args!("{id} is no longer queued"))),
    }
    let now = Timestamp::now();
    let stored = stored.changed(|it| {
        it.state = WorkState::Starting;
        it.times.acknowledged_at = Some(now);
        it.free_at = now + TTL;
    });
    commit.reply(vec![stored.write()], stored.shown()).await
}

/// A lease that has ended is renewed too, unless a poll has handed the item on. So a worker loses nothing
/// while it is the server that is away.
pub(super) async fn heartbeat(
    app: App,
    Id(environment): Id,
    Id(id): Id,
    commit: Commit,
    Query(query): Query<HeartbeatQuery>,
) -> Result<Heartbeat> {
    let ttl = query.desired_ttl_seconds.map(|seconds| seconds.0 as u64);
    let expected = query.expected_last_heartbeat;
    let stored = Stored::<Work>::find_under(&app, &environment, &id).await?;
    let work = &stored.document;
    if matches!(work.state, WorkState::Stopping | WorkState::Stopped) {
        return commit.reply(Vec::new(), Heartbeat::of(work)).await;
    }
    if assignment::is_over(&app, work.session).await? {
        let (stopped, writes) = assignment::stop_item(&app, &stored).await?;
        return commit.reply(writes, Heartbeat::of(&stopped.document)).await;
    }
    let last = work.times.latest_heartbeat_at.map_or("NO_HEARTBEAT".into(), |at| at.to_string());
    if expected.as_ref().is_some_and(|expected| *expected != last) {
        return Err(mismatch(work));
    }
    let stored = stored.changed(|work| {
        let now = Timestamp::now();
        work.state = WorkState::Active;
        work.times.latest_heartbeat_at = Some(now);
        work.times.started_at.get_or_insert(now);
        work.ttl_seconds = ttl.unwrap_or(TTL.as_secs());
        work.free_at = now + Duration::from_secs(work.ttl_seconds);
    });
    commit.reply(vec![stored.write()], Heartbeat::of(&stored.document)).await
}

/// Unless forced, it asks the item's worker to stop, which then forces it.
pub(super) async fn stop(
    app: App,
    Id(environment): Id,
    Id(id): Id,
    commit: Commit,
    body: Unread<StopParams>,
) -> Result<Shown<Work>> {
    let is_forced = body.read()?.force.unwrap_or(false);
    let stored = Stored::<Work>::find_under(&app, &environment, &id).await?;
    let now = Timestamp::now();
    let (stored, writes) = match stored.document.clone().after_lease_expiry(now).state {
        _ if stored.document.state == WorkState::Stopped => {
            return Err(Error::conflict(format_args!("{id} has stopped already")));
        }
        WorkState::Starting | WorkState::Active | WorkState::Stopping if !is_forced => {
            let stopping = stored.changed(|work| {
                work.state = WorkState::Stopping;
                work.times.stop_requested_at.get_or_insert(now);
            });
            let writes = vec![stopping.write()];
            (stopping, writes)
        }
        _ => assignment::stop_item(&app, &stored).await?,
    };
    commit.reply(writes, stored.shown()).await
}

impl Heartbeat {
    fn of(work: &Work) -> Self {
        Self {
            state: work.state,
            lease_extended: work.state == WorkState::Active,
            last_heartbeat: work.times.latest_heartbeat_at.map(|at| at.to_string()).unwrap_or_default(),
            ttl_seconds: work.ttl_seconds,
        }
    }
}

fn mismatch(work: &Work) -> Error {
    let &Work { state, ttl_seconds, .. } = work;
    let last_heartbeat = work.times.latest_heartbeat_at;
    Error::new(StatusCode::PRECONDITION_FAILED, "expected_last_heartbeat: another worker may hold the lease")
        .coded(Some("heartbeat_precondition_failed"))
        .with_current_state(LeaseState { state, lease_extended: false, last_heartbeat, ttl_seconds })
}
