//! The events that a client reads.

use std::borrow::Cow;

use reinsman_protocol::{
    self as protocol, Entry, EventId, Limit, PausePoint, Speed, ThreadId, Timestamp, Usage,
};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::{Listing, SessionAgent, SessionUsage, TextBlock, typed};

requests! {
    pub(crate) struct EventListing {
        #[schemars(rename = "types[]")]
        types: Option<Vec<String>>,
        #[schemars(flatten)]
        listing: Listing<1000>,
    }

    pub(crate) struct StreamQuery {
        #[schemars(rename = "event_deltas[]")]
        event_deltas: Option<Vec<PreviewedType>>,
    }

    enum PreviewedType {
        #[schemars(rename = "agent.message")]
        Message,
        #[schemars(rename = "agent.thinking")]
        Thinking,
    }

    pub(crate) struct LogQuery {
        from: Option<u64>,
        /// Excluded.
        to: Option<u64>,
    }
}

replies! {
    pub(crate) struct SentEvents { data: Vec<Event> }

    pub(crate) struct SentCommands { data: Vec<SentCommand> }

    #[schemars(tag = "type")]
    enum SentCommand {
        #[schemars(rename = "user.compact")]
        Compact { #[schemars(flatten)] envelope: Envelope },
        #[schemars(rename = "user.resume")]
        Resume { #[schemars(flatten)] envelope: Envelope },
    }

    pub(crate) struct LogPage { data: Vec<Entry>, next_from: Option<u64> }

    /// The data of one `message` frame.
    #[schemars(untagged)]
    pub(crate) enum StreamedEvent { Stored(Event), Passing(PassingEvent) }

    #[schemars(tag = "type")]
    pub(crate) enum PassingEvent {
        EventStart { event: PreviewedEvent },
        EventDelta { event_id: EventId, delta: ContentDelta },
        #[schemars(rename = "session.deleted")]
        SessionDeleted { id: EventId, processed_at: Timestamp },
    }

    pub(crate) struct PreviewedEvent { r#type: PreviewedType, id: EventId }

    #[schemars(transform = typed("content_delta"))]
    pub(crate) struct ContentDelta { index: u32, content: TextBlock }

    /// What the projection adds to every logged event.
    struct Envelope { id: EventId, processed_at: Option<Timestamp>, session_thread_id: Option<ThreadId> }

    struct ShownUsage { usage: SessionUsage }

    struct ShownRequestEnd { model_usage: RequestUsage }

    struct RequestUsage { #[schemars(flatten)] tokens: Usage, speed: Option<Speed> }

    struct ShownUpdate { agent: Option<SessionAgent> }

    struct ShownStop { stop_reason: IdleReason, stop_details: Option<StopDetails> }

    #[schemars(tag = "type")]
    enum IdleReason {
        EndTurn,
        RequiresAction { event_ids: Vec<EventId>, paused_after: Option<PausePoint> },
        RetriesExhausted,
        BudgetReached { limit: Limit },
        Refusal,
    }

    #[schemars(transform = typed("refusal"))]
    struct StopDetails { category: Option<String>, explanation: Option<String> }
}

/// The public kinds of [`protocol::Event`], as [`Entry::to_public`] shows them.
pub(crate) struct Event;

impl JsonSchema for Event {
    fn schema_name() -> Cow<'static, str> {
        "Event".into()
    }

    fn json_schema(types: &mut SchemaGenerator) -> Schema {
        let logged = protocol::Event::json_schema(types).to_value();
        let kinds = logged["oneOf"].as_array().into_iter().flatten().zip(protocol::Event::KINDS);
        let public = kinds.filter(|(_, (_, is_public))| *is_public);
        let shown = Vec::from_iter(public.map(|(logged, (kind, _))| project(kind, logged, types)));
        json_schema!({ "oneOf": shown })
    }
}

fn project(kind: &str, logged: &Value, types: &mut SchemaGenerator) -> Value {
    let name = logged["$ref"].as_str().and_then(|path| path.rsplit('/').next());
    let named = name.and_then(|name| types.definitions().get(name)).cloned().unwrap_or_default();
    let replaced = match kind {
        "span.model_request_end" => ShownRequestEnd::json_schema(types),
        "session.usage" => ShownUsage::json_schema(types),
        "session.updated" => ShownUpdate::json_schema(types),
        "session.status_idle" | "session.thread_status_idle" => ShownStop::json_schema(types),
        _ => Schema::default(),
    };
    let (mut fields, mut required) = (protocol::Object::new(), Vec::new());
    for layer in [Envelope::json_schema(types).as_value(), logged, &named, replaced.as_value()] {
        fields.extend(layer["properties"].as_object().cloned().unwrap_or_default());
        required.extend(layer["required"].as_array().cloned().unwrap_or_default());
    }
    fields.shift_remove("raw");
    let required = Vec::from_iter(fields.keys().filter(|name| required.contains(&json!(name))));
    json!({ "title": kind, "type": "object", "properties": fields, "required": required })
}
