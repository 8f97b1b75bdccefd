//! Takes one role's session to its end, from wherever a crash or a stop left it.

mod submission;

use async_trait::async_trait;
use reinsman_protocol::{Agent, Event, Limit, Session, SessionId, Spend, Status, StopReason};
use reinsman_runtime::{AwaitedCall, Client, Conversation, Meter, Submissions, Turn, Update};
use reinsman_store::StoredSession;

pub(crate) use self::submission::{Submission, judge_like, parse};
use crate::{Error, Result, RoleRunner};

/// The smallest sum that a cost can hold, in dollars.
pub(crate) const NEGLIGIBLE: f64 = 1e-9;

pub(crate) struct Role<'a> {
    roles: &'a RoleRunner,
    session: Session,
    /// The dollars that the session may have spent by its end.
    ceiling: Option<f64>,
    /// The entries before this position were there when this process came.
    news_from: u64,
    meter: Meter,
}

impl RoleRunner {
    /// `session` is the definition to go on with, and `allowance` the dollars that it may still spend.
    pub(crate) async fn role(&self, session: &Session, allowance: Option<f64>) -> Result<Role<'_>> {
        let found = self.sessions.find(session.id).await?;
        let spent = found.as_ref().map_or(0.0, |(_, stored)| stored.summary.spend.cost.dollars());
        let role = Role {
            roles: self,
            session: session.clone(),
            ceiling: allowance.map(|allowance| spent + allowance),
            news_from: found.as_ref().map_or(0, |(_, stored)| stored.length),
            meter: Meter::default(),
        };
        // A turn must not go on under rules that were tightened since it began.
        if let Some((handle, stored)) = found
            && (stored.status != Status::Idle || !stored.summary.awaited.is_empty())
            && role.is_outdated(&stored.session.agent)
        {
            handle.send(vec![Event::INTERRUPT]).await?;
        }
        Ok(role)
    }

    pub(crate) async fn spend(&self, session: SessionId) -> Result<Spend> {
        Ok(self.store().session(session).await?.map(|stored| stored.summary.spend).unwrap_or_default())
    }
}

#[async_trait]
impl Client for Role<'_> {
    fn update(&mut self, update: &Update, turn: &Turn) {
        self.meter.set(turn.used);
        if let Update::Entry(entry) = update
            && entry.position >= self.news_from
        {
            self.roles.watcher.entry(self.session.id, entry);
        }
    }

    async fn approve(&mut self, call: &AwaitedCall) -> Result<(), String> {
        self.roles.watcher.approve(call).await
    }
}

impl Role<'_> {
    /// Has it say there what it has used.
    pub(crate) fn metered(self, meter: Meter) -> Self {
        Self { meter, ..self }
    }

    /// Works on `prompt` until the model is done, or has reached a limit other than that on cost.
    pub(crate) async fn work(mut self, prompt: String) -> Result<()> {
        let mut conversation = self.begin(prompt, None).await?;
        loop {
            let stored = conversation.finish_turn(&mut self).await?;
            if !self.go_on(&conversation, &stored).await? {
                return Ok(());
            }
        }
    }

    /// Works on `prompt` until the model has submitted a `T` that `check` takes. The inner error says why it never
    /// did.
    pub(crate) async fn submit<T: Submission>(
        mut self,
        prompt: String,
        check: impl Fn(&T) -> Result<(), String> + Send + Sync + 'static,
    ) -> Result<Result<T, String>> {
        let submissions = Submissions::new(T::TOOL, move |input| check(&T::read(input)?));
        let reminder = submissions.reminder();
        let mut conversation = self.begin(prompt, Some(submissions)).await?;
        loop {
            let stored = conversation.finish_turn(&mut self).await?;
            if let Some(result) = conversation.submissions.as_ref().and_then(Submissions::result) {
                return Ok(result.map_err(String::from).and_then(T::read));
            }
            if self.go_on(&conversation, &stored).await? {
                continue;
            }
            if matches!(conversation.turn.stop, Some(StopReason::BudgetReached { .. })) {
                return Ok(Err("it reached a limit first".into()));
            }
            self.say(&conversation, &stored, reminder.clone()).await?;
        }
    }

    /// Stores a new agent for a session that has no turn under way.
    pub(crate) async fn redefine(mut self) -> Result<()> {
        let mut conversation = self.converse(self.news_from).await?;
        conversation.until_idle(&mut self).await?;
        conversation.session.send_with_agent(&self.session.agent, Vec::new()).await?;
        conversation.until_idle(&mut self).await?;
        Ok(())
    }

    /// Sends an event that starts no work, and waits until the session has logged it and is idle.
    pub(crate) async fn send(mut self, event: Event) -> Result<()> {
        let mut conversation = self.converse(self.news_from).await?;
        conversation.session.send(vec![event]).await?;
        conversation.until_idle(&mut self).await?;
        Ok(())
    }

    async fn converse(&self, from: u64) -> Result<Conversation> {
        Ok(self.roles.sessions.get(self.session.id).await?.converse(from, self.roles.cancel.clone()))
    }

    /// Sends the first message, unless the session has had it.
    async fn begin(&mut self, prompt: String, submissions: Option<Submissions>) -> Result<Conversation> {
        if self.news_from == 0 {
            let session = Session { agent: self.agent(0.0)?, ..self.session.clone() };
            self.roles.sessions.create(&session, vec![Event::message(&prompt)]).await?;
        }
        let mut conversation = self.converse(0).await?;
        conversation.submissions = submissions;
        let stored = conversation.until_idle(self).await?;
        if !conversation.turn.has_begun {
            self.say(&conversation, &stored, Event::message(prompt)).await?;
        }
        Ok(conversation)
    }

    /// Restarts a turn that was cut short by something that has passed. `false` if it was not cut short.
    async fn go_on(&self, conversation: &Conversation, stored: &StoredSession) -> Result<bool> {
        let turn = &conversation.turn;
        match turn.stop {
            Some(StopReason::RetriesExhausted) if stored.length > self.news_from => {
                return Err(Error::Failed(turn.error.clone()));
            }
            Some(StopReason::RetriesExhausted | StopReason::BudgetReached { limit: Limit::Cost }) => {}
            _ if turn.is_interrupted => {}
            _ => return Ok(false),
        }
        self.say(conversation, stored, Event::message("Continue.")).await.map(|()| true)
    }

    async fn say(&self, conversation: &Conversation, stored: &StoredSession, message: Event) -> Result<()> {
        let agent = self.agent(stored.summary.spend.cost.dollars())?;
        Ok(conversation.session.send_with_agent(&agent, vec![message]).await?)
    }

    /// The agent for a new turn, if one may begin.
    fn agent(&self, spent: f64) -> Result<Agent> {
        let mut agent = self.session.agent.clone();
        agent.harness.limits.cost = self.ceiling.map(|ceiling| ceiling - spent);
        match agent.harness.limits.cost {
            _ if self.roles.cancel.is_cancelled() => Err(Error::Interrupted),
            Some(left) if left < NEGLIGIBLE => Err(Error::OverBudget),
            _ => Ok(agent),
        }
    }

    fn is_outdated(&self, stored: &Agent) -> bool {
        let mut wanted = self.session.agent.clone();
        let limit = stored.harness.limits.cost;
        wanted.harness.limits.cost = limit;
        let may_overspend = |ceiling| limit.is_none_or(|limit| limit > ceiling + NEGLIGIBLE);
        wanted != *stored || self.ceiling.is_some_and(may_overspend)
    }
}
