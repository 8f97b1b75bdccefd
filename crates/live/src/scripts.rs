//! Takes a script's step, with its earlier ones from the log if its engine was lost.

use reinsman_harness::TaskResult;
use reinsman_protocol::{Event, EventId, ScriptJob, ScriptStep};
use reinsman_store::Result;

use crate::performer::SessionPerformer;

const PAGE: usize = 256;

impl SessionPerformer {
    /// A store that fails is waited for, since the script could not go on without it anyway.
    pub(super) async fn step_script(&self, job: ScriptJob) -> TaskResult {
        loop {
            match self.scripts.step(job.clone(), self.logged_steps(job.script, job.since)).await {
                Ok(step) => return TaskResult::Stepped(step),
                Err(error) => tracing::warn!("a script of {} is held up: {error}", self.lease.session),
            }
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
    }

    async fn logged_steps(&self, script: EventId, since: u64) -> Result<Vec<ScriptStep>> {
        let store = &self.live.services.store;
        let mut steps = Vec::new();
        let mut next = Some(since);
        while let Some(from) = next {
            let page = store.entries_of_kinds(self.lease.session, &["script.stepped"], from, PAGE).await?;
            next = page.get(PAGE - 1).map(|last| last.position + 1);
            steps.extend(page.into_iter().filter_map(|entry| match entry.event {
                Event::ScriptStepped(step) if step.script == script => Some(*step),
                _ => None,
            }));
        }
        Ok(steps)
    }
}
