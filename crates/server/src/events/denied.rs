//! A client may answer a custom call without looking at its permission. If that was a denial, the answer
//! is taken and has no effect.

use reinsman_protocol::{Event, Input, Permission};
use reinsman_store::StoredSession;

use crate::{App, http::Result};

/// The inputs that do not answer a denied call.
pub(super) async fn without_answers(
    app: &App,
    stored: &StoredSession,
    inputs: Vec<Input>,
) -> Result<Vec<Input>> {
    let store = app.store();
    let session = stored.session.id;
    let mut kept = Vec::new();
    for input in inputs {
        if let Event::UserCustomToolResult { custom_tool_use_id: call, .. } = input.event
            && let Some(position) = store.position_of(session, call).await?
            && let [entry] = &store.slice(session, position, position + 1).await?[..]
            && let Event::AgentCustomToolUse(call) = &entry.event
            && call.evaluated_permission == Permission::Deny
        {
            continue;
        }
        kept.push(input);
    }
    Ok(kept)
}
