//! Everything that must survive a crash: session logs, their queued inputs, leases and resources.
//!
//! The store knows how events are kept, not what they mean. No SQL leaves this crate.

mod blobs;
mod damage;
mod disk;
mod news;
#[cfg(feature = "postgres")]
mod postgres;
mod query;
mod record;
mod reserve;
mod scan;
mod sql;
mod sqlite;
mod tenant;
mod write;

use std::{ops::Range, sync::Arc};

use async_trait::async_trait;
use futures::future::try_join_all;
use reinsman_protocol::{
    Entry, EventId, Headline, IdleReason, Input, Refusal, Session, SessionId, Status, Summary, Timestamp,
};
use tokio::sync::{broadcast, watch};

pub use self::{
    blobs::*,
    damage::{Damage, DamagedEntry, Remains},
    news::{News, Progress},
    query::*,
    record::*,
    sql::SqlStore,
    sqlite::SqliteStore,
    tenant::*,
    write::*,
};

/// A store sees every tenant, unless it was narrowed to one by [`Store::within`].
#[async_trait]
pub trait Store: Send + Sync {
    /// Applies all of `writes` or none, and returns once they are on disk. Once polled, it goes ahead even
    /// if its future is dropped, unless it only stages entries.
    async fn commit(&self, writes: Vec<Write>) -> Result<()>;

    /// Takes the right to append to a session, unless a live process has it. Any earlier lease is fenced off.
    async fn acquire(&self, session: SessionId) -> Result<Option<Lease>>;

    /// Gives a lease up, whatever is queued. Its holder looks at the queue once more afterwards.
    async fn release(&self, lease: Lease) -> Result<()>;

    /// The entries from position `from` up to, but not including, `to`. None if there is no such session.
    async fn slice(&self, session: SessionId, from: u64, to: u64) -> Result<Vec<Entry>>;

    /// The same, but it may stop once it has `bytes` of entries, and says whether it did.
    async fn slice_up_to(
        &self,
        session: SessionId,
        from: u64,
        to: u64,
        _bytes: u64,
    ) -> Result<(Vec<Entry>, bool)> {
        Ok((self.slice(session, from, to).await?, false))
    }

    /// The first entries from position `from` on, for a reader that may hold them for long, and whether more may
    /// follow. There is one if the log has any.
    async fn slice_from(&self, session: SessionId, from: u64) -> Result<(Vec<Entry>, bool)> {
        let entries = self.slice(session, from, from.saturating_add(1)).await?;
        let may_have_more = !entries.is_empty();
        Ok((entries, may_have_more))
    }

    /// The first `limit` entries of these kinds, from position `from` on. The others need not be read.
    async fn entries_of_kinds(
        &self,
        session: SessionId,
        kinds: &[&'static str],
        from: u64,
        limit: usize,
    ) -> Result<Vec<Entry>> {
        let entries = self.slice(session, from, u64::MAX).await?.into_iter();
        Ok(entries.filter(|entry| kinds.contains(&entry.event.kind())).take(limit).collect())
    }

    /// The inputs that wait for the harness, oldest first. A damaged one is [`Input::unreadable`].
    async fn queued(&self, session: SessionId) -> Result<Vec<Input>>;

    /// The same without the first `known`. Only the lease's holder takes inputs out, so it can count on their places.
    async fn queued_after(&self, session: SessionId, known: usize) -> Result<Vec<Input>> {
        Ok(self.queued(session).await?.into_iter().skip(known).collect())
    }

    /// Public events, and the inputs still queued, as of one instant.
    async fn events(&self, query: EventQuery) -> Result<(Vec<Entry>, Vec<Input>)>;

    async fn position_of(&self, session: SessionId, event: EventId) -> Result<Option<u64>>;

    /// One whose definition is damaged is [`Session::unreadable`], here and in lists.
    async fn session(&self, id: SessionId) -> Result<Option<StoredSession>>;

    async fn sessions(&self, query: SessionQuery) -> Result<Vec<StoredSession>>;

    /// How far each of these sessions has got. Those that do not exist are left out.
    async fn progress(&self, sessions: Vec<SessionId>) -> Result<Vec<Progress>>;

    /// The sessions in environments that are running or have inputs queued, and that no live process leases.
    async fn unfinished(&self) -> Result<Vec<SessionId>>;

    async fn record(&self, kind: Kind, id: &str) -> Result<Option<Record>>;

    /// Those of a few hundred records that exist, in no order.
    async fn records_by_id(&self, kind: Kind, ids: Vec<String>) -> Result<Vec<Record>> {
        let found = try_join_all(ids.iter().map(|id| self.record(kind, id))).await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn records(&self, query: RecordQuery) -> Result<Vec<Record>>;

    /// The first `limit` records whose keys lie in a range, in the order of the keys' bytes.
    async fn records_by_key(&self, kind: Kind, keys: Range<String>, limit: usize) -> Result<Vec<Record>>;

    /// The size of all logs, records and blobs. It takes time in proportion to their number.
    async fn bytes_used(&self) -> Result<u64>;

    /// Erases, in small transactions, what is left of the deletions and copies that a crash cut short.
    async fn erase_leftovers(&self) -> Result<()> {
        Ok(())
    }

    /// This store with nothing in it but one tenant, to which all that is written through it belongs.
    /// A store that was narrowed stays as it is. Clients reach sessions only through such a store.
    fn within(&self, tenant: &TenantName) -> Arc<dyn Store>;

    /// The name by which others know this process.
    fn process(&self) -> String;

    /// Whether the leases of that process hold.
    async fn is_alive(&self, process: &str) -> Result<bool>;

    /// Changes soon after another process has committed.
    fn changes_elsewhere(&self) -> watch::Receiver<()>;

    /// What other processes do to sessions, in any tenant.
    fn news(&self) -> broadcast::Receiver<News>;
}

/// The right to append to one session's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    pub session: SessionId,
    /// Greater than that of every earlier lease of the session.
    pub token: u64,
}

/// A session's row: a cache of its log, written in the same transactions.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredSession {
    pub session: Session,
    pub tenant: TenantName,
    /// Counts changes to `session`, for [`Write::UpdateSession`].
    pub revision: u64,
    pub summary: Summary,
    /// [`Summary::status_with`] the queue; `Terminated` once archived.
    pub status: Status,
    /// The number of entries in the log.
    pub length: u64,
    pub updated_at: Timestamp,
    pub archived_at: Option<Timestamp>,
    pub headline: Headline,
}

impl StoredSession {
    pub fn idle_reason(&self) -> Option<IdleReason> {
        self.headline.idle_reason.filter(|_| self.status == Status::Idle)
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("store: no such session or record")]
    NotFound,
    #[error("store: another process has taken the session over")]
    Fenced,
    #[error("store: the record changed after it was read")]
    Stale,
    #[error("store: a {0} with that id or key exists")]
    Duplicate(Kind),
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The value could not be read back, as when it is nested too deeply. Trying again cannot help.
    #[error("store: cannot keep this value: {0}")]
    Unstorable(String),
    #[error("store: the content is larger than {limit} bytes")]
    TooLarge { limit: u64 },
    /// Something stored cannot be used. Trying again cannot help.
    #[error(transparent)]
    Damaged(#[from] Damage),
    #[error("{0}")]
    InvalidUrl(String),
    /// The server that has the session refused, or cannot be reached.
    #[error("{0}")]
    Remote(String),
    /// The disk or the database failed. Nothing was acknowledged.
    #[error("store: {0}")]
    Unavailable(String),
}

impl Error {
    fn newer_schema(found: usize, known: usize) -> Self {
        Self::Unavailable(format!(
            "a newer reinsman wrote this database (schema {found}; this one knows {known}); upgrade reinsman"
        ))
    }
}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

impl From<Error> for reinsman_protocol::Fault {
    fn from(error: Error) -> Self {
        Self::from_error(reinsman_protocol::Layer::Store, error)
    }
}
