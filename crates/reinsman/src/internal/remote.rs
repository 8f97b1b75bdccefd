//! One session of a server, seen as a store, so that a guest takes part in it as in a local one. Its log can be read
//! and its inputs queued. All else stays with the server.

mod server;

use std::{
    collections::HashMap,
    ops::Range,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use async_trait::async_trait;
use reinsman_protocol::{
    Entry, Event, EventId, Input, Refusal, Session, SessionId, Status, Summary, Timestamp, lock,
};
use reinsman_store::{
    Error, EventQuery, Kind, Lease, News, Progress, Record, RecordQuery, Result, SessionQuery, Store,
    StoredSession, TenantName, Write,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{broadcast, watch};
use tokio_util::task::AbortOnDropHandle;

pub use self::server::Server;

#[derive(Clone)]
pub(super) struct RemoteStore(Arc<Shared>);

struct Shared {
    server: Server,
    id: SessionId,
    /// As the server last said.
    is_live: AtomicBool,
    /// The positions of the calls that have been read.
    calls: Mutex<HashMap<EventId, u64>>,
    news: broadcast::Sender<News>,
    changes: watch::Sender<()>,
    _listener: AbortOnDropHandle<()>,
}

#[derive(Deserialize)]
struct State {
    definition: Session,
    status: Status,
    summary: Summary,
    queued: Vec<Input>,
    length: u64,
    live: bool,
    updated_at: Timestamp,
}

#[derive(Deserialize)]
struct LogPage {
    data: Vec<Entry>,
    next_from: Option<u64>,
}

impl RemoteStore {
    /// By default on the server's newest session.
    pub(super) async fn open(server: Server, id: Option<SessionId>) -> Result<Self> {
        let id = match id {
            Some(id) => id,
            None => serde_json::from_value(server.get::<Value>("?limit=1").await?["data"][0]["id"].take())
                .map_err(|_| Error::Remote("the server has no session".into()))?,
        };
        let (news, changes) = (broadcast::Sender::new(64), watch::Sender::new(()));
        let tell = {
            let (news, changes) = (news.clone(), changes.clone());
            move || {
                news.send(News::Session(id)).ok();
                changes.send_replace(());
            }
        };
        let _listener = AbortOnDropHandle::new(reinsman_task::spawn(server.clone().listen(id, tell)));
        let (is_live, calls) = Default::default();
        Ok(Self(Arc::new(Shared { server, id, is_live, calls, news, changes, _listener })))
    }

    pub(super) fn session_id(&self) -> SessionId {
        self.0.id
    }

    pub(super) fn is_live(&self) -> bool {
        self.0.is_live.load(Ordering::SeqCst)
    }

    async fn state(&self, id: SessionId) -> Result<State> {
        let state: State = self.0.server.get(&format!("/{id}/state")).await?;
        self.0.is_live.store(state.live, Ordering::SeqCst);
        Ok(state)
    }

    async fn page(&self, id: SessionId, from: u64, to: u64) -> Result<LogPage> {
        let page = match self.0.server.get(&format!("/{id}/log?from={from}&to={}", to.min(1 << 52))).await {
            Err(Error::NotFound) => LogPage { data: Vec::new(), next_from: None },
            page => page?,
        };
        let calls = page.data.iter().filter(|entry| entry.event.as_tool_use().is_some());
        lock(&self.0.calls).extend(calls.map(|entry| (entry.id, entry.position)));
        Ok(page)
    }

    async fn send(&self, id: SessionId, inputs: Vec<Input>) -> Result<()> {
        let (route, body) = match &inputs[..] {
            [Input { event: Event::UserCompact, .. }] => ("compact", json!({})),
            [Input { event: Event::UserResume, .. }] => ("resume", json!({})),
            _ => {
                let events = Vec::from_iter(inputs.iter().map(|input| &input.event));
                ("events", json!({ "events": events, "while_calls_wait": true }))
            }
        };
        let Some(first) = inputs.first() else { return Ok(()) };
        let sent = self.0.server.post(&format!("/{id}/{route}"), &body, first.id).await;
        if sent.is_err() {
            // A refusal comes as words. The session's own rules say which it was.
            let state = self.state(id).await?;
            if let Err(refusal @ (Refusal::NoConfirmationAwaited(_) | Refusal::NoResultAwaited(_))) =
                state.summary.admits(None, &state.queued, &inputs)
            {
                return Err(refusal.into());
            }
        }
        sent
    }
}

fn not_here<T>() -> Result<T> {
    Err(Error::Remote(
        "that cannot be done to a server's session from here; use its console or its API".into(),
    ))
}

#[async_trait]
impl Store for RemoteStore {
    async fn commit(&self, mut writes: Vec<Write>) -> Result<()> {
        match (writes.pop(), writes.is_empty()) {
            (Some(Write::Enqueue { session, inputs }), true) => self.send(session, inputs).await,
            _ => not_here(),
        }
    }

    async fn slice(&self, session: SessionId, from: u64, to: u64) -> Result<Vec<Entry>> {
        let (mut entries, mut next) = (Vec::new(), Some(from));
        while let Some(from) = next {
            let page = self.page(session, from, to).await?;
            entries.extend(page.data);
            next = page.next_from;
        }
        Ok(entries)
    }

    async fn slice_from(&self, session: SessionId, from: u64) -> Result<(Vec<Entry>, bool)> {
        let page = self.page(session, from, u64::MAX).await?;
        Ok((page.data, page.next_from.is_some()))
    }

    async fn queued(&self, session: SessionId) -> Result<Vec<Input>> {
        Ok(self.state(session).await?.queued)
    }

    async fn position_of(&self, _: SessionId, event: EventId) -> Result<Option<u64>> {
        lock(&self.0.calls).get(&event).map_or_else(not_here, |&position| Ok(Some(position)))
    }

    async fn session(&self, id: SessionId) -> Result<Option<StoredSession>> {
        let State { definition: session, status, summary, length, updated_at, .. } =
            match self.state(id).await {
                Err(Error::NotFound) => return Ok(None),
                state => state?,
            };
        let (tenant, archived_at) =
            (TenantName::default(), (status == Status::Terminated).then_some(updated_at));
        Ok(Some(StoredSession {
            session,
            tenant,
            revision: 0,
            summary,
            status,
            length,
            updated_at,
            archived_at,
            headline: Default::default(),
        }))
    }

    async fn progress(&self, sessions: Vec<SessionId>) -> Result<Vec<Progress>> {
        let (session, state) = (self.0.id, self.state(self.0.id).await?);
        let progress = Progress { session, length: state.length, has_queue: !state.queued.is_empty() };
        Ok(Vec::from_iter(sessions.contains(&session).then_some(progress)))
    }

    fn within(&self, _: &TenantName) -> Arc<dyn Store> {
        Arc::new(self.clone())
    }

    fn process(&self) -> String {
        std::process::id().to_string()
    }

    fn changes_elsewhere(&self) -> watch::Receiver<()> {
        self.0.changes.subscribe()
    }

    fn news(&self) -> broadcast::Receiver<News> {
        self.0.news.subscribe()
    }

    async fn acquire(&self, _: SessionId) -> Result<Option<Lease>> {
        not_here()
    }

    async fn release(&self, _: Lease) -> Result<()> {
        not_here()
    }

    async fn events(&self, _: EventQuery) -> Result<(Vec<Entry>, Vec<Input>)> {
        not_here()
    }

    async fn sessions(&self, _: SessionQuery) -> Result<Vec<StoredSession>> {
        not_here()
    }

    async fn unfinished(&self) -> Result<Vec<SessionId>> {
        not_here()
    }

    async fn record(&self, _: Kind, _: &str) -> Result<Option<Record>> {
        not_here()
    }

    async fn records(&self, _: RecordQuery) -> Result<Vec<Record>> {
        not_here()
    }

    async fn records_by_key(&self, _: Kind, _: Range<String>, _: usize) -> Result<Vec<Record>> {
        not_here()
    }

    async fn bytes_used(&self) -> Result<u64> {
        not_here()
    }

    async fn is_alive(&self, _: &str) -> Result<bool> {
        not_here()
    }
}
