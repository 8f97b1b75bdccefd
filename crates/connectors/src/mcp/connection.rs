//! One live `rmcp` session. Results come out as plain JSON, so that one odd entry does not spoil the rest.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::{TryStreamExt, future::BoxFuture};
use rmcp::{
    RoleClient, ServiceError,
    model::{
        ClientCapabilities, ClientConfig, ClientJsonRpcMessage, CustomRequest, ErrorData, Implementation,
        JsonRpcMessage, ProtocolVersion, ServerJsonRpcMessage,
    },
    service::{
        ClientInitializeError, ClientLifecycleMode, ClientServiceExt, PeerRequestOptions, RequestHandle,
        RunningService,
    },
    transport::{Transport, async_rw::AsyncRwTransport},
};
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Semaphore,
};
use tokio_util::io::{ReaderStream, StreamReader};

use super::{MAX_MESSAGE_BYTES, McpError, mend, remote};
use crate::{content::excerpt, net};

const CANCEL_TIME: Duration = Duration::from_secs(10);
const MAX_UNANSWERED_REQUESTS: usize = 16;

pub(super) type Pipes = (Box<dyn AsyncRead + Send + Unpin>, Box<dyn AsyncWrite + Send + Unpin>);

pub(super) enum Server {
    Remote(Arc<remote::Endpoint>),
    Stdio(Box<dyn Fn() -> BoxFuture<'static, io::Result<Pipes>> + Send + Sync>),
}

pub(super) struct Connection {
    service: RunningService<RoleClient, ClientConfig>,
    /// `rmcp` fails a request a moment before it reports its transport closed.
    lost: AtomicBool,
}

impl Connection {
    /// Nearly every server takes `initialize`. One that refuses it may speak only the revision that dropped it.
    pub(super) async fn open(server: &Server) -> Result<Self, McpError> {
        let discover =
            ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::NO_INITIALIZE] };
        match Self::start(server, ClientLifecycleMode::Initialize).await? {
            Ok(connection) => Ok(connection),
            Err(refusal) => {
                let connection = Self::start(server, discover).await.ok().and_then(Result::ok);
                connection.ok_or_else(|| McpError::Connection(describe(&refusal)))
            }
        }
    }

    async fn start(server: &Server, mode: ClientLifecycleMode) -> Result<Result<Self, ErrorData>, McpError> {
        let us = Implementation::new("reinsman", env!("CARGO_PKG_VERSION"));
        let client = ClientConfig::new(ClientCapabilities::default(), us)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let started = match server {
            Server::Remote(endpoint) => {
                client.serve_with_lifecycle(Metered::new(endpoint.transport()), mode).await
            }
            Server::Stdio(launch) => {
                let unstarted = |error| McpError::Connection(format!("it could not be started: {error}"));
                let (reader, writer) = launch().await.map_err(unstarted)?;
                let mut lines = mend::Lines::default();
                let reader =
                    StreamReader::new(ReaderStream::new(reader).map_ok(move |chunk| lines.push(&chunk)));
                let transport = AsyncRwTransport::new(reader, writer).with_max_line_length(MAX_MESSAGE_BYTES);
                client.serve_with_lifecycle(Metered::new(transport), mode).await
            }
        };
        match started {
            Ok(service) => Ok(Ok(Self { service, lost: AtomicBool::new(false) })),
            Err(ClientInitializeError::JsonRpcError(refusal)) => Ok(Err(refusal)),
            Err(ClientInitializeError::TransportError { error, .. }) => Err(remote::classify(&*error.error)),
            Err(ClientInitializeError::ConnectionClosed(_)) => Err(closed()),
            Err(error) => Err(McpError::Connection(excerpt(&error.to_string(), 500))),
        }
    }

    pub(super) fn is_open(&self) -> bool {
        !self.lost.load(Ordering::Relaxed) && !self.service.is_transport_closed()
    }

    /// The inner error is the server's own answer.
    pub(super) async fn request(
        self: &Arc<Self>,
        method: &str,
        params: Value,
    ) -> Result<Result<Value, ErrorData>, McpError> {
        let request = CustomRequest::new(method, Some(params)).into();
        let answer = async {
            let handle =
                self.service.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
            let mut pending = CancelOnDrop(None);
            let (handle, _) = pending.0.insert((handle, self.clone()));
            let answer = (&mut handle.rx).await.unwrap_or(Err(ServiceError::TransportClosed));
            pending.0 = None;
            answer
        };
        match answer.await {
            Ok(result) => Ok(Ok(serde_json::to_value(result).expect("what was read from JSON is JSON"))),
            Err(ServiceError::McpError(error)) => Ok(Err(error)),
            Err(ServiceError::ResponseTooLarge { .. }) => {
                Err(McpError::Connection(net::too_large(MAX_MESSAGE_BYTES)))
            }
            Err(ServiceError::TransportSend(error)) if !error.error.is::<io::Error>() => {
                Err(remote::classify(&*error.error))
            }
            Err(_) => {
                self.lost.store(true, Ordering::Relaxed);
                Err(closed())
            }
        }
    }
}

fn closed() -> McpError {
    McpError::Connection("it closed the connection".into())
}

pub(super) fn describe(error: &ErrorData) -> String {
    let data = error.data.as_ref().map(|data| format!(" ({data})")).unwrap_or_default();
    excerpt(&format!("MCP error {}: {}{data}", error.code.0, error.message), 4000)
}

/// It holds the connection open until the cancellation has left.
struct CancelOnDrop(Option<(RequestHandle<RoleClient>, Arc<Connection>)>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let (Some((request, connection)), Ok(runtime)) =
            (self.0.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move {
                // A server that does not even read its input is stuck, and is replaced.
                if tokio::time::timeout(CANCEL_TIME, request.cancel(None)).await.is_err() {
                    connection.lost.store(true, Ordering::Relaxed);
                }
            });
        }
    }
}

/// `rmcp` starts a task for each notification and request, so a server that floods could fill memory.
/// We use no notification, and take a request only while few of our answers are waiting to leave.
struct Metered<T> {
    inner: T,
    unanswered: Arc<Semaphore>,
}

impl<T> Metered<T> {
    fn new(inner: T) -> Self {
        Self { inner, unanswered: Arc::new(Semaphore::new(MAX_UNANSWERED_REQUESTS)) }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Metered<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let answers = usize::from(matches!(message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)));
        let sending = self.inner.send(message);
        let unanswered = self.unanswered.clone();
        async move {
            let sent = sending.await;
            unanswered.add_permits(answers);
            sent
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            match self.inner.receive().await? {
                JsonRpcMessage::Notification(_) => {}
                JsonRpcMessage::Request(_) if self.unanswered.forget_permits(1) == 0 => {}
                message => return Some(message),
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.inner.close()
    }
}
