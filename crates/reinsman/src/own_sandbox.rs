//! Puts the user's own way of running the built-in tools in place of our sandbox.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use reinsman_harness::{ContextView, Effect, Host, Outcome, Ruling, Wanted};
use reinsman_protocol::{
    Edit, Entry, EventId, Files, HandId, ModelFacts, Object, Session, SessionId, Timestamp, ToolOutput,
};
use reinsman_runtime::{
    Effects, Performer, Previews,
    live::{Live, Services},
};
use reinsman_store::Lease;

/// Runs `bash`, `read`, `write`, `edit`, `glob` and `grep`.
#[async_trait]
pub trait Sandbox: Send + Sync {
    /// Runs one call, at most once even across a crash. The future is dropped if the turn is cancelled.
    async fn execute(&self, tool: &str, input: &Object) -> ToolOutput;
}

/// Does as `T` does, except in the sandbox.
pub(crate) struct Replaced<T: ?Sized> {
    usual: Arc<T>,
    sandbox: Arc<dyn Sandbox>,
}

impl Replaced<Live> {
    pub(crate) fn new(usual: Arc<Live>, sandbox: Arc<dyn Sandbox>) -> Arc<Self> {
        Arc::new(Self { usual, sandbox })
    }
}

struct Actor {
    parts: Replaced<dyn Performer>,
    /// New for each lease, so a call that was begun under another finds its hand gone.
    hand: HandId,
}

#[async_trait]
impl Performer for Actor {
    async fn perform(&self, session: &Session, effect: Effect, previews: Previews) -> Outcome {
        match effect {
            Effect::Provision => Outcome::Provisioned { hand: Ok(self.hand), errors: Vec::new() },
            Effect::Execute { call, hand, .. } if hand != self.hand => {
                Outcome::HandLost { call, hand, sent: true }
            }
            Effect::Execute { call, tool, input, .. } => {
                let output = self.parts.sandbox.execute(tool.name(), &input).await;
                Outcome::Called { call, output, used: None }
            }
            Effect::Interrupt { call, .. } => Outcome::Interrupted { call, printed: None },
            // What is true of our sandbox need not be of this one.
            Effect::Survey(wanted) => {
                let effect = Effect::Survey(Wanted { place: false, ..wanted });
                self.parts.usual.perform(session, effect, previews).await
            }
            Effect::Settle => Outcome::Settled { errors: Vec::new() },
            effect => self.parts.usual.perform(session, effect, previews).await,
        }
    }

    async fn take_over(&self, _: &Session, _: &[EventId]) {}

    fn logged(&self, session: &Session, entry: &Entry) {
        self.parts.usual.logged(session, entry);
    }

    fn rest(&self) {
        self.parts.usual.rest();
    }
}

#[async_trait]
impl Effects for Replaced<Live> {
    fn now(&self) -> Timestamp {
        self.usual.now()
    }

    fn seed(&self) -> u64 {
        self.usual.seed()
    }

    fn performer(self: Arc<Self>, lease: Lease) -> Arc<dyn Performer> {
        let parts = Replaced { usual: self.usual.clone().performer(lease), sandbox: self.sandbox.clone() };
        Arc::new(Actor { parts, hand: HandId::random() })
    }

    async fn snapshot(&self, session: &Session) -> Result<Files, String> {
        self.usual.snapshot(session).await
    }

    async fn restore(&self, session: &Session, files: &Files) -> Result<Vec<PathBuf>, String> {
        self.usual.restore(session, files).await
    }

    async fn requests_since(
        &self,
        session: SessionId,
        since: Timestamp,
    ) -> reinsman_store::Result<Vec<String>> {
        self.usual.requests_since(session, since).await
    }

    async fn retire(&self, session: SessionId) {
        self.usual.retire(session).await;
    }

    async fn discard(&self, session: SessionId) {
        self.usual.discard(session).await;
    }

    fn services(&self) -> Option<&Services> {
        Some(self.usual.services())
    }
}

impl Host for Replaced<Live> {
    fn check_model(&self, model: &str) -> Result<(), String> {
        self.usual.check_model(model)
    }

    fn facts(&self, model: &str) -> ModelFacts {
        self.usual.facts(model)
    }

    fn can_search(&self, model: &str) -> bool {
        self.usual.can_search(model)
    }

    fn workdir(&self, session: &Session) -> String {
        self.usual.workdir(session)
    }

    fn has_own_harness(&self) -> bool {
        self.usual.has_own_harness()
    }

    fn intervene(&self, tool: &str, input: &Object) -> Vec<Ruling> {
        self.usual.intervene(tool, input)
    }

    fn shrink(&self, view: &ContextView<'_>) -> Option<Edit> {
        self.usual.shrink(view)
    }
}
