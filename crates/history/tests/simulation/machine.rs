//! A process as the runtime sees it: its clock, its effects and, on PostgreSQL, its place in the cluster.

use std::{io, sync::Arc, time::Duration};

use async_trait::async_trait;
use reinsman_harness::Host;
use reinsman_protocol::{Entry, Files, ModelError, ModelFacts, Session, SessionId, Timestamp, Unrestored};
use reinsman_runtime::{Effects, Node, Performer};
use reinsman_store::{Lease, RecordQuery, Result, Store, Write};

use crate::{agent::EPOCH, performer::Actor, process::Process, weather::Engine};

pub(crate) struct Machine {
    pub process: Arc<Process>,
    node: Option<Node>,
}

pub(crate) fn node_id(place: usize) -> String {
    format!("node-{place}")
}

impl Machine {
    pub(crate) async fn start(process: Arc<Process>) -> Result<Self> {
        let node = match process.world.weather.engine {
            Engine::Sqlite => None,
            Engine::Postgres => Some(Node::join(process.clone(), Some(&node_id(process.place()))).await?),
        };
        Ok(Self { process, node })
    }
}

impl Host for Machine {
    fn check_model(&self, _: &str) -> Result<(), ModelError> {
        Ok(())
    }

    fn facts(&self, _: &str) -> ModelFacts {
        ModelFacts {
            window_tokens: 200_000,
            priced: true,
            companion: "small".into(),
            ..ModelFacts::default()
        }
    }

    fn can_search(&self, _: &str, _: &reinsman_protocol::Place) -> bool {
        false
    }

    fn workdir(&self, _: &Session) -> String {
        "/workspace".into()
    }

    fn is_clustered(&self) -> bool {
        self.node.is_some()
    }
}

#[async_trait]
impl Effects for Machine {
    fn now(&self) -> Timestamp {
        EPOCH + Duration::from_millis(self.process.world.now() + self.process.skew)
    }

    fn seed(&self) -> u64 {
        self.process.world.roll(0..u64::MAX)
    }

    fn checkpoint_interval(&self) -> u64 {
        self.process.world.weather.checkpoint_interval
    }

    fn performer(self: Arc<Self>, lease: Lease) -> Arc<dyn Performer> {
        Arc::new(Actor::new(self, lease))
    }

    async fn snapshot(&self, session: &Session) -> io::Result<Files> {
        self.process.step(Some(session.id)).await;
        Ok(Files::from_iter([("", self.process.world.now())]))
    }

    async fn check_kept(&self, _: &Files) -> io::Result<()> {
        Ok(())
    }

    async fn restore(&self, session: &Session, _: &Files, _: Option<&Files>) -> io::Result<Vec<Unrestored>> {
        self.process.step(Some(session.id)).await;
        if self.process.world.roll(0..4) == 0 {
            Err(io::Error::other("the disk is full"))
        } else {
            Ok(Vec::new())
        }
    }

    async fn requests_since(&self, session: SessionId, _: Timestamp) -> Result<Vec<String>> {
        self.process.step(Some(session)).await;
        Ok(Vec::new())
    }

    async fn retire(&self, session: SessionId) {
        self.process.step(Some(session)).await;
        self.process.world.state().hands.kill(session);
    }

    async fn erase(&self, session: SessionId) {
        self.retire(session).await;
    }

    fn build(&self) -> Option<&str> {
        Some("simulated")
    }

    /// Like the outbox, it asks the store at a change of status, and finds no endpoint.
    async fn owed_for(&self, _: &Session, entries: &[Arc<Entry>]) -> Result<Vec<Write>> {
        if entries.iter().any(|entry| entry.event.kind().starts_with("session.status")) {
            self.process.records(RecordQuery::default()).await?;
        }
        Ok(Vec::new())
    }

    async fn share(&self, _: SessionId, _: &Files, _: Option<&Files>) -> Result<()> {
        Ok(())
    }

    fn node(&self) -> Option<&Node> {
        self.node.as_ref()
    }

    async fn sessions_with_files(&self) -> Vec<SessionId> {
        Vec::new()
    }

    async fn hand_over(&self, _: SessionId) {}

    fn has_files(&self, _: SessionId) -> bool {
        false
    }

    async fn forget(&self, _: SessionId) {}
}
