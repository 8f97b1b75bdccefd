//! An agent as the API shows it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Access, AdvisorEntry, Agent, AgentId, Builtin, BuiltinConfig, CustomTool, HarnessConfig, McpServer,
    McpToolset, ModelConfig, RosterEntry, SkillRef, TeamAdvisor, TeamForm, Tool, UrlSources,
};

/// An agent as a session has it, with its team written out.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct SessionAgent {
    #[schemars(extend("const" = "agent"))]
    r#type: &'static str,
    id: AgentId,
    version: u32,
    #[serde(flatten)]
    definition: AgentDefinition,
    multiagent: Option<Multiagent<SessionAgent>>,
}

/// The fields that an agent has wherever it is shown.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct AgentDefinition {
    name: String,
    description: Option<String>,
    model: ModelConfig,
    system: Option<String>,
    tools: Vec<AgentTool>,
    mcp_servers: Vec<McpServer>,
    skills: Vec<SkillRef>,
    execution_identity: ExecutionIdentity,
    harness: HarnessConfig,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ExecutionIdentity {
    ServiceAccount,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum AgentTool {
    #[serde(rename = "agent_toolset_20260401")]
    Builtin {
        default_config: Access,
        configs: Vec<BuiltinTool>,
    },
    McpToolset(McpToolset),
    Custom(CustomTool),
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
struct BuiltinTool {
    r#type: Builtin,
    #[serde(flatten)]
    config: BuiltinConfig,
    /// `web_fetch` has it even when it is null.
    #[serde(skip_serializing_if = "Option::is_none")]
    url_sources: Option<Option<Box<UrlSources>>>,
}

/// A team, in the form in which it was given.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schemars(rename = "{A}Multiagent")]
pub enum Multiagent<A> {
    Coordinator {
        agents: Vec<RosterEntry<A>>,
    },
    #[serde(rename = "multiagent_20261001")]
    Features {
        subagents: TeamSubagents<A>,
        advisor: TeamAdvisor,
        workflows: TeamSubagents<A>,
    },
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schemars(rename = "{A}Subagents")]
pub enum TeamSubagents<A> {
    Enabled { inline_agents: Switch, predefined_agents: Vec<A> },
    Disabled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Switch {
    Enabled,
    #[default]
    Disabled,
}

impl Agent {
    pub fn to_public(&self) -> SessionAgent {
        let multiagent = self.team.as_ref().map(|team| {
            let shown = |agents: &[Self]| agents.iter().map(Self::to_public).collect();
            let workflows = team.workflows.as_ref().map_or(TeamSubagents::Disabled, |workflows| {
                TeamSubagents::new(shown(&workflows.agents), workflows.inline_agents)
            });
            Multiagent::new(team.form, shown(&team.agents), team.inline_agents, workflows)
                .with_advisor(self.harness.advisor.clone())
        });
        let definition = self.public_definition();
        SessionAgent { r#type: "agent", id: self.id, version: self.version, definition, multiagent }
    }

    pub fn public_definition(&self) -> AgentDefinition {
        // Each field is named, so that a new one does not compile until it is shown or left out.
        let Self {
            name,
            description,
            model,
            system,
            tools,
            mcp_servers,
            skills,
            harness,
            writable_directories: _,
            id: _,
            version: _,
            team: _,
        } = self.clone();
        let tools = tools.into_iter().map(AgentTool::from).collect();
        let execution_identity = ExecutionIdentity::ServiceAccount;
        AgentDefinition {
            name,
            description,
            model,
            system,
            tools,
            mcp_servers,
            skills,
            execution_identity,
            harness,
        }
    }
}

impl From<Tool> for AgentTool {
    fn from(tool: Tool) -> Self {
        let builtin = |mut config: BuiltinConfig| {
            let url_sources = (config.name == Builtin::WebFetch).then(|| config.web.url_sources.take());
            BuiltinTool { r#type: config.name, config, url_sources }
        };
        match tool {
            Tool::Builtin(toolset) => Self::Builtin {
                default_config: toolset.default_config,
                configs: toolset.configs.into_iter().map(builtin).collect(),
            },
            Tool::Mcp(toolset) => Self::McpToolset(toolset),
            Tool::Custom(tool) => Self::Custom(tool),
        }
    }
}

impl<A> Multiagent<A> {
    pub fn new(form: TeamForm, agents: Vec<A>, inline_agents: bool, workflows: TeamSubagents<A>) -> Self {
        if form == TeamForm::Coordinator {
            return Self::Coordinator { agents: agents.into_iter().map(RosterEntry::Member).collect() };
        }
        let subagents = TeamSubagents::new(agents, inline_agents);
        Self::Features { subagents, advisor: TeamAdvisor::Disabled, workflows }
    }

    #[must_use]
    pub fn with_advisor(mut self, model: Option<String>) -> Self {
        let Some(model) = model else { return self };
        match &mut self {
            Self::Coordinator { agents } => agents.push(RosterEntry::Other(AdvisorEntry::Advisor { model })),
            Self::Features { advisor, .. } => *advisor = TeamAdvisor::Enabled { model },
        }
        self
    }
}

impl<A> TeamSubagents<A> {
    pub fn new(agents: Vec<A>, inline_agents: bool) -> Self {
        if !inline_agents && agents.is_empty() {
            return Self::Disabled;
        }
        let inline_agents = if inline_agents { Switch::Enabled } else { Switch::Disabled };
        Self::Enabled { inline_agents, predefined_agents: agents }
    }
}
