//! How a long conversation is kept inside the model's window.

use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ContextConfig {
    pub strategy: Strategy,
    /// The window to keep within, in place of the model's own.
    pub window_tokens: Option<NonZeroU64>,
    /// The share of the window at which the view is made smaller.
    pub compact_at: f64,
    /// Under `auto`, a larger result is shown by its head and tail. By default an eighth of the window,
    /// and at most 12,000.
    pub offload_tokens: Option<NonZeroU64>,
    /// Under `auto`, replies and results are summarised once they have this many tokens, even if the window has
    /// room, since each step pays for them again.
    pub condense_tokens: NonZeroU64,
    /// When MCP tools would fill a tenth of the window, show only their names until the model loads them.
    pub lazy_tools: bool,
}

impl Default for ContextConfig {
    fn default() -> Self {
        Self {
            strategy: Strategy::Auto,
            window_tokens: None,
            compact_at: 0.85,
            offload_tokens: None,
            condense_tokens: const { NonZeroU64::new(160_000).unwrap() },
            lazy_tools: true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Strategy {
    /// Offload large results, clear old ones, then summarise.
    Auto,
    /// Drop the oldest messages.
    Recent,
    /// Start afresh from a hand-off note.
    Reset,
    Off,
}
