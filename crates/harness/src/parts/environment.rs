//! Where and when the model is, and the project's own notes.

use reinsman_protocol::Agent;
use serde::{Deserialize, Serialize};

use crate::part::{At, Briefing, Part};

#[derive(Serialize, Deserialize)]
pub(super) struct Environment;

impl Part for Environment {
    fn is_on(&self, agent: &Agent) -> bool {
        agent.harness.environment
    }

    fn briefings(&self, at: At<'_>) -> Vec<Briefing> {
        let (found, now) = (&at.inbox.surroundings, at.now.to_string());
        let (date, directory) =
            (now.split('T').next().unwrap_or_default(), at.host.workdir(&at.state.session));
        let mut text =
            format!("Platform: {}. Date: {date} (UTC). Working directory: {directory}", found.platform);
        if let Some(notes) = &found.project_notes {
            text += &format!("\n\nThe project's AGENTS.md:\n{notes}");
        }
        vec![Briefing { topic: "Your surroundings".into(), text }]
    }
}
