//! The store of a cluster: a PostgreSQL database that any number of nodes share.

mod committer;
mod connection;
mod hosts;
mod node;
mod parameters;
mod schema;
mod server;
mod tls;

use std::{sync::Arc, time::Duration};

use self::{committer::RetryingCommitter, node::Node, server::Server};
use crate::{
    Error, Result,
    news::Subscribers,
    sql::{Engine, Readers, SqlStore, Writer},
};

/// A writer spends its time waiting for the network, and the database shares one flush among several.
const WRITERS: usize = 4;
const READERS: usize = 8;

/// How long a read or write waits for a database that has gone away.
const PATIENCE: Duration = Duration::from_secs(30);

impl SqlStore {
    /// Joins the cluster at `url`, making or upgrading its tables if need be. If this process is not heard
    /// from for the time of a `lease`, others take its sessions.
    pub async fn connect(url: &str, lease: Duration) -> Result<Self> {
        let url = url.to_owned();
        let joined = reinsman_task::spawn_blocking(move || join(&url, lease)).await;
        joined.map_err(|error| Error::Unavailable(format!("could not connect: {error}")))?.map(Self::on)
    }
}

/// The writers hold the node, which leaves the cluster when the last of them has finished.
fn join(url: &str, lease: Duration) -> Result<Engine> {
    let server = Arc::new(Server::at(url)?);
    let subscribers = Subscribers::new();
    server.runtime().block_on(server.check_sessions())?;
    schema::migrate(&server)?;
    let node = Arc::new(Node::join(server.clone(), lease, subscribers.clone())?);
    let writers = (0..WRITERS).map(|_| Writer::start(RetryingCommitter::new(server.clone(), node.clone())));
    Ok(Engine {
        writers: writers.collect::<Result<_>>()?,
        readers: Readers::new(READERS, PATIENCE, move || Ok(Box::new(server.connect()?))),
        owners: node.liveness(),
        subscribers,
        reserve: None,
    })
}
