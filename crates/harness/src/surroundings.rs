//! What the parts show of the workspace. It is read afresh each turn, and never logged.

use reinsman_protocol::SkillRef;

use crate::{state::State, transcript};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Surroundings {
    /// Such as `linux x86_64`.
    pub platform: String,
    /// The text of `AGENTS.md`.
    pub project_notes: Option<String>,
    pub skills: Vec<SkillCard>,
    /// The notes in memory that bear on the user's message.
    pub memories: Vec<String>,
}

/// All that the model is told of a skill until it opens it.
#[derive(Clone, Debug, PartialEq)]
pub struct SkillCard {
    pub name: String,
    pub description: String,
    /// Its `SKILL.md`, as the sandbox sees it.
    pub path: String,
    /// Its id, if it is one of the Skills API and not of the workspace.
    pub skill_id: Option<String>,
}

/// The parts of [`Surroundings`] that a session uses.
#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    pub project_notes: bool,
    pub workspace_skills: bool,
    pub stored_skills: Vec<SkillRef>,
    /// The user's message, if memories are to be recalled for it.
    pub memories_for: Option<String>,
}

impl Wanted {
    pub(crate) fn by(state: &State) -> Self {
        let agent = &state.session.agent;
        Self {
            project_notes: agent.with_team().any(|agent| agent.harness.environment),
            workspace_skills: agent.with_team().any(|agent| agent.harness.skills)
                || !state.session.resources.is_empty(),
            stored_skills: agent.with_team().flat_map(|agent| agent.skills.clone()).collect(),
            memories_for: agent.harness.memory.then(|| transcript::latest_request(&state.primary().view)),
        }
    }

    pub(crate) fn is_nothing(&self) -> bool {
        !self.project_notes
            && !self.workspace_skills
            && self.stored_skills.is_empty()
            && self.memories_for.is_none()
    }
}
