//! The connections that read. With a write-ahead log they never wait for the writer.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rusqlite::Connection;
use tokio::sync::Semaphore;

use super::{codec::run, database::Database};
use crate::{Error, Result};

const CONNECTIONS: usize = 4;

pub(super) struct Readers {
    pool: Arc<Pool>,
    turns: Arc<Semaphore>,
}

/// Connections are opened when first needed, which keeps them off the start-up path.
struct Pool {
    database: Database,
    idle: Mutex<Vec<Connection>>,
}

impl Readers {
    pub(super) fn new(database: Database) -> Self {
        let pool = Arc::new(Pool { database, idle: Mutex::default() });
        Self { pool, turns: Arc::new(Semaphore::new(CONNECTIONS)) }
    }

    /// Runs `work` on the database as of one instant.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.turns.clone().acquire_owned().await.expect("the semaphore is never closed");
        let pool = self.pool.clone();
        let read = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let idle = pool.idle().pop();
            let db = idle.map_or_else(|| pool.database.connect(), Ok)?;
            run(&db, "BEGIN", [])?;
            let found = work(&db);
            if run(&db, "COMMIT", []).is_ok() {
                pool.idle().push(db);
            }
            found
        });
        read.await.map_err(|error| Error::Unavailable(format!("a read did not finish: {error}")))?
    }
}

impl Pool {
    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
