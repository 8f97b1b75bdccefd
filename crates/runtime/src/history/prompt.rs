//! What a model was shown at one step.

use reinsman_protocol::{Event, EventId, Prompt, SessionId};

use super::Result;
use crate::{HistoryError, Runtime};

pub struct PastRequest {
    pub model: String,
    pub prompt: Prompt,
    /// Whether the log has all that the model was shown.
    pub is_exact: bool,
}

impl Runtime {
    /// The request that `request` started, built again from the log.
    pub async fn prompt_at(&self, session: SessionId, request: EventId) -> Result<PastRequest> {
        let start = self.entry(session, request).await?;
        let Event::ModelRequestStart { raw } = start.event else {
            return Err(HistoryError::NotARequest(request));
        };
        let harness = self.0.fold(session, start.position + 1).await?;
        let (prompt, is_exact) = harness.prompt(start.thread_id).ok_or(HistoryError::NotARequest(request))?;
        Ok(PastRequest { model: raw.model, prompt, is_exact })
    }
}
