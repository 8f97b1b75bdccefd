//! A session's MCP servers: remote ones through its gate or its worker, and local ones each in a sandbox of its own.

use std::{
    collections::HashMap,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use reinsman_connectors::{McpClient, McpError, McpLaunch};
use reinsman_egress::{Gate, Purpose};
use reinsman_protocol::{
    ErrorKind, Fault, Job, JobAnswer, McpServer, Object, Session, SessionId, ToolOutput, ToolSpec,
};
use reinsman_resources::relay::Relay;
use reinsman_sandbox::{Command, Pipe, Process};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader, ReadBuf};

use super::{network::Gated, performer::SessionPerformer, sandbox};
use crate::lock;

const MISFIT: &str = "the worker's answer does not fit the request";

/// They may hold state, so they last from turn to turn. Each has the id of its sandbox.
#[derive(Default)]
pub(super) struct LocalServers(HashMap<(SessionId, String), (McpClient, SessionId)>);

impl LocalServers {
    pub(super) fn into_sandboxes(self) -> Vec<SessionId> {
        self.0.into_values().map(|(_, sandbox)| sandbox).collect()
    }
}

impl SessionPerformer {
    pub(super) async fn list_tools(
        &self,
        session: &Session,
        server: &McpServer,
    ) -> Result<Vec<ToolSpec>, Fault> {
        let listed = async {
            let Some(url) = session.relays(server) else {
                return self.client(session, server).await.map_err(McpError::Connection)?.tools().await;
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
        match self.client(session, server).await {
            Ok(client) => client.call(tool, input).await,
            Err(why) => ToolOutput::error(why),
        }
    }

    async fn relay(&self, job: Job) -> JobAnswer {
        Relay::ask(&self.live.services.store, self.lease.session, job).await
    }

    async fn client(&self, session: &Session, server: &McpServer) -> Result<McpClient, String> {
        let gate = self.gate(session).await.map_err(|fault| fault.message)?;
        let (url, headers) = match (server, self.live.owner.mcp_servers.get(server.name())) {
            (McpServer::Url { url, .. }, _) => (url, Default::default()),
            (_, Some(McpLaunch::Remote { url, headers })) => (url, headers.clone()),
            (_, Some(McpLaunch::Stdio { command, args, env, cwd })) => {
                let mut command = Command::new([command].into_iter().chain(args));
                command.env = env.clone().into_iter().collect();
                command.cwd = cwd.clone().map(Into::into);
                return Ok(self.local_client(session, server.name(), command, gate));
            }
            (_, None) => return Err("it is not in the MCP configuration of this process".into()),
        };
        let connect = || McpClient::remote(url, headers, Arc::new(Gated(gate, Purpose::Mcp)));
        Ok(lock(&self.remote_servers)
            .entry(format!("{} {url}", server.name()))
            .or_insert_with(connect)
            .clone())
    }

    /// The agent's own sandbox cannot see this one, nor so the variables that the server was given.
    fn local_client(&self, session: &Session, name: &str, command: Command, gate: Gate) -> McpClient {
        let mut servers = lock(&self.live.local_servers);
        let (client, _) = servers.0.entry((session.id, name.to_owned())).or_insert_with(|| {
            let id = SessionId::random();
            let launch = (self.live.services.clone(), session.clone(), gate, command, name.to_owned());
            let client = McpClient::stdio(move || {
                let (services, session, gate, command, name) = launch.clone();
                async move {
                    let mut spec = sandbox::spec(id, &session.place, gate).await.map_err(io::Error::other)?;
                    spec.protected = services.protection(&session).await?.paths;
                    let hand = services.sandboxes.open(&spec, 0).await.map_err(io::Error::other)?;
                    Ok(pipes(hand.spawn(command), name))
                }
            });
            (client, id)
        });
        client.clone()
    }
}

/// A server's output and input. What it writes to standard error goes to our log.
fn pipes(mut process: Process, name: String) -> (Output, Pipe) {
    let [stdin, stdout, stderr] = [&mut process.stdin, &mut process.stdout, &mut process.stderr]
        .map(|pipe| pipe.take().expect("a new process has all its streams"));
    tokio::spawn(async move {
        let mut stderr = BufReader::new(stderr);
        let mut line = Vec::new();
        while let Ok(1..) = (&mut stderr).take(4096).read_until(b'\n', &mut line).await {
            tracing::debug!("MCP server {name}: {:?}", String::from_utf8_lossy(&line).trim_end());
            line.clear();
        }
    });
    (Output { stdout, _process: process }, stdin)
}

/// Keeps the process alive for as long as it is read.
struct Output {
    stdout: Pipe,
    _process: Process,
}

impl AsyncRead for Output {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stdout).poll_read(context, buffer)
    }
}
