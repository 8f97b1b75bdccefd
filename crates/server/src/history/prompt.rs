//! What a model was shown at one step, in no provider's dialect.

use std::sync::Arc;

use axum::{Json, extract::State};
use reinsman_protocol::{Body, CallResult, Message, Notice, Part, SessionId, text_of};
use serde_json::{Value, json};

use crate::{
    App,
    http::{Error, Id, Query, Reply},
    sessions,
};

pub(super) async fn prompt(State(app): State<App>, Id(id): Id<SessionId>, mut query: Query) -> Reply {
    let event = query.take("event_id")?;
    let event = query.finish().and(event.ok_or_else(|| Error::invalid("event_id", "is required")))?;
    let (session, _) = sessions::open(&app, id).await?;
    let past = reinsman_history::prompt_at(&session, event).await?;
    Ok(Json(json!({
        "model": past.model,
        "effort": past.prompt.effort,
        "system": past.prompt.system,
        "tools": past.prompt.tools,
        "messages": Vec::from_iter(past.prompt.messages.iter().map(|it| message(it))),
        "reminder": reminder(&past.prompt.messages),
        "is_exact": past.is_exact,
    })))
}

/// What the harness has added since the last reply.
fn reminder(messages: &[Arc<Message>]) -> Option<String> {
    let last_reply = messages.iter().rposition(|message| matches!(message.body, Body::Assistant(_)));
    let texts = messages[last_reply.unwrap_or(0)..].iter().filter_map(|message| match &message.body {
        Body::User(blocks) if message.notice.is_some() => Some(text_of(blocks)),
        _ => None,
    });
    texts.reduce(|earlier, later| format!("{earlier}\n\n{later}"))
}

fn message(message: &Message) -> Value {
    let (role, content) = match &message.body {
        Body::User(blocks) => ("user", json!(blocks)),
        Body::Assistant(parts) => ("assistant", parts.iter().filter_map(part).collect()),
        Body::Results(results) => ("user", results.iter().map(result).collect()),
    };
    let mut shown = json!({ "role": role, "content": content, "from_harness": message.notice.is_some() });
    if let Some(Notice::Tools(tools)) = &message.notice {
        shown["added_tools"] = json!(tools);
    }
    shown
}

fn part(part: &Part) -> Option<Value> {
    Some(match part {
        Part::Text(text) => json!({ "type": "text", "text": text }),
        Part::Thinking(thinking) => json!({ "type": "thinking", "thinking": thinking.text }),
        Part::Call(call) => {
            json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": call.input })
        }
        _ => return None,
    })
}

fn result(CallResult { call_id, output, .. }: &CallResult) -> Value {
    json!({ "type": "tool_result", "tool_use_id": call_id, "content": output.content, "is_error": output.is_error })
}
