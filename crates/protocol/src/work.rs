//! Self-hosted environments: what a server asks of `reinsman worker`, and what it hears back.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Builtin, EventId, McpServer, Object, Session, ThreadId, ToolOutput, ToolSpec};

/// The `error_code` by which a worker knows that a session is deleted, and that it may erase its files.
pub const SESSION_NOT_FOUND: &str = "session_not_found";

/// An environment whose tools are run by workers, and not by the server.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SelfHosted {
    /// The URLs of the MCP servers that are reached through the worker.
    pub relayed_mcp_servers: Vec<String>,
}

impl Session {
    /// The server's URL, if it is reached through the session's worker.
    pub fn relays<'a>(&self, server: &'a McpServer) -> Option<&'a str> {
        let McpServer::Url { url, .. } = server else { return None };
        self.self_hosted.as_ref()?.relayed_mcp_servers.contains(url).then_some(url)
    }
}

/// All that should be under way for a session. An order that is no longer listed is over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Orders {
    pub orders: Vec<Order>,
    /// Nothing more will be ordered until a client sends something.
    pub is_at_rest: bool,
    /// Names this state, so that a worker can wait for the next.
    pub version: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Order {
    pub id: EventId,
    pub job: Job,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Job {
    /// Its result is sent as `user.tool_result`. The others get an [`JobAnswer`].
    Tool {
        thread: ThreadId,
        name: Builtin,
        input: Object,
    },
    ListTools {
        url: String,
    },
    Mcp {
        url: String,
        name: String,
        input: Object,
    },
    /// Stops a [`Job::Tool`]. The answer has what it had printed.
    Interrupt {
        call: EventId,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobAnswer {
    Output(ToolOutput),
    Tools(Vec<ToolSpec>),
    Printed(Option<String>),
    Unauthenticated(String),
    Failed(String),
}
