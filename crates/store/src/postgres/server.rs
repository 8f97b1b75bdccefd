//! Where the database is, and the thread that does all the talking to it. That thread runs nothing else, so
//! no amount of work can keep a node from renewing its leases.

use std::{error::Error as _, time::Duration};

use futures::{StreamExt, stream};
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::{AsyncMessage, Client, Config, config::TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{connection::Connection, tls};
use crate::{Error, Result};

/// How long the database may be silent on the network before a connection counts as lost.
const SILENCE: Duration = Duration::from_secs(10);

/// Every statement has an index to use, even if its plan was made while the tables were empty.
const SETTINGS: &str =
    "SET enable_seqscan = off; SET jit = off; SET default_transaction_isolation = 'read committed'";

pub(super) struct Server {
    config: Config,
    tls: MakeRustlsConnect,
    runtime: Option<Runtime>,
}

impl Server {
    pub(super) fn at(url: &str) -> Result<Self> {
        // The URL may hold a password, so no message quotes it.
        let invalid = |why: String| Error::InvalidUrl(format!("the database URL {why}"));
        if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
            return Err(invalid("must start with postgres://".into()));
        }
        let (url, tls) = tls::take_settings(url).map_err(invalid)?;
        let mut config: Config =
            url.parse().map_err(|error| invalid(format!("is an {}", describe(&error))))?;
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        let name = config.get_application_name().unwrap_or("reinsman").to_owned();
        let timeout = config.get_connect_timeout().copied().unwrap_or(SILENCE);
        config
            .application_name(name)
            .connect_timeout(timeout)
            .target_session_attrs(TargetSessionAttrs::ReadWrite);
        config.tcp_user_timeout(SILENCE).keepalives_idle(SILENCE / 2).keepalives_interval(SILENCE / 5);
        let runtime =
            Builder::new_multi_thread().worker_threads(1).thread_name("store-postgres").enable_all().build();
        let runtime =
            runtime.map_err(|error| Error::Unavailable(format!("cannot start a thread: {error}")))?;
        Ok(Self { config, tls, runtime: Some(runtime) })
    }

    pub(super) fn runtime(&self) -> &Runtime {
        self.runtime.as_ref().expect("it is taken only on drop")
    }

    /// Blocks.
    pub(super) fn connect(&self) -> Result<Connection> {
        let client = self.runtime().block_on(self.client(|_| {}))?;
        Ok(Connection::new(client, self.runtime().handle().clone()))
    }

    /// `hear` is given the payload of each notification.
    pub(super) async fn client(&self, hear: impl Fn(&str) + Send + 'static) -> Result<Client> {
        let connecting = tokio::time::timeout(3 * SILENCE, self.config.connect(self.tls.clone()));
        let (client, mut connection) =
            connecting.await.map_err(|_| Error::Unavailable("PostgreSQL: no answer".into()))??;
        tokio::spawn(async move {
            let mut messages = stream::poll_fn(|context| connection.poll_message(context));
            while let Some(Ok(message)) = messages.next().await {
                if let AsyncMessage::Notification(notification) = message {
                    hear(notification.payload());
                }
            }
        });
        client.batch_execute(SETTINGS).await?;
        Ok(client)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Unavailable(format!("PostgreSQL: {}", describe(&error)))
    }
}

/// Leaves out the server's details, which may quote a row.
fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
