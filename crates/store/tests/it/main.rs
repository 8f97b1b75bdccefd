//! Each engine's module runs `contract`, and holds what is particular to that engine.
#![allow(clippy::unwrap_used)]

mod blobs;
#[cfg(feature = "postgres")]
mod postgres;
mod sqlite;

use std::sync::Arc;

use reinsman_protocol::{
    Agent, Block, Entry, EnvironmentId, Event, EventId, Input, Place, Session, SessionId, Status, Summary,
    Timestamp,
};
use reinsman_store::{Lease, Result, Store, Write};
use tempfile::TempDir;

fn session() -> Session {
    Session::new(Agent::new("tester", "claude-test"), Place::Environment(EnvironmentId::random()))
}

async fn create(store: &dyn Store) -> SessionId {
    let session = session();
    let id = session.id;
    store.commit(vec![Write::CreateSession(Box::new(session))]).await.unwrap();
    id
}

async fn leased(store: &dyn Store) -> Lease {
    store.acquire(create(store).await).await.unwrap().unwrap()
}

fn message(text: &str) -> Input {
    Input::new(Event::message_of(vec![Block::text(text)]))
}

fn entry(session: SessionId, position: u64, event: Event) -> Entry {
    let (id, thread_id) = (EventId::random(), session.primary_thread());
    Entry { position, id, thread_id, processed_at: Timestamp::now(), event }
}

fn said(session: SessionId, position: u64, text: &str) -> Entry {
    entry(session, position, Event::AgentMessage { content: vec![Block::text(text)] })
}

async fn enqueue(store: &dyn Store, session: SessionId, input: &Input) -> Result<()> {
    store.commit(vec![Write::Enqueue { session, inputs: vec![input.clone()] }]).await
}

async fn append(store: &dyn Store, lease: Lease, entries: &[Entry], status: Status) -> Result<()> {
    let entries = entries.iter().cloned().map(Arc::new).collect();
    store
        .commit(vec![Write::Append { lease, entries, summary: Summary { status, ..Summary::default() } }])
        .await
}
