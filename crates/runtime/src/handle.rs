//! How the server, the command line, the library, sprints and evals reach a session.

use std::sync::Arc;

use reinsman_harness::Harness;
use reinsman_protocol::{
    Agent, Charge, Entry, Event, EventId, Input, ModelFacts, Refusal, Session, SessionId, SessionUpdate,
    Status, Timestamp,
};
use reinsman_store::{Error, Result, Store, StoredSession, Write};

use crate::{CommandError, Effects, Follower, Runtime, follow::Signal};

/// The sessions of one tenant, and never of more. Only these give out a [`SessionHandle`].
#[derive(Clone)]
pub struct Sessions {
    pub(crate) runtime: Runtime,
    pub(crate) store: Arc<dyn Store>,
}

/// One session, which was found among a tenant's [`Sessions`].
#[derive(Clone)]
pub struct SessionHandle {
    sessions: Sessions,
    id: SessionId,
}

impl Sessions {
    /// It holds nothing of any other tenant's.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    pub fn effects(&self) -> &Arc<dyn Effects> {
        &self.runtime.0.effects
    }

    /// Whether this agent could run here, and if not, why.
    pub fn check(&self, agent: &Agent) -> Result<(), reinsman_harness::InvalidAgent> {
        reinsman_harness::check(agent, &**self.effects())
    }

    /// A model that this agent can reach and that has no price, so that no budget could bind it.
    pub fn unpriced_model(&self, agent: &Agent) -> Option<String> {
        reinsman_harness::unpriced_model(agent, &**self.effects())
    }

    pub fn facts(&self, model: &str) -> ModelFacts {
        self.effects().facts(model)
    }

    /// The session with this id, and how it stands.
    pub async fn find(&self, id: SessionId) -> Result<Option<(SessionHandle, StoredSession)>> {
        Ok(self.store.session(id).await?.map(|stored| (SessionHandle { sessions: self.clone(), id }, stored)))
    }

    /// A session that must be there.
    pub async fn get(&self, id: SessionId) -> Result<SessionHandle> {
        Ok(self.find(id).await?.ok_or(Error::NotFound)?.0)
    }

    /// Makes a session, and sets it to work on `events`.
    pub async fn create(&self, session: &Session, events: Vec<Event>) -> Result<SessionHandle> {
        self.commit(Self::creation(session, events.into_iter().map(Input::new).collect())).await?;
        Ok(SessionHandle { sessions: self.clone(), id: session.id })
    }

    /// The same as writes, for a [`commit`](Self::commit) with others.
    pub fn creation(session: &Session, inputs: Vec<Input>) -> Vec<Write> {
        let queued = (!inputs.is_empty()).then_some(Write::Enqueue { session: session.id, inputs });
        [Write::CreateSession(Box::new(session.clone()))].into_iter().chain(queued).collect()
    }

    /// Commits `writes` in one transaction, and then does what they call for. A session with a new input is woken.
    /// One that is archived loses its sandbox, and one that is deleted its files too.
    pub async fn commit(&self, writes: Vec<Write>) -> Result<()> {
        enum FollowUp {
            Wake(SessionId),
            Retire(SessionId),
            Erase(SessionId),
        }
        let follow_ups = Vec::from_iter(writes.iter().filter_map(|write| match *write {
            Write::Enqueue { session, .. } => Some(FollowUp::Wake(session)),
            Write::ArchiveSession { session, .. } => Some(FollowUp::Retire(session)),
            Write::DeleteSession(session) => Some(FollowUp::Erase(session)),
            _ => None,
        }));
        self.store.commit(writes).await?;
        for follow_up in follow_ups {
            match follow_up {
                FollowUp::Wake(session) => self.runtime.wake(session),
                FollowUp::Retire(session) => self.effects().retire(session).await,
                FollowUp::Erase(session) => {
                    self.runtime.0.followers.publish(session, || Signal::Deleted);
                    self.effects().erase(session).await;
                }
            }
        }
        Ok(())
    }
}

impl SessionHandle {
    pub fn id(&self) -> SessionId {
        self.id
    }

    pub fn sessions(&self) -> &Sessions {
        &self.sessions
    }

    pub fn store(&self) -> &dyn Store {
        &*self.sessions.store
    }

    /// How it stands now.
    pub async fn stored(&self) -> Result<StoredSession> {
        self.store().session(self.id).await?.ok_or(Error::NotFound)
    }

    /// The entry of its log that has this id.
    pub async fn entry(&self, event: EventId) -> Result<Option<Entry>> {
        let Some(position) = self.store().position_of(self.id, event).await? else { return Ok(None) };
        Ok(self.store().slice(self.id, position, position + 1).await?.pop())
    }

    /// The session as it was when its log had `length` entries, or as it is if it has fewer.
    pub async fn fold(&self, length: u64) -> Result<Harness> {
        self.runtime().0.fold(self.id, length).await
    }

    /// Its entries from position `from` on, as they reach the disk, with previews of replies.
    pub fn follow(&self, from: u64) -> Follower {
        Follower::new(self.runtime().clone(), self.id, from)
    }

    /// Queues a client's events, and has the session go on.
    pub async fn send(&self, events: Vec<Event>) -> Result<()> {
        self.sessions.commit(vec![self.sending(events.into_iter().map(Input::new).collect())]).await
    }

    /// The same as a write, for a [`Sessions::commit`] with others.
    pub fn sending(&self, inputs: Vec<Input>) -> Write {
        Write::Enqueue { session: self.id, inputs }
    }

    /// Refuses a message among `inputs` if calls wait for answers that do not come before it.
    pub async fn check_answers_come_first(&self, inputs: &[Input]) -> Result<()> {
        let has_message = inputs.iter().any(|input| input.event.starts_turn());
        if !has_message || self.stored().await?.summary.awaited.is_empty() {
            return Ok(());
        }
        // The queue first, since an input can only move from there into the log.
        let queue = self.store().queued(self.id).await?;
        Ok(self.stored().await?.summary.check_answers_come_first(&queue, inputs)?)
    }

    /// For a [`Sessions::commit`]. It is refused while the session runs.
    pub fn archiving(&self, at: Timestamp) -> Write {
        Write::ArchiveSession { session: self.id, at }
    }

    /// For a [`Sessions::commit`]. It is refused while the session runs.
    pub fn deletion(&self) -> Write {
        Write::DeleteSession(self.id)
    }

    /// What its requests that are under way in this process have used so far.
    pub fn unlogged_charge(&self) -> Charge {
        self.runtime().unlogged_charge(self.id)
    }

    /// The writes that change the session's definition, if it is still at `revision`. `change` tells its harness.
    pub fn redefinition(&self, session: Session, revision: u64, change: Input) -> Vec<Write> {
        vec![Write::UpdateSession { session: Box::new(session), revision }, self.sending(vec![change])]
    }

    /// Sends `events` with `agent` in force from the session's next step. That may be a step of a turn that was
    /// cut off with its process, but not of one that is under way.
    pub async fn send_with_agent(&self, agent: &Agent, events: Vec<Event>) -> Result<()> {
        let stored = self.stored().await?;
        let mut writes = Vec::new();
        if stored.session.agent != *agent {
            let update = SessionUpdate { agent: Some(agent.clone()), ..SessionUpdate::default() };
            let session = Session { agent: agent.clone(), ..stored.session };
            if stored.status == Status::Idle {
                let change = Input::new(Event::SessionUpdated(Box::new(update)));
                writes = self.redefinition(session, stored.revision, change);
            } else {
                self.redefine_in_mid_turn(session, stored.revision, update).await?;
            }
        }
        writes
            .extend((!events.is_empty()).then(|| self.sending(events.into_iter().map(Input::new).collect())));
        if writes.is_empty() { Ok(()) } else { self.sessions.commit(writes).await }
    }

    /// Has the session go on with whatever it has left to do.
    pub fn wake(&self) {
        self.runtime().wake(self.id);
    }

    /// Waits until this process holds no lease on the session, so that another can take it up at once.
    pub async fn let_go(&self) {
        if self.runtime().is_awake(self.id) {
            self.command(|_| async {}).await.ok();
        }
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        &self.sessions.runtime
    }

    async fn redefine_in_mid_turn(
        &self,
        session: Session,
        revision: u64,
        update: SessionUpdate,
    ) -> Result<()> {
        let handle = self.clone();
        let redefined = self.command(move |writer| async move {
            let mut harness = handle.fold(u64::MAX).await?;
            let entries = harness.redefine(update, handle.sessions.effects().now());
            let cached = Write::UpdateSession { session: Box::new(session), revision };
            writer.append(entries, &harness, vec![cached]).await
        });
        match redefined.await {
            Ok(appended) => appended,
            Err(CommandError::InUse) => Err(Refusal::Running.into()),
            Err(CommandError::Store(error)) => Err(error),
        }
    }
}
