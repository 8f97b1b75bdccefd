//! A thread that writes. Whatever queued during the last fsync shares the next.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use reinsman_protocol::SessionId;
use tokio::sync::oneshot;

use super::Db;
use crate::{Error, Result};

pub(crate) struct Writer {
    jobs: mpsc::Sender<Box<dyn Job>>,
    // After `jobs`, whose end tells the thread to finish.
    _thread: Joined,
}

/// An engine's way to put a group of jobs on disk.
pub(crate) trait Committer: Send + 'static {
    const LARGEST_GROUP: usize = usize::MAX;
    const TICK: Duration = Duration::MAX;

    /// Runs [`apply_group`] in a transaction.
    fn commit(&mut self, group: &mut [Box<dyn Job>]) -> Result<()>;

    /// Called after each group, and after each [`Self::TICK`] without one.
    fn tick(&mut self) {}
}

impl Writer {
    pub(crate) fn start(committer: impl Committer) -> Result<Self> {
        let (jobs, queue) = mpsc::channel();
        Ok(Self { jobs, _thread: Joined::spawn("store-writer", move || serve(committer, &queue))? })
    }

    /// Runs `work` atomically, and returns once it is on disk. It is run again if its transaction is lost.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        session: Option<SessionId>,
        work: impl Fn(&dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let call = Call { work, session, sent: Instant::now(), outcome: Err(stopped()), reply };
        self.jobs.send(Box::new(call)).map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }
}

fn stopped() -> Error {
    Error::Unavailable("the writer has stopped".into())
}

fn serve<C: Committer>(mut committer: C, queue: &mpsc::Receiver<Box<dyn Job>>) {
    loop {
        match queue.recv_timeout(C::TICK) {
            Ok(first) => {
                let mut group =
                    Vec::from_iter([first].into_iter().chain(queue.try_iter()).take(C::LARGEST_GROUP));
                let committed = committer.commit(&mut group);
                group.into_iter().for_each(|job| job.answer(committed.clone()));
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        committer.tick();
    }
}

/// A job that fails leaves nothing, and spares the others.
pub(crate) fn apply_group(db: &dyn Db, group: &mut [Box<dyn Job>]) -> Result<()> {
    for job in group {
        db.run("SAVEPOINT job", &[])?;
        if let Err(error) = job.apply(db) {
            if db.has_given_up() {
                return Err(error);
            }
            db.run("ROLLBACK TO job", &[])?;
        }
        db.run("RELEASE job", &[])?;
    }
    Ok(())
}

#[cfg_attr(not(feature = "postgres"), expect(dead_code))]
pub(crate) trait Job: Send {
    /// The session that it changes, if any.
    fn session(&self) -> Option<SessionId>;

    fn sent(&self) -> Instant;

    fn apply(&mut self, db: &dyn Db) -> Result<()>;

    /// A job's own outcome counts only if its group was `committed`: even a refusal may rest on another job.
    fn answer(self: Box<Self>, committed: Result<()>);
}

struct Call<F, T> {
    work: F,
    session: Option<SessionId>,
    sent: Instant,
    outcome: Result<T>,
    reply: oneshot::Sender<Result<T>>,
}

impl<T: Send, F: Fn(&dyn Db) -> Result<T> + Send> Job for Call<F, T> {
    fn session(&self) -> Option<SessionId> {
        self.session
    }

    fn sent(&self) -> Instant {
        self.sent
    }

    fn apply(&mut self, db: &dyn Db) -> Result<()> {
        self.outcome = (self.work)(db);
        self.outcome.as_ref().map(drop).map_err(Error::clone)
    }

    fn answer(self: Box<Self>, committed: Result<()>) {
        self.reply.send(committed.and(self.outcome)).ok();
    }
}

/// A thread that is waited for when this is dropped.
pub(crate) struct Joined(Option<JoinHandle<()>>);

impl Joined {
    pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<Self> {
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
