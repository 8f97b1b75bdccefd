//! Which process drives a session. One in someone's directory is driven only by the process that holds it, which
//! alone has its secrets, hosts and tools. Any other may queue its inputs and follow its log.

use std::{path::Path, time::Duration};

use reinsman_protocol::{Session, SessionId, Status};
use reinsman_store::Result;

use crate::{Mark, Marks, Runtime, SessionHandle, Sessions};

pub enum ProcessRole {
    /// Drives whatever it wakes, and no other process can join in.
    Alone,
    /// Drives whatever it wakes, and marks each session for as long as a client of its own listens.
    Holder(Marks),
    /// Drives only the sessions that work in no one's directory.
    Server(Marks),
    /// Drives nothing. The function says whether a session is live.
    Guest(Box<dyn Fn(SessionId) -> bool + Send + Sync>),
}

impl ProcessRole {
    /// A guest of the sessions that other processes hold in this data directory.
    pub fn guest_in(data_dir: &Path) -> Self {
        let holders = Marks::of_holders(data_dir);
        Self::Guest(Box::new(move |session| holders.has(session)))
    }
}

impl Runtime {
    pub(crate) async fn may_drive(&self, session: SessionId) -> Result<bool> {
        Ok(match self.0.role {
            ProcessRole::Alone | ProcessRole::Holder(_) => true,
            ProcessRole::Server(_) => {
                self.0.store.session(session).await?.is_none_or(|it| !is_held(&it.session))
            }
            ProcessRole::Guest(_) => false,
        })
    }
}

impl Sessions {
    /// Whether this process leaves all driving, and all custom tools, to another.
    pub fn is_guest(&self) -> bool {
        matches!(self.runtime.0.role, ProcessRole::Guest(_))
    }

    /// Whether some process would act on an input that is sent now.
    pub fn is_live(&self, session: &Session) -> bool {
        match &self.runtime.0.role {
            ProcessRole::Alone | ProcessRole::Holder(_) => true,
            ProcessRole::Server(holders) => !is_held(session) || holders.has(session.id),
            ProcessRole::Guest(is_live) => is_live(session.id),
        }
    }

    /// Shows other processes that this one holds the session and listens for its inputs.
    pub fn mark_live(&self, session: SessionId) -> Option<Mark> {
        match &self.runtime.0.role {
            ProcessRole::Holder(holders) => holders.put(session),
            _ => None,
        }
    }
}

impl SessionHandle {
    /// Waits until the session has work left and no process to do it.
    pub async fn until_abandoned(&self, session: &Session) -> Result<()> {
        if !self.sessions().is_guest() {
            return std::future::pending().await;
        }
        // A holder may be between making a session and listening to it, so one look is not enough.
        let mut misses = 0;
        while misses < 3 {
            tokio::time::sleep(Duration::from_millis(200)).await;
            let is_abandoned = !self.sessions().is_live(session) && {
                let stored = self.stored().await?;
                matches!(stored.status, Status::Running | Status::Rescheduling)
                    || !stored.summary.awaited.is_empty()
                    || !self.store().queued(self.id()).await?.is_empty()
            };
            misses = if is_abandoned { misses + 1 } else { 0 };
        }
        Ok(())
    }
}

fn is_held(session: &Session) -> bool {
    session.place.directory().is_some()
}
