//! The store on one machine: a SQLite database that several processes may share.

mod changes;
mod checkpoint;
mod codec;
mod database;
mod log;
mod owners;
mod readers;
mod records;
mod sessions;
mod writer;

use std::{ops::Range, path::Path, sync::Arc};

use async_trait::async_trait;
use reinsman_protocol::{Entry, EventId, Input, SessionId};
use tokio::sync::watch;

use self::{changes::Change, database::Database, owners::Owners, readers::Readers, writer::Writer};
use crate::{
    Error, EventQuery, Kind, Lease, Record, RecordQuery, Result, SessionQuery, Store, StoredSession, Write,
};

/// Dropping it waits for the commits already submitted, and frees its leases.
pub struct SqliteStore {
    readers: Readers,
    writer: Writer,
    owners: Arc<Owners>,
}

impl SqliteStore {
    /// Opens the store in `data_dir`, making or upgrading it if need be.
    pub fn open(data_dir: &Path) -> Result<Self> {
        let database = Database::at(data_dir);
        let _alone = database.lock_for_opening()?;
        let connection = database.migrate()?;
        Ok(Self {
            owners: Arc::new(Owners::join(data_dir)?),
            writer: Writer::start(connection, database.clone())?,
            readers: Readers::new(database),
        })
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn commit(&self, writes: Vec<Write>) -> Result<()> {
        // Encoding happens here, so that the one writer spends its time on the disk.
        let changes = writes.into_iter().map(Change::encode).collect::<Result<Vec<_>>>()?;
        self.writer.write(move |db| changes::apply(db, &changes)).await
    }

    async fn acquire(&self, session: SessionId) -> Result<Option<Lease>> {
        let owners = self.owners.clone();
        self.writer.write(move |db| sessions::acquire(db, session, &owners)).await
    }

    async fn release(&self, lease: Lease) -> Result<()> {
        self.writer.write(move |db| sessions::release(db, lease)).await
    }

    async fn slice(&self, session: SessionId, from: u64, to: u64) -> Result<Vec<Entry>> {
        match self.readers.read(move |db| log::slice(db, sessions::key(db, session)?, from, to)).await {
            Err(Error::NotFound) => Ok(Vec::new()),
            other => other,
        }
    }

    async fn queued(&self, session: SessionId) -> Result<Vec<Input>> {
        self.readers.read(move |db| log::queued(db, sessions::key(db, session)?)).await
    }

    async fn events(&self, query: EventQuery) -> Result<(Vec<Entry>, Vec<Input>)> {
        self.readers.read(move |db| log::events(db, sessions::key(db, query.session)?, &query)).await
    }

    async fn position_of(&self, session: SessionId, event: EventId) -> Result<Option<u64>> {
        self.readers.read(move |db| log::position_of(db, sessions::key(db, session)?, event)).await
    }

    async fn session(&self, id: SessionId) -> Result<Option<StoredSession>> {
        self.readers.read(move |db| sessions::get(db, id)).await
    }

    async fn sessions(&self, query: SessionQuery) -> Result<Vec<StoredSession>> {
        self.readers.read(move |db| sessions::list(db, &query)).await
    }

    async fn unfinished(&self) -> Result<Vec<SessionId>> {
        let owners = self.owners.clone();
        self.readers.read(move |db| sessions::unfinished(db, &owners)).await
    }

    async fn record(&self, kind: Kind, id: &str) -> Result<Option<Record>> {
        let id = id.to_owned();
        self.readers.read(move |db| records::get(db, kind, &id)).await
    }

    async fn records(&self, query: RecordQuery) -> Result<Vec<Record>> {
        self.readers.read(move |db| records::list(db, &query)).await
    }

    async fn records_by_key(&self, kind: Kind, keys: Range<String>, limit: usize) -> Result<Vec<Record>> {
        self.readers.read(move |db| records::by_key(db, kind, &keys, limit)).await
    }

    fn changes_elsewhere(&self) -> watch::Receiver<()> {
        self.writer.changes_elsewhere()
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}
