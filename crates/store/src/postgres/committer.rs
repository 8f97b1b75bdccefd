//! One of a node's writing connections. It rides out a restart of the database, and never guesses whether a
//! commit took effect.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use uuid::Uuid;

use super::{PATIENCE, connection::Connection, node::Node, server::Server};
use crate::{
    Error, Result,
    sql::{Committer, Db, Job, apply_group, values},
};

const RETRY_AFTER: Duration = Duration::from_millis(100);

pub(super) struct RetryingCommitter {
    server: Arc<Server>,
    node: Arc<Node>,
    connection: Option<Connection>,
    /// Its row in `commits`, where each transaction leaves its `number`.
    name: String,
    number: u64,
}

enum Failure {
    /// Nothing was written, and another attempt may do better.
    Passing(Error),
    Lasting(Error),
}

impl Committer for RetryingCommitter {
    /// Each job is a subtransaction, and PostgreSQL slows down for everyone beyond 64 of them.
    const LARGEST_GROUP: usize = 60;

    fn commit(&mut self, group: &mut [Box<dyn Job>]) -> Result<()> {
        let deadline = group.iter().map(|job| job.sent()).max().unwrap_or_else(Instant::now) + PATIENCE;
        // All nodes lock sessions in one order, so they do not deadlock over them.
        group.sort_by_key(|job| job.session());
        loop {
            match self.attempt(group) {
                Ok(()) => break,
                Err(Failure::Passing(_)) if Instant::now() < deadline => thread::sleep(RETRY_AFTER),
                Err(Failure::Passing(error) | Failure::Lasting(error)) => return Err(error),
            }
        }
        self.node.announce(group.iter().filter_map(|job| job.session()).collect());
        Ok(())
    }
}

impl RetryingCommitter {
    pub(super) fn new(server: Arc<Server>, node: Arc<Node>) -> Self {
        Self { server, node, connection: None, name: Uuid::now_v7().simple().to_string(), number: 0 }
    }

    fn attempt(&mut self, group: &mut [Box<dyn Job>]) -> Result<(), Failure> {
        let db = self.connection.take().map_or_else(|| self.connect(), Ok).map_err(Failure::Passing)?;
        let failure = |error| if db.may_retry() { Failure::Passing(error) } else { Failure::Lasting(error) };
        self.number += 1;
        self.prepare(&db, group).map_err(failure)?;
        match db.commit().map_err(failure) {
            Ok(()) => self.connection = Some(db),
            Err(lost) => {
                drop(db);
                if !self.was_committed() {
                    return Err(lost);
                }
            }
        }
        Ok(())
    }

    fn prepare(&self, db: &Connection, group: &mut [Box<dyn Job>]) -> Result<()> {
        let sql =
            "INSERT INTO commits VALUES (?1, ?2) ON CONFLICT (writer) DO UPDATE SET number = ?2, at = now()";
        db.run("BEGIN", &[])?;
        db.run(sql, values![&self.name, self.number])?;
        apply_group(db, group)?;
        db.settle()
    }

    /// Waits for the database however long it takes: callers clear up after a commit that failed, and must
    /// not do so after one that did not.
    fn was_committed(&self) -> bool {
        // A write waits for the transaction in doubt, which holds this row, to end one way or the other.
        let sql = "INSERT INTO commits VALUES (?, 0) ON CONFLICT (writer) DO UPDATE SET at = now() RETURNING number";
        loop {
            let last = |db: &dyn Db| db.first(sql, values![&self.name], |row| row.get::<u64>(0));
            match self.connect().and_then(|db| last(&db)) {
                Ok(number) => return number == Some(self.number),
                Err(_) => thread::sleep(RETRY_AFTER),
            }
        }
    }

    /// A node that is paused in mid-transaction loses its locks no later than its leases.
    fn connect(&self) -> Result<Connection> {
        let db = self.server.connect()?;
        let sql = "SELECT set_config('idle_in_transaction_session_timeout', ?, FALSE)";
        db.run(sql, values![&self.node.lease().as_millis().to_string()])?;
        let sql = "SELECT set_config('synchronous_commit', 'on', FALSE)
                   WHERE current_setting('synchronous_commit') = 'off'";
        db.run(sql, &[]).and(Ok(db))
    }
}
