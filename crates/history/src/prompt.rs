//! What a model was shown at one step.

use reinsman_protocol::{Event, EventId, Prompt};
use reinsman_runtime::SessionHandle;

use crate::{HistoryError, Result, entry};

pub struct PastRequest {
    pub model: String,
    pub prompt: Prompt,
    /// Whether the log has all that the model was shown.
    pub is_exact: bool,
}

/// The request that `request` started, built again from the log.
pub async fn prompt_at(session: &SessionHandle, request: EventId) -> Result<PastRequest> {
    let start = entry(session, request).await?;
    let Event::ModelRequestStart { raw } = start.event else {
        return Err(HistoryError::NotARequest(request));
    };
    let harness = session.fold(start.position + 1).await?;
    let (prompt, is_exact) = harness.prompt(start.thread_id).ok_or(HistoryError::NotARequest(request))?;
    Ok(PastRequest { model: raw.model, prompt, is_exact })
}

/// What the main thread's model would be shown if it were asked just after `event`, with nothing new to read.
pub async fn prompt_after(session: &SessionHandle, event: EventId) -> Result<PastRequest> {
    let harness = session.fold(entry(session, event).await?.position + 1).await?;
    let (prompt, is_exact) =
        harness.prompt(session.id().primary_thread()).expect("the main thread never ends");
    Ok(PastRequest { model: harness.session().agent.model.id.clone(), prompt, is_exact })
}
