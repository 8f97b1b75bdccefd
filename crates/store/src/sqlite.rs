//! The store on one machine: a SQLite database that several processes may share.

mod checkpoint;
mod committer;
mod connection;
mod database;
mod owners;

use std::{path::Path, sync::Arc, time::Duration};

use reinsman_protocol::SessionId;

use self::{committer::SoleCommitter, database::Database, owners::FileLocks};
use crate::{
    Result,
    news::Subscribers,
    reserve::Reserve,
    sql::{Db, Engine, Owners, Readers, SqlStore, Writer},
};

const READERS: usize = 4;

/// The store in a data directory.
pub type SqliteStore = SqlStore<Sqlite>;

pub struct Sqlite {
    database: Database,
    readers: Readers,
    writer: Writer,
    owners: Arc<FileLocks>,
    subscribers: Subscribers,
    reserve: Reserve,
}

impl SqliteStore {
    /// Opens the store in `data_dir`, making or upgrading it if need be.
    pub fn open(data_dir: &Path) -> Result<Self> {
        let database = Database::at(data_dir);
        let subscribers = Subscribers::new();
        let _alone = database.lock_for_opening()?;
        let reserve = Reserve::at(data_dir);
        let connection = loop {
            match database.migrate() {
                Err(_) if reserve.give_up_some() => {}
                opened => break opened?,
            }
        };
        let read = database.clone();
        Ok(Self::on(Sqlite {
            owners: Arc::new(FileLocks::join(data_dir)?),
            writer: Writer::start(SoleCommitter::new(connection, database.clone(), subscribers.clone())?)?,
            readers: Readers::new(READERS, Duration::ZERO, move || Ok(Box::new(read.connect()?))),
            database,
            subscribers,
            reserve,
        }))
    }

    /// Whether another process has this store open.
    pub fn has_company(&self) -> Result<bool> {
        self.engine().owners.any_other()
    }

    /// Whether `data_dir` has a store.
    pub fn exists(data_dir: &Path) -> bool {
        Database::at(data_dir).exists()
    }
}

#[expect(private_interfaces)]
impl Engine for Sqlite {
    fn writer(&self, _: Option<SessionId>) -> &Writer {
        &self.writer
    }

    fn readers(&self) -> &Readers {
        &self.readers
    }

    fn owners(&self) -> Arc<dyn Owners> {
        self.owners.clone()
    }

    fn subscribers(&self) -> &Subscribers {
        &self.subscribers
    }

    fn reserve(&self) -> Option<&Reserve> {
        Some(&self.reserve)
    }

    fn connect(&self) -> Result<Box<dyn Db>> {
        Ok(Box::new(self.database.connect()?))
    }
}
