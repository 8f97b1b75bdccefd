//! What a turn's caller is told of an entry in the log.

use reinsman_protocol::{
    Charge, Entry, Event as Logged, HookEvent, RetryStatus, SessionId, StopReason, Timestamp, text_of,
};

use crate::{Call, Event};

/// Tells of a turn's entries in order. The error that ends it is left out, since the turn fails with that.
#[derive(Default)]
pub(crate) struct Narrator {
    /// An error that is not tried again. Only the next entry shows whether the turn ends with it.
    held: Option<Event>,
    has_ended_turn: bool,
}

impl Narrator {
    pub(crate) fn read(&mut self, entry: &Entry, session: SessionId, used: Charge) -> Vec<Event> {
        let is_primary = entry.thread_id == session.primary_thread();
        let event = event_of(entry, session, used);
        match &entry.event {
            Logged::SessionError { error } if error.retry_status == RetryStatus::Exhausted => {
                self.has_ended_turn = false;
                return Vec::from_iter(std::mem::replace(&mut self.held, event));
            }
            Logged::TurnAbandoned => self.has_ended_turn = true,
            Logged::ThreadIdle { stop, .. } if is_primary => {
                self.has_ended_turn |= stop.stop_reason == StopReason::RetriesExhausted;
            }
            // A message that waited has started the work again.
            Logged::ThreadRunning(_) if is_primary => self.has_ended_turn = false,
            _ => {}
        }
        self.held.take_if(|_| !self.has_ended_turn).into_iter().chain(event).collect()
    }
}

/// `used` is the sum so far, with this entry's share.
pub(crate) fn event_of(entry: &Entry, session: SessionId, used: Charge) -> Option<Event> {
    let is_primary = entry.thread_id == session.primary_thread();
    Some(match &entry.event {
        Logged::AgentMessage { content } if is_primary => Event::Message(text_of(content)),
        Logged::SessionError { error } => Event::Warning(error.fault.message.clone()),
        Logged::HookEnded(end) if end.event == HookEvent::Stop && end.decision.is_some() => {
            Event::Warning("a Stop hook sent the agent back to work".into())
        }
        Logged::ModelSwitched { model } => Event::Warning(format!("model: going on with {model}")),
        Logged::ThreadRescheduled { retry_at, .. } => Event::Retrying(retry_at.since(Timestamp::now())),
        Logged::WorkflowFailed { error, .. } => Event::Warning(format!("workflow: {}", error.message)),
        Logged::PhaseStarted { raw: name, .. } => Event::Phase(name.clone()),
        Logged::ContextCompacted => Event::Compacted,
        Logged::MemorySaved { notes } if !notes.is_empty() => Event::Remembered(notes.clone()),
        event if event.charge().is_some() => Event::Usage { tokens: used.tokens, cost: used.cost.dollars() },
        event if let Some(call) = event.as_tool_use() => Event::Call(Call::new(entry.id, call, !is_primary)),
        event if let Some((call, output)) = event.as_result() => Event::Result {
            call_id: call.to_string(),
            text: text_of(&output.content),
            is_error: output.is_error,
        },
        _ => return None,
    })
}
