//! What is mounted into a session's sandbox. A repository's token is in the vault, never here.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{FileId, ResourceId, Timestamp};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resource {
    pub id: ResourceId,
    pub mount_path: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    #[serde(flatten)]
    pub source: ResourceSource,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ResourceSource {
    File { file_id: FileId },
    GithubRepository { url: String, checkout: Option<Checkout> },
    MemoryStore(Attachment),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Checkout {
    Branch { name: String },
    Commit { sha: String },
}

/// A memory store in a session, with the name and description that it had when the session was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    pub memory_store_id: String,
    pub access: MemoryAccess,
    pub name: String,
    pub description: String,
    pub instructions: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MemoryAccess {
    #[default]
    ReadWrite,
    ReadOnly,
}

impl Resource {
    pub fn as_memory_store(&self) -> Option<&Attachment> {
        match &self.source {
            ResourceSource::MemoryStore(attachment) => Some(attachment),
            _ => None,
        }
    }
}
