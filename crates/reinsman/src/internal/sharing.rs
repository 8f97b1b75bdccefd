//! One session in several processes: joining another's, following the turns that others start, and going on alone.

use std::{
    path::Path,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use reinsman_live::{Live, Owner};
use reinsman_protocol::{Entry, Input, SessionId, Status};
use reinsman_runtime::{Arrivals, Bound, Mark, Marks, ProcessRole, Runtime, TurnBounds};
use reinsman_sandbox::Lifetime;
use reinsman_store::{SqliteStore, Store, TenantName};

use super::remote::{RemoteStore, Server};
use crate::{
    Agent, Answer, Error, Result, Tool, Turn,
    agent::{Claim, Components},
    machine::Machine,
    turn::Opening,
};

/// An agent on a session that another process of this machine holds. It sends, interrupts, approves and
/// answers `question`, and leaves all work to the holder. A holder in the background stays for as long as one that
/// `keeps_holder` is there.
pub async fn join(data_dir: &Path, id: SessionId, keeps_holder: bool, question: Tool) -> Result<Agent> {
    let mark = keeps_holder.then(|| Marks::of_guests(data_dir).put(id)).flatten();
    let agent = guest(
        Arc::new(SqliteStore::open(data_dir)?),
        ProcessRole::guest_in(data_dir),
        id,
        mark,
        question,
        data_dir,
    )
    .await?;
    if agent.components().1.place.directory().is_none() {
        return Err(Error::Session(format!("{id} is a server's session; join it with --server URL")));
    }
    Ok(agent)
}

/// The same on a server's session, by default its newest.
pub async fn join_server(
    server: Server,
    id: Option<SessionId>,
    question: Tool,
    data_dir: &Path,
) -> Result<Agent> {
    let store = RemoteStore::open(server, id).await?;
    let (id, watched) = (store.session_id(), store.clone());
    guest(
        Arc::new(store),
        ProcessRole::Guest(Box::new(move |_| watched.is_live())),
        id,
        None,
        question,
        data_dir,
    )
    .await
}

async fn guest(
    store: Arc<dyn Store>,
    role: ProcessRole,
    id: SessionId,
    mark: Option<Mark>,
    question: Tool,
    data_dir: &Path,
) -> Result<Agent> {
    let stored =
        store.session(id).await?.ok_or_else(|| Error::Session(format!("there is no session {id}")))?;
    let machine = Machine::default();
    let (services, _) = machine.open(store.clone(), machine.models(data_dir)?, Lifetime::EndWithProcess)?;
    let live = Live::new(services, Owner::default());
    let sessions = Runtime::in_role(role, store, live.clone()).sessions_of(&TenantName::default());
    let components = Components { tools: vec![question], ..Components::new(sessions, live) };
    let agent = Agent::assemble(components, stored.session, Claim::Guest { _mark: mark });
    leave_approvals_open(&agent);
    Ok(agent)
}

/// Whether the agent has joined a session that another process holds.
pub fn is_guest(agent: &Agent) -> bool {
    agent.components().0.sessions.is_guest()
}

/// Whether some process would act on a message.
pub fn is_live(agent: &Agent) -> bool {
    let (components, session) = agent.components();
    components.sessions.is_live(&session)
}

/// From now on, a call whose approval is dropped unanswered waits for whoever comes.
pub fn leave_approvals_open(agent: &Agent) {
    agent.components().0.listeners.leave_approvals_open();
}

/// The session's last turn from its first message on, whoever began it. It starts nothing.
pub async fn last_turn(agent: &Agent) -> Result<Turn<Answer>> {
    let (components, session) = agent.components();
    let (mut bounds, mut start) = (TurnBounds::default(), 0);
    let note = |entry: Entry| {
        if bounds.begins_turn(Bound::of(&entry)) {
            start = entry.position;
        }
    };
    components.sessions.store().scan(session.id, 0..u64::MAX, note).await?;
    Ok(agent.untyped(Opening::Follow(start)))
}

/// The turns that other terminals and the API start. While this exists, a session that the agent holds is live
/// between turns too.
pub struct OthersTurns {
    agent: Agent,
    /// What was queued when this began.
    left: Vec<Input>,
    /// `None` until the session is stored.
    arrivals: Option<Arrivals>,
    /// A guest has come in mid-turn.
    is_under_way: bool,
    _live: Option<Mark>,
}

impl OthersTurns {
    /// For a guest, the first may be under way already.
    pub async fn of(agent: &Agent) -> Result<Self> {
        let (components, session) = agent.components();
        let (mut left, mut is_under_way) = (Vec::new(), false);
        if let Some((_, stored)) = components.sessions.find(session.id).await? {
            left = components.sessions.store().queued(session.id).await?;
            components.seen.fetch_max(stored.length, Ordering::SeqCst);
            let has_work = matches!(stored.status, Status::Running | Status::Rescheduling)
                || !stored.summary.awaited.is_empty();
            is_under_way = has_work && components.sessions.is_guest();
        }
        let _live = components.sessions.mark_live(session.id);
        Ok(Self { agent: agent.clone(), left, arrivals: None, is_under_way, _live })
    }

    /// Wait for this only while the agent has no turn of its own. It is safe to cancel.
    pub async fn next(&mut self) -> Turn<Answer> {
        // A store that fails is told of by the next turn.
        while !std::mem::take(&mut self.is_under_way) && self.until_started().await.is_err() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        self.agent.untyped(Opening::Follow(self.agent.components().0.seen.load(Ordering::SeqCst)))
    }

    async fn until_started(&mut self) -> Result<()> {
        let (components, session) = self.agent.components();
        let arrivals = match &mut self.arrivals {
            Some(arrivals) => arrivals,
            none => none.insert(components.sessions.get(session.id).await?.arrivals(&self.left)),
        };
        Ok(arrivals.next(components.seen.load(Ordering::SeqCst)).await?)
    }
}

/// Finishes `turn` with no one watching, and stays for further turns while a terminal is attached. Then it closes
/// the agent.
pub async fn carry_on<T: Send + 'static>(agent: &Agent, turn: Turn<T>, data_dir: &Path) {
    leave_approvals_open(agent);
    let others = OthersTurns::of(agent).await;
    // How a turn ended is in the log, for whoever comes.
    turn.await.ok();
    let Ok(mut others) = others else { return agent.close().await };
    let (guests, id) = (Marks::of_guests(data_dir), agent.components().1.id);
    while guests.has(id) {
        if let Ok(turn) = tokio::time::timeout(Duration::from_millis(500), others.next()).await {
            turn.await.ok();
        }
    }
    agent.close().await;
}
