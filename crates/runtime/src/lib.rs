//! Wakes sessions: folds a log, commits what the harness decides, and performs its effects.
//!
//! The runtime is given its store and its [`Effects`], the clock among them, so it can be simulated.
//! It does not know why the harness decides what it does.

mod checkpoint;
mod cluster;
mod driver;
mod effects;
mod fold;
mod follow;
mod history;
pub mod live;
mod news;
mod tasks;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    time::Duration,
};

use futures::FutureExt;
pub use reinsman_harness::{Graded, Grading};
use reinsman_protocol::{Agent, ModelFacts, SessionId};
use reinsman_store::{Error, Store};
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use self::{
    cluster::Phase,
    follow::{Hub, Signal},
};
pub use self::{
    effects::{Effects, Grader, Performer},
    follow::{Follower, Update},
    history::{Difference, Extent, Fork, HistoryError, PastRequest, Recording, Rewound, Turn},
    tasks::Previews,
};

/// A cheap handle to the sessions that this process drives.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    store: Arc<dyn Store>,
    effects: Arc<dyn Effects>,
    hub: Hub,
    grader: OnceLock<Arc<dyn Grader>>,
    /// Each driven session's doorbell.
    awake: Mutex<HashMap<SessionId, Arc<Notify>>>,
    /// The sessions whose leases an error may have left with this process.
    stray_leases: Mutex<HashSet<SessionId>>,
    rewinds: history::Rewinds,
    listener: Mutex<Option<AbortOnDropHandle<()>>>,
    /// Changes when this process's leases may have been taken.
    lapses: watch::Sender<()>,
    phase: watch::Sender<Phase>,
}

impl Runtime {
    pub fn new(store: Arc<dyn Store>, effects: Arc<dyn Effects>) -> Self {
        Self(Arc::new(Shared {
            store,
            effects,
            hub: Hub::default(),
            grader: OnceLock::new(),
            awake: Mutex::default(),
            stray_leases: Mutex::default(),
            rewinds: history::Rewinds::default(),
            listener: Mutex::default(),
            lapses: watch::Sender::default(),
            phase: watch::Sender::default(),
        }))
    }

    pub fn store(&self) -> &Arc<dyn Store> {
        &self.0.store
    }

    /// Says what grades outcomes. Only the first call counts.
    pub fn set_grader(&self, grader: Arc<dyn Grader>) {
        self.0.grader.get_or_init(|| grader);
    }

    /// Has the session look at its queue, and go on until it is idle. Call it after committing inputs.
    pub fn wake(&self, session: SessionId) {
        self.listen();
        let mut awake = lock(&self.0.awake);
        if let Some(bell) = awake.get(&session) {
            return bell.notify_one();
        }
        let bell = Arc::new(Notify::new());
        awake.insert(session, bell.clone());
        tokio::spawn(self.clone().supervise(session, bell));
    }

    /// The session's entries from position `from` on, as they reach the disk, with previews of replies.
    pub fn follow(&self, session: SessionId, from: u64) -> Follower {
        self.listen();
        Follower::new(self.clone(), session, from)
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

    /// Clears up after a session that was deleted from the store.
    pub async fn discard(&self, session: SessionId) {
        self.0.hub.publish(session, || Signal::Deleted);
        self.0.effects.discard(session).await;
        self.note_discarded(session).await;
    }

    /// Ends the sandbox of a session that will not run again.
    pub async fn retire(&self, session: SessionId) {
        self.0.effects.retire(session).await;
    }

    /// Whether this agent could run here, and if not, why.
    pub fn check(&self, agent: &Agent) -> Result<(), String> {
        reinsman_harness::check(agent, &*self.0.effects)
    }

    pub fn facts(&self, model: &str) -> ModelFacts {
        self.0.effects.facts(model)
    }

    fn is_awake(&self, session: SessionId) -> bool {
        lock(&self.0.awake).contains_key(&session)
    }

    /// Drives a session until nothing is left to do. A failing store is waited for: the log says where to go on.
    async fn supervise(self, session: SessionId, bell: Arc<Notify>) {
        let mut pause = Duration::from_millis(100);
        loop {
            self.0.rewinds.wait(session).await;
            let ended = driver::run(&self, session, &bell).await;
            if !matches!(ended, Ok(()) | Err(Error::NotFound)) {
                lock(&self.0.stray_leases).insert(session);
            }
            match ended {
                // If it was a rewind in this process that took the lease, it is ours to take again.
                Err(Error::Fenced) => {}
                Ok(()) | Err(Error::NotFound) => {
                    let mut awake = lock(&self.0.awake);
                    // A rewind that failed while the driver ran may have left a newer lease than the driver's.
                    if bell.notified().now_or_never().is_none()
                        && !lock(&self.0.stray_leases).contains(&session)
                    {
                        awake.remove(&session);
                        return;
                    }
                }
                Err(error) => {
                    tracing::error!("{session} is held up: {error}");
                    self.0.hub.publish(session, || Signal::Failed(error));
                    tokio::time::sleep(pause).await;
                    pause = (pause * 2).min(Duration::from_secs(5));
                }
            }
        }
    }
}

/// No lock here guards an invariant that a panic could break.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
