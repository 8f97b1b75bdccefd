//! What a model was shown at one step, in no provider's dialect.

use axum::{Json, extract::State};
use reinsman_protocol::{Body, CallResult, Part, SessionId};
use serde_json::{Value, json};

use crate::{
    App,
    http::{Error, Id, Query, Reply},
    sessions,
};

pub(super) async fn prompt(State(app): State<App>, Id(id): Id<SessionId>, mut query: Query) -> Reply {
    let event = query.take("event_id")?;
    let event = query.finish().and(event.ok_or_else(|| Error::invalid("event_id", "is required")))?;
    sessions::find(&app, id).await?;
    let (model, prompt) = app.runtime.prompt_at(id, event).await?;
    Ok(Json(json!({
        "model": model,
        "effort": prompt.effort,
        "system": prompt.system,
        "tools": prompt.tools,
        "messages": Vec::from_iter(prompt.messages.iter().map(|it| message(&it.body))),
        "reminder": prompt.reminder,
    })))
}

fn message(body: &Body) -> Value {
    let (role, content) = match body {
        Body::User(blocks) => ("user", json!(blocks)),
        Body::Assistant(parts) => ("assistant", parts.iter().filter_map(part).collect()),
        Body::Results(results) => ("user", results.iter().map(result).collect()),
    };
    json!({ "role": role, "content": content })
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
