//! Skills by name and description. The model opens one by reading its file.

use reinsman_protocol::Agent;
use serde::{Deserialize, Serialize};

use crate::{
    SkillCard,
    part::{At, Briefing, Part},
};

#[derive(Serialize, Deserialize)]
pub(super) struct Skills;

impl Part for Skills {
    // Which skills there are to show depends on the session's repositories too.
    fn is_on(&self, _: &Agent) -> bool {
        true
    }

    fn instructions(&self, at: At<'_>) -> Option<Briefing> {
        let agent = &at.thread.agent;
        let is_ours = |card: &&SkillCard| match &card.skill_id {
            Some(id) => agent.skills.iter().any(|skill| skill.skill_id == *id),
            None => agent.harness.skills || !at.state.session.resources.is_empty(),
        };
        let cards = at.inbox.surroundings.skills.iter().filter(is_ours);
        let lines = Vec::from_iter(
            cards.map(|card| format!("- {} ({}): {}", card.name, card.path, card.description)),
        );
        let intro =
            "Skills are instructions for particular jobs. When one fits the task, read its file first.";
        (!lines.is_empty())
            .then(|| Briefing { topic: "Your skills".into(), text: format!("{intro}\n{}", lines.join("\n")) })
    }
}
