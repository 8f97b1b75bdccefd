//! Finds out whether an agent's work is good: checks, evaluators, sprints, outcomes and their history.
//!
//! Each role is an ordinary session, and this crate is its client. It knows nothing of HTTP or terminals.

mod checks;
mod copy;
mod diff;
mod evaluator;
pub mod history;
mod outcomes;
mod planner;
mod role;
pub mod sprint;

use std::sync::Arc;

use async_trait::async_trait;
use reinsman_live::{Live, Services};
use reinsman_protocol::{Entry, SessionId};
use reinsman_runtime::{AwaitedCall, NOBODY_APPROVES, Sessions};
use reinsman_store::Store;
use tokio_util::sync::CancellationToken;

pub use self::{
    checks::{Check, Checks},
    evaluator::{Criterion, Grade, PASS_THRESHOLD, Verdict},
    outcomes::grade_outcomes,
    planner::Contract,
};

/// Where roles work and checks run. It is a cheap handle.
#[derive(Clone)]
pub struct RoleRunner {
    sessions: Sessions,
    live: Arc<Live>,
    watcher: Arc<dyn Watcher>,
    cancel: CancellationToken,
}

impl RoleRunner {
    /// `live` is what `sessions` perform their effects with.
    pub fn new(sessions: Sessions, live: Arc<Live>) -> Self {
        Self { sessions, live, watcher: Arc::new(Nobody), cancel: CancellationToken::new() }
    }

    pub fn watched_by(self, watcher: impl Watcher + 'static) -> Self {
        Self { watcher: Arc::new(watcher), ..self }
    }

    /// Once `cancel` is cancelled, work is interrupted and ends with [`Error::Interrupted`].
    pub fn until(self, cancel: CancellationToken) -> Self {
        Self { cancel, ..self }
    }

    pub fn sessions(&self) -> &Sessions {
        &self.sessions
    }

    pub fn live(&self) -> &Live {
        &self.live
    }

    pub fn services(&self) -> &Services {
        self.live.services()
    }

    pub fn store(&self) -> &dyn Store {
        &**self.sessions.store()
    }
}

/// Someone who follows the work, and may be asked about it.
#[async_trait]
pub trait Watcher: Send + Sync {
    fn progress(&self, _: sprint::Progress) {}

    /// A role's session has a new entry.
    fn entry(&self, _: SessionId, _: &Entry) {}

    /// May this call run? The model is told why not.
    async fn approve(&self, _: &AwaitedCall) -> Result<(), String> {
        Err(NOBODY_APPROVES.into())
    }
}

struct Nobody;

impl Watcher for Nobody {}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why work stopped short. Bad work is not one of these: it gets a verdict.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("interrupted")]
    Interrupted,
    #[error("reached the limit on cost")]
    OverBudget,
    /// It begins with the layer that failed.
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Store(#[from] reinsman_store::Error),
}
