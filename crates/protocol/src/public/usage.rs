//! What a session or a thread has used, as the API shows it.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{Amount, Spend};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct SessionUsage {
    input_tokens: u64,
    output_tokens: u64,
    cache_read_input_tokens: u64,
    cache_creation: CacheCreation,
    server_tool_use: ServerToolUse,
    active_seconds: f64,
    pub list_cost: Amount,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
struct CacheCreation {
    ephemeral_5m_input_tokens: u64,
    ephemeral_1h_input_tokens: u64,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
struct ServerToolUse {
    web_search_requests: u64,
    web_fetch_requests: u64,
}

impl Spend {
    pub fn to_public(&self) -> SessionUsage {
        SessionUsage {
            input_tokens: self.tokens.input_tokens,
            output_tokens: self.tokens.output_tokens,
            cache_read_input_tokens: self.tokens.cache_read_input_tokens,
            cache_creation: CacheCreation {
                ephemeral_5m_input_tokens: self.tokens.cache_creation_input_tokens,
                ephemeral_1h_input_tokens: 0,
            },
            server_tool_use: ServerToolUse {
                web_search_requests: self.web_searches,
                web_fetch_requests: self.web_fetches,
            },
            active_seconds: self.active.as_secs_f64(),
            list_cost: Amount(self.list_cost()),
        }
    }
}
