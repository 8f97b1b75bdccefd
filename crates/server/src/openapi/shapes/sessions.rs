//! Sessions, their resources and their threads.

use std::num::NonZeroU32;

use reinsman_protocol::{
    AgentId, Amount, Budget, Checkout, DeploymentId, EnvironmentId, ExtraEnvironment, FileId, MemoryAccess,
    Metadata, OutcomeId, OutcomeResult, Resource, SessionId, Status, ThreadId, Timestamp, VaultId,
};

use super::{
    AgentReference, ArchiveListing, Disabled, HttpUrl, InitialEvent, List, Listing, McpServerParams,
    MetadataPatch, ModelParams, Omittable, Overridable, Page, SessionAgent, Stamps, Text, ThreadAgent,
    ToolParams, Unsupported, tombstone, typed,
};

requests! {
    pub(crate) struct SessionParams {
        agent: SessionAgentParams,
        environment_id: EnvironmentId,
        title: Option<Text<0, 2048>>,
        budget: Option<Budget>,
        metadata: Option<MetadataPatch>,
        extra_environments: Option<List<ExtraEnvironment, 0, 8>>,
        vault_ids: Option<List<VaultId, 0, 50>>,
        resources: Option<Vec<ResourceParams>>,
        async_tools: Option<Disabled>,
        initial_events: Option<List<InitialEvent, 0, 50>>,
    }

    #[schemars(untagged)]
    enum SessionAgentParams { Id(AgentId), Version(AgentReference), Overridden(Box<AgentWithOverrides>) }

    #[schemars(transform = typed("agent_with_overrides"))]
    struct AgentWithOverrides {
        id: AgentId,
        version: Option<NonZeroU32>,
        #[schemars(default)]
        model: Omittable<ModelParams>,
        #[schemars(flatten)]
        definition: Overridable,
    }

    pub(crate) struct SessionChange {
        title: Option<Text<0, 2048>>,
        budget: Option<Budget>,
        metadata: Option<MetadataPatch>,
        /// They cannot change, so only the present ones are taken.
        vault_ids: Option<Vec<VaultId>>,
        agent: Option<SessionAgentChange>,
    }

    struct SessionAgentChange {
        #[schemars(default)]
        model: Omittable<ModelParams>,
        tools: Option<List<ToolParams, 0, 256>>,
        mcp_servers: Option<List<McpServerParams, 0, 20>>,
    }

    pub(crate) struct SessionListing {
        agent_id: Option<AgentId>,
        /// Needs `agent_id`.
        agent_version: Option<NonZeroU32>,
        deployment_id: Option<String>,
        memory_store_id: Option<String>,
        #[schemars(rename = "statuses[]")]
        statuses: Option<Vec<Status>>,
        #[schemars(flatten)]
        listing: ArchiveListing,
    }

    #[schemars(tag = "type")]
    pub(super) enum ResourceParams {
        File { file_id: FileId, mount_path: Option<String> },
        GithubRepository {
            url: HttpUrl,
            authorization_token: Option<String>,
            checkout: Option<Checkout>,
            mount_path: Option<String>,
        },
        MemoryStore {
            memory_store_id: String,
            access: Option<MemoryAccess>,
            instructions: Option<Text<0, 4096>>,
        },
    }

    #[schemars(transform = typed("file"))]
    pub(crate) struct FileResourceParams { file_id: FileId, mount_path: Option<String> }

    pub(crate) struct ResourceChange { authorization_token: String }

    pub(crate) struct ThreadListing {
        #[schemars(rename = "statuses[]")]
        statuses: Option<Vec<Status>>,
        #[schemars(flatten)]
        listing: Listing<1000>,
    }
}

replies! {
    #[schemars(transform = typed("session"))]
    pub(crate) struct Session {
        #[schemars(flatten)]
        stamps: Stamps,
        status: Status,
        title: Option<String>,
        agent: SessionAgent,
        environment_id: EnvironmentId,
        metadata: Metadata,
        budget: Option<Budget>,
        resources: Vec<Resource>,
        extra_environments: Vec<ExtraEnvironment>,
        vault_ids: Vec<VaultId>,
        async_tools: Disabled,
        outcome_evaluations: Vec<SessionOutcome>,
        deployment_id: Option<DeploymentId>,
        usage: SessionUsage,
        stats: Stats,
    }

    pub(crate) struct SessionList { #[schemars(flatten)] page: Page<Session>, prev_page: Option<String> }

    #[schemars(transform = typed("outcome_evaluation"))]
    struct SessionOutcome {
        outcome_id: OutcomeId,
        description: String,
        iteration: u32,
        result: OutcomeProgress,
        explanation: Option<String>,
        completed_at: Option<Timestamp>,
    }

    #[schemars(untagged)]
    enum OutcomeProgress { Queued(OutcomePending), Logged(OutcomeResult) }

    enum OutcomePending { Pending }

    pub(super) struct SessionUsage {
        input_tokens: u64,
        output_tokens: u64,
        cache_read_input_tokens: u64,
        cache_creation: CacheCreation,
        server_tool_use: ServerToolUse,
        active_seconds: f64,
        list_cost: Amount,
    }

    struct CacheCreation { ephemeral_5m_input_tokens: u64, ephemeral_1h_input_tokens: u64 }

    struct ServerToolUse { web_search_requests: u64, web_fetch_requests: u64 }

    struct Stats { active_seconds: f64, duration_seconds: f64 }

    #[schemars(transform = typed("session_deleted"))]
    pub(crate) struct DeletedSession { id: SessionId }

    #[schemars(transform = tombstone("session_resource"))]
    pub(crate) struct DeletedResource { id: String }

    #[schemars(transform = typed("session_thread"))]
    pub(crate) struct Thread {
        #[schemars(flatten)]
        stamps: Stamps,
        session_id: SessionId,
        parent_thread_id: Option<ThreadId>,
        workflow_run_id: Unsupported,
        agent: ThreadAgent,
        status: Status,
        stats: Stats,
        usage: SessionUsage,
    }
}
