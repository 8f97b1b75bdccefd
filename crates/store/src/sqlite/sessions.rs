//! Reading sessions, and leasing them.

use std::collections::HashMap;

use reinsman_protocol::{SessionId, Status};
use rusqlite::{Connection, params};

use super::{
    codec::{all, bytes, decode, first, optional_time, run, time},
    log::{self, Key},
    owners::Owners,
};
use crate::{Error, Lease, Order, Result, SessionQuery, StoredSession};

pub(super) const ARCHIVED: &str = "archived";

const SHELVES: [(&str, Status); 5] = [
    ("idle", Status::Idle),
    ("running", Status::Running),
    ("rescheduling", Status::Rescheduling),
    ("terminated", Status::Terminated),
    (ARCHIVED, Status::Terminated),
];

/// Where lists find the sessions of a status, unless they are archived.
pub(super) fn shelf(status: Status) -> &'static str {
    SHELVES.iter().find(|(_, shelved)| *shelved == status).expect("every status has a shelf").0
}

pub(super) fn key(db: &Connection, id: SessionId) -> Result<Key> {
    let sql = "SELECT key FROM sessions WHERE id = ?1";
    first(db, sql, [bytes(id.bits())], |row| Ok(Key(row.get(0)?)))?.ok_or(Error::NotFound)
}

pub(super) fn get(db: &Connection, id: SessionId) -> Result<Option<StoredSession>> {
    let sql = "SELECT body, revision, summary, length, updated_at, archived_at, key
               FROM sessions JOIN definitions USING (key) WHERE id = ?1";
    first(db, sql, [bytes(id.bits())], |row| {
        let mut stored = StoredSession {
            session: decode(row, 0)?,
            revision: row.get(1)?,
            summary: decode(row, 2)?,
            status: Status::Terminated,
            length: row.get(3)?,
            updated_at: time(row, 4)?,
            archived_at: optional_time(row, 5)?,
        };
        if stored.archived_at.is_none() {
            stored.status = stored.summary.status_with(&log::outlines(db, Key(row.get(6)?))?);
        }
        Ok(stored)
    })
}

/// Takes a page from each shelf that the query covers and merges them, so that no row is read to be skipped.
pub(super) fn list(db: &Connection, query: &SessionQuery) -> Result<Vec<StoredSession>> {
    let SessionQuery { agent, memory_store, statuses, include_archived, include_directories, page } = query;
    let (index, of_agent) = match agent {
        None => ("sessions_by_shelf", "?8 IS NULL AND ?9 IS NULL"),
        Some((_, None)) => ("sessions_by_agent", "agent = ?8 AND ?9 IS NULL"),
        Some((_, Some(_))) => ("sessions_by_version", "agent = ?8 AND agent_version = ?9"),
    };
    let source = match memory_store {
        None => format!("sessions INDEXED BY {index} WHERE ?10 IS NULL"),
        Some(_) => "attachments CROSS JOIN sessions USING (key) WHERE memory_store = ?10".into(),
    };
    let sql = format!(
        "SELECT created_at, id FROM {source} AND in_environment = ?6 AND shelf = ?7 AND {of_agent} AND {}",
        page.sql()
    );
    let (since, until) = page.range();
    let (after, after_id) = page.after.map(|(at, id)| (at.micros(), bytes(id.bits()))).unzip();
    let (agent, version) = agent.map(|(id, version)| (bytes(id.bits()), version)).unzip();
    let shelves = SHELVES.iter().filter(|(shelf, status)| {
        (*include_archived || *shelf != ARCHIVED) && (statuses.is_empty() || statuses.contains(status))
    });
    let places: &[bool] = if *include_directories { &[true, false] } else { &[true] };

    let mut found = Vec::new();
    for (shelf, _) in shelves {
        for place in places {
            let limit = page.sql_limit();
            let filter = params![
                since,
                until,
                after,
                after_id,
                limit,
                place,
                shelf,
                agent,
                version.flatten(),
                memory_store
            ];
            found.extend(all(db, &sql, filter, |row| Ok((time(row, 0)?, session_id(row.get(1)?))))?);
        }
    }
    found.sort_unstable();
    if page.order == Order::NewestFirst {
        found.reverse();
    }
    found.into_iter().take(page.limit).filter_map(|(_, id)| get(db, id).transpose()).collect()
}

pub(super) fn unfinished(db: &Connection, owners: &Owners) -> Result<Vec<SessionId>> {
    let sql = "SELECT id, lease_owner FROM sessions INDEXED BY sessions_unfinished WHERE unfinished";
    let sessions = all(db, sql, [], |row| Ok((session_id(row.get(0)?), row.get::<_, Option<String>>(1)?)))?;
    let mut alive = HashMap::new();
    for owner in sessions.iter().filter_map(|(_, owner)| owner.as_ref()) {
        if !alive.contains_key(owner) {
            alive.insert(owner, owners.is_alive(owner)?);
        }
    }
    let abandoned = sessions.iter().filter(|(_, owner)| owner.as_ref().is_none_or(|owner| !alive[owner]));
    Ok(abandoned.map(|(id, _)| *id).collect())
}

pub(super) fn acquire(db: &Connection, session: SessionId, owners: &Owners) -> Result<Option<Lease>> {
    let id = bytes(session.bits());
    let sql = "SELECT lease_token + 1, lease_owner FROM sessions WHERE id = ?1";
    let lease = first(db, sql, [id], |row| Ok((row.get(0)?, row.get::<_, Option<String>>(1)?)))?;
    let (token, owner) = lease.ok_or(Error::NotFound)?;
    if let Some(owner) = owner
        && owner != owners.us
        && owners.is_alive(&owner)?
    {
        return Ok(None);
    }
    let sql = "UPDATE sessions SET lease_token = ?2, lease_owner = ?3 WHERE id = ?1";
    run(db, sql, params![id, token, owners.us])?;
    Ok(Some(Lease { session, token }))
}

/// A lease that was fenced off, or whose session is gone, has nothing left to give up.
pub(super) fn release(db: &Connection, lease: Lease) -> Result<()> {
    let sql = "UPDATE sessions SET lease_owner = NULL WHERE id = ?1 AND lease_token = ?2";
    run(db, sql, params![bytes(lease.session.bits()), lease.token]).map(drop)
}

fn session_id(bytes: [u8; 16]) -> SessionId {
    SessionId::from_bits(u128::from_be_bytes(bytes))
}
