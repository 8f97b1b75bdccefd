//! The session's client for one turn: sends inputs, follows the log, and answers the calls that wait for it.

use std::sync::Arc;

use reinsman_protocol::{
    Awaited, Decision, Event as Logged, EventId, Input, Session, StopReason, ToolOutput, ToolUse,
};
use reinsman_runtime::{Follower, Update};
use reinsman_store::{self as store, Record, Store, StoredSession, Write};
use tokio_util::sync::CancellationToken;

use super::{Opening, SUBMIT, digest::Digest, typed::Expected};
use crate::{Answer, Call, Error, Event, Result, Subject, agent::Parts};

pub(super) const INTERRUPT: Logged = Logged::UserInterrupt { session_thread_id: None };

pub(crate) struct Client {
    parts: Arc<Parts>,
    cancel: CancellationToken,
    pub(super) session: Session,
    pub(super) digest: Digest,
    /// Our last input, until it is in the log. Any idle before it is old news.
    pub(super) unlogged: Option<EventId>,
    pub(super) expected: Option<Expected>,
}

impl Client {
    pub(crate) fn new(parts: Arc<Parts>, session: Session, cancel: CancellationToken) -> Self {
        Self { parts, cancel, session, digest: Digest::default(), unlogged: None, expected: None }
    }

    pub(crate) async fn turn(&mut self, opening: Opening) -> Result<Answer> {
        let from = self.open(opening).await?;
        let mut follower = self.parts.runtime.follow(self.session.id, from);
        let mut is_interrupted = false;
        loop {
            self.parts.runtime.wake(self.session.id);
            while self.unlogged.is_some() || self.digest.idle.is_none() {
                let cancel = self.cancel.clone();
                tokio::select! {
                    biased;
                    () = cancel.cancelled(), if !is_interrupted => {
                        is_interrupted = true;
                        self.send(Vec::new(), vec![INTERRUPT]).await?;
                        self.parts.runtime.wake(self.session.id);
                    }
                    update = next(&mut follower) => self.hear(update?).await?,
                }
            }
            if !matches!(self.digest.idle, Some(StopReason::RequiresAction { .. })) {
                return self.digest.answer();
            }
            // An interrupt that is on its way closes the calls, and brings another idle.
            self.digest.idle = None;
            if !is_interrupted {
                self.answer_calls().await?;
            }
        }
    }

    pub(super) fn store(&self) -> &dyn Store {
        &**self.parts.runtime.store()
    }

    /// Commits `writes`, and with them queues `events`.
    pub(super) async fn send(&mut self, mut writes: Vec<Write>, events: Vec<Logged>) -> Result<()> {
        let inputs = Vec::from_iter(events.into_iter().map(Input::new));
        if let Some(last) = inputs.iter().rfind(|input| input.event.starts_work()) {
            self.unlogged = Some(last.id);
        }
        if !inputs.is_empty() {
            writes.push(Write::Enqueue { session: self.session.id, inputs });
        }
        if !writes.is_empty() {
            self.store().commit(writes).await?;
        }
        Ok(())
    }

    async fn hear(&mut self, update: Update) -> Result<()> {
        let (id, audience) = (self.session.id, &self.parts.audience);
        match update {
            Update::Text { thread, text, .. } if thread == id.primary_thread() => {
                audience.tell(Event::Text(text.to_string()));
            }
            Update::Entry(entry) => {
                if entry.is_listed(id) {
                    audience.tell(Event::Logged(entry.to_public(id)));
                }
                if let Some(event) = self.digest.read(&entry, id) {
                    audience.tell(event);
                }
                if self.unlogged.take_if(|input| *input == entry.id).is_some() {
                    // With nothing to sum up, the session does not even start to run.
                    let is_over = entry.event == Logged::UserCompact
                        && self.stored().await?.length == entry.position + 1;
                    self.digest.idle = is_over.then_some(StopReason::EndTurn);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// In order, and each answer on disk before the next call begins.
    async fn answer_calls(&mut self) -> Result<()> {
        let cancel = self.cancel.clone();
        for awaited in self.stored().await?.summary.awaited {
            let events = tokio::select! {
                biased;
                () = cancel.cancelled() => return Ok(()),
                events = self.answer(awaited) => events?,
            };
            self.send(Vec::new(), events).await?;
        }
        if self.expected.as_ref().is_some_and(Expected::is_settled) {
            self.send(Vec::new(), vec![INTERRUPT]).await?;
        }
        Ok(())
    }

    async fn answer(
        &mut self,
        Awaited { call: id, confirmation, result, .. }: Awaited,
    ) -> Result<Vec<Logged>> {
        let position = self.store().position_of(self.session.id, id).await?.ok_or(store::Error::NotFound)?;
        let entry = self.store().slice(self.session.id, position, position + 1).await?.pop();
        let entry = entry.ok_or(store::Error::NotFound)?;
        let call = entry.event.as_tool_use().ok_or(store::Error::NotFound)?;
        let by_subagent = entry.thread_id != self.session.id.primary_thread();
        let is_submission = result && call.name == SUBMIT;
        let mut events = Vec::new();
        if confirmation {
            let reason = call.raw.reason.clone().unwrap_or_else(|| "This tool needs approval.".into());
            let subject = Subject::Call { call: Call::new(id, call, by_subagent), reason };
            let deny_message =
                if is_submission { None } else { self.parts.audience.ask(subject).await.err() };
            let result = if deny_message.is_some() { Decision::Deny } else { Decision::Allow };
            events.push(Logged::UserToolConfirmation { tool_use_id: id, result, deny_message });
            if result == Decision::Deny {
                return Ok(events);
            }
        }
        if result {
            let output = match &mut self.expected {
                _ if is_submission && by_subagent => ToolOutput::error("A subagent answers in plain text."),
                Some(expected) if is_submission => expected.consider(call.input.clone()),
                _ => self.run_once(id, call).await?,
            };
            events.push(Logged::UserCustomToolResult { custom_tool_use_id: id, output });
        }
        Ok(events)
    }

    /// The intent is on disk before the call runs, so that the next process knows not to run it.
    async fn run_once(&self, id: EventId, call: &ToolUse) -> Result<ToolOutput> {
        let intent = Record::new("begun_call", id, &call.name).under(self.session.id);
        let tool = self.parts.tools.iter().find(|tool| tool.definition.name == call.name);
        Ok(match (self.store().commit(vec![Write::Insert(intent)]).await, tool) {
            (Ok(()), Some(tool)) => tool.call(call.input.clone()).await,
            (Ok(()), None) => ToolOutput::error("harness: this tool is no longer there."),
            (Err(store::Error::Duplicate(_)), _) => ToolOutput::error(
                "harness: the program ended during this call, which may or may not have taken effect. Check \
                 before repeating it.",
            ),
            (Err(error), _) => return Err(error.into()),
        })
    }

    async fn stored(&self) -> Result<StoredSession> {
        Ok(self.store().session(self.session.id).await?.ok_or(store::Error::NotFound)?)
    }
}

async fn next(follower: &mut Follower) -> Result<Update> {
    match follower.next().await? {
        Update::Deleted => Err(Error::Session("the session was deleted".into())),
        update => Ok(update),
    }
}
