//! The tools that run beside the brain: MCP servers, `web_fetch` and `web_search`.
//!
//! This crate opens no socket and starts no process. It is handed an [`Http`] or a pair of pipes, so it
//! knows nothing of network policy, the vault or sandboxes. It distrusts whatever comes back.

mod content;
mod mcp;
mod net;
mod web;

pub use content::{MAX_IMAGE_BYTES, image};
pub use mcp::{
    ConfigError, McpClient, McpCommand, McpEntry, McpError, McpLaunch, ToolFilter, Variables, parse_env_file,
    read_mcp_servers,
};
pub use net::{Body, Http, HttpError};
pub use web::{Fetched, narrow_domains, web_fetch, web_search, web_search_anthropic, web_search_openai};
