//! A client of one MCP server.

mod config;
mod connection;
mod filter;
mod mend;
mod output;
mod remote;
mod schema;
mod tools;

use std::{io, sync::Arc, time::Duration};

use futures::{FutureExt, TryFutureExt};
use reinsman_protocol::{Object, ToolOutput, ToolSpec};
use serde_json::json;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Mutex,
};

pub use config::{ConfigError, McpCommand, McpEntry, McpLaunch, Variables, parse_env_file, read_mcp_servers};
pub use filter::ToolFilter;

use self::{
    connection::{Connection, Server},
    schema::Aliases,
};
use crate::Http;

/// Long enough for `npx` or `uvx` to download a server.
const CONNECT_TIME: Duration = Duration::from_secs(60);
const LIST_TIME: Duration = Duration::from_secs(60);
const CALL_TIME: Duration = Duration::from_secs(600);
/// The pause before a server that is not done is asked again, which doubles up to the second figure.
const ROUND_PAUSES: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(2));
const MAX_MESSAGE_BYTES: usize = 8 * 1024 * 1024;

/// It connects on first use and again after losing the server. Dropping the last clone disconnects.
#[derive(Clone)]
pub struct McpClient(Arc<Shared>);

struct Shared {
    server: Server,
    connection: Mutex<Option<Arc<Connection>>>,
    /// From the latest list of tools.
    aliases: Mutex<Option<Aliases>>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum McpError {
    #[error("the MCP server refused the credentials: {0}")]
    Authentication(String),
    #[error("the MCP server failed: {0}")]
    Connection(String),
}

impl McpClient {
    /// A server that speaks streamable HTTP.
    pub fn remote(
        url: impl Into<String>,
        headers: impl IntoIterator<Item = (String, String)>,
        http: Arc<dyn Http>,
    ) -> Self {
        let endpoint = remote::Endpoint { url: url.into(), headers: headers.into_iter().collect(), http };
        Self::new(Server::Remote(Arc::new(endpoint)))
    }

    /// A server that `launch` starts, giving its output and its input. Both are dropped when it is not needed.
    pub fn stdio<F, R, W>(launch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<(R, W)>> + Send + 'static,
        R: AsyncRead + Send + Unpin + 'static,
        W: AsyncWrite + Send + Unpin + 'static,
    {
        let boxed = |(reader, writer): (R, W)| -> connection::Pipes { (Box::new(reader), Box::new(writer)) };
        Self::new(Server::Stdio(Box::new(move || launch().map_ok(boxed).boxed())))
    }

    fn new(server: Server) -> Self {
        Self(Arc::new(Shared { server, connection: Mutex::default(), aliases: Mutex::default() }))
    }

    /// The server's usable tools, under their own names, with schemas that every provider accepts.
    pub async fn tools(&self) -> Result<Vec<ToolSpec>, McpError> {
        let connection = self.connection().await?;
        let (tools, aliases) = within(LIST_TIME, "list its tools", tools::list(&connection)).await?;
        *self.0.aliases.lock().await = Some(aliases);
        Ok(tools)
    }

    /// Calls a tool. Dropping the future tells the server to stop.
    ///
    /// The call is sent again only if the server asks for that, or turned it away because its session had expired.
    pub async fn call(&self, name: &str, input: &Object) -> ToolOutput {
        self.call_within(None, name, input).await
    }

    /// The same, with another limit than the usual one.
    pub async fn call_within(&self, time: Option<Duration>, name: &str, input: &Object) -> ToolOutput {
        let prepared = async { Ok::<_, McpError>((self.arguments(input).await?, self.connection().await?)) };
        let (arguments, connection) = match prepared.await {
            Ok(prepared) => prepared,
            Err(error) => return ToolOutput::error(format!("The call was not sent, because {error}")),
        };
        let request = async {
            let mut params = json!({ "name": name, "arguments": arguments });
            let mut pause = ROUND_PAUSES.0;
            loop {
                let answer = connection.request("tools/call", params.clone()).await?;
                let Some(state) = answer.as_ref().ok().and_then(output::state_to_go_on) else {
                    return Ok(answer);
                };
                params["requestState"] = state.clone();
                tokio::time::sleep(pause).await;
                pause = ROUND_PAUSES.1.min(pause * 2);
            }
        };
        match within(time.unwrap_or(CALL_TIME), "answer", request).await {
            Ok(Ok(result)) => output::of(&result),
            Ok(Err(error)) => ToolOutput::error(connection::describe(&error)),
            Err(error @ McpError::Authentication(_)) => {
                ToolOutput::error(format!("The call did not run, because {error}"))
            }
            Err(error) => ToolOutput::error(format!("The call may or may not have run, because {error}")),
        }
    }

    /// `input` under the server's own names. A client made after a restart first has to learn them.
    async fn arguments(&self, input: &Object) -> Result<Object, McpError> {
        if input.keys().any(|key| schema::could_be_alias(key)) && self.0.aliases.lock().await.is_none() {
            self.tools().await?;
        }
        let aliases = self.0.aliases.lock().await;
        let original = |key| aliases.as_ref().and_then(|aliases| aliases.get(key)).unwrap_or(key).clone();
        Ok(input.iter().map(|(key, value)| (original(key), value.clone())).collect())
    }

    async fn connection(&self) -> Result<Arc<Connection>, McpError> {
        within(CONNECT_TIME, "connect", async {
            let mut current = self.0.connection.lock().await;
            let connection = match current.take().filter(|connection| connection.is_open()) {
                Some(connection) => connection,
                None => Arc::new(Box::pin(Connection::open(&self.0.server)).await?),
            };
            Ok(current.insert(connection).clone())
        })
        .await
    }
}

async fn within<T>(
    time: Duration,
    goal: &str,
    work: impl Future<Output = Result<T, McpError>>,
) -> Result<T, McpError> {
    let late = |_| McpError::Connection(format!("it did not {goal} within {} seconds", time.as_secs()));
    tokio::time::timeout(time, work).await.map_err(late)?
}
