//! Answering the calls that wait. Clients in other processes may answer too, and the first answer counts.

use std::future::pending;

use reinsman_protocol::{Awaited, Decision, Event, EventId, Input, Refusal, ToolOutput};
use reinsman_store::{Error, Result};
use tokio::sync::watch;

use super::{AwaitedCall, Client, Conversation, Submissions};
use crate::SessionHandle;

impl Conversation {
    /// In order, and each answer on disk before the next call begins. The session is woken only after the last.
    pub(super) async fn answer_all(&mut self, awaited: &[Awaited], client: &mut dyn Client) -> Result<()> {
        if self.session.sessions().is_guest() {
            return self.answer_as_guest(awaited, client).await;
        }
        for (index, call) in awaited.iter().enumerate() {
            if !self.answer(call, index + 1 == awaited.len(), client).await? {
                break;
            }
        }
        Ok(())
    }

    /// A guest approves, and runs few tools or none. Then it waits for the holder to go on.
    async fn answer_as_guest(&mut self, awaited: &[Awaited], client: &mut dyn Client) -> Result<()> {
        for awaited in awaited.iter().filter(|it| it.confirmation || !it.from_worker) {
            let call = self.call(awaited).await?;
            let is_denied = awaited.confirmation && self.confirm(&call, client).await? == Some(false);
            if !is_denied
                && awaited.result
                && client.runs_as_guest(&call).await?
                && let Some(result) = self.run(&call, client).await?
            {
                self.queue_answer(vec![result]).await?;
            }
        }
        self.read_next(client).await.map(drop)
    }

    /// False if someone else was quicker, so that the session must be looked at again.
    async fn answer(&mut self, awaited: &Awaited, is_last: bool, client: &mut dyn Client) -> Result<bool> {
        let call = self.call(awaited).await?;
        let submissions = self.submissions.as_mut().filter(|it| awaited.result && it.tool == call.tool.name);
        let mut events = Vec::new();
        if let Some(submissions) = submissions {
            // A submission changes nothing, so it needs no one's approval.
            events.extend(awaited.confirmation.then(|| confirmation(call.id, Ok(()))));
            let output = match call.by_subagent {
                true => ToolOutput::error("A subagent answers in plain text."),
                false => submissions.consider(call.id, &call.tool.input),
            };
            events.push(result(call.id, output));
        } else {
            let is_allowed = match awaited.confirmation {
                true => self.confirm(&call, client).await?,
                false => Some(true),
            };
            let Some(is_allowed) = is_allowed else { return Ok(false) };
            if is_allowed && awaited.result {
                let Some(result) = self.run(&call, client).await? else { return Ok(false) };
                events.push(result);
            }
        }
        // There is no need, or no use, to ask the model again.
        if is_last && self.submissions.as_ref().is_some_and(Submissions::is_settled) {
            events.push(Event::INTERRUPT);
        }
        Ok(events.is_empty() || self.queue_answer(events).await?)
    }

    /// Whether the client allowed the call, or `None` if someone else was quicker.
    async fn confirm(&mut self, call: &AwaitedCall, client: &mut dyn Client) -> Result<Option<bool>> {
        let asked = self.unless_answered(confirmation(call.id, Ok(())), client.approve(call));
        let Some(verdict) = asked.await? else { return Ok(None) };
        let is_allowed = verdict.is_ok();
        Ok(self.queue_answer(vec![confirmation(call.id, verdict)]).await?.then_some(is_allowed))
    }

    /// The event with the client's result, or `None` if someone else was quicker.
    async fn run(&mut self, call: &AwaitedCall, client: &mut dyn Client) -> Result<Option<Event>> {
        let output = self.unless_answered(result(call.id, ToolOutput::text("")), client.run(call)).await?;
        Ok(output.transpose()?.map(|output| result(call.id, output)))
    }

    /// Does `work`, but drops it once the session would no longer take `answer`.
    async fn unless_answered<T>(
        &mut self,
        answer: Event,
        work: impl Future<Output = T>,
    ) -> Result<Option<T>> {
        let answer = Input::new(answer);
        let mut changes = self.changes_elsewhere.clone();
        let may_be_answered = changes.borrow_and_update().has_changed();
        if may_be_answered && !would_take(&self.session, &answer).await? {
            return Ok(None);
        }
        tokio::select! {
            biased;
            done = work => Ok(Some(done)),
            answered = until_answered(&self.session, &answer, changes) => answered.map(|()| None),
        }
    }

    /// False if someone else was quicker.
    async fn queue_answer(&mut self, events: Vec<Event>) -> Result<bool> {
        let queued = self.session.sending(events.into_iter().map(Input::new).collect());
        match self.session.store().commit(vec![queued]).await {
            Err(Error::Refused(Refusal::NoConfirmationAwaited(_) | Refusal::NoResultAwaited(_))) => Ok(false),
            done => done.map(|()| true),
        }
    }

    async fn call(&mut self, awaited: &Awaited) -> Result<AwaitedCall> {
        let entry = self.session.entry(awaited.call).await?.ok_or(Error::NotFound)?;
        Ok(AwaitedCall {
            id: entry.id,
            tool: entry.event.as_tool_use().ok_or(Error::NotFound)?.clone(),
            by_subagent: entry.thread_id != self.session.id().primary_thread(),
        })
    }
}

async fn until_answered(
    session: &SessionHandle,
    answer: &Input,
    mut changes: watch::Receiver<()>,
) -> Result<()> {
    while changes.changed().await.is_ok() {
        if !would_take(session, answer).await? {
            return Ok(());
        }
    }
    pending().await
}

async fn would_take(session: &SessionHandle, answer: &Input) -> Result<bool> {
    // The queue first, since an input can only move from there into the log.
    let queue = session.store().queued(session.id()).await?;
    // Whoever has answered another call waits to see that logged.
    if !queue.is_empty() {
        session.wake();
    }
    let summary = session.stored().await?.summary;
    Ok(summary.admits(None, &queue, std::slice::from_ref(answer)).is_ok())
}

fn confirmation(call: EventId, verdict: Result<(), String>) -> Event {
    let result = if verdict.is_ok() { Decision::Allow } else { Decision::Deny };
    Event::UserToolConfirmation { tool_use_id: call, result, deny_message: verdict.err() }
}

fn result(call: EventId, output: ToolOutput) -> Event {
    Event::UserCustomToolResult { custom_tool_use_id: call, output }
}
