//! Environments: what a session's sandbox has and may reach.

use reinsman_protocol::{EnvironmentConfig, Metadata, SelfHosted};
use reinsman_store::{Document, Kind};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Environment {
    pub name: String,
    pub description: Option<String>,
    pub metadata: Metadata,
    /// The default one if it is self-hosted.
    pub config: EnvironmentConfig,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub self_hosted: Option<SelfHosted>,
}

impl Document for Environment {
    const KIND: Kind = "environment";
}
