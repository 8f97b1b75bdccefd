//! Sees one session to its end, and tells an agent that failed from a machine that did.

use std::sync::atomic::{AtomicBool, Ordering};

use reinsman_protocol::{
    Entry, ErrorKind, Event, Fault, Layer, ModelErrorKind, SessionError, Spend, StopReason,
};
use reinsman_runtime::{Client, Turn, Update};
use serde_json::json;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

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

/// An attempt's client. It approves nothing.
struct Watch<'a> {
    evaluation: &'a Evaluation,
    attempt: &'a mut Attempt,
    observed: Observed,
    deadline: &'a watch::Sender<Instant>,
    is_late: &'a AtomicBool,
    /// Interrupts the attempt.
    stop: &'a CancellationToken,
}

/// What the log has shown so far.
#[derive(Default)]
struct Observed {
    has_reply: bool,
    /// Why the last request failed, if it did.
    failure: Option<(ModelErrorKind, String)>,
    /// What ends the attempt, whatever the agent does next.
    disturbance: Option<Ending>,
    is_late: bool,
}

impl Evaluation {
    pub(super) async fn watch(&self, task: &Task, attempt: &mut Attempt) -> Result<(Ending, Spend)> {
        let session = self.role_runner.sessions().get(attempt.session).await?;
        let deadline = &watch::Sender::new(Instant::now() + task.timeout());
        let is_late = &AtomicBool::new(false);
        let stop = &self.halt.child_token();
        let time_out = async {
            while Instant::now() < *deadline.borrow() {
                let until = *deadline.borrow();
                sleep_until(until).await;
            }
            is_late.store(!stop.is_cancelled(), Ordering::Relaxed);
            stop.cancel();
            std::future::pending().await
        };
        let work = async {
            let mut conversation = session.converse(0, stop.clone());
            let mut watch =
                Watch { evaluation: self, attempt, observed: Observed::default(), deadline, is_late, stop };
            loop {
                let stored = conversation.finish_turn(&mut watch).await?;
                if stop.is_cancelled() || !matches!(conversation.turn.stop, Some(StopReason::Paused { .. })) {
                    watch.take_note_of_stop();
                    return Ok((watch.observed.ending(&conversation.turn), stored.summary.spend));
                }
                session.send(vec![Event::UserResume]).await?;
            }
        };
        tokio::select! { ended = work => ended, never = time_out => never }
    }
}

impl Client for Watch<'_> {
    fn update(&mut self, update: &Update, turn: &Turn) {
        let Update::Entry(entry) = update else { return };
        // Waiting for a provider is not the agent's time.
        if let Event::ThreadRescheduled { retry_at, .. } = entry.event {
            self.deadline.send_modify(|deadline| *deadline += retry_at.since(entry.processed_at));
        }
        self.take_note_of_stop();
        self.observed.read(entry);
        if self.observed.disturbance.is_some() {
            self.stop.cancel();
        }
        self.evaluation.charge(self.attempt, turn.used.cost.dollars().max(self.attempt.spent));
    }
}

impl Watch<'_> {
    fn take_note_of_stop(&mut self) {
        self.observed.is_late = self.is_late.load(Ordering::Relaxed);
        if self.evaluation.halt.is_cancelled() && !self.observed.is_late {
            self.observed.disturbance.get_or_insert(Ending::Halted);
        }
    }
}

impl Observed {
    fn read(&mut self, entry: &Entry) {
        match &entry.event {
            Event::ModelRequestEnd { raw, .. } if raw.finish.is_some() || raw.failure.is_some() => {
                self.has_reply |= raw.finish.is_some();
                self.failure = raw.failure.clone().map(|failure| (failure.kind, failure.message));
            }
            Event::ThreadIdle { stop, .. } if stop.stop_reason == StopReason::RetriesExhausted => {
                self.disturbance = self.disturbance.take().or_else(|| self.outage());
            }
            Event::SandboxLost { unsent: None, .. } => {
                self.disturbance
                    .get_or_insert(Ending::Disturbed("sandbox: it was lost during a call".into()));
            }
            Event::SessionError { error: SessionError { fault: Fault { layer, kind, message }, .. } }
                if *layer == Layer::Sandbox
                    || matches!(
                        kind,
                        ErrorKind::McpConnectionFailedError { .. }
                            | ErrorKind::McpAuthenticationFailedError { .. }
                    ) =>
            {
                self.disturbance.get_or_insert(Ending::Broken(message.clone()));
            }
            // An earlier process was stopping this attempt when it died.
            Event::UserInterrupt { .. } if !self.is_late => {
                self.disturbance.get_or_insert(Ending::Disturbed("harness: it was interrupted".into()));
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

    fn ending(mut self, turn: &Turn) -> Ending {
        if let Some(disturbance) = self.disturbance.take().or_else(|| self.outage()) {
            return disturbance;
        }
        let stopped = match turn.stop {
            _ if self.is_late && !self.has_reply => {
                return Ending::Broken("model: no reply came in time".into());
            }
            _ if self.is_late => Some("it ran out of time".into()),
            Some(StopReason::BudgetReached { limit }) => {
                Some(format!("it reached its limit on {}", json!(limit).as_str().unwrap_or_default()))
            }
            Some(StopReason::RetriesExhausted) => Some(format!("it could not go on ({})", turn.error)),
            Some(StopReason::Refusal) => Some("the model refused".into()),
            _ => None,
        };
        Ending::Worked { answer: turn.answer().to_owned(), stopped }
    }
}
