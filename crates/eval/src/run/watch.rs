//! Sees one session to its end, and tells an agent that failed from a machine that did.

use reinsman_protocol::{
    Decision, Entry, ErrorKind, Event, Input, ModelErrorKind, Said, SessionError, Spend, Status, StopReason,
};
use reinsman_runtime::Update;
use reinsman_store::{self as store, Write};
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::{Evaluation, ledger::Attempt};
use crate::{Result, Task};

pub(super) enum Ending {
    /// The work can be judged, whether or not the agent `stopped` early.
    Worked {
        answer: String,
        stopped: Option<String>,
    },
    /// Another attempt may fare better.
    Disturbed(String),
    Broken(String),
    Halted,
}

/// What the log has shown so far.
#[derive(Default)]
struct Signs {
    said: Said,
    idle: Option<StopReason>,
    has_reply: bool,
    /// Why the last request failed, if it did.
    failure: Option<(ModelErrorKind, String)>,
    /// What ends the attempt, whatever the agent does next.
    mishap: Option<Ending>,
    is_late: bool,
}

impl Evaluation {
    pub(super) async fn watch(&self, task: &Task, attempt: &mut Attempt) -> Result<(Ending, Spend)> {
        let (runtime, session) = (self.workshop.runtime(), attempt.session);
        let send = async |events: Vec<Event>| {
            let inputs = events.into_iter().map(Input::new).collect();
            runtime
                .store()
                .commit(vec![Write::Enqueue { session, inputs }])
                .await
                .map(|()| runtime.wake(session))
        };
        let (mut follower, mut signs) = (runtime.follow(session, 0), Signs::default());
        let (mut deadline, mut is_interrupted) = (Instant::now() + task.timeout(), false);
        runtime.wake(session);
        loop {
            let mut length_read = 0;
            tokio::select! {
                biased;
                () = self.halt.cancelled(), if !is_interrupted => signs.mishap = Some(Ending::Halted),
                () = sleep_until(deadline), if !is_interrupted => signs.is_late = true,
                update = follower.next() => match update? {
                    Update::Entry(entry) => {
                        // Waiting for a provider is not the agent's time.
                        if let Event::ThreadRescheduled { retry_at, .. } = entry.event {
                            deadline += retry_at.since(entry.processed_at);
                        }
                        signs.read(&entry, entry.thread_id == session.primary_thread());
                        length_read = entry.position + 1;
                    }
                    Update::Deleted => return Err(store::Error::NotFound.into()),
                    _ => continue,
                },
            }
            let stored = runtime.store().session(session).await?.ok_or(store::Error::NotFound)?;
            self.charge(attempt, stored.summary.spend.cost.dollars());
            if !is_interrupted && (signs.mishap.is_some() || signs.is_late) {
                is_interrupted = true;
                send(vec![Event::UserInterrupt { session_thread_id: None }]).await?;
            } else if length_read == stored.length && stored.status == Status::Idle {
                match signs.idle.take().filter(|_| !is_interrupted) {
                    Some(StopReason::Paused { .. }) => send(vec![Event::UserResume]).await?,
                    Some(StopReason::RequiresAction { event_ids }) => {
                        let denial = |tool_use_id| Event::UserToolConfirmation {
                            tool_use_id,
                            result: Decision::Deny,
                            deny_message: Some("it needs approval, and no one is there to give it.".into()),
                        };
                        send(event_ids.into_iter().map(denial).collect()).await?;
                    }
                    stop => return Ok((signs.ending(stop), stored.summary.spend)),
                }
            }
        }
    }
}

impl Signs {
    fn read(&mut self, entry: &Entry, is_primary: bool) {
        if is_primary {
            self.said.read(&entry.event);
        }
        match &entry.event {
            Event::SessionIdle(stop) => self.idle = Some(stop.stop_reason.clone()),
            Event::ModelRequestEnd { raw, .. } if raw.finish.is_some() || raw.failure.is_some() => {
                self.has_reply |= raw.finish.is_some();
                self.failure = raw.failure.clone().map(|failure| (failure.kind, failure.message));
            }
            Event::ThreadIdle { stop, .. } if stop.stop_reason == StopReason::RetriesExhausted => {
                self.mishap = self.mishap.take().or_else(|| self.outage());
            }
            Event::SandboxLost { unsent: None, .. } => {
                self.mishap.get_or_insert(Ending::Disturbed("sandbox: it was lost during a call".into()));
            }
            Event::SessionError { error: SessionError { kind, message, .. } }
                if message.starts_with("sandbox:")
                    || matches!(
                        kind,
                        ErrorKind::McpConnectionFailedError { .. }
                            | ErrorKind::McpAuthenticationFailedError { .. }
                    ) =>
            {
                self.mishap.get_or_insert(Ending::Broken(message.clone()));
            }
            // An earlier process was stopping this attempt when it died.
            Event::UserInterrupt { .. } if !self.is_late => {
                self.mishap.get_or_insert(Ending::Disturbed("harness: it was interrupted".into()));
            }
            _ => {}
        }
    }

    /// Overflowing the window, or writing a call badly, is the agent's own failure and no outage.
    fn outage(&self) -> Option<Ending> {
        let (kind, message) = self.failure.as_ref()?;
        (!matches!(kind, ModelErrorKind::TooLong { .. } | ModelErrorKind::MalformedCall))
            .then(|| Ending::Broken(message.clone()))
    }

    fn ending(mut self, stop: Option<StopReason>) -> Ending {
        if let Some(mishap) = self.mishap.take().or_else(|| self.outage()) {
            return mishap;
        }
        let stopped = match stop {
            _ if self.is_late && !self.has_reply => {
                return Ending::Broken("model: no reply came in time".into());
            }
            _ if self.is_late => Some("it ran out of time".into()),
            Some(StopReason::BudgetReached { limit }) => {
                Some(format!("it reached its limit on {}", json!(limit).as_str().unwrap_or_default()))
            }
            Some(StopReason::RetriesExhausted) => Some("it outgrew the model's window".into()),
            Some(StopReason::Refusal) => Some("the model refused".into()),
            _ => None,
        };
        Ending::Worked { answer: self.said.answer().to_owned(), stopped }
    }
}
