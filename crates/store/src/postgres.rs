//! The store of a cluster: a PostgreSQL database that any number of nodes share.

mod committer;
mod connection;
mod node;
mod schema;
mod server;
mod tls;

use std::{sync::Arc, time::Duration};

use reinsman_protocol::SessionId;

use self::{committer::RetryingCommitter, node::Node, server::Server};
use crate::{
    Error, Result,
    news::Subscribers,
    sql::{Db, Engine, Owners, Readers, SqlStore, Writer},
};

/// A writer spends its time waiting for the network, and the database shares one flush among several.
const WRITERS: usize = 4;
const READERS: usize = 8;

/// How long a read or write waits for a database that has gone away.
const PATIENCE: Duration = Duration::from_secs(30);

/// The store in a PostgreSQL database.
pub type PostgresStore = SqlStore<Postgres>;

pub struct Postgres {
    writers: Vec<Writer>,
    readers: Readers,
    // After the writers, so that the leases last until all is written.
    node: Arc<Node>,
    server: Arc<Server>,
    subscribers: Subscribers,
}

impl PostgresStore {
    /// Joins the cluster at `url`, making or upgrading its tables if need be. If this process is not heard
    /// from for the time of a `lease`, others take its sessions.
    pub async fn connect(url: &str, lease: Duration) -> Result<Self> {
        let url = url.to_owned();
        let joined = tokio::task::spawn_blocking(move || Postgres::join(&url, lease)).await;
        joined.map_err(|error| Error::Unavailable(format!("could not connect: {error}")))?.map(Self::on)
    }
}

impl Postgres {
    fn join(url: &str, lease: Duration) -> Result<Self> {
        let server = Arc::new(Server::at(url)?);
        let subscribers = Subscribers::new();
        schema::migrate(&server)?;
        let node = Arc::new(Node::join(server.clone(), lease, subscribers.clone())?);
        let writers =
            (0..WRITERS).map(|_| Writer::start(RetryingCommitter::new(server.clone(), node.clone())));
        let read = server.clone();
        Ok(Self {
            writers: writers.collect::<Result<_>>()?,
            readers: Readers::new(READERS, PATIENCE, move || Ok(Box::new(read.connect()?))),
            node,
            server,
            subscribers,
        })
    }
}

#[expect(private_interfaces)]
impl Engine for Postgres {
    fn writer(&self, session: Option<SessionId>) -> &Writer {
        &self.writers[session.map_or(0, |id| id.bits() as usize % WRITERS)]
    }

    fn readers(&self) -> &Readers {
        &self.readers
    }

    fn owners(&self) -> Arc<dyn Owners> {
        self.node.liveness()
    }

    fn subscribers(&self) -> &Subscribers {
        &self.subscribers
    }

    fn connect(&self) -> Result<Box<dyn Db>> {
        Ok(Box::new(self.server.connect()?))
    }
}
