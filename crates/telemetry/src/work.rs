//! A piece of work that has ended: one span, and one observation for the metrics.

use reinsman_protocol::{
    Block, Cost, EventId, Finish, ModelErrorKind, Object, StopReason, ThreadId, Timestamp, Usage,
};
use serde_json::{Value, json};

pub(crate) struct Work {
    /// The bits of the id of the event that began it.
    pub id: u128,
    pub parent: Option<u128>,
    pub thread: ThreadId,
    pub start: Timestamp,
    pub end: Timestamp,
    /// One word from a fixed set.
    pub error: Option<&'static str>,
    pub what: What,
}

pub(crate) enum What {
    Turn(Turn),
    Chat(Chat),
    Tool(Tool),
}

/// One thread's run, from when it starts until it is idle.
#[derive(Default)]
pub(crate) struct Turn {
    pub agent: String,
    pub stop: &'static str,
    pub is_subagent: bool,
    pub input: Contents,
    pub output: Contents,
}

#[derive(Default)]
pub(crate) struct Chat {
    pub model: String,
    /// What side work was for.
    pub purpose: Option<&'static str>,
    pub usage: Usage,
    pub cost: Cost,
    pub finish: Option<Finish>,
    pub has_calls: bool,
    pub response_id: Option<String>,
    pub output: Contents,
}

pub(crate) struct Tool {
    pub call: EventId,
    /// `None` if the call was announced before a pause or a crash.
    pub name: Option<String>,
    /// Its label in the metrics.
    pub class: String,
    /// The session went idle before the call had a result.
    pub is_waiting: bool,
    pub arguments: Option<String>,
    pub result: Option<String>,
}

/// The parts of a message in the conventions' form, up to a fixed size.
#[derive(Clone, Default)]
pub(crate) struct Contents {
    parts: Vec<Value>,
    bytes: usize,
}

const MAX_CONTENT_BYTES: usize = 16 * 1024;

impl Contents {
    pub(crate) fn add_text(&mut self, content: &[Block]) {
        for text in content.iter().filter_map(Block::as_text) {
            let text = clipped(text);
            self.add(text.len(), || json!({ "type": "text", "content": text }));
        }
    }

    pub(crate) fn add_call(&mut self, id: EventId, name: &str, input: &Object) {
        let size = json!(input).to_string().len();
        let arguments = (size <= MAX_CONTENT_BYTES).then_some(input);
        self.add(size, || json!({ "type": "tool_call", "id": id, "name": name, "arguments": arguments }));
    }

    fn add(&mut self, size: usize, part: impl FnOnce() -> Value) {
        const FRAME_BYTES: usize = 32;
        if self.bytes < MAX_CONTENT_BYTES {
            self.bytes += size + FRAME_BYTES;
            self.parts.push(part());
        }
    }

    pub(crate) fn into_messages(self, role: &str) -> Option<String> {
        (!self.parts.is_empty()).then(|| json!([{ "role": role, "parts": self.parts }]).to_string())
    }
}

pub(crate) fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_CONTENT_BYTES)]
}

pub(crate) fn stop_name(reason: &StopReason) -> &'static str {
    match reason {
        StopReason::EndTurn => "end_turn",
        StopReason::RequiresAction { .. } | StopReason::Paused { .. } => "requires_action",
        StopReason::RetriesExhausted => "retries_exhausted",
        StopReason::BudgetReached { .. } => "budget_reached",
        StopReason::Refusal => "refusal",
        _ => "other",
    }
}

pub(crate) fn failure_name(kind: ModelErrorKind) -> &'static str {
    match kind {
        ModelErrorKind::RateLimited => "rate_limited",
        ModelErrorKind::Overloaded => "overloaded",
        ModelErrorKind::Transient => "transient",
        ModelErrorKind::TooLong { .. } => "too_long",
        ModelErrorKind::MediaRejected => "media_rejected",
        ModelErrorKind::Billing => "billing",
        ModelErrorKind::MalformedCall => "malformed_call",
        ModelErrorKind::Rejected | ModelErrorKind::Invalid | ModelErrorKind::ReasoningRejected => "rejected",
        _ => "other",
    }
}
