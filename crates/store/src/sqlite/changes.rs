//! What each [`Write`] does to the tables.

use reinsman_protocol::{
    Budget, Entry, Event, EventId, Input, Place, Refusal, Resource, Session, SessionId, Status, Summary,
    Timestamp,
};
use rusqlite::{Connection, params};

use super::{
    codec::{bytes, decode, encode, first, run},
    log::{self, EntryRow, InputRow, Key},
    records,
    sessions::{self, ARCHIVED, shelf},
};
use crate::{Error, Kind, Lease, Record, Result, Write};

/// A [`Write`] with its documents encoded.
pub(super) enum Change {
    Create { session: Box<Session>, body: String, created: EntryRow },
    Update { session: Box<Session>, body: String, revision: u64 },
    Archive { session: SessionId, at: Timestamp },
    Delete(SessionId),
    Enqueue { session: SessionId, inputs: Vec<InputRow> },
    Append { lease: Lease, entries: Vec<EntryRow>, summary: Summary },
    Copy { create: Box<Change>, session: SessionId, entries: Vec<EntryRow>, summary: Summary },
    Insert { record: Record, body: String },
    Replace { record: Record, body: String },
    Remove { kind: Kind, id: String },
    Expire { kind: Kind, before: Timestamp },
}

impl Change {
    pub(super) fn encode(write: Write) -> Result<Self> {
        Ok(match write {
            Write::CreateSession(session) => {
                let created = Entry {
                    position: 0,
                    id: EventId::random(),
                    thread_id: session.id.primary_thread(),
                    processed_at: session.created_at,
                    event: Event::SessionCreated { session: session.clone() },
                };
                Self::Create {
                    created: EntryRow::encode(session.id, &created)?,
                    body: encode(&session)?,
                    session,
                }
            }
            Write::CopySession { session, entries, summary } => Self::Copy {
                entries: entries
                    .iter()
                    .map(|entry| EntryRow::encode(session.id, entry))
                    .collect::<Result<_>>()?,
                session: session.id,
                create: Box::new(Self::encode(Write::CreateSession(session))?),
                summary,
            },
            Write::UpdateSession { session, revision } => {
                Self::Update { body: encode(&session)?, session, revision }
            }
            Write::ArchiveSession { session, at } => Self::Archive { session, at },
            Write::DeleteSession(session) => Self::Delete(session),
            Write::Enqueue { session, inputs } => Self::Enqueue {
                session,
                inputs: inputs.into_iter().map(InputRow::encode).collect::<Result<_>>()?,
            },
            Write::Append { lease, entries, summary } => {
                let entries = entries.iter().map(|entry| EntryRow::encode(lease.session, entry));
                Self::Append { lease, entries: entries.collect::<Result<_>>()?, summary }
            }
            Write::Insert(record) => Self::Insert { body: encode(&record.body)?, record },
            Write::Replace(record) => Self::Replace { body: encode(&record.body)?, record },
            Write::Remove { kind, id } => Self::Remove { kind, id },
            Write::Expire { kind, before } => Self::Expire { kind, before },
        })
    }
}

pub(super) fn apply(db: &Connection, changes: &[Change]) -> Result<()> {
    for change in changes {
        match change {
            Change::Create { session, body, created } => create(db, session, body, created),
            Change::Copy { create, session, entries, summary } => {
                apply(db, std::slice::from_ref(create))?;
                Head::of(db, *session)?.extend(entries, summary)
            }
            Change::Update { session, body, revision } => {
                Head::of(db, session.id)?.update(session, body, *revision)
            }
            Change::Archive { session, at } => Head::of(db, *session)?.archive(*at),
            Change::Delete(session) => Head::of(db, *session)?.delete(*session),
            Change::Enqueue { session, inputs } => Head::of(db, *session)?.enqueue(inputs),
            Change::Append { lease, entries, summary } => {
                Head::of(db, lease.session)?.append(*lease, entries, summary)
            }
            Change::Insert { record, body } => records::insert(db, record, body),
            Change::Replace { record, body } => records::replace(db, record, body),
            Change::Remove { kind, id } => records::remove(db, kind, id),
            Change::Expire { kind, before } => records::expire(db, kind, *before),
        }?;
    }
    changes.iter().try_for_each(|change| match change {
        Change::Insert { record, .. } => records::check_parent(db, record),
        _ => Ok(()),
    })
}

fn create(db: &Connection, session: &Session, body: &str, created: &EntryRow) -> Result<()> {
    if sessions::key(db, session.id).is_ok() {
        return Err(Error::Duplicate("session"));
    }
    let sql = "INSERT INTO sessions (id, created_at, updated_at, agent, agent_version, in_environment, shelf,
                                     budget, summary, unfinished, revision, length, lease_token)
               VALUES (?1, ?2, ?2, ?3, ?4, ?5, ?6, ?7, ?8, FALSE, 0, 1, 0)";
    let summary = Summary::default();
    let row = params![
        bytes(session.id.bits()),
        session.created_at.micros(),
        bytes(session.agent.id.bits()),
        session.agent.version,
        matches!(session.place, Place::Environment(_)),
        shelf(summary.status),
        encode(&session.budget)?,
        encode(&summary)?,
    ];
    run(db, sql, row)?;
    let key = Key(db.last_insert_rowid());
    run(db, "INSERT INTO definitions VALUES (?1, ?2)", params![key.0, body])?;
    for attachment in session.resources.iter().filter_map(Resource::as_memory_store) {
        run(
            db,
            "INSERT OR IGNORE INTO attachments VALUES (?1, ?2)",
            params![key.0, attachment.memory_store_id],
        )?;
    }
    log::append(db, key, std::slice::from_ref(created)).map(drop)
}

/// A session's row as the transaction finds it.
struct Head<'a> {
    db: &'a Connection,
    key: Key,
    in_environment: bool,
    shelf: String,
    unfinished: bool,
    revision: u64,
    length: u64,
    /// The token of the lease in force.
    lease: Option<u64>,
    budget: Option<Budget>,
    summary: Summary,
}

impl<'a> Head<'a> {
    fn of(db: &'a Connection, session: SessionId) -> Result<Self> {
        let sql = "SELECT key, in_environment, shelf, unfinished, revision, length,
                          iif(lease_owner IS NULL, NULL, lease_token), budget, summary
                   FROM sessions WHERE id = ?1";
        let head = first(db, sql, [bytes(session.bits())], |row| {
            Ok(Self {
                db,
                key: Key(row.get(0)?),
                in_environment: row.get(1)?,
                shelf: row.get(2)?,
                unfinished: row.get(3)?,
                revision: row.get(4)?,
                length: row.get(5)?,
                lease: row.get(6)?,
                budget: decode(row, 7)?,
                summary: decode(row, 8)?,
            })
        });
        head?.ok_or(Error::NotFound)
    }

    fn update(&self, session: &Session, body: &str, revision: u64) -> Result<()> {
        self.refuse_if_archived()?;
        if revision != self.revision {
            return Err(Error::Stale);
        }
        let sql = "UPDATE sessions SET revision = revision + 1, budget = ?2, updated_at = max(updated_at, ?3)
                   WHERE key = ?1";
        run(self.db, sql, params![self.key.0, encode(&session.budget)?, Timestamp::now().micros()])?;
        run(self.db, "UPDATE definitions SET body = ?2 WHERE key = ?1", params![self.key.0, body]).map(drop)
    }

    fn archive(&self, at: Timestamp) -> Result<()> {
        self.refuse_if_running()?;
        let sql = "UPDATE sessions SET shelf = ?2, archived_at = ?3, updated_at = max(updated_at, ?3)
                   WHERE key = ?1 AND archived_at IS NULL";
        run(self.db, sql, params![self.key.0, ARCHIVED, at.micros()]).map(drop)
    }

    fn delete(&self, session: SessionId) -> Result<()> {
        self.refuse_if_running()?;
        run(self.db, "DELETE FROM sessions WHERE key = ?1", [self.key.0])?;
        run(self.db, "DELETE FROM definitions WHERE key = ?1", [self.key.0])?;
        run(self.db, "DELETE FROM attachments WHERE key = ?1", [self.key.0])?;
        log::erase(self.db, self.key)?;
        records::remove_under(self.db, &session.to_string())
    }

    fn enqueue(&self, inputs: &[InputRow]) -> Result<()> {
        self.refuse_if_archived()?;
        let mut queue = log::outlines(self.db, self.key)?;
        let waiting = queue.len();
        queue.extend(inputs.iter().map(|input| input.outline.clone()));
        self.summary.admits(self.budget, &queue[..waiting], &queue[waiting..])?;
        log::enqueue(self.db, self.key, inputs)?;
        self.reshelve(&self.summary, &queue)
    }

    fn append(&self, lease: Lease, entries: &[EntryRow], summary: &Summary) -> Result<()> {
        if self.lease != Some(lease.token) {
            return Err(Error::Fenced);
        }
        self.extend(entries, summary)
    }

    fn extend(&self, entries: &[EntryRow], summary: &Summary) -> Result<()> {
        if !(self.length..).zip(entries).all(|(position, entry)| entry.position == position) {
            return Err(Error::Stale);
        }
        let queue = log::append(self.db, self.key, entries)?;
        let at = entries.last().map_or(i64::MIN, |entry| entry.processed_at);
        let sql = "UPDATE sessions SET length = length + ?2, summary = ?3, updated_at = max(updated_at, ?4)
                   WHERE key = ?1";
        run(self.db, sql, params![self.key.0, entries.len(), encode(summary)?, at])?;
        self.reshelve(summary, &queue)
    }

    /// Sets the indexed columns only if they change, so that a step in mid-turn rewrites no index.
    fn reshelve(&self, summary: &Summary, queue: &[Input]) -> Result<()> {
        let now = if self.shelf == ARCHIVED { ARCHIVED } else { shelf(summary.status_with(queue)) };
        let unfinished = self.in_environment && (is_running(now) || !queue.is_empty());
        if (now, unfinished) != (&self.shelf, self.unfinished) {
            let sql = "UPDATE sessions SET shelf = ?2, unfinished = ?3 WHERE key = ?1";
            run(self.db, sql, params![self.key.0, now, unfinished])?;
        }
        Ok(())
    }

    fn refuse_if_archived(&self) -> Result<()> {
        if self.shelf == ARCHIVED { Err(Refusal::Terminated.into()) } else { Ok(()) }
    }

    fn refuse_if_running(&self) -> Result<()> {
        if is_running(&self.shelf) { Err(Refusal::Running.into()) } else { Ok(()) }
    }
}

fn is_running(shelved: &str) -> bool {
    [Status::Running, Status::Rescheduling].map(shelf).contains(&shelved)
}
