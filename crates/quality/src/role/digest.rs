//! What a role's log says about how far it has come.

use std::collections::HashMap;

use reinsman_protocol::{
    Awaited, Entry, Event, EventId, Object, Permission, RetryStatus, StopReason, ToolOutput, ToolUse,
};

#[derive(Default)]
pub(super) struct Digest {
    pub length: u64,
    pub has_begun: bool,
    /// Why the session is idle, if it is.
    pub stop: Option<StopReason>,
    /// Whether the latest turn was cut short by an interrupt.
    pub is_interrupted: bool,
    /// The turns that the model ended by itself.
    pub endings: usize,
    /// The inputs to the role's one custom tool.
    pub submitted: Vec<Object>,
    /// The calls that wait for us.
    pub calls: HashMap<EventId, ToolUse>,
    pub error: String,
}

impl Digest {
    pub(super) fn read(&mut self, entry: &Entry) {
        self.length = entry.position + 1;
        match &entry.event {
            Event::UserMessage { .. } => {
                (self.has_begun, self.is_interrupted, self.stop) = (true, false, None)
            }
            Event::UserInterrupt { .. } => {
                self.is_interrupted |= self.stop.as_ref().is_none_or(StopReason::is_pause)
            }
            Event::SessionRunning => self.stop = None,
            Event::SessionIdle(idle) => {
                let is_ending = matches!(idle.stop_reason, StopReason::EndTurn | StopReason::Refusal);
                self.endings += usize::from(is_ending && self.has_begun && !self.is_interrupted);
                self.stop = Some(idle.stop_reason.clone());
            }
            Event::SessionError { error } if error.retry_status == RetryStatus::Exhausted => {
                self.error.clone_from(&error.message);
            }
            Event::AgentCustomToolUse(call) if call.evaluated_permission != Permission::Deny => {
                self.submitted.push(call.input.clone());
                self.calls.insert(entry.id, call.clone());
            }
            event
                if let Some(call) = event.as_tool_use()
                    && call.evaluated_permission == Permission::Ask =>
            {
                self.calls.insert(entry.id, call.clone());
            }
            event if let Some((call, _)) = event.as_result() => drop(self.calls.remove(&call)),
            _ => {}
        }
    }

    /// The event that answers a call, if it waits for its result and nothing else.
    pub(super) fn result_of(
        &self,
        awaited: &Awaited,
        reply: impl Fn(&Object) -> ToolOutput,
    ) -> Option<Event> {
        let call = self.calls.get(&awaited.call).filter(|_| !awaited.confirmation)?;
        Some(Event::UserCustomToolResult { custom_tool_use_id: awaited.call, output: reply(&call.input) })
    }
}
