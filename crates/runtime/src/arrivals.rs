//! Hearing, between turns of one's own, that a client in another process has set the session to work.

use reinsman_protocol::{EventId, Input, Status};
use reinsman_store::Result;
use tokio::sync::watch;

use crate::SessionHandle;

pub struct Arrivals {
    session: SessionHandle,
    changes: watch::Receiver<()>,
    /// The queued inputs that are no news.
    known: Vec<EventId>,
    /// Whether the last look found nothing, so that only a change calls for another.
    is_quiet: bool,
}

impl SessionHandle {
    /// What a turn that was cut off has `left` in the queue is no news, since that turn goes on only when asked.
    pub fn arrivals(&self, left: &[Input]) -> Arrivals {
        let known = left.iter().map(|input| input.id).collect();
        Arrivals { session: self.clone(), changes: self.store().changes_elsewhere(), known, is_quiet: false }
    }
}

impl Arrivals {
    /// Waits until there is work that the log's first `seen` entries do not show. It is safe to cancel.
    pub async fn next(&mut self, seen: u64) -> Result<()> {
        let (store, id) = (self.session.store(), self.session.id());
        loop {
            if self.is_quiet && self.changes.changed().await.is_err() {
                return std::future::pending().await;
            }
            self.is_quiet = false;
            self.changes.mark_unchanged();
            // The queue first, since an input can only move from there into the log.
            let queue = store.queued(id).await?;
            let runs = store.entries_of_kinds(id, &["session.status_running"], seen, 1).await?;
            let news = Vec::from_iter(queue.iter().filter(|input| !self.known.contains(&input.id)));
            if !runs.is_empty() || news.iter().any(|input| input.event.starts_work()) {
                self.known = queue.iter().map(|input| input.id).collect();
                return Ok(());
            }
            // An interrupt starts nothing, but its sender waits to see it logged.
            if !news.is_empty() && self.session.stored().await?.status == Status::Idle {
                self.session.wake();
            }
            self.is_quiet = true;
        }
    }
}
