//! Speaks to the MCP servers that only this network can reach, and to none that its operator did not name.

use std::sync::Arc;

use reinsman_connectors::{McpClient, McpError};
use reinsman_egress::Purpose;
use reinsman_live::Gated;
use reinsman_protocol::{EventId, HandId, JobAnswer, Object, lock};

use crate::assignment::Assignment;

impl Assignment {
    pub(crate) async fn list_tools(&self, url: &str) -> JobAnswer {
        let Some(client) = self.client(url) else { return unknown(url) };
        match client.tools().await {
            Ok(tools) => JobAnswer::Tools(tools),
            Err(McpError::Authentication(why)) => JobAnswer::Unauthenticated(why),
            Err(McpError::Connection(why)) => JobAnswer::Failed(why),
        }
    }

    /// Nothing tells an MCP server that it has seen a call before, so each attempt is a runner of its own.
    pub(crate) async fn call_mcp(&self, call: EventId, url: &str, tool: &str, input: &Object) -> JobAnswer {
        let Some(client) = self.client(url) else { return unknown(url) };
        let output = match self.start(call, HandId::random()).await {
            Err(error) => return JobAnswer::Failed(format!("this call was not sent: {error}")),
            Ok(false) => None,
            Ok(true) => self.stopping.run_until_cancelled(client.call(tool, input)).await,
        };
        let cut_off = "the worker stopped during this call, which may or may not have taken effect. Check before \
                       repeating it.";
        output.map_or_else(|| JobAnswer::Failed(cut_off.into()), JobAnswer::Output)
    }

    fn client(&self, url: &str) -> Option<McpClient> {
        let headers = self.worker.config.mcp_servers.get(url)?;
        let connect =
            || McpClient::remote(url, headers.clone(), Arc::new(Gated(self.gate(), Purpose::Configured)));
        Some(lock(&self.relays).entry(url.into()).or_insert_with(connect).clone())
    }
}

fn unknown(url: &str) -> JobAnswer {
    JobAnswer::Failed(format!("{url} is not in the worker's --mcp-config"))
}
