//! What each [`Write`] does to the tables.

use reinsman_protocol::{Entry, Event, EventId, Session, SessionId, Summary, Timestamp};

use super::{
    Db,
    codec::encode,
    db::Scope,
    head::Head,
    log::{EntryRow, InputRow},
    records::{self, Inserter},
};
use crate::{Kind, Lease, Record, Result, Write};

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

pub(super) fn apply(db: &dyn Db, scope: Scope<'_>, changes: &[Change]) -> Result<()> {
    let head = |session: SessionId| Head::of(db, scope, session);
    let mut inserter = Inserter::new(db, scope);
    for change in changes {
        match change {
            Change::Create { session, body, created } => Head::create(db, scope, session, body, created),
            Change::Copy { create, session, entries, summary } => {
                apply(db, scope, std::slice::from_ref(create))?;
                head(*session)?.extend(entries, summary)
            }
            Change::Update { session, body, revision } => head(session.id)?.update(session, body, *revision),
            Change::Archive { session, at } => head(*session)?.archive(*at),
            Change::Delete(session) => head(*session)?.delete(*session),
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
