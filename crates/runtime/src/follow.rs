//! Following a session live. A follower that falls behind reads from the store; the session never waits.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use reinsman_protocol::{Entry, Event, EventId, SessionId, ThreadId};
use reinsman_store::{Error, Result};
use tokio::sync::broadcast;

use crate::{Runtime, lock};

#[derive(Clone, Debug)]
pub enum Update {
    Entry(Arc<Entry>),
    /// A model has begun what may become the event `event`, of this `kind`.
    Started {
        thread: ThreadId,
        event: EventId,
        kind: &'static str,
    },
    /// More of a message that was started. Previews may stop early; the entry has all of it.
    Text {
        thread: ThreadId,
        event: EventId,
        text: Arc<str>,
    },
    /// The end of what the command of this call has printed so far, in place of the last such update.
    Output {
        call: EventId,
        text: Arc<str>,
    },
    Deleted,
}

pub struct Follower {
    runtime: Runtime,
    session: SessionId,
    signals: broadcast::Receiver<Signal>,
    backlog: VecDeque<Arc<Entry>>,
    /// The position after the backlog.
    next: u64,
    /// The store may hold entries that no signal will bring.
    is_behind: bool,
    /// For each thread, the preview that has been shown from its start with no gap.
    previews: HashMap<ThreadId, EventId>,
}

impl Follower {
    pub(crate) fn new(runtime: Runtime, session: SessionId, from: u64) -> Self {
        runtime.listen();
        let signals = runtime.0.followers.subscribe(session);
        Self {
            runtime,
            session,
            signals,
            backlog: Default::default(),
            next: from,
            is_behind: true,
            previews: Default::default(),
        }
    }

    /// Safe to cancel. An error means that the store failed, for this reader or for the session.
    pub async fn next(&mut self) -> Result<Update> {
        loop {
            if let Some(entry) = self.backlog.pop_front() {
                if matches!(entry.event, Event::ModelRequestEnd { .. }) {
                    self.previews.remove(&entry.thread_id);
                }
                return Ok(Update::Entry(entry));
            }
            let update = if self.is_behind { self.catch_up().await? } else { self.listen().await? };
            if let Some(update) = update {
                return Ok(update);
            }
        }
    }

    async fn catch_up(&mut self) -> Result<Option<Update>> {
        let store = &self.runtime.0.store;
        let (page, may_have_more) = store.slice_from(self.session, self.next).await?;
        if page.is_empty() && store.session(self.session).await?.is_none() {
            return Ok(Some(Update::Deleted));
        }
        self.is_behind = may_have_more;
        self.extend(page.into_iter().map(Arc::new));
        Ok(None)
    }

    async fn listen(&mut self) -> Result<Option<Update>> {
        match self.signals.recv().await {
            Ok(Signal::Length(length)) => self.is_behind = length > self.next,
            Ok(Signal::Entries(entries)) => self.extend(entries.iter().cloned()),
            Ok(Signal::Preview(length, preview)) => return Ok(self.admit(length, preview)),
            Ok(Signal::Deleted) => return Ok(Some(Update::Deleted)),
            Ok(Signal::Failed(error)) => return Err(error),
            Err(_lagged) => {
                self.is_behind = true;
                self.previews.clear();
            }
        }
        Ok(None)
    }

    fn extend(&mut self, entries: impl Iterator<Item = Arc<Entry>>) {
        for entry in entries {
            self.is_behind |= entry.position > self.next;
            if entry.position == self.next {
                self.next += 1;
                self.backlog.push_back(entry);
            }
        }
    }

    /// A preview is shown only at the point of the log where it was made, and only without a gap.
    fn admit(&mut self, length: u64, preview: Update) -> Option<Update> {
        if length != self.next {
            self.previews.clear();
            return None;
        }
        match preview {
            Update::Started { thread, event, .. } => {
                self.previews.insert(thread, event);
            }
            Update::Text { thread, event, .. } if self.previews.get(&thread) != Some(&event) => return None,
            _ => {}
        }
        Some(preview)
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        let mut channels = lock(&self.runtime.0.followers.0);
        // Our own receiver is let go under the lock, or two that leave at once would each count the other.
        self.signals = broadcast::channel(1).1;
        if channels.get(&self.session).is_some_and(|sender| sender.receiver_count() == 0) {
            channels.remove(&self.session);
        }
    }
}

#[derive(Clone)]
pub(crate) enum Signal {
    Entries(Arc<[Arc<Entry>]>),
    /// With the length that the log had then.
    Preview(u64, Update),
    /// Another process may have made the log this long.
    Length(u64),
    Failed(Error),
    Deleted,
}

/// A channel for each session that someone follows.
#[derive(Default)]
pub(crate) struct Followers(Mutex<HashMap<SessionId, broadcast::Sender<Signal>>>);

impl Followers {
    pub(crate) fn publish(&self, session: SessionId, signal: impl FnOnce() -> Signal) {
        if let Some(sender) = lock(&self.0).get(&session) {
            sender.send(signal()).ok();
        }
    }

    pub(crate) fn followed(&self) -> Vec<SessionId> {
        lock(&self.0).keys().copied().collect()
    }

    fn subscribe(&self, session: SessionId) -> broadcast::Receiver<Signal> {
        const BACKLOG: usize = 256;
        lock(&self.0).entry(session).or_insert_with(|| broadcast::Sender::new(BACKLOG)).subscribe()
    }
}
