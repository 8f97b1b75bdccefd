//! The changes that a transaction is made of.

use std::sync::Arc;

use reinsman_protocol::{Entry, Input, Session, SessionId, Summary, Timestamp};

use crate::{Kind, Lease, Record};

/// What [`Write::DeleteSession`] leaves under the session's id, until its files are erased too.
pub const DELETED_SESSION: Kind = "deleted_session";

#[derive(Clone, Debug)]
pub enum Write {
    /// Makes a session, with `session.created` at position 0 of its log. Unless the store is narrowed to a
    /// tenant, it joins that of its environment, or of the session that it works on a copy of.
    CreateSession(Box<Session>),
    /// Adds to the log of a session that does not exist yet, from position 1 on. Nothing shows it until
    /// [`Self::CopySession`], and it is erased if this process ends first.
    StageEntries { session: SessionId, entries: Vec<Arc<Entry>> },
    /// Erases what was staged for a session that will not be made, if anything was.
    DiscardStaged(SessionId),
    /// Makes a session whose log goes on with what was staged for it, and then with `entries`.
    CopySession { session: Box<Session>, entries: Vec<Arc<Entry>>, summary: Summary },
    /// Replaces the cached definition, if it is still at `revision`. Goes with the input that logs the change.
    UpdateSession { session: Box<Session>, revision: u64 },
    /// Refused while the session runs.
    ArchiveSession { session: SessionId, at: Timestamp },
    /// Erases the log, the queue and every record under the session. Refused while it runs. A long log is
    /// hidden by this transaction and erased by small ones after it.
    DeleteSession(SessionId),
    /// Queues a client's inputs, if [`Admission`](reinsman_protocol::Admission) takes them. Needs no lease.
    Enqueue { session: SessionId, inputs: Vec<Input> },
    /// Extends the log, which must end just before `entries`. A queued input with the id of one of them
    /// leaves the queue.
    Append { lease: Lease, entries: Vec<Arc<Entry>>, summary: Summary },
    /// Its parent, if it names one, must exist by the end of the transaction.
    Insert(Record),
    /// Replaces the record if it is still at the `revision` that it was read with.
    Replace(Record),
    /// Erases the record and every record under it. If those are many, most go in small transactions after this
    /// one, and before the commit returns.
    Remove { kind: Kind, id: String },
    /// Erases a few of the oldest records made before `before`, so that a caller can tidy as it goes.
    Expire { kind: Kind, before: Timestamp },
}

impl Write {
    /// The session whose definition, log or queue it changes.
    pub fn session(&self) -> Option<SessionId> {
        match self {
            Self::CreateSession(session)
            | Self::CopySession { session, .. }
            | Self::UpdateSession { session, .. } => Some(session.id),
            Self::ArchiveSession { session, .. }
            | Self::DeleteSession(session)
            | Self::StageEntries { session, .. }
            | Self::DiscardStaged(session)
            | Self::Enqueue { session, .. } => Some(*session),
            Self::Append { lease, .. } => Some(lease.session),
            Self::Insert(_) | Self::Replace(_) | Self::Remove { .. } | Self::Expire { .. } => None,
        }
    }
}
