//! The kernel: wakes sessions, commits what the harness decides, and runs the tasks that it asks for.
//!
//! It is given its store and its [`Effects`], the clock among them, so it can be simulated. It does not know why the
//! harness decides what it does. Whoever uses a session does so through a [`SessionHandle`].

mod arrivals;
mod checkpoint;
mod cluster;
mod command;
mod conversation;
mod damaged;
mod driver;
mod effects;
mod fold;
mod follow;
mod handle;
mod mark;
mod news;
mod role;
mod supervisor;
mod tasks;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

pub use reinsman_harness::{Graded, Grading};
use reinsman_protocol::{SessionId, lock};
use reinsman_store::{Result, Store, StoredSession, TenantName};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

pub use self::{
    arrivals::Arrivals,
    cluster::Node,
    command::{CommandError, LogWriter},
    conversation::{
        AwaitedCall, Bound, Client, Conversation, NOBODY_APPROVES, Submissions, Turn, TurnBounds,
    },
    effects::{Effects, Grader, Performer},
    follow::{Follower, Update},
    handle::{SessionHandle, Sessions},
    mark::{Mark, Marks},
    role::ProcessRole,
    tasks::{Meter, Previews},
};
use self::{cluster::Phase, follow::Followers, supervisor::Mailbox};

/// Drives the sessions of this process. Clones are the same runtime.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    store: Arc<dyn Store>,
    effects: Arc<dyn Effects>,
    role: ProcessRole,
    followers: Followers,
    grader: OnceLock<Arc<dyn Grader>>,
    /// The sessions that have a supervisor.
    awake: Mutex<HashMap<SessionId, Arc<Mailbox>>>,
    listener: Mutex<Option<AbortOnDropHandle<()>>>,
    /// Changes when this process's leases may have been taken.
    lapses: watch::Sender<()>,
    phase: watch::Sender<Phase>,
}

impl Runtime {
    pub fn new(store: Arc<dyn Store>, effects: Arc<dyn Effects>) -> Self {
        Self::in_role(ProcessRole::Alone, store, effects)
    }

    pub fn in_role(role: ProcessRole, store: Arc<dyn Store>, effects: Arc<dyn Effects>) -> Self {
        Self(Arc::new(Shared {
            store,
            effects,
            role,
            followers: Followers::default(),
            grader: OnceLock::new(),
            awake: Mutex::default(),
            listener: Mutex::default(),
            lapses: watch::Sender::default(),
            phase: watch::Sender::default(),
        }))
    }

    /// The sessions of one tenant. No other's can be reached through them.
    pub fn sessions_of(&self, tenant: &TenantName) -> Sessions {
        Sessions { runtime: self.clone(), store: self.0.store.within(tenant) }
    }

    /// A session of any tenant, for whoever owns the store. Its handle reaches no further than its own tenant.
    pub async fn find(&self, id: SessionId) -> Result<Option<(SessionHandle, StoredSession)>> {
        let Some(stored) = self.0.store.session(id).await? else { return Ok(None) };
        self.sessions_of(&stored.tenant).find(id).await
    }

    /// Says what grades outcomes. Only the first call counts.
    pub fn set_grader(&self, grader: Arc<dyn Grader>) {
        self.0.grader.get_or_init(|| grader);
    }

    /// Finishes the served sessions that no live process drives, now and whenever another process dies.
    pub async fn finish_orphans(self) {
        let every = Duration::from_millis(if self.node().is_some() { 500 } else { 2000 });
        self.listen();
        loop {
            match self.0.store.unfinished().await {
                Ok(sessions) => {
                    sessions.into_iter().filter(|&it| !self.is_awake(it)).for_each(|it| self.wake(it));
                }
                Err(error) => tracing::warn!("cannot look for unfinished sessions: {error}"),
            }
            tokio::time::sleep(every).await;
        }
    }
}
