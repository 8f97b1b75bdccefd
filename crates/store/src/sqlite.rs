//! The store on one machine: a SQLite database that several processes may share.

mod checkpoint;
mod committer;
mod connection;
mod database;
mod headroom;
mod owners;

use std::{path::Path, sync::Arc, time::Duration};

use self::{committer::SoleCommitter, database::Database, owners::FileLocks};
use crate::{
    Result,
    news::Subscribers,
    reserve::Reserve,
    sql::{Engine, Readers, SqlStore, Writer},
};

const READERS: usize = 4;

/// The store in a data directory.
pub type SqliteStore = SqlStore;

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
        let committer = SoleCommitter::new(connection, database.clone(), subscribers.clone())?;
        Ok(Self::on(Engine {
            owners: Arc::new(FileLocks::join(data_dir)?),
            writers: vec![Writer::start(committer)?],
            readers: Readers::new(READERS, Duration::ZERO, move || Ok(Box::new(database.connect()?))),
            subscribers,
            reserve: Some(reserve),
        }))
    }

    /// Whether another process has this store open.
    pub fn has_company(&self) -> Result<bool> {
        self.engine.owners.any_other()
    }

    /// Whether `data_dir` has a store.
    pub fn exists(data_dir: &Path) -> bool {
        Database::at(data_dir).exists()
    }
}
