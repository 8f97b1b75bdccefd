//! The runtime's only way to the world. A simulation supplies its own.

use std::{io, sync::Arc};

use async_trait::async_trait;
use reinsman_harness::{Effect, FileLocation, Graded, Grading, Host, TaskResult};
use reinsman_protocol::{Entry, EventId, Files, Move, Session, SessionId, Timestamp, Unrestored};
use reinsman_store::{Lease, Result, Write};

use crate::{Meter, Node, Previews, Sessions};

#[async_trait]
pub trait Effects: Host {
    fn now(&self) -> Timestamp;

    /// A seed for the ids of one waking.
    fn seed(&self) -> u64;

    /// What tells this build from those that may fold the same log to another state.
    fn build(&self) -> Option<&str>;

    /// A log gets a checkpoint each time that it has grown by this many entries.
    fn checkpoint_interval(&self) -> u64 {
        1_000
    }

    /// What acts for a session for as long as this process holds `lease`.
    fn performer(self: Arc<Self>, lease: Lease) -> Arc<dyn Performer>;

    /// What must be committed together with these entries, such as the webhook deliveries that they call for.
    async fn owed_for(&self, session: &Session, entries: &[Arc<Entry>]) -> Result<Vec<Write>>;

    async fn snapshot(&self, session: &Session) -> io::Result<Files>;

    /// Fails if these snapshots have been erased.
    async fn check_kept(&self, files: &Files) -> io::Result<()>;

    /// With the files that were `found`, only what differs from those is touched. Gives what could not be restored.
    async fn restore(
        &self,
        session: &Session,
        files: &Files,
        found: Option<&Files>,
    ) -> io::Result<Vec<Unrestored>>;

    /// Puts `files` where every node of a cluster can reach them, as a change to the session's `known` ones.
    async fn share(&self, session: SessionId, files: &Files, known: Option<&Files>) -> Result<()>;

    /// The session's requests to the network since then that may have changed something, each in a few words.
    async fn requests_since(&self, session: SessionId, since: Timestamp) -> Result<Vec<String>>;

    /// Ends a session's sandbox.
    async fn retire(&self, session: SessionId);

    /// Ends the sandbox of a session that was deleted, and erases its files.
    async fn erase(&self, session: SessionId);

    /// This process's place in its cluster, if it is in one.
    fn node(&self) -> Option<&Node>;

    /// Whether the session has left files on this node.
    fn has_files(&self, session: SessionId) -> bool;

    /// The sessions that have.
    async fn sessions_with_files(&self) -> Vec<SessionId>;

    /// Ends what runs for a session on this node, which is leaving, and saves what that has written since the
    /// last snapshot.
    async fn hand_over(&self, session: SessionId);

    /// Erases this node's files of a session that has moved to another.
    async fn forget(&self, session: SessionId);
}

#[async_trait]
pub trait Performer: Send + Sync {
    /// Does not fail: a failure is a result. The future is dropped if the harness loses interest.
    async fn perform(&self, session: &Session, effect: Effect, previews: Previews) -> TaskResult;

    /// Brings the session's files here from where they `last` were. Returns what must be logged of that.
    async fn arrive(&self, _: &Session, _last: &FileLocation) -> Result<Option<Move>> {
        Ok(None)
    }

    /// Finds the sandbox that a dead brain left, and stops whatever it runs besides `calls`.
    async fn take_over(&self, session: &Session, calls: &[EventId]);

    /// An entry is on disk. If it is a call's result, the call is stopped and its hand may forget it.
    fn logged(&self, session: &Session, entry: &Entry);

    /// The session has gone idle, so its sandbox may be released in time.
    fn rest(&self);
}

/// Judges an attempt at an outcome. A grader is a session too.
#[async_trait]
pub trait Grader: Send + Sync {
    /// The future is dropped if the session is interrupted.
    async fn grade(&self, sessions: Sessions, session: &Session, grading: Grading, meter: Meter) -> Graded;
}
