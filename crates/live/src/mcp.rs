//! A session's MCP servers: remote ones through its gate or its worker, and local ones each in a sandbox of its own.

mod copy;
mod local;
mod named_paths;
mod view;

use std::{collections::HashMap, sync::Arc};

use futures::future::join_all;
use reinsman_connectors::{McpClient, McpEntry, McpError, McpLaunch};
use reinsman_egress::Purpose;
use reinsman_protocol::{
    Block, ErrorKind, Fault, Job, JobAnswer, McpServer, Object, Session, SessionId, ToolOutput, ToolSpec,
    text_of,
};
use reinsman_resources::relay::Relay;

use self::local::{Launcher, LocalServer};
use super::{network::Gated, performer::SessionPerformer};
use crate::lock;

const MISFIT: &str = "the worker's answer does not fit the request";

/// They may hold state, so they last from turn to turn.
#[derive(Default)]
pub(super) struct LocalServers(HashMap<(SessionId, String), LocalServer>);

impl LocalServers {
    /// Gives the ids of their sandboxes.
    pub(super) async fn stop(self) -> Vec<SessionId> {
        join_all(self.0.into_values().map(LocalServer::stop)).await
    }
}

/// A server that this process talks to itself.
struct Reached<'a> {
    client: McpClient,
    /// Unless the API named the server.
    entry: Option<&'a McpEntry>,
    local: Option<LocalServer>,
}

impl SessionPerformer {
    pub(super) async fn list_tools(
        &self,
        session: &Session,
        server: &McpServer,
    ) -> Result<Vec<ToolSpec>, Fault> {
        let listed = async {
            let Some(url) = session.relays(server) else {
                return self.reach(session, server).await.map_err(McpError::Connection)?.tools().await;
            };
            match self.relay(Job::ListTools { url: url.into() }).await {
                JobAnswer::Tools(tools) => Ok(tools),
                JobAnswer::Unauthenticated(why) => Err(McpError::Authentication(why)),
                JobAnswer::Failed(why) => Err(McpError::Connection(why)),
                JobAnswer::Output(_) | JobAnswer::Printed(_) => Err(McpError::Connection(MISFIT.into())),
            }
        };
        listed.await.map_err(|error| {
            let mcp_server_name = server.name().to_owned();
            let fault = Fault::harness(format_args!("{mcp_server_name}: {error}"));
            fault.of_kind(match error {
                McpError::Authentication(_) => ErrorKind::McpAuthenticationFailedError { mcp_server_name },
                McpError::Connection(_) => ErrorKind::McpConnectionFailedError { mcp_server_name },
            })
        })
    }

    pub(super) async fn call_mcp(
        &self,
        session: &Session,
        server: &McpServer,
        tool: &str,
        input: &Object,
    ) -> ToolOutput {
        if let Some(url) = session.relays(server) {
            return match self
                .relay(Job::Mcp { url: url.into(), name: tool.into(), input: input.clone() })
                .await
            {
                JobAnswer::Output(output) => output,
                JobAnswer::Unauthenticated(why) | JobAnswer::Failed(why) => {
                    ToolOutput::error(format!("worker: {why}"))
                }
                JobAnswer::Tools(_) | JobAnswer::Printed(_) => ToolOutput::error(MISFIT),
            };
        }
        match self.reach(session, server).await {
            Ok(server) => server.call(tool, input).await,
            Err(why) => ToolOutput::error(why),
        }
    }

    async fn relay(&self, job: Job) -> JobAnswer {
        Relay::ask(&self.live.services.store, self.lease.session, job).await
    }

    async fn reach(&self, session: &Session, server: &McpServer) -> Result<Reached<'_>, String> {
        let gate = self.gate(session).await.map_err(|fault| fault.message)?;
        let (url, headers, entry) = match (server, self.live.owner.mcp_servers.get(server.name())) {
            (McpServer::Url { url, .. }, _) => (url, Default::default(), None),
            (_, Some(Ok(entry @ McpEntry { launch: McpLaunch::Remote { url, headers }, .. }))) => {
                (url, headers.clone(), Some(entry))
            }
            (_, Some(Ok(entry @ McpEntry { launch: McpLaunch::Stdio(command), .. }))) => {
                let launcher = || Launcher {
                    live: Arc::downgrade(&self.live),
                    session: session.clone(),
                    gate,
                    name: server.name().to_owned(),
                    entry: command.clone(),
                };
                let mut servers = lock(&self.live.local_servers);
                let local = servers.0.entry((session.id, server.name().to_owned()));
                let local = local.or_insert_with(|| LocalServer::new(launcher())).clone();
                return Ok(Reached { client: local.client.clone(), entry: Some(entry), local: Some(local) });
            }
            (_, Some(Err(why))) => return Err(format!("it is left out, since {why}")),
            (_, None) => return Err("it is not in the MCP configuration of this process".into()),
        };
        let connect = || McpClient::remote(url, headers, Arc::new(Gated(gate, Purpose::Mcp)));
        let mut servers = lock(&self.remote_servers);
        let client = servers.entry(format!("{} {url}", server.name())).or_insert_with(connect).clone();
        Ok(Reached { client, entry, local: None })
    }
}

impl Reached<'_> {
    async fn tools(&self) -> Result<Vec<ToolSpec>, McpError> {
        match (self.client.tools().await, &self.local) {
            (Ok(tools), _) => Ok(tools.into_iter().filter(|tool| self.allows(&tool.name)).collect()),
            (Err(McpError::Connection(why)), Some(local)) => {
                Err(McpError::Connection(why + &local.last_words().await + local.advice()))
            }
            (failure, _) => failure,
        }
    }

    async fn call(&self, tool: &str, input: &Object) -> ToolOutput {
        if !self.allows(tool) {
            return ToolOutput::error("The MCP configuration does not allow this tool.");
        }
        let mut output =
            self.client.call_within(self.entry.and_then(|entry| entry.timeout), tool, input).await;
        if let Some(local) = self.local.as_ref().filter(|local| output.is_error && local.has_hung_up()) {
            output.content = vec![Block::text(text_of(&output.content) + &local.last_words().await)];
        }
        output
    }

    fn allows(&self, tool: &str) -> bool {
        self.entry.is_none_or(|entry| entry.tools.allows(tool))
    }
}
