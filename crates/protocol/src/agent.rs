//! An agent's definition, with every default resolved, as the API shows it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{AgentId, Builtin, HarnessConfig, Object, UrlSources};

/// One version of an agent. A session keeps the one it began with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "LoggedAgent")]
pub struct Agent {
    pub id: AgentId,
    pub version: u32,
    pub name: String,
    pub description: Option<String>,
    pub model: ModelConfig,
    pub system: Option<String>,
    pub tools: Vec<Tool>,
    pub mcp_servers: Vec<McpServer>,
    #[serde(default)]
    pub skills: Vec<SkillRef>,
    #[serde(default)]
    pub team: Option<Team>,
    pub harness: HarnessConfig,
    /// The user's other directories that it has ever been let change, which undo must cover. This grants nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writable_directories: Vec<String>,
}

impl Agent {
    /// An agent with the built-in tools and nothing else.
    pub fn new(name: impl Into<String>, model: impl Into<String>) -> Self {
        Self {
            id: AgentId::random(),
            version: 1,
            name: name.into(),
            description: None,
            model: ModelConfig { id: model.into(), effort: None, serving: Serving::default() },
            system: None,
            tools: vec![Tool::Builtin(Toolset::default())],
            mcp_servers: Vec::new(),
            skills: Vec::new(),
            team: None,
            harness: HarnessConfig::default(),
            writable_directories: Vec::new(),
        }
    }

    pub fn toolset(&self) -> Option<&Toolset> {
        self.tools
            .iter()
            .find_map(|tool| if let Tool::Builtin(toolset) = tool { Some(toolset) } else { None })
    }

    pub fn may_use(&self, tool: Builtin) -> bool {
        self.toolset().is_some_and(|toolset| toolset.access(tool).enabled)
    }

    /// The options that it gives a web tool, if any.
    pub fn web_options(&self, tool: Builtin) -> Option<&WebOptions> {
        Some(&self.toolset()?.config(tool)?.web)
    }

    /// `None` if `web_fetch` may be given any URL.
    pub fn url_sources(&self) -> Option<&UrlSources> {
        self.web_options(Builtin::WebFetch)?.url_sources.as_deref()
    }

    /// This agent, then the members of its team, and the agents that its workflows may start.
    pub fn with_team(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.team.iter().flat_map(Team::all_agents))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelConfig {
    pub id: String,
    pub effort: Option<EffortConfig>,
    #[serde(flatten)]
    pub serving: Serving,
}

/// How fast and where a model runs. What is `None` is left to the provider.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Serving {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub speed: Option<Speed>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inference_geo: Option<Region>,
}

impl Serving {
    pub fn is_fast(self) -> bool {
        self.speed == Some(Speed::Fast)
    }

    /// In the same region, at the usual speed and price.
    pub fn unhurried(self) -> Self {
        Self { speed: None, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Speed {
    Standard,
    Fast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Region {
    Global,
    Us,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EffortConfig {
    #[serde(rename = "type")]
    pub level: Effort,
}

/// How hard a model thinks: one scale, mapped to each provider's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Effort {
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type")]
pub enum Tool {
    #[serde(rename = "agent_toolset_20260401")]
    Builtin(Toolset),
    #[serde(rename = "mcp_toolset")]
    Mcp(McpToolset),
    #[serde(rename = "custom")]
    Custom(CustomTool),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Toolset {
    pub default_config: Access,
    pub configs: Vec<BuiltinConfig>,
}

impl Toolset {
    /// The built-in tools that are chosen, and no others.
    pub fn only(is_chosen: impl Fn(&Builtin) -> bool) -> Self {
        let offer = |name| BuiltinConfig { name, access: Access::default(), web: Default::default() };
        Self {
            default_config: Access { enabled: false, ..Access::default() },
            configs: Builtin::ALL.into_iter().filter(is_chosen).map(offer).collect(),
        }
    }

    pub fn config(&self, tool: Builtin) -> Option<&BuiltinConfig> {
        self.configs.iter().find(|config| config.name == tool)
    }

    pub fn access(&self, tool: Builtin) -> Access {
        self.config(tool).map_or(self.default_config, |config| config.access)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BuiltinConfig {
    pub name: Builtin,
    #[serde(flatten)]
    pub access: Access,
    #[serde(flatten)]
    pub web: WebOptions,
}

/// The options of `web_fetch` and `web_search`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WebOptions {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed_domains: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blocked_domains: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_content_tokens: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user_location: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url_sources: Option<Box<UrlSources>>,
}

/// Whether a tool is offered, and whether a call needs approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Access {
    pub enabled: bool,
    pub permission_policy: Policy,
}

impl Default for Access {
    fn default() -> Self {
        Self { enabled: true, permission_policy: Policy::AlwaysAllow }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Policy {
    AlwaysAllow,
    AlwaysAsk,
    /// A model judges each call.
    Auto,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct McpToolset {
    pub mcp_server_name: String,
    pub default_config: Access,
    pub configs: Vec<McpToolConfig>,
}

impl McpToolset {
    pub fn access(&self, tool: &str) -> Access {
        let config = self.configs.iter().find(|config| config.name == tool);
        config.map_or(self.default_config, |config| config.access)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct McpToolConfig {
    pub name: String,
    #[serde(flatten)]
    pub access: Access,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum McpServer {
    Url {
        name: String,
        url: String,
    },
    /// Started by `run` or the library, which alone know its command. The API refuses it.
    Local {
        name: String,
    },
}

impl McpServer {
    pub fn name(&self) -> &str {
        let (Self::Url { name, .. } | Self::Local { name }) = self;
        name
    }
}

/// A tool that the client runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CustomTool {
    pub name: String,
    pub description: String,
    pub input_schema: Object,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub permission_policy: Option<Policy>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SkillRef {
    #[serde(default, rename = "type")]
    pub origin: SkillOrigin,
    pub skill_id: String,
    pub version: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SkillOrigin {
    #[default]
    Custom,
    /// Uploaded in place of one that the hosted service has built in. Its id is its name.
    Anthropic,
}

/// The API's `multiagent`: those to whom a coordinator may send work, each in a thread of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Team {
    /// None of them has a team of its own.
    pub agents: Vec<Agent>,
    /// Whether the coordinator may also describe an agent as it sends.
    pub inline_agents: bool,
    #[serde(default)]
    pub form: TeamForm,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workflows: Option<WorkflowAgents>,
}

impl Team {
    pub fn has_subagents(&self) -> bool {
        self.inline_agents || !self.agents.is_empty()
    }

    pub fn all_agents(&self) -> impl Iterator<Item = &Agent> {
        self.agents.iter().chain(self.workflows.iter().flat_map(|workflows| &workflows.agents))
    }

    pub fn all_agents_mut(&mut self) -> impl Iterator<Item = &mut Agent> {
        self.agents.iter_mut().chain(self.workflows.iter_mut().flat_map(|workflows| &mut workflows.agents))
    }
}

/// The agents that a workflow may start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkflowAgents {
    pub agents: Vec<Agent>,
    /// Whether its program may also describe an agent.
    pub inline_agents: bool,
}

/// In which of the API's two shapes a team was given, and so is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TeamForm {
    Coordinator,
    /// `multiagent_20261001`, in which subagents are one feature of three.
    #[default]
    Features,
}
