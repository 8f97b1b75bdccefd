//! What a turn's caller is told of an entry in the log.

use reinsman_protocol::{
    Charge, Entry, Event as Logged, HookEvent, Layer, RetryStatus, SessionId, Timestamp, text_of,
};

use crate::{Call, Event};

/// `used` is the sum so far, with this entry's share.
pub(crate) fn event_of(entry: &Entry, session: SessionId, used: Charge) -> Option<Event> {
    let is_primary = entry.thread_id == session.primary_thread();
    Some(match &entry.event {
        Logged::AgentMessage { content } if is_primary => Event::Message(text_of(content)),
        Logged::SessionError { error } => {
            // What ends the turn is told once, as its error.
            let is_final = error.retry_status == RetryStatus::Exhausted;
            if is_final && is_primary && error.fault.layer == Layer::Model {
                return None;
            }
            Event::Warning(error.fault.message.clone())
        }
        Logged::HookEnded(end) if end.event == HookEvent::Stop && end.decision.is_some() => {
            Event::Warning("a Stop hook sent the agent back to work".into())
        }
        Logged::ModelSwitched { model } => Event::Warning(format!("model: going on with {model}")),
        Logged::ThreadRescheduled { retry_at, .. } => Event::Retrying(retry_at.since(Timestamp::now())),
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
