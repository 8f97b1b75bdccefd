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
