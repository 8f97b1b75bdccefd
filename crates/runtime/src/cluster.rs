//! Which node of a cluster drives a session, and how a node hands its sessions over.
//!
//! A session with files stays on the node that has them while that node is up, so that its shell and its
//! processes last from turn to turn. Leases alone make that safe; all of this is only a preference.

mod node;

use std::time::Duration;

use futures::{StreamExt, future::join_all, stream};
use reinsman_harness::Task;
use reinsman_protocol::{Place, SessionId, Status};
use reinsman_store::Result;
use tokio::time::{sleep, timeout};

pub use self::node::Node;
use crate::{Runtime, Shared, lock};

/// How long the results and snapshots of calls that were cut off may take to be stored.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    #[default]
    Serving,
    /// Each session finishes the step that it has begun.
    Draining,
    /// Each session saves what it has.
    Leaving,
}

impl Phase {
    /// What is not allowed is left to the next node.
    pub(crate) fn allows(self, task: &Task, has_started: bool) -> bool {
        match (self, task) {
            (Self::Serving, _)
            | (
                _,
                Task::Call(_) | Task::Hook(_) | Task::Interrupt(_) | Task::Snapshot { .. } | Task::Settle,
            ) => true,
            (Self::Leaving, _) | (_, Task::Sleep { .. } | Task::Grade { .. }) => false,
            (Self::Draining, Task::Reply { .. }) => has_started,
            (Self::Draining, _) => true,
        }
    }
}

impl Runtime {
    /// Hands every session to the other nodes once its present step is stored. A call that is still running after
    /// `patience` is stopped. Outside a cluster there is nothing to do, since hands wait for the next start.
    pub async fn drain(&self, patience: Duration) {
        let Some(node) = self.node() else { return };
        self.0.phase.send_replace(Phase::Draining);
        // Until the others hear that this node is leaving, they leave its sessions alone.
        let mut idle = self.0.effects.sessions_with_files().await;
        idle.retain(|session| !lock(&self.0.awake).contains_key(session));
        let saved = stream::iter(idle).for_each_concurrent(8, |session| self.0.effects.hand_over(session));
        if timeout(patience.max(GRACE), saved).await.is_err() {
            tracing::warn!("there was no time to save the latest files of every idle session");
        }
        let all_gone = async || {
            while !lock(&self.0.awake).is_empty() {
                sleep(Duration::from_millis(20)).await;
            }
        };
        let (left, finished) = tokio::join!(timeout(GRACE, node.leave()), timeout(patience, all_gone()));
        if !matches!(left, Ok(Ok(()))) {
            tracing::warn!("the other nodes were not told that this one is leaving");
        }
        if finished.is_err() {
            self.0.phase.send_replace(Phase::Leaving);
            let busy = Vec::from_iter(lock(&self.0.awake).keys().copied());
            let stopped = join_all(busy.into_iter().map(|session| self.0.effects.retire(session)));
            timeout(GRACE, async { tokio::join!(stopped, all_gone()) }).await.ok();
        }
    }

    /// Has this node look at a session that has files here, and erase them if it was deleted or has moved.
    pub fn check_files_of(&self, session: SessionId) {
        self.wake(session);
    }

    pub(crate) fn node(&self) -> Option<&Node> {
        self.0.effects.node()
    }

    /// Whether the session has work that falls to this node. Clears away files that are no longer the session's,
    /// so it must not run beside the session's driver.
    pub(crate) async fn is_our_turn(&self, session: SessionId) -> Result<bool> {
        let Some(node) = self.node() else { return Ok(true) };
        let Shared { store, effects, .. } = &*self.0;
        let stored = store.session(session).await?;
        let elsewhere =
            stored.as_ref().and_then(|it| it.summary.home.as_deref()).filter(|home| *home != node.id());
        if stored.is_none() && effects.has_files(session) {
            effects.erase(session).await;
        } else if elsewhere.is_some() && effects.has_files(session) {
            effects.forget(session).await;
        }
        let Some(stored) = &stored else { return Ok(false) };
        if stored.archived_at.is_some() {
            effects.retire(session).await;
        }
        let is_running = matches!(stored.status, Status::Running | Status::Rescheduling);
        let has_work = is_running || store.progress(vec![session]).await?.iter().any(|it| it.has_queue);
        Ok(match elsewhere {
            // Any other session is driven by whoever started it, such as the node of the session that it grades.
            Some(home) if has_work && matches!(stored.session.place, Place::Environment(_)) => {
                !node.is_up(home).await?
            }
            _ => has_work,
        })
    }
}
