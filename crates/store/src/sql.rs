//! The store on a SQL database. What differs between SQLite and PostgreSQL is in its [`Engine`] and behind [`Db`].

mod changes;
mod codec;
mod db;
mod family;
mod head;
mod headlines;
mod hidden;
mod log;
mod readers;
mod records;
mod sessions;
mod transfer;
mod writer;

use std::{ops::Range, sync::Arc, time::Duration};

use async_trait::async_trait;
use reinsman_protocol::{Entry, EventId, Input, SessionId};
use tokio::sync::{broadcast, watch};

use self::db::Scope;
pub(crate) use self::{
    db::{Db, Row, Value, Visit, values},
    headlines::fill_missing as fill_missing_headlines,
    readers::Readers,
    writer::{Committer, Job, Joined, Writer, apply_group},
};
use crate::{
    Error, EventQuery, Kind, Lease, News, Progress, Record, RecordQuery, Result, SessionQuery, Store,
    StoredSession, TenantName, Write, news::Subscribers, reserve::Reserve,
};

/// Dropping the last handle waits for the commits already submitted, and frees the leases.
pub struct SqlStore {
    pub(crate) engine: Arc<Engine>,
    scope: Option<TenantName>,
}

/// A process's connections to a database of either kind.
pub(crate) struct Engine {
    pub writers: Vec<Writer>,
    pub readers: Readers,
    // After the writers, so that the leases last until all is written.
    pub owners: Arc<dyn Owners>,
    pub subscribers: Subscribers,
    /// Only a database on this machine has one.
    pub reserve: Option<Reserve>,
}

/// The processes that may hold leases.
pub(crate) trait Owners: Send + Sync {
    fn us(&self) -> &str;

    fn is_alive(&self, db: &dyn Db, other: &str) -> Result<bool>;

    /// Whether there may be one besides us.
    fn any_other(&self) -> Result<bool> {
        Ok(true)
    }
}

impl SqlStore {
    pub(crate) fn on(engine: Engine) -> Self {
        Self { engine: Arc::new(engine), scope: None }
    }

    async fn read<T: Send + 'static>(
        &self,
        work: impl Fn(&dyn Db, Scope<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let scope = self.scope.clone();
        self.engine.readers.read(move |db| work(db, scope.as_ref())).await
    }

    async fn write<T: Send + 'static>(
        &self,
        session: Option<SessionId>,
        work: impl Fn(&dyn Db, Scope<'_>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        self.write_with_reserve(session, false, work).await
    }

    /// On a full disk it is tried again with room from the reserve, if it `erases` or its session was interrupted.
    async fn write_with_reserve<T: Send + 'static>(
        &self,
        session: Option<SessionId>,
        erases: bool,
        work: impl Fn(&dyn Db, Scope<'_>) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        // Writes about one session keep their order by going to one writer.
        let writers = &self.engine.writers;
        let writer = &writers[session.map_or(0, |id| id.bits() as usize % writers.len())];
        let work = Arc::new(work);
        let makes_room = |reserve: &Reserve| (erases || reserve.is_for(session)) && reserve.give_up_some();
        loop {
            let work = work.clone();
            let scope = self.scope.clone();
            match writer.write(session, move |db| work(db, scope.as_ref())).await {
                Err(Error::Unavailable(_)) if self.engine.reserve.as_ref().is_some_and(makes_room) => {}
                outcome => return outcome,
            }
        }
    }
}

#[async_trait]
impl Store for SqlStore {
    async fn commit(&self, writes: Vec<Write>) -> Result<()> {
        let session = writes.iter().find_map(Write::session);
        let erases = self.engine.reserve.as_ref().is_some_and(|reserve| reserve.admits(&writes));
        // Encoding happens here, so that a writer spends its time on the disk.
        let only_stages = matches!(writes[..], [Write::StageEntries { .. }]);
        let prepare = || writes.into_iter().map(changes::prepare).collect::<Result<Vec<_>>>();
        let changes = match only_stages {
            // A few long copies at once would take up every thread that runs sessions.
            true => reinsman_task::spawn_blocking(prepare)
                .await
                .map_err(|error| Error::Unavailable(format!("a copy did not finish: {error}")))??,
            false => prepare()?,
        };
        let owners = self.engine.owners.clone();
        let has_left_some = self
            .write_with_reserve(session, erases, move |db, scope| {
                changes::apply(db, scope, owners.us(), &changes)
            })
            .await?;
        if has_left_some && let Err(error) = self.erase_leftovers().await {
            tracing::warn!("{error} (the rest of what was deleted is erased later)");
        }
        Ok(())
    }

    async fn acquire(&self, session: SessionId) -> Result<Option<Lease>> {
        // Here, so that a store in which nothing runs, such as a backup, has none.
        if let Some(Err(error)) = self.engine.reserve.as_ref().map(Reserve::refill) {
            tracing::debug!("store: no room is held in reserve: {error}");
        }
        let owners = self.engine.owners.clone();
        self.write(Some(session), move |db, scope| sessions::acquire(db, scope, session, &*owners)).await
    }

    async fn release(&self, lease: Lease) -> Result<()> {
        self.write(Some(lease.session), move |db, _| sessions::release(db, lease)).await
    }

    async fn slice(&self, session: SessionId, from: u64, to: u64) -> Result<Vec<Entry>> {
        Ok(self.slice_up_to(session, from, to, u64::MAX).await?.0)
    }

    async fn slice_up_to(
        &self,
        session: SessionId,
        from: u64,
        to: u64,
        bytes: u64,
    ) -> Result<(Vec<Entry>, bool)> {
        match self
            .read(move |db, scope| sessions::log_of(db, scope, session)?.slice(db, from, to, bytes))
            .await
        {
            Err(Error::NotFound) => Ok((Vec::new(), false)),
            other => other,
        }
    }

    async fn slice_from(&self, session: SessionId, from: u64) -> Result<(Vec<Entry>, bool)> {
        const ENTRIES: u64 = 128;
        const BYTES: u64 = 256 << 10;
        let (entries, is_cut) = self.slice_up_to(session, from, from.saturating_add(ENTRIES), BYTES).await?;
        let may_have_more = is_cut || entries.len() as u64 == ENTRIES;
        Ok((entries, may_have_more))
    }

    async fn entries_of_kinds(
        &self,
        session: SessionId,
        kinds: &[&'static str],
        from: u64,
        limit: usize,
    ) -> Result<Vec<Entry>> {
        let kinds = kinds.to_owned();
        self.read(move |db, scope| sessions::log_of(db, scope, session)?.of_kinds(db, &kinds, from, limit))
            .await
    }

    async fn queued(&self, session: SessionId) -> Result<Vec<Input>> {
        self.queued_after(session, 0).await
    }

    async fn queued_after(&self, session: SessionId, known: usize) -> Result<Vec<Input>> {
        self.read(move |db, scope| log::queued(db, session, sessions::log_of(db, scope, session)?.key, known))
            .await
    }

    async fn events(&self, query: EventQuery) -> Result<(Vec<Entry>, Vec<Input>)> {
        self.read(move |db, scope| log::events(db, sessions::log_of(db, scope, query.session)?, &query)).await
    }

    async fn position_of(&self, session: SessionId, event: EventId) -> Result<Option<u64>> {
        self.read(move |db, scope| log::position_of(db, sessions::log_of(db, scope, session)?.key, event))
            .await
    }

    async fn session(&self, id: SessionId) -> Result<Option<StoredSession>> {
        self.read(move |db, scope| sessions::get(db, scope, id)).await
    }

    async fn sessions(&self, query: SessionQuery) -> Result<Vec<StoredSession>> {
        self.read(move |db, scope| sessions::list(db, scope, &query)).await
    }

    async fn progress(&self, sessions: Vec<SessionId>) -> Result<Vec<Progress>> {
        self.read(move |db, scope| sessions::progress(db, scope, &sessions)).await
    }

    async fn unfinished(&self) -> Result<Vec<SessionId>> {
        let owners = self.engine.owners.clone();
        self.read(move |db, scope| sessions::unfinished(db, scope, &*owners)).await
    }

    async fn record(&self, kind: Kind, id: &str) -> Result<Option<Record>> {
        let id = id.to_owned();
        self.read(move |db, scope| records::get(db, scope, kind, &id)).await
    }

    async fn records_by_id(&self, kind: Kind, ids: Vec<String>) -> Result<Vec<Record>> {
        self.read(move |db, scope| records::by_id(db, scope, kind, &ids)).await
    }

    async fn records(&self, query: RecordQuery) -> Result<Vec<Record>> {
        self.read(move |db, scope| records::list(db, scope, &query)).await
    }

    async fn records_by_key(&self, kind: Kind, keys: Range<String>, limit: usize) -> Result<Vec<Record>> {
        self.read(move |db, scope| records::by_key(db, scope, kind, &keys, limit)).await
    }

    async fn bytes_used(&self) -> Result<u64> {
        self.read(|db, scope| Ok(sessions::bytes_used(db, scope)? + records::bytes_used(db, scope)?)).await
    }

    async fn erase_leftovers(&self) -> Result<()> {
        /// Long enough for another process to get SQLite's lock.
        const PAUSE: Duration = Duration::from_millis(1);
        loop {
            let owners = self.engine.owners.clone();
            if let Some((tenant, note)) = self.read(|db, _| family::any_orphans(db)).await? {
                self.write_with_reserve(None, true, move |db, _| family::erase_step(db, &tenant, &note))
                    .await?;
            } else if let Some(id) = self.read(move |db, _| hidden::leftovers(db, &*owners)).await?.pop() {
                self.write(Some(id), move |db, _| hidden::erase_step(db, id)).await?;
            } else {
                return Ok(());
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    fn within(&self, tenant: &TenantName) -> Arc<dyn Store> {
        let scope = self.scope.as_ref().unwrap_or(tenant);
        Arc::new(Self { engine: self.engine.clone(), scope: Some(scope.clone()) })
    }

    fn process(&self) -> String {
        self.engine.owners.us().to_owned()
    }

    async fn is_alive(&self, process: &str) -> Result<bool> {
        let owners = self.engine.owners.clone();
        let process = process.to_owned();
        self.read(move |db, _| owners.is_alive(db, &process)).await
    }

    fn changes_elsewhere(&self) -> watch::Receiver<()> {
        self.engine.subscribers.changes()
    }

    fn news(&self) -> broadcast::Receiver<News> {
        self.engine.subscribers.subscribe()
    }
}
