//! What a model was shown at one step.

use reinsman_harness::{Effect, Outcome, Task};
use reinsman_protocol::{Event, EventId, Prompt, SessionId};

use super::{Live, Owner};
use crate::{HistoryError, Runtime, history::Result};

impl Runtime {
    /// The model and the prompt of the request that `request` started, built again from the log. The workspace's
    /// notes, skills and memories are not logged, so they are read as they are now.
    pub async fn prompt_at(&self, session: SessionId, request: EventId) -> Result<(String, Prompt)> {
        let start = self.entry(session, request).await?;
        let Event::ModelRequestStart { raw } = start.event else {
            return Err(HistoryError::NotARequest(request));
        };
        let (mut harness, then) = (self.0.fold(session, start.position + 1).await?, start.processed_at);
        if let Effect::Survey(wanted) = harness.effect(&Task::Survey, then) {
            let found =
                Live::new(self.live()?.clone(), Owner::default()).survey(harness.session(), wanted).await;
            harness.complete(Outcome::Surveyed(found), then);
        }
        let prompt = harness.prompt(start.thread_id, then).ok_or(HistoryError::NotARequest(request))?;
        Ok((raw.model, prompt))
    }
}
