//! The API's view of what is stored.

use serde::Serialize;
use serde_json::{Value, json};

use crate::{Agent, Builtin, Entry, Event, EventId, Input, SessionId, StopReason, TeamForm, Timestamp};

impl Entry {
    /// This event as the API shows it. Meaningful only if [`Event::is_public`].
    pub fn to_public(&self, session: SessionId) -> Value {
        let mut shown = project(self.id, &self.event, Some(self.processed_at));
        let is_call_or_answer = self.event.as_tool_use().is_some() || self.event.starts_work();
        if is_call_or_answer && self.thread_id != session.primary_thread() {
            shown["session_thread_id"] = json!(self.thread_id);
        }
        shown
    }
}

impl Input {
    pub fn to_public(&self) -> Value {
        // The SDKs refuse an outcome without a time, so it has that of its arrival while it waits.
        let arrival = match &self.event {
            Event::UserDefineOutcome(outcome) => Some(outcome.outcome_id.made_at()),
            _ => None,
        };
        project(self.id, &self.event, arrival)
    }
}

impl Agent {
    /// The API's agent object, without the timestamps and metadata that only a stored agent has.
    pub fn to_public(&self) -> Value {
        let mut shown = to_value(self);
        shown["type"] = json!("agent");
        shown["execution_identity"] = json!({ "type": "service_account" });
        shown["multiagent"] = self.team.as_ref().map_or(Value::Null, |team| {
            team.form.to_public(team.agents.iter().map(Self::to_public).collect(), team.inline_agents)
        });
        if let Value::Object(fields) = &mut shown {
            fields.remove("team");
        }
        let tools = shown["tools"].as_array_mut().into_iter().flatten();
        for toolset in tools.filter(|tool| tool["type"] == "agent_toolset_20260401") {
            for config in toolset["configs"].as_array_mut().into_iter().flatten() {
                config["type"] = config["name"].clone();
                if config["name"] == Builtin::WebFetch.name() && config.get("url_sources").is_none() {
                    config["url_sources"] = Value::Null;
                }
            }
        }
        shown
    }
}

impl TeamForm {
    /// The API's `multiagent`, with these `agents` in it.
    pub fn to_public(self, agents: Vec<Value>, inline_agents: bool) -> Value {
        if self == Self::Coordinator {
            return json!({ "type": "coordinator", "agents": agents });
        }
        let switch = |is_on| json!({ "type": if is_on { "enabled" } else { "disabled" } });
        let subagents = match inline_agents || !agents.is_empty() {
            true => {
                json!({ "type": "enabled", "inline_agents": switch(inline_agents), "predefined_agents": agents })
            }
            false => switch(false),
        };
        json!({ "type": "multiagent_20261001", "subagents": subagents, "advisor": switch(false), "workflows": switch(false) })
    }
}

fn project(id: EventId, event: &Event, processed_at: Option<Timestamp>) -> Value {
    let mut shown = json!({ "id": id, "processed_at": processed_at });
    if let (Value::Object(shown), Value::Object(fields)) = (&mut shown, to_value(event)) {
        shown.extend(fields.into_iter().filter(|(key, _)| key != "raw"));
    }
    match event {
        Event::ModelRequestEnd { raw, .. } if let Some(speed) = raw.speed => {
            shown["model_usage"]["speed"] = json!(speed);
        }
        Event::SessionUsage { usage, .. } => shown["usage"] = usage.to_public(),
        Event::SessionUpdated(update) => {
            if let Some(agent) = &update.agent {
                shown["agent"] = agent.to_public();
            }
            if update.metadata.as_ref().is_some_and(|metadata| metadata.is_empty()) {
                shown.as_object_mut().and_then(|fields| fields.shift_remove("metadata"));
            }
        }
        Event::SessionIdle(stop) | Event::ThreadIdle { stop, .. } => {
            let refusal = json!({ "type": "refusal", "category": null, "explanation": null });
            if let StopReason::Paused { after } = stop.stop_reason {
                shown["stop_reason"] =
                    json!({ "type": "requires_action", "event_ids": [], "paused_after": after });
            }
            shown["stop_details"] =
                if stop.stop_reason == StopReason::Refusal { refusal } else { Value::Null };
        }
        _ => {}
    }
    shown
}

fn to_value(stored: &impl Serialize) -> Value {
    serde_json::to_value(stored).expect("protocol types have only string keys")
}
