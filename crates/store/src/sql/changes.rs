//! What each [`Write`] does to the tables.

use std::sync::Arc;

use reinsman_protocol::{Entry, Session, SessionId, Summary, Timestamp};

use super::{
    Db,
    codec::encode,
    db::Scope,
    head::Head,
    hidden,
    log::{EntryRow, InputRow},
    records::{self, Inserter},
};
use crate::{Kind, Lease, Record, Result, Write};

/// A [`Write`] with its documents encoded.
pub(super) enum Change {
    Create(NewSession),
    Update { session: Box<Session>, body: String, revision: u64 },
    Archive { session: SessionId, at: Timestamp },
    Delete(SessionId),
    Enqueue { session: SessionId, inputs: Vec<InputRow> },
    Append { lease: Lease, entries: Vec<EntryRow>, summary: Summary },
    Stage { session: SessionId, entries: Vec<EntryRow> },
    DiscardStaged(SessionId),
    Copy { new: NewSession, entries: Vec<EntryRow>, summary: Summary },
    Insert { record: Record, body: String },
    Replace { record: Record, body: String },
    Remove { kind: Kind, id: String },
    Expire { kind: Kind, before: Timestamp },
}

pub(super) struct NewSession {
    session: Box<Session>,
    body: String,
    first: EntryRow,
}

impl NewSession {
    fn encode(session: Box<Session>) -> Result<Self> {
        Ok(Self {
            first: EntryRow::encode(session.id, &Entry::first(&session))?,
            body: encode(&session)?,
            session,
        })
    }
}

fn encode_entries(session: SessionId, entries: &[Arc<Entry>]) -> Result<Vec<EntryRow>> {
    entries.iter().map(|entry| EntryRow::encode(session, entry)).collect()
}

impl Change {
    pub(super) fn encode(write: Write) -> Result<Self> {
        Ok(match write {
            Write::CreateSession(session) => Self::Create(NewSession::encode(session)?),
            Write::StageEntries { session, entries } => {
                Self::Stage { session, entries: encode_entries(session, &entries)? }
            }
            Write::DiscardStaged(session) => Self::DiscardStaged(session),
            Write::CopySession { session, entries, summary } => Self::Copy {
                entries: encode_entries(session.id, &entries)?,
                new: NewSession::encode(session)?,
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
                Self::Append { lease, entries: encode_entries(lease.session, &entries)?, summary }
            }
            Write::Insert(record) => Self::Insert { body: encode(&record.body)?, record },
            Write::Replace(record) => Self::Replace { body: encode(&record.body)?, record },
            Write::Remove { kind, id } => Self::Remove { kind, id },
            Write::Expire { kind, before } => Self::Expire { kind, before },
        })
    }
}

pub(super) fn apply(db: &dyn Db, scope: Scope<'_>, process: &str, changes: &[Change]) -> Result<()> {
    let head = |session: SessionId| Head::of(db, scope, session);
    let mut inserter = Inserter::new(db, scope);
    for change in changes {
        match change {
            Change::Create(NewSession { session, body, first }) => {
                Head::create(db, scope, session, body, first, None)
            }
            Change::Stage { session, entries } => hidden::stage(db, process, *session, entries),
            Change::DiscardStaged(session) => hidden::discard(db, *session),
            Change::Copy { new: NewSession { session, body, first }, entries, summary } => {
                Head::create(db, scope, session, body, first, hidden::staged(db, session.id)?)?;
                head(session.id)?.extend(entries, summary)
            }
            Change::Update { session, body, revision } => head(session.id)?.update(session, body, *revision),
            Change::Archive { session, at } => head(*session)?.archive(*at),
            Change::Delete(session) => head(*session)?.delete(),
            Change::Enqueue { session, inputs } => head(*session)?.enqueue(inputs),
            Change::Append { lease, entries, summary } => {
                head(lease.session)?.append(*lease, entries, summary)
            }
            Change::Insert { record, body } => inserter.insert(record, body),
            Change::Replace { record, body } => records::replace(db, scope, record, body),
            Change::Remove { kind, id } => records::remove(db, scope, kind, id),
            Change::Expire { kind, before } => records::expire(db, scope, kind, *before),
        }?;
    }
    inserter.check_parents()
}
