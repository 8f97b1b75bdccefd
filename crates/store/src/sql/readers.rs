//! The connections that read. They never wait for a writer.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use reinsman_protocol::lock;
use tokio::sync::Semaphore;

use super::Db;
use crate::{Error, Result};

const RETRY_AFTER: Duration = Duration::from_millis(100);

pub(crate) struct Readers {
    pool: Arc<Pool>,
    turns: Arc<Semaphore>,
    patience: Duration,
}

/// Connections are opened when first needed, which keeps them off the start-up path.
struct Pool {
    connect: Box<dyn Fn() -> Result<Box<dyn Db>> + Send + Sync>,
    idle: Mutex<Vec<Box<dyn Db>>>,
}

impl Readers {
    /// A read waits for as long as `patience` for a database that has gone away.
    pub(crate) fn new(
        connections: usize,
        patience: Duration,
        connect: impl Fn() -> Result<Box<dyn Db>> + Send + Sync + 'static,
    ) -> Self {
        let pool = Arc::new(Pool { connect: Box::new(connect), idle: Mutex::default() });
        Self { pool, turns: Arc::new(Semaphore::new(connections)), patience }
    }

    /// A connection of its own, for one long job.
    pub(super) fn connect(&self) -> Result<Box<dyn Db>> {
        (self.pool.connect)()
    }

    /// Runs `work` on the database as of one instant.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let deadline = Instant::now() + self.patience;
        let turn = self.turns.clone().acquire_owned().await.expect("the semaphore is never closed");
        let pool = self.pool.clone();
        let read = reinsman_task::spawn_blocking(move || {
            let _turn = turn;
            loop {
                match pool.attempt(&work) {
                    Err(_) if Instant::now() < deadline => std::thread::sleep(RETRY_AFTER),
                    found => return found.flatten(),
                }
            }
        });
        read.await.map_err(|error| Error::Unavailable(format!("a read did not finish: {error}")))?
    }
}

impl Pool {
    /// The outer error is the connection's.
    fn attempt<T>(&self, work: impl Fn(&dyn Db) -> Result<T>) -> Result<Result<T>> {
        let idle = lock(&self.idle).pop();
        let db = idle.map_or_else(&self.connect, Ok)?;
        let found = db.begin_reading().and_then(|()| work(&*db));
        if db.has_given_up() {
            lock(&self.idle).clear();
            return found.map(Ok);
        }
        if db.run("COMMIT", &[]).is_ok() {
            lock(&self.idle).push(db);
        }
        Ok(found)
    }
}
