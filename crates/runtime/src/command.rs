//! A change to a log that is no step of the harness, such as a rewind. The session's supervisor makes it between
//! turns, so it has the log to itself and takes no lease from a driver.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::{FutureExt, future::BoxFuture};
use reinsman_harness::Harness;
use reinsman_protocol::{Entry, Place, SessionId};
use reinsman_store::{Error, Lease, Result, Write};
use tokio::sync::oneshot;

use crate::{Runtime, SessionHandle, driver, follow::Signal};

pub(crate) struct Command {
    work: Box<dyn FnOnce(LogWriter) -> BoxFuture<'static, ()> + Send>,
    /// Told once the work is done and the lease given up.
    ended: oneshot::Sender<Result<(), CommandError>>,
}

/// Why a command was not carried out.
#[derive(Debug)]
pub enum CommandError {
    /// Another process is working on the session.
    InUse,
    Store(Error),
}

/// The right to append to a session's log, for as long as a command lasts.
pub struct LogWriter {
    runtime: Runtime,
    lease: Lease,
}

impl SessionHandle {
    /// Has the session's supervisor run `work`, unless a turn is under way in this process. Once begun, it goes on
    /// even if this future is dropped.
    pub async fn command<T: Send + 'static, Work: Future<Output = T> + Send + 'static>(
        &self,
        work: impl FnOnce(LogWriter) -> Work + Send + 'static,
    ) -> Result<T, CommandError> {
        let (result_sender, result) = oneshot::channel();
        let (ended, end) = oneshot::channel();
        let work = Box::new(|writer| work(writer).map(|done| _ = result_sender.send(done)).boxed());
        self.runtime().give_command(self.id(), Command { work, ended });
        let broke_off =
            |_| CommandError::Store(Error::Unavailable("the change broke off; see the log".into()));
        end.await.map_err(broke_off)??;
        result.await.map_err(broke_off)
    }
}

impl Command {
    pub(crate) fn refuse(self, error: CommandError) {
        self.ended.send(Err(error)).ok();
    }
}

impl Runtime {
    pub(crate) async fn carry_out(&self, session: SessionId, command: Command) -> Result<()> {
        let lease = match self.lease_for_command(session).await {
            Ok(Some(lease)) => lease,
            Ok(None) => {
                command.refuse(CommandError::InUse);
                return Ok(());
            }
            Err(error) => {
                command.refuse(CommandError::Store(error.clone()));
                return Err(error);
            }
        };
        let writer = LogWriter { runtime: self.clone(), lease };
        AssertUnwindSafe((command.work)(writer)).catch_unwind().await.ok();
        let released = self.0.store.release(lease).await;
        command.ended.send(Ok(())).ok();
        released
    }

    /// Another process keeps the lease of an idle served session for a while. Each attempt to take it is news of
    /// the session, which starts that while again, so asking often would never succeed.
    async fn lease_for_command(&self, session: SessionId) -> Result<Option<Lease>> {
        let store = &self.0.store;
        if let Some(lease) = store.acquire(session).await? {
            return Ok(Some(lease));
        }
        if !store.session(session).await?.is_some_and(|it| matches!(it.session.place, Place::Environment(_)))
        {
            return Ok(None);
        }
        tokio::time::sleep(driver::STAY_AWAKE * 3 / 2).await;
        store.acquire(session).await
    }
}

impl LogWriter {
    /// Commits `entries`, which `harness` has folded, in one transaction with `others`.
    pub async fn append(
        &self,
        entries: Vec<Arc<Entry>>,
        harness: &Harness,
        others: Vec<Write>,
    ) -> Result<()> {
        let shared = &self.runtime.0;
        // What the store reports as failed may have taken effect.
        let tell_followers =
            |_: &Error| shared.followers.publish(self.lease.session, || Signal::Length(u64::MAX));
        driver::append(shared, self.lease, entries, harness, others).await.inspect_err(tell_followers)
    }
}
