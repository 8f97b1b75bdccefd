//! A second model that an agent can consult, as the log and the API show it.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{Agent, AgentId};

/// The API's name for it, whoever provides the model.
pub const ADVISOR: &str = "anthropic.advisor";

impl Agent {
    /// The agent of a consultation's thread. It has no tools, and an id that no saved agent has.
    pub fn advisor(model: &str) -> Self {
        Self { id: AgentId::from_bits(0), tools: Vec::new(), ..Self::new(ADVISOR, model) }
    }

    pub fn is_advisor(&self) -> bool {
        self.id.bits() == 0 && self.name == ADVISOR
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum TeamAdvisor {
    Enabled { model: String },
    Disabled,
}

/// One of a coordinator's `agents`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "{A}RosterEntry")]
pub enum RosterEntry<A> {
    Member(A),
    Other(AdvisorEntry),
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum AdvisorEntry {
    Advisor { model: String },
}
