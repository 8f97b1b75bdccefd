//! Takes one role's session to its end, from wherever a crash or a stop left it.

mod digest;
mod submission;

use reinsman_protocol::{
    Agent, Awaited, Block, Decision, Event, Input, Limit, Object, Session, SessionId, SessionUpdate, Spend,
    Status, StopReason, ToolOutput,
};
use reinsman_runtime::{Follower, Update};
use reinsman_store::{self as store, StoredSession, Write};

use self::digest::Digest;
pub(crate) use self::submission::{Submission, judge_like, parse};
use crate::{Error, Result, Workshop};

const INTERRUPT: Event = Event::UserInterrupt { session_thread_id: None };

/// The smallest sum that a cost can hold, in dollars.
pub(crate) const NEGLIGIBLE: f64 = 1e-9;

/// How often a model may submit something invalid, or nothing.
const CHANCES: usize = 3;

pub(crate) struct Role<'a> {
    shop: &'a Workshop,
    session: Session,
    /// The dollars that the session may have spent by its end.
    ceiling: Option<f64>,
    follower: Follower,
    digest: Digest,
    /// The entries before this position were there when this process came.
    news_from: u64,
}

impl Workshop {
    /// `session` is the definition to go on with, and `allowance` the dollars that it may still spend.
    pub(crate) async fn role(&self, session: &Session, allowance: Option<f64>) -> Result<Role<'_>> {
        let stored = self.store().session(session.id).await?;
        let spent = stored.as_ref().map_or(0.0, |stored| stored.summary.spend.cost.dollars());
        let role = Role {
            shop: self,
            session: session.clone(),
            ceiling: allowance.map(|allowance| spent + allowance),
            follower: self.runtime.follow(session.id, 0),
            digest: Digest::default(),
            news_from: stored.as_ref().map_or(0, |stored| stored.length),
        };
        // An agent cannot be changed in mid-turn, and must not go on under rules that were tightened since.
        let is_mid_turn =
            |stored: &StoredSession| stored.status != Status::Idle || !stored.summary.awaited.is_empty();
        if stored.is_some_and(|stored| is_mid_turn(&stored) && role.is_outdated(&stored.session.agent)) {
            role.send(Vec::new(), [INTERRUPT]).await?;
        }
        Ok(role)
    }

    /// Has a session that is idle log an event which starts no work.
    pub(crate) async fn log(&self, session: &Session, event: Event) -> Result<()> {
        let mut role = self.role(session, None).await?;
        role.send(Vec::new(), [event]).await?;
        role.settle().await.map(drop)
    }

    pub(crate) async fn spend(&self, session: SessionId) -> Result<Spend> {
        Ok(self.store().session(session).await?.map(|stored| stored.summary.spend).unwrap_or_default())
    }
}

impl Role<'_> {
    /// Works on `prompt` until the model is done, or has reached a limit other than that on cost.
    pub(crate) async fn work(mut self, prompt: String) -> Result<()> {
        self.begin(prompt).await?;
        loop {
            let stored = self.settle().await?;
            match stored.summary.awaited.first() {
                Some(awaited) => {
                    self.answer(awaited, |_| ToolOutput::error("There is no such tool.")).await?
                }
                None if self.go_on(&stored).await? => {}
                None => return Ok(()),
            }
        }
    }

    /// Works on `prompt` until the model has submitted a `T`. The inner error says why it never did.
    pub(crate) async fn submit<T: Submission>(mut self, prompt: String) -> Result<Result<T, String>> {
        self.begin(prompt).await?;
        loop {
            let stored = self.settle().await?;
            let submitted = Vec::from_iter(self.digest.submitted.iter().map(T::read));
            let has_chances = submitted.len() + self.digest.endings < CHANCES;
            let result = submitted.into_iter().reduce(Result::or);
            let is_settled = !has_chances || result.as_ref().is_some_and(Result::is_ok);
            let result = result.unwrap_or_else(|| Err(format!("it did not call {}", T::TOOL)));
            let reply = |input: &_| match T::read(input) {
                Ok(_) => ToolOutput::text("Accepted."),
                Err(fault) => ToolOutput::error(format!("Correct this and submit again: {fault}")),
            };
            match stored.summary.awaited.first() {
                // There is no use in asking the model again.
                Some(awaited) if is_settled => {
                    self.send(
                        Vec::new(),
                        self.digest.result_of(awaited, reply).into_iter().chain([INTERRUPT]),
                    )
                    .await?;
                }
                Some(awaited) => self.answer(awaited, reply).await?,
                None if is_settled => return Ok(result),
                None if self.go_on(&stored).await? => {}
                None if matches!(self.digest.stop, Some(StopReason::BudgetReached { .. })) => {
                    return Ok(Err("it reached a limit first".into()));
                }
                None => self.say(&stored, format!("Finish by calling {}.", T::TOOL)).await?,
            }
        }
    }

    /// Stores a new agent for a session that has no turn under way.
    pub(crate) async fn redefine(mut self) -> Result<()> {
        let stored = self.settle().await?;
        self.send(redefinition(&stored, self.session.agent.clone()), []).await?;
        self.settle().await.map(drop)
    }

    /// Interrupts the session, and waits until it is idle.
    pub(crate) async fn stop(mut self) -> Result<()> {
        self.send(Vec::new(), [INTERRUPT]).await?;
        self.settle().await.map(drop)
    }

    /// Sends the first message, unless the session has had it.
    async fn begin(&mut self, prompt: String) -> Result<()> {
        if self.news_from == 0 {
            let session = Session { agent: self.agent(0.0)?, ..self.session.clone() };
            return self.send(vec![Write::CreateSession(Box::new(session))], [message(prompt)]).await;
        }
        let stored = self.settle().await?;
        if self.digest.has_begun { Ok(()) } else { self.say(&stored, prompt).await }
    }

    /// Restarts a turn that was cut short by something that has passed. `false` if it was not cut short.
    async fn go_on(&self, stored: &StoredSession) -> Result<bool> {
        match self.digest.stop {
            Some(StopReason::RetriesExhausted) if stored.length > self.news_from => {
                return Err(Error::Failed(self.digest.error.clone()));
            }
            Some(StopReason::RetriesExhausted | StopReason::BudgetReached { limit: Limit::Cost }) => {}
            _ if self.digest.is_interrupted => {}
            _ => return Ok(false),
        }
        self.say(stored, "Continue.".into()).await.map(|()| true)
    }

    async fn say(&self, stored: &StoredSession, text: String) -> Result<()> {
        let agent = self.agent(stored.summary.spend.cost.dollars())?;
        self.send(redefinition(stored, agent), [message(text)]).await
    }

    /// The agent for a new turn, if one may begin.
    fn agent(&self, spent: f64) -> Result<Agent> {
        let mut agent = self.session.agent.clone();
        agent.harness.limits.cost = self.ceiling.map(|ceiling| ceiling - spent);
        match agent.harness.limits.cost {
            _ if self.shop.cancel.is_cancelled() => Err(Error::Interrupted),
            Some(left) if left < NEGLIGIBLE => Err(Error::OverBudget),
            _ => Ok(agent),
        }
    }

    fn is_outdated(&self, stored: &Agent) -> bool {
        let (mut wanted, limit) = (self.session.agent.clone(), stored.harness.limits.cost);
        wanted.harness.limits.cost = limit;
        let may_overspend = |ceiling| limit.is_none_or(|limit| limit > ceiling + NEGLIGIBLE);
        wanted != *stored || self.ceiling.is_some_and(may_overspend)
    }

    async fn answer(&self, awaited: &Awaited, reply: impl Fn(&Object) -> ToolOutput) -> Result<()> {
        let call = self.digest.calls.get(&awaited.call).ok_or(store::Error::NotFound)?;
        if !awaited.confirmation {
            return self.send(Vec::new(), self.digest.result_of(awaited, reply)).await;
        }
        // A submission changes nothing, so it needs no one's approval.
        let approval = async {
            if awaited.result { Ok(()) } else { self.shop.watcher.approve(awaited.call, call).await }
        };
        let event = self.shop.cancel.run_until_cancelled(approval).await.map_or(INTERRUPT, |approval| {
            let result = if approval.is_ok() { Decision::Allow } else { Decision::Deny };
            Event::UserToolConfirmation { tool_use_id: awaited.call, result, deny_message: approval.err() }
        });
        self.send(Vec::new(), [event]).await
    }

    /// Waits until the session is idle with nothing queued, and its whole log has been read.
    async fn settle(&mut self) -> Result<StoredSession> {
        let (shop, id, mut may_interrupt) = (self.shop, self.session.id, true);
        loop {
            let has_queue = !shop.store().queued(id).await?.is_empty();
            let stored = shop.store().session(id).await?.ok_or(store::Error::NotFound)?;
            while self.digest.length < stored.length {
                self.hear().await?;
            }
            if stored.status == Status::Idle && !has_queue {
                return Ok(stored);
            }
            if stored.status == Status::Idle && shop.store().queued(id).await?.is_empty() {
                continue;
            }
            shop.runtime.wake(id);
            loop {
                tokio::select! {
                    () = shop.cancel.cancelled(), if may_interrupt => {
                        may_interrupt = false;
                        self.send(Vec::new(), [INTERRUPT]).await?;
                        break;
                    }
                    may_be_idle = self.hear() => if may_be_idle? { break },
                }
            }
        }
    }

    /// Takes one update, and says whether the session may be at rest after it. It is safe to cancel.
    async fn hear(&mut self) -> Result<bool> {
        let entry = match self.follower.next().await? {
            Update::Entry(entry) => entry,
            Update::Deleted => return Err(store::Error::NotFound.into()),
            _ => return Ok(false),
        };
        self.digest.read(&entry);
        if entry.position >= self.news_from {
            self.shop.watcher.entry(self.session.id, &entry);
        }
        Ok(self.digest.stop.is_some() || !self.digest.has_begun)
    }

    async fn send(&self, mut writes: Vec<Write>, events: impl IntoIterator<Item = Event>) -> Result<()> {
        let inputs = events.into_iter().map(Input::new).collect();
        writes.push(Write::Enqueue { session: self.session.id, inputs });
        Ok(self.shop.store().commit(writes).await?)
    }
}

fn redefinition(stored: &StoredSession, agent: Agent) -> Vec<Write> {
    if agent == stored.session.agent {
        return Vec::new();
    }
    let session = Box::new(Session { agent: agent.clone(), ..stored.session.clone() });
    let update =
        Event::SessionUpdated(Box::new(SessionUpdate { agent: Some(agent), ..SessionUpdate::default() }));
    let logged = Write::Enqueue { session: session.id, inputs: vec![Input::new(update)] };
    vec![Write::UpdateSession { session, revision: stored.revision }, logged]
}

fn message(text: String) -> Event {
    Event::UserMessage { content: vec![Block::text(text)] }
}
