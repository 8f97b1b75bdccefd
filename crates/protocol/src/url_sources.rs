//! Where the URLs that `web_fetch` may be given must come from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A source that is `None` counts in full.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UrlSources {
    pub user_input: Option<UrlFilter>,
    /// Those of custom tools.
    pub client_tool_results: Option<UrlFilter>,
    /// Those of `web_search` and `web_fetch`.
    pub server_tool_results: Option<UrlFilter>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum UrlFilter {
    All,
    None,
    Only { tools: Vec<ToolReference> },
    Except { tools: Vec<ToolReference> },
}

impl UrlFilter {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let tools = match self {
            Self::All | Self::None => &[][..],
            Self::Only { tools } | Self::Except { tools } => tools,
        };
        tools.iter().map(|ToolReference::Named { name }| name.as_str())
    }

    pub fn admits(&self, tool: &str) -> bool {
        self.names().any(|name| name == tool) == matches!(self, Self::None | Self::Only { .. })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", deny_unknown_fields)]
pub enum ToolReference {
    #[serde(rename = "tool_reference")]
    Named { name: String },
}
