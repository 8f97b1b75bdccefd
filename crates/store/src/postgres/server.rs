//! Where the database is, and the thread that does all the talking to it. That thread runs nothing else, so
//! no amount of work can keep a node from renewing its leases.

use std::{error::Error as _, sync::Arc};

use futures::{StreamExt, stream};
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::{AsyncMessage, Client, SimpleQueryMessage, config::SslMode, error::SqlState};

use super::{
    connection::Connection,
    hosts::{self, Host, SILENCE},
    tls::{Mode, Tls},
};
use crate::{Error, Result};

/// Every statement has an index to use, even if its plan was made while the tables were empty.
const SETTINGS: &str =
    "SET enable_seqscan = off; SET jit = off; SET default_transaction_isolation = 'read committed'";

type Hear = Arc<dyn Fn(&str) + Send + Sync>;

pub(super) struct Server {
    hosts: Vec<Host>,
    tls: Tls,
    runtime: Option<Runtime>,
}

impl Server {
    /// Blocks.
    pub(super) fn at(url: &str) -> Result<Self> {
        let (hosts, tls) = hosts::read(url).map_err(Error::InvalidUrl)?;
        let runtime =
            Builder::new_multi_thread().worker_threads(1).thread_name("store-postgres").enable_all().build();
        let runtime =
            runtime.map_err(|error| Error::Unavailable(format!("cannot start a thread: {error}")))?;
        Ok(Self { hosts, tls, runtime: Some(runtime) })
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
    pub(super) async fn client(&self, hear: impl Fn(&str) + Send + Sync + 'static) -> Result<Client> {
        let client = self.reach(Arc::new(hear)).await?;
        client.batch_execute(SETTINGS).await?;
        Ok(client)
    }

    /// Refuses a pooler that shares a session among clients. It would lose notifications, and give the heartbeat's
    /// `synchronous_commit = off` to commits that must last.
    pub(super) async fn check_sessions(&self) -> Result<()> {
        let process = async |client: &Client| -> Result<Option<String>> {
            let answer = client.simple_query("SELECT pg_backend_pid(), pg_postmaster_start_time()").await?;
            Ok(answer.iter().find_map(|message| match message {
                SimpleQueryMessage::Row(row) => Some(format!("{} {}", row.get(0)?, row.get(1)?)),
                _ => None,
            }))
        };
        let (one, other) = tokio::try_join!(self.reach(Arc::new(|_| {})), self.reach(Arc::new(|_| {})))?;
        let first = process(&one).await?;
        let mut is_shared = false;
        // One round can miss a pooler whose next connection to the database is only just being made.
        for _ in 0..3 {
            is_shared |= process(&one).await? != first
                || process(&one).await? != first
                || process(&other).await? == first;
        }
        if is_shared {
            let why = "it leads to a pooler in transaction or statement mode; use session mode, or the database itself";
            return Err(Error::InvalidUrl(why.into()));
        }
        Ok(())
    }

    /// Connects to the first host that takes writes.
    async fn reach(&self, hear: Hear) -> Result<Client> {
        let mut failures = Vec::new();
        for host in &self.hosts {
            match tokio::time::timeout(3 * SILENCE, self.reach_host(host, &hear)).await {
                Ok(Ok(client)) => return Ok(client),
                Ok(Err(why)) => failures.push(why),
                Err(_) => failures.push("no answer".into()),
            }
        }
        Err(Error::Unavailable(format!("PostgreSQL: {}", failures.join("; "))))
    }

    /// As in libpq, `allow` and `prefer` try the other way if the server's rules refuse the first.
    async fn reach_host(&self, host: &Host, hear: &Hear) -> Result<Client, String> {
        let (first, second) = match host.mode {
            Mode::Disable => (SslMode::Disable, None),
            Mode::Allow => (SslMode::Disable, Some(SslMode::Prefer)),
            Mode::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => (SslMode::Require, None),
        };
        let tls = self.tls.connector(host.mode)?;
        let connect = async |mode| host.config.clone().ssl_mode(mode).connect(tls.clone()).await;
        let (client, mut connection) = match (connect(first).await, second) {
            (Ok(connected), _) => connected,
            (Err(error), Some(mode))
                if error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION) =>
            {
                let again = connect(mode).await;
                again.map_err(|other| match (describe(&error), describe(&other)) {
                    (first, second) if first == second => first,
                    (first, second) => format!("{first}; {second}"),
                })?
            }
            (Err(error), _) if host.is_strict_unasked && error.to_string().contains("TLS") => {
                return Err(format!(
                    "{}. A public address needs a valid certificate unless sslmode says otherwise: name its \
                     authority with sslrootcert, or take any with sslmode=require",
                    describe(&error)
                ));
            }
            (Err(error), _) => return Err(describe(&error)),
        };
        let hear = hear.clone();
        reinsman_task::spawn(async move {
            let mut messages = stream::poll_fn(|context| connection.poll_message(context));
            while let Some(Ok(message)) = messages.next().await {
                if let AsyncMessage::Notification(notification) = message {
                    hear(notification.payload());
                }
            }
        });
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
