//! Why a run made no session, in the API's terms.

use reinsman_egress::Labels;
use reinsman_protocol::Timestamp;
use reinsman_resources::{environments::Environment, files::File, memories::MemoryStore};
use reinsman_store::Document;
use serde::Deserialize;

use super::template::Template;
use crate::{
    App, agents,
    http::{Error, Result, replies},
    resources::ResourceParams,
};

const RATE_LIMITED: &str = "session_rate_limited_error";
const REJECTED: &str = "session_creation_rejected_error";

replies! {
    #[derive(Clone, Deserialize)]
    pub(super) struct RunError { r#type: String, message: String }

    #[derive(Clone, PartialEq, Deserialize)]
    #[serde(tag = "type")]
    pub(super) enum PausedReason { Manual, Error { error: PausingError } }

    #[derive(Clone, PartialEq, Deserialize)]
    pub(super) struct PausingError { r#type: String }
}

impl RunError {
    pub(super) async fn explain(app: &App, template: &Template, error: &Error) -> Result<Self> {
        let kind = match (error.status().as_u16(), error.code()) {
            (429, _) => RATE_LIMITED,
            (500.., _) => "unknown_error",
            (_, Some("mcp_egress_blocked")) => "mcp_egress_blocked_error",
            (_, Some("self_hosted_resources_unsupported")) => "self_hosted_resources_unsupported_error",
            (_, Some("file_not_found" | "file_expired")) => "file_not_found_error",
            _ => broken_reference(app, template).await?.unwrap_or(REJECTED),
        };
        Ok(Self { r#type: kind.into(), message: error.to_string() })
    }

    /// For a time on the schedule that passed too long ago to be made up for, with any others until `last`.
    pub(super) fn missed(last: Timestamp) -> Self {
        let message = format!("no server was up to run it at this time, nor at any other until {last}");
        Self { r#type: REJECTED.into(), message }
    }

    /// `None` unless the next run would be sure to fail too.
    pub(super) fn paused_reason(self) -> Option<PausedReason> {
        let is_lasting = ![RATE_LIMITED, REJECTED].contains(&&*self.r#type);
        is_lasting.then_some(PausedReason::Error { error: PausingError { r#type: self.r#type } })
    }
}

/// The error for the first thing that the template names and that is gone or archived.
async fn broken_reference(app: &App, template: &Template) -> Result<Option<&'static str>> {
    let mut files = Vec::new();
    let mut stores = Vec::new();
    for resource in template.read_resources().unwrap_or_default() {
        match resource {
            ResourceParams::File(file) => files.push(file.file_id),
            ResourceParams::MemoryStore(store) => stores.push(store.memory_store_id),
            ResourceParams::GithubRepository(_) => {}
        }
    }
    let agent = vec![template.agent.id.clone()];
    let environment = vec![template.environment_id.clone()];
    for (kind, ids, if_gone, if_archived) in [
        (agents::KIND, agent, "agent_archived_error", "agent_archived_error"),
        (Environment::KIND, environment, "environment_not_found_error", "environment_archived_error"),
        (Labels::KIND, template.vault_ids.clone(), "vault_not_found_error", "vault_archived_error"),
        (File::KIND, files, "file_not_found_error", "file_not_found_error"),
        (MemoryStore::KIND, stores, "session_resource_not_found_error", "memory_store_archived_error"),
    ] {
        for id in ids {
            match app.store().record(kind, &id).await? {
                None => return Ok(Some(if_gone)),
                Some(record) if record.archived_at.is_some() => return Ok(Some(if_archived)),
                Some(_) => {}
            }
        }
    }
    Ok(None)
}
