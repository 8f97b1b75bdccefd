//! The one connection of a process that writes. It also notices the commits of other processes.

use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::{checkpoint, database::Database, headroom::Headroom};
use crate::{
    News, Result,
    news::Subscribers,
    sql::{Committer, Db, Job, Joined, apply_group},
};

pub(super) struct SoleCommitter {
    db: Connection,
    // After `db`, whose end tells the thread to finish.
    _checkpointer: Joined,
    headroom: Headroom,
    /// It changes with every commit but this connection's own.
    data_version: i64,
    looked_at: Instant,
    subscribers: Subscribers,
}

impl SoleCommitter {
    pub(super) fn new(mut db: Connection, database: Database, subscribers: Subscribers) -> Result<Self> {
        let data_version = data_version(&db)?;
        let looked_at = Instant::now();
        let headroom = Headroom::in_log(database.open_write_ahead_log()?);
        let _checkpointer = checkpoint::in_background(&mut db, database, headroom.follower())?;
        Ok(Self { db, _checkpointer, headroom, data_version, looked_at, subscribers })
    }
}

impl Committer for SoleCommitter {
    /// How soon a commit of another process is noticed. Our own never wait for it.
    const TICK: Duration = Duration::from_millis(50);

    fn commit(&mut self, group: &mut [Box<dyn Job>]) -> Result<()> {
        self.db.run("BEGIN IMMEDIATE", &[])?;
        // It only saves time.
        self.headroom.keep().ok();
        let committed = apply_group(&self.db, group).and_then(|()| self.db.commit());
        if !self.db.is_autocommit() {
            self.db.run("ROLLBACK", &[]).ok();
        }
        committed
    }

    fn tick(&mut self) {
        if self.looked_at.elapsed() < Self::TICK {
            return;
        }
        self.looked_at = Instant::now();
        if let Ok(version) = data_version(&self.db)
            && version != self.data_version
        {
            self.data_version = version;
            self.subscribers.publish([News::Unknown]);
        }
    }
}

fn data_version(db: &Connection) -> Result<i64> {
    Ok(db.prepare_cached("PRAGMA data_version")?.query_one([], |row| row.get(0))?)
}
