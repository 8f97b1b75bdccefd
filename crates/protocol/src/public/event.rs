//! An event as the API shows it: an [`Envelope`], and the logged event without its `raw`. The few kinds that
//! differ in more than that are in [`Reshaped`].

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Budget, Entry, ErrorKind, Event, EventId, Fault, Input, Limit, Metadata, Object, PausePoint, RetryStatus,
    SessionAgent, SessionId, SessionUpdate, SessionUsage, Speed, StopReason, ThreadId, ThreadRef, Timestamp,
    Usage,
};

const PRIVATE_FIELD: &str = "raw";

#[derive(Clone, Debug, Serialize)]
pub struct PublicEvent(Object);

#[derive(Serialize, JsonSchema)]
struct Envelope {
    id: EventId,
    /// Null while the event is queued.
    processed_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    session_thread_id: Option<ThreadId>,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type")]
enum Reshaped {
    #[serde(rename = "span.model_request_end")]
    ModelRequestEnd { model_request_start_id: EventId, is_error: bool, model_usage: RequestUsage },
    #[serde(rename = "session.status_idle")]
    SessionIdle {
        #[serde(flatten)]
        stop: PublicStop,
    },
    #[serde(rename = "session.thread_status_idle")]
    ThreadIdle {
        #[serde(flatten)]
        thread: ThreadRef,
        #[serde(flatten)]
        stop: PublicStop,
    },
    #[serde(rename = "session.error")]
    SessionError { error: PublicError },
    #[serde(rename = "session.usage")]
    SessionUsage { usage: SessionUsage, budget: Option<Budget> },
    #[serde(rename = "session.updated")]
    SessionUpdated {
        #[serde(skip_serializing_if = "Option::is_none")]
        agent: Option<Box<SessionAgent>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        budget: Option<Option<Budget>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        title: Option<Option<String>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        metadata: Option<Metadata>,
    },
}

#[derive(Serialize, JsonSchema)]
struct RequestUsage {
    #[serde(flatten)]
    tokens: Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    speed: Option<Speed>,
}

#[derive(Serialize, JsonSchema)]
struct PublicError {
    #[serde(flatten)]
    kind: ErrorKind,
    /// Begins with the layer that failed.
    message: String,
    retry_status: RetryStatus,
}

#[derive(Serialize, JsonSchema)]
struct PublicStop {
    stop_reason: IdleReason,
    stop_details: Option<StopDetails>,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum IdleReason {
    EndTurn,
    RequiresAction {
        event_ids: Vec<EventId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        paused_after: Option<PausePoint>,
    },
    RetriesExhausted,
    BudgetReached {
        limit: Limit,
    },
    Refusal,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum StopDetails {
    Refusal { category: Option<String>, explanation: Option<String> },
}

impl Entry {
    /// Meaningful only if [`Event::is_public`].
    pub fn to_public(&self, session: SessionId) -> PublicEvent {
        let is_call_or_answer = self.event.as_tool_use().is_some() || self.event.starts_work();
        let names_thread = is_call_or_answer && self.thread_id != session.primary_thread();
        let session_thread_id = names_thread.then_some(self.thread_id);
        PublicEvent::new(
            Envelope { id: self.id, processed_at: Some(self.processed_at), session_thread_id },
            &self.event,
        )
    }
}

impl Input {
    pub fn to_public(&self) -> PublicEvent {
        // The SDKs refuse an outcome without a time, so it has that of its arrival while it waits.
        let processed_at = match &self.event {
            Event::UserDefineOutcome(outcome) => Some(outcome.outcome_id.made_at()),
            _ => None,
        };
        PublicEvent::new(Envelope { id: self.id, processed_at, session_thread_id: None }, &self.event)
    }
}

impl PublicEvent {
    fn new(envelope: Envelope, event: &Event) -> Self {
        let content = Reshaped::of(event).map_or_else(|| json!(event), |reshaped| json!(reshaped));
        let mut fields = Object::new();
        for layer in [json!(envelope), content] {
            if let Value::Object(layer) = layer {
                fields.extend(layer);
            }
        }
        fields.shift_remove(PRIVATE_FIELD);
        Self(fields)
    }
}

impl From<PublicEvent> for Value {
    fn from(event: PublicEvent) -> Self {
        Self::Object(event.0)
    }
}

impl Reshaped {
    fn of(event: &Event) -> Option<Self> {
        Some(match event {
            &Event::ModelRequestEnd { model_request_start_id, is_error, model_usage, ref raw } => {
                let model_usage = RequestUsage { tokens: model_usage, speed: raw.speed };
                Self::ModelRequestEnd { model_request_start_id, is_error, model_usage }
            }
            Event::SessionIdle(stop) => Self::SessionIdle { stop: PublicStop::of(&stop.stop_reason) },
            Event::ThreadIdle { thread, stop } => {
                Self::ThreadIdle { thread: thread.clone(), stop: PublicStop::of(&stop.stop_reason) }
            }
            Event::SessionError { error } => {
                let Fault { kind, message, .. } = error.fault.clone();
                Self::SessionError { error: PublicError { kind, message, retry_status: error.retry_status } }
            }
            Event::SessionUsage { usage, budget } => {
                Self::SessionUsage { usage: usage.to_public(), budget: *budget }
            }
            Event::SessionUpdated(update) => {
                let SessionUpdate { agent, budget, title, metadata } = &**update;
                Self::SessionUpdated {
                    agent: agent.as_ref().map(|agent| Box::new(agent.to_public())),
                    budget: *budget,
                    title: title.clone(),
                    metadata: metadata.clone().filter(|metadata| !metadata.is_empty()),
                }
            }
            _ => return None,
        })
    }
}

impl PublicStop {
    fn of(reason: &StopReason) -> Self {
        let stop_reason = match reason.clone() {
            StopReason::EndTurn => IdleReason::EndTurn,
            StopReason::RequiresAction { event_ids } => {
                IdleReason::RequiresAction { event_ids, paused_after: None }
            }
            StopReason::Paused { after } => {
                IdleReason::RequiresAction { event_ids: Vec::new(), paused_after: Some(after) }
            }
            StopReason::RetriesExhausted => IdleReason::RetriesExhausted,
            StopReason::BudgetReached { limit } => IdleReason::BudgetReached { limit },
            StopReason::Refusal => IdleReason::Refusal,
        };
        let refusal = StopDetails::Refusal { category: None, explanation: None };
        Self { stop_reason, stop_details: (*reason == StopReason::Refusal).then_some(refusal) }
    }
}

/// The schema of each public kind is put together as [`PublicEvent::new`] puts its events together.
impl JsonSchema for PublicEvent {
    fn schema_name() -> Cow<'static, str> {
        "Event".into()
    }

    fn json_schema(types: &mut SchemaGenerator) -> Schema {
        let envelope = Envelope::json_schema(types).to_value();
        let unions = [Reshaped::json_schema(types).to_value(), Event::json_schema(types).to_value()];
        let variants = unions.iter().filter_map(|union| union["oneOf"].as_array()).flatten();
        let schemas = Event::KINDS.iter().filter(|(_, is_public)| *is_public).map(|(kind, _)| {
            let variant = variants.clone().find(|variant| variant["properties"]["type"]["const"] == *kind);
            let variant = variant.expect("each kind is a variant");
            // A variant that wraps a struct refers to it by name.
            let name = variant["$ref"].as_str().and_then(|path| path.rsplit('/').next());
            let wrapped = name.and_then(|name| types.definitions().get(name)).unwrap_or(&Value::Null);
            merged_schema(kind, [&envelope, variant, wrapped])
        });
        json_schema!({ "oneOf": Vec::from_iter(schemas) })
    }
}

fn merged_schema(title: &str, layers: [&Value; 3]) -> Value {
    let mut fields = Object::new();
    let mut required = Vec::new();
    for layer in layers {
        fields.extend(layer["properties"].as_object().cloned().unwrap_or_default());
        required.extend(layer["required"].as_array().cloned().unwrap_or_default());
    }
    fields.shift_remove(PRIVATE_FIELD);
    let required = Vec::from_iter(fields.keys().filter(|name| required.contains(&json!(name))));
    json!({ "title": title, "type": "object", "properties": fields, "required": required })
}
