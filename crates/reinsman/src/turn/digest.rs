//! Reads a log's entries into the latest turn's answer, and into events for its caller.

use reinsman_protocol::{
    Cost, Entry, Event as Logged, RetryStatus, Said, SessionId, StopReason, Timestamp, Usage, text_of,
};

use crate::{Answer, Call, Error, Event, Result, Stop};

#[derive(Default)]
pub(crate) struct Digest {
    said: Said,
    tokens: Usage,
    cost: Cost,
    last_error: String,
    is_interrupted: bool,
    /// Why the session is idle, if it is.
    pub idle: Option<StopReason>,
}

impl Digest {
    pub(crate) fn read(&mut self, entry: &Entry, session: SessionId) -> Option<Event> {
        let is_primary = entry.thread_id == session.primary_thread();
        if is_primary {
            self.said.read(&entry.event);
        }
        match &entry.event {
            Logged::UserMessage { .. } => *self = Self::default(),
            Logged::UserInterrupt { .. } => {
                self.is_interrupted |= self.idle.as_ref().is_none_or(StopReason::is_pause);
            }
            Logged::SessionRunning => self.idle = None,
            Logged::SessionIdle(stop) => self.idle = Some(stop.stop_reason.clone()),
            Logged::AgentMessage { content } if is_primary => return Some(Event::Message(text_of(content))),
            Logged::ModelRequestEnd { model_usage, raw, .. } => return self.charge(*model_usage, raw.cost),
            Logged::AsideAnswered(aside) => return self.charge(aside.usage, aside.cost),
            Logged::WebUsed(used) => return self.charge(used.usage, used.cost),
            Logged::SessionError { error } => {
                let is_final = error.retry_status == RetryStatus::Exhausted;
                if is_final {
                    self.last_error.clone_from(&error.message);
                }
                // What ends the turn is told once, as its error.
                let ends_turn = is_final && is_primary && error.message.starts_with("model:");
                return (!ends_turn).then(|| Event::Warning(error.message.clone()));
            }
            Logged::ModelSwitched { model } => {
                return Some(Event::Warning(format!("model: going on with {model}")));
            }
            Logged::ThreadRescheduled { retry_at, .. } => {
                return Some(Event::Retrying(retry_at.since(Timestamp::now())));
            }
            Logged::ContextCompacted => return Some(Event::Compacted),
            event if let Some(call) = event.as_tool_use() => {
                return Some(Event::Call(Call::new(entry.id, call, !is_primary)));
            }
            event if let Some((call, output)) = event.as_result() => {
                let (call_id, text) = (call.to_string(), text_of(&output.content));
                return Some(Event::Result { call_id, text, is_error: output.is_error });
            }
            _ => {}
        }
        None
    }

    pub(super) fn answer(&self) -> Result<Answer> {
        let stop = match self.idle {
            Some(StopReason::RetriesExhausted) => return Err(Error::Model(self.last_error.clone())),
            Some(StopReason::BudgetReached { limit }) => Stop::Limit(limit),
            Some(StopReason::Paused { after }) => Stop::Paused(after),
            Some(StopReason::Refusal) => Stop::Refused,
            _ if self.is_interrupted => Stop::Cancelled,
            _ => Stop::Done,
        };
        Ok(Answer {
            text: self.said.answer().to_owned(),
            stop,
            tokens: self.tokens,
            cost: self.cost.dollars(),
        })
    }

    fn charge(&mut self, tokens: Usage, cost: Cost) -> Option<Event> {
        self.tokens += tokens;
        self.cost += cost;
        Some(Event::Usage { tokens: self.tokens, cost: self.cost.dollars() })
    }
}
