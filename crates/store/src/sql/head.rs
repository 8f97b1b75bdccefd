//! A session's row, which every change to the session locks first and keeps up to date.

use reinsman_protocol::{
    Admission, Budget, Entry, Input, Occupancy, Place, Refusal, Resource, RunningSessions, Session,
    SessionId, Status, Summary, Timestamp,
};

use super::{
    Db,
    codec::encode,
    db::{Scope, Statement},
    family, headlines, hidden,
    log::{self, EntryRow, InputRow, Key},
    records,
    sessions::{ARCHIVED, damaged_definition, status_name, status_named},
    values,
};
use crate::{DELETED_SESSION, Damage, Error, Lease, Result, TenantLimits, TenantName};

pub(super) struct Head<'a> {
    db: &'a dyn Db,
    session: SessionId,
    key: Key,
    tenant: TenantName,
    in_environment: bool,
    status_name: String,
    unfinished: bool,
    has_queue: bool,
    revision: u64,
    length: u64,
    updated_at: Timestamp,
    /// The token of the lease in force.
    lease: Option<u64>,
    /// `None` too if it is damaged. The harness keeps to the budget in the log.
    budget: Option<Budget>,
    /// `None` if it is damaged. The next append replaces it.
    summary: Option<Summary>,
}

pub(super) struct NewSession {
    session: Box<Session>,
    body: String,
    created: EntryRow,
}

impl NewSession {
    pub(super) fn encode(session: Box<Session>) -> Result<Self> {
        let created = EntryRow::encode(session.id, &Entry::first(&session))?;
        Ok(Self { body: encode(&session)?, session, created })
    }

    /// Its log goes on with what was `staged` for it.
    pub(super) fn insert(&self, db: &dyn Db, scope: Scope<'_>, staged: Option<hidden::Staged>) -> Result<()> {
        let Self { session, body, created } = self;
        let tenant = match (scope, &session.place) {
            (Some(tenant), _) => Some(tenant.clone()),
            (None, Place::Environment(id)) => records::tenant_of(db, None, &id.to_string())?,
            (None, Place::Copy { of, .. }) => records::tenant_of(db, None, &of.to_string())?,
            (None, _) => None,
        };
        let sql = "INSERT INTO sessions (id, workspace, created_at, updated_at, agent, agent_version, in_environment,
                                         shelf, budget, summary, bytes, unfinished, has_queue, revision, length,
                                         lease_token)
                   VALUES (?1, ?2, ?3, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, FALSE, FALSE, 0, 1, 0)
                   ON CONFLICT (id) DO NOTHING RETURNING key";
        let tenant = tenant.unwrap_or_default();
        let budget = encode(&session.budget)?;
        let summary = encode(&Summary::default())?;
        let row = values![
            session.id.bits(),
            &tenant,
            session.created_at,
            session.agent.id.bits(),
            session.agent.version,
            matches!(session.place, Place::Environment(_)),
            status_name(Status::Idle),
            &budget,
            &summary,
            body.len() + created.size(),
        ];
        let key = db.first(sql, row, |row| row.get(0).map(Key))?.ok_or(Error::Duplicate("session"))?;
        let has_log = staged.is_some();
        let key = staged.map_or(Ok(key), |staged| staged.give_to(db, key))?;
        db.run("INSERT INTO definitions VALUES (?, ?)", values![key.0, body])?;
        headlines::define(db, key, session)?;
        if has_log {
            headlines::catch_up(db, key)?;
        }
        for attachment in session.resources.iter().filter_map(Resource::as_memory_store) {
            let sql = "INSERT INTO attachments VALUES (?, ?) ON CONFLICT DO NOTHING";
            db.run(sql, values![key.0, &attachment.memory_store_id])?;
        }
        log::append(db, key, std::slice::from_ref(created), Vec::new()).map(drop)
    }
}

impl<'a> Head<'a> {
    pub(super) fn of(db: &'a dyn Db, scope: Scope<'_>, session: SessionId) -> Result<Self> {
        let sql = "SELECT key, workspace, in_environment, shelf, unfinished, has_queue, revision, length, updated_at,
                          CASE WHEN lease_owner IS NOT NULL THEN lease_token END, budget, summary
                   FROM sessions WHERE id = ?";
        let locking =
            Statement::new(sql, values![session.bits()]).within(scope).then("FOR NO KEY UPDATE", &[]);
        locking.found(db, |row| {
            Ok(Self {
                db,
                session,
                key: Key(row.get(0)?),
                tenant: row.get(1)?,
                in_environment: row.get(2)?,
                status_name: row.lossy(3)?.into(),
                unfinished: row.get(4)?,
                has_queue: row.get(5)?,
                revision: row.get(6)?,
                length: row.get(7)?,
                updated_at: row.get(8)?,
                lease: row.get(9)?,
                budget: row.decode(10)?.unwrap_or_default(),
                summary: row.decode(11)?.ok(),
            })
        })
    }

    pub(super) fn update(&self, session: &Session, body: &str, revision: u64) -> Result<()> {
        self.refuse_if_archived()?;
        if revision != self.revision {
            return Err(Error::Stale);
        }
        // The new definition was made from what stands in for a damaged one.
        let sql = "SELECT body FROM sessions LEFT JOIN definitions USING (key) WHERE key = ?";
        let present =
            Statement::new(sql, values![self.key.0]).found(self.db, |row| row.decode::<Session>(0))?;
        present.map_err(|why| damaged_definition(self.session, &why))?;
        let sql = "UPDATE sessions SET revision = revision + 1, budget = ?, updated_at = ? WHERE key = ?";
        let at = Timestamp::now().following(self.updated_at);
        self.db.run(sql, values![&encode(&session.budget)?, at, self.key.0])?;
        headlines::define(self.db, self.key, session)?;
        self.db.run("UPDATE definitions SET body = ? WHERE key = ?", values![body, self.key.0])
    }

    pub(super) fn archive(&self, at: Timestamp) -> Result<()> {
        self.refuse_if_running()?;
        let sql = "UPDATE sessions SET shelf = ?, archived_at = ?, updated_at = ?
                   WHERE key = ? AND archived_at IS NULL";
        self.db.run(sql, values![ARCHIVED, at, at.following(self.updated_at), self.key.0])
    }

    pub(super) fn delete(&self) -> Result<()> {
        self.refuse_if_running()?;
        self.db.run("DELETE FROM headlines WHERE key = ?", values![self.key.0])?;
        self.db.run("DELETE FROM definitions WHERE key = ?", values![self.key.0])?;
        self.db.run("DELETE FROM attachments WHERE key = ?", values![self.key.0])?;
        hidden::hide_and_erase(self.db, self.key)?;
        family::remove_under(self.db, &self.tenant, &self.session.to_string())?;
        records::note(self.db, &self.tenant, DELETED_SESSION, &self.session.to_string())
    }

    pub(super) fn enqueue(&self, inputs: &[InputRow]) -> Result<()> {
        let waiting = log::waiting(self.db, self.session, self.key)?;
        let count = waiting.len();
        let last = waiting.last().map(|input| input.slot);
        let earlier = waiting.into_iter().map(|input| input.outline);
        let queue = Vec::from_iter(earlier.chain(inputs.iter().map(|input| input.outline.clone())));
        let status = status_named(&self.status_name);
        let admission = Admission {
            status,
            summary: self.summary.as_ref(),
            budget: self.budget,
            is_served: self.in_environment,
            queued: &queue[..count],
        };
        admission.check(&queue[count..], self)?;
        log::enqueue(self.db, self.key, last, inputs)?;
        self.update_status(self.summary.as_ref().unwrap_or(&Summary { status, ..Summary::default() }), &queue)
    }

    pub(super) fn append(&self, lease: Lease, entries: &[EntryRow], summary: &Summary) -> Result<()> {
        if self.lease != Some(lease.token) {
            return Err(Error::Fenced);
        }
        self.extend(entries, summary)
    }

    pub(super) fn extend(&self, entries: &[EntryRow], summary: &Summary) -> Result<()> {
        log::check_positions(self.length, entries)?;
        let waiting =
            if self.has_queue { log::waiting(self.db, self.session, self.key)? } else { Vec::new() };
        let queue = log::append(self.db, self.key, entries, waiting)?;
        let at =
            entries.last().map_or(self.updated_at, |entry| entry.processed_at.following(self.updated_at));
        let bytes: usize = entries.iter().map(EntryRow::size).sum();
        let sql = "UPDATE sessions SET length = length + ?, bytes = bytes + ?, summary = ?, updated_at = ?
                   WHERE key = ?";
        self.db.run(sql, values![entries.len(), bytes, &encode(summary)?, at, self.key.0])?;
        for change in entries.iter().filter_map(|entry| entry.headline.as_ref()) {
            headlines::apply(self.db, self.key, change)?;
        }
        self.update_status(summary, &queue)
    }

    /// Sets the indexed columns only if they change, so that a step in mid-turn rewrites no index.
    fn update_status(&self, summary: &Summary, queue: &[Input]) -> Result<()> {
        let now =
            if self.status_name == ARCHIVED { ARCHIVED } else { status_name(summary.status_with(queue)) };
        let has_queue = !queue.is_empty();
        let unfinished = self.in_environment && (is_running(now) || has_queue);
        if has_queue != self.has_queue {
            self.db.run("UPDATE sessions SET has_queue = ? WHERE key = ?", values![has_queue, self.key.0])?;
        }
        if (now, unfinished) != (&self.status_name, self.unfinished) {
            let sql = "UPDATE sessions SET shelf = ?, unfinished = ? WHERE key = ?";
            self.db.run(sql, values![now, unfinished, self.key.0])?;
        }
        Ok(())
    }

    fn refuse_if_archived(&self) -> Result<()> {
        if self.status_name == ARCHIVED { Err(Refusal::Terminated.into()) } else { Ok(()) }
    }

    fn refuse_if_running(&self) -> Result<()> {
        if is_running(&self.status_name) { Err(Refusal::Running.into()) } else { Ok(()) }
    }
}

impl Occupancy for Head<'_> {
    type Error = Error;

    fn queued_bytes(&self) -> Result<u64> {
        log::queued_bytes(self.db, self.key)
    }

    /// The limits stay locked, so that two turns cannot both take the last place.
    fn running_sessions(&self) -> Result<Option<RunningSessions>> {
        const KIND: &str = TenantLimits::KIND;
        let sql = "SELECT body FROM records WHERE id = ? AND kind = ? AND workspace = ? FOR NO KEY UPDATE";
        let limits =
            self.db.first(sql, values![KIND, KIND, &self.tenant], |row| row.decode::<TenantLimits>(0))?;
        let limits = limits.transpose().map_err(|why| Damage::Record {
            kind: KIND,
            id: self.tenant.to_string(),
            why,
        })?;
        let Some(limit) = limits.and_then(|limits| limits.running_sessions) else { return Ok(None) };
        let sql =
            "SELECT count(*) FROM sessions WHERE workspace = ? AND in_environment = TRUE AND shelf IN (?, ?)";
        let running = values![&self.tenant, status_name(Status::Running), status_name(Status::Rescheduling)];
        let count = Statement::new(sql, running).found(self.db, |row| row.get(0))?;
        Ok(Some(RunningSessions { tenant: self.tenant.to_string(), count, limit: limit.get() }))
    }
}

fn is_running(name: &str) -> bool {
    matches!(status_named(name), Status::Running | Status::Rescheduling)
}
