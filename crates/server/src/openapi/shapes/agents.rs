//! Agents and their teams.

use std::num::NonZeroU32;

use reinsman_protocol::{
    AgentId, Effort, EffortConfig, HarnessConfig, McpServer, Metadata, ModelConfig, Region, SkillOrigin,
    SkillRef, Speed,
};

use super::{AgentTool, List, McpServerParams, MetadataPatch, Omittable, Stamps, Text, ToolParams, typed};

requests! {
    pub(crate) struct AgentParams {
        name: Text<1, 256>,
        model: ModelParams,
        #[schemars(flatten)]
        settings: AgentSettings,
    }

    pub(crate) struct AgentChange {
        #[schemars(default)]
        name: Omittable<Text<1, 256>>,
        #[schemars(default)]
        model: Omittable<ModelParams>,
        /// The change is refused unless the agent is at this version.
        version: Option<NonZeroU32>,
        #[schemars(flatten)]
        settings: AgentSettings,
    }

    struct AgentSettings {
        description: Option<Text<0, 2048>>,
        metadata: Option<MetadataPatch>,
        multiagent: Option<MultiagentParams>,
        execution_identity: Option<ExecutionIdentity>,
        #[schemars(flatten)]
        definition: Overridable,
    }

    pub(super) struct Overridable {
        system: Option<Text<0, 100_000>>,
        tools: Option<List<ToolParams, 0, 256>>,
        mcp_servers: Option<List<McpServerParams, 0, 20>>,
        skills: Option<List<SkillReference, 0, 20>>,
        harness: Option<HarnessConfig>,
    }

    #[schemars(untagged)]
    pub(super) enum ModelParams {
        Name(Text<1, 1024>),
        Config {
            id: Text<1, 1024>,
            effort: Option<EffortParams>,
            speed: Option<Speed>,
            inference_geo: Option<Region>,
        },
    }

    #[schemars(untagged)]
    pub(super) enum EffortParams { Level(Effort), Config(EffortConfig) }

    #[schemars(tag = "type")]
    enum ExecutionIdentity { ServiceAccount }

    struct SkillReference { r#type: SkillOrigin, skill_id: String, version: Option<String> }

    #[schemars(tag = "type")]
    enum MultiagentParams {
        Coordinator { agents: List<MemberParams, 1, 20> },
        #[schemars(rename = "multiagent_20261001")]
        Features {
            subagents: Option<SubagentsParams>,
            advisor: Option<Disabled>,
            workflows: Option<Disabled>,
        },
    }

    #[schemars(tag = "type")]
    enum SubagentsParams {
        Enabled { inline_agents: Option<Switch>, predefined_agents: Option<List<MemberParams, 0, 20>> },
        Disabled,
    }

    #[schemars(untagged)]
    enum MemberParams { Id(AgentId), Version(AgentReference), Itself(SelfReference) }

    #[schemars(transform = typed("agent"))]
    pub(super) struct AgentReference { id: AgentId, version: Option<NonZeroU32> }

    #[schemars(transform = typed("self"))]
    struct SelfReference {}

    #[schemars(tag = "type")]
    enum Switch { Enabled, Disabled }

    #[schemars(tag = "type")]
    pub(super) enum Disabled { Disabled }

    pub(crate) struct AgentQuery { version: Option<NonZeroU32> }
}

replies! {
    #[schemars(transform = typed("agent"))]
    pub(crate) struct Agent {
        #[schemars(flatten)]
        stamps: Stamps,
        version: u32,
        #[schemars(flatten)]
        definition: Definition,
        metadata: Metadata,
        multiagent: Option<Multiagent<AgentReference>>,
    }

    /// An agent as a session has it, with its team written out.
    #[schemars(transform = typed("agent"))]
    pub(super) struct SessionAgent {
        id: AgentId,
        version: u32,
        #[schemars(flatten)]
        definition: Definition,
        multiagent: Option<Multiagent<SessionAgent>>,
    }

    #[schemars(tag = "type")]
    pub(super) enum ThreadAgent {
        Agent { id: AgentId, version: u32, #[schemars(flatten)] definition: Definition },
        /// One that a model described.
        Inline { #[schemars(flatten)] definition: Definition },
    }

    pub(super) struct Definition {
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

    #[schemars(tag = "type", rename = "{A}Multiagent")]
    enum Multiagent<A> {
        Coordinator { agents: Vec<A> },
        #[schemars(rename = "multiagent_20261001")]
        Features { subagents: Subagents<A>, advisor: Disabled, workflows: Disabled },
    }

    #[schemars(tag = "type", rename = "{A}Subagents")]
    enum Subagents<A> { Enabled { inline_agents: Switch, predefined_agents: Vec<A> }, Disabled }
}
