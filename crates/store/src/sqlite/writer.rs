//! The one thread that writes. Whatever queued during the last fsync shares the next.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use rusqlite::Connection;
use tokio::sync::{oneshot, watch};

use super::{checkpoint, codec::run, database::Database};
use crate::{Error, Result};

/// How soon a commit of another process is noticed. Our own never wait for it.
const LOOK_ELSEWHERE: Duration = Duration::from_millis(50);

pub(super) struct Writer {
    jobs: mpsc::Sender<Box<dyn Job>>,
    elsewhere: watch::Sender<()>,
    // After `jobs`, whose end tells the thread to finish.
    _thread: Joined,
}

impl Writer {
    pub(super) fn start(mut db: Connection, database: Database) -> Result<Self> {
        let checkpointer = checkpoint::in_background(&mut db, database)?;
        let (jobs, queue) = mpsc::channel();
        let elsewhere = watch::Sender::new(());
        let lookout = Lookout { version: data_version(&db)?, at: Instant::now(), tell: elsewhere.clone() };
        let thread = Joined::spawn("store-writer", move || {
            serve(&db, &queue, lookout);
            drop(db);
            drop(checkpointer);
        })?;
        Ok(Self { jobs, elsewhere, _thread: thread })
    }

    /// Runs `work` atomically, and returns once it is on disk.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        work: impl FnMut(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        self.jobs.send(Box::new(Call { work, outcome: Err(stopped()), reply })).map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }

    pub(super) fn changes_elsewhere(&self) -> watch::Receiver<()> {
        self.elsewhere.subscribe()
    }
}

fn stopped() -> Error {
    Error::Unavailable("the writer has stopped".into())
}

fn serve(db: &Connection, queue: &mpsc::Receiver<Box<dyn Job>>, mut lookout: Lookout) {
    loop {
        match queue.recv_timeout(LOOK_ELSEWHERE) {
            Ok(first) => {
                let mut group: Vec<_> = std::iter::once(first).chain(queue.try_iter()).collect();
                let committed = commit(db, &mut group);
                if !db.is_autocommit() {
                    run(db, "ROLLBACK", []).ok();
                }
                group.into_iter().for_each(|job| job.answer(committed.clone()));
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        lookout.look(db);
    }
}

fn commit(db: &Connection, group: &mut [Box<dyn Job>]) -> Result<()> {
    run(db, "BEGIN IMMEDIATE", [])?;
    for job in group {
        run(db, "SAVEPOINT job", [])?;
        if let Err(error) = job.apply(db) {
            // A failing disk makes SQLite give up the whole transaction.
            if db.is_autocommit() {
                return Err(error);
            }
            run(db, "ROLLBACK TO job", [])?;
        }
        run(db, "RELEASE job", [])?;
    }
    run(db, "COMMIT", []).map(drop)
}

trait Job: Send {
    fn apply(&mut self, db: &Connection) -> Result<()>;

    /// A job's own outcome counts only if its group was `committed`: even a refusal may rest on another job.
    fn answer(self: Box<Self>, committed: Result<()>);
}

struct Call<F, T> {
    work: F,
    outcome: Result<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<T: Send, F: FnMut(&Connection) -> Result<T> + Send> Job for Call<F, T> {
    fn apply(&mut self, db: &Connection) -> Result<()> {
        self.outcome = (self.work)(db);
        self.outcome.as_ref().map(drop).map_err(Error::clone)
    }

    fn answer(self: Box<Self>, committed: Result<()>) {
        self.reply.send(committed.and(self.outcome)).ok();
    }
}

/// Notices other processes: the writer's `data_version` changes with every commit but its own.
struct Lookout {
    version: i64,
    at: Instant,
    tell: watch::Sender<()>,
}

impl Lookout {
    fn look(&mut self, db: &Connection) {
        if self.at.elapsed() < LOOK_ELSEWHERE {
            return;
        }
        self.at = Instant::now();
        if let Ok(version) = data_version(db)
            && version != self.version
        {
            self.version = version;
            self.tell.send_replace(());
        }
    }
}

fn data_version(db: &Connection) -> Result<i64> {
    Ok(db.prepare_cached("PRAGMA data_version")?.query_one([], |row| row.get(0))?)
}

/// A thread that is waited for when this is dropped.
pub(super) struct Joined(Option<JoinHandle<()>>);

impl Joined {
    pub(super) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<Self> {
        match thread::Builder::new().name(name.into()).spawn(work) {
            Ok(thread) => Ok(Self(Some(thread))),
            Err(error) => Err(Error::Unavailable(format!("cannot start a thread: {error}"))),
        }
    }
}

impl Drop for Joined {
    fn drop(&mut self) {
        if let Some(thread) = self.0.take() {
            thread.join().ok();
        }
    }
}
