//! Reading sessions, and leasing them.

use std::collections::HashMap;

use reinsman_protocol::{Session, SessionId, Status, Summary, Timestamp};

use super::{
    Db, Owners, Row,
    db::{Scope, Statement},
    headlines::{self, Conditions},
    log::{self, Key, Log},
    values,
};
use crate::{Damage, Lease, Order, Progress, Result, SessionQuery, StoredSession, TenantName};

pub(super) const ARCHIVED: &str = "archived";

/// The values of the column `shelf`, by which lists find sessions, and the status that each stands for.
const STATUS_NAMES: [(&str, Status); 5] = [
    ("idle", Status::Idle),
    ("running", Status::Running),
    ("rescheduling", Status::Rescheduling),
    ("terminated", Status::Terminated),
    (ARCHIVED, Status::Terminated),
];

/// For a session that is not archived.
pub(super) fn status_name(status: Status) -> &'static str {
    STATUS_NAMES.iter().find(|(_, named)| *named == status).expect("every status has a name").0
}

pub(super) fn status_named(name: &str) -> Status {
    STATUS_NAMES.iter().find(|(known, _)| *known == name).map_or(Status::Idle, |(_, status)| *status)
}

pub(super) fn log_of(db: &dyn Db, scope: Scope<'_>, session: SessionId) -> Result<Log> {
    let statement =
        Statement::new("SELECT key, length, bytes FROM sessions WHERE id = ?", values![session.bits()]);
    statement
        .within(scope)
        .found(db, |row| Ok(Log { session, key: Key(row.get(0)?), length: row.get(1)?, bytes: row.get(2)? }))
}

pub(super) fn damaged_definition(session: SessionId, why: &str) -> Damage {
    Damage::Session { session, why: format!("its definition cannot be read ({why})") }
}

/// The definition and the summary only repeat the log, so a session is found without them.
pub(super) fn get(db: &dyn Db, scope: Scope<'_>, id: SessionId) -> Result<Option<StoredSession>> {
    let sql = "SELECT body, workspace, revision, summary, length, updated_at, archived_at,
                      CASE WHEN has_queue THEN key END, shelf, created_at, agent, in_environment,
                      first_message, idle_reason
               FROM sessions LEFT JOIN definitions USING (key) LEFT JOIN headlines USING (key) WHERE id = ?";
    let found = Statement::new(sql, values![id.bits()]).within(scope).first(db, |row| {
        let created_at = row.get(9)?;
        let session = match row.decode::<Session>(0)? {
            Ok(session) => Session { id, created_at, ..session },
            Err(why) => {
                let why = damaged_definition(id, &why).to_string();
                Session::unreadable(id, created_at, row.get(10)?, row.get(11)?, why)
            }
        };
        let status = status_named(&row.lossy(8)?);
        let summary = row.decode(3)?.unwrap_or_else(|why| {
            tracing::warn!(
                "store: the summary of {id} is damaged, so it shows no usage until its next event: {why}"
            );
            Summary { status, ..Summary::default() }
        });
        let stored = StoredSession {
            session,
            tenant: row.get(1)?,
            revision: row.get(2)?,
            summary,
            status: Status::Terminated,
            length: row.get(4)?,
            updated_at: row.get(5)?,
            archived_at: row.get(6)?,
            headline: headlines::read(row, 12)?,
        };
        Ok((stored, row.get::<Option<i64>>(7)?))
    })?;
    let Some((mut stored, queue)) = found else { return Ok(None) };
    if stored.archived_at.is_none() {
        // The queue changes only the status of a session that is idle.
        let queue = queue.filter(|_| stored.summary.status == Status::Idle);
        let waiting = queue.map(|key| log::waiting(db, id, Key(key))).transpose()?.unwrap_or_default();
        stored.status = stored.summary.status_with(&Vec::from_iter(waiting.into_iter().map(|it| it.outline)));
    }
    Ok(Some(stored))
}

/// Takes a page of each status that the query covers and merges them, so that no row is read to be skipped.
pub(super) fn list(db: &dyn Db, scope: Scope<'_>, query: &SessionQuery) -> Result<Vec<StoredSession>> {
    let SessionQuery { agent, memory_store, statuses, include_archived, include_directories, filter, page } =
        query;
    let source = match (memory_store, agent) {
        (Some(_), _) => "attachments CROSS JOIN sessions",
        (None, None) => "sessions INDEXED BY sessions_by_shelf",
        (None, Some((_, None))) => "sessions INDEXED BY sessions_by_agent",
        (None, Some((_, Some(_)))) => "sessions INDEXED BY sessions_by_version",
    };
    let conditions = Conditions::of(filter);
    let joined = if conditions.is_some() { "CROSS JOIN headlines" } else { "" };
    let sql = format!(
        "SELECT created_at, id FROM {source} {joined} WHERE workspace = ? AND in_environment = ? AND shelf = ?"
    );
    let names = STATUS_NAMES.iter().filter(|(name, status)| {
        (*include_archived || *name != ARCHIVED)
            && (statuses.is_empty() || statuses.contains(status))
            && (filter.idle_reasons.is_empty() || *status == Status::Idle)
    });
    let is_wanted = |is_served: &bool| {
        (*is_served || *include_directories) && filter.is_served.is_none_or(|it| it == *is_served)
    };
    let places = Vec::from_iter([true, false].into_iter().filter(is_wanted));

    let mut found: Vec<(Timestamp, SessionId)> = Vec::new();
    for tenant in scope.map_or_else(|| tenants(db), |only| Ok(vec![only.clone()]))? {
        for ((name, _), place) in names.clone().flat_map(|name| places.iter().map(move |it| (name, it))) {
            let statement = Statement::new(&sql, values![&tenant, *place, *name])
                .and("attachments.key = sessions.key AND memory_store = ?", memory_store.as_ref())
                .and("agent = ?", agent.map(|(id, _)| id.bits()))
                .and("agent_version = ?", agent.and_then(|(_, version)| version));
            let statement = match &conditions {
                Some(conditions) => conditions.add_to(statement),
                None => statement,
            };
            let statement = statement.page(page, |id| id.bits().into());
            // A row whose id is damaged cannot be named, and must not spoil the list.
            let rows = statement.all(db, |row| Ok(row.get(0).ok().zip(row.get(1).ok())))?;
            found.extend(rows.into_iter().flatten());
        }
    }
    found.sort_unstable();
    if page.order == Order::NewestFirst {
        found.reverse();
    }
    found.into_iter().take(page.limit).filter_map(|(_, id)| get(db, None, id).transpose()).collect()
}

/// The tenants that have sessions, found with one step along the index for each.
fn tenants(db: &dyn Db) -> Result<Vec<TenantName>> {
    let sql = "SELECT workspace FROM sessions WHERE workspace > ? ORDER BY workspace LIMIT 1";
    let mut found = Vec::new();
    while let Some(next) =
        db.first(sql, values![found.last().map_or("", TenantName::as_str)], |row| row.get(0))?
    {
        found.push(next);
    }
    Ok(found)
}

pub(super) fn progress(db: &dyn Db, scope: Scope<'_>, sessions: &[SessionId]) -> Result<Vec<Progress>> {
    const AT_ONCE: usize = 64;
    let mut found = Vec::new();
    for chunk in sessions.chunks(AT_ONCE) {
        // A short chunk repeats itself, so that one prepared statement serves them all.
        let ids = Vec::from_iter(chunk.iter().cycle().take(AT_ONCE).map(|id| id.bits().into()));
        let statement =
            Statement::new("SELECT id, length, has_queue, workspace FROM sessions WHERE TRUE", &[]);
        let rows = statement.among("id", &ids).all(db, |row| {
            let progress = Progress { session: row.get(0)?, length: row.get(1)?, has_queue: row.get(2)? };
            Ok(is_within(scope, row.get(3)?).then_some(progress))
        });
        found.extend(rows?.into_iter().flatten());
    }
    Ok(found)
}

pub(super) fn bytes_used(db: &dyn Db, scope: Scope<'_>) -> Result<u64> {
    let sql = "SELECT CAST(coalesce(sum(bytes), 0) AS BIGINT) FROM sessions WHERE TRUE";
    Statement::new(sql, &[]).within(scope).found(db, |row| row.get(0))
}

pub(super) fn unfinished(db: &dyn Db, scope: Scope<'_>, owners: &dyn Owners) -> Result<Vec<SessionId>> {
    let sql = "SELECT id, lease_owner FROM sessions INDEXED BY sessions_unfinished WHERE unfinished";
    let statement = Statement::new(sql, &[]).within(scope).then("ORDER BY key", &[]);
    // A row whose id is damaged must not keep the others from being finished.
    let sessions = statement.all(db, |row| Ok((row.get::<SessionId>(0).ok(), owner_in(row, 1))))?;
    let mut alive = HashMap::from([(owners.us(), true)]);
    for owner in sessions.iter().filter_map(|(_, owner)| owner.as_deref()) {
        if !alive.contains_key(owner) {
            alive.insert(owner, owners.is_alive(db, owner)?);
        }
    }
    let abandoned = sessions.iter().filter(|(_, owner)| owner.as_deref().is_none_or(|owner| !alive[owner]));
    Ok(abandoned.filter_map(|(id, _)| *id).collect())
}

pub(super) fn acquire(
    db: &dyn Db,
    scope: Scope<'_>,
    session: SessionId,
    owners: &dyn Owners,
) -> Result<Option<Lease>> {
    let sql = "SELECT lease_token + 1, lease_owner, key FROM sessions WHERE id = ?";
    let locking = Statement::new(sql, values![session.bits()]).within(scope).then("FOR NO KEY UPDATE", &[]);
    let (token, owner, key) =
        locking.found(db, |row| Ok((row.get(0)?, owner_in(row, 1), Key(row.get(2)?))))?;
    if let Some(owner) = owner
        && owner != owners.us()
        && owners.is_alive(db, &owner)?
    {
        return Ok(None);
    }
    // A row that understates its log or its queue would fail every append, so the holder starts from a true one.
    let sql = "UPDATE sessions
               SET lease_token = ?1, lease_owner = ?2,
                   has_queue = EXISTS (SELECT 1 FROM inputs WHERE slot >= ?3 AND slot < ?4),
                   length = coalesce((SELECT max(slot) - ?3 + 1 FROM entries
                                      WHERE slot >= ?3 + sessions.length AND slot < ?4), length)
               WHERE key = ?5";
    let [first, end] = key.slots();
    db.run(sql, values![token, owners.us(), first, end, key.0])?;
    Ok(Some(Lease { session, token }))
}

/// A lease that was fenced off, or whose session is gone, has nothing left to give up.
pub(super) fn release(db: &dyn Db, lease: Lease) -> Result<()> {
    let sql = "UPDATE sessions SET lease_owner = NULL WHERE id = ? AND lease_token = ?";
    db.run(sql, values![lease.session.bits(), lease.token])
}

/// A name that is damaged is nobody's.
fn owner_in(row: &dyn Row, column: usize) -> Option<String> {
    row.get(column).ok()
}

fn is_within(scope: Scope<'_>, tenant: &str) -> bool {
    scope.is_none_or(|scope| scope.as_str() == tenant)
}
