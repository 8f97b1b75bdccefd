//! Gives a session one live work item whenever it may need a worker.
//!
//! Each input and each stop rewrites the session's seat. So of an input and a stop that cross, one is tried
//! again and sees the other, and no session is left waiting for a worker that has just gone.

use reinsman_protocol::{EnvironmentId, Place, Session, SessionId, Status, Timestamp, WorkId};
use reinsman_store::{Kind, Page, Record, RecordQuery, StoredSession, Write};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Stage, Work};
use crate::{
    App,
    documents::{Document, Stored},
    environments::Environment,
    http::{Commit, Error, Reply, Result, retrying},
};

const SEAT: Kind = "work_seat";

#[derive(Serialize, Deserialize)]
struct Seat {
    /// The newest item.
    work: String,
    inputs: u64,
}

pub(crate) async fn commit_input(
    app: &App,
    commit: &Commit,
    session: &Session,
    input: Write,
    shown: Value,
) -> Reply {
    retrying(|| async {
        let writes = [input.clone()].into_iter().chain(summon(app, session).await?);
        commit.reply(writes.collect(), shown.clone()).await
    })
    .await
}

/// What must be committed with a session, and with each input to it.
pub(crate) async fn summon(app: &App, session: &Session) -> Result<Vec<Write>> {
    let (Some(_), &Place::Environment(environment)) = (&session.self_hosted, &session.place) else {
        return Ok(Vec::new());
    };
    let seat = app.store().record(SEAT, &seat_id(session.id)).await?;
    let before = seat.as_ref().map(Record::parse::<Seat>).transpose()?;
    let last = match &before {
        Some(seat) => {
            app.store().record(Work::KIND, &seat.work).await?.map(Stored::<Work>::read).transpose()?
        }
        None => None,
    };
    if last.is_none() {
        // Items are erased with their environment, and then no worker can come.
        Stored::<Environment>::find(app, &environment.to_string()).await?;
    }
    let (work, new) = match last {
        Some(last) if last.document.stage != Stage::Stopped => (last.record.id, None),
        last => queue(environment, session.id, last.and_then(|last| last.document.worker)),
    };
    let taken = Seat { work, inputs: before.map_or(0, |seat| seat.inputs + 1) };
    let seat = match seat {
        Some(seat) => Write::Replace(seat.with_body(&taken)),
        None => Write::Insert(Record::new(SEAT, seat_id(session.id), &taken).under(session.id)),
    };
    Ok([seat].into_iter().chain(new).collect())
}

/// Stops an item. Another takes its place if the session still needs a worker, and has had input since the
/// item was handed out. Without the second condition, a worker that fails at once would get it without end.
pub(super) async fn vacate(app: &App, stored: &Stored<Work>) -> Result<(Stored<Work>, Vec<Write>)> {
    let stopped = stored.changed(|work| {
        let now = Timestamp::now();
        (work.stage, work.stopped_at) = (Stage::Stopped, Some(now));
        work.stop_requested_at.get_or_insert(now);
    });
    let (Work { environment, session, worker, offer, .. }, mut writes) =
        (&stored.document, vec![stopped.write()]);
    if let Some(record) = app.store().record(SEAT, &seat_id(*session)).await? {
        let mut seat: Seat = record.parse()?;
        let had_input = offer.as_ref().is_some_and(|offer| offer.inputs < seat.inputs);
        if had_input && app.store().session(*session).await?.is_some_and(|it| needs_worker(&it)) {
            let (work, new) = queue(*environment, *session, worker.clone());
            seat.work = work;
            writes.extend(new);
        }
        writes.push(Write::Replace(record.with_body(&seat)));
    }
    Ok((stopped, writes))
}

/// Deleting an environment ends its keys, so its workers could finish nothing.
pub(crate) async fn check_none_waits(app: &App, environment: &str) -> Result<()> {
    let mut after = None;
    loop {
        let page = Page { after, limit: 256, ..Page::default() };
        let query = RecordQuery {
            kind: Work::KIND,
            parent: Some(environment.into()),
            page,
            ..RecordQuery::default()
        };
        let records = app.store().records(query).await?;
        let Some(last) = records.last() else { return Ok(()) };
        after = Some((last.created_at, last.id.clone()));
        for record in records {
            let Work { session, stage, .. } = record.parse()?;
            if stage != Stage::Stopped
                && app.store().session(session).await?.is_some_and(|it| needs_worker(&it))
            {
                let problem =
                    format!("{session} is waiting for this environment's worker; interrupt it first");
                return Err(Error::conflict(problem));
            }
        }
    }
}

pub(super) async fn inputs_so_far(app: &App, session: SessionId) -> Result<u64> {
    let seat = app.store().record(SEAT, &seat_id(session)).await?;
    Ok(seat.as_ref().map(Record::parse::<Seat>).transpose()?.map_or(0, |seat| seat.inputs))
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
    (record.id.clone(), Some(Write::Insert(document.file_in(record).under(environment))))
}

fn seat_id(session: SessionId) -> String {
    format!("{session}_seat")
}
