//! Gives a session one live work item whenever it may need a worker.
//!
//! Each input and each stop rewrites the session's assignment. So of an input and a stop that cross, one is tried
//! again and sees the other, and no session is left waiting for a worker that has just gone.

use futures::TryStreamExt;
use reinsman_protocol::{EnvironmentId, Place, Session, SessionId, Status, Timestamp, WorkId};
use reinsman_resources::environments::Environment;
use reinsman_store::{Document, Kind, Record, RecordQuery, StoredSession, Write};
use serde::{Deserialize, Serialize};

use super::{Work, WorkState};
use crate::{
    App,
    documents::Stored,
    http::{Error, Result},
};

#[derive(Serialize, Deserialize)]
struct Assignment {
    /// The newest item.
    work: String,
    inputs: u64,
}

impl Document for Assignment {
    const KIND: Kind = "work_seat";
}

/// What must be committed with a session, and with each input to it.
pub(crate) async fn ensure_work_item(app: &App, session: &Session) -> Result<Vec<Write>> {
    let environment = match session.place {
        Place::Environment(environment) if session.self_hosted.is_some() => environment,
        _ => return Ok(Vec::new()),
    };
    let assignment = app.store().record(Assignment::KIND, &assignment_id(session.id)).await?;
    let before = assignment.as_ref().map(Record::parse::<Assignment>).transpose()?;
    let last = match &before {
        Some(assignment) => {
            app.store().record(Work::KIND, &assignment.work).await?.map(Stored::<Work>::read).transpose()?
        }
        None => None,
    };
    if last.is_none() {
        // Items are erased with their environment, and then no worker can come.
        Stored::<Environment>::find(app, &environment.to_string()).await?;
    }
    let (work, new) = match last {
        Some(last) if last.document.state != WorkState::Stopped => (last.record.id, None),
        last => queue(environment, session.id, last.and_then(|last| last.document.worker)),
    };
    let updated = Assignment { work, inputs: before.map_or(0, |assignment| assignment.inputs + 1) };
    let assignment = match assignment {
        Some(assignment) => Write::Replace(assignment.with_body(&updated)),
        None => Write::Insert(Record::of(assignment_id(session.id), &updated).under(session.id)),
    };
    Ok([assignment].into_iter().chain(new).collect())
}

/// Stops an item. Another takes its place if the session still needs a worker, and has had input since the
/// item was handed out. Without the second condition, a worker that fails at once would get it without end.
pub(super) async fn stop_item(app: &App, stored: &Stored<Work>) -> Result<(Stored<Work>, Vec<Write>)> {
    let stopped = stored.changed(|work| {
        let now = Timestamp::now();
        work.state = WorkState::Stopped;
        work.times.stopped_at = Some(now);
        work.times.stop_requested_at.get_or_insert(now);
    });
    let Work { environment, session, worker, offer, .. } = &stored.document;
    let mut writes = vec![stopped.write()];
    if let Some(record) = app.store().record(Assignment::KIND, &assignment_id(*session)).await? {
        let mut assignment: Assignment = record.parse()?;
        let had_input = offer.as_ref().is_some_and(|offer| offer.inputs < assignment.inputs);
        if had_input && app.store().session(*session).await?.is_some_and(|it| needs_worker(&it)) {
            let (work, new) = queue(*environment, *session, worker.clone());
            assignment.work = work;
            writes.extend(new);
        }
        writes.push(Write::Replace(record.with_body(&assignment)));
    }
    Ok((stopped, writes))
}

/// Deleting an environment ends its keys, so its workers could finish nothing.
pub(crate) async fn check_none_waits(app: &App, environment: &str) -> Result<()> {
    let mut items = app.store().walk_records(RecordQuery::of(Work::KIND).under(environment));
    while let Some(record) = items.try_next().await? {
        let Work { session, state, .. } = record.parse()?;
        if state != WorkState::Stopped
            && app.store().session(session).await?.is_some_and(|it| needs_worker(&it))
        {
            let problem = format!("{session} is waiting for this environment's worker; interrupt it first");
            return Err(Error::conflict(problem));
        }
    }
    Ok(())
}

pub(super) async fn inputs_so_far(app: &App, session: SessionId) -> Result<u64> {
    let assignment = app.store().document::<Assignment>(&assignment_id(session)).await?;
    Ok(assignment.map_or(0, |assignment| assignment.inputs))
}

pub(super) fn needs_worker(stored: &StoredSession) -> bool {
    match stored.status {
        Status::Terminated => false,
        Status::Idle => stored.summary.awaited.iter().any(|call| call.from_worker && !call.confirmation),
        _ => true,
    }
}

pub(super) async fn is_over(app: &App, session: SessionId) -> Result<bool> {
    Ok(app.store().session(session).await?.is_none_or(|it| it.status == Status::Terminated))
}

fn queue(environment: EnvironmentId, session: SessionId, worker: Option<String>) -> (String, Option<Write>) {
    let Stored { record, document } = Stored::new(WorkId::random(), Work::new(environment, session, worker));
    (record.id.clone(), Some(Write::Insert(document.keyed_record(record).under(environment))))
}

fn assignment_id(session: SessionId) -> String {
    format!("{session}_seat")
}
