//! What a model may decide about the subagents that it starts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Subagents {
    /// How many levels may stand below the agent. 0 switches subagents off.
    pub depth: u8,
    pub instructions: Axis<String>,
    /// Never more than the parent has.
    pub tools: Axis<Vec<String>, String>,
    /// Never more than the parent has.
    pub mcp_servers: Axis<Vec<String>, String>,
    pub model: Axis<String>,
    pub context: Axis<SharedContext>,
}

impl Subagents {
    #[doc(hidden)]
    pub const TOOL: &str = "subagent";
}

impl Default for Subagents {
    fn default() -> Self {
        Self {
            depth: 2,
            instructions: Axis::Open,
            tools: Axis::Open,
            mcp_servers: Axis::Open,
            model: Axis::Inherit,
            context: Axis::Fixed(SharedContext::None),
        }
    }
}

/// Who decides one property of a subagent. Where the model may but does not, it is the parent's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Axis_of_{T}")]
#[non_exhaustive]
pub enum Axis<T, Item = T> {
    /// Pinned, and hidden from the model.
    Fixed(T),
    /// The parent's.
    Inherit,
    /// The model writes it.
    Open,
    /// The model picks from these; if it does not, a single value is the first.
    Choice(Vec<Item>),
}

/// How much of its parent's conversation a subagent is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SharedContext {
    None,
    All,
    /// What the user and the model said, without calls and results.
    NoTools,
    /// The last ten messages.
    Recent,
}
