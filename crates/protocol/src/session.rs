//! A session as lists show it.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Agent, AgentId, Budget, DeploymentId, EnvironmentId, EventId, ExtraEnvironment, Metadata, OutcomeState,
    Resource, SelfHosted, SessionId, Spend, ThreadId, Timestamp, VaultId,
};

/// A session's definition: the first event of its log, amended by later ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "LoggedSession")]
pub struct Session {
    pub id: SessionId,
    pub created_at: Timestamp,
    pub agent: Agent,
    pub place: Place,
    pub title: Option<String>,
    pub metadata: Metadata,
    pub budget: Option<Budget>,
    pub vault_ids: Vec<VaultId>,
    pub resources: Vec<Resource>,
    /// The deployment whose run made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deployment: Option<DeploymentId>,
    /// Its environment's, as it was when the session was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub self_hosted: Option<SelfHosted>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extra_environments: Vec<ExtraEnvironment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<ForkPoint>,
}

/// The session that a fork was made of, and the last event that it took.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ForkPoint {
    pub session_id: SessionId,
    pub event_id: EventId,
}

impl Session {
    pub fn new(agent: Agent, place: Place) -> Self {
        Self {
            id: SessionId::random(),
            created_at: Timestamp::now(),
            agent,
            place,
            title: None,
            metadata: Metadata::new(),
            budget: None,
            vault_ids: Vec::new(),
            resources: Vec::new(),
            deployment: None,
            self_hosted: None,
            extra_environments: Vec::new(),
            forked_from: None,
        }
    }

    /// What lists show of a session whose stored definition cannot be read. It names no real place, vault or
    /// resource, so it grants nothing.
    pub fn unreadable(
        id: SessionId,
        created_at: Timestamp,
        agent: AgentId,
        is_served: bool,
        why: String,
    ) -> Self {
        let agent = Agent { id: agent, ..Agent::new("unknown", "unknown") };
        let place =
            if is_served { Place::Environment(EnvironmentId::from_bits(0)) } else { Place::offline_copy(id) };
        Self { id, created_at, title: Some(why), ..Self::new(agent, place) }
    }
}

/// Where a session works.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// In a workspace of its own. A server wakes it by itself.
    Environment(EnvironmentId),
    /// In someone's directory, so it goes on only when they ask.
    Directory(PathBuf),
    /// In a throw-away copy of a served session's files, with its packages but none of its secrets.
    Copy {
        of: SessionId,
        #[serde(default, skip_serializing_if = "Online::is_nothing")]
        online: Online,
    },
    /// In a throw-away copy of someone's directory, which its sandbox sees in that directory's place.
    DirectoryCopy(PathBuf),
}

/// What in a copy of a session has that session's network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Online {
    #[default]
    Nothing,
    WebTools,
    /// Its sandbox too.
    Everything,
}

impl Online {
    fn is_nothing(&self) -> bool {
        *self == Self::Nothing
    }
}

impl Place {
    pub fn offline_copy(of: SessionId) -> Self {
        Self::Copy { of, online: Online::Nothing }
    }

    pub fn environment(&self) -> Option<EnvironmentId> {
        if let Self::Environment(id) = self { Some(*id) } else { None }
    }

    /// The user's directory in which, or in whose copy, the session works.
    pub fn directory(&self) -> Option<&Path> {
        match self {
            Self::Directory(path) | Self::DirectoryCopy(path) => Some(path),
            Self::Environment(_) | Self::Copy { .. } => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    #[default]
    Idle,
    Running,
    Rescheduling,
    Terminated,
}

/// The part of the folded log that lists and admission need, cached with each append.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub status: Status,
    pub spend: Spend,
    /// When the present run began, whose time `spend` does not hold yet.
    pub running_since: Option<Timestamp>,
    /// The calls that wait for the client.
    pub awaited: Vec<Awaited>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outcomes: Vec<OutcomeState>,
    /// The node of a cluster that has the session's files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub home: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_open_workflows: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Awaited {
    pub call: EventId,
    /// `None` in a summary that version 0.1 wrote.
    #[serde(default)]
    pub thread: Option<ThreadId>,
    pub confirmation: bool,
    /// Its result, after the confirmation if it needs both.
    pub result: bool,
    /// A built-in call, which a worker answers with `user.tool_result`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_worker: bool,
}
