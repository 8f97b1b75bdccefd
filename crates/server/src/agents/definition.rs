//! The fields of an agent that a session may override. Each `apply` replaces the fields that are given, and checks
//! that the result can run here.

use reinsman_protocol::{Agent, Effort, EffortConfig, HarnessConfig, ModelConfig, Region, Serving, Speed};
use reinsman_request::{Invalid, List, Omittable, Text, TextOr, requests};

use super::tools::{self, McpServerParams, Tools};
use crate::{App, skills::references::SkillReferenceParams, values::non_empty_text};

pub(super) type ModelParams = TextOr<Text<1, 1024>, ModelConfigParams>;

requests! {
    pub(crate) struct AgentOverrides { model: Omittable<ModelParams>, rest: DefinitionParams }

    /// What can change in the middle of a session.
    pub(crate) struct SessionAgentChange { model: Omittable<ModelParams>, rest: ToolSettings }

    pub(super) struct DefinitionParams {
        system: Omittable<Option<Text<0, 100_000>>>,
        skills: Omittable<Option<List<SkillReferenceParams, 0, 20>>>,
        harness: Omittable<Option<HarnessConfig>>,
        rest: ToolSettings,
    }

    struct ToolSettings {
        tools: Omittable<Option<Tools>>,
        mcp_servers: Omittable<Option<List<McpServerParams, 0, 20>>>,
    }

    pub(super) struct ModelConfigParams {
        id: Text<1, 1024>,
        effort: Omittable<Option<TextOr<Effort, EffortConfig>>>,
        speed: Option<Speed>,
        inference_geo: Option<Region>,
    }
}

impl AgentOverrides {
    pub(super) fn apply(self, app: &App, agent: &mut Agent) -> Result<(), Invalid> {
        set_model(agent, self.model.0);
        self.rest.apply(app, agent)
    }
}

impl SessionAgentChange {
    pub(crate) fn apply(self, app: &App, agent: &mut Agent) -> Result<(), Invalid> {
        set_model(agent, self.model.0);
        self.rest.apply(app, agent)
    }
}

impl DefinitionParams {
    pub(super) fn apply(self, app: &App, agent: &mut Agent) -> Result<(), Invalid> {
        self.system.update(&mut agent.system, non_empty_text);
        self.skills.update(&mut agent.skills, |skills| skills.unwrap_or_default().map(Into::into));
        self.harness.update(&mut agent.harness, Option::unwrap_or_default);
        self.rest.apply(app, agent)
    }
}

impl ToolSettings {
    fn apply(self, app: &App, agent: &mut Agent) -> Result<(), Invalid> {
        if let Some(tools) = self.tools.0 {
            agent.tools = tools.unwrap_or_default().try_map("tools", TryInto::try_into)?;
        }
        self.mcp_servers
            .update(&mut agent.mcp_servers, |servers| servers.unwrap_or_default().map(Into::into));
        tools::check(agent)?;
        app.sessions.check(agent).map_err(|invalid| Invalid::new(&invalid.field, invalid.problem))
    }
}

/// The agent keeps its effort if that is left out and its model stays the same.
pub(super) fn set_model(agent: &mut Agent, model: Option<ModelParams>) {
    let ModelConfigParams { id: Text(id), effort, speed, inference_geo } = match model {
        None => return,
        Some(TextOr::Text(id)) => {
            ModelConfigParams { id, effort: Omittable(None), speed: None, inference_geo: None }
        }
        Some(TextOr::Object(config)) => config,
    };
    let effort = match effort.0 {
        Some(Some(TextOr::Text(level))) => Some(EffortConfig { level }),
        Some(Some(TextOr::Object(config))) => Some(config),
        Some(None) => None,
        None => agent.model.effort.filter(|_| id == agent.model.id),
    };
    agent.model = ModelConfig { id, effort, serving: Serving { speed, inference_geo } };
}
