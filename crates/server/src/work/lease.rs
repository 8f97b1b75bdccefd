//! Taking a work item, keeping it, and giving it up.

use std::time::Duration;

use axum::{extract::State, http::StatusCode};
use reinsman_protocol::Timestamp;
use serde_json::{Value, json};

use super::{One, Stage, TTL, Work, seat};
use crate::{
    App,
    documents::Stored,
    http::{Commit, Error, Field, Id, Reply, WithQuery, retrying},
};

const MAX_TTL_SECONDS: u64 = 3600;

/// Acknowledging again changes nothing, since the first answer may have been lost.
pub(super) async fn ack(State(app): State<App>, Id((environment, id)): One, commit: Commit) -> Reply {
    retrying(|| async {
        let stored = Stored::<Work>::find_under(&app, &environment, &id).await?;
        match stored.document.stage {
            Stage::Queued => {}
            Stage::Starting => return commit.reply(Vec::new(), stored.to_public()).await,
            _ => return Err(Error::conflict(format_args!("{id} is no longer queued"))),
        }
        let now = Timestamp::now();
        let stored = stored.changed(|it| {
            (it.stage, it.acknowledged_at, it.free_at) = (Stage::Starting, Some(now), now + TTL)
        });
        commit.reply(vec![stored.write()], stored.to_public()).await
    })
    .await
}

/// A lease that has ended is renewed too, unless a poll has handed the item on. So a worker loses nothing
/// while it is the server that is away.
pub(super) async fn heartbeat(
    State(app): State<App>,
    Id((environment, id)): One,
    WithQuery(commit, mut query): WithQuery,
) -> Reply {
    let (ttl, expected) =
        (query.take("desired_ttl_seconds")?, query.take::<String>("expected_last_heartbeat")?);
    query.finish()?;
    if ttl.is_some_and(|ttl| !(1..=MAX_TTL_SECONDS).contains(&ttl)) {
        return Err(Error::invalid("desired_ttl_seconds", format_args!("must be 1 to {MAX_TTL_SECONDS}")));
    }
    retrying(|| async {
        let stored = Stored::<Work>::find_under(&app, &environment, &id).await?;
        let work = &stored.document;
        if matches!(work.stage, Stage::Stopping | Stage::Stopped) {
            return commit.reply(Vec::new(), beat(work)).await;
        }
        if seat::is_over(&app, work.session).await? {
            let (stopped, writes) = seat::vacate(&app, &stored).await?;
            return commit.reply(writes, beat(&stopped.document)).await;
        }
        let last = work.latest_heartbeat_at.map_or("NO_HEARTBEAT".into(), |at| at.to_string());
        if expected.as_ref().is_some_and(|expected| *expected != last) {
            return Err(mismatch(work));
        }
        let stored = stored.changed(|work| {
            let now = Timestamp::now();
            (work.stage, work.latest_heartbeat_at) = (Stage::Active, Some(now));
            work.started_at.get_or_insert(now);
            work.ttl_seconds = ttl.unwrap_or(TTL.as_secs());
            work.free_at = now + Duration::from_secs(work.ttl_seconds);
        });
        commit.reply(vec![stored.write()], beat(&stored.document)).await
    })
    .await
}

/// Unless forced, it asks the item's worker to stop, which then forces it.
pub(super) async fn stop(
    State(app): State<App>,
    Id((environment, id)): One,
    commit: Commit,
    body: Field,
) -> Reply {
    let is_forced = body.object(|fields| fields.take("force").optional(Field::parse))?.unwrap_or(false);
    retrying(|| async {
        let (stored, now) = (Stored::<Work>::find_under(&app, &environment, &id).await?, Timestamp::now());
        let (stored, writes) = match stored.document.clone().lapsed(now).stage {
            _ if stored.document.stage == Stage::Stopped => {
                return Err(Error::conflict(format_args!("{id} has stopped already")));
            }
            Stage::Starting | Stage::Active | Stage::Stopping if !is_forced => {
                let stopping = stored.changed(|work| {
                    work.stage = Stage::Stopping;
                    work.stop_requested_at.get_or_insert(now);
                });
                let writes = vec![stopping.write()];
                (stopping, writes)
            }
            _ => seat::vacate(&app, &stored).await?,
        };
        commit.reply(writes, stored.to_public()).await
    })
    .await
}

fn beat(work: &Work) -> Value {
    json!({
        "type": "work_heartbeat",
        "state": work.stage,
        "lease_extended": work.stage == Stage::Active,
        "last_heartbeat": work.latest_heartbeat_at.map(|at| at.to_string()).unwrap_or_default(),
        "ttl_seconds": work.ttl_seconds,
    })
}

fn mismatch(work: &Work) -> Error {
    let state = json!({
        "state": work.stage,
        "lease_extended": false,
        "last_heartbeat": work.latest_heartbeat_at,
        "ttl_seconds": work.ttl_seconds,
    });
    Error::new(StatusCode::PRECONDITION_FAILED, "expected_last_heartbeat: another worker may hold the lease")
        .coded(Some("heartbeat_precondition_failed"))
        .detailed("current_state", state)
}
