//! What a process hears of the others that share its store.

use reinsman_protocol::SessionId;
use tokio::sync::{broadcast, watch};

/// A receiver that falls behind must act as if it had heard [`News::Unknown`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum News {
    /// Another process has changed this session's log or queue, or deleted it.
    Session(SessionId),
    /// Any session may have changed. [`Store::progress`](crate::Store::progress) tells which.
    Unknown,
    /// This process could not renew its leases in time, so others may have taken them.
    LeasesLapsed,
}

/// How far a session has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub session: SessionId,
    /// The number of entries in the log.
    pub length: u64,
    pub has_queue: bool,
}

/// Those in this process who listen for news.
#[derive(Clone)]
pub(crate) struct Subscribers {
    news: broadcast::Sender<News>,
    changes: watch::Sender<()>,
}

impl Subscribers {
    pub(crate) fn new() -> Self {
        const BACKLOG: usize = 1024;
        Self { news: broadcast::Sender::new(BACKLOG), changes: watch::Sender::new(()) }
    }

    /// Something has changed elsewhere, of which `news` is all that concerns sessions.
    pub(crate) fn publish(&self, news: impl IntoIterator<Item = News>) {
        for item in news {
            self.news.send(item).ok();
        }
        self.changes.send_replace(());
    }

    pub(crate) fn subscribe(&self) -> broadcast::Receiver<News> {
        self.news.subscribe()
    }

    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }
}
