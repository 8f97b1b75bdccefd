//! Deployments and their runs.

use reinsman_protocol::{
    AgentId, Budget, DeploymentId, EnvironmentId, Metadata, SessionId, Timestamp, VaultId,
};

use super::{
    AgentReference, ArchiveListing, DeploymentEvent, Disabled, List, Listing, MetadataPatch, Omittable,
    ResourceParams, Stamps, Text, typed,
};

requests! {
    pub(crate) struct DeploymentParams {
        name: Text<1, 256>,
        agent: DeployedAgent,
        environment_id: EnvironmentId,
        initial_events: List<DeploymentEvent, 1, 50>,
        #[schemars(flatten)]
        settings: DeploymentSettings,
    }

    pub(crate) struct DeploymentChange {
        name: Option<Text<1, 256>>,
        #[schemars(default)]
        agent: Omittable<DeployedAgent>,
        #[schemars(default)]
        environment_id: Omittable<EnvironmentId>,
        #[schemars(default)]
        initial_events: Omittable<List<DeploymentEvent, 1, 50>>,
        #[schemars(flatten)]
        settings: DeploymentSettings,
    }

    struct DeploymentSettings {
        description: Option<Text<0, 2048>>,
        metadata: Option<MetadataPatch>,
        schedule: Option<ScheduleParams>,
        resources: Option<List<ResourceParams, 0, 500>>,
        vault_ids: Option<List<VaultId, 0, 50>>,
        budget: Option<Budget>,
        #[schemars(default)]
        async_tools: Omittable<Disabled>,
    }

    #[schemars(untagged)]
    enum DeployedAgent { Id(AgentId), Version(AgentReference) }

    #[schemars(transform = typed("cron"))]
    struct ScheduleParams { expression: Text<1, 256>, timezone: String }

    pub(crate) struct DeploymentListing {
        agent_id: Option<String>,
        status: Option<DeploymentStatus>,
        #[schemars(flatten)]
        listing: ArchiveListing,
    }

    enum DeploymentStatus { Active, Paused }

    pub(crate) struct RunListing {
        deployment_id: Option<String>,
        has_error: Option<bool>,
        trigger_type: Option<TriggerType>,
        #[schemars(flatten)]
        listing: Listing<1000>,
    }

    enum TriggerType { Schedule, Manual }
}

replies! {
    #[schemars(transform = typed("deployment"))]
    pub(crate) struct Deployment {
        #[schemars(flatten)]
        stamps: Stamps,
        name: String,
        description: Option<String>,
        metadata: Metadata,
        agent: AgentReference,
        environment_id: EnvironmentId,
        initial_events: Vec<DeploymentEvent>,
        /// As they were given, without their tokens.
        resources: Vec<ResourceParams>,
        vault_ids: Vec<VaultId>,
        budget: Option<Budget>,
        async_tools: Disabled,
        schedule: Option<Schedule>,
        status: DeploymentStatus,
        paused_reason: Option<PausedReason>,
    }

    #[schemars(transform = typed("cron"))]
    struct Schedule {
        expression: String,
        timezone: String,
        last_run_at: Option<Timestamp>,
        upcoming_runs_at: Vec<Timestamp>,
    }

    #[schemars(tag = "type")]
    enum PausedReason { Manual, Error { error: PausingError } }

    struct PausingError { r#type: String }

    #[schemars(transform = typed("deployment_run"))]
    pub(crate) struct DeploymentRun {
        #[schemars(flatten)]
        stamps: Stamps,
        deployment_id: DeploymentId,
        agent: AgentReference,
        trigger_context: Trigger,
        session_id: Option<SessionId>,
        error: Option<RunError>,
    }

    #[schemars(tag = "type")]
    enum Trigger { Schedule { scheduled_at: Timestamp }, Manual }

    struct RunError { r#type: String, message: String }
}
