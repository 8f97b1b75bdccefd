//! Why a run made no session, in the API's terms.

use reinsman_store::Kind;
use serde::Serialize;
use serde_json::{Value, json};

use super::template::Template;
use crate::{
    App,
    http::{Error, Result},
};

const RATE_LIMITED: &str = "session_rate_limited_error";
const REJECTED: &str = "session_creation_rejected_error";

#[derive(Clone, Serialize)]
pub(super) struct Failure {
    #[serde(rename = "type")]
    kind: &'static str,
    message: String,
}

impl Failure {
    pub(super) async fn explain(app: &App, template: &Template, error: &Error) -> Result<Self> {
        let kind = match (error.status().as_u16(), error.code()) {
            (429, _) => RATE_LIMITED,
            (500.., _) => "unknown_error",
            (_, Some("mcp_egress_blocked")) => "mcp_egress_blocked_error",
            (_, Some("self_hosted_resources_unsupported")) => "self_hosted_resources_unsupported_error",
            (_, Some("file_not_found" | "file_expired")) => "file_not_found_error",
            _ => broken_reference(app, template).await?.unwrap_or(REJECTED),
        };
        Ok(Self { kind, message: error.to_string() })
    }

    /// `None` unless the next run would be sure to fail too.
    pub(super) fn paused_reason(&self) -> Option<Value> {
        let is_lasting = ![RATE_LIMITED, REJECTED].contains(&self.kind);
        is_lasting.then(|| json!({ "type": "error", "error": { "type": self.kind } }))
    }
}

/// The error for the first thing that the template names and that is gone or archived.
async fn broken_reference(app: &App, template: &Template) -> Result<Option<&'static str>> {
    let resources = |field| template.resources.iter().filter_map(move |it: &Value| it[field].as_str());
    let references: [(Kind, Vec<&str>, _, _); 5] = [
        (
            "agent",
            Vec::from_iter(template.agent["id"].as_str()),
            "agent_archived_error",
            "agent_archived_error",
        ),
        (
            "environment",
            Vec::from_iter(template.environment_id.as_str()),
            "environment_not_found_error",
            "environment_archived_error",
        ),
        (
            "vault",
            template.vault_ids.iter().map(String::as_str).collect(),
            "vault_not_found_error",
            "vault_archived_error",
        ),
        ("file", resources("file_id").collect(), "file_not_found_error", "file_not_found_error"),
        (
            "memory_store",
            resources("memory_store_id").collect(),
            "session_resource_not_found_error",
            "memory_store_archived_error",
        ),
    ];
    for (kind, ids, if_gone, if_archived) in references {
        for id in ids {
            match app.store().record(kind, id).await? {
                None => return Ok(Some(if_gone)),
                Some(record) if record.archived_at.is_some() => return Ok(Some(if_archived)),
                Some(_) => {}
            }
        }
    }
    Ok(None)
}
